//! Why an operation of the runtime did not complete.

use std::time::Instant;

use super::heap::{Object, Ref};
use super::threads::VmThread;
use super::{ClassWord, Vm};
use crate::bytecode::{ClassId, MethodId};

/// An exception that the runtime raises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    NullPointer,
    DivisionByZero,
    IndexOutOfBounds { index: i32, length: u32 },
    CopyOutOfBounds,
    NegativeArraySize(i32),
    ArrayStore(ClassWord),
    ClassCast { found: ClassWord, wanted: ClassId },
    AbstractMethod { class: ClassWord, method: MethodId },
    FailedInitialization(ClassId),
    NotMonitorOwner,
    StackOverflow,
    OutOfMemory(Resource),
}

/// What can run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Heap,
    /// The bound on virtual threads and their unmounted frames.
    VirtualThreads,
    PlatformThreads,
    /// The process's address space.
    Host,
}

impl Resource {
    pub(super) fn message(self) -> &'static str {
        match self {
            Self::Heap => "Java heap space",
            Self::VirtualThreads => "no room for the stacks of virtual threads: raise --heap",
            Self::PlatformThreads => "unable to create native thread: out of memory or of threads",
            Self::Host => "the host refused native memory",
        }
    }
}

/// What a thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Monitor,
    Notification,
    Initialization(ClassId),
    Time(Instant),
}

/// Why an instruction did not simply complete.
#[derive(Clone, Copy, Debug)]
pub enum Interrupt {
    Fault(Fault),
    /// Park, then run the instruction again. It can therefore wait with no native stack.
    Park(Wait),
    /// It is complete, and other threads should now have a turn.
    Yield,
    /// The program is over.
    Halt,
}

impl From<Fault> for Interrupt {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl Fault {
    /// The exception's class and message.
    fn describe(self, vm: &Vm) -> (&'static str, Option<String>) {
        let name = |class: ClassWord| vm.classes.binary_name(vm.classes.of(class));
        let (class, message) = match self {
            Self::NullPointer => return ("NullPointerException", None),
            Self::StackOverflow => return ("StackOverflowError", None),
            Self::DivisionByZero => ("ArithmeticException", "/ by zero".into()),
            Self::IndexOutOfBounds { index, length } => (
                "ArrayIndexOutOfBoundsException",
                format!("Index {index} out of bounds for length {length}"),
            ),
            Self::CopyOutOfBounds => {
                ("ArrayIndexOutOfBoundsException", "arraycopy: out of bounds".into())
            }
            Self::NegativeArraySize(length) => ("NegativeArraySizeException", length.to_string()),
            Self::ArrayStore(class) => ("ArrayStoreException", name(class)),
            Self::ClassCast { found, wanted } => {
                let (found, wanted) = (name(found), name(vm.classes[wanted].word));
                ("ClassCastException", format!("class {found} cannot be cast to class {wanted}"))
            }
            Self::AbstractMethod { class, method } => {
                let (class, method) = (name(class), vm.method_name(vm.method(method)));
                ("AbstractMethodError", format!("class {class} does not implement {method}"))
            }
            Self::FailedInitialization(class) => {
                let class = name(vm.classes[class].word);
                ("NoClassDefFoundError", format!("Could not initialize class {class}"))
            }
            Self::NotMonitorOwner => {
                ("IllegalMonitorStateException", "current thread is not owner".into())
            }
            Self::OutOfMemory(resource) => ("OutOfMemoryError", resource.message().into()),
        };
        (class, Some(message))
    }
}

impl VmThread {
    /// Makes the exception for `fault`, with the current stack as its trace. A safepoint.
    pub fn exception(&self, fault: Fault) -> Ref {
        let vm = self.vm();
        let (class, message) = fault.describe(vm);
        let class = vm.classes.known.class(class);
        let made =
            self.access(|heap| heap.new_exception(class, message.as_deref()).map(Object::address));
        made.unwrap_or_else(|_| vm.out_of_memory.wait().get())
    }
}
