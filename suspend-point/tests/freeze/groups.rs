//! Many threads at once.

use std::hint::black_box;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use static_assertions::{assert_impl_all, assert_not_impl_any};
use suspend_point::freeze::{self, FreezeError, Frozen, FrozenGroup, Group};

use crate::support::*;

assert_impl_all!(Group: Send, Sync, Default);
assert_not_impl_any!(Frozen<'_>: Send, Sync);
assert_not_impl_any!(FrozenGroup<'_>: Send, Sync);

/// Holds the allocator's lock much of the time.
fn allocate(shared: &Shared) {
    while !shared.done.load(SeqCst) {
        drop(black_box(Vec::<u8>::with_capacity(5000)));
        shared.laps.fetch_add(1, SeqCst);
    }
}

/// More threads than there are bits to wake them by.
fn crowd() -> ([Subject<()>; 40], Group) {
    let subjects: [_; 40] = std::array::from_fn(|index| match index {
        38 => Subject::start(Shared::spin),
        39 => Subject::start(allocate),
        _ => Subject::start(Shared::doze),
    });
    let group = subjects.iter().map(|it| it.target.clone()).collect();
    (subjects, group)
}

fn assert_all_go_on<const N: usize>(subjects: [Subject<()>; N]) {
    for subject in subjects {
        let laps = subject.laps();
        until(|| subject.laps() > laps);
        subject.finish();
    }
}

#[test]
fn a_group_stands_still_together_and_goes_on_after_the_thaw() {
    alone(|| {
        let (subjects, mut group) = crowd();
        for _ in 0..3 {
            // SAFETY: until the thaw we only load and sleep.
            let all = unsafe { group.freeze_all(LONG) };
            let before = subjects.each_ref().map(Subject::laps);
            thread::sleep(SHORT * 2);
            let after = subjects.each_ref().map(Subject::laps);
            let tops =
                all.iter().map(|it| it.map(|frozen| frozen.live_stack().unwrap_or_default().end));
            let is_in_order = tops.eq(subjects.iter().map(|it| Ok(it.target.stack_bounds().end)));
            drop(all);
            assert!(is_in_order);
            assert_eq!(before, after);
        }
        assert_all_go_on(subjects);
    });
}

#[test]
fn each_thread_is_visited_once_and_stands_still_meanwhile() {
    alone(|| {
        let (subjects, mut group) = crowd();
        let mut good_visits = [0; 40];
        for _ in 0..5 {
            let visit = |index: usize, outcome: Result<Frozen<'_>, _>| {
                let (subject, laps) = (&subjects[index], subjects[index].laps());
                thread::yield_now();
                let is_it =
                    outcome.is_ok_and(|it| subject.target.stack_bounds().contains(&it.sp()));
                good_visits[index] += if is_it && subject.laps() == laps { 1 } else { 100 };
            };
            // SAFETY: the visit only loads and yields.
            unsafe { group.freeze_each(LONG, visit) };
        }
        assert_eq!(good_visits, [5; 40]);
        assert_all_go_on(subjects);
    });
}

#[test]
fn a_member_that_cannot_be_frozen_says_why_and_the_others_are_frozen() {
    alone(|| {
        let [live, gone] = [Shared::spin; 2].map(Subject::start);
        let own = freeze::register_thread().unwrap();
        let targets = [gone.target.clone(), own.target(), live.target.clone(), live.target.clone()];
        let mut group = Group::from_iter(targets);
        gone.finish();
        use FreezeError::{Duplicate, Exited, OwnThread};
        let want = [Some(Exited), Some(OwnThread), None, Some(Duplicate)];
        let mut visits = Vec::with_capacity(8);
        // SAFETY: until each thaw we only compare, and push into room that we have.
        unsafe {
            group.freeze_each(LONG, |index, outcome| visits.push((index, outcome.err())));
            let are_the_same = group.freeze_all(LONG).iter().map(Result::err).eq(want);
            assert!(are_the_same);
            group.clear();
            assert_eq!(group.freeze_all(LONG).iter().len(), 0);
        }
        assert_eq!(visits, [2, 0, 1, 3].map(|index| (index, want[index])));
        assert_all_go_on([live]);
    });
}

/// On macOS, such a thread can hold the lock that `pthread_kill` takes.
#[test]
fn threads_that_are_frozen_as_they_start_others_keep_nobody_from_being_frozen() {
    beside_spawning(|| {
        let start_others = |shared: &Shared| {
            while !shared.done.load(SeqCst) {
                thread::spawn(|| ()).join().unwrap();
                shared.laps.fetch_add(1, SeqCst);
            }
        };
        let subjects = [start_others; 3].map(Subject::start);
        let mut group = Group::from_iter(subjects.iter().map(|it| it.target.clone()));
        for _ in 0..100 {
            // SAFETY: until the thaw we only count.
            let frozen = unsafe { group.freeze_all(LONG) }.iter().filter(Result::is_ok).count();
            assert_eq!(frozen, subjects.len());
        }
        assert_all_go_on(subjects);
    });
}

#[test]
fn threads_that_freeze_each_other_do_not_deadlock() {
    alone(|| {
        let (targets, barrier) = (std::sync::Mutex::new(Vec::new()), std::sync::Barrier::new(3));
        let freeze_the_others = || {
            let registration = freeze::register_thread().unwrap();
            targets.lock().unwrap().push(registration.target());
            barrier.wait();
            let mut group = Group::from_iter(targets.lock().unwrap().clone());
            for _ in 0..50 {
                // SAFETY: until the thaw we only count.
                let frozen = unsafe { group.freeze_all(LONG) }.iter().flatten().count();
                assert_eq!(frozen, 2);
            }
            barrier.wait();
        };
        thread::scope(|scope| [(); 3].map(|()| scope.spawn(freeze_the_others)).map(drop));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_thread_that_is_slow_to_answer_holds_up_no_other() {
    use crate::signals::mask;

    alone(|| {
        let register = || freeze::register(libc::SIGPROF);
        let slow = Subject::start_by(register, |shared| {
            mask(libc::SIG_BLOCK, libc::SIGPROF);
            shared.laps.store(1, SeqCst);
            until(|| shared.laps.load(SeqCst) == 2);
            mask(libc::SIG_UNBLOCK, libc::SIGPROF);
            shared.spin();
        });
        let quick = Subject::start(Shared::spin);
        let mut group = Group::from_iter([slow.target.clone(), quick.target.clone()]);
        let mut visits = Vec::with_capacity(2);
        // The first thread answers only once the second has been visited, and has gone on.
        let laps_at_visit = std::sync::atomic::AtomicU64::new(u64::MAX);
        let visit = |index, outcome: Result<Frozen<'_>, _>| {
            visits.push((index, outcome.err()));
            laps_at_visit.fetch_min(quick.laps(), SeqCst);
        };
        thread::scope(|scope| {
            scope.spawn(|| {
                until(|| quick.laps() > laps_at_visit.load(SeqCst));
                slow.shared.laps.store(2, SeqCst);
            });
            // SAFETY: the visit only stores, and pushes into room that we have.
            unsafe { group.freeze_each(LONG, visit) };
        });
        assert_eq!(visits, [(1, None), (0, None)]);
        assert_all_go_on([slow, quick]);
    });
}
