//! A sandbox that forbids `membarrier`. A seccomp filter binds only the thread that sets it.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use suspend_point::World;

use crate::support::*;

/// Answers this thread's uses of a system call with `action`. User-mode emulators have no seccomp.
pub fn forbid(call: libc::c_long, action: u32) -> bool {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, call as u32),
        step(BPF_RET | BPF_K, 0, action),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let (on, unused): (libc::c_ulong, libc::c_ulong) = (1, 0);
    // SAFETY: the program outlives the call, which copies it.
    let set = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, unused, unused, unused) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) == 0
    };
    if !set {
        eprintln!("skipped: no seccomp here ({})", std::io::Error::last_os_error());
    }
    set
}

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
