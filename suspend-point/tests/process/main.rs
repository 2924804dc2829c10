//! Forks and exits. Each test runs alone, in a process of its own: a forked child must not inherit
//! another test's locks.
#![cfg(not(loom))]

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod children;
mod exits;
#[cfg(unix)]
mod fatal;
#[cfg(unix)]
mod forks;
#[cfg(target_os = "linux")]
mod gvisor;
#[cfg(windows)]
mod loader_lock;
mod panics;
#[cfg(target_os = "linux")]
#[allow(dead_code, reason = "these tests use only a part")]
#[path = "../threads/seccomp.rs"]
mod seccomp;
#[allow(dead_code, reason = "these tests use only a part")]
#[path = "../threads/support.rs"]
mod support;

use std::process::Stdio;
use std::sync::mpsc;
use std::{env, io, thread};

/// Runs the calling test again in a new process, where this runs `test`.
///
/// The watchdog is out here, since a process can hang on its way out, too late to report it.
fn alone(test: impl FnOnce()) {
    alone_with(&[], test);
}

/// The same, with these variables in its environment.
fn alone_with(variables: &[(&str, &str)], test: impl FnOnce()) {
    const IS_ALONE: &str = "SUSPEND_POINT_TEST_IS_ALONE";
    if env::var_os(IS_ALONE).is_some() {
        return test();
    }
    let mut child = support::this_test();
    child.env(IS_ALONE, "1");
    let mut child = child.envs(variables.iter().copied()).stdout(Stdio::piped()).spawn().unwrap();
    let (stdout, (send, closed)) = (child.stdout.take().unwrap(), mpsc::channel());
    thread::spawn(move || _ = send.send(io::read_to_string(stdout)));
    let Ok(output) = closed.recv_timeout(support::LONG) else {
        child.kill().and_then(|()| child.wait()).unwrap();
        panic!("the test's process hung");
    };
    assert!(child.wait().unwrap().success(), "{}", output.unwrap());
}
