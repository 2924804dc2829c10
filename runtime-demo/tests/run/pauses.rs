//! `--pauses`, `--stats` and `--trace`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Child;
use std::sync::Arc;

use runtime_demo::engine::{Machine, Options};
use runtime_demo::frontend::{self, Source};
use runtime_demo::runtime::CapturedConsole;
use runtime_demo::runtime::threads::Activity;
use runtime_demo::tools::pauses::{MOST_SPANS, TraceFile, Watcher};
use serde_json::Value;

use crate::support::{Finished, Scratch, demo, finish, guest, output, wait_until};
use crate::{TIERS, run};

fn pauses(finished: &Finished) -> Vec<&str> {
    finished.err.lines().filter(|line| line.starts_with("pause at ")).collect()
}

pub fn interrupt(child: Child, signal: i32) -> Finished {
    // SAFETY: the child has not been waited for, so the id is still its own.
    unsafe { libc::kill(child.id() as i32, signal) };
    finish(child)
}

/// A span of a JSON trace. Times are in nanoseconds.
#[derive(Debug)]
struct Span {
    kind: String,
    detail: String,
    start: u64,
    end: u64,
}

/// The spans of each lane, by its name, and how many were dropped. No two of a lane overlap.
fn read(path: &Path) -> (BTreeMap<String, Vec<Span>>, u64) {
    let trace: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    let (mut names, mut lanes) = (BTreeMap::new(), BTreeMap::<String, Vec<Span>>::new());
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    for event in trace["traceEvents"].as_array().unwrap() {
        if event["name"] == "thread_name" {
            names.insert(event["tid"].as_u64(), text(&event["args"]["name"]));
        } else if event["ph"] == "X" {
            let [start, length] =
                ["ts", "dur"].map(|key| (event[key].as_f64().unwrap() * 1e3).round() as u64);
            let lane = lanes.entry(names[&event["tid"].as_u64()].clone()).or_default();
            assert!(lane.last().is_none_or(|last| last.end <= start), "{event} overlaps");
            let (kind, detail) = (text(&event["cat"]), text(&event["args"]["detail"]));
            lane.push(Span { kind, detail, start, end: start + length });
        }
    }
    (lanes, trace["otherData"]["dropped"].as_u64().unwrap())
}

/// The lane at the tail of each arrow, and the one at its head.
fn arrows(path: &Path) -> Vec<[String; 2]> {
    let trace: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let lane = |tid: &Value| {
        let named = events.iter().find(|it| it["name"] == "thread_name" && it["tid"] == *tid);
        named.unwrap()["args"]["name"].as_str().unwrap().to_owned()
    };
    assert_eq!(lane(&events[0]["pid"]), "main", "Perfetto takes that one for the main thread");
    let arrow = |tail: &Value| {
        let head = events.iter().find(|it| it["ph"] == "f" && it["id"] == tail["id"]).unwrap();
        [tail, head].map(|end| lane(&end["tid"]))
    };
    events.iter().filter(|it| it["ph"] == "s").map(arrow).collect()
}

fn of_kind<'a>(lane: &'a [Span], kind: &str) -> Vec<&'a Span> {
    lane.iter().filter(|span| span.kind == kind).collect()
}

/// Runs `Late.java` until a line ends its account of the copier with `place`, and interrupts it.
fn until_late(options: &[&str], work: &str, place: &str) -> Finished {
    let mut command = demo();
    command.args(["run", "--pauses", "--unbounded-work"]).args(options);
    let mut child = command.arg(guest("run/Late.java")).args(["--", work, "100"]).spawn().unwrap();
    let mut seen = Vec::new();
    let is_found = BufReader::new(child.stderr.as_mut().unwrap()).lines().any(|line| {
        let line = line.unwrap();
        let is_it = line.contains(": System.gc by main in Late.main:25; ")
            && line.contains("; copier was ")
            && line.contains(&format!(" ms late, in {place}"));
        seen.push(line);
        is_it
    });
    assert!(is_found, "{options:?} {work}: {seen:#?}");
    interrupt(child, libc::SIGINT)
}

#[test]
fn a_late_thread_is_named_with_the_line_that_kept_it_and_not_the_one_where_it_stopped() {
    for tier in ["interpreter", "jit"] {
        until_late(&["--tier", tier], "copy", "Late.shift:7");
        until_late(&["--tier", tier], "clear", "Late.fresh:9");
    }
}

#[test]
fn a_collection_names_its_kind_what_it_kept_and_who_made_the_garbage() {
    for tier in TIERS {
        let finished = run(tier, &["--pauses", "--stats"], "Churn", &[]);
        let lines = pauses(&finished);
        assert_eq!((finished.out.as_str(), lines.len() as u64), ("", finished.stat("pauses")));
        let [.., young, full] = lines[..] else { panic!("{lines:?}") };
        assert!(young.contains(": allocation by main in Churn.garbage:8; "), "{young}");
        assert!(young.contains("; young collection, 32 kB survived"), "{young}");
        assert!(full.contains("; full collection, 3232 kB live, 3200 kB of it from Churn.cache"));
        let young = lines.iter().filter(|line| line.contains("; young collection, "));
        assert_eq!(young.count() as u64, finished.stat("young collections"));
        let longest = finished.err.lines().find(|line| line.starts_with("longest pause:"));
        let causes = ["s (allocation)", "s (System.gc)"];
        assert!(causes.iter().any(|it| longest.unwrap().ends_with(it)), "{finished:?}");
    }
}

#[test]
fn ctrl_c_prints_the_statistics_of_a_run_and_of_a_profile() {
    let scratch = Scratch::new();
    let folded = scratch.path("out.folded");
    for command in [&["run"][..], &["profile", "-o", folded.to_str().unwrap()]] {
        for (signal, status) in [(libc::SIGINT, 130), (libc::SIGTERM, 143)] {
            let mut demo = demo();
            demo.args(command).arg("--stats").arg(guest("run/Traced.java")).args(["--", "monitor"]);
            let mut child = demo.spawn().unwrap();
            BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
            let finished = interrupt(child, signal);
            assert_eq!((finished.status, finished.stat("collections")), (Some(status), 0));
            assert!(finished.err.contains("\nlongest pause: "), "{finished:?}");
        }
    }
}

#[test]
fn a_trace_has_a_lane_for_each_thread_and_nobody_runs_during_a_collection() {
    let scratch = Scratch::new();
    let path = scratch.path("trace.json");
    let finished = run("jit", &["--trace", path.to_str().unwrap()], "Traced", &["spin"]);
    assert_eq!((finished.status, pauses(&finished).len()), (Some(0), 0), "{finished:?}");
    let (lanes, dropped) = read(&path);
    assert_eq!(Vec::from_iter(lanes.keys()), ["[compiler]", "[pauses]", "main", "worker"]);
    let compiled = of_kind(&lanes["[compiler]"], "compilation");
    assert!(compiled.iter().any(|span| span.detail == "Traced.run"), "{compiled:?}");
    let collections = of_kind(&lanes["main"], "collection");
    assert_eq!((collections.len(), lanes["[pauses]"].len(), dropped), (3, 3, 0));
    for collection in collections {
        assert!(collection.detail.contains("; full collection, "), "{collection:?}");
        let covers = |span: &&Span| span.start <= collection.start && collection.end <= span.end;
        let worker = lanes["worker"].iter().find(covers).unwrap();
        assert!(matches!(&*worker.kind, "parked" | "blocked"), "{worker:?}");
    }
    assert!(!of_kind(&lanes["worker"], "running").is_empty());
}

#[test]
fn ctrl_c_writes_the_trace_in_which_a_late_thread_is_then_parked() {
    let scratch = Scratch::new();
    let path = scratch.path("trace.json");
    let finished = until_late(&["--trace", path.to_str().unwrap()], "copy", "Late.shift:7");
    assert_eq!(finished.status, Some(130));
    let (lanes, _) = read(&path);
    let is_late = |span: &Span| span.kind == "late" && span.detail.contains("in Late.shift:7");
    let pair = lanes["copier"].windows(2).find(|pair| is_late(&pair[0])).unwrap();
    assert_eq!((pair[1].kind.as_str(), pair[1].start), ("parked", pair[0].end));
    assert!(arrows(&path).iter().any(|arrow| *arrow == ["main", "copier"]));
}

/// Traces `Traced.java` in this process, until `is_over`, and saves that under each of `paths`.
fn trace(case: &str, most: usize, is_over: impl Fn(&Machine) -> bool, paths: &[&Path]) {
    let source = Source::read(guest("run/Traced.java")).unwrap();
    let mut options = Options::default();
    options.runtime.console = Arc::new(CapturedConsole::default());
    let watcher = Watcher::new(&mut options.runtime).unwrap();
    let machine = Machine::new(Arc::new(frontend::compile(&[source]).unwrap().program), options);
    let machine = machine.unwrap();
    watcher.watch(&machine.vm);
    watcher.keep_timeline(&machine.vm, most);
    machine.vm.start(vec![case.into()]).unwrap();
    wait_until(case, || is_over(&machine));
    let trace = watcher.finish(&machine.vm).unwrap();
    machine.vm.halt(0);
    paths.iter().for_each(|path| TraceFile::new(path).unwrap().save(&trace).unwrap());
}

#[test]
fn a_blocked_thread_says_who_held_its_monitor() {
    let scratch = Scratch::new();
    let path = scratch.path("trace.json");
    let both_wait = |machine: &Machine| {
        let contexts = machine.vm.threads.contexts();
        let guests = contexts.iter().filter(|context| context.fiber().is_some());
        guests.filter(|context| context.activity() == Activity::Blocked).count() == 2
    };
    trace("monitor", MOST_SPANS, both_wait, &[&path]);
    let (lanes, _) = read(&path);
    let last = |name: &str| lanes[name].last().map(|span| (&*span.kind, &*span.detail));
    assert_eq!(
        last("worker"),
        Some(("blocked", "wants a monitor that main holds, in Traced.run:15"))
    );
    assert_eq!(last("main"), Some(("blocked", "asleep, in Traced.main:31")));
    assert_eq!(arrows(&path)[0], ["worker", "main"]);
}

#[test]
fn a_full_timeline_keeps_the_latest_spans_and_counts_the_rest() {
    let scratch = Scratch::new();
    let (json, svg) = (scratch.path("trace.json"), scratch.path("trace.svg"));
    trace("many", 600, |machine| machine.vm.threads.status().is_some(), &[&json, &svg]);
    let (lanes, dropped) = read(&json);
    assert_eq!(lanes.values().map(Vec::len).sum::<usize>(), 600);
    assert!(dropped > 100, "{dropped}");
    assert!(lanes.contains_key("virtual-1001") && !lanes.contains_key("virtual-2"), "{lanes:?}");
    let svg = fs::read_to_string(svg).unwrap();
    assert!(svg.contains(&format!("The {dropped} earliest spans were dropped")), "{svg}");
    assert!(svg.contains(&format!(">{} less busy threads", lanes.len() - 48)), "{svg}");
}

#[test]
fn a_threads_name_stays_text() {
    let scratch = Scratch::new();
    let (json, svg) = (scratch.path("trace.json"), scratch.path("trace.SVG"));
    let name = "</text><script>&\"\\\\n\\u{1b}[2J\u{ffff}";
    for path in [&json, &svg] {
        let options = ["--pauses", "--trace", path.to_str().unwrap()];
        let finished = run("tiered", &options, "Traced", &["name"]);
        assert!(finished.err.contains(&format!("System.gc by {name} in ")), "{finished:?}");
    }
    assert!(read(&json).0.contains_key(name));
    let svg = fs::read_to_string(svg).unwrap();
    assert!(svg.contains("&lt;/text&gt;&lt;scr") && !svg.contains("<scr"), "{svg}");
    assert!(!svg.contains(['\u{1b}', '\u{ffff}']), "{svg}");
}

#[test]
fn a_trace_that_could_not_be_written_is_refused_before_the_program_runs() {
    let scratch = Scratch::new();
    for (name, cause) in [("t.txt", "must end in .json or .svg"), ("no/t.json", "No such file")] {
        let mut command = demo();
        command.args(["run", "--trace"]).arg(scratch.path(name)).arg(guest("run/Traced.java"));
        let finished = output(command.args(["--", "monitor"]));
        assert_eq!((finished.status, finished.out.as_str()), (Some(2), ""));
        assert!(finished.err.contains(cause), "{finished:?}");
    }
}
