//! A refused program, or a wrong call.

use std::io::{self, Write};

use crate::frontend::Diagnostic;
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
        let text = match self {
            Self::Refused(diagnostic) => diagnostic.render(true),
            Self::Other(message) => format!("error: {message}"),
        };
        let _ = writeln!(anstream::stderr(), "{}", text.trim_end());
        2
    }
}
