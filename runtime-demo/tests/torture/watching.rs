//! Someone who has every pause explained, keeps a trace, and asks for thread dumps at random.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use fastrand::Rng;
use runtime_demo::runtime::Vm;
use runtime_demo::tools::pauses::{TraceFile, Watcher};
use runtime_demo::tools::threads::{Dump, survey};

use crate::round::{Pace, Totals};

/// Few enough that many runs have to drop some.
const SPANS: usize = 1000;

pub struct Watching {
    vm: Arc<Vm>,
    watcher: Arc<Watcher>,
    /// These two return how many they read.
    pauses: JoinHandle<u64>,
    dumps: JoinHandle<Result<u64, String>>,
}

impl Watching {
    /// The program has yet to start.
    pub fn start(vm: &Arc<Vm>, watcher: Arc<Watcher>, rng: Rng) -> Self {
        watcher.watch(vm);
        watcher.keep_timeline(vm, SPANS);
        let (sender, pauses) = std::sync::mpsc::channel();
        watcher.on_pause(move |pause| _ = sender.send(pause));
        let (lines, dumped) = (pauses.into_iter().map(|it| it.to_string()), vm.clone());
        let pauses = thread::spawn(move || lines.filter(|line| !line.is_empty()).count() as u64);
        let dumps = thread::spawn(move || keep_dumping(&dumped, Pace::new(rng)));
        Self { vm: vm.clone(), watcher, pauses, dumps }
    }

    /// The program has ended.
    pub fn finish(self, totals: &mut Totals) -> Result<(), String> {
        totals.add("thread dumps", self.dumps.join().map_err(|_| "a thread dump panicked")??);
        let trace = self.watcher.finish(&self.vm).ok_or("there is no trace")?;
        totals.add("pauses explained", self.pauses.join().map_err(|_| "a pause panicked")?);
        totals.add("spans traced", trace.span_count() as u64 + trace.dropped);

        let read_back = || -> std::io::Result<serde_json::Value> {
            let folder = tempfile::tempdir()?;
            let path = folder.path().join("trace.json");
            TraceFile::new(&path)?.save(&trace)?;
            Ok(serde_json::from_slice(&std::fs::read(path)?)?)
        };
        let json = read_back().map_err(|error| format!("the trace is unreadable: {error}"))?;
        let events = json["traceEvents"].as_array().into_iter().flatten();
        match events.filter(|event| event["ph"] == "X").count() {
            spans if spans == trace.span_count() => Ok(()),
            spans => Err(format!("the trace has {spans} spans of {}", trace.span_count())),
        }
    }
}

fn keep_dumping(vm: &Vm, mut pace: Pace) -> Result<u64, String> {
    let mut dumps = 0;
    while vm.threads.status().is_none() {
        thread::sleep(pace.next());
        let dump = Dump(&survey(vm, "thread dump", 16)).to_string();
        if dump.lines().any(|line| line == "Deadlock") {
            return Err(format!("a dump found a deadlock that is not there:\n{dump}"));
        }
        dumps += 1;
    }
    Ok(dumps)
}
