//! `runtime-demo run`.

use std::io::Write;

use clap::Args;

use super::Failure;
use super::arguments::{EngineArguments, ProgramArguments, link};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    engine: EngineArguments,
    /// Afterwards, print what the JIT and the collector did on standard error
    #[arg(long)]
    stats: bool,
    #[command(flatten)]
    program: ProgramArguments,
}

pub fn main(Arguments { engine, stats, program }: Arguments) -> Result<i32, Failure> {
    let machine = link(program.compile()?.program, engine.options())?;
    let status =
        machine.run(program.arguments).map_err(Failure::cannot("start the main thread"))?;
    if stats {
        let _ = write!(std::io::stderr(), "{}", machine.vm.stats);
    }
    Ok(status)
}
