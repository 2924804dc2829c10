//! Each thing that a thread can do, with the accesses that it makes safe.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use suspend_point::{Bookmark, Error, Mode, Thread, ThreadId, current};

use crate::{Data, FOREVER, Runtime};

/// Runs on one thread, given that thread's handle and the other's id.
pub type Operation = fn(&Arc<Runtime>, &mut Option<Thread<Data>>, ThreadId);

/// The mode that the thread is in before the race starts, and what it does.
pub type Racer = (&'static str, Mode, Operation);

fn own(slot: &Option<Thread<Data>>) -> &Thread<Data> {
    slot.as_ref().unwrap()
}

pub const POLL: Racer = ("poll", Mode::Cooperative, |rt, me, _| {
    rt.mutate(own(me));
    own(me).poll();
    rt.mutate(own(me));
});

pub const ENTER: Racer = ("enter", Mode::Preemptive, |rt, me, _| rt.mutate(&own(me).cooperative()));

pub const BLOCK: Racer = ("block", Mode::Cooperative, |rt, me, _| {
    rt.mutate(own(me));
    own(me).blocking(|| {});
    rt.mutate(own(me));
});

pub const PULSE: Racer = ("pulse", Mode::Preemptive, |_, me, _| {
    drop(own(me).no_suspend());
    own(me).pulse();
});

pub const PREEMPTIVE_REGION: Racer = ("preemptive region", Mode::Preemptive, |rt, me, _| {
    let _region = own(me).no_suspend();
    rt.run_code(own(me));
    rt.mutate(&own(me).cooperative());
    rt.run_code(own(me));
});

pub const REGION_AFTER_RUNNING: Racer = ("region after running", Mode::Cooperative, |rt, me, _| {
    rt.mutate(own(me));
    own(me).set_mode(Mode::Preemptive);
    let _region = own(me).no_suspend();
    rt.run_code(own(me));
});

pub const COOPERATIVE_REGION: Racer = ("cooperative region", Mode::Cooperative, |rt, me, _| {
    let _region = own(me).no_suspend();
    rt.mutate(own(me));
    own(me).poll();
    own(me).blocking(|| rt.run_code(own(me)));
    rt.mutate(own(me));
});

pub const ATTACH: Racer =
    ("attach", Mode::Preemptive, |rt, _, _| rt.mutate(&rt.attach().cooperative()));

pub const DETACH: Racer = ("detach", Mode::Cooperative, |rt, me, _| {
    rt.mutate(own(me));
    me.take().unwrap().detach().write();
});

pub const STOP: Racer = ("stop", Mode::Cooperative, |rt, me, _| {
    own(me)
        .request()
        .stop(|all| {
            rt.run_code(own(me));
            rt.collect(all);
        })
        .unwrap();
    rt.mutate(own(me));
});

pub const HANDSHAKE: Racer = ("handshake", Mode::Cooperative, |rt, me, other| {
    let result = own(me).request().handshake(other, |state| state.write());
    assert!(matches!(result, Ok(()) | Err(Error::NoSuchThread(_))));
    rt.mutate(own(me));
});

pub const OUTSIDE_STOP: Racer =
    ("outside stop", Mode::Preemptive, |rt, _, _| rt.world.stop(|all| rt.collect(all)));

pub const OUTSIDE_HANDSHAKE: Racer = ("outside handshake", Mode::Preemptive, |rt, _, other| {
    let result = rt.world.request().handshake(other, |state| state.write());
    assert!(matches!(result, Ok(()) | Err(Error::NoSuchThread(_))));
});

pub const OWN_HANDSHAKE: Racer = ("own handshake", Mode::Preemptive, |rt, me, _| {
    rt.world.request().handshake(own(me).remote(), |state| state.write()).unwrap();
});

pub const YOUNG_STOP: Racer = ("young stop", Mode::Preemptive, |rt, _, _| {
    rt.world.stop(|all| {
        all.iter_mut_since(&mut Bookmark::default()).for_each(|(_, state)| state.write());
        rt.heap.write();
    });
});

pub const LATE_STOP: Racer = ("late stop", Mode::Preemptive, |rt, _, _| {
    if let Ok(mut token) = rt.world.request().timeout(Duration::ZERO).stop_owned() {
        rt.collect(&mut token.stopped());
    }
});

pub const SUSPEND: Racer = ("suspend", Mode::Preemptive, |rt, _, _| suspend(rt, FOREVER));

pub const LATE_SUSPEND: Racer =
    ("late suspend", Mode::Preemptive, |rt, _, _| suspend(rt, Duration::ZERO));

pub const RELEASE_AND_HOLD: Racer = ("release and hold", Mode::Preemptive, |rt, _, other| {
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

pub const FRONT_DOOR: Racer = ("front door", Mode::Preemptive, |rt, me, _| {
    own(me).run(|me| {
        me.state().write();
        me.poll();
        rt.heap.read();
        me.blocking(|| {});
        me.state().write();
    });
});

pub const ATTACH_WITH: Racer = ("attach with", Mode::Cooperative, |rt, me, _| {
    own(me).set_mode(Mode::Preemptive);
    let make = |_| {
        rt.heap.read();
        Data::default()
    };
    drop(rt.world.attach_with("", make));
});

pub const TEAR_DOWN: Racer = ("tear down", Mode::Preemptive, |rt, me, _| {
    me.take().unwrap().detach_with(|state| (state.write(), rt.heap.read()));
});

pub const TASK: Racer = ("task", Mode::Preemptive, |rt, me, _| {
    struct Executor(loom::sync::Notify);
    impl Wake for Executor {
        fn wake(self: Arc<Self>) {
            self.0.notify();
        }
    }
    let mut task = pin!(me.take().unwrap().drive(async {
        current::checkpoint().await;
        rt.world.with_current(|me| rt.mutate(me));
    }));
    let executor = Arc::new(Executor(loom::sync::Notify::new()));
    let waker = Waker::from(executor.clone());
    while task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
        executor.0.wait();
    }
});

pub const CANCEL: Racer =
    ("cancel", Mode::Preemptive, |_, me, _| drop(me.take().unwrap().drive(async {})));

pub const ESCORTED_CANCEL: Racer = ("escorted cancel", Mode::Preemptive, |rt, me, _| {
    struct Root<'a>(&'a Runtime);
    impl Drop for Root<'_> {
        fn drop(&mut self) {
            self.0.world.with_mutator(|me| (self.0.heap.read(), me.state().write()));
        }
    }
    let root = Root(rt);
    let task = me.take().unwrap().drive(async move { drop(root) });
    rt.attach().run(|_| drop(task));
});

pub const SERVICE: Racer = ("service", Mode::Preemptive, |rt, me, _| {
    own(me).mark_service();
    let running = own(me).cooperative();
    rt.heap.read();
    rt.frames_of(running.id()).read();
    drop(running);
    *me = None;
});

pub const NEEDLESS_STOP: Racer = ("needless stop", Mode::Cooperative, |rt, me, _| {
    let is_needless = || rt.heap.read() < u32::MAX;
    let result = own(me).request().unless(is_needless).stop(|_| {});
    assert!(matches!(result, Err(Error::NotNeeded)));
    rt.mutate(own(me));
});

pub const OWNED_STOP: Racer = ("owned stop", Mode::Cooperative, |rt, me, _| {
    let mut token = own(me).request().stop_owned().unwrap();
    own(me).poll();
    rt.run_code(own(me));
    rt.collect(&mut token.stopped());
    drop(token);
    rt.mutate(own(me));
});

pub const LATE_HANDSHAKE: Racer = ("late handshake", Mode::Preemptive, |rt, _, other| {
    _ = rt.world.request().timeout(Duration::ZERO).handshake(other, |state| state.write());
});

pub const SWEEP: Racer = ("sweep", Mode::Preemptive, |_, me, _| {
    let late = own(me).request().handshake_each(|_, state| state.write()).unwrap();
    assert!(late.is_empty());
});

pub const LATE_SWEEP: Racer = ("late sweep", Mode::Preemptive, |rt, _, _| {
    _ = rt.world.request().timeout(Duration::ZERO).handshake_each(|_, state| state.write());
});

pub const HOLD: Racer = ("hold", Mode::Cooperative, |rt, me, other| {
    match own(me).request().hold(other) {
        Ok(_hold) => rt.frames_of(other).write(),
        Err(error) => assert!(matches!(error, Error::NoSuchThread(_))),
    }
    rt.mutate(own(me));
});

pub const LATE_HOLD: Racer = ("late hold", Mode::Preemptive, |_, me, other| {
    drop(own(me).request().timeout(Duration::ZERO).hold(other));
});

pub const EVALUATE: Racer = ("evaluate", Mode::Preemptive, |rt, _, other| {
    let Ok(hold) = rt.world.request().hold(other) else { return };
    rt.frames_of(other).write();
    let shared = rt.clone();
    let result = rt.world.request().lifting(&hold).run_on(other, move |me| shared.mutate(me));
    // The other operation may be a suspension, which this call does not lift.
    let is_refusal =
        |it| matches!(it, Error::NotAtPoll(_) | Error::NoSuchThread(_) | Error::Held(_));
    assert!(result.map_or_else(is_refusal, |()| true));
    rt.frames_of(other).write();
});

pub const LATE_CALL: Racer = ("late call", Mode::Preemptive, |rt, _, other| {
    let shared = rt.clone();
    _ = rt.world.request().timeout(Duration::ZERO).run_on(other, move |me| shared.mutate(me));
});

/// Requests come last, so that each races with everything up to and including itself.
pub const ALL: &[Racer] = &[
    POLL,
    ENTER,
    BLOCK,
    PULSE,
    PREEMPTIVE_REGION,
    REGION_AFTER_RUNNING,
    COOPERATIVE_REGION,
    ATTACH,
    DETACH,
    FRONT_DOOR,
    ATTACH_WITH,
    TEAR_DOWN,
    TASK,
    CANCEL,
    ESCORTED_CANCEL,
    SERVICE,
    OUTSIDE_STOP,
    OUTSIDE_HANDSHAKE,
    LATE_STOP,
    STOP,
    HANDSHAKE,
    SUSPEND,
    LATE_SUSPEND,
    RELEASE_AND_HOLD,
    NEEDLESS_STOP,
    OWNED_STOP,
    LATE_HANDSHAKE,
    SWEEP,
    LATE_SWEEP,
    HOLD,
    LATE_HOLD,
    EVALUATE,
    LATE_CALL,
    OWN_HANDSHAKE,
    YOUNG_STOP,
];
