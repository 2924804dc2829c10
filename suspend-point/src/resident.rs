//! Handles that belong to their OS thread: attached on first use, and detached when it exits.

use std::any::Any;
use std::cell::RefCell;
use std::mem;
use std::rc::Rc;

use crate::current;
use crate::local::Flags;
use crate::os_thread;
use crate::owner::Owner;
use crate::remote::{Mode, ThreadId};
use crate::thread::Thread;
use crate::world::World;

struct Resident<T>(Option<Thread<T>>);

impl<T> Drop for Resident<T> {
    fn drop(&mut self) {
        let Some(thread) = self.0.take() else { return };
        let is_in_use = |it: Owner<'_>| it.flags().has_any(Flags::BORROWED.with(Flags::PINNED));
        os_thread::forget_resident(thread.owner().node());
        if is_in_use(thread.owner()) && !thread.owner().flags().has_any(Flags::LOST) {
            // Only `exit` runs destructors above frames that have the state.
            return mem::forget(thread);
        }
        // Another resident may have been left cooperative.
        let rival = current::owner().filter(|it| it.is_cooperative());
        if rival.is_some_and(|it| is_in_use(it) || os_thread::is_entered()) {
            return;
        }
        rival.inspect(|it| _ = it.switch(Mode::Preemptive));
        // After a shutdown it would park for good, and inside its own stop wait for itself.
        let registry = thread.world().core.lock();
        let may_run = registry.holds.shutdown.is_none() && !registry.is_callers_turn();
        drop(registry);
        if may_run {
            thread.retire();
        }
    }
}

thread_local! {
    static RESIDENTS: RefCell<Vec<Rc<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

impl<T> World<T> {
    /// As [`Self::with_current`], for a thread that the runtime did not start.
    ///
    /// If the OS thread has no current handle of this world, it uses one of its own, which is
    /// current during `f` and is preemptive to begin with. That one is
    /// [attached](Self::attach_with) on first use, keeps the world alive, and detaches by itself
    /// when the OS thread exits. Its state is dropped while it is cooperative, so the exit waits
    /// out any pause, unless the world has been [shut down](crate::Request::shut_down).
    /// A call from a later thread-local destructor attaches just for `f`.
    ///
    /// If `f` leaves that handle cooperative, it stays current afterwards, in either mode, wherever
    /// no other has been [entered](Thread::enter), until another world's is left so. That is the
    /// shape of `AttachCurrentThread` and `PyGILState_Ensure`.
    ///
    /// A thread whose first use is in a C key destructor may stay attached, since the system can
    /// run those after Rust's. There, use [`Self::run`].
    #[track_caller]
    pub fn with_current_or_attach<R>(
        &self,
        name: &str,
        make_state: impl FnOnce(ThreadId) -> T,
        f: impl FnOnce(&Thread<T>) -> R,
    ) -> R
    where
        T: 'static,
    {
        if let Some(thread) = self.current() {
            return f(&thread);
        }
        let is_ours = |resident: &Rc<Resident<T>>| {
            let is_usable = |it: &Thread<T>| !it.owner().flags().has_any(Flags::LOST);
            resident.0.as_ref().is_some_and(|it| it.world().is(self) && is_usable(it))
        };
        let find = |all: &RefCell<Vec<Rc<dyn Any>>>| {
            all.borrow().iter().filter_map(|it| Rc::clone(it).downcast().ok()).find(is_ours)
        };
        let resident = RESIDENTS.try_with(find).ok().flatten().unwrap_or_else(|| {
            let resident = Rc::new(Resident(Some(self.attach_with(name, make_state))));
            _ = RESIDENTS.try_with(|all| all.borrow_mut().push(resident.clone()));
            resident
        });
        let thread = resident.0.as_ref().expect("a resident has its handle until it is dropped");
        let result = thread.enter(|| f(thread));
        if thread.owner().is_cooperative() {
            os_thread::set_resident(thread.owner().node());
        }
        result
    }
}
