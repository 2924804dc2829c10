//! A runtime together with the engine that runs it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::code::CodeCache;
use super::tiering::Tiering;
use super::{Observer, Runner, transitions};
use crate::bytecode::{Program, Retain};
use crate::runtime::threads::Mutator;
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
    /// How long no new method must have run before counted calls lead to compilation.
    pub tiering_delay: Duration,
    /// A delay point: background threads keep the backpatch lock this long, polling meanwhile.
    pub hold_backpatch_lock: Duration,
    /// With one, source variables stay readable in every frame.
    pub observer: Option<Arc<dyn Observer>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            runtime: runtime::Options::default(),
            tier: Tier::default(),
            optimize: true,
            tiering_delay: Duration::from_millis(100),
            hold_backpatch_lock: Duration::ZERO,
            observer: None,
        }
    }
}

pub struct Engine {
    pub options: Options,
    pub(super) tiering: Tiering,
    pub(super) code: CodeCache,
}

/// The engine as the runtime holds it.
struct Shared(Arc<Engine>);

impl Executor for Shared {
    fn run(&self, mutator: &Mutator) {
        Runner::with(&self.0, mutator, |runner| runner.run_fiber());
    }

    fn halted(&self) {
        self.0.tiering.close();
    }
}

#[derive(Clone)]
pub struct Machine {
    pub vm: Arc<Vm>,
    pub engine: Arc<Engine>,
}

impl Machine {
    /// Links `program`, which has been verified. Nothing runs until [`Vm::start`].
    pub fn new(program: Arc<Program>, mut options: Options) -> io::Result<Self> {
        if options.observer.is_some() {
            options.runtime.retain = Retain::Locals;
        }
        let runtime = options.runtime.clone();
        let engine =
            Arc::new(Engine { options, tiering: Tiering::default(), code: CodeCache::default() });
        let executor = Arc::new(Shared(Arc::clone(&engine)));
        Ok(Self { vm: Vm::new(program, runtime, transitions::STUBS, executor)?, engine })
    }

    /// Runs the program, and returns its exit status.
    pub fn run(&self, arguments: Vec<String>) -> io::Result<i32> {
        self.vm.start(arguments)?;
        Ok(self.vm.threads.wait())
    }
}
