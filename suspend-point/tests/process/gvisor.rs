//! A kernel that, like gVisor's, does not pass the `membarrier` registration on to a forked child.
//!
//! A seccomp filter hands each `membarrier` call to a thread that plays that kernel. The child
//! inherits the filter, and so is answered by the same thread.

use std::sync::mpsc::{self, Receiver};
use std::{io, mem, thread};

use libc::{c_int, seccomp_notif, seccomp_notif_resp};
use suspend_point::World;

use crate::forks::fork;
use crate::{alone, seccomp};

/// Waits for a call, and has it fail with the error that `judge` gives, or else go through.
fn answer(listener: c_int, judge: impl FnOnce(&seccomp_notif) -> Option<c_int>) {
    let receive = libc::_IOWR::<seccomp_notif>(b'!'.into(), 0);
    let send = libc::_IOWR::<seccomp_notif_resp>(b'!'.into(), 1);
    // SAFETY: the struct is all integers, and the kernel wants it zeroed.
    let mut call: seccomp_notif = unsafe { mem::zeroed() };
    // SAFETY: the request writes one such struct.
    let received = unsafe { libc::ioctl(listener, receive, &mut call) };
    assert_eq!(received, 0, "{}", io::Error::last_os_error());
    let (error, flags) = match judge(&call) {
        Some(error) => (-error, 0),
        None => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
    };
    let mut reply = seccomp_notif_resp { id: call.id, val: 0, error, flags };
    // SAFETY: the request reads one such struct.
    assert_eq!(unsafe { libc::ioctl(listener, send, &mut reply) }, 0);
}

/// From here on, a barrier fails unless the thread that asks has registered itself since. Gives the
/// thread ids of the barriers that go through.
fn forget_registrations() -> Option<Receiver<u32>> {
    let (action, flags) = (libc::SECCOMP_RET_USER_NOTIF, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    let listener = seccomp::set_filter(libc::SYS_membarrier, (0, 0), action, flags)?;
    let ((fenced, barriers), mut registered) = (mpsc::channel(), Vec::new());
    let mut judge = move |call: &seccomp_notif| {
        match call.data.args[0] as c_int {
            libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED => registered.push(call.pid),
            libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED => match registered.contains(&call.pid) {
                true => _ = fenced.send(call.pid),
                false => return Some(libc::EPERM),
            },
            _ => {}
        }
        None
    };
    thread::spawn(move || {
        loop {
            answer(listener, &mut judge);
        }
    });
    Some(barriers)
}

#[test]
fn a_forked_child_registers_for_the_barrier_again() {
    alone(|| {
        let Some(barriers) = forget_registrations() else { return };
        let world = World::builder().fenceless_after(Some(0)).build();
        let me = world.attach("me", 0);
        // It goes light in the parent, and the fork's own stop does not ask it.
        me.pulse();
        fork(&me, |_| assert_eq!(world.stop(|all| all.len()), 1));
        assert_eq!(barriers.try_iter().count(), 1, "the child's stop made no barrier");
    });
}
