//! What a young collection goes through.

use std::sync::Arc;

use parking_lot::Mutex;
use runtime_demo::engine::{Machine, Options};
use runtime_demo::frontend::{self, Source};
use runtime_demo::runtime::heap::Extent;
use runtime_demo::runtime::threads::VmThread;
use runtime_demo::runtime::{Change, FinishedStop, Survivors, Witness};
use suspend_point::{Late, Remote};

use crate::run;
use crate::support::guest;

/// What each collection kept, and whether `System.gc` asked for it.
#[derive(Default)]
struct Log(Mutex<Vec<(Survivors, bool)>>);

impl Witness for Log {
    fn changed(&self, _: &VmThread, _: Change) {}

    fn worked(&self, _: &VmThread) {}

    fn asked(&self, _: &Remote) {}

    fn late(&self, _: Late) {}

    fn stopped(&self, stop: FinishedStop) {
        let was_asked = stop.stopped.report().label == Some("System.gc");
        self.0.lock().extend(stop.survivors.map(|it| (it, was_asked)));
    }
}

fn collections(name: &str, arguments: &[&str]) -> Vec<(Survivors, bool)> {
    let source = Source::read(guest(&format!("run/{name}.java"))).unwrap();
    let (log, mut options) = (Arc::new(Log::default()), Options::default());
    options.runtime.witness = Some(log.clone());
    let program = Arc::new(frontend::compile(&[source]).unwrap().program);
    let vm = Machine::new(program, options).unwrap().vm;
    vm.start(arguments.iter().map(|&it| it.into()).collect()).unwrap();
    assert_eq!(vm.join(), 0);
    std::mem::take(&mut log.0.lock())
}

#[test]
fn garbage_is_collected_without_going_through_old_objects_or_waiting_threads() {
    for load in ["array", "hashes", "threads"] {
        let all = collections("Beside", &[load]);
        let mut since = all.iter().skip_while(|(_, was_asked)| !was_asked).map(|(it, _)| it);
        let full = since.next().unwrap();
        assert!(full.extent == Extent::Full && full.bytes > 800_000, "{load}");
        assert!(load != "threads" || full.root_sets > 2000);
        // In the first, threads may still have been on their way to wait.
        let later = Vec::from_iter(since.skip(1));
        assert!(!later.is_empty(), "{load}");
        assert!(later.iter().all(|it| it.extent == Extent::Young && it.bytes < 10_000), "{load}");
        assert!(later.iter().any(|it| it.root_sets < 100), "{load}");
    }
}

#[test]
fn while_everything_survives_little_of_it_goes_through_the_nursery() {
    let all = collections("Hoard", &[]);
    let young = all.iter().filter(|(it, _)| it.extent == Extent::Young).map(|(it, _)| it.bytes);
    assert!(young.clone().all(|bytes| bytes < 5 << 20));
    assert!((1..20_000_000).contains(&young.sum::<usize>()), "of 40 MB");
}

#[test]
fn the_hashes_of_old_objects_count_against_the_heap() {
    let finished = run("tiered", &["--heap", "18m"], "Hoard", &["hashes"]);
    assert_eq!((finished.status, finished.out.as_str()), (Some(1), "they fit\n"));
    assert!(finished.err.contains("OutOfMemoryError: Java heap space"), "{finished:?}");
}
