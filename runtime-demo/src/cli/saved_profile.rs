//! `--load-profile` and `--save-profile`, which `run` and `jit-report` share.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use super::Failure;
use super::arguments::{ProgramArguments, link};
use crate::engine::{Machine, Options};
use crate::tools::messages;
use crate::tools::report::{Format, SavedProfile};
use crate::tools::table::harmless;

/// How many changed methods get a warning of their own.
const MOST_WARNINGS: usize = 20;

#[derive(Args)]
pub struct ProfileArguments {
    /// Start from the class profiles in this file, and compile its hot methods at once
    #[arg(long, value_name = "FILE")]
    load_profile: Option<PathBuf>,
    /// Afterwards, write the class profiles to this file
    #[arg(long, value_name = "FILE")]
    save_profile: Option<PathBuf>,
}

impl ProfileArguments {
    /// Links a program, with the profile that it is to start from.
    pub fn load(
        &self,
        arguments: &ProgramArguments,
        mut options: Options,
    ) -> Result<Machine, Failure> {
        let program = arguments.compile()?.program;
        self.save_profile.as_deref().map(SavedProfile::check_writable).transpose()?;
        if let Some(path) = &self.load_profile {
            let saved = SavedProfile::read(path)?;
            let (profile, dropped) = saved.apply(&program);
            let warn = |what: &str| {
                let text = format!("{}: dropped the profile of {what}", path.display());
                messages::tell(format_args!("warning: {}\n", harmless(&text)));
            };
            for name in dropped.iter().take(MOST_WARNINGS) {
                warn(&format!("{name}, whose source has changed"));
            }
            if dropped.len() > MOST_WARNINGS {
                warn(&format!("{} more", dropped.len() - MOST_WARNINGS));
            }
            messages::flush();
            options.profile = Arc::new(profile);
        }
        link(program, options)
    }

    /// Runs it, saves its profile, and returns its exit status.
    pub fn run(&self, machine: &Machine, arguments: Vec<String>) -> Result<i32, Failure> {
        let status = machine.run(arguments).map_err(Failure::cannot("start the main thread"))?;
        if let Some(path) = &self.save_profile {
            SavedProfile::capture(machine).write(path)?;
        }
        Ok(status)
    }
}
