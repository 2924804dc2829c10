//! A thread as others see it.

use std::any::Any;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Header, Mode, NativeStack, Record, ThreadId, expect_interrupts};

/// Looks at a thread, or interrupts it, from anywhere and without a stop.
///
/// It stays valid after the thread detaches. No method blocks, and only [`share`](Self::share) allocates, so
/// the rest are safe in a signal handler.
pub struct Remote(NonNull<Header>);

// SAFETY: of a header, only atomics and what never changes are open to any thread. `local` is
// reached through the thread's one handle, `ledger` under the registry's lock, and the state
// through neither this nor its drop.
unsafe impl Send for Remote {}
// SAFETY: as for `Send`.
unsafe impl Sync for Remote {}

// No public method can see a cell, so a panic cannot show one half changed.
impl UnwindSafe for Remote {}
impl RefUnwindSafe for Remote {}

impl Remote {
    /// # Safety
    ///
    /// The result takes over one reference to the node, or is never dropped.
    #[inline]
    pub(crate) unsafe fn from_node(node: NonNull<Header>) -> Self {
        Self(node)
    }

    #[inline]
    pub(crate) fn node(&self) -> NonNull<Header> {
        self.0
    }

    #[inline]
    pub(crate) fn header(&self) -> &Header {
        // SAFETY: our reference keeps it alive.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(crate) fn record(&self) -> &Record {
        &self.header().record
    }

    /// The thread's id.
    #[inline]
    pub fn id(&self) -> ThreadId {
        self.header().id
    }

    /// The name that the thread attached with.
    pub fn name(&self) -> &str {
        &self.header().name
    }

    /// The thread's mode a moment ago. A parked or detached thread is preemptive.
    ///
    /// This is for display and sampling, and orders nothing. A thread that is on its way to park
    /// can look cooperative for an instant, even during a stop.
    pub fn mode(&self) -> Mode {
        if self.record().is_cooperative() { Mode::Cooperative } else { Mode::Preemptive }
    }

    /// Whether, a moment ago, the thread was parked at a safepoint, as opposed to running or
    /// blocked in code of its own.
    pub fn is_parked(&self) -> bool {
        self.record().is_parked()
    }

    /// Sets `bits` in the thread's poll word. Its [polls](crate::Thread::poll) return them until
    /// it [takes](crate::Thread::take_interrupts) them, and it then sees every write made before
    /// this call.
    ///
    /// It also ends the thread's wait on a `backpatch-lock` `Condvar`, in
    /// [`join_threads`](crate::Request::join_threads) or in [`on_interrupt`](crate::current::on_interrupt),
    /// or else its next such wait, unless the bits have been taken by then. And it calls the world's
    /// [kick hook](crate::Builder::kick), whatever the thread's mode. A parked thread stays parked, and a
    /// suspended task is not woken.
    ///
    /// # Panics
    ///
    /// If `bits` is not within [`INTERRUPT_MASK`](crate::INTERRUPT_MASK).
    #[track_caller]
    pub fn interrupt(&self, bits: u32) {
        expect_interrupts(bits);
        let (sent_to_all, is_new) =
            (&self.header().alarm.sent_to_all, bits & !self.record().interrupts());
        if u32::from(sent_to_all.load(Relaxed)) & is_new != 0 {
            sent_to_all.fetch_and(!is_new as u16, Relaxed);
        }
        self.record().interrupt(bits);
        self.rouse(bits);
    }

    /// Sets bits that are for every thread.
    pub(crate) fn interrupt_among_all(&self, bits: u32) {
        self.header().alarm.sent_to_all.fetch_or(bits as u16, Relaxed);
        self.record().interrupt(bits);
    }

    /// Those of them that it has yet to take.
    pub(crate) fn interrupts_for_all(&self) -> u32 {
        self.record().interrupts() & u32::from(self.header().alarm.sent_to_all.load(Relaxed))
    }

    /// Ends its wait and kicks it, for `bits` that have just been set. That runs the embedder's code.
    pub(crate) fn rouse(&self, bits: u32) {
        if bits != 0 {
            self.header().alarm.ring();
            self.kick();
        }
    }

    /// The same for a newcomer, which is in no wait and has no OS thread yet.
    pub(crate) fn leave_word(&self) {
        self.header().alarm.ring();
    }

    pub(crate) fn kick(&self) {
        self.header().alarm.kick(self);
    }

    /// Takes back these interrupt bits, and returns those of them that were still set. Each setting
    /// of a bit goes either to this or to the thread's [`take_interrupts`], never to both.
    ///
    /// [`take_interrupts`]: crate::Thread::take_interrupts
    pub fn withdraw_interrupts(&self, bits: u32) -> u32 {
        self.record().take_interrupts(bits)
    }

    /// Gives the thread data that anyone may [read](Self::shared) at any time, where its state is for one
    /// party at a time. It is dropped with the last `Remote`, so it must not own one of this thread.
    ///
    /// ```
    /// # use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    /// let world = suspend_point::World::new();
    /// world.run("main", (), |me| {
    ///     me.remote().share(AtomicU64::new(7));
    ///     assert_eq!(world.threads()[0].shared::<AtomicU64>().unwrap().load(Relaxed), 7);
    /// });
    /// ```
    ///
    /// # Panics
    ///
    /// If the thread has some already.
    #[track_caller]
    pub fn share<S: Any + Send + Sync>(&self, data: S) -> &S {
        let data = Box::into_raw(Box::new(Box::new(data) as Box<dyn Any + Send + Sync>));
        // Release pairs with `shared`.
        if self.header().shared.compare_exchange(ptr::null_mut(), data, Release, Relaxed).is_err() {
            // SAFETY: nobody else has seen it.
            drop(unsafe { Box::from_raw(data) });
            panic!("called `share` twice for one thread: put all of its shared data in one value");
        }
        self.shared().expect("it has just been set")
    }

    /// What the thread has been given to [share](Self::share), if that is an `S`.
    #[inline]
    pub fn shared<S: Any>(&self) -> Option<&S> {
        // SAFETY: it lives as long as the node. Acquire pairs with `share`.
        unsafe { self.header().shared.load(Acquire).as_ref() }?.downcast_ref()
    }

    /// The thread's registers and stack, if it has saved them, for whoever has its state: a collector's
    /// worker, or a handshake. [`Stopped::stack`](crate::Stopped::stack) is the safe way.
    ///
    /// # Safety
    ///
    /// A stop or a handshake has the thread's state from before this call until the result's last use. The
    /// thread is not the requester of an [owned](crate::Request::stop_owned) stop, which runs on.
    pub unsafe fn stack(&self) -> Option<&NativeStack> {
        // SAFETY: the thread takes this off show, and pops its frame, only while it is cooperative
        // and no request has its state.
        self.header().local.shown.last().map(|link| unsafe { link.cast().as_ref() })
    }
}

impl Clone for Remote {
    #[inline]
    fn clone(&self) -> Self {
        self.header().retain();
        Self(self.0)
    }
}

impl Drop for Remote {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this is our reference.
        unsafe { Header::release(self.0) }
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote")
            .field("id", &self.id())
            .field("name", &self.name())
            .field("mode", &self.mode())
            .finish()
    }
}
