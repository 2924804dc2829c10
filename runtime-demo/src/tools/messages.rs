//! What the tools say on standard error.
//!
//! A thread of its own writes it, so a reader that falls behind or never reads holds up nobody else:
//! not a stop, not the answer to a signal, and not the end of the process for more than a moment.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use backpatch_lock::{Condvar, Mutex};

/// With this many bytes waiting, what is [offered](offer) is dropped.
const BACKLOG: usize = 256 << 10;

/// How long [`flush`] waits for the reader to take one more line.
const PATIENCE: Duration = Duration::from_secs(5);

/// How long it waits in all, once it has been told to [`hurry`].
const LAST_CALL: Duration = Duration::from_secs(1);

static STATE: Mutex<State> = Mutex::new(State {
    waiting: String::new(),
    dropped: 0,
    written: 0,
    has_writer: false,
    is_writing: false,
    is_hurried: false,
});
static FILLED: Condvar = Condvar::new();
static PROGRESSED: Condvar = Condvar::new();

struct State {
    waiting: String,
    /// The lines that were dropped after those.
    dropped: usize,
    /// Counts lines.
    written: u64,
    has_writer: bool,
    is_writing: bool,
    is_hurried: bool,
}

impl State {
    fn admit_losses(&mut self) {
        if let count @ 1.. = std::mem::take(&mut self.dropped) {
            let cause = "standard error was not read in time";
            let _ = writeln!(self.waiting, "warning: {count} lines dropped: {cause}");
        }
    }
}

/// Says something that there is a bounded amount of, such as a result. It ends with a line break.
pub fn tell(text: impl Display) {
    let (text, mut state) = (text.to_string(), STATE.lock());
    if !state.has_writer {
        let writer = std::thread::Builder::new().name("messages".into());
        state.has_writer = writer.spawn(write_all).is_ok();
    }
    if !state.has_writer {
        drop(state);
        return drop(io::stderr().write_all(text.as_bytes()));
    }
    state.admit_losses();
    state.waiting += &text;
    FILLED.notify_one();
}

/// Says something that may come without end, unless the reader is too far behind.
pub fn offer(text: String) {
    let mut state = STATE.lock();
    if state.waiting.len() >= BACKLOG {
        state.dropped += text.lines().count();
    } else {
        drop(state);
        tell(text);
    }
}

/// Waits for all that has been said to be written, for as long as somebody reads.
pub fn flush() {
    let mut state = STATE.lock();
    let (mut deadline, mut written) = (Instant::now() + PATIENCE, state.written);
    while state.is_writing || !state.waiting.is_empty() {
        if state.is_hurried {
            deadline = deadline.min(Instant::now() + LAST_CALL);
        } else if state.written != written {
            (deadline, written) = (Instant::now() + PATIENCE, state.written);
        }
        if Instant::now() >= deadline {
            return;
        }
        PROGRESSED.wait_until(&mut state, deadline);
    }
}

/// A signal has asked the process to end.
pub fn hurry() {
    STATE.lock().is_hurried = true;
    PROGRESSED.notify_all();
}

/// The life of the writer.
fn write_all() {
    loop {
        let mut state = STATE.lock();
        state.is_writing = false;
        PROGRESSED.notify_all();
        FILLED.wait_while(&mut state, |state| state.waiting.is_empty());
        state.admit_losses();
        state.is_writing = true;
        let text = std::mem::take(&mut state.waiting);
        drop(state);

        let mut stream = io::stderr().lock();
        for line in text.split_inclusive('\n') {
            let _ = stream.write_all(line.as_bytes());
            STATE.lock().written += 1;
            PROGRESSED.notify_all();
        }
    }
}
