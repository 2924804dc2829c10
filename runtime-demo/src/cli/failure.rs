//! A refused program, or a wrong call.

use std::io;

use anstream::{AutoStream, ColorChoice};

use crate::frontend::Diagnostic;
use crate::tools::messages;
use crate::tools::report::FileError;
use crate::tools::table::harmless;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Refused(#[from] Diagnostic),
    #[error("{0}")]
    Other(String),
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        Self::Other(harmless(&error.to_string()))
    }
}

impl Failure {
    /// For `map_err`: "cannot `action`", and the cause.
    pub fn cannot(action: &str) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Other(format!("cannot {action}: {error}"))
    }

    /// The plain text, for a command that goes on and puts `error: ` before it.
    pub fn into_message(self) -> String {
        self.to_string().trim_start_matches("error: ").into()
    }

    /// Prints it, and returns the exit status.
    pub fn report(self) -> i32 {
        match self {
            Self::Refused(diagnostic) => show(&diagnostic),
            Self::Other(message) => {
                let text = anstream::adapter::strip_str(message.trim_end());
                messages::tell(format_args!("error: {text}\n"));
            }
        }
        2
    }
}

/// Prints it, in colour where that is wanted.
pub fn show(diagnostic: &Diagnostic) {
    let is_colored = AutoStream::choice(&io::stderr()) != ColorChoice::Never;
    messages::tell(format_args!("{}\n", diagnostic.render(is_colored).trim_end()));
}
