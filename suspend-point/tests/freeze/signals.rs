//! Living with the rest of a program's use of signals.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::os::unix::process::CommandExt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::{io, mem, ptr, thread};

use libc::{SIG_BLOCK, SIGPROF, SIGURG};
use suspend_point::freeze::{self, FreezeError, Registration};

use crate::support::*;

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

pub fn mask(how: c_int, signal: c_int) {
    // SAFETY: the set is a local, and is initialized before it is used.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, signal);
        assert_eq!(libc::pthread_sigmask(how, &set, ptr::null_mut()), 0);
    }
}

/// Returns the handler that it replaces.
fn set_handler(signal: c_int, handler: usize) -> usize {
    // SAFETY: all zeros is a valid `sigaction`, and every handler here is async-signal-safe.
    unsafe {
        let [mut action, mut old]: [libc::sigaction; 2] = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_ONSTACK);
        assert_eq!(libc::sigaction(signal, &action, &mut old), 0);
        old.sa_sigaction
    }
}

fn raise(signal: c_int) {
    // SAFETY: the signal has a handler.
    assert_eq!(unsafe { libc::raise(signal) }, 0);
}

static CALLS: AtomicU32 = AtomicU32::new(0);

extern "C" fn count(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    CALLS.fetch_add(1, SeqCst);
}

/// The signals that reach `count` while `f` runs.
fn counted(f: impl FnOnce()) -> u32 {
    let before = CALLS.load(SeqCst);
    f();
    CALLS.load(SeqCst) - before
}

type Register = fn() -> io::Result<Registration>;

/// The usual signal, another standard one, and a real-time one where there are any.
fn ways() -> Vec<(c_int, Register)> {
    vec![
        (SIGURG, freeze::register_thread),
        (SIGPROF, || freeze::register(SIGPROF)),
        #[cfg(target_os = "linux")]
        (libc::SIGRTMIN() + 2, || freeze::register(libc::SIGRTMIN() + 2)),
    ]
}

/// Those whose blocking shows in `/proc`. QEMU gives a real-time signal another number there.
#[cfg(target_os = "linux")]
fn visible_ways() -> Vec<(c_int, Register)> {
    let mut ways = ways();
    if emulator().is_some() {
        skipped("the real-time signal, which the emulator renumbers");
        ways.retain(|way| way.0 < libc::SIGRTMIN());
    }
    ways
}

fn freeze_often(subject: &Subject<()>) {
    (0..10).for_each(|_| freeze_and_thaw(&subject.target, LONG).unwrap());
}

#[test]
fn a_thread_can_be_frozen_inside_its_own_handler_on_a_small_alternate_stack() {
    static IS_INSIDE: AtomicBool = AtomicBool::new(false);
    extern "C" fn busy(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        let locals = black_box([0_u8; 1536]);
        IS_INSIDE.store(true, SeqCst);
        while IS_INSIDE.load(SeqCst) {
            std::hint::spin_loop();
        }
        black_box(&locals);
    }

    passes_in_new_process(|| {
        set_handler(libc::SIGUSR1, busy as Handler as usize);
        for (_, register) in ways() {
            let subject = Subject::start_by(register, |shared| {
                shared.laps.store(1, SeqCst);
                raise(libc::SIGUSR1);
            });
            until(|| IS_INSIDE.load(SeqCst));
            freeze_often(&subject);
            IS_INSIDE.store(false, SeqCst);
            subject.finish();
        }
    });
}

#[test]
fn a_thread_that_calls_exec_while_it_is_sampled_is_not_killed() {
    // Most runs have a signal pending at the moment that the handler goes.
    for _ in 0..10 {
        passes_in_new_process(|| {
            let registration = freeze::register_thread().unwrap();
            let target = registration.target();
            let sampler = Subject::start(move |shared| {
                while freeze_and_thaw(&target, LONG).is_ok() {
                    shared.laps.fetch_add(1, SeqCst);
                }
            });
            until(|| sampler.laps() > 3);
            panic!("{}", std::process::Command::new("/bin/sh").args(["-c", ":"]).exec());
        });
    }
}

#[test]
fn registering_unblocks_the_signal() {
    alone(|| {
        for (signal, register) in ways() {
            mask(SIG_BLOCK, signal);
            let subject = Subject::start_by(register, Shared::spin);
            freeze_often(&subject);
            subject.finish();
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_thread_that_blocks_the_signal_later_is_named_as_the_cause_until_it_unblocks_it() {
    alone(|| {
        for (signal, register) in visible_ways() {
            for body in [Shared::spin, Shared::doze] {
                let subject = Subject::start_by(register, move |shared| {
                    mask(SIG_BLOCK, signal);
                    body(shared);
                    mask(libc::SIG_UNBLOCK, signal);
                    shared.done.store(false, SeqCst);
                    body(shared);
                });
                for _ in 0..3 {
                    assert_eq!(
                        freeze_and_thaw(&subject.target, LONG),
                        Err(FreezeError::SignalBlocked)
                    );
                }
                subject.shared.done.store(true, SeqCst);
                until(|| !subject.shared.done.load(SeqCst));
                freeze_often(&subject);
                subject.finish();
            }
        }
    });
}

#[test]
fn a_thread_that_blocks_signals_for_an_instant_as_it_spawns_others_is_waited_for() {
    beside_spawning(|| {
        let subject = Subject::start(|shared| {
            while !shared.done.load(SeqCst) {
                thread::spawn(|| ()).join().unwrap();
                shared.laps.fetch_add(1, SeqCst);
            }
        });
        (0..20).for_each(|_| freeze_often(&subject));
        subject.finish();
    });
}

#[test]
fn an_earlier_handler_gets_its_own_signals_and_no_freeze() {
    passes_in_new_process(|| {
        for (signal, register) in ways() {
            set_handler(signal, count as Handler as usize);
            let subject = Subject::start_by(register, Shared::spin);
            assert_eq!(counted(|| freeze_often(&subject)), 0);
            assert_eq!(counted(|| raise(signal)), 1);
            let _registered = register().unwrap();
            assert_eq!(counted(|| raise(signal)), 1);
            subject.finish();
        }
    });
}

#[test]
fn a_later_handler_gets_its_own_signals_and_freezing_goes_on() {
    passes_in_new_process(|| {
        for (signal, register) in ways() {
            let subject = Subject::start_by(register, Shared::spin);
            for later in [libc::SIG_IGN, libc::SIG_DFL, count as Handler as usize] {
                set_handler(signal, later);
                freeze_often(&subject);
            }
            assert_eq!(counted(|| freeze_often(&subject)), 0);
            assert_eq!(counted(|| raise(signal)), 1);
            subject.finish();
        }
    });
}

static REPLACED: AtomicUsize = AtomicUsize::new(0);
static FORWARDS: AtomicBool = AtomicBool::new(true);

extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    if FORWARDS.load(SeqCst) {
        let replaced = ptr::with_exposed_provenance::<()>(REPLACED.load(SeqCst));
        // SAFETY: it is the address of a handler with this signature.
        let replaced = unsafe { mem::transmute::<*const (), Handler>(replaced) };
        replaced(signal, info, context);
    }
}

#[test]
fn a_later_handler_that_passes_signals_on_is_left_in_front() {
    passes_in_new_process(|| {
        for (signal, register) in ways() {
            set_handler(signal, count as Handler as usize);
            let subject = Subject::start_by(register, Shared::spin);
            REPLACED.store(set_handler(signal, forward as Handler as usize), SeqCst);
            freeze_often(&subject);
            subject.finish();
            drop(register());
            assert_eq!(counted(|| raise(signal)), 1);
            assert_eq!(set_handler(signal, libc::SIG_DFL), forward as Handler as usize);
        }
    });
}

#[test]
fn a_handler_that_passes_on_only_some_signals_makes_no_endless_loop() {
    passes_in_new_process(|| {
        let subject = Subject::start(Shared::spin);
        REPLACED.store(set_handler(SIGURG, forward as Handler as usize), SeqCst);
        FORWARDS.store(false, SeqCst);
        freeze_often(&subject);
        FORWARDS.store(true, SeqCst);
        raise(SIGURG);
    });
}

/// Each of these is pending while the thread blocks it, and a real-time one is not merged.
#[cfg(target_os = "linux")]
#[test]
fn late_signals_of_freezes_that_gave_up_reach_no_other_handler() {
    passes_in_new_process(|| {
        for (signal, register) in visible_ways() {
            set_handler(signal, count as Handler as usize);
            let subject = Subject::start_by(register, move |shared| {
                mask(SIG_BLOCK, signal);
                shared.spin();
                mask(libc::SIG_UNBLOCK, signal);
            });
            // Until the thread has run for a while, it is not known to be deaf, and is sent more.
            let impatient = || freeze_and_thaw(&subject.target, std::time::Duration::ZERO);
            until(|| (0..10).all(|_| impatient() == Err(FreezeError::SignalBlocked)));
            assert_eq!(counted(|| subject.finish()), 0);
        }
    });
}

#[test]
fn an_earlier_handler_that_ends_system_calls_still_does() {
    use std::os::unix::{net::UnixStream, thread::JoinHandleExt};
    passes_in_new_process(|| {
        for (signal, register) in ways() {
            set_handler(signal, count as Handler as usize);
            let _registered = register().unwrap();
            let (mut socket, _silent) = UnixStream::pair().unwrap();
            let reader = thread::spawn(move || io::Read::read(&mut socket, &mut [0]));
            until(|| {
                // SAFETY: the thread has not been joined.
                unsafe { libc::pthread_kill(reader.as_pthread_t() as _, signal) };
                // With no gap between signals, it might never get out of the handler.
                thread::sleep(std::time::Duration::from_millis(1));
                reader.is_finished()
            });
            assert_eq!(reader.join().unwrap().unwrap_err().kind(), io::ErrorKind::Interrupted);
        }
    });
}

fn is_blocked(signal: c_int) -> bool {
    // SAFETY: the set is a local, which the first call fills in.
    unsafe {
        let mut set = mem::zeroed();
        libc::pthread_sigmask(SIG_BLOCK, ptr::null(), &mut set);
        libc::sigismember(&set, signal) == 1
    }
}

#[test]
fn an_earlier_handler_runs_with_the_mask_that_it_asked_for() {
    extern "C" fn check(signal: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        let is_right =
            is_blocked(signal) && is_blocked(libc::SIGUSR2) && !is_blocked(libc::SIGUSR1);
        CALLS.fetch_add(is_right.into(), SeqCst);
    }
    passes_in_new_process(|| {
        set_handler(SIGURG, check as Handler as usize);
        let _registered = freeze::register_thread().unwrap();
        mask(SIG_BLOCK, libc::SIGUSR2);
        assert_eq!(counted(|| raise(SIGURG)), 1);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_thread_that_is_frozen_behind_a_later_handler_runs_no_other_handler() {
    passes_in_new_process(|| {
        set_handler(libc::SIGUSR1, count as Handler as usize);
        let subject = Subject::start(Shared::spin);
        REPLACED.store(set_handler(SIGURG, forward as Handler as usize), SeqCst);
        let id = subject.target.os_thread_id();
        let status = std::fs::File::open(format!("/proc/self/task/{id}/status")).unwrap();
        let mut text = [0; 4096];
        // SAFETY: until the thaw we only make system calls.
        unsafe {
            let _frozen = subject.target.freeze(LONG).unwrap();
            std::os::unix::fs::FileExt::read_at(&status, &mut text, 0).unwrap();
            libc::syscall(libc::SYS_tgkill, libc::getpid(), id, libc::SIGUSR1);
        }
        let text = String::from_utf8_lossy(&text);
        let blocked = text.lines().find_map(|line| line.strip_prefix("SigBlk:\t")).unwrap();
        assert_eq!(u64::from_str_radix(blocked, 16).unwrap() >> (libc::SIGUSR1 - 1) & 1, 1);
        until(|| CALLS.load(SeqCst) == 1);
        subject.finish();
    });
}
