//! What each guest thread is doing, and who waits for whom.
//!
//! Running code records nothing for this. A thread that waits is at the instruction that it will
//! run again, a frame's position says which monitors it holds, and a lock word names its holder.

mod dump;

use std::fmt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::dump::{Dump, dump_on_quit};
use super::table::harmless;
use crate::bytecode::{ClassId, Native, Op, Type};
use crate::runtime::heap::Ref;
use crate::runtime::threads::{Activity, Fiber, FiberId, FiberKind, Monitors, Stage, ThreadState};
use crate::runtime::{Frame, Stack, Vm};

/// Shown as `thread 2 "name"`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    pub id: FiberId,
    /// A virtual thread that has none is called `virtual-ID`.
    pub name: String,
    pub is_virtual: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    /// It has been started, and has yet to run.
    Starting,
    Runnable,
    Sleeping,
    /// In `wait` on this monitor, and not yet notified.
    Waiting(String),
    Joining(Thread),
    Blocked {
        monitor: String,
        holder: Thread,
    },
    /// It needs a class that another thread is initializing.
    Initializing {
        class: String,
        by: Thread,
    },
}

/// One thread, at one moment.
#[derive(Clone, Debug)]
pub struct Report {
    pub thread: Thread,
    pub state: State,
    pub is_mounted: bool,
    /// Its monitors, the latest first.
    pub holds: Vec<String>,
    /// The innermost of the program's own frames, each as `Class.method at File.java:12`.
    pub frames: Vec<String>,
    /// How many of those it has in all.
    pub depth: usize,
}

/// Reports every thread, oldest first, with up to `frames` of its frames. This stops the world for
/// `cause`, so call it from a thread that is not attached.
pub fn survey(vm: &Vm, cause: &'static str, frames: usize) -> Vec<Report> {
    let reports = vm.world.request().label(cause).stop(|stopped| {
        let mounted = |state| Some((ThreadState::context(state).fiber()?.id, state));
        let carriers: FxHashMap<_, _> = stopped.iter().filter_map(|it| mounted(it.1)).collect();
        let surveyor = Surveyor::new(vm);
        let report = |fiber: &Fiber| match carriers.get(&fiber.id) {
            Some(carrier) => surveyor.report(fiber, carrier.stack(vm), Some(carrier), frames),
            None => fiber.with_saved_stack(vm, |it| surveyor.report(fiber, it, None, frames)),
        };
        vm.threads.fibers().iter().map(|fiber| report(fiber)).collect()
    });
    reports.expect("a stop with no timeout or condition succeeds")
}

/// Whether a frame is of the program's own code. The library's are not shown.
pub fn is_shown(frame: Frame) -> bool {
    !frame.method.is_hidden && nearest_line(frame) != 0
}

/// The frame's line or, in code that the compiler added, one beside it.
pub fn nearest_line(frame: Frame) -> u32 {
    let (before, after) = frame.method.body.lines.split_at(frame.pc as usize);
    after.iter().chain(before.iter().rev()).copied().find(|&line| line != 0).unwrap_or(0)
}

/// `File.java:12`.
pub fn place(path: &str, line: u32) -> String {
    let name = Path::new(path).file_name().map_or(path.into(), |name| name.to_string_lossy());
    format!("{}:{line}", harmless(&name))
}

/// Describes threads and monitors. No thread may run, nor any object move, while it lives.
pub struct Surveyor<'a> {
    vm: &'a Vm,
    unnotified: FxHashSet<FiberId>,
    /// The objects that are classes' locks, or in static fields.
    names: FxHashMap<u64, String>,
    threads: FxHashMap<Ref, FiberId>,
}

impl<'a> Surveyor<'a> {
    pub fn new(vm: &'a Vm) -> Self {
        let class_name = |class: ClassId| &vm.program.classes[class.index()].name;
        let statics = vm.program.statics.iter().zip(&vm.statics).rev();
        let fields = statics.filter(|(field, _)| matches!(field.ty, Type::Object(_))).map(
            |(field, cell)| {
                (cell.load(Relaxed), format!("{}.{}", class_name(field.class), field.name))
            },
        );
        let classes = (0..vm.program.classes.len() as u32).map(ClassId);
        let locks =
            classes.map(|it| (vm.class_lock(it).bits(), format!("{}.class", class_name(it))));
        Self {
            vm,
            unnotified: vm.monitors.unnotified(),
            names: fields.chain(locks).collect(),
            threads: vm.threads.fibers().iter().map(|fiber| (fiber.object(), fiber.id)).collect(),
        }
    }

    /// The name of an object's monitor: a static field that has the object, or its class and address.
    pub fn monitor(&self, object: Ref) -> String {
        self.names.get(&object.bits()).cloned().unwrap_or_else(|| {
            format!("{}@{:x}", self.vm.classes.of(object.class()).declared.name, object.bits())
        })
    }

    pub fn holder(&self, object: Ref) -> Option<Thread> {
        self.thread(Monitors::holder(object)?)
    }

    fn thread(&self, id: FiberId) -> Option<Thread> {
        self.vm.threads.fiber(id).map(|fiber| Thread::of(self.vm, &fiber))
    }

    /// `carrier` is the OS thread that has the fiber mounted.
    pub fn report(
        &self,
        fiber: &Fiber,
        stack: Stack,
        carrier: Option<&ThreadState>,
        frames: usize,
    ) -> Report {
        let (vm, shown) = (self.vm, || stack.frames().filter(|&frame| is_shown(frame)));
        let describe = |frame: Frame| {
            let place = place(&vm.source_of(frame.method).name, nearest_line(frame));
            format!("{} at {place}", vm.method_name(frame.method))
        };
        // A frame's monitor is another's, or nobody's, while the thread is in `wait` on it.
        let locked = stack.frames().flat_map(Frame::outermost_locks);
        let held = locked.filter(|&object| Monitors::holder(object) == Some(fiber.id));
        let is_at_poll = carrier.is_some_and(|it| it.context().activity() == Activity::Polling);
        let state = match *fiber.stage.lock() {
            Stage::New => State::Starting,
            _ if is_at_poll => State::Runnable,
            _ => self.wait_of(fiber.id, stack).unwrap_or(State::Runnable),
        };
        Report {
            thread: Thread::of(vm, fiber),
            state,
            is_mounted: carrier.is_some(),
            holds: held.map(|object| self.monitor(object)).collect(),
            frames: shown().take(frames).map(describe).collect(),
            depth: shown().count(),
        }
    }

    /// What keeps the top frame's instruction from completing, if anything does.
    fn wait_of(&self, id: FiberId, stack: Stack) -> Option<State> {
        let top = stack.top()?;
        let (native, operand) = match top.op() {
            Op::MonitorEnter { object, .. } => (None, object),
            Op::Native { native, args, .. } => {
                (Some(native), top.method.body.args(args).first()?.reg)
            }
            _ => return None,
        };
        let object = match native {
            Some(Native::SleepUntil) => return Some(State::Sleeping),
            Some(Native::BeginInitialization) => {
                let class = ClassId(top.get(operand) as u32);
                let by = self.vm.initialization.initializer(class).filter(|&by| by != id)?;
                let class = self.vm.classes[class].declared.name.clone();
                return Some(State::Initializing { class, by: self.thread(by)? });
            }
            // SAFETY: the instruction reads it as a reference, so it is a live one.
            None | Some(Native::EndWait) => unsafe { top.reference(operand) }?,
            Some(_) => return None,
        };
        if !self.unnotified.contains(&id) {
            let holder = self.holder(object).filter(|holder| holder.id != id)?;
            return Some(State::Blocked { monitor: self.monitor(object), holder });
        }
        let mut library = stack.frames().take_while(|frame| frame.method.is_hidden);
        let is_join = library.any(|frame| frame.method.body.name == "join");
        let joined = self.threads.get(&object).filter(|_| is_join).and_then(|&it| self.thread(it));
        Some(joined.map_or_else(|| State::Waiting(self.monitor(object)), State::Joining))
    }
}

impl Thread {
    /// No object may move meanwhile.
    pub fn of(vm: &Vm, fiber: &Fiber) -> Self {
        let (name, is_virtual) = (vm.thread_name(fiber), fiber.kind == FiberKind::Virtual);
        let is_nameless = name.is_empty() && is_virtual;
        let name = if is_nameless { format!("virtual-{}", fiber.id.0) } else { name };
        Self { id: fiber.id, name, is_virtual }
    }
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "thread {} \"{}\"", self.id.0, harmless(&self.name))
    }
}

impl State {
    /// The one thread without which this one cannot go on.
    pub fn awaited(&self) -> Option<&Thread> {
        match self {
            Self::Joining(other)
            | Self::Blocked { holder: other, .. }
            | Self::Initializing { by: other, .. } => Some(other),
            Self::Starting | Self::Runnable | Self::Sleeping | Self::Waiting(_) => None,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Starting => write!(f, "starting"),
            Self::Runnable => write!(f, "runnable"),
            Self::Sleeping => write!(f, "sleeping"),
            Self::Waiting(monitor) => write!(f, "waiting on {monitor}"),
            Self::Joining(other) => write!(f, "waiting for {other} to end"),
            Self::Blocked { monitor, holder } => {
                write!(f, "blocked: wants {monitor}, held by {holder}")
            }
            Self::Initializing { class, by } => {
                write!(f, "blocked: wants class {class}, which {by} is initializing")
            }
        }
    }
}

impl Report {
    /// Its state, and before that what is special about a virtual thread.
    pub fn status(&self) -> String {
        let kind = match (self.thread.is_virtual, self.is_mounted) {
            (false, _) => "",
            (true, true) => "virtual, ",
            (true, false) => "virtual, unmounted, ",
        };
        format!("{kind}{}", self.state)
    }
}
