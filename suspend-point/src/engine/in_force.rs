//! Whether a stop or a hold is in force, in one world or in any, for locks to ask without a lock.
//!
//! These are hints, so every access is relaxed. A waiter asks again at intervals.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::entered;
use crate::node::{Activity, OsThread};
use crate::sync::per_process;

/// Why other threads may stay parked until the caller goes on, from [`pause`](crate::current::pause).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pause {
    /// The caller is inside its own stop or handshake, or the closure of a `run_on`.
    Own,
    /// A stop is in force, and the caller may be one of its helpers.
    Stop,
    /// A hold, a debugger suspension or a shutdown is in force, which may last for ever.
    Hold,
}

pub(crate) fn pause() -> Option<Pause> {
    let me = entered::peek();
    let is_inside =
        [Activity::Stop, Activity::Handshake, Activity::Call].map(Activity::is_going_on);
    if is_inside.contains(&true) || me.is_some_and(|me| me.header().is_lent()) {
        return Some(Pause::Own);
    }
    let is_in_force = |kind: usize| match me {
        Some(me) => me.core().in_force.0[kind].load(Relaxed) != 0,
        None => per_process(|all| count(all[kind].load(Relaxed))) > 0,
    };
    is_in_force(STOPS).then_some(Pause::Stop).or(is_in_force(HOLDS).then_some(Pause::Hold))
}

const STOPS: usize = 0;
const HOLDS: usize = 1;

/// The process's counts lie above a stamp of the forks, so that a child's start again from zero.
const ONE: usize = 1 << 8;

/// Never zero.
fn stamp() -> usize {
    OsThread::forks() % (ONE - 1) + 1
}

fn count(word: usize) -> usize {
    if word % ONE == stamp() { word / ONE } else { 0 }
}

/// For stops and for holds: zero, or the stamp under which this world is counted.
#[derive(Default)]
pub(crate) struct InForce([AtomicUsize; 2]);

impl InForce {
    /// The caller has every turn.
    #[inline]
    pub(crate) fn set_stop(&self, is_in_force: bool) {
        self.set(STOPS, is_in_force);
    }

    /// The caller has the registry's lock.
    pub(crate) fn set_holds(&self, are_in_force: bool) {
        self.set(HOLDS, are_in_force);
    }

    #[inline]
    fn set(&self, kind: usize, is_in_force: bool) {
        let before = self.0[kind].load(Relaxed);
        if is_in_force == (before != 0) {
            return;
        }
        self.0[kind].store(if is_in_force { stamp() } else { 0 }, Relaxed);
        let change = |word| match is_in_force {
            true => Some((count(word) + 1) * ONE + stamp()),
            false => (before == stamp()).then(|| word - ONE),
        };
        per_process(|all| _ = all[kind].fetch_update(Relaxed, Relaxed, change));
    }
}

impl Drop for InForce {
    fn drop(&mut self) {
        self.set_stop(false);
        self.set_holds(false);
    }
}
