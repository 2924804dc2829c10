//! Named stacks, and the flame graph of them.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::time::Duration;

use inferno::flamegraph;

use crate::threads;

#[derive(PartialEq, Eq, Hash)]
pub struct Stack {
    pub thread: usize,
    /// Innermost first.
    pub addresses: Vec<usize>,
    pub is_whole: bool,
}

/// Where the time went.
#[derive(Debug)]
pub struct Report {
    /// Each stack is its thread's name and then its functions, outermost first. `[truncated]`
    /// stands for frames that could not be reached.
    pub stacks: BTreeMap<Vec<String>, Duration>,
    /// The time that lost samples would have stood for.
    pub lost: Duration,
}

impl Report {
    pub(crate) fn new(sampled: HashMap<Stack, Duration>, lost: Duration) -> Self {
        let threads = threads::lock().names.clone();
        let (mut known, mut stacks) = (HashMap::new(), BTreeMap::new());
        for (Stack { thread, addresses, is_whole }, time) in sampled {
            let mut frames = vec![threads[thread].clone()];
            frames.extend((!is_whole).then(|| "[truncated]".into()));
            for &address in addresses.iter().rev() {
                frames
                    .extend_from_slice(known.entry(address).or_insert_with(|| functions(address)));
            }
            *stacks.entry(frames).or_default() += time;
        }
        Self { stacks, lost }
    }

    /// The time of the stacks that have a frame whose name contains `text`. `""` gives it all.
    pub fn time_in(&self, text: &str) -> Duration {
        let stacks = self.stacks.iter();
        stacks.filter(|(stack, _)| stack.iter().any(|it| it.contains(text))).map(|it| it.1).sum()
    }

    /// Writes an SVG.
    ///
    /// # Errors
    ///
    /// If there are no samples, or `out` fails.
    pub fn write_flame_graph(&self, out: impl Write) -> io::Result<()> {
        // A semicolon ends a frame, and an array type has one.
        let plain = |name: &String| name.replace(';', ",").replace(char::is_control, " ");
        let line = |(stack, time): (&Vec<String>, &Duration)| {
            format!("{} {}", Vec::from_iter(stack.iter().map(plain)).join(";"), time.as_micros())
        };
        let (lines, mut options) =
            (Vec::from_iter(self.stacks.iter().map(line)), flamegraph::Options::default());
        options.count_name = "µs".into();
        flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)
    }
}

/// The function at an address, and then those that are inlined there.
fn functions(address: usize) -> Vec<String> {
    let mut names = Vec::new();
    // It expects a return address, and looks at the byte before.
    backtrace::resolve(std::ptr::without_provenance_mut(address + 1), |symbol| {
        names.extend(symbol.name().map(|name| format!("{name:#}")));
    });
    names.reverse();
    if names.is_empty() { vec!["[unknown]".into()] } else { names }
}
