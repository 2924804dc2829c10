//! A thread as others see it.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::NonNull;

use super::{Header, Mode, Record, ThreadId};

/// Looks at a thread, or interrupts it, from anywhere and without a stop.
///
/// It stays valid after the thread detaches. No method blocks or allocates, so all are safe in a
/// signal handler.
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
    /// this call. A parked or blocked thread is not woken.
    ///
    /// # Panics
    ///
    /// If `bits` is not within [`INTERRUPT_MASK`](crate::INTERRUPT_MASK).
    #[track_caller]
    pub fn interrupt(&self, bits: u32) {
        self.record().interrupt(bits);
    }

    /// Takes back these interrupt bits, and returns those of them that were still set. Each setting
    /// of a bit goes either to this or to the thread's [`take_interrupts`], never to both.
    ///
    /// [`take_interrupts`]: crate::Thread::take_interrupts
    pub fn withdraw_interrupts(&self, bits: u32) -> u32 {
        self.record().take_interrupts(bits)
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
