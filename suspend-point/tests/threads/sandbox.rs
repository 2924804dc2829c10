//! A sandbox that forbids `membarrier`. A seccomp filter binds only the thread that sets it.

use suspend_point::{Thread, World};

use crate::seccomp::forbid;
use crate::support::*;

const REFUSE: u32 = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;

/// A blocked thread that has changed mode often enough to go light by default, if it can.
fn veteran(world: &World<u64>) -> Thread<u64> {
    let thread = world.attach("veteran", 0);
    (0..20_000).for_each(|_| thread.pulse());
    thread
}

fn make_every_request(world: &World<u64>) {
    world.stop(|_| {});
    world.request().handshake(veteran(world).remote(), |_| {}).unwrap();
    let _blocked = veteran(world);
    world.request().handshake_each(|_, _| {}).unwrap();
    let _blocked = veteran(world);
    drop(world.suspend_for_debugger(LONG).unwrap());
    let _blocked = veteran(world);
    assert_eq!(world.stop(|all| all.len()), 3);
}

#[test]
fn every_request_gets_past_a_blocked_thread_that_is_light() {
    watched(|| make_every_request(&World::new()));
}

#[test]
fn the_default_world_works_where_membarrier_is_refused() {
    watched(|| {
        // The sandbox comes after the process has registered.
        let world = World::new();
        drop(veteran(&world));
        if forbid(libc::SYS_membarrier, REFUSE) {
            make_every_request(&world);
        }
    });
}

#[test]
fn a_world_that_always_fences_lives_where_membarrier_kills_the_process() {
    watched(|| {
        if forbid(libc::SYS_membarrier, libc::SECCOMP_RET_KILL_PROCESS) {
            make_every_request(&World::builder().fenceless_after(None).build());
        }
    });
}

#[test]
fn a_request_makes_one_barrier_for_a_light_thread_and_the_next_makes_none() {
    watched(|| {
        let world = World::new();
        let _blocked = veteran(&world);
        world.stop(|_| {});
        if forbid(libc::SYS_membarrier, libc::SECCOMP_RET_KILL_PROCESS) {
            assert_eq!(world.stop(|all| all.len()), 1);
        }
    });
}

#[test]
fn a_refusal_that_comes_after_a_thread_went_light_stops_nobody_and_names_the_way_out() {
    watched(|| {
        // SAFETY: the query takes three integers.
        let commands = unsafe { libc::syscall(libc::SYS_membarrier, 0, 0, 0) };
        if commands < 0 || commands as i32 & libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED == 0 {
            return skipped("no membarrier here");
        }
        let me = veteran(&World::new());
        if forbid(libc::SYS_membarrier, REFUSE) {
            panics_with("fenceless_after(None)", || me.world().stop(|_| unreachable!()));
            assert!(!is_armed(&me));
        }
    });
}
