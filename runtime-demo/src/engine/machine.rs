//! A runtime together with the engine that runs it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;

use super::code::CodeCache;
use super::jit::Transcript;
use super::tiering::{Tiering, WARM};
use super::{MethodProfile, Observer, Runner, StaticProfile, transitions};
use crate::bytecode::{Checked, MethodId, Retain, verify};
use crate::runtime::threads::VmThread;
use crate::runtime::{self, Executor, Vm};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tier {
    /// Never compile
    Interpreter,
    /// Compile each method before its first call
    Jit,
    /// Interpret, and compile what is hot in the background
    #[default]
    Tiered,
}

#[derive(Clone)]
pub struct Options {
    pub runtime: runtime::Options,
    pub tier: Tier,
    /// Whether the JIT inlines, devirtualizes and runs Cranelift's optimizer.
    pub optimize: bool,
    /// Leave calls of default methods and covariant overrides virtual, as .NET's JIT does.
    pub dotnet_refusals: bool,
    pub without: Option<super::jit::Feature>,
    /// Once compiled code takes this many bytes, nothing more is compiled.
    pub code_limit: usize,
    /// How long no new method must have run before counted calls lead to compilation.
    pub tiering_delay: Duration,
    /// A delay point: background threads keep the backpatch lock this long, polling meanwhile.
    pub hold_backpatch_lock: Duration,
    /// From an earlier run.
    pub profile: Arc<StaticProfile>,
    /// Keep a transcript of each compilation, and have compiled code say what it inlines and calls.
    pub keep_transcripts: bool,
    /// Have the interpreter record each instruction that it comes to, for a sampler of lines.
    pub keep_positions: bool,
    /// With one, source variables stay readable in every frame.
    pub observer: Option<Arc<dyn Observer>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            runtime: runtime::Options::default(),
            tier: Tier::default(),
            optimize: true,
            dotnet_refusals: false,
            without: None,
            code_limit: 256 << 20,
            tiering_delay: Duration::from_millis(100),
            hold_backpatch_lock: Duration::ZERO,
            profile: Arc::default(),
            keep_transcripts: false,
            keep_positions: false,
            observer: None,
        }
    }
}

pub struct Engine {
    pub options: Options,
    pub(super) tiering: Tiering,
    pub(super) code: CodeCache,
    pub(super) transcripts: Mutex<Vec<Transcript>>,
    /// For each method, whether an inlined copy has run. Empty unless transcripts are kept.
    pub(super) run_flags: Box<[AtomicBool]>,
    /// Likewise, for each of its virtual calls, how many were made that are not in its profile.
    pub(super) call_counts: Box<[Box<[AtomicU64]>]>,
}

impl Engine {
    /// Those of the compilations that have finished, if [`Options::keep_transcripts`] is set.
    pub fn transcripts(&self) -> Vec<Transcript> {
        self.transcripts.lock().clone()
    }

    /// Unless transcripts are kept, this misses a method that has only run inlined.
    pub fn has_run(&self, vm: &Vm, id: MethodId) -> bool {
        vm.method(id).calls.load(Relaxed) > 0
            || self.run_flags.get(id.index()).is_some_and(|flag| flag.load(Relaxed))
    }

    /// How often a virtual call has been made, if transcripts are kept. Racing threads may lose some.
    pub fn calls_at(&self, vm: &Vm, id: MethodId, site: u16) -> Option<u64> {
        let elsewhere = self.call_counts.get(id.index())?[usize::from(site)].load(Relaxed);
        Some(elsewhere + vm.method(id).sites[usize::from(site)].profile.total())
    }

    /// Whether the method has been worth compiling, in this run or an earlier one.
    pub fn is_hot(&self, vm: &Vm, id: MethodId) -> bool {
        vm.method(id).calls.load(Relaxed) >= WARM || self.was_hot(id)
    }

    pub(super) fn was_hot(&self, id: MethodId) -> bool {
        matches!(self.options.profile.get(&id), Some(MethodProfile { is_hot: true, .. }))
    }
}

/// The engine as the runtime holds it.
struct Shared(Arc<Engine>);

impl Executor for Shared {
    unsafe fn run(&self, me: &VmThread) {
        // SAFETY: the caller's promise.
        Runner::with(&self.0, me, |runner| unsafe { runner.run_fiber() });
    }
}

#[derive(Clone)]
pub struct Machine {
    pub vm: Arc<Vm>,
    pub engine: Arc<Engine>,
}

impl Machine {
    /// Verifies and links `program`. Nothing runs until [`Vm::start`].
    pub fn new(program: Arc<Checked>, mut options: Options) -> io::Result<Self> {
        verify(&program).map_err(io::Error::other)?;
        if options.observer.is_some() {
            options.runtime.retain = Retain::Locals;
        }
        let runtime = options.runtime.clone();
        let tracked = if options.keep_transcripts { program.methods.len() } else { 0 };
        let engine = Arc::new(Engine {
            options,
            tiering: Tiering::default(),
            code: CodeCache::default(),
            transcripts: Mutex::default(),
            run_flags: (0..tracked).map(|_| AtomicBool::new(false)).collect(),
            call_counts: (program.methods[..tracked].iter())
                .map(|method| method.receivers.iter().map(|_| AtomicU64::new(0)).collect())
                .collect(),
        });
        let executor = Arc::new(Shared(Arc::clone(&engine)));
        // SAFETY: it has been verified above, and the stubs are the engine's.
        Ok(Self { vm: unsafe { Vm::new(program, runtime, transitions::STUBS, executor) }?, engine })
    }

    /// Runs the program, and returns its exit status.
    pub fn run(&self, arguments: Vec<String>) -> io::Result<i32> {
        self.vm.start(arguments)?;
        Ok(self.vm.threads.wait())
    }
}
