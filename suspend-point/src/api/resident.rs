//! Handles that belong to their OS thread: attached on first use, and detached when it exits or when
//! nothing else is left of their world.

use std::cell::{Cell, RefCell};
use std::mem;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::{Thread, World};
use crate::engine::{Core, Entered, Owner, entered};
use crate::node::{Flags, Header, Mode, ThreadId, os_thread};
use crate::registry::IfInUse;

/// Windows runs a thread's destructors under the loader lock, which a collector needs to start a
/// helper. So there an exiting thread never waits for a pause.
const MAY_WAIT: bool = !cfg!(windows);

thread_local! {
    static RESIDENTS: RefCell<Vec<Rc<Resident>>> = const { RefCell::new(Vec::new()) };
}

/// Ends a handle: cooperative, or else as given.
type End = Box<dyn FnOnce(Option<IfInUse>)>;

struct Resident {
    node: NonNull<Header>,
    world: Weak<Core>,
    /// It owns the handle.
    end: Option<End>,
    /// Keeps the handle current between calls, once one has left it cooperative.
    stay: Cell<Option<Entered<'static>>>,
}

impl Resident {
    #[track_caller]
    fn attach<T: 'static>(
        world: &World<T>,
        name: &str,
        make_state: impl FnOnce(ThreadId) -> T,
    ) -> Self {
        let thread = world.attach_with(name, make_state);
        world.core.residents.fetch_add(1, Relaxed);
        let node = thread.owner().node();
        let end = move |how| match how {
            None => thread.retire(),
            Some(if_in_use) => drop(thread.leave(if_in_use)),
        };
        Self {
            node,
            world: Arc::downgrade(&world.core),
            end: Some(Box::new(end)),
            stay: Cell::new(None),
        }
    }

    /// The result is used only while the resident lives.
    fn owner(&self) -> Owner<'static> {
        // SAFETY: the resident has the handle, and never leaves its OS thread.
        unsafe { Owner::new(self.node) }
    }

    fn is_in_use(&self) -> bool {
        self.owner().local().uses.get().is_borrowed()
    }

    /// Whether nothing is left of its world but residents, and `more` other references.
    fn is_forsaken(&self, more: usize) -> bool {
        let me = self.owner();
        let is_unused = !self.is_in_use() && !me.is_cooperative();
        let is_unreachable = self.world.strong_count() <= me.core().residents.load(Relaxed) + more;
        is_unused && (is_unreachable || me.flags().has_any(Flags::LOST))
    }

    fn end(&mut self, how: impl FnOnce(Owner<'_>) -> Option<IfInUse>) {
        let Some(end) = self.end.take() else { return };
        drop(self.stay.take());
        self.owner().core().residents.fetch_sub(1, Relaxed);
        end(how(self.owner()));
    }
}

/// The OS thread is exiting.
impl Drop for Resident {
    fn drop(&mut self) {
        // Only `exit` runs destructors above frames that use the handle. On Windows it has also ended
        // the other threads, and one of them may have had the world's lock.
        if self.end.is_some() && (self.is_in_use() || os_thread::is_process_exiting()) {
            return mem::forget((self.stay.take(), self.end.take()));
        }
        let if_in_use = if MAY_WAIT { IfInUse::Wait } else { IfInUse::Abandon };
        self.end(|me| (!may_run(me)).then_some(if_in_use));
    }
}

/// Whether an exiting thread may become cooperative, to drop its state.
fn may_run(me: Owner<'_>) -> bool {
    // Another resident may have been left cooperative, which is over now.
    if let Some(rival) = entered::peek().filter(|it| it.is_cooperative()) {
        if rival.flags().has_any(Flags::BORROWED) {
            return false;
        }
        rival.switch(Mode::Preemptive);
    }
    let registry = me.core().lock();
    // After a shutdown it would park for good, and inside its own stop wait for itself.
    let is_hopeless = registry.is_shutting_down() || registry.is_callers_turn();
    drop(registry);
    let is_lost = me.flags().has_any(Flags::LOST);
    !is_hopeless && !is_lost && (MAY_WAIT || me.is_cooperative() || me.try_enter())
}

fn find<T>(world: &World<T>) -> Option<Rc<Resident>> {
    let is_ours = |it: &&Rc<Resident>| {
        ptr::eq(it.owner().core(), &**world.core) && !it.owner().flags().has_any(Flags::LOST)
    };
    RESIDENTS.try_with(|all| all.borrow().iter().find(is_ours).cloned()).ok().flatten()
}

/// The id of the calling OS thread's own handle of `world`, if it has one.
pub(super) fn id<T>(world: &World<T>) -> Option<ThreadId> {
    find(world).map(|it| it.owner().header().id)
}

/// Runs `f` on the calling OS thread's own handle of `world`, which is attached on first use.
#[track_caller]
pub(super) fn with<T: 'static, R>(
    world: &World<T>,
    name: &str,
    make_state: impl FnOnce(ThreadId) -> T,
    f: impl FnOnce(&Thread<T>) -> R,
) -> R {
    /// Keeps a handle current if it is left cooperative, on a panic too.
    struct Stay<'a>(&'a Resident);
    impl Drop for Stay<'_> {
        fn drop(&mut self) {
            let me = self.0.owner();
            if me.is_cooperative() {
                drop(self.0.stay.replace(Some(Entered::regardless(me))));
            }
        }
    }
    let resident = match find(world) {
        Some(resident) => resident,
        None => {
            end_forsaken(|it| it.is_forsaken(0));
            let resident = Rc::new(Resident::attach(world, name, make_state));
            _ = RESIDENTS.try_with(|all| all.borrow_mut().push(resident.clone()));
            resident
        }
    };
    let me = resident.owner();
    let (_current, _stay) = (Entered::new(me), Stay(&resident));
    let _borrow = entered::Borrow::new(me);
    // SAFETY: it is of this world.
    f(&*unsafe { Thread::borrowed(me) })
}

/// One at a time, since a state's destructor may come back here.
#[cold]
fn end_forsaken(is_forsaken: impl Fn(&Resident) -> bool) {
    let take = |all: &RefCell<Vec<Rc<Resident>>>| {
        let mut all = all.borrow_mut();
        let at = all.iter().position(|it| Rc::strong_count(it) == 1 && is_forsaken(it))?;
        Rc::into_inner(all.swap_remove(at))
    };
    while let Ok(Some(mut resident)) = RESIDENTS.try_with(take) {
        resident.end(|_| Some(IfInUse::Abandon));
    }
}

/// A reference to a core. The last that is not a resident's ends the dropper's own resident. Other
/// threads find theirs forsaken when they next attach one.
#[derive(Clone)]
pub(super) struct Shared(pub(super) Arc<Core>);

impl Deref for Shared {
    type Target = Arc<Core>;

    #[inline]
    fn deref(&self) -> &Arc<Core> {
        &self.0
    }
}

impl Drop for Shared {
    #[inline]
    fn drop(&mut self) {
        let residents = self.0.residents.load(Relaxed);
        if residents > 0 && Arc::strong_count(&self.0) <= residents + 1 {
            end_forsaken(|it| ptr::eq(it.owner().core(), &*self.0) && it.is_forsaken(1));
        }
    }
}
