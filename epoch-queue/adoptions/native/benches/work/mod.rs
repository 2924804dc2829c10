//! Work that takes a known processor time.

use std::hint::black_box;
use std::time::Duration;

pub fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Computes until the calling thread has used so much more time.
pub fn burn(time: Duration) {
    let end = read_clock(libc::CLOCK_THREAD_CPUTIME_ID) + time;
    while read_clock(libc::CLOCK_THREAD_CPUTIME_ID) < end {
        (0..20_000_u64).for_each(|turn| _ = black_box(turn));
    }
}
