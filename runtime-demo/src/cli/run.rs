//! `runtime-demo run`.

use std::io::Write;

use clap::Args;

use super::Failure;
use super::arguments::{EngineArguments, ProgramArguments};
use super::saved_profile::ProfileArguments;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    engine: EngineArguments,
    #[command(flatten)]
    profile: ProfileArguments,
    /// Afterwards, print what the JIT and the collector did on standard error
    #[arg(long)]
    stats: bool,
    #[command(flatten)]
    program: ProgramArguments,
}

pub fn main(Arguments { engine, profile, stats, program }: Arguments) -> Result<i32, Failure> {
    let (machine, status) = profile.run(program, engine.options())?;
    if stats {
        let _ = write!(std::io::stderr(), "{}", machine.vm.stats);
    }
    Ok(status)
}
