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

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::failure::Failure;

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
    /// Show the four problems before and after their fixes (the default)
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
    let CommandLine { command, tour } = CommandLine::parse();
    let outcome = match command.unwrap_or(Command::Tour(tour.into())) {
        Command::Tour(arguments) => tour::main(arguments),
        Command::Run(arguments) => run::main(arguments),
        Command::Debug(arguments) => debug::main(arguments),
        Command::Dap => dap::main(),
        Command::Profile(arguments) => profile::main(arguments),
        Command::SamplerChild(arguments) => tour::sampler_child(arguments),
        Command::JitReport(arguments) => jit_report::main(arguments),
    };
    // As on any Unix, only the low byte of a status survives.
    ExitCode::from(outcome.unwrap_or_else(Failure::report) as u8)
}
