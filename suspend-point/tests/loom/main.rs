//! Loom models of the shipped protocol.
//!
//! ```sh
//! RUSTFLAGS="--cfg loom" cargo test -p suspend-point --all-features --profile loom --test loom
//! ```
//!
//! Most properties are stated as data races. Whatever a stop or suspension should have to itself
//! is a loom cell, which it writes and which running threads read. Loom reports any access that is
//! not ordered, and any hang.
#![cfg(loom)]

mod freeze;
mod operations;
mod pairs;
mod scenarios;

use std::sync::Arc;
use std::time::Duration;

use loom::cell::UnsafeCell;
use suspend_point::{Stopped, Thread, ThreadId, World};

/// In a model, this timeout never passes, and `Duration::ZERO` always has.
const FOREVER: Duration = Duration::MAX;

fn model(preemptions: usize, f: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(f);
}

/// Plain memory that loom watches for races.
#[derive(Default)]
struct Data(UnsafeCell<u32>);

// SAFETY: loom runs one thread at a time, and fails the model at an unordered access.
unsafe impl Sync for Data {}

impl Data {
    fn read(&self) -> u32 {
        // SAFETY: as for `Sync`.
        self.0.with(|value| unsafe { *value })
    }

    fn write(&self) {
        // SAFETY: as for `Sync`.
        self.0.with_mut(|value| unsafe { *value += 1 });
    }
}

#[derive(Default)]
struct Runtime {
    world: World<Data>,
    /// A stop writes it, and cooperative threads read it.
    heap: Data,
    /// A debugger writes it, and threads that are cooperative or in a region read it.
    code: Data,
    /// The same for one thread, by its id: whoever holds that thread writes it.
    frames: [Data; 6],
}

impl Runtime {
    fn new() -> Arc<Self> {
        Arc::default()
    }

    fn attach(&self) -> Thread<Data> {
        self.world.attach("", Data::default())
    }

    /// What only a cooperative thread may do.
    fn mutate(&self, thread: &Thread<Data>) {
        self.heap.read();
        self.run_code(thread);
        thread.with_state(|state| state.write());
    }

    /// What no thread may do while it is held.
    fn run_code(&self, thread: &Thread<Data>) {
        self.code.read();
        self.frames_of(thread.id()).read();
    }

    fn frames_of(&self, id: ThreadId) -> &Data {
        &self.frames[id.get().get() as usize]
    }

    /// What only a stop may do.
    fn collect(&self, all: &mut Stopped<'_, Data>) {
        self.heap.write();
        all.iter_mut().for_each(|(_, state)| state.write());
    }

    /// Runs `f` on a new thread. The handle comes back attached, so that the lock taken by a
    /// detach cannot supply an ordering that the protocol lacks.
    fn spawn(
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
