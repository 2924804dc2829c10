//! What each guest thread is doing, and who waits for whom.
//!
//! Running code records nothing for this. A thread that waits is at the instruction that it will
//! run again, a frame's position says which monitors it holds, and a lock word names its holder.

mod dump;

use std::cell::OnceCell;
use std::fmt;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::dump::{Dump, dump_on_quit};
use super::table::harmless;
use crate::bytecode::{ClassId, Native, Op};
use crate::runtime::heap::{Object, View};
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
    vm.inspect(cause, |view, stopped| {
        let mounted = |state| Some((ThreadState::context(state).fiber()?.id, state));
        let carriers: FxHashMap<_, _> = stopped.iter().filter_map(|it| mounted(it.1)).collect();
        let surveyor = Surveyor::new(view);
        let report = |fiber: &Fiber| match carriers.get(&fiber.id) {
            Some(carrier) => surveyor.report(fiber, carrier.stack(vm), Some(carrier), frames),
            None => fiber.with_saved_stack(vm, |it| surveyor.report(fiber, it, None, frames)),
        };
        vm.threads.fibers().iter().map(|fiber| report(fiber)).collect()
    })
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

/// Describes threads that are not running, and monitors.
pub struct Surveyor<'gc> {
    view: View<'gc>,
    unnotified: OnceCell<FxHashSet<FiberId>>,
    /// By address: the objects that are classes' locks, or in static fields.
    names: OnceCell<FxHashMap<u64, (ClassId, &'gc str)>>,
    /// By the address of its `Thread`.
    threads: OnceCell<FxHashMap<u64, FiberId>>,
}

impl<'gc> Surveyor<'gc> {
    pub fn new(view: View<'gc>) -> Self {
        Self { view, unnotified: OnceCell::new(), names: OnceCell::new(), threads: OnceCell::new() }
    }

    /// What an object's monitor is called: by its name, or else its class and address.
    pub fn monitor(&self, object: Object) -> String {
        let nameless = || format!("{}@{:x}", object.class().declared.name, object.bits());
        self.name(object).unwrap_or_else(nameless)
    }

    /// The first static field that has the object, or the class whose lock it is.
    pub fn name(&self, object: Object) -> Option<String> {
        let vm = self.view.vm();
        let names = self.names.get_or_init(|| {
            let classes = (0..vm.program.classes.len() as u32).map(ClassId);
            let mut names: FxHashMap<_, _> =
                classes.map(|class| (vm.class_lock(class).bits(), (class, "class"))).collect();
            for (field, place) in self.view.statics() {
                let Some(object) = place.get().object() else { continue };
                names.entry(object.bits()).or_insert((field.class, &field.name));
            }
            names
        });
        let &(class, field) = names.get(&object.bits())?;
        Some(format!("{}.{field}", vm.classes[class].declared.name))
    }

    pub fn holder(&self, object: Object) -> Option<Thread> {
        self.thread(Monitors::holder(object)?)
    }

    fn thread(&self, id: FiberId) -> Option<Thread> {
        self.view.vm().threads.fiber(id).map(|fiber| Thread::of(self.view, &fiber))
    }

    /// The live thread whose `Thread` this is.
    fn thread_of(&self, object: Object) -> Option<Thread> {
        let threads = self.threads.get_or_init(|| {
            let fibers = self.view.vm().threads.fibers().into_iter();
            fibers.filter_map(|it| Some((it.thread(self.view)?.bits(), it.id))).collect()
        });
        self.thread(*threads.get(&object.bits())?)
    }

    /// `carrier` is the OS thread that has the fiber mounted.
    pub fn report(
        &self,
        fiber: &Fiber,
        stack: Stack,
        carrier: Option<&ThreadState>,
        frames: usize,
    ) -> Report {
        let (vm, shown) = (self.view.vm(), || stack.frames().filter(|&frame| is_shown(frame)));
        let describe = |frame: Frame| {
            let place = place(&vm.source_of(frame.method).name, nearest_line(frame));
            format!("{} at {place}", vm.method_name(frame.method))
        };
        // A frame's monitor is another's, or nobody's, while the thread is in `wait` on it.
        let locked = stack.frames().flat_map(|frame| {
            frame.lock_registers().filter_map(move |reg| frame.object(self.view, reg))
        });
        let held = locked.filter(|&object| Monitors::holder(object) == Some(fiber.id));
        let is_at_poll = carrier.is_some_and(|it| it.context().activity() == Activity::Polling);
        let state = match *fiber.stage.lock() {
            Stage::New => State::Starting,
            _ if is_at_poll => State::Runnable,
            _ => self.wait_of(fiber.id, stack).unwrap_or(State::Runnable),
        };
        Report {
            thread: Thread::of(self.view, fiber),
            state,
            is_mounted: carrier.is_some(),
            holds: held.map(|object| self.monitor(object)).collect(),
            frames: shown().take(frames).map(describe).collect(),
            depth: shown().count(),
        }
    }

    /// What keeps the top frame's instruction from completing, if anything does.
    fn wait_of(&self, id: FiberId, stack: Stack) -> Option<State> {
        let (vm, top) = (self.view.vm(), stack.top()?);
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
                let by = vm.initialization.initializer(class).filter(|&by| by != id)?;
                let class = vm.classes[class].declared.name.clone();
                return Some(State::Initializing { class, by: self.thread(by)? });
            }
            None | Some(Native::EndWait) => top.object(self.view, operand)?,
            Some(_) => return None,
        };
        if !self.unnotified.get_or_init(|| vm.monitors.unnotified()).contains(&id) {
            let holder = self.holder(object).filter(|holder| holder.id != id)?;
            return Some(State::Blocked { monitor: self.monitor(object), holder });
        }
        let mut library = stack.frames().take_while(|frame| frame.method.is_hidden);
        let is_join = library.any(|frame| frame.method.body.name == "join");
        let joined = is_join.then(|| self.thread_of(object)).flatten();
        Some(joined.map_or_else(|| State::Waiting(self.monitor(object)), State::Joining))
    }
}

impl Thread {
    pub fn of(view: View, fiber: &Fiber) -> Self {
        let (name, is_virtual) = (fiber.name(view), fiber.kind == FiberKind::Virtual);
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
