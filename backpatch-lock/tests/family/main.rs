//! `Mutex`, `RwLock`, `Condvar` and `OnceLock`, and the waiting that `BackpatchLock` shares with
//! them, on real threads.
#![cfg(not(loom))]

mod api;
#[path = "../common/mod.rs"]
mod common;
mod fairness;
#[cfg(unix)]
mod fork;
mod stops;
mod stranded;

use std::thread::{Scope, ScopedJoinHandle};

use suspend_point::{Mode, Remote, Thread, World};

use common::wait_until;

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
