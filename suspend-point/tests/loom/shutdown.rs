//! A shutdown, against every way in which a thread can be on its way to its final park.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::Release};
use std::task::{Context, Waker};

use loom::thread::{spawn, yield_now};
use suspend_point::{Error, INTERRUPT_MASK, Mode};
use suspend_point_sleep::{Futex, Sleepers};

use crate::operations::*;
use crate::{FOREVER, Runtime, model};

/// Loom takes a thread that never ends for a deadlock. So once the model has seen the final park, it frees the thread
/// behind the world's back.
///
/// # Safety
///
/// The thread's node is alive.
unsafe fn free(poll_word: *const u32) {
    // SAFETY: the caller's promise. In a model too, that is the address of the futex.
    let futex = unsafe { &*poll_word.cast::<Futex>() };
    futex.word.fetch_and(INTERRUPT_MASK, Release);
    drop(futex.wake(Sleepers::All));
}

fn shut_down_during((name, mode, operation): Racer, collects: bool) {
    println!("against {name}");
    model(2, move || {
        let rt = Runtime::new();
        let (me, daemon) = (rt.attach(), rt.attach());
        let (id, remote, poll_word) = (me.id(), daemon.remote().clone(), daemon.poll_word());
        // Not loom's, so that it orders nothing and adds no schedules.
        let has_ended = Arc::new(AtomicBool::new(false));
        let (shared, ending) = (rt.clone(), has_ended.clone());
        daemon.set_mode(mode);
        let daemon = spawn(move || {
            let mut slot = Some(daemon);
            operation(&shared, &mut slot, id);
            slot.as_ref().map(|me| me.set_mode(Mode::Preemptive));
            ending.store(true, Relaxed);
            slot
        });
        me.request().shut_down().unwrap();
        rt.code.write();
        if collects {
            me.request().stop(|all| rt.collect(all)).unwrap();
        }
        while !remote.is_parked() && !has_ended.load(Relaxed) {
            yield_now();
        }
        rt.code.write();
        // SAFETY: `remote` keeps the node.
        unsafe { free(poll_word) };
        daemon.join().unwrap();
    });
}

#[test]
fn a_running_thread_ends_or_parks_for_good() {
    let regions = [PREEMPTIVE_REGION, REGION_AFTER_RUNNING, COOPERATIVE_REGION];
    [POLL, ENTER, BLOCK, FRONT_DOOR, DETACH]
        .into_iter()
        .chain(regions)
        .for_each(|it| shut_down_during(it, false));
}

#[test]
fn the_last_collection_waits_for_no_daemons_turn_and_frees_none() {
    [POLL, ENTER, STOP, OWNED_STOP, HANDSHAKE, SWEEP]
        .into_iter()
        .for_each(|it| shut_down_during(it, true));
}

#[test]
fn a_callback_is_refused_and_a_task_is_not_run_once_a_shutdown_has_returned() {
    model(3, || {
        let rt = Runtime::new();
        let callback = rt.spawn(rt.attach(), |rt, me| {
            let entry = me.try_run(|me| (me.poll(), me.blocking(|| {}), rt.code.read()));
            assert!(matches!(entry, Ok(_) | Err(Error::Closed)));
        });
        rt.world.request().timeout(FOREVER).shut_down().unwrap();
        rt.code.write();
        assert_eq!(callback.join().unwrap().mode(), Mode::Preemptive);
    });
    model(3, || {
        let rt = Runtime::new();
        let (thread, shared) = (rt.attach(), rt.clone());
        let worker = spawn(move || {
            let task = pin!(thread.drive(async { shared.code.read() }));
            _ = task.poll(&mut Context::from_waker(Waker::noop()));
        });
        rt.world.request().shut_down().unwrap();
        rt.code.write();
        worker.join().unwrap();
    });
}
