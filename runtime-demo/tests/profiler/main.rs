//! The profiler. Tests that count samples run it in this process, and wait until it has enough.

mod command;
mod locks;
mod modes;
mod sampling;
mod shares;
mod stacks;
#[path = "../support/mod.rs"]
mod support;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use runtime_demo::engine::{self, Machine, Tier};
use runtime_demo::frontend::{self, Source};
use runtime_demo::runtime::{CapturedConsole, Stream};
use runtime_demo::tools::profiler::{self, Allocator, Options, Profile, Profiler};

use self::support::wait_until;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator::Aborting;

const FASTEST: Options = Options { rate: profiler::HIGHEST_RATE, ..Options::DEFAULT };

/// A program that runs until this is dropped. It prints something once it is under way.
struct Running {
    machine: Machine,
    /// A process has one freeze at a time, so samplers would only wait for each other.
    _turn: MutexGuard<'static, ()>,
}

impl Running {
    fn start(name: &str, tier: Tier, optimize: bool) -> Self {
        Self::start_with(name, engine::Options { tier, optimize, ..engine::Options::default() })
    }

    fn start_with(name: &str, mut options: engine::Options) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let source = Source::read(support::guest(&format!("profiler/{name}.java"))).unwrap();
        let program = frontend::compile(&[source]).unwrap().program;
        options.runtime.freezable = true;
        let console = Arc::new(CapturedConsole::default());
        options.runtime.console = console.clone();
        let running =
            Self { machine: Machine::new(Arc::new(program), options).unwrap(), _turn: TURN.lock() };
        running.machine.vm.start(Vec::new()).unwrap();
        wait_until("the program's output", || !console.text(Stream::Out).is_empty());
        running
    }

    /// Profiles it until there are this many samples, calling `meanwhile` now and then.
    fn profile_as(&self, options: Options, samples: u64, mut meanwhile: impl FnMut()) -> Profile {
        let profiler = Profiler::start(&self.machine, options).unwrap();
        let mut taken = 0;
        while taken < samples {
            wait_until("another sample", || {
                assert_eq!(self.machine.vm.threads.status(), None, "the program ended");
                // It may throw code away, which needs time to be compiled again and to run.
                std::thread::sleep(Duration::from_millis(10));
                meanwhile();
                profiler.taken() > taken
            });
            taken = profiler.taken();
        }
        profiler.finish()
    }

    fn profile(&self, samples: u64) -> Profile {
        self.profile_as(FASTEST, samples, || ())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.machine.vm.halt(0);
    }
}

/// The samples whose innermost frame is `name`.
fn own(profile: &Profile, name: &str) -> u64 {
    profile.shares().iter().filter(|share| share.name == name).map(|share| share.own).sum()
}

/// The samples that have `name` anywhere.
fn total(profile: &Profile, name: &str) -> u64 {
    profile.shares().iter().filter(|share| share.name == name).map(|share| share.total).sum()
}
