//! Attaching and detaching a thread: the allocation, the state and the waits.

use std::ptr::NonNull;
use std::sync::Arc;

use super::{Core, Owner};
use crate::node::{Demands, Flags, Header, Local, Remote, Status, ThreadId, stack};
use crate::registry::{Departure, IfInUse, Registry};
use crate::sync::Deadline;

impl Core {
    fn allocate<T>(self: &Arc<Self>, name: Box<str>) -> NonNull<Header> {
        let core = NonNull::new(Arc::as_ptr(self).cast_mut()).expect("an `Arc` is not null").cast();
        let settings = &self.settings;
        if settings.saves_stacks {
            stack::prepare();
        }
        Header::allocate::<T>(name, Local::new(core, settings.barrier, settings.has_yield_hooks()))
    }

    pub(crate) fn attach<T>(self: &Arc<Self>, name: Box<str>, state: T) -> Remote {
        let node = self.allocate::<T>(name);
        // SAFETY: the node is new, and has room for a `T`.
        unsafe { Header::state::<T>(node).write(state) };
        let mut registry = self.lock();
        // SAFETY: the node is new.
        let thread = unsafe { registry.enrol(node) };
        registry.end_birth(&thread, true);
        thread
    }

    /// Attaches a thread whose state is made while no stop is in force, unless it is the caller's.
    pub(crate) fn attach_with<T>(
        self: &Arc<Self>,
        name: Box<str>,
        make: impl FnOnce(ThreadId) -> T,
    ) -> Remote {
        let node = self.allocate::<T>(name);
        let mut registry = self.lock();
        // SAFETY: the node is new.
        let thread = unsafe { registry.enrol(node) };
        // From here on no stop fixes its set, so only the one in force is waited for.
        drop(self.wait(registry, &self.changed, &Deadline::never(), Registry::may_give_birth));
        let mut birth = Birth { core: self, thread: &thread, has_state: false };
        let state = make(thread.id());
        // SAFETY: the node has room for a `T`, which nobody reads while the thread is unborn.
        unsafe { Header::state::<T>(node).write(state) };
        birth.has_state = true;
        drop(birth);
        thread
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
        self.core.lock().end_birth(self.thread, self.has_state);
        self.core.announce(self.thread.header());
    }
}

impl Owner<'_> {
    /// Leaves the world, and ends up preemptive. Returns whether the state is now the caller's.
    ///
    /// A cooperative thread leaves first, so no stop sees it between its last step and its going.
    #[must_use]
    pub(crate) fn detach(self, if_in_use: IfInUse) -> bool {
        if self.flags().has_any(Flags::LOST) {
            return false;
        }
        let (core, header) = (self.core(), self.header());
        let mut registry = core.lock();
        let _waker = registry.replace_waker(header, None);
        let departure = registry.leave(&self.remote(), if_in_use);
        drop(registry);
        _ = self.record().relent(Demands::NONE, core.settings.barrier);
        core.announce(header);
        if departure == Departure::Later {
            let is_gone = |_: &Registry| header.status() == Status::Gone;
            drop(core.wait(core.lock(), &core.changed, &Deadline::never(), is_gone));
        }
        departure != Departure::Orphaned
    }
}
