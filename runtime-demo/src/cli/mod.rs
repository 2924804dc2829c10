//! The command line. Each command has a file, which turns its arguments into one call of a tool.

mod arguments;
mod failure;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::failure::Failure;

/// A runtime for a subset of Java, built to prove four small crates.
#[derive(Parser)]
#[command(name = "runtime-demo", version)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program
    Run(run::Arguments),
}

pub fn main() -> ExitCode {
    let outcome = match CommandLine::parse().command {
        Command::Run(arguments) => run::main(arguments),
    };
    // As on any Unix, only the low byte of a status survives.
    ExitCode::from(outcome.unwrap_or_else(Failure::report) as u8)
}
