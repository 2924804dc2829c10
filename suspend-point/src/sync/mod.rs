//! Fences, spins, locks and bells: the real ones, or loom's. Everything above this folder is the same
//! code in both builds. Nothing here knows of threads.

mod abort;
pub(crate) mod barrier;
mod bell;
mod count;
#[cfg_attr(all(loom, feature = "loom"), path = "model.rs")]
#[cfg_attr(not(all(loom, feature = "loom")), path = "real.rs")]
mod imp;
mod list;
pub(crate) mod stderr;
mod threads;
#[cfg_attr(all(loom, feature = "loom"), path = "timer/model.rs")]
pub(crate) mod timer;
mod unwind;

use std::sync::atomic::AtomicU32 as CountWord;

pub(crate) use abort::{abort_on_panic, abort_with};
pub(crate) use barrier::out_of_line;
pub(crate) use bell::{Bell, Listening, Signal};
pub(crate) use count::Count;
pub(crate) use imp::{
    AtomicBool, AtomicPtr, AtomicU8, AtomicU32, EXECUTOR_GRACE, FEW_THREADS, MOST_BATCHES, Mutex,
    MutexGuard, const_thread_local, lock, per_process, spin_until, stand_back, watch_until,
    yield_now, yield_until,
};
pub(crate) use list::{Link, List};
pub(crate) use suspend_point_sleep::{Deadline, Futex, Sleepers, Wake};
pub(crate) use threads::is_only_thread;
pub(crate) use unwind::{finally, finish_each};
