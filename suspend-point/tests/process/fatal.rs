//! Mistakes that end a process, or a forked child, with a message in place of a hang or a corruption.

use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::panic::{self, AssertUnwindSafe};
use std::thread;

use suspend_point::World;

use crate::alone;
use crate::support::*;

/// Runs `f` in the child of a plain fork. Returns what it printed, and whether it came to its end.
fn in_child(f: impl FnOnce()) -> (String, bool) {
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    // SAFETY: the child uses only the world under test and the allocator, and then exits.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: these have no preconditions.
        unsafe {
            libc::alarm(LONG.as_secs() as u32 / 2);
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            libc::dup2(theirs.as_raw_fd(), libc::STDERR_FILENO);
        }
        // The harness would capture the usual hook's output.
        panic::set_hook(Box::new(|panic| {
            _ = io::Write::write_all(&mut io::stderr(), panic.to_string().as_bytes())
        }));
        let is_ok = panic::catch_unwind(AssertUnwindSafe(f)).is_ok();
        // SAFETY: as above.
        unsafe { libc::_exit(i32::from(!is_ok)) }
    }
    drop(theirs);
    let (mut text, mut status) = (String::new(), -1);
    ours.read_to_string(&mut text).unwrap();
    // SAFETY: the pointer is to a local.
    unsafe { libc::waitpid(child, &mut status, 0) };
    (text, status == 0)
}

#[track_caller]
fn fails_with(parts: &[&str], f: impl FnOnce()) {
    let (text, has_ended) = in_child(f);
    assert!(!has_ended && parts.iter().all(|part| text.contains(part)), "the child said {text:?}");
}

const REMEDY: &str = "Request::fork";

#[test]
fn after_a_plain_fork_a_request_for_a_lost_thread_panics() {
    alone(|| {
        let world = &World::<u64>::new();
        let ((entered, has_entered), (leave, may_leave)) =
            (std::sync::mpsc::channel(), std::sync::mpsc::channel::<()>());
        thread::scope(|scope| {
            scope.spawn(move || {
                world.run("lost", 0, |me| (entered.send(me.remote().id()), may_leave.recv()))
            });
            let id = has_entered.recv().unwrap();
            let parts = &[REMEDY, "(\"lost\")", file!()];
            fails_with(parts, || world.run("main", 0, |me| me.stop(|_| {})));
            fails_with(parts, || _ = world.request().handshake(id, |_| {}));
            fails_with(parts, || _ = world.request().hold(id));
            drop(leave);
        });
    });
}

#[test]
fn after_a_plain_fork_a_wait_for_a_lost_request_panics() {
    alone(|| {
        let world = &World::<u64>::new();
        let me = running(world, "me");
        let parts = &[REMEDY, file!()];
        thread::scope(|scope| {
            scope.spawn(|| world.stop(|_| {}));
            until(|| is_armed(&me));
            // The requester has let go of the lock by the time that this has had it.
            world.threads();
            fails_with(parts, || _ = me.poll());
            fails_with(parts, || me.run(|me| me.blocking(|| {})));
            fails_with(parts, || _ = me.request().stop(|_| {}));
            me.poll();
        });
        let id = me.id();
        me.blocking(|| {
            let hold = thread::scope(|scope| scope.spawn(|| world.request().hold(id)).join());
            fails_with(parts, || me.pulse());
            drop(hold);
        });
    });
}

#[test]
fn after_a_plain_fork_a_world_that_nobody_else_was_using_works() {
    alone(|| {
        let world = &World::<u64>::new();
        let _idle = world.attach("idle", 0);
        world.run("main", 0, |me| {
            assert_eq!(in_child(|| assert_eq!(me.stop(|all| all.len()), 2)), (String::new(), true));
        });
    });
}

#[test]
fn a_parked_thread_cannot_reach_its_state_from_its_report() {
    alone(|| {
        fails_with(&["`on_late` hook"], || {
            let world =
                World::builder().on_late(SHORT, |_| _ = suspend_point::current::poll()).build();
            world.run("main", 0, |me| {
                let id = me.remote().id();
                let _hold = me.request().hold(id);
                me.poll();
            });
        });
    });
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod fibers {
    use corosensei::Coroutine;

    use super::*;

    #[test]
    fn a_handle_cannot_go_while_a_suspended_fiber_uses_it() {
        alone(|| {
            fails_with(&["suspended fiber was still using it"], || {
                let mut fiber = Coroutine::<(), (), ()>::new(|yielder, ()| {
                    suspend_point::current::blocking(|| yielder.suspend(()));
                });
                World::new().run("main", 0, |me| me.enter(|_| fiber.resume(())));
                std::mem::forget(fiber);
            });
        });
    }

    #[test]
    fn two_fibers_cannot_have_one_state() {
        let resumed_during = |meanwhile: fn(&mut suspend_point::Mutator<u64>, &mut dyn FnMut())| {
            fails_with(&["another fiber was using the same thread's state"], || {
                let world = World::new();
                let theirs = world.clone();
                let mut fiber = Coroutine::<(), (), ()>::new(move |yielder, ()| {
                    theirs.with_mutator(|me| me.enter(|_| yielder.suspend(())));
                });
                world.run("main", 0, |me| {
                    me.enter(|_| fiber.resume(()));
                    meanwhile(me, &mut || _ = fiber.resume(()));
                });
            });
        };
        alone(|| {
            resumed_during(|_, resume| resume());
            resumed_during(|me, resume| me.stop(|_| resume()));
        });
    }
}
