//! What a hold or a suspension must wait for, and what it need not.

use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use loom::thread::spawn;
use suspend_point::{Error, Mode};

use crate::{FOREVER, Runtime, model};

#[test]
fn a_suspension_waits_for_a_preemptive_requesters_stop() {
    model(2, || {
        let rt = Runtime::new();
        let worker =
            rt.spawn(rt.attach(), |rt, me| me.request().stop(|_| rt.run_code(me)).unwrap());
        let paused = rt.world.suspend_for_debugger(FOREVER).unwrap();
        rt.code.write();
        drop(paused);
        worker.join().unwrap();
    });
}

#[test]
fn a_suspension_waits_for_a_thread_that_blocks_with_a_token() {
    model(3, || {
        let rt = Runtime::new();
        let (me, shared) = (rt.attach(), rt.clone());
        let running = me.cooperative();
        let token = running.request().stop_owned().unwrap();
        let debugger = spawn(move || {
            let _paused = shared.world.suspend_for_debugger(FOREVER).unwrap();
            shared.code.write();
        });
        running.blocking(|| {});
        rt.run_code(&running);
        drop((token, running));
        debugger.join().unwrap();
    });
}

#[test]
fn a_suspension_stops_waiting_for_a_thread_that_becomes_a_service() {
    model(3, || {
        let rt = Runtime::new();
        let (me, shared) = (rt.attach(), rt.clone());
        me.set_mode(Mode::Cooperative);
        let debugger = spawn(move || drop(shared.world.suspend_for_debugger(FOREVER).unwrap()));
        me.mark_service();
        debugger.join().unwrap();
    });
}

#[test]
fn a_thread_whose_call_is_withdrawn_stays_held() {
    model(2, || {
        let rt = Runtime::new();
        let thread = rt.attach();
        let id = thread.id();
        thread.set_mode(Mode::Cooperative);
        let worker = rt.spawn(thread, |rt, me| {
            me.poll();
            rt.run_code(me);
            me.set_mode(Mode::Preemptive);
        });
        let hold = rt.world.request().hold(id).unwrap();
        let result = rt.world.request().timeout(Duration::ZERO).lifting(&hold).run_on(id, |_| {});
        assert!(!matches!(result, Err(Error::Held(_))));
        // However the call has ended, the thread has not left its poll.
        rt.frames_of(id).write();
        drop(hold);
        worker.join().unwrap();
    });
}

#[test]
fn a_pass_does_not_let_in_a_task_that_is_held() {
    model(2, || {
        let rt = Runtime::new();
        let (thread, shared) = (rt.attach(), Arc::clone(&rt));
        let id = thread.id();
        let mut task = Box::pin(thread.drive(async move { shared.code.read() }));
        let mut poll = move || task.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert!(rt.world.stop(|_| poll()).is_pending());
        let hold = rt.world.request().hold(id).unwrap();
        let worker = spawn(move || poll().is_pending().then_some(poll));
        rt.world.stop(|_| {});
        let mut poll = worker.join().unwrap().expect("the task ran");
        drop(hold);
        assert!(poll().is_ready());
    });
}
