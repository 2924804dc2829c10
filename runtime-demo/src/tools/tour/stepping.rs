//! Steps over a long call, with the whole thread interpreted and with one frame deoptimized.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{Error, Findings, Scene, Solution, compile, fixes};
use crate::runtime::Vm;
use crate::runtime::threads::FiberId;
use crate::tools::debugger::{self, Debugger, Options, Step, Stepping};

pub const SCENE: Scene = Scene {
    name: "stepping",
    problem: "To learn when one frame returns, a step over puts its whole thread in the \
              interpreter, callees included.",
    play,
    solution: Solution {
        package: "framepop",
        does: "watches just the frame that is stepped",
        source: fixes::SOURCE,
        function: "step_over",
    },
};

const GUEST: &str = include_str!("Stepping.java");
const MARKER: &str = "// The debugger steps over this line.";

/// Unoptimized, the interpreter would take too long over the larger call.
const N: u32 = if cfg!(debug_assertions) { 24 } else { 32 };

const STEPS: usize = 5;
const GLANCE: Duration = Duration::from_micros(100);
const PATIENCE: Duration = Duration::from_secs(120);

fn play() -> Result<Findings, Error> {
    let (before, after) = (measure(Stepping::WholeThread)?, measure(Stepping::OneFrame)?);
    let (free, whole_thread, one_frame) = (before.free.min(after.free), before.step, after.step);
    let tier = |it: &Trial| if it.is_callee_compiled { "compiled" } else { "interpreted" };
    let ratio = |time: Duration| time.div_duration_f64(free);
    let rows = [
        ("running freely", "", free),
        ("step, whole thread interpreted", tier(&before), whole_thread),
        ("step, one frame deoptimized", tier(&after), one_frame),
    ];
    let row = |(label, tier, time): (&str, &str, _)| {
        vec![label.into(), tier.into(), format!("{time:.1?}"), format!("{:.2}x", ratio(time))]
    };
    Ok(Findings {
        setup: format!(
            "The debugger steps over a call of the recursive fib({N}), which the JIT has compiled. \
             Each time is the best of {STEPS} or more."
        ),
        columns: &["The call", "fib was seen", "Took", "Against the free run"],
        rows: rows.map(row).into(),
        note: None,
        measured: json!({
            "free_seconds": free.as_secs_f64(),
            "whole_thread_seconds": whole_thread.as_secs_f64(),
            "whole_thread_ratio": ratio(whole_thread),
            "one_frame_seconds": one_frame.as_secs_f64(),
            "one_frame_ratio": ratio(one_frame),
            "whole_thread_callee": tier(&before),
            "one_frame_callee": tier(&after),
        }),
    })
}

struct Trial {
    /// The time of the free call, by the program's own clock.
    free: Duration,
    /// That of a step over it, from the request to the stop.
    step: Duration,
    is_callee_compiled: bool,
}

fn measure(stepping: Stepping) -> Result<Trial, Error> {
    let options = Options { stepping, ..Options::default() };
    let mut debugger = Debugger::new(compile("Stepping.java", GUEST)?, options)?;
    let (source, line) = *debugger.find_methods("warmed").first().ok_or("`warmed` is missing")?;
    let warmed = debugger.add_breakpoint(source, line, None)?;
    debugger.start(vec![N.to_string()], false)?;
    let thread = debugger.wait_for_stop(PATIENCE)?.thread;
    let free = Duration::from_nanos(debugger.evaluate(None, "fastest")?.text.parse()?);

    let index = GUEST.lines().position(|line| line.ends_with(MARKER)).ok_or("no line is marked")?;
    debugger.add_breakpoint(source, index as u32 + 1, None)?;
    debugger.remove_breakpoint(warmed)?;
    let mut best = Duration::MAX;
    for _ in 0..STEPS {
        debugger.resume()?;
        debugger.wait_for_stop(PATIENCE)?;
        let start = Instant::now();
        debugger.step(thread, Step::Over)?;
        debugger.wait_for_stop(PATIENCE)?;
        best = best.min(start.elapsed());
    }
    Ok(Trial { free, step: best, is_callee_compiled: watch_a_step(&mut debugger, thread)? })
}

/// Steps again until a stop finds the thread in `fib`, and says whether that was compiled.
fn watch_a_step(debugger: &mut Debugger, thread: FiberId) -> Result<bool, Error> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        debugger.resume()?;
        debugger.wait_for_stop(PATIENCE)?;
        debugger.step(thread, Step::Over)?;
        let mut seen = None;
        while let Err(error) = debugger.wait_for_stop(GLANCE) {
            if !matches!(error, debugger::Error::NotStopped) || start.elapsed() > PATIENCE {
                return Err(error.into());
            }
            seen = seen.max(is_fib_compiled(&debugger.machine().vm));
        }
        if let Some(is_compiled) = seen {
            return Ok(is_compiled);
        }
    }
    Err("no stop came in the middle of a step".into())
}

/// Whether any of its frames is, unless it has none.
fn is_fib_compiled(vm: &Vm) -> Option<bool> {
    vm.inspect("tour", |_, stopped| {
        let frames = stopped.iter().flat_map(|(_, thread)| thread.stack(vm).frames());
        frames.filter(|frame| frame.method.body.name == "fib").map(|it| it.site().is_some()).max()
    })
}
