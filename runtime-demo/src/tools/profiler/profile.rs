//! Counted stacks, and the summary of them that the terminal gets.

use std::cmp::Reverse;
use std::fmt;
use std::time::{Duration, SystemTime};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Mode, Options};

/// The rows in each of the summary's tables.
const TOP: usize = 10;

/// A method, a part of the runtime, a monitor or a thread.
pub struct Function {
    pub name: String,
    /// A method's file, and the first line of its code.
    pub source: Option<(String, u32)>,
    /// The one line of it that this stands for, or zero for them all.
    pub line: u32,
}

/// Samples that were due and are not in the profile, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lost {
    /// The thread blocked the signal, or stayed in the kernel.
    pub thread_slow: u64,
    /// The thread or the profile ended, or the thread ran far on, before it could be seen.
    pub sampler_late: u64,
    /// Code was installed just before the thread's last sample.
    pub new_code: u64,
    /// The thread was blocked, and a stop lasted until it or the profile ended.
    pub world_stopped: u64,
    pub queue_full: u64,
    /// The sample named a method that its epoch lacks, which the load barrier rules out.
    pub unknown_method: u64,
}

impl Lost {
    fn causes(self) -> [(u64, &'static str); 6] {
        [
            (self.thread_slow, "the thread was slow to answer"),
            (self.sampler_late, "the sampler was late"),
            (self.new_code, "new code was being installed"),
            (self.world_stopped, "the world was stopped"),
            (self.queue_full, "the queue was full"),
            (self.unknown_method, "a method was unknown"),
        ]
    }

    pub fn total(self) -> u64 {
        self.causes().iter().map(|(count, _)| count).sum()
    }
}

/// The samples that a function is in.
#[derive(Clone, Copy, Debug)]
pub struct Share<'a> {
    pub name: &'a str,
    /// Those where it is the innermost frame.
    pub own: u64,
    /// Those where it is anywhere, however many times.
    pub total: u64,
}

/// The samples of the threads that have one name.
#[derive(Clone, Debug)]
pub struct ThreadShare {
    pub name: String,
    pub taken: u64,
    pub lost: u64,
}

pub struct Profile {
    /// The main class.
    pub program: String,
    pub options: Options,
    pub started: SystemTime,
    pub duration: Duration,
    pub functions: Vec<Function>,
    /// Each stack indexes `functions`, outermost first.
    pub stacks: FxHashMap<Box<[usize]>, u64>,
    pub taken: u64,
    /// Of those taken.
    pub truncated: u64,
    pub lost: Lost,
    /// If it is split by thread. Their frames are the last of `functions`.
    pub threads: Vec<ThreadShare>,
    /// The `functions` that are monitors. In lock mode, each stack has one.
    pub monitors: FxHashSet<usize>,
}

impl Profile {
    pub(super) fn empty(program: String, options: Options) -> Self {
        Self {
            program,
            options,
            started: SystemTime::UNIX_EPOCH,
            duration: Duration::ZERO,
            functions: Vec::new(),
            stacks: FxHashMap::default(),
            taken: 0,
            truncated: 0,
            lost: Lost::default(),
            threads: Vec::new(),
            monitors: FxHashSet::default(),
        }
    }

    /// One for each of `functions`.
    pub fn shares(&self) -> Vec<Share<'_>> {
        let none = self.functions.iter().map(|it| Share { name: &it.name, own: 0, total: 0 });
        let mut shares: Vec<_> = none.collect();
        let mut last_seen_in = vec![None; shares.len()];
        for (number, (stack, count)) in self.stacks.iter().enumerate() {
            stack.last().inspect(|&&innermost| shares[innermost].own += count);
            for &function in stack {
                if last_seen_in[function].replace(number) != Some(number) {
                    shares[function].total += count;
                }
            }
        }
        shares
    }

    /// A line for each stack, sorted: its frames from the outermost, joined by `;`, then its count.
    pub fn folded(&self) -> Vec<String> {
        let lines = self.stacks.iter().map(|(stack, count)| {
            let names: Vec<_> = stack.iter().map(|&it| self.functions[it].name.as_str()).collect();
            format!("{} {count}", names.join(";"))
        });
        let mut lines: Vec<_> = lines.collect();
        lines.sort_unstable();
        lines
    }

    fn table(&self, f: &mut fmt::Formatter, title: &str, key: fn(&Share) -> u64) -> fmt::Result {
        let mut shares = self.shares();
        shares.truncate(self.functions.len() - self.threads.len());
        shares.retain(|share| key(share) > 0);
        shares.sort_by_key(|share| (Reverse(key(share)), share.name));
        let percent = |count: u64| 100.0 * count as f64 / self.taken as f64;
        writeln!(f, "   self   total  Top methods by {title} time")?;
        for Share { name, own, total } in shares.into_iter().take(TOP) {
            writeln!(f, "{:6.1}% {:6.1}%  {name}", percent(own), percent(total))?;
        }
        writeln!(f)
    }

    /// A row for each place that waits, monitor, and place of its holder.
    fn wait_table(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut rows = FxHashMap::<_, u64>::default();
        for (stack, count) in &self.stacks {
            let Some(at) = stack.iter().position(|it| self.monitors.contains(it)) else { continue };
            let (waiter, holder) = (&stack[..at], &stack[at + 1..]);
            let inner = holder.last().filter(|_| holder.len() > 1);
            let row = [waiter.last(), stack.get(at), holder.first(), inner];
            *rows.entry(row.map(|it| it.map(|&it| &self.functions[it].name))).or_default() += count;
        }
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|&(row, count)| (Reverse(count), row));
        writeln!(f, "   waited   share  Top waits")?;
        for ([waiter, monitor, taker, inner], count) in rows.into_iter().take(TOP) {
            let seconds = count as f64 / f64::from(self.options.rate);
            let percent = 100.0 * count as f64 / self.taken as f64;
            let [waiter, monitor] = [waiter, monitor].map(|it| it.map_or("", String::as_str));
            writeln!(f, "{seconds:8.3}s {percent:6.1}%  {waiter} waits for {monitor}")?;
            let inner = inner.map_or(String::new(), |name| format!(", in {name}"));
            taker.map_or(Ok(()), |taker| writeln!(f, "{:21}by {taker}{inner}", ""))?;
        }
        writeln!(f)
    }

    fn thread_table(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut threads = Vec::from_iter(&self.threads);
        threads.sort_by_key(|thread| Reverse(thread.taken + thread.lost));
        let (top, rest) = threads.split_at(threads.len().min(TOP));
        writeln!(f, "  taken    lost  Top threads")?;
        for ThreadShare { name, taken, lost } in top {
            writeln!(f, "{taken:7} {lost:7}  {name}")?;
        }
        if !rest.is_empty() {
            let (taken, lost) = rest.iter().fold((0, 0), |(t, l), it| (t + it.taken, l + it.lost));
            writeln!(f, "{taken:7} {lost:7}  and {} more", rest.len())?;
        }
        writeln!(f)
    }
}

/// The summary.
impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { taken, truncated, lost, duration, options, .. } = self;
        if *taken > 0 && options.mode == Mode::Lock {
            self.wait_table(f)?;
        } else if *taken > 0 {
            self.table(f, "self", |share| share.own)?;
            self.table(f, "total", |share| share.total)?;
        }
        if !self.threads.is_empty() {
            self.thread_table(f)?;
        }
        let (rate, all_lost) = (options.rate, lost.total());
        writeln!(
            f,
            "Samples: {taken} taken, {truncated} truncated, {all_lost} lost \
             ({rate} Hz for {duration:.2?})"
        )?;
        let mut causes = lost.causes().into_iter().filter(|&(count, _)| count > 0);
        causes.try_for_each(|(count, cause)| writeln!(f, "{count:9} lost because {cause}"))
    }
}
