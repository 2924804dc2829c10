//! Pauses a program while its JIT has the backpatch lock, and evaluates a first interface call.

use std::time::{Duration, Instant};

use clap::ValueEnum;
use serde_json::json;

use super::{Error, Findings, Scene, Solution, compile, fixes};
use crate::runtime::Protection;
use crate::tools::debugger::{self, Debugger, Options, ThreadStatus};

pub const SCENE: Scene = Scene {
    name: "evaluation",
    problem: "A debugger suspends the thread that holds the backpatch lock, and then evaluates a \
              call that needs that lock.",
    play,
    solution: Solution {
        package: "backpatch-lock",
        does: "has a lock whose holder is never suspended",
        source: fixes::SOURCE,
        function: "backpatch",
    },
};

const CALL: &str = "shape.area()";
const FALLBACK: &str = "((Square) shape).side";

const TIMEOUT: Duration = Duration::from_secs(1);

/// The delay point: how long the JIT keeps the lock each time that it installs code.
const HOLD: Duration = Duration::from_millis(50);

/// How long the scene tries to catch the JIT with the lock.
const PATIENCE: Duration = Duration::from_secs(60);

fn play() -> Result<Findings, Error> {
    let (mut rows, mut measured) = (Vec::new(), Vec::new());
    for (protection, label) in [
        (Protection::Unprotected, "unprotected"),
        (Protection::PollFirst, "poll-first (the known fix)"),
        (Protection::NoSuspend, "no-suspend (the default)"),
    ] {
        let mut debugger = pause_during_backpatch(protection)?;
        let is_held = debugger.machine().vm.slots.holder().is_some();
        let start = Instant::now();
        let result = debugger.evaluate(None, CALL);
        let took = start.elapsed();
        let (outcome, value, fallback) = match result {
            Ok(value) => ("returned", Some(value.text), None),
            Err(debugger::Error::TimedOut(_)) => ("timed out", None, None),
            Err(debugger::Error::Refused(_)) => {
                ("refused", None, Some(debugger.evaluate(None, FALLBACK)?.text))
            }
            Err(error) => return Err(error.into()),
        };
        let said = match (&value, &fallback) {
            (Some(value), _) => format!("{outcome} {value}"),
            (_, Some(side)) => format!("{outcome}; read side = {side}"),
            (None, None) => outcome.into(),
        };
        let lock = if is_held { "held" } else { "free" };
        rows.push(vec![label.into(), lock.into(), said, format!("{took:.1?}")]);
        measured.push(json!({
            "protection": protection.to_possible_value().as_ref().map(|it| it.get_name()),
            "lock_held": is_held,
            "outcome": outcome,
            "value": value,
            "fallback": fallback,
            "seconds": took.as_secs_f64(),
        }));
    }
    Ok(Findings {
        setup: format!(
            "The JIT is made to keep the lock for {HOLD:?} as it installs code. Just then the \
             debugger pauses the program and evaluates {CALL}, a first interface call, with a \
             timeout of {TIMEOUT:?}. If refused, it falls back to reading a field."
        ),
        columns: &["Protection", "Lock", "Evaluation", "Took"],
        rows,
        note: None,
        measured: measured.into(),
    })
}

/// Asks for a pause at a moment when the lock is held.
fn pause_during_backpatch(protection: Protection) -> Result<Debugger, Error> {
    let mut options = Options { evaluation_timeout: TIMEOUT, ..Options::default() };
    (options.engine.runtime.protection, options.engine.hold_backpatch_lock) = (protection, HOLD);
    let program = compile("Evaluation.java", include_str!("Evaluation.java"))?;
    let mut debugger = Debugger::new(program, options)?;
    debugger.start(Vec::new(), false)?;
    let (machine, start) = (debugger.machine().clone(), Instant::now());
    let is_held = || machine.vm.slots.holder().is_some();
    while start.elapsed() < PATIENCE {
        if is_held() {
            let thread = debugger.pause(None)?.thread;
            // Only the default waits for the holder. Otherwise a free lock means a late pause.
            let is_in_time = is_held() || protection == Protection::NoSuspend;
            if is_in_time && debugger.thread_status(thread) == ThreadStatus::Runnable {
                return Ok(debugger);
            }
            debugger.resume()?;
        }
        if debugger.next_event(HOLD / 10).is_none() && !is_held() {
            // Gives the JIT more to install. It fails only if the JIT has the lock after all.
            let _ = machine.invalidate(|_| true);
        }
    }
    Err("the JIT never took the backpatch lock".into())
}
