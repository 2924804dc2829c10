//! A thread, as something to signal.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use super::ringer::Socket;
use super::{Signal, current_thread, os, process};
use crate::freeze::FreezeError;
use crate::freeze::posix::SIGNALS;
use crate::node::own_stack;

/// Libraries block every signal for an instant, and a thread can lose its processor just then. One
/// that runs for this long with the signal blocked is not in such an instant.
const DEAF_AFTER: Duration = Duration::from_millis(1);

const NOT_SEEN: u64 = u64::MAX;

pub struct Thread {
    pub stack: Range<usize>,
    pub(super) alarm: Socket,
    /// A `pthread_t`.
    handle: usize,
    /// Both change when the thread forks.
    id: AtomicU64,
    process: AtomicU32,
    /// For each signal, how many that were sent for a freeze have yet to be handled.
    owed: [AtomicU32; SIGNALS],
    /// The thread's processor time in nanoseconds, when such a signal was first seen blocked.
    blocked_at: AtomicU64,
}

impl Thread {
    pub fn current() -> Self {
        Self {
            stack: own_stack().unwrap_or_default(),
            alarm: Socket::new(),
            handle: current_thread(),
            id: AtomicU64::new(os::thread_id()),
            process: AtomicU32::new(process()),
            owed: [const { AtomicU32::new(0) }; SIGNALS],
            blocked_at: AtomicU64::new(NOT_SEEN),
        }
    }

    /// The caller is this thread, in a new process.
    pub fn follow_fork(&self) {
        self.id.store(os::thread_id(), Relaxed);
        self.owed.iter().for_each(|owed| owed.store(0, Relaxed));
        self.alarm.reset();
        self.process.store(process(), Relaxed);
    }

    pub fn id(&self) -> u64 {
        self.id.load(Relaxed)
    }

    pub fn is_in(&self, process: u32) -> bool {
        self.process.load(Relaxed) == process
    }

    pub fn is_current(&self) -> bool {
        self.handle == current_thread()
    }

    /// No signal may follow the thread's exit. But a claim from before a fork will never end.
    pub fn must_outlast_claim(&self) -> bool {
        self.is_in(process())
    }

    /// Whether an earlier signal is still waiting to be unblocked, so that another is of no use.
    pub(super) fn is_still_deaf_to(&self, signal: Signal) -> bool {
        self.owed[signal.index()].load(Relaxed) != 0 && self.is_deaf_to(signal)
    }

    /// # Safety
    ///
    /// The thread must be alive, or another may have its id.
    pub(super) unsafe fn send(&self, signal: Signal) -> Result<(), FreezeError> {
        if signal.is_by_alarm() {
            self.alarm.ring_soon();
            return Ok(());
        }
        let owed = &self.owed[signal.index()];
        let earlier =
            if signal.is_queued() { owed.fetch_add(1, Relaxed) } else { owed.swap(1, Relaxed) };
        if earlier == 0 {
            self.blocked_at.store(NOT_SEEN, Relaxed);
        }
        let process = self.process.load(Relaxed);
        match os::send(process, self.id(), signal.number()) {
            0 => Ok(()),
            libc::ESRCH => Err(FreezeError::Exited),
            code => {
                self.take_owed(signal);
                Err(FreezeError::Signal(code))
            }
        }
    }

    /// The thread is in the handler, so it has not blocked the signal.
    pub(super) fn has_heard(&self) {
        self.blocked_at.store(NOT_SEEN, Relaxed);
    }

    /// Strikes off one signal that a freezer has sent, and says whether there was any.
    pub(super) fn take_owed(&self, signal: Signal) -> bool {
        self.owed[signal.index()].fetch_update(Relaxed, Relaxed, |owed| owed.checked_sub(1)).is_ok()
    }

    /// Whether the signal that was sent is blocked, and for more than an instant.
    pub fn is_deaf_to(&self, signal: Signal) -> bool {
        match os::blocking(self.id(), signal.number()) {
            None => false,
            Some(_) if self.alarm.is_ringing() => false,
            Some(Blocking::Asleep) => true,
            Some(Blocking::Running { time }) => {
                let first = self.blocked_at.fetch_min(time.as_nanos() as u64, Relaxed);
                time.saturating_sub(Duration::from_nanos(first)) >= DEAF_AFTER
            }
        }
    }
}

/// What a thread that blocks a signal is doing.
pub(super) enum Blocking {
    Asleep,
    /// Or waiting to run, having had so much processor time.
    Running {
        time: Duration,
    },
}
