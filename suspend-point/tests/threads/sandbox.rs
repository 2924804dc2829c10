//! A sandbox that forbids `membarrier`. A seccomp filter binds only the thread that sets it.

use suspend_point::World;

use crate::seccomp::forbid;
use crate::support::*;

#[test]
fn the_default_world_lives_where_membarrier_kills_the_process() {
    watched(|| {
        if forbid(libc::SYS_membarrier, libc::SECCOMP_RET_KILL_PROCESS) {
            let world = World::new();
            let worker = Worker::start(&world, "worker");
            let paused = world.suspend_for_debugger(LONG).unwrap();
            assert_eq!(world.stop(|all| all.len()), 1);
            drop(paused);
            worker.finish();
        }
    });
}

#[test]
fn a_refused_membarrier_is_reported_and_stops_nobody() {
    watched(|| {
        let early = World::builder().asymmetric_barrier();
        if forbid(libc::SYS_membarrier, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32) {
            let error = World::<u64>::builder().asymmetric_barrier().unwrap_err();
            assert_eq!(error.raw_os_error(), Some(libc::EPERM));
            if let Ok(builder) = early {
                let me = builder.build().attach("me", 0);
                panics_with("barrier failed", || me.world().stop(|_| {}));
                assert!(!is_armed(&me));
            }
        }
    });
}
