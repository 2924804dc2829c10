//! Attaching and detaching a thread: the allocation, the state and the waits.

use std::iter;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Instant;

use super::{Core, Entered, Owner};
use crate::node::{Activity, Flags, Header, Local, Remote, Site, Status, ThreadId, stack};
use crate::registry::{Departure, IfInUse, Registry};
use crate::report::{Reason, Wait};
use crate::sync::finally;

impl Core {
    fn allocate<T>(self: &Arc<Self>, name: Box<str>) -> NonNull<Header> {
        let core = NonNull::new(Arc::as_ptr(self).cast_mut()).expect("an `Arc` is not null").cast();
        let settings = &self.settings;
        if settings.saves_stacks {
            stack::prepare();
        }
        Header::allocate::<T>(
            name,
            Local::new(core, settings.has_yield_hooks()),
            settings.probation,
            settings.kick.clone(),
        )
    }

    /// # Safety
    ///
    /// As [`Registry::enrol`].
    unsafe fn enrol(&self, registry: &mut Registry, node: NonNull<Header>) -> Remote {
        // SAFETY: the caller's promise. The roster's reference goes only by `take_spent`.
        let thread = unsafe { registry.enrol(node) };
        // SAFETY: the same.
        unsafe { self.directory.add(&thread) };
        self.pass_on_interrupts(&thread);
        thread
    }

    pub(crate) fn attach<T>(self: &Arc<Self>, name: Box<str>, state: T) -> Remote {
        let node = self.allocate::<T>(name);
        // SAFETY: the node is new, and has room for a `T`.
        unsafe { Header::state::<T>(node).write(state) };
        let mut registry = self.lock();
        // SAFETY: the node is new.
        let thread = unsafe { self.enrol(&mut registry, node) };
        registry.end_birth(&thread, true);
        thread
    }

    /// Attaches a thread whose state is made while no stop is in force, unless it is the caller's.
    pub(crate) fn attach_with<T>(
        self: &Arc<Self>,
        name: Box<str>,
        site: Site,
        make: impl FnOnce(ThreadId) -> T,
    ) -> Remote {
        let node = self.allocate::<T>(name);
        let mut registry = self.lock();
        // SAFETY: the node is new.
        let thread = unsafe { self.enrol(&mut registry, node) };
        let may_begin = |registry: &Registry| registry.may_give_birth(thread.id());
        let must_wait = !may_begin(&registry);
        drop(registry);
        let mut birth = Birth { core: self, thread: &thread, has_state: false };
        if must_wait {
            // Every later stop waits for this birth, so only the one that has closed is waited out.
            self.wait_out(Wait { waiter: Some(thread.header()), site, label: None }, may_begin);
        }
        let _settling = Activity::Settling.begin::<Self>(self);
        let state = make(thread.id());
        // SAFETY: the node has room for a `T`, which nobody reads while the thread is unborn.
        unsafe { Header::state::<T>(node).write(state) };
        birth.has_state = true;
        drop(birth);
        thread
    }

    /// Drops a dying thread's state. As in any tear-down, its handle is current and passes no safepoint.
    ///
    /// # Safety
    ///
    /// As [`Header::drop_state`]. The thread's handle is no longer used.
    #[cold]
    pub(crate) unsafe fn drop_dying(&self, thread: &Remote) {
        let _end = finally(|| {
            let mut registry = self.lock();
            registry.end_dying(thread);
            let _tidy = self.tidy(registry);
            self.announce(thread.header());
        });
        // SAFETY: the caller's promise makes us the only user of what was the handle's.
        let me = unsafe { Owner::new(thread.node()) };
        me.local().flags.set(Flags::TEARING_DOWN);
        let _current = (Entered::regardless(me), Activity::Settling.begin(self));
        // SAFETY: the caller's promise.
        unsafe { Header::drop_state(thread.node()) }
    }
}

/// Ends the making of a state, whether that returned or panicked.
struct Birth<'a> {
    core: &'a Core,
    thread: &'a Remote,
    has_state: bool,
}

impl Drop for Birth<'_> {
    fn drop(&mut self) {
        let mut registry = self.core.lock();
        // A fork in the making of the state has struck it out already.
        if !self.has_state && self.thread.header().status() == Status::Unborn {
            // SAFETY: it is listed, and we have the lock.
            unsafe { self.core.directory.remove(self.thread) };
        }
        registry.end_birth(self.thread, self.has_state);
        let _tidy = (!self.has_state).then(|| self.core.tidy(registry));
        self.core.announce(self.thread.header());
    }
}

impl Owner<'_> {
    /// Returns once nobody will kick the thread again, so that its OS thread may end.
    #[inline]
    fn await_kicks(self, site: Site) {
        let (core, mut start) = (self.core(), None);
        self.header().alarm.close(self.node().cast(), || {
            let start = start.get_or_insert_with(|| Some(Instant::now()));
            if let Some(start) = start.take_if(|it| it.elapsed() >= core.settings.threshold()) {
                let wait = Wait { waiter: Some(self.header()), site, label: None };
                let text = format_args!("a call of the kick hook to return, so that it can detach.\n  That hook must not block: keep what it needs in `Remote::share`, and not behind a lock.");
                core.report(wait, start.elapsed(), Reason::Other(text), iter::empty());
            }
        });
    }

    /// Leaves the world, and ends up preemptive. Returns whether the state is now the caller's.
    ///
    /// A cooperative thread leaves first, so no stop sees it between its last step and its going.
    #[must_use]
    pub(crate) fn detach(self, if_in_use: IfInUse, site: Site) -> bool {
        if self.flags().has_any(Flags::LOST) {
            return false;
        }
        let (core, header) = (self.core(), self.header());
        self.await_kicks(site);
        let mut registry = core.lock();
        // SAFETY: it is listed, and we have the lock.
        unsafe { core.directory.remove(&self.remote()) };
        let _waker = registry.replace_waker(header, None);
        let had_pass = registry.use_pass(header);
        let departure = registry.leave(&self.remote(), if_in_use);
        if self.record().has_call() {
            registry.callers(Some(header.id)).for_each(|caller| _ = caller.ring());
        }
        let is_joined = registry.is_joined(header);
        let (ripe, spent) = core.tidy(registry);
        self.record().retire();
        core.announce(header);
        if is_joined {
            core.joiners.ring();
        }
        if had_pass {
            core.changed.ring();
        }
        // First, since what it goes on to wait for may be a fork, which waits for these.
        drop(ripe);
        match departure {
            Departure::Now | Departure::Orphaned => {}
            Departure::Later => {
                let wait = Wait { waiter: Some(header), site, label: None };
                core.wait_out(wait, |_| header.status() == Status::Gone);
                drop(core.tidy(core.lock()));
            }
            // SAFETY: the handle is going, and whoever had it has the state's type.
            Departure::Dying => unsafe { core.drop_dying(&self.remote()) },
        }
        drop(spent);
        matches!(departure, Departure::Now | Departure::Later)
    }
}
