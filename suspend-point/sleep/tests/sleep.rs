//! The futex and the deadline, on real threads.
#![cfg(not(loom))]

#[path = "../src/system/parking.rs"]
mod parking;

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use suspend_point_sleep::{Deadline, Futex, Sleepers, Watch};

const SHORT: Duration = Duration::from_millis(30);
const HANG: Duration = Duration::from_secs(60);

/// A wait that the system misreads as no time at all returns thousands of times.
fn assert_sleeps(wait: impl Fn(&Futex, &Deadline)) {
    let (futex, deadline) = (Futex::default(), Deadline::after(SHORT));
    let mut returns = 0;
    while !deadline.has_passed() {
        wait(&futex, &deadline);
        returns += 1;
    }
    assert!(returns <= 10, "the wait returned {returns} times before its deadline");
}

/// Two threads take turns, each asleep until the other wakes it.
fn assert_wakes(wait: fn(&Futex, u32), wake: fn(&Futex)) {
    let (futex, (done, finished)) = (Arc::new(Futex::default()), mpsc::channel());
    for player in 0..2 {
        let (futex, done) = (futex.clone(), done.clone());
        thread::spawn(move || {
            for _ in 0..500 {
                while futex.word.load(Acquire) != player {
                    wait(&futex, 1 - player);
                }
                futex.word.store(1 - player, Release);
                wake(&futex);
            }
            done.send(()).unwrap();
        });
    }
    (0..2).for_each(|_| finished.recv_timeout(HANG).expect("a wake-up was lost"));
}

#[test]
fn a_timed_wait_sleeps() {
    assert_sleeps(|futex, deadline| futex.wait(0, deadline));
}

#[test]
fn each_kind_of_wake_up_ends_a_wait() {
    let endlessly = |futex: &Futex, expected| futex.wait(expected, &Deadline::after(Duration::MAX));
    assert_wakes(endlessly, |futex| drop(futex.wake(Sleepers::One)));
    let for_ages = |futex: &Futex, expected| futex.wait(expected, &Deadline::after(HANG * 100_000));
    assert_wakes(for_ages, |futex| drop(futex.wake(Sleepers::All)));
}

#[test]
fn parking_sleeps_and_wakes_as_the_system_does() {
    assert_sleeps(|futex, deadline| parking::wait(&futex.word, 0, deadline.remaining()));
    assert_wakes(
        |futex, expected| parking::wait(&futex.word, expected, None),
        |futex| parking::wake(futex.word.as_ptr(), 1),
    );
}

#[test]
fn a_deadline_starts_when_it_is_first_asked_about() {
    let (lazy, started) = (Deadline::after(HANG), Deadline::after(HANG).started());
    thread::sleep(SHORT);
    let lazy_left = lazy.remaining().unwrap();
    assert!(started.remaining().unwrap() + SHORT <= lazy_left);
}

#[test]
fn the_earlier_of_two_deadlines_comes_first() {
    let [passed, later, never] = [Duration::ZERO, HANG, Duration::MAX].map(Deadline::after);
    assert!(later.min(&passed).has_passed());
    assert!(never.min(&later).remaining().is_some_and(|left| left <= HANG));
    assert_eq!(never.min(&Deadline::after(Duration::MAX)).remaining(), None);
    assert_eq!(Deadline::after(Duration::MAX - SHORT).remaining(), None);
}

#[test]
fn after_a_watch_that_fails_some_calls_go_without() {
    let watch = Watch::default();
    let is_watched = |has_happened| {
        let has_looked = Cell::new(false);
        watch.until(|| (has_looked.set(true), has_happened).1);
        has_looked.get()
    };
    assert!(is_watched(false));
    let rest = (0..5000).position(|_| is_watched(true));
    assert!(matches!(rest, Some(1..4096)), "{rest:?}");
}
