//! `runtime-demo run`, as its users meet it.

#[path = "../support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod blame;
mod compiler;
mod endings;
mod exhaustion;
mod generations;
mod input;
mod pauses;
mod recompilation;
mod stops;
mod threads;
mod tiering;
mod tour;
mod unread;

use support::Finished;

const TIERS: [&str; 3] = ["interpreter", "jit", "tiered"];

/// Runs `guest/run/NAME.java` in one tier.
fn run(tier: &str, options: &[&str], name: &str, arguments: &[&str]) -> Finished {
    let file = support::guest(&format!("run/{name}.java"));
    let mut command = support::demo();
    command.args(["run", "--tier", tier]).args(options).arg(file).arg("--").args(arguments);
    support::output(&mut command)
}

impl Finished {
    /// The status, standard output and standard error, to compare at once.
    fn all(&self) -> (Option<i32>, &str, &str) {
        (self.status, &self.out, &self.err)
    }

    /// A count that `--stats` printed.
    fn stat(&self, name: &str) -> u64 {
        let rest = self.err.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
        let count = rest.and_then(|rest| rest.split_whitespace().next()?.parse().ok());
        count.unwrap_or_else(|| panic!("no count of {name} in:\n{}", self.err))
    }
}
