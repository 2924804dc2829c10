//! Windows runs thread-local destructors under the loader lock, which every thread needs to start
//! or end. So a foreign thread's handle must not wait there for anything.

use std::sync::{Arc, mpsc};
use std::{process, thread};

use suspend_point::{Mode, ThreadId, World};

use crate::alone;
use crate::support::*;

/// Its count shows whether the world still has it.
type State = Arc<()>;

/// Gives `test` a foreign thread, and a function that has it exit and then starts another thread.
/// Afterwards the thread must be gone, and its state dropped.
fn with_a_foreign_thread(test: fn(&World<State>, ThreadId, &mut dyn FnMut())) {
    alone(|| {
        let (world, state) = (World::new(), State::default());
        let ((attached, ids), (leave, may_leave)) = (mpsc::channel(), mpsc::channel());
        let (its_world, its_state) = (world.clone(), state.clone());
        let mut foreign = Some(thread::spawn(move || {
            let id = its_world.with_current_or_attach("foreign", |_| its_state, |me| me.id());
            attached.send(id).unwrap();
            may_leave.recv().unwrap()
        }));
        let id = ids.recv().unwrap();
        test(&world, id, &mut || {
            leave.send(()).unwrap();
            foreign.take().unwrap().join().unwrap();
            thread::spawn(|| {}).join().unwrap();
        });
        assert!(world.thread(id).is_none());
        assert_eq!(Arc::strong_count(&state), 1, "the state was never dropped");
    });
}

fn outlives(exit: &mut dyn FnMut(), state: &State) {
    let witness = Arc::downgrade(state);
    exit();
    assert_eq!(witness.strong_count(), 2, "the state was dropped while a request had it");
}

#[test]
fn a_foreign_thread_exits_during_a_stop_and_leaves_its_state_to_it() {
    with_a_foreign_thread(|world, id, exit| {
        world.stop(|all| outlives(exit, all.get_mut(id).unwrap()))
    });
}

#[test]
fn a_foreign_thread_exits_during_a_handshake_and_leaves_its_state_to_it() {
    with_a_foreign_thread(|world, id, exit| {
        world.request().handshake(id, |state| outlives(exit, state)).unwrap();
    });
}

#[test]
fn a_foreign_thread_exits_during_a_handshake_with_each_and_leaves_its_state_to_it() {
    with_a_foreign_thread(|world, _, exit| {
        world.request().handshake_each(|_, state| outlives(exit, state)).unwrap();
    });
}

#[test]
fn a_foreign_thread_exits_while_a_stop_waits_for_another() {
    with_a_foreign_thread(|world, _, exit| {
        let slow = world.attach("slow", State::default());
        slow.set_mode(Mode::Cooperative);
        thread::scope(|scope| {
            scope.spawn(|| world.stop(|_| {}));
            until(|| is_armed(&slow));
            exit();
            slow.poll();
        });
    });
}

#[test]
fn a_foreign_thread_exits_while_it_is_held() {
    with_a_foreign_thread(|world, id, exit| {
        let _hold = world.request().hold(id).unwrap();
        exit();
    });
}

#[test]
fn a_foreign_thread_exits_under_a_debugger() {
    with_a_foreign_thread(|world, _, exit| {
        let _paused = world.suspend_for_debugger(LONG).unwrap();
        exit();
    });
}

/// Does for this program what the loader does for each library when the process exits. Wine does
/// not do it for a program.
fn run_tls_callbacks_for_exit() {
    type Callback = unsafe extern "system" fn(module: usize, reason: u32, is_exiting: usize);
    const DLL_PROCESS_DETACH: u32 = 0;
    unsafe extern "C" {
        /// The start of the program's `IMAGE_TLS_DIRECTORY`, whose fourth word is `AddressOfCallBacks`.
        static _tls_used: [*const Option<Callback>; 4];
    }
    // SAFETY: the list ends with a null, and the caller only exits afterwards.
    unsafe {
        let callbacks = (0..).map_while(|at| *_tls_used[3].add(at));
        callbacks.for_each(|callback| callback(0, DLL_PROCESS_DETACH, 1));
    }
}

/// Windows ends the other threads before it runs the destructors, so this stop never ends.
#[test]
fn the_process_exits_during_another_threads_stop() {
    alone(|| {
        let (world, (stopped, is_stopped)) = (World::new(), mpsc::channel());
        world.with_current_or_attach("host", |_| 0, |_| {});
        thread::spawn(move || {
            world.stop(|_| {
                stopped.send(()).unwrap();
                loop {
                    thread::park();
                }
            })
        });
        is_stopped.recv().unwrap();
        run_tls_callbacks_for_exit();
        process::exit(0)
    });
}
