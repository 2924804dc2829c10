//! The command line. Each command has a file, which turns its arguments into one call of a tool.

mod arguments;
mod dap;
mod debug;
mod failure;
mod jit_report;
mod profile;
mod run;
mod saved_profile;
mod tour;
mod watch;

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};
use clap::{Parser, Subcommand};

use self::failure::Failure;
use crate::tools::messages;
use crate::tools::table::harmless;

/// A runtime for a subset of Java, built to prove four small crates.
#[derive(Parser)]
#[command(name = "runtime-demo", version, args_conflicts_with_subcommands = true)]
struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    tour: tour::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Show five problems before and after their fixes (the default)
    Tour(tour::Arguments),
    /// Run a program
    Run(run::Arguments),
    /// Debug a program in the terminal
    Debug(debug::Arguments),
    /// Speak the Debug Adapter Protocol on standard input and output
    Dap,
    /// Run a program, and sample where its time goes
    Profile(profile::Arguments),
    #[command(name = crate::tools::tour::sampler::CHILD_COMMAND, hide = true)]
    SamplerChild(tour::SamplerChild),
    /// Run a program, and explain what the JIT made of each virtual and interface call
    JitReport(jit_report::Arguments),
}

pub fn main() -> ExitCode {
    let CommandLine { command, tour } =
        CommandLine::try_parse().unwrap_or_else(|error| suggest_run(error).exit());
    crate::runtime::host::economize();
    let outcome = match command.unwrap_or(Command::Tour(tour.into())) {
        Command::Tour(arguments) => tour::main(arguments),
        Command::Run(arguments) => run::main(arguments),
        Command::Debug(arguments) => debug::main(arguments),
        Command::Dap => dap::main(),
        Command::Profile(arguments) => profile::main(arguments),
        Command::SamplerChild(arguments) => tour::sampler_child(arguments),
        Command::JitReport(arguments) => jit_report::main(arguments),
    };
    let status = outcome.unwrap_or_else(Failure::report);
    messages::flush();
    // As on any Unix, only the low byte of a status survives.
    ExitCode::from(status as u8)
}

/// Adds a tip to the error for `runtime-demo Main.java`, which is how `java` is called.
fn suggest_run(mut error: clap::Error) -> clap::Error {
    let words: Vec<String> =
        std::env::args_os().skip(1).map(|it| it.display().to_string()).collect();
    let has_command = words.first().is_some_and(|first| Command::has_subcommand(first));
    let file = words.iter().find(|word| word.ends_with(".java"));
    if let Some(file) = file.filter(|_| !has_command) {
        let tip = format!("to run a program, use `runtime-demo run {}`", harmless(file));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}
