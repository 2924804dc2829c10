//! Looking at a sleeping thread without waking it.
//!
//! The kernel says where a thread that is not running left its own code. While its processor clock
//! stands still it has not run, so that, and a copy of its stack, still hold.

use alloc::format;
use core::time::Duration;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

pub(super) use suspend_point::freeze::Alarm;
use suspend_point::freeze::Target;

use super::Asleep;

/// The last look at one thread.
#[derive(Default)]
pub(super) struct Watch {
    asleep: Asleep,
    /// The thread's clock, if it was asleep.
    since: Option<Duration>,
}

impl Watch {
    /// Finds out whether the thread is asleep, and copies up to `bytes` of its stack if so. It fails
    /// where `/proc` cannot be read.
    pub(super) fn look(&mut self, target: &Target, bytes: usize) -> io::Result<()> {
        let now = processor_time(target);
        if now.is_some() && now == self.since {
            return Ok(());
        }
        self.since = None;
        let (id, mut text) = (target.os_thread_id(), [0; 256]);
        let len = File::open(format!("/proc/self/task/{id}/syscall"))?.read_at(&mut text, 0)?;
        // It is "running", or ends in the two registers.
        let mut words = core::str::from_utf8(&text[..len]).unwrap_or("").split_whitespace().rev();
        let mut next = || usize::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let (Some(pc), Some(sp @ 1..)) = (next(), next()) else { return Ok(()) };
        let (Asleep { stack, .. }, bounds) = (&mut self.asleep, target.stack_bounds());
        if !bounds.contains(&sp) && blocks_every_signal(id) {
            // It waits in the handler that freezes it, which is no place of the program's.
            return Ok(());
        }
        stack.resize(if bounds.contains(&sp) { bytes.min(bounds.end - sp) } else { 0 }, 0);
        if !stack.is_empty() {
            // The kernel makes the copy, so a thread that wakes or ends meanwhile is no data race.
            File::open("/proc/self/mem")?.read_exact_at(stack, sp as u64)?;
        }
        (self.asleep.pc, self.asleep.sp) = (pc, sp);
        self.since = now.filter(|_| processor_time(target) == now);
        Ok(())
    }

    /// What the last look saw, if the thread was asleep.
    pub(super) fn asleep(&self) -> Option<&Asleep> {
        self.since.map(|_| &self.asleep)
    }

    /// Whether it was, and has not run since.
    pub(super) fn still_sleeps(&self, target: &Target) -> bool {
        self.since.is_some() && processor_time(target) == self.since
    }
}

fn blocks_every_signal(thread: u64) -> bool {
    // None can block these two, and the C library keeps the ones from 32 for itself.
    const STANDARD: u64 = (1 << 31) - 1 - (1 << (libc::SIGKILL - 1)) - (1 << (libc::SIGSTOP - 1));
    let status = fs::read(format!("/proc/self/task/{thread}/status")).unwrap_or_default();
    let mask = status.split(|&byte| byte == b'\n').find_map(|line| {
        u64::from_str_radix(core::str::from_utf8(line.strip_prefix(b"SigBlk:\t")?).ok()?, 16).ok()
    });
    mask.is_some_and(|mask| mask & STANDARD == STANDARD)
}

pub(super) fn processor_time(target: &Target) -> Option<Duration> {
    // The kernel numbers a thread's processor clock in this way.
    let clock = (!(target.os_thread_id() as libc::clockid_t) << 3) | 6;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    let status = unsafe { libc::clock_gettime(clock, &mut time) };
    (status == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}
