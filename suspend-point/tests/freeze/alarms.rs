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
            let (mut alarms, mut last) = ([Alarm::new(&subject.target, period).unwrap()], None);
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
        let mut alarms = subjects.each_ref().map(|it| Alarm::new(&it.target, PERIOD).unwrap());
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
fn a_visitor_that_allocates_is_caught() {
    let output = in_new_process(|| {
        let subject = Subject::start(Shared::spin);
        let mut alarms = [Alarm::new(&subject.target, None).unwrap()];
        loop {
            // SAFETY: the allocator aborts before the call can do harm.
            unsafe {
                Alarm::listen(&mut alarms, SHORT, |_, _, _| *std::hint::black_box(Box::new(true)))
            };
        }
    });
    assert!(String::from_utf8_lossy(&output.stderr).contains("allocated or freed"), "{output:?}");
}
