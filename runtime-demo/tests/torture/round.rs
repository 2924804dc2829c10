//! One run of one program, with whatever its plan turns on.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use runtime_demo::bytecode::MethodId;
use runtime_demo::engine::{Machine, Options, Tier};
use runtime_demo::runtime::{self, CapturedConsole, Stream};
use runtime_demo::tools::debugger::{self, Debugger, Stepping};
use runtime_demo::tools::pauses::Watcher;
use runtime_demo::tools::profiler::{self, Mode, Profiler};
use rustc_hash::FxHashSet;

use crate::subject::Subject;
use crate::watching::Watching;
use crate::{audits, debugging, watchdog};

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
    pub sample: bool,
    pub debug: bool,
    pub watch: bool,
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
        sample: false,
        debug: false,
        watch: false,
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
            sample: usually(),
            debug: usually(),
            is_virtual: usually(),
            is_crowded: usually(),
            watch: usually(),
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
            ("sample", self.sample),
            ("debug", self.debug),
            ("watch", self.watch),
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
    let (subject, compiled) = (subject.clone(), subject.compile()?);
    let (console, mut rng) = (Arc::new(CapturedConsole::default()), Rng::with_seed(plan.seed));
    let mut options = Options {
        runtime: runtime::Options {
            heap_limit: 64 << 20,
            gc_stress: plan.gc_stress,
            freezable: plan.sample,
            console: console.clone(),
            ..runtime::Options::default()
        },
        tier: plan.tier,
        optimize: plan.optimize,
        tiering_delay: Duration::from_micros(rng.u64(..2000)),
        hold_backpatch_lock: Duration::from_micros(if rng.u8(..4) == 0 { 200 } else { 0 }),
        keep_positions: rng.bool(),
        ..Options::default()
    };
    let watcher =
        plan.watch.then(|| Watcher::new(&mut options.runtime)).transpose().map_err(text)?;
    let (machine, debugger) = if plan.debug {
        let stepping = if rng.u8(..4) == 0 { Stepping::WholeThread } else { Stepping::OneFrame };
        let options = debugger::Options {
            engine: options,
            stepping,
            evaluation_timeout: PATIENCE,
            ..debugger::Options::default()
        };
        let debugger = Debugger::new(compiled, options).map_err(text)?;
        (debugger.machine().clone(), Some(debugger))
    } else {
        (Machine::new(Arc::new(compiled.program), options).map_err(text)?, None)
    };
    let vm = Arc::clone(&machine.vm);
    let work = move || disturb(&machine, debugger, watcher, &subject, plan, rng);
    totals.merge(watchdog::guard(&vm, PATIENCE, work)?);

    let stats = &vm.stats;
    if stats.compile_failures.get() > 0 {
        return Err("the JIT failed on a method, and left it to the interpreter".into());
    }
    totals.add("runs", 1);
    totals.add("compilations", stats.compilations.get());
    totals.add("recompilations", stats.recompilations.get());
    totals.add("OSR entries", stats.osr_entries.get());
    totals.add("deoptimizations", stats.deoptimizations.get());
    totals.add("collections", stats.collections.get());
    totals.add("young collections", stats.young_collections.get());
    totals.add("unmounts", stats.unmounts.get());
    match (vm.threads.wait(), console.text(Stream::Err)) {
        (0, errors) if !errors.contains("Exception in thread") => Ok(console.text(Stream::Out)),
        (status, errors) => Err(format!("it ended with status {status}\n{errors}")),
    }
}

fn text(error: impl fmt::Display) -> String {
    error.to_string()
}

/// Starts the program, and disturbs it until all its threads have gone.
fn disturb(
    machine: &Machine,
    debugger: Option<Debugger>,
    watcher: Option<Arc<Watcher>>,
    subject: &Subject,
    plan: Plan,
    mut rng: Rng,
) -> Result<Totals, String> {
    let (mut totals, arguments) = (Totals::default(), subject.arguments(plan));
    let (rate, depth) = (rng.u32(500..=profiler::HIGHEST_RATE), 1 << rng.u32(..11));
    let options = profiler::Options {
        rate,
        depth,
        mode: [Mode::Cpu, Mode::Cpu, Mode::Wall, Mode::Lock][rng.usize(..4)],
        by_thread: rng.bool(),
        by_line: machine.engine.options.keep_positions,
        hesitation: Duration::from_micros(if rng.bool() { rng.u64(..5000) } else { 0 }),
    };
    let watching = watcher.map(|watcher| Watching::start(&machine.vm, watcher, rng.fork()));
    let profiler =
        plan.sample.then(|| Profiler::start(machine, options)).transpose().map_err(text)?;
    let invalidator = plan.invalidate.then(|| {
        let (machine, rng) = (machine.clone(), rng.fork());
        std::thread::spawn(move || invalidate(&machine, rng))
    });
    match debugger {
        Some(mut debugger) => {
            debugger.start(arguments, rng.bool()).map_err(text)?;
            debugging::debug(&mut debugger, subject, rng, &mut totals)?;
        }
        None => machine.vm.start(arguments).map_err(text)?,
    }
    machine.vm.join();
    if let Some(invalidator) = invalidator {
        totals.add("invalidations", invalidator.join().map_err(|_| "an invalidation panicked")??);
    }
    watching.map_or(Ok(()), |watching| watching.finish(&mut totals))?;
    if let Some(profile) = profiler.map(Profiler::finish) {
        totals.add("samples", profile.taken);
        audits::check_stacks(&machine.vm, &profile)?;
    }
    Ok(totals)
}

/// Throws away random compiled code until the program ends. Returns how many times.
fn invalidate(machine: &Machine, mut rng: Rng) -> Result<u64, String> {
    let (mut pace, odds, mut times) = (Pace::new(rng.fork()), 2 << rng.u32(..4), 0);
    let mut gone = FxHashSet::default();
    while machine.vm.threads.status().is_none() {
        std::thread::sleep(pace.next());
        let salt = rng.u64(..);
        let is_doomed = |id: MethodId| Rng::with_seed(salt ^ u64::from(id.0)).u32(..odds) == 0;
        for (code, method) in audits::running_code(&machine.vm) {
            if gone.contains(&code) {
                let name = machine.vm.method_name(machine.vm.method(method));
                return Err(format!("{name} still runs code that was thrown away"));
            }
            gone.extend(is_doomed(method).then_some(code));
        }
        machine.invalidate(is_doomed).map_err(text)?;
        times += 1;
    }
    Ok(times)
}

/// Random delays between disturbances. They grow without limit, so that the program gets to its end
/// even on a machine that is slow to compile what is thrown away.
pub struct Pace {
    rng: Rng,
    longest: Duration,
}

impl Pace {
    pub fn new(mut rng: Rng) -> Self {
        Self { longest: Duration::from_micros(1 << rng.u32(9..14)), rng }
    }

    pub fn next(&mut self) -> Duration {
        self.longest = self.longest.mul_f64(1.05);
        self.longest.mul_f64(self.rng.f64())
    }
}
