//! How long a thread has run, as another thread reads it.

use std::time::{Duration, Instant};

/// One thread's processor time. Where the OS has no such clock, it is the time since its start.
pub struct CpuClock {
    id: Option<libc::clockid_t>,
    started: Instant,
}

impl CpuClock {
    /// The calling thread's.
    pub(super) fn own() -> Self {
        Self { id: own_id(), started: Instant::now() }
    }

    /// `None` if the thread is known to have exited.
    pub fn read(&self) -> Option<Duration> {
        let Some(id) = self.id else { return Some(self.started.elapsed()) };
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a local, and the clock of a thread that has gone is an error.
        let status = unsafe { libc::clock_gettime(id, &mut time) };
        (status == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }
}

#[cfg(target_os = "linux")]
fn own_id() -> Option<libc::clockid_t> {
    let mut id = 0;
    // SAFETY: the calling thread is alive, and the pointer is to a local.
    (unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut id) } == 0).then_some(id)
}

#[cfg(not(target_os = "linux"))]
fn own_id() -> Option<libc::clockid_t> {
    None
}
