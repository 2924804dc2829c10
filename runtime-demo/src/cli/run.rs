//! `runtime-demo run`.

use clap::Args;

use super::Failure;
use super::arguments::{EngineArguments, ProgramArguments, halt_on_signal};
use super::saved_profile::ProfileArguments;
use super::watch::WatchArguments;
use crate::tools::messages;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    engine: EngineArguments,
    #[command(flatten)]
    profile: ProfileArguments,
    /// Afterwards, or at Ctrl-C, print what the JIT and the collector did on standard error
    #[arg(long)]
    stats: bool,
    #[command(flatten)]
    watch: WatchArguments,
    #[command(flatten)]
    program: ProgramArguments,
}

pub fn main(arguments: Arguments) -> Result<i32, Failure> {
    let Arguments { engine, profile, stats, watch, program } = arguments;
    let mut options = engine.options();
    let watch = watch.prepare(&mut options.runtime)?;
    let machine = profile.load(&program, options)?;
    if stats || watch.is_some() {
        halt_on_signal(&machine.vm)?;
    }
    watch.iter().for_each(|watch| watch.begin(&machine.vm));
    let status = profile.run(&machine, program.arguments);
    // Before the stop that ends a trace, which is none of the program's.
    let statistics = machine.vm.statistics();
    let ended = watch.map_or(Ok(()), |watch| watch.end(&machine.vm));
    let status = status?;
    if stats {
        messages::tell(statistics);
    }
    ended.map(|()| status)
}
