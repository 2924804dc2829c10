//! `runtime-demo jit-report`.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::Failure;
use super::arguments::{EngineArguments, ProgramArguments};
use super::saved_profile::ProfileArguments;
use crate::engine::jit::{self, Compiler};
use crate::runtime::StandardConsole;
use crate::tools::messages;
use crate::tools::report::{Damage, FileError, Format, Recording, Replayed, Report};

#[derive(Args)]
pub struct Arguments {
    /// Compare each direct call with the dynamic class profile, and exit with 1 if one disagrees
    #[arg(long)]
    check: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Write each compilation's questions and answers to this file
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Compile again from a recording, and print its report without running a program
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with_all = [
            "record", "files", "separate", "arguments", "tier", "heap", "gc_stress", "no_opt",
            "dotnet_refusals", "unbounded_work", "load_profile", "save_profile",
        ],
    )]
    replay: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineArguments,
    #[command(flatten)]
    profile: ProfileArguments,
    #[command(flatten)]
    program: ProgramArguments,
}

pub fn main(arguments: Arguments) -> Result<i32, Failure> {
    let json = arguments.json;
    let (report, status) = match &arguments.replay {
        Some(path) => (replay(path, arguments.check)?, 0),
        None => run(arguments)?,
    };
    let text = match json {
        true => serde_json::to_string_pretty(&report).expect("plain data") + "\n",
        false => report.to_string(),
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::cannot("write the report")(error))
        }
        _ => Ok(if report.disagrees() { 1 } else { status }),
    }
}

fn run(arguments: Arguments) -> Result<(Report, i32), Failure> {
    let Arguments { check, record, engine, profile, program, .. } = arguments;
    record.as_deref().map(Recording::check_writable).transpose()?;
    let mut options = engine.options();
    options.keep_transcripts = true;
    options.runtime.console = Arc::new(StandardConsole::ErrorOnly);
    let machine = profile.load(&program, options)?;
    let status = profile.run(&machine, program.arguments)?;
    let recording = Recording::capture(&machine).map_err(unsupported)?;
    record.map(|path| recording.write(&path)).transpose()?;
    Ok((Report::new(&recording, check).expect("a new recording is whole"), status))
}

fn replay(path: &Path, check: bool) -> Result<Report, Failure> {
    let damaged = |damage: Damage| FileError::Damaged(path.into(), damage.to_string());
    let recording = Recording::read(path)?;
    let mut compiler = Compiler::new(recording.is_optimized()).map_err(unsupported)?;
    let Replayed { compilations, failed, changed, .. } =
        recording.replay(&mut compiler).map_err(damaged)?;
    for (count, what) in [(failed, "cannot repeat"), (changed, "would decide otherwise in")] {
        if count > 0 {
            let note = format!("this build {what} {count} of the {compilations} compilations");
            messages::tell(format_args!("note: {note}; the report is the recorded run's\n"));
        }
    }
    messages::flush();
    Ok(Report::new(&recording, check).map_err(damaged)?)
}

fn unsupported(error: jit::Error) -> Failure {
    Failure::Other(error.to_string())
}
