//! The sampler that deadlocks on `malloc`, and the one that cannot. They differ only in their queues.
//!
//! Each runs in a child process, since a deadlocked allocator takes its process with it.

use std::collections::VecDeque;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use epoch_queue::Queue;
use serde::{Deserialize, Serialize};
use serde_json::json;
use suspend_point::freeze::Frozen;

use super::fixes::{DEEPEST, PATIENCE};
use super::{Error, Findings, Scene, Solution, compile, fixes};
use crate::engine::{self, CodeMap, Machine, Registers};
use crate::runtime::threads::Context;
use crate::tools::profiler::BesideFrozen;

pub const SCENE: Scene = Scene {
    name: "sampler",
    problem: "A sampler's queue has to grow while a thread is frozen, and that thread holds the \
              allocator's lock.",
    play,
    solution: Solution {
        package: "epoch-queue",
        does: "gets its room before the freeze",
        source: fixes::SOURCE,
        function: "sample",
    },
};

/// The hidden command that calls [`child`].
pub const CHILD_COMMAND: &str = "tour-sampler";

/// A trial ends with this many samples, or after this long.
const ENOUGH: (u64, Duration) = (5000, Duration::from_millis(1800));

/// The same for the sampler that should deadlock first. Unoptimized, a thread is seldom in `malloc`.
const TOO_MANY: (u64, Duration) =
    (200_000, Duration::from_secs(if cfg!(debug_assertions) { 60 } else { 3 }));

/// The sleep between samples.
const PERIOD: Duration = Duration::from_micros(50);

/// The words in each buffer of a [`GrowingQueue`].
const BUFFER: usize = 512;

/// A call of the allocator that takes this long is never going to return.
const STUCK: Duration = Duration::from_millis(500);

const GLANCE: Duration = Duration::from_millis(10);

/// When the sampler's queue gets a new buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Renewal {
    BeforeFreeze,
    WhileFrozen,
}

/// A queue that takes another buffer when a sample does not fit, as JFR's did.
#[derive(Default)]
struct GrowingQueue(VecDeque<Vec<u32>>);

impl GrowingQueue {
    fn push(&mut self, sample: &[u32]) {
        if self.0.back().is_none_or(|buffer| buffer.len() + sample.len() > BUFFER) {
            self.0.push_back(Vec::with_capacity(BUFFER));
        }
        self.0.back_mut().expect("it has a buffer with room").extend(sample);
    }
}

#[derive(Serialize, Deserialize)]
struct Trial {
    deadlocked: bool,
    /// A deadlock leaves no profile.
    samples: Option<u64>,
    allocations_while_frozen: u64,
}

fn play() -> Result<Findings, Error> {
    let (before, after) = match in_child(Renewal::WhileFrozen) {
        Ok(before) => (Ok(before), in_child(Renewal::BeforeFreeze)?),
        Err(error) => (Err(error), trial(Renewal::BeforeFreeze)?),
    };
    let note = match &before {
        Ok(Trial { deadlocked: true, allocations_while_frozen: calls, .. }) => format!(
            "The first queue's call number {calls} to malloc did not return, so after {STUCK:?} a \
             watchdog ended its process."
        ),
        Ok(_) => {
            "The deadlock could not be shown here: in the time allowed, the system's allocator \
                  never made the sampler wait for the frozen thread."
                .into()
        }
        Err(error) => format!("The deadlock could not be shown here: {error}."),
    };
    let before = before.ok();
    let trials =
        [("grows when it is full", before.as_ref()), ("renews before the freeze", Some(&after))];
    let rows = trials.into_iter().filter_map(|(name, trial)| {
        let Trial { deadlocked, samples, allocations_while_frozen } = trial?;
        Some(vec![
            name.into(),
            if *deadlocked { "deadlock" } else { "finished" }.into(),
            samples.map_or("-".into(), |samples| samples.to_string()),
            allocations_while_frozen.to_string(),
        ])
    });
    Ok(Findings {
        setup:
            "A sampler freezes a thread and queues its stack, again and again. The thread makes \
                exceptions, whose stack traces take it through malloc, and glibc is told to keep \
                one arena."
                .into(),
        columns: &["The queue", "Outcome", "Samples", "Allocations while frozen"],
        rows: rows.collect(),
        note: Some(note),
        measured: json!({ "allocates_while_frozen": before, "renews_first": after }),
    })
}

fn in_child(renewal: Renewal) -> Result<Trial, Error> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(CHILD_COMMAND).args((renewal == Renewal::WhileFrozen).then_some("--while-frozen"));
    let output = command.env("MALLOC_ARENA_MAX", "1").stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("no child process can be started: {error}"))?;
    if !output.status.success() {
        let reason = String::from_utf8_lossy(&output.stderr);
        return Err(
            format!("the child process failed ({}) {}", output.status, reason.trim()).into()
        );
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Runs a trial and prints it, with the calling thread as its watchdog.
pub fn child(renewal: Renewal) -> Result<(), Error> {
    // The watchdog must be done with the allocator before the trial starts.
    let (mut out, mut line) = (std::io::stdout().lock(), Vec::with_capacity(256));
    let ready = Arc::new(Barrier::new(2));
    let start = Arc::clone(&ready);
    let worker = thread::Builder::new().spawn(move || {
        start.wait();
        trial(renewal)
    })?;
    ready.wait();

    let (mut calls, mut since) = (BesideFrozen::count(), Instant::now());
    while !worker.is_finished() {
        thread::sleep(GLANCE);
        let now = BesideFrozen::count();
        if now != calls || now.begun == now.returned {
            (calls, since) = (now, Instant::now());
        } else if since.elapsed() > STUCK {
            let stuck =
                Trial { deadlocked: true, samples: None, allocations_while_frozen: now.begun };
            let written = serde_json::to_writer(&mut line, &stuck).is_ok()
                && out.write_all(&line).and_then(|()| out.flush()).is_ok();
            // SAFETY: it has no preconditions. `exit` would run handlers that free memory.
            unsafe { libc::_exit((!written).into()) }
        }
    }
    let trial = worker.join().map_err(|_| "the trial panicked")??;
    serde_json::to_writer(&mut out, &trial)?;
    Ok(out.flush()?)
}

fn trial(renewal: Renewal) -> Result<Trial, Error> {
    let program = compile("Allocating.java", include_str!("Allocating.java"))?.program;
    let mut options = engine::Options::default();
    options.runtime.freezable = true;
    let machine = Machine::new(Arc::new(program), options)?;
    machine.vm.start(Vec::new())?;
    let main = machine.vm.threads.contexts().into_iter().next().ok_or("the program has ended")?;
    let (queue, mut growing) = (Queue::new(0), GrowingQueue::default());
    let (mut producer, mut consumer) = (queue.producer()?, queue.consumer().ok_or("it is taken")?);
    let (mut code, mut stack) = (CodeMap::new(&machine), Vec::with_capacity(DEEPEST));
    let (most, longest) = if renewal == Renewal::WhileFrozen { TOO_MANY } else { ENOUGH };
    let (mut samples, start) = (0, Instant::now());
    while samples < most && start.elapsed() < longest {
        thread::sleep(PERIOD);
        let Some((target, _)) = main.freeze_target() else { continue };
        code.refresh();
        // SAFETY: it is `main` that is frozen, and the walk neither allocates nor locks. The growing
        // queue breaks that rule on purpose, and hangs for it.
        let is_taken = unsafe {
            match renewal {
                Renewal::BeforeFreeze => fixes::sample(target, &mut producer, |frozen, sample| {
                    sample.extend_from_slice(walk(&code, &main, frozen, &mut stack));
                })
                .unwrap_or(false),
                Renewal::WhileFrozen => (target.freeze(PATIENCE))
                    .map(|frozen| growing.push(walk(&code, &main, &frozen, &mut stack)))
                    .is_ok(),
            }
        };
        BesideFrozen::end_round();
        samples += u64::from(is_taken);
        // Each queue is read as it goes, though the buffer that is being filled stays.
        consumer.flip().for_each(|_| {});
        growing.0.drain(..growing.0.len().saturating_sub(1));
    }
    machine.vm.halt(0);
    let allocations_while_frozen = BesideFrozen::count().begun;
    Ok(Trial { deadlocked: false, samples: Some(samples), allocations_while_frozen })
}

/// The ids of a thread's methods, or none if it is in new code. `stack` has room for [`DEEPEST`].
///
/// # Safety
///
/// `frozen` is the thread that owns `context`.
unsafe fn walk<'a>(
    code: &CodeMap,
    context: &Context,
    frozen: &Frozen,
    stack: &'a mut Vec<u32>,
) -> &'a [u32] {
    let registers =
        Registers { pc: frozen.pc(), sp: frozen.sp(), fp: frozen.fp(), lr: frozen.lr() };
    stack.clear();
    // SAFETY: the caller's promise.
    let _ = unsafe {
        code.walk(context, registers, |method| {
            stack.extend(method.id.map(|id| id.0));
            stack.len() < DEEPEST
        })
    };
    stack
}
