//! All that joins MMTk to suspend-point: who the mutators are, and how they stop.

use std::num::NonZeroU64;
use std::sync::LazyLock;
use std::thread;

use mmtk::memory_manager as mm;
use mmtk::util::{Address, ObjectReference, OpaquePointer};
use mmtk::util::{VMMutatorThread, VMThread, VMWorkerThread};
use mmtk::vm::{ActivePlan, Collection, GCThreadContext};
use suspend_point::{Mutator, StopInForce, Thread, ThreadId, World};

use crate::{Vm, instance};

pub static WORLD: LazyLock<World<State>> = LazyLock::new(|| World::builder().time_pauses().build());

/// MMTk's name for a thread. A mutator's is its id.
fn name_of(number: u64) -> VMThread {
    VMThread(OpaquePointer::from_address(Address::ZERO + number as usize))
}

/// Stands for every collector thread.
const COLLECTOR: u64 = u64::MAX;

pub struct State {
    pub(crate) mutator: Box<mmtk::Mutator<Vm>>,
    pub(crate) roots: Vec<ObjectReference>,
}

/// Makes a mutator. No pause overlaps its binding, and every later one finds its roots.
pub(crate) fn attach(roots: Vec<ObjectReference>) -> Thread<State> {
    WORLD.attach_with("mutator", |id| {
        let name = VMMutatorThread(name_of(id.get().get()));
        State { mutator: mm::bind_mutator(instance(), name), roots }
    })
}

/// Runs a mutator to its end. It hands its barrier's buffers to MMTk before any pause can miss them.
pub(crate) fn run<R>(thread: Thread<State>, body: impl FnOnce(&mut Mutator<State>) -> R) -> R {
    let result = thread.run(body);
    thread.detach_with(|mut state| mm::destroy_mutator(&mut state.mutator));
    result
}

fn pause() -> StopInForce<'static, State> {
    WORLD.stop_in_force().expect("MMTk asks for mutators only in a pause")
}

/// A stopped mutator's state.
pub(crate) fn state_of(name: VMMutatorThread) -> *mut State {
    let id = NonZeroU64::new(name.0.0.to_address().as_usize() as u64).map(ThreadId::new);
    id.and_then(|id| pause().get(id)).expect("MMTk names only the mutators that it was given")
}

impl ActivePlan<Vm> for Vm {
    fn is_mutator(name: VMThread) -> bool {
        name != name_of(COLLECTOR)
    }

    fn mutator(name: VMMutatorThread) -> &'static mut mmtk::Mutator<Vm> {
        // SAFETY: MMTk gives each mutator to one worker at a time, and only during the pause.
        unsafe { &mut (*state_of(name)).mutator }
    }

    fn mutators<'a>() -> Box<dyn Iterator<Item = &'a mut mmtk::Mutator<Vm>> + 'a> {
        // SAFETY: as in `mutator`.
        Box::new(pause().iter().map(|(_, state)| unsafe { &mut *(*state).mutator }))
    }

    fn number_of_mutators() -> usize {
        pause().iter().count()
    }
}

impl Collection<Vm> for Vm {
    fn stop_all_mutators<F: FnMut(&'static mut mmtk::Mutator<Vm>)>(_: VMWorkerThread, visit: F) {
        let mut token = WORLD.stop_owned();
        token.mark_collection();
        token.keep();
        Self::mutators().for_each(visit);
    }

    fn resume_mutators(_: VMWorkerThread) {
        WORLD.resume();
    }

    fn block_for_gc(_: VMMutatorThread) {
        // MMTk has asked for the pause already, but it cannot begin while we are cooperative.
        let wait = |me: &Thread<State>| me.request().wait_for_collection(WORLD.ticket());
        WORLD.with_current(wait).expect("only a mutator allocates").expect("the collection failed");
    }

    fn spawn_gc_thread(_: VMThread, GCThreadContext::Worker(worker): GCThreadContext<Vm>) {
        thread::spawn(|| mm::start_worker(instance(), VMWorkerThread(name_of(COLLECTOR)), worker));
    }
}
