//! Threads and their frames. All are read inside a stop, which works within a suspension too.

use std::ops::Range;

use super::{Debugger, Error, Refusal, Result};
use crate::bytecode::{ClassId, Local, Method, Pc, SourceId};
use crate::runtime::threads::{Fiber, FiberId, FiberKind, ThreadState};
use crate::runtime::{Frame, Mode, Stack, Vm};

#[derive(Clone, Debug)]
pub struct Thread {
    pub id: FiberId,
    /// A virtual thread that has none is called `virtual-ID`.
    pub name: String,
    pub is_virtual: bool,
}

/// What a thread of a stopped program was doing. Only a runnable one can run a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThreadStatus {
    Runnable,
    Blocked,
    Unmounted,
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

/// A thread, inside a stop.
pub(super) struct Held<'a> {
    pub fiber: &'a Fiber,
    pub stack: Stack<'a>,
    /// `None` while it is unmounted.
    pub carrier: Option<&'a ThreadState>,
}

impl Thread {
    /// Call this inside a stop.
    fn of(vm: &Vm, fiber: &Fiber) -> Self {
        let (name, is_virtual) = (vm.thread_name(fiber), fiber.kind == FiberKind::Virtual);
        let is_nameless = name.is_empty() && is_virtual;
        let name = if is_nameless { format!("virtual-{}", fiber.id.0) } else { name };
        Self { id: fiber.id, name, is_virtual }
    }
}

impl Held<'_> {
    /// An unmounted thread is in no compiled code, and reads its slots afresh when it goes back.
    pub fn deoptimize(&self, vm: &Vm, physical: usize) {
        self.carrier.inspect(|carrier| carrier.slots(vm).deoptimize(physical));
    }
}

impl Debugger {
    /// The guest's threads, oldest first. The program may be running.
    pub fn threads(&self) -> Vec<Thread> {
        let vm = self.vm();
        vm.world.stop(|_| vm.threads.fibers().iter().map(|fiber| Thread::of(vm, fiber)).collect())
    }

    pub fn thread(&self, id: FiberId) -> Result<Thread> {
        self.with_thread(id, |held| Thread::of(self.vm(), held.fiber))
    }

    pub fn thread_status(&self, thread: FiberId) -> ThreadStatus {
        match self.readiness(thread) {
            Ok(()) => ThreadStatus::Runnable,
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
            let shown = || held.stack.frames().filter(|&frame| is_shown(frame));
            (shown().take(range.end).skip(range.start).map(describe).collect(), shown().count())
        })
    }

    pub fn top_frame(&self, thread: FiberId) -> Result<FrameId> {
        let top = |held: &Held| Some(held.stack.frames().find(|&frame| is_shown(frame))?.depth);
        let depth = self.with_thread(thread, top)?.ok_or(Error::NoFrames(thread.0))?;
        Ok(FrameId { thread, depth })
    }

    pub(super) fn with_thread<R>(&self, id: FiberId, f: impl FnOnce(&Held) -> R) -> Result<R> {
        let (vm, _) = (self.vm(), self.suspension()?);
        vm.world.stop(|stopped| {
            let fiber = &*vm.threads.fiber(id).ok_or(Error::NoSuchThread(id.0))?;
            let carries = |it: &&ThreadState| it.context().fiber().is_some_and(|it| it.id == id);
            Ok(match stopped.iter().map(|(_, state)| state).find(carries) {
                carrier @ Some(state) => f(&Held { fiber, stack: state.stack(vm), carrier }),
                None => {
                    fiber.with_saved_stack(vm, |stack| f(&Held { fiber, stack, carrier: None }))
                }
            })
        })
    }

    pub(super) fn with_frame<R>(
        &self,
        id: FrameId,
        f: impl FnOnce(&Held, Frame) -> R,
    ) -> Result<R> {
        self.with_thread(id.thread, |held| {
            let frame = held.stack.frames().find(|frame| frame.depth == id.depth);
            frame.filter(|&frame| is_shown(frame)).map(|it| f(held, it)).ok_or(Error::NoSuchFrame)
        })?
    }
}

pub(super) fn is_shown(frame: Frame) -> bool {
    !frame.method.is_hidden && nearest_line(frame) != 0
}

/// The frame's line or, in code that the compiler added, one beside it.
fn nearest_line(frame: Frame) -> u32 {
    let (before, after) = frame.method.body.lines.split_at(frame.pc as usize);
    after.iter().chain(before.iter().rev()).copied().find(|&line| line != 0).unwrap_or(0)
}

/// The variables in scope at `pc`, in the order of their declarations.
pub(super) fn locals_at(method: &Method, pc: Pc) -> Vec<Local> {
    let in_scope = method.locals.iter().filter(|local| local.range.contains(&pc));
    let mut locals: Vec<Local> = in_scope.cloned().collect();
    locals.sort_by_key(|local| local.reg);
    locals
}
