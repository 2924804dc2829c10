//! The sampler that deadlocks on `malloc`, and the one that cannot.
//!
//! Each runs in a child process, since a deadlocked allocator takes its process with it.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Error, Findings, Scene, compile};
use crate::engine::{self, Machine};
use crate::tools::profiler::{self, BesideFrozen, HIGHEST_RATE, Options, Profiler, Renewal};

pub const SCENE: Scene = Scene {
    name: "sampler",
    problem: "A sampler that allocates while it has a thread frozen deadlocks if that thread holds \
              the allocator's lock.",
    play,
};

/// The hidden command that calls [`child`].
pub const CHILD_COMMAND: &str = "tour-sampler";

/// A trial ends with this many samples, or after this long.
const ENOUGH: (u64, Duration) = (5000, Duration::from_millis(1800));

/// A call of the allocator that takes this long is never going to return.
const STUCK: Duration = Duration::from_millis(500);

const GLANCE: Duration = Duration::from_millis(10);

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
            "The first sampler's call number {calls} to malloc did not return, so after {STUCK:?} \
             a watchdog ended its process."
        ),
        Ok(_) => {
            "The deadlock could not be shown here: in the time allowed, the system's allocator \
                  never made the sampler wait for the frozen thread."
                .into()
        }
        Err(error) => format!("The deadlock could not be shown here: {error}."),
    };
    let before = before.ok();
    let trials = [("allocates while frozen", before.as_ref()), ("renews first", Some(&after))];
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
        setup: format!(
            "The profiler samples a thread at {HIGHEST_RATE} Hz. The thread makes exceptions, \
             whose stack traces take it through malloc, and glibc is told to keep one arena."
        ),
        columns: &["sampler", "outcome", "samples", "allocations while frozen"],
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
    options.runtime.freeze_signal = Some(profiler::SIGNAL);
    let machine = Machine::new(Arc::new(program), options)?;
    let profiler =
        Profiler::start(&machine, Options { rate: HIGHEST_RATE, renewal, ..Options::DEFAULT })?;
    machine.vm.start(Vec::new())?;
    let start = Instant::now();
    while profiler.taken() < ENOUGH.0 && start.elapsed() < ENOUGH.1 {
        thread::sleep(GLANCE);
    }
    let samples = Some(profiler.finish().taken);
    machine.vm.halt(0);
    Ok(Trial { deadlocked: false, samples, allocations_while_frozen: BesideFrozen::count().begun })
}
