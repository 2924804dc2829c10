//! Every request against every other operation, itself included.

use std::time::Duration;

use suspend_point::{Error, Mode, Thread, ThreadId};

use crate::{Data, FOREVER, Runtime, model};

/// Runs on one thread, given that thread's handle and the other's id.
type Operation = fn(&Runtime, &mut Option<Thread<Data>>, ThreadId);

/// The mode that the thread is in before the race starts, and what it does.
type Racer = (&'static str, Mode, Operation);

fn own(slot: &Option<Thread<Data>>) -> &Thread<Data> {
    slot.as_ref().unwrap()
}

const POLL: Racer = ("poll", Mode::Cooperative, |rt, me, _| {
    rt.mutate(own(me));
    own(me).poll();
    rt.mutate(own(me));
});

const ENTER: Racer = ("enter", Mode::Preemptive, |rt, me, _| rt.mutate(&own(me).cooperative()));

const BLOCK: Racer = ("block", Mode::Cooperative, |rt, me, _| {
    rt.mutate(own(me));
    own(me).blocking(|| {});
    rt.mutate(own(me));
});

const PULSE: Racer = ("pulse", Mode::Preemptive, |_, me, _| {
    own(me).pulse_if_debugger_pending();
    own(me).pulse();
});

const PREEMPTIVE_REGION: Racer = ("preemptive region", Mode::Preemptive, |rt, me, _| {
    let _region = own(me).no_suspend();
    rt.code.read();
    rt.mutate(&own(me).cooperative());
    rt.code.read();
});

const REGION_AFTER_RUNNING: Racer = ("region after running", Mode::Cooperative, |rt, me, _| {
    rt.mutate(own(me));
    own(me).set_mode(Mode::Preemptive);
    let _region = own(me).no_suspend();
    rt.code.read();
});

const COOPERATIVE_REGION: Racer = ("cooperative region", Mode::Cooperative, |rt, me, _| {
    let _region = own(me).no_suspend();
    rt.mutate(own(me));
    own(me).poll();
    own(me).blocking(|| rt.code.read());
    rt.mutate(own(me));
});

const ATTACH: Racer =
    ("attach", Mode::Preemptive, |rt, _, _| rt.mutate(&rt.attach().cooperative()));

const DETACH: Racer = ("detach", Mode::Cooperative, |rt, me, _| {
    rt.mutate(own(me));
    me.take().unwrap().detach().write();
});

const STOP: Racer = ("stop", Mode::Cooperative, |rt, me, _| {
    own(me).stop(|all| {
        rt.code.read();
        rt.collect(all);
    });
    rt.mutate(own(me));
});

const HANDSHAKE: Racer = ("handshake", Mode::Cooperative, |rt, me, other| {
    let result = own(me).handshake(other, |state| state.write());
    assert!(matches!(result, Ok(()) | Err(Error::NoSuchThread(_))));
    rt.mutate(own(me));
});

const OUTSIDE_STOP: Racer =
    ("outside stop", Mode::Preemptive, |rt, _, _| rt.world.stop(|all| rt.collect(all)));

const OUTSIDE_HANDSHAKE: Racer = ("outside handshake", Mode::Preemptive, |rt, _, other| {
    let result = rt.world.handshake(other, |state| state.write());
    assert!(matches!(result, Ok(()) | Err(Error::NoSuchThread(_))));
});

const LATE_STOP: Racer = ("late stop", Mode::Preemptive, |rt, _, _| {
    if let Ok(mut token) = rt.world.try_stop_owned_for(Duration::ZERO) {
        rt.collect(&mut token.stopped());
    }
});

const SUSPEND: Racer = ("suspend", Mode::Preemptive, |rt, _, _| suspend(rt, FOREVER));

const LATE_SUSPEND: Racer =
    ("late suspend", Mode::Preemptive, |rt, _, _| suspend(rt, Duration::ZERO));

const RELEASE_AND_HOLD: Racer = ("release and hold", Mode::Preemptive, |rt, _, other| {
    let Ok(paused) = rt.world.suspend_for_debugger(FOREVER) else { return };
    if paused.release(other).and_then(|()| paused.hold(other, FOREVER)).is_ok() {
        // A thread that attached in the race is held throughout.
        rt.code.write();
    }
});

fn suspend(rt: &Runtime, timeout: Duration) {
    if let Ok(_paused) = rt.world.suspend_for_debugger(timeout) {
        rt.code.write();
    }
}

/// Requests come last, so that each races with everything up to and including itself.
const ALL: [Racer; 17] = [
    POLL,
    ENTER,
    BLOCK,
    PULSE,
    PREEMPTIVE_REGION,
    REGION_AFTER_RUNNING,
    COOPERATIVE_REGION,
    ATTACH,
    DETACH,
    OUTSIDE_STOP,
    OUTSIDE_HANDSHAKE,
    LATE_STOP,
    STOP,
    HANDSHAKE,
    SUSPEND,
    LATE_SUSPEND,
    RELEASE_AND_HOLD,
];

fn race(first: Racer, second: Racer) {
    println!("{} against {}", first.0, second.0);
    // That one is three requests in a row, and has far more schedules.
    let preemptions = if first.0 == RELEASE_AND_HOLD.0 { 2 } else { 3 };
    model(preemptions, move || {
        let rt = Runtime::new();
        let (a, b) = (rt.attach(), rt.attach());
        let (a_id, b_id) = (a.id(), b.id());
        a.set_mode(first.1);
        b.set_mode(second.1);
        let run = |rt: &Runtime, operation: Operation, thread, other| {
            let mut slot = Some(thread);
            operation(rt, &mut slot, other);
            slot.inspect(|thread| _ = thread.set_mode(Mode::Preemptive))
        };
        let shared = rt.clone();
        let spawned = loom::thread::spawn(move || run(&shared, second.2, b, a_id));
        let a = run(&rt, first.2, a, b_id);
        // No request may be left behind: either thread would park on it for ever.
        for thread in [a, spawned.join().unwrap()].iter().flatten() {
            rt.mutate(&thread.cooperative());
        }
    });
}

fn race_with_all_before(request: Racer) {
    let end = ALL.iter().position(|racer| racer.0 == request.0).unwrap();
    ALL[..=end].iter().for_each(|&other| race(request, other));
}

#[test]
fn an_outsiders_stop_excludes_every_operation() {
    race_with_all_before(OUTSIDE_STOP);
}

#[test]
fn an_outsiders_handshake_excludes_its_target() {
    race_with_all_before(OUTSIDE_HANDSHAKE);
}

#[test]
fn a_stop_with_a_deadline_is_exclusive_or_rolls_back() {
    race_with_all_before(LATE_STOP);
}

#[test]
fn an_attached_threads_stop_excludes_every_operation() {
    race_with_all_before(STOP);
}

#[test]
fn an_attached_threads_handshake_excludes_its_target() {
    race_with_all_before(HANDSHAKE);
}

#[test]
fn a_suspension_excludes_cooperative_threads_and_regions() {
    race_with_all_before(SUSPEND);
}

#[test]
fn a_suspension_with_a_deadline_is_complete_or_rolls_back() {
    race_with_all_before(LATE_SUSPEND);
}

#[test]
fn a_released_thread_can_be_held_again_whatever_it_does() {
    race_with_all_before(RELEASE_AND_HOLD);
}
