//! Handles that belong to their OS thread: attached on first use, and detached when it exits.

use std::any::Any;
use std::cell::RefCell;
use std::mem;
use std::rc::Rc;

use super::{Thread, World};
use crate::engine::{Owner, entered};
use crate::node::{Flags, Mode, ThreadId, os_thread};
use crate::registry::IfInUse;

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
        if os_thread::is_process_exiting() {
            // The other threads have been ended, and one of them may have had the world's lock.
            return mem::forget(thread);
        }
        // Another resident may have been left cooperative.
        let rival = entered::owner().filter(|it| it.is_cooperative());
        let has_room = !rival.is_some_and(|it| is_in_use(it) || os_thread::is_entered());
        if has_room {
            rival.inspect(|it| _ = it.switch(Mode::Preemptive));
        }
        match has_room && may_run(thread.owner()) {
            true => thread.retire(),
            false => drop(thread.leave(if MAY_WAIT { IfInUse::Wait } else { IfInUse::Abandon })),
        }
    }
}

/// Windows runs a thread's destructors under the loader lock, which a collector needs to start a
/// helper. So there an exiting thread never waits for a pause.
const MAY_WAIT: bool = !cfg!(windows);

/// Whether an exiting thread may become cooperative, to drop its state.
fn may_run(me: Owner<'_>) -> bool {
    let registry = me.core().lock();
    // After a shutdown it would park for good, and inside its own stop wait for itself.
    let is_hopeless = registry.is_shutting_down() || registry.is_callers_turn();
    drop(registry);
    let is_lost = me.flags().has_any(Flags::LOST);
    !is_hopeless && !is_lost && (MAY_WAIT || me.is_cooperative() || me.try_enter())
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
