//! Handles that belong to their OS thread: attached on first use, and detached when it exits.

use std::any::Any;
use std::cell::RefCell;
use std::mem;
use std::rc::Rc;

use super::{Thread, World};
use crate::engine::{Owner, entered};
use crate::node::{Flags, Mode, ThreadId, os_thread};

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
        let rival = entered::owner().filter(|it| it.is_cooperative());
        if rival.is_some_and(|it| is_in_use(it) || os_thread::is_entered()) {
            return;
        }
        rival.inspect(|it| _ = it.switch(Mode::Preemptive));
        // After a shutdown it would park for good, and inside its own stop wait for itself.
        let registry = thread.world().core.lock();
        let may_run = !registry.is_shutting_down() && !registry.is_callers_turn();
        drop(registry);
        if may_run {
            thread.retire();
        }
    }
}

thread_local! {
    static RESIDENTS: RefCell<Vec<Rc<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `f` on the calling OS thread's own handle of `world`, which is attached on first use.
#[track_caller]
pub(super) fn with<T: 'static, R>(
    world: &World<T>,
    name: &str,
    make_state: impl FnOnce(ThreadId) -> T,
    f: impl FnOnce(&Thread<T>) -> R,
) -> R {
    let is_ours = |resident: &Rc<Resident<T>>| {
        let is_usable = |it: &Thread<T>| !it.owner().flags().has_any(Flags::LOST);
        resident.0.as_ref().is_some_and(|it| it.world().is(world) && is_usable(it))
    };
    let find = |all: &RefCell<Vec<Rc<dyn Any>>>| {
        all.borrow().iter().filter_map(|it| Rc::clone(it).downcast().ok()).find(is_ours)
    };
    let resident = RESIDENTS.try_with(find).ok().flatten().unwrap_or_else(|| {
        let resident = Rc::new(Resident(Some(world.attach_with(name, make_state))));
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
