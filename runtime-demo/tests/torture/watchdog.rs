//! Turns a hang into a report of each thread's state.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use runtime_demo::runtime::{Stack, Vm};

/// The frames that are shown of each stack.
const FRAMES: usize = 8;

/// Runs `work`, which uses `vm`. If that takes longer than `patience`, it is left running.
pub fn guard<T: Send + 'static>(
    vm: &Arc<Vm>,
    patience: Duration,
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    match within(patience, work) {
        Ok(result) => result,
        Err(RecvTimeoutError::Disconnected) => Err("a thread panicked".into()),
        Err(RecvTimeoutError::Timeout) => Err(format!("hung for {patience:?}\n{}", report(vm))),
    }
}

fn within<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, RecvTimeoutError> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(work()));
    receiver.recv_timeout(patience)
}

/// Each part has its own time limit, since it may need whatever is stuck.
fn report(vm: &Arc<Vm>) -> String {
    let part = |describe: fn(&Vm) -> String, otherwise: &str| {
        let vm = Arc::clone(vm);
        within(Duration::from_secs(30), move || describe(&vm)).unwrap_or_else(|_| otherwise.into())
    };
    part(threads, "The list of threads is locked.\n")
        + &part(stacks, "The world does not stop, so there are no stacks.\n")
        + &vm.stats.to_string()
}

fn threads(vm: &Vm) -> String {
    let mut text = format!("exit status: {:?}\n", vm.threads.status());
    for context in vm.threads.contexts() {
        let (remote, activity) = (context.remote(), context.activity());
        let parked = if remote.is_parked() { ", parked" } else { "" };
        let guest = context.fiber().map(|it| format!(", running guest thread {}", it.id.0));
        let (name, mode, guest) = (remote.name(), remote.mode(), guest.unwrap_or_default());
        let _ = writeln!(text, "{name}: {mode:?}, {activity:?}{parked}{guest}");
    }
    text
}

fn stacks(vm: &Vm) -> String {
    let describe = |stack: Stack| {
        let lines = stack.frames().take(FRAMES).map(|frame| {
            let tier = if frame.site().is_some() { ", compiled" } else { "" };
            format!("    at {}, line {}{tier}\n", vm.method_name(frame.method), frame.line())
        });
        lines.collect::<String>()
    };
    vm.inspect("watchdog", |_, stopped| {
        let mut text = String::new();
        for fiber in vm.threads.fibers() {
            let mut states = stopped.iter().map(|(_, state)| state);
            let host = states.find(|it| it.context().fiber().is_some_and(|it| it.id == fiber.id));
            let (place, frames) = match host {
                Some(host) => ("mounted", describe(host.stack(vm))),
                None => ("unmounted", fiber.with_saved_stack(vm, describe)),
            };
            let _ =
                write!(text, "guest thread {}: {:?}, {place}\n{frames}", fiber.id.0, fiber.kind);
        }
        text
    })
}
