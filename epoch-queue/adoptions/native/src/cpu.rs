//! Processor-time samples: each thread has a timer on its own clock, and copies its own stack.
//!
//! The kernel looks at such timers only at its tick, 100 to 1,000 times a second. It says how many
//! periods have gone by, and a sample is weighted by that.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, mem, ptr};

use crate::unwind::Registers;
use crate::{Header, QUEUE, STACK_BYTES, threads};

/// The bytes under the stack pointer that a leaf function may use.
const RED_ZONE: usize = 128;

/// The time of the samples that the queue refused, in nanoseconds.
static LOST: AtomicU64 = AtomicU64::new(0);

/// Until this is dropped, every registered thread has a timer.
pub struct Timers(());

impl Timers {
    pub fn start(period: Duration) -> io::Result<Self> {
        install_handler()?;
        LOST.store(0, Relaxed);
        // After an error, the lock is dropped first.
        let timers = Self(());
        let mut threads = threads::lock();
        threads.cpu_period = Some(period);
        for (&id, thread) in &mut threads.alive {
            thread.timer = Some(Timer::start(id, period)?);
        }
        Ok(timers)
    }

    /// Returns the time that was lost.
    pub fn finish(self) -> Duration {
        drop(self);
        Duration::from_nanos(LOST.load(Relaxed))
    }
}

impl Drop for Timers {
    fn drop(&mut self) {
        let mut threads = threads::lock();
        threads.cpu_period = None;
        threads.alive.values_mut().for_each(|thread| thread.timer = None);
    }
}

pub struct Timer(libc::timer_t);

// SAFETY: a timer belongs to the process, and this is only its name.
unsafe impl Send for Timer {}

impl Timer {
    /// Its signals go to the thread with this id, and carry the period, which is at most a second.
    pub fn start(thread: u64, period: Duration) -> io::Result<Self> {
        // The kernel numbers a thread's processor clock in this way.
        let clock = (!(thread as libc::clockid_t) << 3) | 6;
        let (tv_sec, tv_nsec) = (period.as_secs() as _, period.subsec_nanos().into());
        let time = libc::timespec { tv_sec, tv_nsec };
        let times = libc::itimerspec { it_interval: time, it_value: time };
        // SAFETY: all zeros is a valid `sigevent`, and the pointers are to locals or null.
        unsafe {
            let (mut event, mut id): (libc::sigevent, _) = (mem::zeroed(), ptr::null_mut());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGPROF);
            event.sigev_notify_thread_id = thread as c_int;
            event.sigev_value.sival_ptr = ptr::without_provenance_mut(period.as_nanos() as usize);
            check(libc::timer_create(clock, &mut event, &mut id))?;
            let timer = Self(id);
            check(libc::timer_settime(id, 0, &times, ptr::null_mut())).map(|()| timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the timer is ours.
        unsafe { libc::timer_delete(self.0) };
    }
}

/// The handler stays for good, since a late `SIGPROF` would otherwise kill the process.
fn install_handler() -> io::Result<()> {
    static HANDLER: extern "C" fn(c_int, *mut TimerInfo, *mut c_void) = sample_self;
    // SAFETY: all zeros is a valid `sigaction`, and the handler suits `SA_SIGINFO`.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        check(libc::sigaction(libc::SIGPROF, ptr::null(), &mut action))?;
        if ![libc::SIG_DFL, libc::SIG_IGN, HANDLER as usize].contains(&action.sa_sigaction) {
            return Err(io::Error::other("SIGPROF has another handler"));
        }
        action.sa_sigaction = HANDLER as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        check(libc::sigaction(libc::SIGPROF, &action, ptr::null_mut()))
    }
}

/// The start of a timer's `siginfo_t`. The `libc` crate does not name the overrun.
#[repr(C)]
struct TimerInfo {
    _number_and_errno: [c_int; 2],
    code: c_int,
    _padding_and_timer: [c_int; 2],
    overrun: u32,
    period: u64,
}

/// It makes no system call, so it leaves `errno` alone.
extern "C" fn sample_self(_: c_int, info: *mut TimerInfo, context: *mut c_void) {
    // SAFETY: the kernel passes the signal's details, and the context of the interrupted code.
    let (info, context) = unsafe { (&*info, &(*context.cast::<libc::ucontext_t>()).uc_mcontext) };
    if info.code != libc::SI_TIMER {
        return;
    }
    let nanoseconds = info.period.saturating_mul(1 + u64::from(info.overrun));
    let [pc, sp, fp] =
        [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP].map(|it| context.gregs[it as usize] as usize);
    let (thread, low, high) = threads::OWN.get();
    // On a fiber's stack, nothing says how much can be read.
    let start = if (low..high).contains(&sp) { (sp - RED_ZONE).max(low) } else { high };
    let (weight, len) = (Duration::from_nanos(nanoseconds), STACK_BYTES.min(high - start));
    let header = Header { thread, weight, registers: Registers { pc, sp, fp }, start };
    // SAFETY: those bytes of the thread's own stack are mapped, and the record has room for them.
    let pushed = QUEUE.push_bytes(header, len, |to| unsafe {
        let from = ptr::with_exposed_provenance(start);
        libc::memcpy(to.spare_capacity_mut().as_mut_ptr().cast(), from, len);
        to.set_len(len);
    });
    if pushed.is_err() {
        LOST.fetch_add(nanoseconds, Relaxed);
    }
}

fn check(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
