//! Every thread's stack as text, with the deadlocks among them.

use std::fmt;
use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use signal_hook::consts::SIGQUIT;
use signal_hook::iterator::Signals;

use super::{Report, survey};
use crate::runtime::Vm;
use crate::tools::messages;

/// The most frames of each thread in the answer to SIGQUIT.
const DEEPEST: usize = 1024;

/// Shows a [survey](super::survey).
pub struct Dump<'a>(pub &'a [Report]);

impl Dump<'_> {
    /// The cycles of threads that each wait for the next. One that only waits for a cycle is in none.
    fn deadlocks(&self) -> Vec<Vec<&Report>> {
        let mut unvisited: FxHashMap<_, _> = self.0.iter().map(|it| (it.thread.id, it)).collect();
        let mut cycles = Vec::new();
        for start in self.0 {
            let (mut path, mut next) = (Vec::<&Report>::new(), Some(start.thread.id));
            while let Some(report) = next.and_then(|id| unvisited.remove(&id)) {
                path.push(report);
                next = report.state.awaited().map(|other| other.id);
            }
            let entry = path.iter().position(|report| Some(report.thread.id) == next);
            cycles.extend(entry.map(|entry| path.split_off(entry)));
        }
        cycles
    }
}

impl fmt::Display for Dump<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for report in self.0 {
            writeln!(f, "{} ({})", report.thread, report.status())?;
            report.holds.iter().try_for_each(|monitor| writeln!(f, "    holds {monitor}"))?;
            for (index, frame) in report.frames.iter().enumerate() {
                writeln!(f, "    #{index:<2} {frame}")?;
            }
            if report.depth > report.frames.len() {
                writeln!(f, "    ({} more)", report.depth - report.frames.len())?;
            }
            writeln!(f)?;
        }
        for (index, cycle) in self.deadlocks().iter().enumerate() {
            writeln!(f, "{}", if index == 0 { "Deadlock" } else { "" })?;
            cycle.iter().try_for_each(|it| writeln!(f, "    {} is {}", it.thread, it.state))?;
        }
        Ok(())
    }
}

/// Makes SIGQUIT print a dump on standard error, for as long as the program runs. It goes on.
pub fn dump_on_quit(vm: &Arc<Vm>) -> io::Result<()> {
    let (mut signals, vm) = (Signals::new([SIGQUIT])?, Arc::downgrade(vm));
    let answer = move || {
        let running = |_| vm.upgrade().filter(|vm| vm.threads.status().is_none());
        for vm in signals.forever().map_while(running) {
            messages::offer(Dump(&survey(&vm, "thread dump", DEEPEST)).to_string());
        }
    };
    std::thread::Builder::new().name("thread dumps".into()).spawn(answer).map(drop)
}
