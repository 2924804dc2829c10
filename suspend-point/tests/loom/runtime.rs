//! A runtime whose every access says what the protocol must keep it apart from.

use std::sync::Arc;
use std::time::Duration;

use loom::cell::UnsafeCell;
use suspend_point::{Stopped, Thread, ThreadId, World};

/// In a model, this timeout never passes, and `Duration::ZERO` always has.
pub const FOREVER: Duration = Duration::MAX;

/// Plain memory that loom watches for races.
#[derive(Default)]
pub struct Data(UnsafeCell<u32>);

// SAFETY: loom runs one thread at a time, and fails the model at an unordered access.
unsafe impl Sync for Data {}

impl Data {
    pub fn read(&self) -> u32 {
        // SAFETY: as for `Sync`.
        self.0.with(|value| unsafe { *value })
    }

    pub fn write(&self) {
        // SAFETY: as for `Sync`.
        self.0.with_mut(|value| unsafe { *value += 1 });
    }
}

pub struct Runtime {
    pub world: World<Data>,
    /// A stop writes it, and cooperative threads read it.
    pub heap: Data,
    /// A debugger writes it, and threads that are cooperative or in a region read it.
    pub code: Data,
    /// The same for one thread, by its id: whoever holds that thread writes it.
    frames: Vec<Data>,
}

impl Runtime {
    pub fn new() -> Arc<Self> {
        Self::with(World::new(), 5)
    }

    #[allow(dead_code, reason = "the shuttle scenarios use it")]
    pub fn with_room_for(threads: usize) -> Arc<Self> {
        // So that threads go light all the time.
        Self::with(World::builder().fenceless_after(Some(1)).build(), threads)
    }

    pub fn with(world: World<Data>, threads: usize) -> Arc<Self> {
        let (heap, code) = Default::default();
        let frames = (0..=threads).map(|_| Data::default()).collect();
        Arc::new(Self { world, heap, code, frames })
    }

    pub fn attach(&self) -> Thread<Data> {
        self.world.attach("", Data::default())
    }

    /// What only a cooperative thread may do.
    pub fn mutate(&self, thread: &Thread<Data>) {
        self.heap.read();
        self.run_code(thread);
        thread.with_state(|state| state.write());
    }

    /// What no thread may do while it is held.
    pub fn run_code(&self, thread: &Thread<Data>) {
        self.code.read();
        self.frames_of(thread.id()).read();
    }

    pub fn frames_of(&self, id: ThreadId) -> &Data {
        &self.frames[id.get().get() as usize]
    }

    /// What only a stop may do.
    pub fn collect(&self, all: &mut Stopped<'_, Data>) {
        self.heap.write();
        all.iter_mut().for_each(|(_, state)| state.write());
    }

    /// Runs `f` on a new thread. The handle comes back attached, so that the lock taken by a
    /// detach cannot supply an ordering that the protocol lacks.
    pub fn spawn(
        self: &Arc<Self>,
        thread: Thread<Data>,
        f: impl FnOnce(&Self, &Thread<Data>) + Send + 'static,
    ) -> loom::thread::JoinHandle<Thread<Data>> {
        let runtime = self.clone();
        loom::thread::spawn(move || {
            f(&runtime, &thread);
            thread
        })
    }
}
