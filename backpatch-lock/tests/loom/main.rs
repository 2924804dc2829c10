//! Loom models of the shipped locks and slots.
//!
//! `RUSTFLAGS="--cfg loom" cargo test -p backpatch-lock --all-features --profile loom --test loom`
#![cfg(loom)]

mod alone;
mod family;
#[cfg(feature = "suspend-point")]
mod family_with_suspend_point;
#[cfg(unix)]
mod forks;
#[path = "../../examples/own_runtime/runtime.rs"]
mod runtime;
mod with_own_runtime;
#[cfg(feature = "suspend-point")]
mod with_suspend_point;

use std::collections::BTreeSet;

use loom::sync::{Arc, Condvar, Mutex, MutexGuard};

/// Explores every schedule with at most `preemptions` forced switches. Returns the distinct
/// outcomes, so that a model can show that the case it is about was reached.
fn explore<O: Ord + Send + 'static>(
    preemptions: usize,
    model: impl Fn() -> O + Send + Sync + 'static,
) -> Vec<O> {
    let outcomes = std::sync::Arc::new(std::sync::Mutex::new(BTreeSet::new()));
    let seen = outcomes.clone();
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || {
        let outcome = model();
        seen.lock().unwrap().insert(outcome);
    });
    std::mem::take(&mut *outcomes.lock().unwrap()).into_iter().collect()
}

/// Runs `body` on a new thread, with its own handle to `shared`.
fn spawn_with<T: 'static, O: 'static>(
    shared: &std::sync::Arc<T>,
    body: impl FnOnce(&T) -> O + 'static,
) -> loom::thread::JoinHandle<O> {
    let shared = shared.clone();
    loom::thread::spawn(move || body(&shared))
}
