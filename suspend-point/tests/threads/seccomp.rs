//! Changes what a system call does, for the calling thread and those that it starts.

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};

/// Answers this thread's uses of a system call with `action`. User-mode emulators have no seccomp.
pub fn forbid(call: libc::c_long, action: u32) -> bool {
    forbid_if(call, (0, 0), action)
}

/// The same, for the uses whose second argument is `value` under `mask`.
pub fn forbid_if(call: libc::c_long, argument: (u32, u32), action: u32) -> bool {
    set_filter(call, argument, action, 0).is_some()
}

/// The same, with the flags and the result of `seccomp(2)`.
pub fn set_filter(
    call: libc::c_long,
    (mask, value): (u32, u32),
    action: u32,
    flags: libc::c_ulong,
) -> Option<libc::c_int> {
    let second_argument = std::mem::offset_of!(libc::seccomp_data, args) + size_of::<u64>();
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 4, call as u32),
        step(BPF_LD | BPF_W | BPF_ABS, 0, second_argument as u32),
        step(BPF_ALU | BPF_AND | BPF_K, 0, mask),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, value),
        step(BPF_RET | BPF_K, 0, action),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let (on, unused): (libc::c_ulong, libc::c_ulong) = (1, 0);
    // SAFETY: the program outlives the call, which copies it.
    let result = unsafe {
        match libc::prctl(libc::PR_SET_NO_NEW_PRIVS, on, unused, unused, unused) {
            0 => libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program),
            _ => -1,
        }
    };
    if result < 0 {
        let error = std::io::Error::last_os_error();
        crate::support::skipped(format_args!("no seccomp here ({error})"));
    }
    (result >= 0).then_some(result as libc::c_int)
}
