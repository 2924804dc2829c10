//! Freezing one thread, with a signal of its own choice.

use std::sync::atomic::Ordering::SeqCst;
#[cfg(target_os = "linux")]
use std::sync::mpsc;
use std::{io, thread};

use static_assertions::{assert_impl_all, assert_not_impl_any};
use suspend_point::freeze::{self, FreezeError, Registration, Target};

#[cfg(target_os = "linux")]
use crate::signals::mask;
use crate::support::*;

assert_impl_all!(Target: Send, Sync, Clone);
assert_not_impl_any!(Registration: Send);

const SIGNAL: libc::c_int = libc::SIGPROF;

fn start<R: Send + 'static>(body: impl FnOnce(&Shared) -> R + Send + 'static) -> Subject<R> {
    Subject::start_by(|| freeze::register(SIGNAL), body)
}

#[test]
fn a_frozen_thread_stands_still_and_goes_on_after_the_thaw() {
    alone(|| {
        let subject = start(Shared::spin);
        // SAFETY: until the thaw we only load and sleep.
        let frozen = unsafe { subject.target.freeze(LONG) }.unwrap();
        let before = subject.laps();
        thread::sleep(SHORT);
        let after = subject.laps();
        drop(frozen);
        assert_eq!(before, after);
        until(|| subject.laps() > after);
        subject.finish();
    });
}

#[test]
fn the_registers_are_those_of_the_interrupted_code() {
    /// Spins until `done`, having written down its pc, sp and fp, and then set `laps`.
    fn spin_in_assembly(shared: &Shared) -> [usize; 3] {
        let (pc, sp, fp);
        // SAFETY: the code writes only `laps` and its outputs, and reads only `done`.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!(
                "lea rax, [rip + 2f]", "mov rcx, rsp", "mov rdx, rbp",
                "2:", "mov byte ptr [rsi], 1", "cmp byte ptr [rdi], 0", "je 2b",
                in("rsi") shared.laps.as_ptr(), in("rdi") shared.done.as_ptr(),
                out("rax") pc, out("rcx") sp, out("rdx") fp,
            );
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!(
                "adr {pc}, 2f", "mov {sp}, sp", "mov {fp}, x29",
                "2:", "str {pc}, [{laps}]", "ldrb {flag:w}, [{done}]", "cbz {flag:w}, 2b",
                laps = in(reg) shared.laps.as_ptr(), done = in(reg) shared.done.as_ptr(),
                pc = out(reg) pc, sp = out(reg) sp, fp = out(reg) fp, flag = out(reg) _,
            );
        }
        [pc, sp, fp]
    }

    alone(|| {
        let subject = start(spin_in_assembly);
        // SAFETY: until the thaw we only copy registers.
        let frozen = unsafe { subject.target.freeze(LONG) }.unwrap();
        let seen = (frozen.pc(), frozen.sp(), frozen.fp(), frozen.lr());
        drop(frozen);
        let [pc, sp, fp] = subject.finish();
        assert!((pc..pc + 12).contains(&seen.0), "{:#x} is not in the loop at {pc:#x}", seen.0);
        assert_eq!((seen.1, seen.2, seen.3.is_some()), (sp, fp, cfg!(target_arch = "aarch64")));
    });
}

/// The cause is named, if it is found out in time.
#[cfg(target_os = "linux")]
#[track_caller]
fn assert_is_unanswered(target: &Target, timeout: std::time::Duration) {
    let result = freeze_and_thaw(target, timeout);
    assert!(matches!(result, Err(FreezeError::SignalBlocked | FreezeError::Timeout)), "{result:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_blocked_signal_fails_the_freeze_and_is_harmless_when_it_arrives_late() {
    alone(|| {
        let (unblock, unblocked) = mpsc::channel::<()>();
        let late = start(move |shared| {
            mask(libc::SIG_BLOCK, SIGNAL);
            shared.laps.store(1, SeqCst);
            unblocked.recv().ok();
            mask(libc::SIG_UNBLOCK, SIGNAL);
            shared.spin();
        });
        assert_is_unanswered(&late.target, SHORT);
        drop(unblock);
        until(|| late.laps() > 1);
        assert_eq!(freeze_and_thaw(&late.target, LONG), Ok(()));
        late.finish();
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_stray_signal_does_not_answer_for_another_thread() {
    alone(|| {
        let deaf = start(|shared| {
            mask(libc::SIG_BLOCK, SIGNAL);
            shared.spin();
        });
        let noisy = start(|shared| {
            while !shared.done.load(SeqCst) {
                // SAFETY: the signal has our handler.
                unsafe { libc::raise(SIGNAL) };
                shared.laps.fetch_add(1, SeqCst);
            }
        });
        assert_is_unanswered(&deaf.target, SHORT * 20);
        noisy.finish();
        deaf.finish();
    });
}

#[test]
fn an_exited_thread_and_ones_own_are_errors() {
    alone(|| {
        let subject = start(Shared::spin);
        let target = subject.target.clone();
        subject.finish();
        assert_eq!(freeze_and_thaw(&target, LONG), Err(FreezeError::Exited));
        let mine = freeze::register(SIGNAL).unwrap();
        assert_eq!(freeze_and_thaw(&mine.target(), LONG), Err(FreezeError::OwnThread));
    });
}

#[test]
fn a_second_freeze_times_out_while_the_first_lasts() {
    alone(|| {
        let [first, second] = [Shared::spin; 2].map(start);
        // SAFETY: a freeze does only what a signal handler may.
        let frozen = unsafe { first.target.freeze(LONG) }.unwrap();
        let result = freeze_and_thaw(&second.target, SHORT);
        drop(frozen);
        assert_eq!(result, Err(FreezeError::Timeout));
        first.finish();
        second.finish();
    });
}

#[test]
fn two_freezers_race_with_threads_that_exit() {
    alone(|| {
        for _ in 0..20 {
            let subject = start(Shared::spin);
            let (target, shared) = (subject.target.clone(), subject.shared.clone());
            let freezer = || loop {
                match freeze_and_thaw(&target, LONG) {
                    Ok(()) => shared.done.store(true, SeqCst),
                    Err(error) => break assert_eq!(error, FreezeError::Exited),
                }
                thread::sleep(SHORT / 50);
            };
            thread::scope(|scope| {
                scope.spawn(freezer);
                scope.spawn(freezer);
                subject.join();
            });
        }
    });
}

#[test]
fn errno_is_kept() {
    alone(|| {
        let subject = start(|shared| {
            // Make the handler's sleep fail, as it otherwise does only in a narrow race.
            #[cfg(target_os = "linux")]
            crate::seccomp::forbid_if(
                libc::SYS_futex,
                // Only waits, since a thread must wake its joiner as it exits.
                (libc::FUTEX_CMD_MASK as u32, libc::FUTEX_WAIT_BITSET as u32),
                libc::SECCOMP_RET_ERRNO | libc::EAGAIN as u32,
            );
            // SAFETY: no file has this descriptor.
            unsafe { libc::close(-1) };
            shared.spin();
            io::Error::last_os_error().raw_os_error()
        });
        until(|| {
            // SAFETY: until the thaw we only sleep.
            unsafe { subject.target.freeze(SHORT) }.is_ok_and(|_frozen| {
                thread::sleep(SHORT * 10);
                true
            })
        });
        assert_eq!(subject.finish(), Some(libc::EBADF));
    });
}

#[test]
fn a_signal_that_is_unfit_is_refused() {
    for signal in [libc::SIGILL, libc::SIGTRAP, libc::SIGSYS] {
        assert!(freeze::register(signal).unwrap_err().to_string().contains("reports faults"));
    }
    for signal in [libc::SIGKILL, 0, -1, 1000] {
        assert_eq!(freeze::register(signal).unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }
}
