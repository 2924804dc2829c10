//! What a step costs, and what an attached debugger costs: `cargo bench -p runtime-demo --bench stepping`.
//!
//! Ours is measured through DAP just as `StepOver.java` measures HotSpot through JDI, and that runs
//! too if `javac` and `java` are on the path. "Free" is the median call in the warmed program, by its
//! own clock. "Step" is the median time from the request to the stop, round trips included.

#[path = "../../tests/debugger/client.rs"]
mod client;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use runtime_demo::tools::table::table;
use serde_json::{Value, json};

use self::client::{Client, marked};
use self::support::Scratch;

const GUEST: &str = include_str!("Stepping.java");
const WARMUPS: usize = 30;
const ROUNDS: usize = 9;

/// Pairs of runs, with and without the debugger.
const PAIRS: usize = 5;

struct Case {
    name: &'static str,
    /// The first two arguments of `Stepping.java`.
    kind: u32,
    n: u32,
}

const STEPS: [Case; 3] = [
    Case { name: "over a recursive call", kind: 1, n: 30 },
    Case { name: "over a call with a hot loop", kind: 2, n: 20_000_000 },
    Case { name: "out of a hot loop's frame", kind: 3, n: 20_000_000 },
];

const RUNS: [Case; 3] = [
    Case { name: "recursion", kind: 1, n: 30 },
    Case { name: "a hot loop", kind: 2, n: 5_000_000 },
    Case { name: "a sieve", kind: 4, n: 1_000_000 },
];

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/stepping")
}

fn program() -> PathBuf {
    folder().join("Stepping.java")
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median of the times that the program has printed before `warmed`, in milliseconds.
fn free_time(output: &str) -> f64 {
    median(output.lines().take(ROUNDS).map(|nanos| nanos.parse::<f64>().unwrap() / 1e6).collect())
}

impl Case {
    fn arguments(&self) -> [String; 4] {
        [self.kind as usize, self.n as usize, WARMUPS, ROUNDS].map(|it| it.to_string())
    }

    /// Runs the program to `warmed` under the debugger.
    fn warm(&self, stepping: &str) -> Client {
        let launch =
            json!({ "program": program(), "args": self.arguments(), "stepping": stepping });
        let mut client = Client::launch(launch);
        let warmed = GUEST.lines().position(|line| line.contains("void warmed()")).unwrap() + 2;
        client.set_breakpoints(&program(), json!([{ "line": warmed }]));
        client.drive("configurationDone");
        client
    }

    /// The free time and the step's, in milliseconds.
    fn ours(&self, stepping: &str) -> (f64, f64) {
        let (marker, request) =
            if self.kind == 3 { ("BREAK out", "stepOut") } else { ("BREAK over", "next") };
        let mut client = self.warm(stepping);
        client.set_breakpoints(&program(), json!([{ "line": marked(GUEST, marker) }]));
        let step = |_| {
            client.drive("continue");
            let start = Instant::now();
            assert_eq!(client.drive(request)["reason"], "step");
            start.elapsed().as_secs_f64() * 1e3
        };
        let step = median((0..ROUNDS).map(step).collect());
        client.ask("disconnect", Value::Null);
        (free_time(&client.output), step)
    }

    /// The JDK's version, and the same two times.
    fn hotspot(&self, classes: &Path) -> (String, (f64, f64)) {
        let mut java = Command::new("java");
        java.current_dir(folder()).arg("-cp").arg(classes).arg("StepOver").args(self.arguments());
        let output = java.output().expect("java runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let line = String::from_utf8_lossy(&output.stdout);
        let after = |key| line.split(' ').skip_while(|&word| word != key).nth(1).unwrap();
        let time = |key| after(key).replace(',', ".").parse().unwrap();
        (format!("HotSpot {}", after("jdk")), (time("free"), time("step")))
    }

    /// The median free time without the debugger, and with it.
    fn alone_and_attached(&self) -> (f64, f64) {
        let pair = |_| {
            let run = support::output(
                support::demo().arg("run").arg(program()).arg("--").args(self.arguments()),
            );
            (free_time(&run.out), free_time(&self.warm("one-frame").output))
        };
        let (alone, attached) = (0..PAIRS).map(pair).unzip();
        (median(alone), median(attached))
    }
}

fn figures((base, time): (f64, f64)) -> [String; 3] {
    [format!("{base:.2}"), format!("{time:.2}"), format!("{:.2}", time / base)]
}

fn main() {
    // `cargo test --benches` runs this too, unoptimized, and without this flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let scratch = Scratch::new();
    let classes = scratch.path("classes");
    let mut javac = Command::new("javac");
    javac
        .current_dir(folder())
        .args(["-g", "-d"])
        .arg(&classes)
        .args(["Stepping.java", "StepOver.java"]);
    let has_java = javac.status().is_ok_and(|status| status.success());

    let mut rows = Vec::new();
    for case in &STEPS {
        let ours = [("ours", "one-frame"), ("ours, whole thread", "whole-thread")];
        let ours = ours.map(|(name, stepping)| (name.to_owned(), case.ours(stepping)));
        for (name, times) in ours.into_iter().chain(has_java.then(|| case.hotspot(&classes))) {
            rows.push([case.name.into(), name].into_iter().chain(figures(times)).collect());
        }
    }
    println!("{}\n", table(&["Step", "Debugger", "Free ms", "Step ms", "Ratio"], &rows));
    if !has_java {
        println!("HotSpot was not measured: no JDK is on the path.\n");
    }
    let row = |case: &Case| {
        [case.name.into()].into_iter().chain(figures(case.alone_and_attached())).collect()
    };
    let rows: Vec<Vec<String>> = RUNS.iter().map(row).collect();
    println!("{}", table(&["Running", "Alone ms", "Attached ms", "Ratio"], &rows));
}
