//! Threads that look at themselves. `epoch-queue` tests the sampler that is built on this.

use std::io::ErrorKind;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use suspend_point::freeze::{Alarm, FreezeError};

use crate::support::*;

const PERIOD: Option<Duration> = Some(Duration::from_millis(1));

#[test]
fn a_thread_visits_itself_when_its_alarm_rings_and_its_exit_is_told() {
    alone(|| {
        for period in [None, PERIOD] {
            let subject = Subject::start(Shared::spin);
            let (mut alarms, mut last) =
                ([(Alarm::new(&subject.target, period).unwrap(), 0)], None);
            let mut listen = || {
                // SAFETY: the visitor only makes a system call.
                unsafe {
                    Alarm::listen(&mut alarms, SHORT, |_, _, frozen| {
                        last = Some(
                            frozen.map(|it| (libc::gettid() as u64, it.live_stack().is_some())),
                        );
                        false
                    })
                };
                last
            };
            until(|| listen() == Some(Ok((subject.target.os_thread_id(), true))));
            subject.finish();
            assert_eq!(listen(), Some(Err(FreezeError::Exited)));
        }
    });
}

#[test]
fn a_thread_has_one_alarm_at_a_time_and_can_be_frozen_beside_it() {
    alone(|| {
        let subject = Subject::start(Shared::spin);
        let first = Alarm::new(&subject.target, Some(Duration::from_micros(100))).unwrap();
        assert_eq!(Alarm::new(&subject.target, None).unwrap_err().kind(), ErrorKind::ResourceBusy);
        (0..100).for_each(|_| freeze_and_thaw(&subject.target, LONG).unwrap());
        drop(first);
        Alarm::new(&subject.target, None).unwrap();
        subject.finish();
    });
}

#[test]
fn a_thread_goes_on_while_another_is_stuck_in_the_visitor() {
    alone(|| {
        let subjects = [Shared::spin; 2].map(Subject::start);
        let mut alarms = subjects.each_ref().map(|it| (Alarm::new(&it.target, PERIOD).unwrap(), 0));
        let (other, mut has_waited) = (&subjects[1], false);
        let clock = (!(other.target.os_thread_id() as libc::clockid_t) << 3) | 6;
        let used = || {
            let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            // SAFETY: the pointer is to a local.
            unsafe { libc::clock_gettime(clock, &mut time) };
            Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
        };
        let laps = &other.shared.laps;
        while !has_waited {
            // SAFETY: the visitor only loads and makes system calls.
            unsafe {
                Alarm::listen(&mut alarms, SHORT, |index, _, frozen| {
                    if index == 0 && frozen.is_ok() && !has_waited {
                        let end = used() + 10 * SHORT;
                        until(|| used() > end);
                        let before = laps.load(SeqCst);
                        until(|| laps.load(SeqCst) > before);
                        has_waited = true;
                    }
                    true
                })
            };
        }
        subjects.into_iter().for_each(Subject::finish);
    });
}

#[test]
fn a_period_that_no_thread_could_keep_is_refused() {
    let registration = suspend_point::freeze::register_thread().unwrap();
    for period in [Duration::ZERO, Duration::from_nanos(1), Duration::MAX] {
        let refusal = Alarm::new(&registration.target(), Some(period)).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::InvalidInput);
    }
}

fn has_a_perf_event() -> bool {
    let files = std::fs::read_dir("/proc/self/fd").unwrap();
    let mut names = files.filter_map(|it| std::fs::read_link(it.ok()?.path()).ok());
    names.any(|it| it.to_string_lossy().contains("perf_event"))
}

#[test]
fn owed_periods_are_shared_among_several_visits_and_each_is_handed_back() {
    alone(|| {
        let subject = Subject::start(Shared::spin);
        let mut alarms = [(Alarm::new(&subject.target, None).unwrap(), 8)];
        // Without one, it rings only at the kernel's tick.
        let expected = if has_a_perf_event() {
            [4, 2, 1, 1]
        } else {
            skipped("no `perf` events here, so the periods are not shared out");
            [8, 0, 0, 0]
        };
        until(|| {
            let (mut shares, mut visits, mut all) = ([0; 4], 0, 0);
            // SAFETY: the visitor only counts.
            unsafe {
                Alarm::listen(&mut alarms, 4 * SHORT, |_, periods, frozen| {
                    if let (Some(share), 1.., Ok(_)) = (shares.get_mut(visits), periods, frozen) {
                        (*share, visits) = (periods, visits + 1);
                    }
                    all += periods;
                    all < 8
                })
            };
            assert_eq!(all, 8);
            shares == expected
        });
        subject.finish();
    });
}

#[test]
fn an_alarm_that_a_fork_has_orphaned_leaves_the_childs_own_timers_alone() {
    fn listen(alarms: &mut [(Alarm, u64)]) -> Option<FreezeError> {
        let mut error = None;
        // SAFETY: the visitor only stores.
        unsafe {
            Alarm::listen(alarms, SHORT, |_, _, frozen| {
                error = frozen.err();
                true
            })
        };
        error
    }
    // There, the alarm has the process's first timer, and so has the number of the child's first.
    passes_in_new_process(|| {
        let subject = Subject::start(Shared::spin);
        let (mut alarms, mut status) = ([(Alarm::new(&subject.target, None).unwrap(), 0)], -1);
        listen(&mut alarms);
        // SAFETY: all zeros is valid for each local, and the child takes no lock but the allocator's.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                let (mut event, mut timer, mut times): (libc::sigevent, _, libc::itimerspec) =
                    std::mem::zeroed();
                (event.sigev_notify, times.it_value.tv_sec) = (libc::SIGEV_NONE, 3600);
                libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer);
                libc::timer_settime(timer, 0, &times, std::ptr::null_mut());
                let is_told = listen(&mut alarms) == Some(FreezeError::Exited);
                libc::timer_gettime(timer, &mut times);
                libc::_exit(i32::from(!is_told || times.it_value.tv_sec == 0));
            }
            libc::waitpid(child, &mut status, 0);
        }
        assert_eq!(status, 0);
        subject.finish();
    });
}

#[test]
fn a_visitor_that_allocates_is_caught() {
    let output = in_new_process(|| {
        let subject = Subject::start(Shared::spin);
        let mut alarms = [(Alarm::new(&subject.target, None).unwrap(), 0)];
        loop {
            // SAFETY: the allocator aborts before the call can do harm.
            unsafe {
                Alarm::listen(&mut alarms, SHORT, |_, _, _| *std::hint::black_box(Box::new(true)))
            };
        }
    });
    assert!(String::from_utf8_lossy(&output.stderr).contains("allocated or freed"), "{output:?}");
}
