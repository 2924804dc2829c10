//! Steps over a long call, with the whole thread interpreted and with one frame deoptimized.

use std::time::{Duration, Instant};

use serde_json::json;

use super::{Error, Findings, Scene, compile};
use crate::tools::debugger::{Debugger, Options, Step, Stepping};

pub const SCENE: Scene = Scene {
    name: "stepping",
    problem: "To learn when one frame returns, a step over puts its whole thread in the \
              interpreter, callees included.",
    play,
};

const GUEST: &str = include_str!("Stepping.java");
const MARKER: &str = "// The debugger steps over this line.";

/// Unoptimized, the interpreter would take too long over the larger call.
const N: u32 = if cfg!(debug_assertions) { 24 } else { 32 };

const STEPS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(120);

fn play() -> Result<Findings, Error> {
    let (first_free, whole_thread) = measure(Stepping::WholeThread)?;
    let (second_free, one_frame) = measure(Stepping::OneFrame)?;
    let free = first_free.min(second_free);
    let ratio = |time: Duration| time.div_duration_f64(free);
    let rows = [
        ("running freely", free),
        ("step, whole thread interpreted", whole_thread),
        ("step, one frame deoptimized", one_frame),
    ];
    let row = |(label, time): (&str, _)| {
        vec![label.into(), format!("{time:.1?}"), format!("{:.2}x", ratio(time))]
    };
    Ok(Findings {
        setup: format!(
            "The debugger steps over a call of the recursive fib({N}), which the JIT has compiled. \
             Each time is the best of {STEPS} or more."
        ),
        columns: &["The call", "Took", "Against the free run"],
        rows: rows.map(row).into(),
        note: None,
        measured: json!({
            "free_seconds": free.as_secs_f64(),
            "whole_thread_seconds": whole_thread.as_secs_f64(),
            "whole_thread_ratio": ratio(whole_thread),
            "one_frame_seconds": one_frame.as_secs_f64(),
            "one_frame_ratio": ratio(one_frame),
        }),
    })
}

/// The time of the free call, by the program's own clock, and that of a step over it, from the
/// request to the stop.
fn measure(stepping: Stepping) -> Result<(Duration, Duration), Error> {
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
    Ok((free, best))
}
