//! One running program.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;
use suspend_point::World;

use super::heap::{Heap, Immortal, Ref};
use super::threads::{Monitors, ThreadState, Threads, VmThread};
use super::{
    CallSlots, Classes, Console, Initialization, LATE, Method, Protection, StandardConsole, Stats,
    Stubs, Trusted, Witness,
};
use crate::bytecode::{self, Checked, ClassId, Kind, MethodId, Retain, SourceFile, StringId, Type};

/// What runs guest code for the runtime.
pub trait Executor: Send + Sync {
    /// Runs the fiber that is mounted on `me` until it ends or unmounts.
    ///
    /// # Safety
    ///
    /// The fiber has just been mounted, and its frames are not used afterwards.
    unsafe fn run(&self, me: &VmThread);
}

#[derive(Clone)]
pub struct Options {
    /// The most bytes of objects. A collection needs as much again.
    pub heap_limit: usize,
    pub gc_stress: bool,
    /// Clear, copy, compare and print an array in one go, so that a stop must wait for all of it.
    pub unbounded_work: bool,
    pub protection: Protection,
    /// [`Retain::Locals`] under a debugger.
    pub retain: Retain,
    /// Makes every thread freezable, for a sampler.
    pub freezable: bool,
    pub console: Arc<dyn Console>,
    pub witness: Option<Arc<dyn Witness>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            heap_limit: 1 << 30,
            gc_stress: false,
            unbounded_work: false,
            protection: Protection::default(),
            retain: Retain::Needed,
            freezable: false,
            console: Arc::new(StandardConsole::Both),
            witness: None,
        }
    }
}

pub type ThreadHook = Box<dyn Fn(&Arc<super::threads::Context>) + Send>;

pub struct Vm {
    pub program: Arc<Checked>,
    pub options: Options,
    pub world: World<ThreadState>,
    pub classes: Classes,
    pub methods: Box<[Method]>,
    /// Each static field's bits, zero-extended: a value of its type.
    pub statics: Trusted<Box<[AtomicU64]>>,
    pub initialization: Initialization,
    pub heap: Heap,
    pub slots: CallSlots,
    pub stubs: Stubs,
    pub threads: Threads,
    pub monitors: Monitors,
    pub stats: Stats,
    /// The one queue that the methods' tags serve. The first sampler makes it.
    pub samples: OnceLock<epoch_queue::Queue<u32>>,
    /// Each freezable thread calls it as it starts, and gets its freeze target under the same lock.
    pub on_thread_start: parking_lot::Mutex<Option<ThreadHook>>,
    pub(super) executor: Arc<dyn Executor>,
    /// What `System.nanoTime` counts from.
    pub started: Instant,
    /// Thrown when there is no room for an exception with a trace.
    pub(super) out_of_memory: OnceLock<Immortal>,
    /// For each stream, a high surrogate whose other half has not been printed yet.
    pub(super) half_printed: [Mutex<Option<u16>>; 2],
    strings: boxcar::Vec<Immortal>,
    class_locks: Box<[Immortal]>,
}

impl Vm {
    /// Links `program`. Nothing runs until [`Self::start`].
    ///
    /// # Safety
    ///
    /// It has been verified, and `stubs` are `executor`'s.
    pub unsafe fn new(
        program: Arc<Checked>,
        options: Options,
        stubs: Stubs,
        executor: Arc<dyn Executor>,
    ) -> io::Result<Arc<Self>> {
        let classes = Classes::new(&program, stubs.resolve)?;
        let methods = (0..).map(MethodId).zip(&program.methods).map(|(id, body)| {
            let body = Arc::clone(body);
            Method::link(Some(id), body, &program, &classes, stubs.interpret, options.retain)
        });
        let no_heap = |error| {
            io::Error::other(format!(
                "cannot reserve its heap, which a smaller --heap may allow: {error}"
            ))
        };
        let mut world = World::builder().time_pauses();
        if let Some(witness) = options.witness.clone() {
            let asker = Arc::clone(&witness);
            world = world.kick(move |thread| asker.asked(thread));
            world = world.on_late(LATE, move |threads| witness.late(threads));
        }
        let mut vm = Self {
            world: world.build(),
            methods: methods.collect(),
            statics: Trusted::new(program.statics.iter().map(|_| AtomicU64::new(0)).collect()),
            initialization: Initialization::new(&program),
            heap: Heap::new(options.heap_limit, options.gc_stress).map_err(no_heap)?,
            slots: CallSlots::new(stubs, options.protection),
            stubs,
            threads: Threads::new(options.heap_limit),
            monitors: Monitors::default(),
            stats: Stats::default(),
            samples: OnceLock::new(),
            on_thread_start: parking_lot::Mutex::default(),
            executor,
            started: Instant::now(),
            out_of_memory: OnceLock::new(),
            half_printed: Default::default(),
            strings: boxcar::Vec::new(),
            class_locks: Box::default(),
            classes,
            program,
            options,
        };
        vm.class_locks = vm.program.classes.iter().map(|_| Immortal::plain(&vm)).collect();
        vm.strings = vm.program.strings.iter().map(|text| Immortal::string(&vm, text)).collect();
        vm.out_of_memory = Immortal::out_of_memory(&vm).into();
        Ok(Arc::new(vm))
    }

    /// Links an expression that a debugger has compiled, with the array classes and strings that
    /// continue the program's.
    ///
    /// # Safety
    ///
    /// The frontend has checked it against this program, and the result outlives its frames.
    pub unsafe fn link_expression(
        &self,
        body: bytecode::Method,
        arrays: &[bytecode::Class],
        strings: &[Box<[u16]>],
    ) -> io::Result<Method> {
        for array in arrays {
            self.classes.add_array(&self.program, array.clone())?;
        }
        for text in strings {
            self.strings.push(Immortal::string(self, text));
        }
        bytecode::verify_method(&body).map_err(io::Error::other)?;
        let (interpret, retain) = (self.stubs.interpret, self.options.retain);
        Ok(Method::link(None, Arc::new(body), &self.program, &self.classes, interpret, retain))
    }

    #[inline]
    pub fn method(&self, id: MethodId) -> &Method {
        &self.methods[id.index()]
    }

    /// The first static field of this name, if it is no reference.
    pub fn primitive_static(&self, name: &str) -> Option<&AtomicU64> {
        let index = self.program.statics.iter().position(|field| field.name == name)?;
        let is_primitive = self.program.statics[index].ty.kind() != Kind::Ref;
        // SAFETY: any bits are a primitive.
        is_primitive.then(|| &unsafe { self.statics.cell() }[index])
    }

    /// A string constant. It never moves.
    #[inline]
    pub fn string(&self, id: StringId) -> Ref {
        self.strings[id.index()].get()
    }

    /// What a class's `static synchronized` methods lock. It never moves.
    pub fn class_lock(&self, class: ClassId) -> Ref {
        self.class_locks[class.index()].get()
    }

    /// `Outer.Inner.method`.
    pub fn method_name(&self, method: &Method) -> String {
        format!("{}.{}", self.classes[method.body.class].declared.name, method.body.name)
    }

    /// As source code would name it.
    pub fn type_name(&self, ty: Type) -> &str {
        match ty {
            Type::Boolean => "boolean",
            Type::Char => "char",
            Type::Int => "int",
            Type::Long => "long",
            Type::Double => "double",
            Type::Object(class) => &self.classes[class].declared.name,
        }
    }

    pub fn source_of(&self, method: &Method) -> &SourceFile {
        &self.program.sources[self.classes[method.body.class].declared.source.index()]
    }
}
