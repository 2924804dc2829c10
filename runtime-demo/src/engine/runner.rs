//! Runs one thread's guest code: its life from its first frame to its last, and its polls.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::activation::Next;
use super::evaluation::Task;
use super::interpreter::LOOP_BUDGET;
use super::unwind::{Cut, Fate, Unwind};
use super::{Engine, Resume, Stop};
use crate::bytecode::{Native, Op, Reg, Type};
use crate::runtime::heap::{Kept, Object, Ref, Root, View};
use crate::runtime::threads::{Activity, Context, FiberKind, HeldStack, Signal, Stage, VmThread};
use crate::runtime::{Change, Frame, Method, Slot, Stream, Vm};

pub struct Runner<'a> {
    pub me: &'a VmThread,
    pub vm: &'a Vm,
    pub engine: &'a Arc<Engine>,
    pub(super) context: &'a Context,
    pub(super) slots: HeldStack<'a>,
    /// Whether it runs the program or an evaluation.
    pub(super) task: Task,
    /// Why the native frames are returning, while they are, unless it is for an exception.
    pub(super) unwinding: Cell<Option<Unwind>>,
    /// Kept only under an observer.
    pub(super) fate: RefCell<Option<Fate>>,
    /// OSR code has just left early: the end of its frames.
    pub(super) left_osr: Cell<Option<*const Slot>>,
    /// Loop turns that the interpreter may take before it thinks of OSR.
    pub(super) loop_budget: Cell<u32>,
}

impl<'a> Runner<'a> {
    /// The thread is cooperative, and has a fiber mounted.
    pub fn with<R>(engine: &Arc<Engine>, me: &VmThread, f: impl FnOnce(&Runner) -> R) -> R {
        assert!(me.context().executor.load().is_null(), "a thread has one runner");
        assert_eq!(me.thread().mode(), suspend_point::Mode::Cooperative);
        let runner = Runner {
            me,
            vm: me.vm(),
            engine,
            context: me.context(),
            slots: me.slots(),
            task: Task::default(),
            unwinding: Cell::new(None),
            fate: RefCell::new(None),
            left_osr: Cell::new(None),
            loop_budget: Cell::new(LOOP_BUDGET),
        };
        // SAFETY: it is cleared before the runner goes. A panic on this thread ends the process.
        let executor = unsafe { runner.context.executor.cell() };
        executor.store(std::ptr::from_ref(&runner).cast_mut().cast(), Relaxed);
        let result = f(&runner);
        executor.store(std::ptr::null_mut(), Relaxed);
        result
    }

    /// Runs the mounted fiber until it ends or unmounts.
    ///
    /// # Safety
    ///
    /// The fiber has just been mounted, and the executor returns at once afterwards.
    pub(super) unsafe fn run_fiber(&self) {
        let (vm, fiber) = (self.vm, Arc::clone(&self.me.fiber()));
        let observer = self.observer();
        // SAFETY: a fiber unmounts before the instruction that waits, or having done a yield. Its
        // body takes what `thread_argument` makes.
        let mut outcome = unsafe {
            match self.me.stack().top().map(Frame::op) {
                Some(Op::Native { native: Native::Yield, .. }) => {
                    self.run(0, Ok(Next::Complete(None)))
                }
                Some(_) => self.run(0, Ok(Next::Execute)),
                None => {
                    *fiber.stage.lock() = Stage::Body;
                    observer.inspect(|observer| observer.thread_started(self, &fiber));
                    match self.me.access(|heap| heap.thread_argument().map(Object::bits)) {
                        Ok(argument) => self.call(vm.thread_body(&fiber), &[argument]),
                        Err(fault) => Err(Unwind::Throw(self.me.exception(fault))),
                    }
                }
            }
        };
        loop {
            let thrown = match outcome {
                Ok(_) => None,
                Err(Unwind::Throw(exception)) => Some(exception),
                // SAFETY: that unwinding left the frames as they were, and every native one has gone.
                Err(Unwind::Unmount { end, wait }) => unsafe {
                    self.slots.end_at(end);
                    return self.me.unmount(wait);
                },
                Err(Unwind::Halt | Unwind::Abandon(_) | Unwind::Cut(_)) => return,
            };
            if std::mem::replace(&mut *fiber.stage.lock(), Stage::Finishing) == Stage::Finishing {
                // SAFETY: there has been no safepoint since the throw.
                thrown.inspect(|&exception| unsafe { self.report_unreported(exception) });
                observer.inspect(|observer| observer.thread_ended(self, &fiber));
                self.me.announce(Change::Ending);
                return vm.end_fiber(&fiber);
            }
            fiber.tracker().cancel();
            let is_main = fiber.kind == FiberKind::Main;
            let thread = self.me.access(|it| fiber.thread(it.view()).map_or(0, Object::bits));
            let arguments = [thread, thrown.map_or(0, Ref::bits), is_main.into()];
            // SAFETY: those are its parameters, and there has been no safepoint since the throw.
            outcome = unsafe { self.call(vm.thread_epilogue(), &arguments) };
        }
    }

    /// The library could not report an uncaught exception, most likely for lack of memory.
    ///
    /// # Safety
    ///
    /// `exception` is from since the last safepoint.
    unsafe fn report_unreported(&self, exception: Ref) {
        self.me.access(|heap| {
            // SAFETY: the caller's promise.
            let description = unsafe { heap.view().object(exception) }.describe_exception();
            let name = self.me.fiber().name(heap.view());
            let text =
                format!("Exception in thread \"{name}\" {}\n", description.unwrap_or_default());
            let _ = heap.blocking(|| self.vm.options.console.write(Stream::Err, &text));
        });
    }

    /// Calls `method` above the thread's frames.
    ///
    /// # Safety
    ///
    /// `arguments` are values of its parameter types, read since the last safepoint.
    pub(super) unsafe fn call(&self, method: &Method, arguments: &[u64]) -> Result<u64, Unwind> {
        let floor = self.slots.depth();
        // SAFETY: the caller's promise. The new frame is the activation's only one.
        unsafe {
            self.slots.push(method);
            (0..).map(Reg).zip(arguments).for_each(|(reg, &bits)| self.top().set(reg, bits));
            self.run(floor, Ok(Next::Enter { unfilled: None }))
        }
    }

    #[inline]
    pub(super) fn top(&self) -> Frame<'a> {
        self.slots.frames().top().expect("the thread has a frame")
    }

    /// A safepoint.
    pub(super) fn poll(&self) -> Result<(), Unwind> {
        let thread = self.me.thread();
        let signals = self.me.doing(Activity::Polling, || thread.poll());
        self.check_signals(signals)?;
        if Signal::Attention.is_in(signals) && self.observer().is_some() {
            thread.take_interrupts(Signal::Attention as u32);
            self.observe(Stop::Attention)?;
        }
        Ok(())
    }

    pub(super) fn check_signals(&self, signals: u32) -> Result<(), Unwind> {
        if Signal::Halt.is_in(signals) {
            return Err(Unwind::Halt);
        }
        let abandon = Signal::Abandon.is_in(signals)
            && self.me.thread().take_interrupts(Signal::Abandon as u32) != 0;
        if abandon { self.abandon() } else { Ok(()) }
    }

    pub(super) fn observe(&self, stop: Stop) -> Result<(), Unwind> {
        match self.observer().map_or(Resume::Continue, |observer| observer.stopped(self, stop)) {
            _ if self.me.is_halting() => Err(Unwind::Halt),
            Resume::Continue => Ok(()),
            Resume::Restart { depth } => {
                self.frame_at(depth);
                Err(Unwind::Cut(Cut::Restart { depth }))
            }
            Resume::Return { depth, value } => {
                let bits = match (self.frame_at(depth).method.body.returns, value) {
                    (None, None) => 0,
                    (Some(ty), Some(value)) => self.bits_of(&value, ty),
                    _ => panic!("a method returns a value unless it is `void`"),
                };
                Err(Unwind::Cut(Cut::Return { depth, bits }))
            }
        }
    }

    fn frame_at(&self, depth: usize) -> Frame<'a> {
        self.slots.frames().frames().find(|it| it.depth == depth).expect("there is such a frame")
    }

    /// Looks at the heap. Not a safepoint, and `f` can reach none.
    pub fn view<R>(&self, f: impl FnOnce(View) -> R) -> R {
        self.me.access(|heap| f(heap.view()))
    }

    /// What a register of type `ty` holds for `value`, until the next safepoint.
    pub(super) fn bits_of(&self, value: &Kept, ty: Type) -> u64 {
        self.view(|view| {
            assert!(value.read(view).fits(self.vm, ty), "a tool gave a value of the wrong type");
            value.read(view).bits()
        })
    }

    /// # Safety
    ///
    /// `address` is from since the last safepoint.
    pub(super) unsafe fn root(&self, address: Ref) -> Root {
        // SAFETY: the caller's promise.
        self.view(|view| unsafe { view.object(address) }.root())
    }

    /// Where an object is, until the next safepoint.
    pub(super) fn address(&self, root: &Root) -> Ref {
        self.view(|view| root.read(view).address())
    }
}
