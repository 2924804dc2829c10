//! `runtime-demo profile`.

use std::path::PathBuf;

use clap::{Args, value_parser};

use super::Failure;
use super::arguments::{EngineArguments, ProgramArguments, halt_on_signal, link};
use crate::tools::messages::tell;
use crate::tools::profiler::{GREATEST_DEPTH, HIGHEST_RATE, Mode, Options, Output, Profiler};

#[derive(Args)]
pub struct Arguments {
    /// Where to save the profile: a .svg flame graph, .folded stacks, or .pb.gz for pprof
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Which time to count
    #[arg(long, value_enum, default_value_t = Options::DEFAULT.mode)]
    mode: Mode,
    /// Start each stack at its thread, and count each thread's lost samples
    #[arg(long)]
    by_thread: bool,
    /// Make each line of a method a frame of its own
    #[arg(long)]
    by_line: bool,
    /// Samples for each second of a thread's time
    #[arg(long, value_name = "HZ", default_value_t = Options::DEFAULT.rate)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(HIGHEST_RATE)))]
    rate: u32,
    /// The most frames in a sample. A deeper stack keeps its innermost
    #[arg(long, value_name = "N", default_value_t = Options::DEFAULT.depth)]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(GREATEST_DEPTH)))]
    depth: u32,
    /// Afterwards, print what the JIT and the collector did on standard error
    #[arg(long)]
    stats: bool,
    #[command(flatten)]
    engine: EngineArguments,
    #[command(flatten)]
    program: ProgramArguments,
}

pub fn main(arguments: Arguments) -> Result<i32, Failure> {
    let Arguments { output, mode, by_thread, by_line, rate, depth, stats, engine, program } =
        arguments;
    let (path, write) = (output.display(), format!("write {}", output.display()));
    let file = Output::new(&output).map_err(Failure::cannot(&write))?;
    let mut options = engine.options();
    options.keep_positions = by_line;
    options.runtime.freezable = true;
    let machine = link(program.compile()?.program, options)?;
    halt_on_signal(&machine.vm)?;

    let sampling = Options { rate, depth, mode, by_thread, by_line, ..Options::DEFAULT };
    let profiler =
        Profiler::start(&machine, sampling).map_err(Failure::cannot("start the profiler"))?;
    let status =
        machine.run(program.arguments).map_err(Failure::cannot("start the main thread"))?;
    let profile = profiler.finish();

    let (saved, last_line) = match profile.taken {
        0 if mode == Mode::Lock => {
            (Ok(()), format!("No wait for a monitor was seen, so {path} was not written."))
        }
        0 => (Ok(()), format!("The program was too short to sample, so {path} was not written.")),
        _ => (file.save(&profile), format!("Wrote {path}")),
    };
    tell(format_args!("\n{profile}"));
    if stats {
        tell(format_args!("\n{}", machine.vm.statistics()));
    }
    saved.map_err(Failure::cannot(&write))?;
    tell(last_line + "\n");
    Ok(status)
}
