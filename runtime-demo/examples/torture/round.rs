//! One run of one program, with whatever its plan turns on.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use runtime_demo::engine::{Machine, Options, Tier};
use runtime_demo::runtime::{self, CapturedConsole, Stream};

use crate::subject::Subject;
use crate::watchdog;

/// How long a run may take before it counts as hung. Most take under a second.
pub const PATIENCE: Duration = Duration::from_secs(150);

#[derive(Clone, Copy)]
pub struct Plan {
    /// For the choices that are made while the program runs.
    pub seed: u64,
    pub tier: Tier,
    pub optimize: bool,
    pub gc_stress: bool,
    pub invalidate: bool,
    /// These two are for `Launcher.java`.
    pub is_virtual: bool,
    pub is_crowded: bool,
}

impl Plan {
    pub const QUIET: Self = Self {
        seed: 0,
        tier: Tier::Interpreter,
        optimize: true,
        gc_stress: false,
        invalidate: false,
        is_virtual: false,
        is_crowded: false,
    };

    /// Each thing is usually on. It is sometimes off, since one disturbance can hide another's
    /// fault: GC stress, for one, keeps code off the quick path of allocation.
    pub fn random(rng: &mut Rng) -> Self {
        let (seed, tier) = (rng.u64(..), [Tier::Tiered, Tier::Jit][rng.usize(..2)]);
        let mut usually = || rng.u8(..4) != 0;
        Self {
            seed,
            tier,
            optimize: usually() || usually(),
            gc_stress: usually(),
            invalidate: usually(),
            is_virtual: usually(),
            is_crowded: usually(),
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.tier)?;
        let switches = [
            ("no-opt", !self.optimize),
            ("gc-stress", self.gc_stress),
            ("invalidate", self.invalidate),
            ("virtual", self.is_virtual),
            ("crowded", self.is_crowded),
        ];
        switches.iter().filter(|(_, on)| *on).try_for_each(|(name, _)| write!(f, " {name}"))
    }
}

/// How often each thing really happened.
#[derive(Default)]
pub struct Totals(pub BTreeMap<&'static str, u64>);

impl Totals {
    pub fn add(&mut self, name: &'static str, count: u64) {
        *self.0.entry(name).or_default() += count;
    }

    fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(name, count)| self.add(name, count));
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, count)| writeln!(f, "{count:>12} {name}"))
    }
}

/// Runs `subject`, which must print what is expected.
pub fn check(subject: &Subject, plan: Plan, totals: &mut Totals) -> Result<(), String> {
    subject.compare("printed", &run(subject, plan, totals)?)
}

/// Runs `subject`, which must end well, and returns its output.
pub fn run(subject: &Subject, plan: Plan, totals: &mut Totals) -> Result<String, String> {
    let (compiled, arguments) = (subject.compile()?, subject.arguments(plan));
    let (console, mut rng) = (Arc::new(CapturedConsole::default()), Rng::with_seed(plan.seed));
    let options = Options {
        runtime: runtime::Options {
            heap_limit: 64 << 20,
            gc_stress: plan.gc_stress,
            console: console.clone(),
            ..runtime::Options::default()
        },
        tier: plan.tier,
        optimize: plan.optimize,
        tiering_delay: Duration::from_micros(rng.u64(..2000)),
        hold_backpatch_lock: Duration::from_micros(if rng.u8(..4) == 0 { 200 } else { 0 }),
        ..Options::default()
    };
    let machine = Machine::new(Arc::new(compiled.program), options).map_err(|it| it.to_string())?;
    let vm = Arc::clone(&machine.vm);
    totals.merge(watchdog::guard(&vm, PATIENCE, move || {
        machine.vm.start(arguments).map_err(|error| error.to_string())?;
        let mut totals = Totals::default();
        if plan.invalidate {
            totals.add("invalidations", invalidate(&machine, &mut rng)?);
        }
        machine.vm.threads.join();
        Ok(totals)
    })?);

    let stats = &vm.stats;
    totals.add("runs", 1);
    totals.add("compilations", stats.compilations.get());
    totals.add("OSR entries", stats.osr_entries.get());
    totals.add("deoptimizations", stats.deoptimizations.get());
    totals.add("collections", stats.collections.get());
    totals.add("unmounts", stats.unmounts.get());
    match (vm.threads.wait(), console.text(Stream::Err)) {
        (0, errors) if errors.is_empty() => Ok(console.text(Stream::Out)),
        (status, errors) => Err(format!("it ended with status {status}\n{errors}")),
    }
}

/// Throws away random compiled code until the program ends. Returns how many times.
fn invalidate(machine: &Machine, rng: &mut Rng) -> Result<u64, String> {
    let (longest_pause, odds) = (1 << rng.u32(9..14), 1 << rng.u32(..5));
    let mut times = 0;
    while machine.vm.threads.status().is_none() {
        // Ever less often, or a program that waits for its compiler might never get on.
        std::thread::sleep(Duration::from_micros(rng.u64(..longest_pause + times * 50)));
        machine.invalidate(|_| rng.u32(..odds) == 0).map_err(|error| error.to_string())?;
        times += 1;
    }
    Ok(times)
}
