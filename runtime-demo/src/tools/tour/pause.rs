//! A slow pause, explained, and then fixed.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Error, Findings, Scene, Solution, compile, fixes};
use crate::bytecode::Op;
use crate::engine::{Machine, Options};
use crate::tools::pauses::{Pause, Time, Watcher};

pub const SCENE: Scene = Scene {
    name: "pause",
    problem: "Stopping the world takes far too long, and nothing says which thread was late, or \
              what it was doing.",
    play,
    solution: Solution {
        package: "suspend-point",
        does: "stops the threads, and names the late ones while it waits",
        source: fixes::SOURCE,
        function: "explain_and_poll",
    },
};

const STOPS: usize = 9;
const GLANCE: Duration = Duration::from_millis(1);
const PATIENCE: Duration = Duration::from_secs(120);

struct Trial {
    /// Shortest first.
    pauses: Vec<Arc<Pause>>,
    /// How many of them stopped the thread in the middle of a copy.
    interruptions: usize,
}

fn play() -> Result<Findings, Error> {
    let trials = [("in one go", trial(true)?), ("in pieces", trial(false)?)];
    let median = |trial: &Trial| Arc::clone(&trial.pauses[STOPS / 2]);
    let longest = |trial: &Trial| trial.pauses[STOPS - 1].length;
    let account = |trial: &Trial| {
        let pause = median(trial);
        pause.slowest.as_ref().filter(|it| it.is_late()).map(|it| it.to_string())
    };
    let rows = trials.iter().map(|(name, trial)| {
        let account = account(trial).unwrap_or_else(|| "nobody was late".into());
        let [median, longest] =
            [median(trial).length, longest(trial)].map(|it| Time(it).to_string());
        vec![(*name).into(), median, longest, account]
    });
    let [in_one_go, in_pieces] = trials.each_ref().map(|(_, trial)| {
        json!({
            "median_seconds": median(trial).length.as_secs_f64(),
            "longest_seconds": longest(trial).as_secs_f64(),
            "account": account(trial),
            "interruptions": trial.interruptions,
        })
    });
    Ok(Findings {
        setup: format!(
            "A thread copies an array of 200 MB {STOPS} times, and each time the world is stopped. \
             When a stop has waited for 1 ms, it freezes the thread to see where it is. The \
             fix is to poll between pieces of the copy."
        ),
        columns: &["It copies", "Median", "Longest", "The median pause, explained"],
        rows: rows.collect(),
        note: Some(
            "`run --pauses` explains each pause of a program, and `run --trace` draws them.".into(),
        ),
        measured: json!({ "in_one_go": in_one_go, "in_pieces": in_pieces }),
    })
}

fn trial(unbounded_work: bool) -> Result<Trial, Error> {
    let program = Arc::new(compile("Late.java", include_str!("Late.java"))?.program);
    let mut options = Options::default();
    options.runtime.unbounded_work = unbounded_work;
    let watcher = Watcher::new(&mut options.runtime)?;
    let vm = Machine::new(program, options)?.vm;
    watcher.watch(&vm);
    let (is_copying, start) =
        (vm.primitive_static("isCopying").ok_or("`isCopying` is missing")?, Instant::now());
    vm.start(Vec::new())?;
    let ((sender, pauses), mut interruptions) = (mpsc::channel(), 0);
    watcher.on_pause(move |pause| _ = sender.send(pause));
    for _ in 0..STOPS {
        while is_copying.load(Relaxed) as u32 == 0 {
            if vm.threads.status().is_some() || start.elapsed() > PATIENCE {
                return Err("Late.java is not copying".into());
            }
            thread::sleep(GLANCE);
        }
        vm.inspect("tour", |_, stopped| {
            is_copying.store(0, Relaxed);
            let tops = stopped.iter().filter_map(|(_, thread)| thread.stack(&vm).top());
            interruptions += tops.filter(|frame| matches!(frame.op(), Op::Native { .. })).count();
        });
    }
    watcher.finish(&vm);
    vm.halt(0);
    vm.join();
    let mut pauses: Vec<_> = pauses.into_iter().filter(|pause| pause.cause == "tour").collect();
    pauses.sort_by_key(|pause| pause.length);
    Ok(Trial { pauses, interruptions })
}
