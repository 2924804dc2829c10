//! `runtime-demo debug`.

use std::sync::Arc;
use std::time::Duration;

use clap::Args;

use super::Failure;
use super::arguments::{EngineArguments, ProgramArguments};
use crate::runtime::Protection;
use crate::tools::debugger::{Debugger, Options, Stepping, terminal};
use crate::tools::threads::dump_on_quit;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    engine: EngineArguments,
    /// How the backpatch lock keeps out of the way of evaluations
    #[arg(long, value_enum, default_value_t)]
    protection: Protection,
    /// How much of a thread is interpreted during a step over or out
    #[arg(long, value_enum, default_value_t)]
    stepping: Stepping,
    /// Abandon an evaluation after this many milliseconds
    #[arg(long, value_name = "MS", default_value_t = 5000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    evaluation_timeout: u32,
    /// Let a step keep other threads at their breakpoints for this many milliseconds
    #[arg(long, value_name = "MS", default_value_t = 1000)]
    step_patience: u32,
    /// Move a breakpoint on a line with no code to the next that has some, instead of refusing it
    #[arg(long)]
    move_breakpoints: bool,
    /// Make background threads keep the backpatch lock this long, to bring out its hazard
    #[arg(long, value_name = "MS", default_value_t = 0)]
    hold_backpatch_lock: u32,
    #[command(flatten)]
    pub program: ProgramArguments,
}

impl Arguments {
    pub fn options(&self) -> Options {
        let mut engine = self.engine.options();
        engine.runtime.protection = self.protection;
        engine.hold_backpatch_lock = Duration::from_millis(self.hold_backpatch_lock.into());
        Options {
            engine,
            stepping: self.stepping,
            evaluation_timeout: Duration::from_millis(self.evaluation_timeout.into()),
            step_patience: Duration::from_millis(self.step_patience.into()),
            moves_breakpoints: self.move_breakpoints,
            ..Options::default()
        }
    }

    fn load(&self) -> Result<Debugger, Failure> {
        let options = Options { log: Some(Arc::new(terminal::log)), ..self.options() };
        let debugger = Debugger::new(self.program.compile()?, options)
            .map_err(Failure::cannot("reserve the program's memory"))?;
        dump_on_quit(&debugger.machine().vm).map_err(Failure::cannot("catch SIGQUIT"))?;
        Ok(debugger)
    }
}

pub fn main(arguments: Arguments) -> Result<i32, Failure> {
    let reload = || arguments.load().map_err(Failure::into_message);
    terminal::converse(arguments.load()?, &reload, arguments.program.arguments.clone())
        .map_err(Failure::cannot("read commands"))
}
