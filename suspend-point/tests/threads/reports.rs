//! A wait that is stuck says who waits, at which line, for whom, and what to do about it.

use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use suspend_point::{Error, Mode, Thread, ThreadId, World, current};

use crate::support::*;

/// Waits for a report that has each of `parts`, and whose every line number is of this file.
#[track_caller]
fn expect(reports: &Receiver<String>, parts: &[&str]) {
    let mut seen = Vec::new();
    while let Ok(report) = reports.recv_timeout(LONG) {
        if parts.iter().all(|part| report.contains(part)) {
            assert_eq!(report.matches(".rs:").count(), report.matches(file!()).count(), "{report}");
            return assert!(report.contains(file!()), "{report}");
        }
        seen.push(report);
    }
    panic!("no report had {parts:?}: {seen:#?}");
}

#[test]
fn every_request_names_a_thread_that_never_polls() {
    type Ask = fn(&Thread<u64>, ThreadId);
    let asks: [(&str, Ask); 5] = [
        ("its stop (\"gc\")", |me, _| me.request().label("gc").stop(|_| {}).unwrap()),
        ("its handshake", |me, id| me.request().handshake(id, |_| {}).unwrap()),
        ("its handshake", |me, _| _ = me.request().handshake_each(|_, _| {})),
        ("its hold", |me, id| drop(me.request().hold(id))),
        ("its shutdown", |me, _| me.request().shut_down().unwrap()),
    ];
    for (what, ask) in asks {
        let (world, reports) = reporting();
        let (late, asker) = (running(&world, "joiner"), world.attach("asker", 0));
        let id = late.id();
        let asker = thread::spawn(move || ask(&asker, id));
        expect(
            &reports,
            &["(\"asker\") has waited", what, "(\"joiner\") has not reached", "`blocking`"],
        );
        late.set_mode(Mode::Preemptive);
        asker.join().unwrap();
    }
}

#[test]
fn a_report_says_what_each_late_thread_is_doing() {
    let (world, reports) = reporting();
    let (world, locker) = (&world, world.attach("locker", 0));
    thread::scope(|scope| {
        let region = locker.no_suspend();
        scope.spawn(|| drop(world.suspend_for_debugger(Duration::MAX)));
        expect(
            &reports,
            &["outside the world", "debugger suspension", "(\"locker\") is in a no-suspend region"],
        );
        drop(region);
    });
    thread::scope(|scope| {
        drop(world.attach_with("slow", |_| {
            scope.spawn(|| world.stop(|_| {}));
            expect(&reports, &["(\"slow\") is still making its state"]);
            0
        }));
    });
    let id = locker.id();
    thread::scope(|scope| {
        scope.spawn(|| world.request().run_on(id, |_| {}));
        expect(&reports, &["its `run_on`", "`blocking` does not"]);
        drop(locker);
    });
}

/// Takes a token on another thread, which then gets `stuck` behind it. Ends the wait once it is reported.
fn own_token<K: Send + 'static>(
    what: &str,
    take: fn(&World<u64>, &Thread<u64>) -> K,
    stuck: fn(&World<u64>, Thread<u64>),
) {
    let (world, reports) = reporting();
    let (send, token) = mpsc::channel();
    let waiter = thread::spawn(move || {
        let handle = world.attach("waiter", 0);
        send.send(take(&world, &handle)).unwrap();
        stuck(&world, handle);
    });
    expect(&reports, &[&format!("the {what} that its own OS thread took"), "dropping"]);
    drop(token);
    waiter.join().unwrap();
}

#[test]
fn a_wait_for_ones_own_token_is_reported() {
    let stop = |world: &World<u64>, _: &Thread<u64>| world.stop_owned();
    own_token("stop", stop, |world, _me| world.stop(|_| {}));
    own_token("stop", stop, |world, _me| world.run("again", 0, |_| {}));
    own_token("stop", stop, |_, me| drop(me));
    own_token("stop", stop, |_, me| _ = me.detach());
    own_token("stop", stop, |world, _me| drop(world.attach_with("newcomer", |_| 0)));
    let suspend = |world: &World<u64>, _: &Thread<u64>| world.suspend_for_debugger(LONG);
    own_token("debugger suspension", suspend, |_, me| me.run(|_| {}));
    own_token("debugger suspension", suspend, |_, me| drop(me.no_suspend()));
    // As in a loop that holds each of `threads()`.
    own_token(
        "hold",
        |_, me| me.request().hold(me.id()),
        |world, me| {
            drop(me.request().timeout(LONG).hold(world.attach("next", 0).id()));
        },
    );
}

#[test]
fn a_thread_that_someone_else_holds_says_nothing() {
    watched(|| {
        let (world, reports) = reporting();
        let (held, witness) = (world.attach("held", 0), running(&world, "witness"));
        let (remote, witness_id) = (held.remote().clone(), witness.id());
        let hold = world.request().hold(held.id()).unwrap();
        let (send, given) = mpsc::channel();
        let held = thread::spawn(move || {
            // One token is its own, but it has said that it gives that away.
            send.send(held.request().handing_over().hold(held.id())).unwrap();
            held.run(|_| {});
        });
        until(|| remote.is_parked());
        // Its threshold has passed by the time that a later wait's has, many times over.
        for _ in 0..20 {
            _ = world.request().timeout(SHORT).handshake(witness_id, |_| {});
        }
        drop((hold, given));
        held.join().unwrap();
        assert_eq!(reports.try_iter().find(|it| it.contains("\"held\"")), None);
    });
}

#[test]
fn a_task_that_a_hold_parks_on_its_worker_is_reported() {
    let (world, reports) = reporting();
    let ((blocked, is_blocked), (go, may_go)) = (mpsc::channel(), mpsc::channel());
    let mut task = Polled::new(world.attach("task", 0).drive(async move {
        _ = current::blocking(|| (blocked.send(()), may_go.recv()));
    }));
    let worker = thread::spawn(move || task.poll());
    is_blocked.recv().unwrap();
    let suspension = world.suspend_for_debugger(LONG).unwrap();
    go.send(()).unwrap();
    expect(&reports, &["(\"task\")", "executor's worker", "checkpoint"]);
    drop(suspension);
    assert!(worker.join().unwrap().is_ready());
}

#[test]
fn a_wait_for_a_collection_that_no_stop_marks_is_reported() {
    let (world, reports) = reporting();
    let (world, ticket) = (&world, world.ticket());
    thread::scope(|scope| {
        let waiter = scope.spawn(|| world.request().wait_for_collection(ticket));
        let report = loop {
            world.stop(|_| {});
            if let Ok(report) = reports.recv_timeout(SHORT) {
                break report;
            }
        };
        assert!(report.contains("mark_collection") && report.contains(file!()), "{report}");
        world.close();
        assert!(matches!(waiter.join().unwrap(), Err(Error::Closed)));
    });
}

#[test]
fn another_crates_wait_goes_to_the_world_whose_stop_it_is_in() {
    let (world, reports) = reporting();
    let site = std::panic::Location::caller();
    world.stop(|_| {
        assert!(!current::report_wait(Duration::ZERO, site, format_args!("too soon")));
        assert!(current::report_wait(SHORT, site, format_args!("a lock")));
    });
    assert_eq!(
        Vec::from_iter(reports.try_iter()),
        [format!("a thread outside the world has waited 5.0ms at {site} for a lock")]
    );
}

#[test]
fn of_two_threads_that_hold_each_other_one_that_cannot_park_is_refused() {
    watched(|| {
        let world = &World::new();
        let (a, b) = (world.attach("a", 0), world.attach("b", 0));
        let (a_id, b_id) = (a.id(), b.id());
        thread::scope(|scope| {
            let region = a.no_suspend();
            scope.spawn(move || drop(b.request().hold(a_id).unwrap()));
            until(|| is_armed(&a));
            assert!(matches!(a.request().hold(b_id), Err(Error::WouldDeadlock(id)) if id == b_id));
            drop(region);
        });
    });
}

#[test]
fn a_helper_outside_the_world_learns_of_a_stop_that_has_nobody_to_stop() {
    let ask = || thread::spawn(current::pause).join().unwrap();
    assert_eq!(World::new().run("alone", 0, |me| me.stop(|_| ask())), Some(current::Pause::Stop));
}
