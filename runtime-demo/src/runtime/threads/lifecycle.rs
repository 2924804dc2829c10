//! How threads, and the program, begin and end.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::scheduler::Scheduler;
use super::{Context, Fiber, FiberId, FiberKind, Signal, Stage, VmThread};
use crate::runtime::heap::{Extent, Object};
use crate::runtime::host::Allowance;
use crate::runtime::{Fault, Resource, Stream, Vm};

/// Each OS thread takes five of a process's mappings, and Linux allows 65,530. Past that, Rust aborts.
const MOST_OS_THREADS: usize = 12_000;

/// Virtual threads may take as much memory as the heap, or this if it is more.
const LEAST_ALLOWANCE: usize = 64 << 20;

pub struct Threads {
    registry: Mutex<Registry>,
    pub(super) scheduler: Scheduler,
    /// The exit status, once the program is over.
    status: OnceLock<i32>,
    pub(in crate::runtime) arguments: OnceLock<Vec<String>>,
    /// The number in the next unnamed thread's name.
    pub(in crate::runtime) unnamed: AtomicU32,
    /// For virtual threads and their unmounted frames.
    pub(super) allowance: Allowance,
}

#[derive(Default)]
struct Registry {
    fibers: BTreeMap<FiberId, Arc<Fiber>>,
    /// Those of them whose own roots may be young. Each is [flagged](Fiber::is_recent).
    recent: BTreeMap<FiberId, Arc<Fiber>>,
    contexts: Vec<Arc<Context>>,
    last_id: u32,
    /// Threads that keep the program alive.
    non_daemons: usize,
    main_failed: bool,
}

impl Registry {
    fn add(&mut self, fiber: &Arc<Fiber>) {
        self.fibers.insert(fiber.id, Arc::clone(fiber));
        self.remember(Arc::clone(fiber));
    }

    fn remember(&mut self, fiber: Arc<Fiber>) {
        fiber.is_recent.store(true, Relaxed);
        self.recent.insert(fiber.id, fiber);
    }
}

impl Threads {
    pub(in crate::runtime) fn new(heap_limit: usize) -> Self {
        Self {
            registry: Mutex::default(),
            scheduler: Scheduler::default(),
            status: OnceLock::new(),
            arguments: OnceLock::new(),
            unnamed: AtomicU32::new(0),
            allowance: Allowance::new(Resource::VirtualThreads, heap_limit.max(LEAST_ALLOWANCE)),
        }
    }

    /// The guest threads that have started and not ended, oldest first.
    pub fn fibers(&self) -> Vec<Arc<Fiber>> {
        self.registry.lock().fibers.range(..FiberId::TOOL).map(|(_, it)| Arc::clone(it)).collect()
    }

    pub fn fiber(&self, id: FiberId) -> Option<Arc<Fiber>> {
        self.registry.lock().fibers.get(&id).filter(|_| id != FiberId::TOOL).cloned()
    }

    /// Gives a collection the fibers whose roots it must update.
    pub(in crate::runtime) fn for_each_fiber(&self, extent: Extent, f: impl FnMut(&Arc<Fiber>)) {
        let mut registry = self.registry.lock();
        let recent = std::mem::take(&mut registry.recent);
        recent.values().for_each(|fiber| fiber.is_recent.store(false, Relaxed));
        if extent == Extent::Young { &recent } else { &registry.fibers }.values().for_each(f);
    }

    /// Has the next collection visit a fiber, unless it has ended.
    pub(super) fn remember(&self, id: FiberId) {
        let mut registry = self.registry.lock();
        if let Some(fiber) = registry.fibers.get(&id).cloned() {
            registry.remember(fiber);
        }
    }

    /// The attached OS threads.
    pub fn contexts(&self) -> Vec<Arc<Context>> {
        self.registry.lock().contexts.clone()
    }

    /// The exit status, if the program is over.
    pub fn status(&self) -> Option<i32> {
        self.status.get().copied()
    }

    /// Waits for the program to be over. Some of its threads may still be on their way out.
    pub fn wait(&self) -> i32 {
        *self.status.wait()
    }

    pub(in crate::runtime) fn main_failed(&self) {
        self.registry.lock().main_failed = true;
    }
}

impl Vm {
    /// Starts the main thread.
    pub fn start(self: &Arc<Self>, arguments: Vec<String>) -> io::Result<()> {
        self.threads.arguments.get_or_init(|| arguments);
        self.spawn("main", |me| {
            let (vm, _running) = (me.vm(), me.thread().cooperative());
            let add = |thread: Object| vm.add_fiber(FiberKind::Main, thread);
            match me.access(|heap| heap.new_main_thread().map(add)) {
                Ok(fiber) => me.run(&fiber),
                Err(_) => {
                    let _ = vm.options.console.write(Stream::Err, "error: the heap is too small\n");
                    vm.halt(1);
                }
            }
        })
    }

    /// Waits for the program to be over and every OS thread to have detached. Not for one of those.
    pub fn join(&self) -> i32 {
        let status = self.threads.wait();
        self.world.request().join_threads(|_| true).expect("the caller is not attached");
        status
    }

    /// Starts a guest thread, whose `Thread` is `object`. Not a safepoint.
    pub(in crate::runtime) fn start_thread(
        self: &Arc<Self>,
        kind: FiberKind,
        object: Object,
    ) -> Result<(), Fault> {
        let fiber = self.add_fiber(kind, object);
        let no_thread = Fault::OutOfMemory(Resource::PlatformThreads);
        let started = if kind == FiberKind::Virtual {
            let opened = fiber.saved.lock().open(&self.threads.allowance);
            opened.and_then(|()| self.start_virtual(&fiber).map_err(|_| no_thread))
        } else if self.threads.registry.lock().contexts.len() >= MOST_OS_THREADS {
            Err(no_thread)
        } else {
            let fiber = Arc::clone(&fiber);
            let spawned = self.spawn(&format!("guest-{}", fiber.id.0), move |me| {
                let _running = me.thread().cooperative();
                me.run(&fiber);
            });
            spawned.map_err(|_| no_thread)
        };
        started.inspect_err(|_| self.end_fiber(&fiber))
    }

    fn add_fiber(&self, kind: FiberKind, object: Object) -> Arc<Fiber> {
        let mut registry = self.threads.registry.lock();
        let mut ids = (registry.last_id + 1..FiberId::TOOL.0).chain(1..);
        let unused = ids.find(|&id| !registry.fibers.contains_key(&FiberId(id)));
        registry.last_id = unused.expect("memory runs out before ids do");
        registry.non_daemons += usize::from(matches!(kind, FiberKind::Main | FiberKind::Platform));
        let fiber = Arc::new(Fiber::new(FiberId(registry.last_id), kind, object));
        registry.add(&fiber);
        fiber
    }

    /// Forgets a fiber that has ended, and halts if nothing else keeps the program alive.
    pub fn end_fiber(&self, fiber: &Fiber) {
        *fiber.stage.lock() = Stage::Ended;
        fiber.saved.lock().close(&self.threads.allowance);
        let mut registry = self.threads.registry.lock();
        registry.fibers.remove(&fiber.id);
        registry.recent.remove(&fiber.id);
        fiber.object.bits.store(0, Relaxed);
        registry.non_daemons -=
            usize::from(matches!(fiber.kind, FiberKind::Main | FiberKind::Platform));
        let status = (registry.non_daemons == 0).then_some(registry.main_failed.into());
        drop(registry);
        status.inspect(|&status| self.halt(status));
    }

    /// Ends the program, unless it is over already. Every thread drops its frames at its next poll.
    pub fn halt(&self, status: i32) {
        self.threads.status.get_or_init(|| status);
        self.threads.contexts().iter().for_each(|context| context.signal(Signal::Halt));
    }

    pub(super) fn add_context(&self, context: &Arc<Context>) {
        self.threads.registry.lock().contexts.push(Arc::clone(context));
        // `halt` sets the status before it takes the lock, so one of us signals this thread.
        if self.threads.status().is_some() {
            context.signal(Signal::Halt);
        }
    }

    pub(super) fn remove_context(&self, context: &Arc<Context>) {
        self.threads.registry.lock().contexts.retain(|other| !Arc::ptr_eq(other, context));
    }
}

impl VmThread {
    /// Mounts the one fiber on which a tool may run code, for good. Neither the guest nor other
    /// tools see it.
    pub fn mount_tool_fiber(&self) -> Result<(), Fault> {
        self.access(|heap| {
            let fiber = Fiber::new(FiberId::TOOL, FiberKind::Daemon, heap.new_main_thread()?);
            let fiber = Arc::new(fiber);
            self.vm().threads.registry.lock().add(&fiber);
            self.adopt(fiber);
            Ok(())
        })
    }

    /// Whether the program is over. Not a safepoint.
    pub fn is_halting(&self) -> bool {
        self.vm().threads.status().is_some()
    }
}
