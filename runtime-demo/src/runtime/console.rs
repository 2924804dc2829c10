//! Where the guest's output goes.

use std::io::{self, Write};

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

pub trait Console: Send + Sync {
    /// Writes one `print`, in one piece. The thread is preemptive, so this may block. An error on
    /// [`Stream::Out`] ends the program.
    fn write(&self, stream: Stream, text: &str) -> io::Result<()>;
}

/// The process's own streams, unbuffered as Java's are.
#[derive(Clone, Copy)]
pub enum StandardConsole {
    Both,
    /// For a command whose standard output is its own report.
    ErrorOnly,
}

impl Console for StandardConsole {
    fn write(&self, stream: Stream, text: &str) -> io::Result<()> {
        match (self, stream) {
            (Self::Both, Stream::Out) => {
                let mut out = io::stdout().lock();
                out.write_all(text.as_bytes()).and_then(|()| out.flush())
            }
            _ => io::stderr().write_all(text.as_bytes()),
        }
    }
}

/// Keeps the output in memory.
#[derive(Default)]
pub struct CapturedConsole([Mutex<String>; 2]);

impl CapturedConsole {
    pub fn text(&self, stream: Stream) -> String {
        self.0[stream as usize].lock().clone()
    }
}

impl Console for CapturedConsole {
    fn write(&self, stream: Stream, text: &str) -> io::Result<()> {
        self.0[stream as usize].lock().push_str(text);
        Ok(())
    }
}
