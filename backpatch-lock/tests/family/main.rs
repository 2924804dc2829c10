//! `Mutex`, `RwLock`, `Condvar` and `OnceLock`, and the waiting that `BackpatchLock` shares with
//! them, on real threads.
#![cfg(not(loom))]

mod api;
#[path = "../common/mod.rs"]
mod common;
mod drop_in;
mod fairness;
#[cfg(unix)]
mod fork;
mod handles;
mod hooks;
mod interrupts;
mod own_runtime;
mod reports;
mod stops;
mod stranded;

use std::thread::{Scope, ScopedJoinHandle};

use backpatch_lock::generic::{Runtime, RwLock};
use suspend_point::{Mode, Remote, Thread, World};

use common::wait_until;

/// Whether the lock sends its acquires and releases to the queue.
fn is_queued<R: Runtime, T>(lock: &RwLock<R, T>) -> bool {
    // SAFETY: the raw lock is only formatted.
    is_raw_queued(unsafe { lock.raw() })
}

fn is_raw_queued(raw: &dyn std::fmt::Debug) -> bool {
    format!("{raw:?}").contains("is_queued: true")
}

/// Runs `f` on a new thread, which is cooperative and current. Returns once that has begun to wait.
fn spawn_waiter<'s, O: Send + 's>(
    scope: &'s Scope<'s, '_>,
    world: &World<()>,
    f: impl FnOnce(&Thread<()>) -> O + Send + 's,
) -> (Remote, ScopedJoinHandle<'s, O>) {
    let thread = world.attach("waiter", ());
    thread.set_mode(Mode::Cooperative);
    let remote = thread.remote().clone();
    let handle = scope.spawn(move || thread.enter(|| f(&thread)));
    wait_until(|| remote.mode() == Mode::Preemptive);
    (remote, handle)
}
