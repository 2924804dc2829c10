//! Linux's timers on one thread's processor time. All but making one is async-signal-safe.
//!
//! Neither raises its signal while the thread is in a system call, so none fails with `EINTR`.

use std::ffi::{c_int, c_ulong};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;
use std::{io, mem, ptr};

use super::{check, os};

/// What a thread's clock counts. The kernel's tick advances the first two, by what it interrupts.
#[derive(Clone, Copy)]
pub enum Clock {
    Ticks = 0,
    UserTicks = 1,
    Exact = 2,
}

impl Clock {
    fn of(self, thread: u64) -> libc::clockid_t {
        // The kernel numbers a thread's clocks in this way.
        (!(thread as libc::clockid_t) << 3) | 4 | self as libc::clockid_t
    }

    pub fn read(self, thread: u64) -> Option<Duration> {
        os::clock(self.of(thread))
    }
}

/// A POSIX timer. The kernel looks at it at each tick that finds the thread running, and signals on
/// the way back to the thread's own code.
pub struct Coarse(usize);

/// Its address marks the signals of these timers.
static MARK: u8 = 0;

impl Coarse {
    pub fn new(thread: u64, clock: Clock, signal: c_int) -> io::Result<Self> {
        // SAFETY: all zeros is a valid `sigevent`, and the pointers are to locals.
        unsafe {
            let (mut event, mut id): (libc::sigevent, _) = (mem::zeroed(), ptr::null_mut());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
            event.sigev_notify_thread_id = thread as c_int;
            event.sigev_value.sival_ptr = (&raw const MARK).cast_mut().cast();
            check(libc::timer_create(clock.of(thread), &mut event, &mut id))?;
            Ok(Self(id.expose_provenance()))
        }
    }

    /// Fires at the thread's next tick, and if it `repeats`, at each one after.
    pub fn start(&self, repeats: bool) {
        let time = |tv_nsec| libc::timespec { tv_sec: 0, tv_nsec };
        // No tick is shorter than a millisecond.
        let it_interval = time(if repeats { 500_000 } else { 0 });
        let times = libc::itimerspec { it_interval, it_value: time(1) };
        // SAFETY: the timer is ours, and the pointers are to a local or null.
        unsafe { libc::timer_settime(self.id(), 0, &times, ptr::null_mut()) };
    }

    /// A forked child has no such timer, and may have another with its id.
    pub fn delete(&self) {
        // SAFETY: the call reads no memory.
        unsafe { libc::timer_delete(self.id()) };
    }

    pub fn has_sent(info: &libc::siginfo_t) -> bool {
        // SAFETY: a timer's signal has a value.
        info.si_code == libc::SI_TIMER
            && ptr::eq(unsafe { info.si_value() }.sival_ptr.cast(), &MARK)
    }

    fn id(&self) -> libc::timer_t {
        ptr::with_exposed_provenance_mut(self.0)
    }
}

/// A `perf` event. It fires at any instant, but passes over one that the thread spends in the kernel.
pub struct Fine(OwnedFd);

/// The first version of `perf_event_attr`.
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    counter: u64,
    period: u64,
    formats: [u64; 2],
    flags: u64,
    rest: [u64; 2],
}

// From <linux/perf_event.h>, <fcntl.h> and <signal.h>. The `libc` crate lacks them.
const SOFTWARE: u32 = 1;
const TASK_CLOCK: u64 = 1;
const DISABLED_AND_USER_ONLY: u64 = 1 | 1 << 5 | 1 << 6;
const CLOSE_ON_EXEC: c_ulong = 8;
const ENABLE: c_ulong = 0x2400;
const DISABLE: c_ulong = 0x2401;
const SET_PERIOD: c_ulong = 0x4008_2404;
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;
const POLL_IN: c_int = 1;

impl Fine {
    /// There is none where the system refuses, or where asking could harm the program.
    pub fn new(thread: u64, period: Duration, signal: c_int) -> Option<Self> {
        let attributes = Attributes {
            kind: SOFTWARE,
            size: size_of::<Attributes>() as u32,
            counter: TASK_CLOCK,
            period: nanoseconds(period),
            formats: [0; 2],
            flags: DISABLED_AND_USER_ONLY,
            rest: [0; 2],
        };
        let (thread, mut files) = (thread as c_int, libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        // SAFETY: each pointer is to a local of the type that the call takes, and the file is new.
        unsafe {
            // A filter may kill the process for the call.
            if libc::prctl(libc::PR_GET_SECCOMP) > 0 {
                return None;
            }
            let file = libc::syscall(
                libc::SYS_perf_event_open,
                &attributes,
                thread,
                -1,
                -1,
                CLOSE_ON_EXEC,
            );
            let fine = (file >= 0).then(|| Self(OwnedFd::from_raw_fd(file as c_int)))?;
            libc::getrlimit(libc::RLIMIT_NOFILE, &mut files);
            // A new file gets the lowest free number. Most are left for the program.
            let is_ready = (file as u64) < files.rlim_cur / 4
                && libc::fcntl(fine.file(), F_SETOWN_EX, &[F_OWNER_TID, thread]) == 0
                && libc::fcntl(fine.file(), F_SETSIG, signal) == 0
                && libc::fcntl(fine.file(), libc::F_SETFL, libc::O_ASYNC) == 0;
            is_ready.then_some(fine)
        }
    }

    pub fn file(&self) -> c_int {
        self.0.as_raw_fd()
    }

    pub fn resume(&self) {
        self.control(ENABLE, ptr::null());
    }

    pub fn pause(&self) {
        self.control(DISABLE, ptr::null());
    }

    pub fn set_period(&self, period: Duration) {
        self.control(SET_PERIOD, &nanoseconds(period));
    }

    /// The file that has sent this signal, if one has.
    pub fn sender(info: &libc::siginfo_t) -> Option<c_int> {
        // SAFETY: a signal with this code has its file's number after three ints, padding and a long.
        (info.si_code == POLL_IN)
            .then(|| unsafe { ptr::from_ref(info).cast::<c_int>().add(6).read() })
    }

    fn control(&self, request: c_ulong, argument: *const u64) {
        // SAFETY: the file is a `perf` event, and each caller passes what its request reads.
        unsafe { libc::ioctl(self.file(), request as _, argument) };
    }
}

/// A period of zero would only count.
fn nanoseconds(period: Duration) -> u64 {
    period.as_nanos().clamp(1, i64::MAX as u128) as u64
}
