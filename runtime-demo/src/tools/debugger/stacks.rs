//! Threads and their frames. One thread's are read inside a handshake, which disturbs no other.

use std::ops::Range;

use super::{Debugger, Error, LABEL, Refusal, Result, Thread};
use crate::bytecode::{ClassId, Local, Method, Pc, SourceId};
use crate::runtime::heap::View;
use crate::runtime::threads::{Fiber, FiberId, ThreadState, Tracked};
use crate::runtime::{Frame, Mode, Stack};
use crate::tools::threads::{self, Report, Surveyor, is_shown, nearest_line};

/// Whether a thread of a stopped program can run a call. Only a runnable one can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadStatus {
    Runnable,
    Blocked,
    Unmounted,
    /// A platform thread that has yet to run.
    Starting,
}

/// Names a frame until its thread next runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameId {
    pub thread: FiberId,
    pub(super) depth: usize,
}

/// A frame of the program's own. The library's are not shown.
#[derive(Clone, Debug)]
pub struct StackFrame {
    pub id: FrameId,
    /// `Class.method`.
    pub name: String,
    pub class: ClassId,
    pub source: SourceId,
    pub line: u32,
    pub code: Code,
}

/// What runs a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Interpreted,
    Compiled,
    /// Compiled, as a part of its caller.
    Inlined,
}

/// A thread, inside a handshake.
pub(super) struct Held<'a> {
    pub view: View<'a>,
    pub fiber: &'a Fiber,
    stack: Stack<'a>,
    /// Where its own frames end, and those of a breakpoint's condition begin.
    floor: usize,
    /// `None` while it is unmounted.
    pub carrier: Option<&'a ThreadState>,
}

impl<'a> Held<'a> {
    /// Innermost first.
    pub fn frames(&self) -> impl Iterator<Item = Frame<'a>> {
        self.stack.frames().skip_while(|frame| frame.depth >= self.floor)
    }

    pub fn tracked(&self) -> Tracked<'a> {
        match self.carrier {
            Some(carrier) => Tracked::mounted(self.fiber, carrier.slots(self.view.vm())),
            None => Tracked::unmounted(self.fiber, self.stack),
        }
    }

    /// An unmounted thread is in no compiled code, and reads its slots afresh when it goes back.
    pub fn deoptimize(&self, physical: usize) {
        self.carrier.inspect(|carrier| carrier.slots(self.view.vm()).deoptimize(physical));
    }
}

impl Debugger {
    /// The guest's threads, oldest first. The program may be running.
    pub fn threads(&self) -> Vec<Thread> {
        self.survey(0).into_iter().map(|report| report.thread).collect()
    }

    /// The same, with what each is doing, and up to this many of its frames.
    pub fn survey(&self, frames: usize) -> Vec<Report> {
        threads::survey(self.vm(), LABEL, frames)
    }

    /// What one thread is doing, with its innermost frame.
    pub fn report(&self, id: FiberId) -> Result<Report> {
        self.with_thread(id, |it| Surveyor::new(it.view).report(it.fiber, it.stack, it.carrier, 1))
    }

    pub fn thread(&self, id: FiberId) -> Result<Thread> {
        self.with_thread(id, |held| Thread::of(held.view, held.fiber))
    }

    pub fn thread_status(&self, thread: FiberId) -> ThreadStatus {
        match self.readiness(thread) {
            Ok(_) => ThreadStatus::Runnable,
            Err(Refusal::Starting) => ThreadStatus::Starting,
            Err(Refusal::Unmounted) => ThreadStatus::Unmounted,
            Err(_) => ThreadStatus::Blocked,
        }
    }

    /// The frames of `thread` that are in `range`, counted from the innermost, and how many it has.
    pub fn frames(&self, thread: FiberId, range: Range<usize>) -> Result<(Vec<StackFrame>, usize)> {
        let vm = self.vm();
        let describe = |frame: Frame| StackFrame {
            id: FrameId { thread, depth: frame.depth },
            name: vm.method_name(frame.method),
            class: frame.method.body.class,
            source: vm.classes[frame.method.body.class].declared.source,
            line: nearest_line(frame),
            code: match frame.mode {
                Mode::Interpreted => Code::Interpreted,
                _ if frame.physical_depth() < frame.depth => Code::Inlined,
                Mode::Compiled(_) | Mode::Resumable => Code::Compiled,
            },
        };
        self.with_thread(thread, |held| {
            let shown = || held.frames().filter(|&frame| is_shown(frame));
            (shown().take(range.end).skip(range.start).map(describe).collect(), shown().count())
        })
    }

    pub fn top_frame(&self, thread: FiberId) -> Result<FrameId> {
        let top = |held: &Held| Some(held.frames().find(|&frame| is_shown(frame))?.depth);
        let depth = self.with_thread(thread, top)?.ok_or(Error::NoFrames(thread.0))?;
        Ok(FrameId { thread, depth })
    }

    pub(super) fn with_thread<R>(&self, id: FiberId, f: impl FnOnce(&Held) -> R) -> Result<R> {
        let (vm, _) = (self.vm(), self.suspension()?);
        if self.alone.as_ref().is_some_and(|alone| alone.thread == id) {
            return Err(Error::NotStopped);
        }
        let fiber = &*vm.threads.fiber(id).ok_or(Error::NoSuchThread(id.0))?;
        let floor = self.lobby.lock().tests.get(&id).map_or(usize::MAX, |test| test.floor);
        let Some(carrier) = self.carrier(id) else {
            return self.inspect(|view| {
                fiber.with_saved_stack(vm, |stack| {
                    f(&Held { view, fiber, stack, floor, carrier: None })
                })
            });
        };
        let read = vm.inspect_thread(LABEL, carrier.remote().id(), |view, state| {
            f(&Held { view, fiber, stack: state.stack(vm), floor, carrier: Some(state) })
        });
        read.ok_or(Error::Exited)
    }

    pub(super) fn with_frame<R>(
        &self,
        id: FrameId,
        f: impl FnOnce(&Held, Frame) -> R,
    ) -> Result<R> {
        self.with_thread(id.thread, |held| {
            let frame = held.frames().find(|frame| frame.depth == id.depth);
            frame.filter(|&frame| is_shown(frame)).map(|it| f(held, it)).ok_or(Error::NoSuchFrame)
        })?
    }
}

/// The variables in scope at `pc`, in the order of their declarations.
pub(super) fn locals_at(method: &Method, pc: Pc) -> Vec<Local> {
    let in_scope = method.locals.iter().filter(|local| local.range.contains(&pc));
    let mut locals: Vec<Local> = in_scope.cloned().collect();
    locals.sort_by_key(|local| local.reg);
    locals
}
