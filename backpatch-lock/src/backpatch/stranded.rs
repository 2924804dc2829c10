//! Which thread waits for which `BackpatchLock`, so that an evaluation can tell when the holder of
//! its lock is stuck behind another's.

use std::ptr::NonNull;

use super::raw::RawLock;
use super::thread::{Holder, ThreadId};
use crate::sync::{os_thread, table};
use crate::waiting::queue::{Entry, Table};

/// The most locks that are followed, one behind another. This also ends the walk round a cycle.
const LONGEST_CHAIN: usize = 64;

table! {
    static WAITS: Table<Awaited>;
}

/// A lock that an OS thread waits for with no timeout.
pub(crate) struct Awaited(NonNull<RawLock>);

// SAFETY: it stands for a shared reference to atomics.
unsafe impl Send for Awaited {}

/// Makes the entry that, once it has joined, says that this thread waits for `lock`.
pub(crate) fn wait_for(lock: &RawLock) -> Entry<'_, Awaited> {
    WAITS.entry(os_thread::own(), Awaited(lock.into()))
}

/// A lock and its holder, as they were seen. The parts are read one by one.
#[derive(Clone, Copy, PartialEq)]
struct Holding {
    lock: *const RawLock,
    holder: Holder,
    os_thread: usize,
}

impl Holding {
    fn of(lock: &RawLock) -> Option<Self> {
        // One that has yet to name its OS thread is running.
        let (id, os_thread) = (lock.holder()?, Some(lock.os_thread()).filter(|&it| it != 0)?);
        Some(Self { lock, holder: Holder { id, runtime: lock.runtime() }, os_thread })
    }

    fn awaited_by(os_thread: usize) -> Option<Self> {
        let queue = WAITS.lock(os_thread);
        // SAFETY: the entry borrows the lock, and cannot end while its queue is locked.
        queue.iter().next().and_then(|awaited| Self::of(unsafe { awaited.0.as_ref() }))
    }
}

/// The holder of `lock`, if it is suspended, or waits for a lock of which the same is true.
pub(crate) fn stuck_holder(
    lock: &RawLock,
    is_suspended: &dyn Fn(Holder) -> bool,
) -> Option<ThreadId> {
    follow(&|| Holding::of(lock), is_suspended, LONGEST_CHAIN)
}

/// Each link is looked at again once the one beyond it is known to be stuck. By then it can no
/// longer change, so the chain is real and not pieced together from different moments.
fn follow(
    look: &dyn Fn() -> Option<Holding>,
    is_suspended: &dyn Fn(Holder) -> bool,
    links: usize,
) -> Option<ThreadId> {
    let seen = look().filter(|seen| links > 0 && seen.os_thread != os_thread::own())?;
    let is_stuck = is_suspended(seen.holder)
        || follow(&|| Holding::awaited_by(seen.os_thread), is_suspended, links - 1).is_some();
    (is_stuck && look() == Some(seen)).then_some(seen.holder.id)
}
