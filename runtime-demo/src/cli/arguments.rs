//! The arguments that several commands share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Failure;
use super::failure::show;
use crate::bytecode::Checked;
use crate::engine::{Machine, Options, Tier};
use crate::frontend::{self, Compiled, Source};
use crate::runtime;
use crate::tools::messages;
use crate::tools::threads::dump_on_quit;

/// A program and its arguments.
#[derive(Args)]
pub struct ProgramArguments {
    /// Java files, which form one namespace. The first has `main`
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Add a file that may change independently of the others, or mark one as such
    #[arg(long, value_name = "FILE")]
    pub separate: Vec<PathBuf>,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARG")]
    pub arguments: Vec<String>,
}

impl ProgramArguments {
    pub fn compile(&self) -> Result<Compiled, Failure> {
        let is_in = |list: &[PathBuf], path: &Path| {
            let identity = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
            list.iter().any(|other| identity(other) == identity(path))
        };
        let added = self.separate.iter().filter(|path| !is_in(&self.files, path));
        let sources = self.files.iter().chain(added).map(|path| {
            let is_separate = is_in(&self.separate, path);
            Source::read(path).map(|source| if is_separate { source.separate() } else { source })
        });
        let compiled = frontend::compile(&sources.collect::<Result<Vec<_>, _>>()?)?;
        compiled.warnings.iter().for_each(show);
        // Before anything that the program says.
        messages::flush();
        Ok(compiled)
    }
}

/// How to run it.
#[derive(Args)]
pub struct EngineArguments {
    #[arg(long, value_enum, default_value_t)]
    pub tier: Tier,
    /// The most memory for objects, such as 64m or 2g
    #[arg(long, value_name = "SIZE", default_value = "1g", value_parser = heap_size)]
    pub heap: usize,
    /// Collect garbage at every allocation, or nearly so once much is live
    #[arg(long)]
    pub gc_stress: bool,
    /// Clear, copy and compare a huge array with no poll, so that every stop waits for it
    #[arg(long)]
    pub unbounded_work: bool,
    /// Compile without inlining, devirtualization or other optimization
    #[arg(long)]
    pub no_opt: bool,
    /// Leave calls of default methods and covariant overrides virtual, as .NET does
    #[arg(long)]
    pub dotnet_refusals: bool,
    /// For benchmarks: leave this out of compiled code
    #[arg(long, value_enum, hide = true)]
    pub without: Option<crate::engine::jit::Feature>,
}

impl EngineArguments {
    pub fn options(&self) -> Options {
        Options {
            runtime: runtime::Options {
                heap_limit: self.heap,
                gc_stress: self.gc_stress,
                unbounded_work: self.unbounded_work,
                ..runtime::Options::default()
            },
            tier: self.tier,
            optimize: !self.no_opt,
            dotnet_refusals: self.dotnet_refusals,
            without: self.without,
            ..Options::default()
        }
    }
}

pub fn link(program: Checked, options: Options) -> Result<Machine, Failure> {
    let machine =
        Machine::new(Arc::new(program), options).map_err(Failure::cannot("load the program"))?;
    dump_on_quit(&machine.vm).map_err(Failure::cannot("catch SIGQUIT"))?;
    Ok(machine)
}

/// Makes Ctrl-C and `kill` end the program, with the status that a shell gives them, and not us.
pub fn halt_on_signal(vm: &Arc<runtime::Vm>) -> Result<(), Failure> {
    let vm = Arc::clone(vm);
    let spawned = Signals::new([SIGINT, SIGTERM]).and_then(|mut signals| {
        let halt = move || {
            for signal in signals.forever() {
                messages::hurry();
                vm.halt(128 + signal);
            }
        };
        std::thread::Builder::new().name("signals".into()).spawn(halt)
    });
    spawned.map(drop).map_err(Failure::cannot("catch Ctrl-C"))
}

fn heap_size(text: &str) -> Result<usize, String> {
    const LEAST: u64 = 64 << 10;
    let size = parse_size::Config::new().with_binary().parse_size(text);
    match size.map_err(|_| "expected a size such as 64m or 2g")? {
        ..LEAST => Err("the heap must be at least 64k".into()),
        bytes => Ok(bytes as usize),
    }
}
