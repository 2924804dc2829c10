//! Threads that run, exit and fork.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::thread;

use static_assertions::assert_impl_all;
use suspend_point::freeze::{self, FreezeError, Frozen, Registration, Target};

use crate::support::*;

assert_impl_all!(Target: Unpin, UnwindSafe, RefUnwindSafe);
assert_impl_all!(Registration: Unpin, UnwindSafe, RefUnwindSafe);
assert_impl_all!(Frozen<'static>: Unpin, UnwindSafe, RefUnwindSafe);

#[cfg(target_os = "linux")]
#[test]
fn a_thread_runs_between_freezes_that_leave_no_gap() {
    alone(|| {
        let subject = Subject::start(Shared::spin);
        let (mut last, mut moves) = (0, 0);
        for _ in 0..300 {
            // SAFETY: until the thaw we only load.
            let laps = unsafe { subject.target.freeze(LONG) }.map(|_frozen| subject.laps());
            moves += u32::from(std::mem::replace(&mut last, laps.unwrap()) != last);
        }
        // It can lose its processor in the instant between the handler and its own code.
        assert!(moves > 270, "it moved {moves} times in 300");
        subject.finish();
    });
}

/// The OS does not say when a resumed thread has had a core, so all that it can be given is time.
#[cfg(not(target_os = "linux"))]
#[test]
fn a_thread_is_left_alone_for_a_while_between_freezes_that_leave_no_gap() {
    use std::time::{Duration, Instant};
    alone(|| {
        let subject = Subject::start(Shared::spin);
        let (first, mut freezes, mut last) = (subject.laps(), 0, None::<Instant>);
        while freezes < 300 || subject.laps() == first {
            // SAFETY: until the thaw we only read the clock.
            let now = unsafe { subject.target.freeze(LONG) }.map(|_frozen| Instant::now()).unwrap();
            let gap = last.replace(now).map_or(Duration::MAX, |last| now - last);
            assert!(gap >= Duration::from_micros(200), "it was left for {gap:?}");
            freezes += 1;
        }
        subject.finish();
    });
}

#[test]
fn a_freezer_that_leaves_no_gap_lets_another_have_a_turn() {
    alone(|| {
        let [first, second] = [Shared::doze; 2].map(Subject::start);
        let target = first.target.clone();
        let greedy = thread::spawn(move || while freeze_and_thaw(&target, LONG).is_ok() {});
        (0..20).for_each(|_| freeze_and_thaw(&second.target, LONG).unwrap());
        first.finish();
        second.finish();
        greedy.join().unwrap();
    });
}

#[test]
fn a_thread_that_leaks_its_registration_and_exits_is_an_error() {
    alone(|| {
        let ways: &[fn() -> std::io::Result<Registration>] = &[
            freeze::register_thread,
            #[cfg(unix)]
            || freeze::register(libc::SIGPROF),
        ];
        for &register in ways {
            // Larger than glibc's cache of stacks, so that the join unmaps the thread's record.
            let worker = thread::Builder::new().stack_size(64 << 20).spawn(move || {
                static LEAKED: std::sync::Mutex<Vec<Target>> = std::sync::Mutex::new(Vec::new());
                let registration = std::mem::ManuallyDrop::new(register().unwrap());
                // A leak checker should still find it in use.
                LEAKED.lock().unwrap().push(registration.target());
                registration.target()
            });
            let target = worker.unwrap().join().unwrap();
            assert_eq!(freeze_and_thaw(&target, LONG), Err(FreezeError::Exited));
        }
    });
}

#[test]
fn threads_that_exit_under_constant_freezing_neither_hang_nor_time_out() {
    alone(|| {
        for is_leaked in [false, true].repeat(25) {
            let (send, targets) = std::sync::mpsc::channel();
            let worker = thread::spawn(move || {
                let registration = freeze::register_thread().unwrap();
                send.send(registration.target()).unwrap();
                thread::sleep(SHORT / 10);
                is_leaked.then(|| std::ptr::from_ref(Box::leak(Box::new(registration))).addr())
            });
            let target = targets.recv().unwrap();
            let error =
                std::iter::repeat_with(|| freeze_and_thaw(&target, LONG)).find_map(Result::err);
            assert_eq!(error, Some(FreezeError::Exited));
            static LEAKED: std::sync::Mutex<Vec<usize>> = std::sync::Mutex::new(Vec::new());
            // A leak checker should still find it in use.
            LEAKED.lock().unwrap().extend(worker.join().unwrap());
        }
    });
}

#[test]
fn dropping_one_registration_leaves_a_threads_other_one_working() {
    alone(|| {
        let (send, dropped) = std::sync::mpsc::channel();
        let subject = Subject::start(move |shared| {
            let target = freeze::register_thread().unwrap().target();
            send.send(target).unwrap();
            shared.spin();
        });
        assert_eq!(freeze_and_thaw(&dropped.recv().unwrap(), LONG), Err(FreezeError::Exited));
        assert_eq!(freeze_and_thaw(&subject.target, LONG), Ok(()));
        subject.finish();
    });
}

/// Forks while another thread is in the middle of a freeze, which has claimed this one too.
#[cfg(target_os = "linux")]
fn fork_during_a_freeze(fork: unsafe extern "C" fn() -> libc::pid_t, child: fn(Registration)) {
    use std::sync::atomic::Ordering::SeqCst;

    use crate::signals::mask;

    passes_in_new_process(move || {
        let (lost, own) = (Subject::start(Shared::doze), freeze::register(libc::SIGPROF).unwrap());
        mask(libc::SIG_BLOCK, libc::SIGPROF);
        let mut group = freeze::Group::from_iter([lost.target.clone(), own.target()]);
        let shared = lost.shared.clone();
        // SAFETY: the visit only stores and sleeps, until the process ends.
        thread::spawn(move || unsafe {
            group.freeze_each(LONG, |_, _| {
                shared.done.store(true, SeqCst);
                thread::sleep(LONG);
            });
        });
        until(|| lost.shared.done.load(SeqCst));
        let mut status = -1;
        // SAFETY: the other threads are asleep, and hold no lock.
        unsafe {
            let pid = fork();
            if pid == 0 {
                mask(libc::SIG_UNBLOCK, libc::SIGPROF);
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                    assert_eq!(freeze_and_thaw(&lost.target, LONG), Err(FreezeError::Exited));
                    child(own);
                }));
                libc::_exit(outcome.is_err().into());
            }
            libc::waitpid(pid, &mut status, 0);
            libc::_exit((status != 0).into());
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_child_forked_during_a_freeze_can_freeze_new_threads_and_the_one_that_forked() {
    fork_during_a_freeze(libc::fork, |own| {
        let subject = Subject::start(Shared::spin);
        assert_eq!(freeze_and_thaw(&subject.target, LONG), Ok(()));
        subject.finish();
        let target = own.target();
        assert_eq!(thread::spawn(move || freeze_and_thaw(&target, LONG)).join().unwrap(), Ok(()));
    });
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_child_starts_afresh_even_if_its_fork_ran_no_handlers() {
    unsafe extern "C" fn bare_fork() -> libc::pid_t {
        // SAFETY: the caller's promise, as for `fork`.
        unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) as libc::pid_t }
    }
    fork_during_a_freeze(bare_fork, |own| {
        drop(own);
        let again = freeze::register_thread().unwrap();
        let target = again.target();
        assert_eq!(thread::spawn(move || freeze_and_thaw(&target, LONG)).join().unwrap(), Ok(()));
    });
}
