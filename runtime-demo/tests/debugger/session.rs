//! A program under the debugger, in this process.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use runtime_demo::bytecode::SourceId;
use runtime_demo::engine::Tier;
use runtime_demo::frontend::{self, Source};
use runtime_demo::runtime::threads::FiberId;
use runtime_demo::runtime::{CapturedConsole, Stats, Stream};
use runtime_demo::tools::debugger::{
    BreakpointId, Container, Debugger, Event, FrameId, Options, StackFrame, Step, Stop,
};

use crate::client::marked;
use crate::support::{PATIENCE, guest};

pub const MAIN: FiberId = FiberId(1);

pub struct Session {
    debugger: Debugger,
    console: Arc<CapturedConsole>,
    text: String,
    pub source: SourceId,
}

pub fn options(tier: Tier) -> Options {
    let mut options = Options { evaluation_timeout: PATIENCE, ..Options::default() };
    (options.engine.tier, options.engine.tiering_delay) = (tier, Duration::ZERO);
    options
}

impl Session {
    pub fn new(name: &str, tier: Tier) -> Self {
        Self::with(name, options(tier))
    }

    pub fn with(name: &str, options: Options) -> Self {
        let source = Source::read(guest(&format!("debugger/{name}.java"))).unwrap();
        Self::of(source, options)
    }

    pub fn of(source: Source, mut options: Options) -> Self {
        let console = Arc::new(CapturedConsole::default());
        options.engine.runtime.console = console.clone();
        let compiled = frontend::compile(std::slice::from_ref(&source));
        let debugger =
            Debugger::new(compiled.unwrap_or_else(|it| panic!("{it}")), options).unwrap();
        let id = debugger.find_source(source.name().as_ref()).unwrap();
        Self { debugger, console, text: source.text().into(), source: id }
    }

    pub fn line(&self, marker: &str) -> u32 {
        marked(&self.text, marker)
    }

    pub fn break_if(&mut self, marker: &str, condition: Option<&str>) -> BreakpointId {
        let (source, line) = (self.source, self.line(marker));
        self.add_breakpoint(source, line, condition).unwrap()
    }

    pub fn break_at(&mut self, marker: &str) -> BreakpointId {
        self.break_if(marker, None)
    }

    pub fn launch(&mut self, arguments: &[&str]) {
        self.start(arguments.iter().map(|&it| it.into()).collect(), false).unwrap();
    }

    /// Starts the program, and leaves it stopped at `marker`, with no breakpoint.
    pub fn run_to(&mut self, marker: &str, arguments: &[&str]) -> FiberId {
        let id = self.break_at(marker);
        self.launch(arguments);
        let thread = self.stop().thread;
        self.remove_breakpoint(id).unwrap();
        thread
    }

    pub fn stop(&mut self) -> Stop {
        self.wait_for_stop(PATIENCE).expect("the program should stop")
    }

    pub fn go(&mut self) -> Stop {
        self.resume().unwrap();
        self.stop()
    }

    pub fn take_step(&mut self, thread: FiberId, step: Step) -> Stop {
        self.step(thread, step).unwrap();
        self.stop()
    }

    /// Resumes the program, which must not stop again. Returns its status and output.
    pub fn finish(&mut self) -> (i32, String) {
        self.resume().unwrap();
        loop {
            match self.next_event(PATIENCE).expect("the program hung") {
                Event::Exited(status) => return (status, self.console.text(Stream::Out)),
                Event::Stopped(stop) => panic!("it stopped again: {stop:?}"),
                Event::ThreadStarted(_) | Event::ThreadEnded(_) => {}
            }
        }
    }

    /// Pauses the running program again and again, until it is found in a state that `wanted` likes.
    pub fn pause_when(&mut self, what: &str, mut wanted: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        loop {
            self.pause(None).unwrap();
            if wanted(self) {
                return;
            }
            assert!(start.elapsed() < PATIENCE, "it never came about that {what}");
            self.resume().unwrap();
            self.next_event(Duration::from_millis(2));
        }
    }

    pub fn stack(&self, thread: FiberId) -> Vec<StackFrame> {
        self.frames(thread, 0..usize::MAX).unwrap().0
    }

    pub fn is_at(&self, thread: FiberId, marker: &str) -> bool {
        self.stack(thread).first().is_some_and(|top| top.line == self.line(marker))
    }

    /// `name=value`, with spaces between.
    pub fn locals(&self, frame: FrameId) -> String {
        let locals = self.variables(&Container::Locals(frame), 0..usize::MAX).unwrap();
        locals.iter().map(|it| format!("{}={}", it.name, it.text)).collect::<Vec<_>>().join(" ")
    }

    /// The value of `text` in the top frame, or the error.
    pub fn print(&mut self, thread: FiberId, text: &str) -> String {
        let frame = self.top_frame(thread).ok();
        self.evaluate(frame, text).map_or_else(|error| error.to_string(), |value| value.text)
    }

    pub fn stats(&self) -> &Stats {
        &self.machine().vm.stats
    }

    pub fn is_watched(&self, thread: FiberId) -> bool {
        self.machine().vm.threads.fiber(thread).unwrap().is_watched()
    }
}

impl Deref for Session {
    type Target = Debugger;

    fn deref(&self) -> &Debugger {
        &self.debugger
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut Debugger {
        &mut self.debugger
    }
}
