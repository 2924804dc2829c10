//! A debugger that keeps the JIT on. [`Debugger`] is its core, and [`dap`] and
//! [`terminal`] are thin fronts.
//!
//! The program is either running or *stopped*, which is a debugger suspension. A guest thread that
//! reaches a breakpoint, or the end of a step, holds itself until [`Debugger::next_event`] suspends
//! the others and reports it. Threads that arrive together are reported one at a time, and one that
//! is taking a step goes first.
//!
//! | File | Job |
//! | --- | --- |
//! | `lobby` | what guest threads and the debugger share |
//! | `observer`, `triggers` | what guest threads do: deciding whether to stop, and stopping |
//! | `control`, `alone` | stopping and resuming the program, or one thread of it |
//! | `stepping` | steps, and removing frames, by `framepop` |
//! | `breakpoints` | from lines to instructions |
//! | `stacks`, `variables`, `statics`, `value` | reading and writing the program, inside a handshake |
//! | `evaluation` | running expressions on a held thread, under a timeout |

mod alone;
mod breakpoints;
mod control;
pub mod dap;
mod error;
mod evaluation;
mod lobby;
mod observer;
mod stacks;
mod statics;
mod stepping;
pub mod terminal;
mod triggers;
mod value;
mod variables;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use framepop::Step;
use suspend_point::{Suspension, ThreadId};

use self::alone::Alone;
pub use self::breakpoints::{Breakpoint, BreakpointId, Settings};
pub use self::error::{Error, Refusal, Result};
use self::lobby::Lobby;
pub use self::stacks::{Code, FrameId, StackFrame, ThreadStatus};
pub use self::stepping::Stepping;
pub use self::triggers::HitTest;
use self::value::Ending;
pub use self::variables::{Children, Container, Ended, Variable};
use crate::bytecode::{MethodId, Op, SourceFile, SourceId};
use crate::engine::{self, Machine};
use crate::frontend::{Compiled, Symbols};
use crate::runtime::Vm;
use crate::runtime::threads::FiberId;
pub use crate::tools::threads::Thread;

/// The exit status of a program that the debugger ends: that of a JVM after `SIGTERM`.
const TERMINATED: i32 = 143;

/// The cause that the debugger gives for its stops, handshakes and calls.
const LABEL: &str = "debugger";

/// Takes a line that a breakpoint has written, on the thread that reached it.
pub type Log = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone)]
pub struct Options {
    /// The debugger puts its own observer in these.
    pub engine: engine::Options,
    pub stepping: Stepping,
    /// How long an evaluation may run before it is abandoned.
    pub evaluation_timeout: Duration,
    /// How long a step may keep other threads waiting at their breakpoints.
    pub step_patience: Duration,
    /// Whether a breakpoint on a line with no code goes to the next that has some, or is refused.
    pub moves_breakpoints: bool,
    /// With none, log messages go to the program's standard output.
    pub log: Option<Log>,
    /// Called, on any thread, when [`Debugger::next_event`] may have something. It must not block.
    pub wake: Option<Arc<dyn Fn() + Send + Sync>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            engine: engine::Options::default(),
            stepping: Stepping::default(),
            evaluation_timeout: Duration::from_secs(5),
            step_patience: Duration::from_secs(1),
            moves_breakpoints: false,
            log: None,
            wake: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Every thread is now suspended, and no step is under way.
    Stopped(Stop),
    /// Virtual threads, of which there may be millions, are not announced.
    ThreadStarted(FiberId),
    ThreadEnded(FiberId),
    /// The last event.
    Exited(i32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    pub thread: FiberId,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Entry,
    /// A condition that could not be evaluated counts as true, and `complaint` says why.
    Breakpoint {
        ids: Vec<BreakpointId>,
        complaint: Option<String>,
    },
    Step,
    Pause,
    /// An exception that nothing will catch is about to be thrown. This is its class and message.
    Exception(String),
    /// The same for one that something will catch.
    Caught(String),
    /// The thread that was running alone has ended, or needs another. This says which.
    Stuck(String),
}

/// One program under control. Use it from a thread that is not attached to the program's world.
/// Dropping it ends the program.
pub struct Debugger {
    machine: Machine,
    symbols: Symbols,
    lobby: Arc<Lobby>,
    clerk: ThreadId,
    options: Options,
    breakpoints: Vec<Breakpoint>,
    last_breakpoint: u32,
    /// Present while the program is stopped, or one thread is running alone.
    suspension: Option<Suspension>,
    alone: Option<Alone>,
    /// The thread of the last stop.
    current: FiberId,
    /// The call that ended in that stop, or in the step out that led to it.
    ending: Option<Ending>,
    alarm: Option<Instant>,
}

impl Debugger {
    /// Links the program. Nothing of it runs until [`Self::start`].
    pub fn new(Compiled { program, symbols, .. }: Compiled, options: Options) -> io::Result<Self> {
        let lobby = Arc::new(Lobby::new(&options));
        let engine = engine::Options { observer: Some(lobby.clone()), ..options.engine.clone() };
        let machine = Machine::new(Arc::new(program), engine)?;
        Ok(Self {
            clerk: lobby.open(&machine).inspect_err(|_| machine.vm.halt(TERMINATED))?,
            machine,
            symbols,
            lobby,
            options,
            breakpoints: Vec::new(),
            last_breakpoint: 0,
            suspension: None,
            alone: None,
            current: FiberId(1),
            ending: None,
            alarm: None,
        })
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// Starts the program, once. With `stop_on_entry`, it stops at the first line of `main`.
    pub fn start(&mut self, arguments: Vec<String>, stop_on_entry: bool) -> io::Result<()> {
        if stop_on_entry {
            self.arm_entry();
        }
        self.machine.vm.start(arguments)?;
        self.lobby.wait_for_main();
        Ok(())
    }

    /// Ends the program, if it is not over. [`Event::Exited`] follows.
    pub fn terminate(&mut self) {
        self.machine.vm.halt(TERMINATED);
        self.suspension = None;
    }

    fn vm(&self) -> &Vm {
        &self.machine.vm
    }

    pub fn source(&self, id: SourceId) -> &SourceFile {
        &self.vm().program.sources[id.index()]
    }

    /// The program's own `main`.
    fn main_method(&self) -> MethodId {
        let entry = &self.vm().method(self.vm().program.entry).body;
        let called = entry.code.iter().rev().find_map(|op| match op {
            Op::Call { method, .. } => Some(*method),
            _ => None,
        });
        called.expect("the entry calls `main`")
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        self.terminate();
    }
}
