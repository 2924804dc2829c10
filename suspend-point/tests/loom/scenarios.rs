//! Properties that take more than one operation a side, or more than two threads.

use std::sync::Arc;
use std::time::Duration;

use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use loom::thread::{spawn, yield_now};
use suspend_point::current::Handle;
use suspend_point::{Error, Mode, Thread, current};

use crate::{Data, FOREVER, Runtime, model};

fn running(rt: &Runtime) -> Thread<Data> {
    let thread = rt.attach();
    thread.set_mode(Mode::Cooperative);
    thread
}

#[test]
fn a_parked_thread_runs_between_back_to_back_stops() {
    model(3, || {
        let rt = Runtime::new();
        let thread = running(&rt);
        let id = thread.id();
        let worker = rt.spawn(thread, |rt, me| {
            for _ in 0..2 {
                me.poll();
                rt.mutate(me);
            }
            me.set_mode(Mode::Preemptive);
        });
        let look = || {
            rt.world.stop(|all| {
                let parked = all.iter().all(|(thread, _)| thread.is_parked());
                (parked, all.get_mut(id).unwrap().read())
            })
        };
        let ((parked, before), (_, after)) = (look(), look());
        assert!(!parked || after > before);
        worker.join().unwrap();
    });
}

#[test]
fn a_requester_runs_before_the_next_stop() {
    model(3, || {
        let rt = Runtime::new();
        let worker = rt.spawn(running(&rt), |rt, me| {
            let seen = me.request().stop(|_| rt.heap.read()).unwrap();
            assert_eq!(rt.heap.read(), seen);
            me.set_mode(Mode::Preemptive);
        });
        rt.world.stop(|all| rt.collect(all));
        worker.join().unwrap();
    });
}

#[test]
fn two_requesters_and_a_running_thread_all_finish() {
    model(2, || {
        let rt = Runtime::new();
        let (me, other, third) = (running(&rt), running(&rt), rt.attach());
        let other = rt.spawn(other, |rt, me| {
            me.request().stop(|all| rt.collect(all)).unwrap();
            me.set_mode(Mode::Preemptive);
        });
        let third = rt.spawn(third, |rt, me| rt.mutate(&me.cooperative()));
        me.request().stop(|all| rt.collect(all)).unwrap();
        me.set_mode(Mode::Preemptive);
        let _attached = (other.join().unwrap(), third.join().unwrap());
        assert_eq!(rt.heap.read(), 2);
    });
}

#[test]
fn a_requester_that_gives_up_does_not_strand_the_queue() {
    model(2, || {
        let rt = Runtime::new();
        let (impatient, patient) = (rt.clone(), rt.clone());
        let impatient =
            spawn(move || _ = impatient.world.request().timeout(Duration::ZERO).stop(|_| {}));
        let patient = spawn(move || patient.world.stop(|all| patient.collect(all)));
        rt.world.stop(|all| rt.collect(all));
        impatient.join().unwrap();
        patient.join().unwrap();
        assert_eq!(rt.heap.read(), 2);
    });
}

#[test]
fn a_thread_wanted_by_a_stop_and_a_suspension_leaves_only_after_both() {
    model(2, || {
        let rt = Runtime::new();
        let worker = rt.spawn(running(&rt), |rt, me| {
            me.poll();
            rt.mutate(me);
            me.set_mode(Mode::Preemptive);
        });
        let shared = rt.clone();
        let collector = spawn(move || shared.world.stop(|all| shared.collect(all)));
        let paused = rt.world.suspend_for_debugger(FOREVER).unwrap();
        rt.code.write();
        drop(paused);
        collector.join().unwrap();
        worker.join().unwrap();
    });
}

#[test]
fn a_stop_from_a_region_completes_and_then_the_pending_suspension() {
    model(3, || {
        let rt = Runtime::new();
        let thread = running(&rt);
        thread.enter_no_suspend();
        let worker = rt.spawn(thread, |rt, me| {
            me.request()
                .stop(|all| {
                    me.blocking(|| {});
                    me.poll();
                    rt.collect(all);
                })
                .unwrap();
            me.leave_no_suspend();
            me.poll();
            me.set_mode(Mode::Preemptive);
        });
        let paused = rt.world.suspend_for_debugger(FOREVER).unwrap();
        assert_eq!(rt.heap.read(), 1);
        drop(paused);
        worker.join().unwrap();
    });
}

#[test]
fn a_thread_that_a_stop_parks_in_a_region_is_not_suspended() {
    model(3, || {
        let rt = Runtime::new();
        let thread = running(&rt);
        thread.enter_no_suspend();
        let worker = rt.spawn(thread, |_, me| {
            me.poll();
            me.set_mode(Mode::Preemptive);
        });
        rt.world.stop(|_| assert!(rt.world.suspend_for_debugger(Duration::ZERO).is_err()));
        worker.join().unwrap();
    });
}

#[test]
fn a_stop_never_gets_a_state_that_its_thread_is_using() {
    model(3, || {
        let rt = Runtime::new();
        let worker = rt.spawn(running(&rt), |rt, me| {
            me.with_state(|state| {
                me.poll();
                drop(me.no_suspend());
                assert_eq!((state.read(), rt.heap.read()), (0, 0));
            });
            me.set_mode(Mode::Preemptive);
        });
        let _paused = rt.world.suspend_for_debugger(Duration::ZERO);
        rt.world.stop(|all| rt.collect(all));
        worker.join().unwrap();
    });
}

#[test]
fn the_debugger_never_parks_a_thread_that_has_the_turn() {
    model(3, || {
        let rt = Runtime::new();
        let worker = rt.spawn(running(&rt), |_, me| {
            me.request().stop(|_| me.poll()).unwrap();
            me.set_mode(Mode::Preemptive);
        });
        let paused = rt.world.suspend_for_debugger(FOREVER).unwrap();
        rt.world.stop(|all| rt.collect(all));
        drop(paused);
        worker.join().unwrap();
    });
}

#[test]
fn stops_and_handshakes_inside_a_suspension_leave_the_thread_held() {
    model(3, || {
        let rt = Runtime::new();
        let thread = rt.attach();
        let id = thread.id();
        let worker = rt.spawn(thread, |rt, me| rt.mutate(&me.cooperative()));
        let paused = rt.world.suspend_for_debugger(FOREVER).unwrap();
        rt.world.stop(|all| rt.collect(all));
        rt.world.request().handshake(id, |state| state.write()).unwrap();
        rt.code.write();
        drop(paused);
        worker.join().unwrap();
    });
}

#[test]
fn the_poll_that_a_debugger_releases_returns_the_bit_and_may_collect() {
    model(3, || {
        let rt = Runtime::new();
        let thread = running(&rt);
        let remote = thread.remote().clone();
        let worker = rt.spawn(thread, |rt, me| {
            while me.poll() == 0 {
                yield_now();
            }
            me.request().stop(|all| rt.collect(all)).unwrap();
            me.set_mode(Mode::Preemptive);
        });
        let paused = rt.world.suspend_for_debugger(FOREVER).unwrap();
        remote.interrupt(1);
        paused.release(remote.id()).unwrap();
        worker.join().unwrap();
        assert_eq!(rt.heap.read(), 1);
    });
}

#[test]
fn a_late_hold_leaves_the_thread_released() {
    model(3, || {
        let rt = Runtime::new();
        let thread = rt.attach();
        let id = thread.id();
        let paused = rt.world.suspend_for_debugger(FOREVER).unwrap();
        paused.release(id).unwrap();
        let worker = rt.spawn(thread, |rt, me| rt.mutate(&me.cooperative()));
        if paused.hold(id, Duration::ZERO).is_ok() {
            rt.code.write();
            paused.release(id).unwrap();
        }
        worker.join().unwrap();
    });
}

#[test]
fn a_thread_that_sees_an_interrupt_sees_the_writes_before_it() {
    let readers: [fn(&Thread<Data>) -> u32; 2] = [|me| me.poll(), |me| me.take_interrupts(1)];
    for read in readers {
        model(3, move || {
            let rt = Runtime::new();
            let thread = rt.attach();
            let remote = thread.remote().clone();
            let worker = rt.spawn(thread, move |rt, me| {
                if read(me) == 1 {
                    assert_eq!(rt.heap.read(), 1);
                }
            });
            rt.heap.write();
            remote.interrupt(1);
            worker.join().unwrap();
        });
    }
}

#[test]
fn an_interrupt_survives_parking_and_resuming() {
    model(2, || {
        let rt = Runtime::new();
        let thread = running(&rt);
        let remote = thread.remote().clone();
        let worker = rt.spawn(thread, |_, me| {
            me.poll();
            me.set_mode(Mode::Preemptive);
        });
        let interrupter = spawn(move || remote.interrupt(4));
        rt.world.stop(|_| {});
        interrupter.join().unwrap();
        assert_eq!(worker.join().unwrap().poll(), 4);
    });
}

#[test]
fn every_waiter_wakes_whether_the_collection_ends_before_or_after_it_waits() {
    model(2, || {
        let rt = Runtime::new();
        let ticket = rt.world.ticket();
        let waiters = [running(&rt), rt.attach()].map(|thread| {
            rt.spawn(thread, move |rt, me| {
                me.request().wait_for_collection(ticket).unwrap();
                assert_eq!(rt.heap.read(), 1);
                me.set_mode(Mode::Preemptive);
            })
        });
        let mut token = rt.world.stop_owned();
        rt.collect(&mut token.stopped());
        token.mark_collection();
        drop(token);
        let _attached = waiters.map(|waiter| waiter.join().unwrap());
    });
}

#[test]
fn closing_wakes_a_waiter_that_other_stops_do_not() {
    model(3, || {
        let rt = Runtime::new();
        let thread = rt.attach();
        let (id, ticket) = (thread.id(), rt.world.ticket());
        let waiter = rt.spawn(thread, move |_, me| {
            assert!(matches!(me.request().wait_for_collection(ticket), Err(Error::Closed)));
        });
        rt.world.stop(|_| {});
        rt.world.request().handshake(id, |_| {}).unwrap();
        rt.world.close();
        waiter.join().unwrap();
    });
}

#[test]
fn a_waiter_whose_collection_has_ended_is_not_stalled_by_the_next_stop() {
    model(2, || {
        let rt = Runtime::new();
        let (thread, ticket) = (rt.attach(), rt.world.ticket());
        let id = thread.id();
        let waiter =
            rt.spawn(thread, move |_, me| me.request().wait_for_collection(ticket).unwrap());
        rt.world.stop(|all| all.mark_collection());
        rt.world.stop(|_| assert!(!rt.world.is_stalled(id)));
        waiter.join().unwrap();
    });
}

#[test]
fn no_stop_misses_a_state_that_a_cooperative_thread_attaches() {
    model(3, || {
        let rt = Runtime::new();
        let parent = rt.spawn(running(&rt), |rt, me| {
            let (before, child) = (rt.heap.read(), rt.attach());
            me.set_mode(Mode::Preemptive);
            let running = child.cooperative();
            assert_eq!(running.with_state(|state| state.read()), rt.heap.read() - before);
        });
        rt.world.stop(|all| rt.collect(all));
        parent.join().unwrap();
    });
}

#[test]
fn a_cooperative_thread_can_drop_another_handle_whenever_a_stop_comes() {
    model(3, || {
        let rt = Runtime::new();
        let child = rt.attach();
        let parent = rt.spawn(running(&rt), |_, me| {
            child.detach().write();
            me.set_mode(Mode::Preemptive);
        });
        rt.world.stop(|all| rt.collect(all));
        parent.join().unwrap();
    });
}

#[test]
fn of_two_holds_of_one_thread_neither_returns_before_it_is_held() {
    model(2, || {
        let rt = Runtime::new();
        let thread = rt.attach();
        let id = thread.id();
        let paused = Arc::new(rt.world.suspend_for_debugger(FOREVER).unwrap());
        paused.release(id).unwrap();
        thread.set_mode(Mode::Cooperative);
        let worker = rt.spawn(thread, |rt, me| {
            rt.mutate(me);
            me.set_mode(Mode::Preemptive);
        });
        let impatient = paused.clone();
        let impatient = spawn(move || _ = impatient.hold(id, Duration::ZERO));
        paused.hold(id, FOREVER).unwrap();
        rt.code.write();
        impatient.join().unwrap();
        worker.join().unwrap();
    });
}

#[test]
fn a_token_can_resume_on_another_thread() {
    model(2, || {
        let rt = Runtime::new();
        let worker = rt.spawn(rt.attach(), |rt, me| rt.mutate(&me.cooperative()));
        let (mut token, shared) = (rt.world.stop_owned(), rt.clone());
        spawn(move || shared.collect(&mut token.stopped())).join().unwrap();
        worker.join().unwrap();
    });
}

#[test]
fn a_thread_gets_its_state_back_whole_from_a_token_that_it_gave_away() {
    model(2, || {
        let rt = Runtime::new();
        let me = running(&rt);
        let (mut token, shared) = (me.request().stop_owned().unwrap(), rt.clone());
        let collector = spawn(move || shared.collect(&mut token.stopped()));
        while me.enter(current::pause) == Some(current::Pause::Own) {
            yield_now();
        }
        rt.mutate(&me);
        collector.join().unwrap();
    });
}

#[test]
fn the_debugger_never_parks_a_thread_that_has_a_token() {
    model(2, || {
        let rt = Runtime::new();
        let worker = rt.spawn(running(&rt), |_, me| {
            let token = me.request().stop_owned().unwrap();
            yield_now();
            me.poll();
            drop(token);
            me.set_mode(Mode::Preemptive);
        });
        let paused = rt.world.suspend_for_debugger(FOREVER).unwrap();
        rt.world.stop(|all| rt.collect(all));
        drop(paused);
        worker.join().unwrap();
    });
}

#[test]
fn a_stalled_thread_has_published_its_writes_and_stays_stalled() {
    model(3, || {
        let rt = Runtime::new();
        let (me, thread) = (rt.attach(), rt.attach());
        let (id, passed) = (thread.id(), Arc::new(AtomicBool::new(false)));
        let paused = rt.world.suspend_for_debugger(FOREVER).unwrap();
        let flag = passed.clone();
        let worker = rt.spawn(thread, move |rt, me| {
            rt.heap.write();
            drop(me.no_suspend());
            flag.store(true, Relaxed);
        });
        if Handle::from(&me).is_stalled(id) {
            assert_eq!(rt.heap.read(), 1);
        }
        assert!(!passed.load(Relaxed));
        drop(paused);
        worker.join().unwrap();
    });
}
