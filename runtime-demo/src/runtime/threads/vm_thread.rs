//! An OS thread that is attached to the runtime.

use std::cell::{Ref, RefCell};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use backpatch_lock::{Condvar, MutexGuard};
use suspend_point::{Mode, Thread, freeze};

use super::fiber::Parking;
use super::{
    Activity, Context, CpuClock, Fiber, FiberKind, HeldStack, SlotStack, ThreadState, Tracked,
};
use crate::runtime::{Change, Fault, Stack, Vm, Wait, host};

const NATIVE_STACK: usize = 16 << 20;

/// Native stack left for the host when a guest overflows it.
const NATIVE_RESERVE: usize = 512 << 10;

/// A request that a thread sees at its next poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Signal {
    /// The program is over. It is never cleared.
    Halt = 1,
    /// Call the engine's observer.
    Attention = 2,
    /// Give up the evaluation that is running.
    Abandon = 4,
}

impl Signal {
    pub fn is_in(self, bits: u32) -> bool {
        bits & self as u32 != 0
    }
}

pub struct VmThread {
    thread: Thread<ThreadState>,
    context: Arc<Context>,
    fiber: RefCell<Option<Arc<Fiber>>>,
    _freezable: Option<freeze::Registration>,
    vm: Arc<Vm>,
}

impl Vm {
    /// Starts an OS thread, attached and preemptive. The runtime is not over until it returns.
    pub fn spawn(
        self: &Arc<Self>,
        name: &str,
        body: impl FnOnce(&VmThread) + Send + 'static,
    ) -> io::Result<()> {
        host::require(NATIVE_STACK + SlotStack::BYTES).map_err(|_| io::ErrorKind::OutOfMemory)?;
        let (vm, context) = (Arc::clone(self), Arc::new(Context::new()?));
        let thread = self.world.attach(name, ThreadState(Arc::clone(&context)));
        // SAFETY: the context's `Remote` keeps the word alive.
        unsafe { context.poll_word.cell() }.store(thread.poll_word().cast_mut(), Relaxed);
        context.remote.get_or_init(|| thread.remote().clone());
        thread.remote().share(Arc::downgrade(&context));
        self.add_context(&context);
        let listed = Arc::clone(&context);
        let builder = std::thread::Builder::new().name(name.into()).stack_size(NATIVE_STACK);
        let spawned = builder.spawn(move || {
            let _fatal = AbortOnPanic;
            let stack_start = std::ptr::from_ref(&context).addr();
            let limit = stack_start - NATIVE_STACK + NATIVE_RESERVE;
            // SAFETY: the thread was given that much stack.
            unsafe { context.native_limit.cell() }.store(limit, Relaxed);
            let freezable = vm.options.freezable.then(freeze::register_thread).and_then(Result::ok);
            if let Some(registration) = &freezable {
                let hook = vm.on_thread_start.lock();
                context.freeze.get_or_init(|| (registration.target(), CpuClock::own()));
                hook.iter().for_each(|hook| hook(&context));
            }
            body(&VmThread {
                thread,
                context,
                fiber: RefCell::default(),
                _freezable: freezable,
                vm,
            });
        });
        spawned.map(drop).inspect_err(|_| self.remove_context(&listed))
    }

    /// Makes a thread that is parked for its fiber look again at what it waits for.
    pub fn wake(&self, context: &Context) {
        context.fiber().inspect(|fiber| self.unpark(fiber));
    }
}

/// The other threads would wait for ever for one that had died in the middle of guest code.
struct AbortOnPanic;

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::process::abort();
        }
    }
}

impl VmThread {
    #[inline(always)]
    pub fn vm(&self) -> &Arc<Vm> {
        &self.vm
    }

    #[inline(always)]
    pub fn thread(&self) -> &Thread<ThreadState> {
        &self.thread
    }

    #[inline(always)]
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The mounted fiber.
    pub fn fiber(&self) -> Ref<'_, Arc<Fiber>> {
        Ref::map(self.fiber.borrow(), |fiber| fiber.as_ref().expect("a fiber is mounted"))
    }

    #[inline(always)]
    pub fn slots(&self) -> HeldStack<'_> {
        // SAFETY: this is the owning thread, and code that it is in is not freed.
        unsafe { self.context.slots.hold(&self.vm) }
    }

    /// The thread's own frames. They are good until the next safepoint, which may deoptimize them.
    #[inline]
    pub fn stack(&self) -> Stack<'_> {
        self.slots().frames()
    }

    pub fn doing<R>(&self, activity: Activity, f: impl FnOnce() -> R) -> R {
        let before = self.context.activity();
        self.context.set_activity(activity);
        let result = f();
        self.context.set_activity(before);
        result
    }

    /// Waits once for `condvar`, a signal or `deadline`, unless the program is over. A safepoint, at
    /// which the thread does not have the lock.
    ///
    /// The handle is current only here and under an [`Access`](crate::runtime::heap::Access), so taking
    /// such a lock is never a safepoint.
    pub fn wait<T>(&self, condvar: &Condvar, guard: &mut MutexGuard<T>, deadline: Option<Instant>) {
        let wait = || match deadline {
            // An earlier wait may have been the one that its signal ended.
            _ if self.is_halting() => {}
            Some(deadline) => _ = condvar.wait_until(guard, deadline),
            None => condvar.wait(guard),
        };
        self.doing(Activity::Blocked, || self.thread.enter(wait));
    }

    /// Parks the OS thread with its fiber mounted. It may return early. A safepoint.
    pub fn park(&self, wait: Wait) {
        let fiber = self.fiber();
        self.announce(Change::Waiting(wait));
        let mut parking = fiber.parking.lock();
        if *parking != Parking::Permitted {
            let deadline = if let Wait::Time(deadline) = wait { Some(deadline) } else { None };
            self.wait(&fiber.unparked, &mut parking, deadline);
        }
        *parking = Parking::Idle;
        drop(parking);
        self.announce(Change::Running);
    }

    /// Makes `fiber` the one that this thread's code runs as.
    pub(super) fn adopt(&self, fiber: Arc<Fiber>) {
        // SAFETY: a fiber's id is shifted into the owner's bits.
        unsafe { self.context.lock_id.cell() }.store(fiber.lock_id(), Relaxed);
        self.fiber.replace(Some(fiber));
    }

    /// Mounts `fiber`, and runs it until it ends or unmounts. The thread is cooperative.
    pub(super) fn run(&self, fiber: &Arc<Fiber>) {
        let context = &self.context;
        assert!(self.thread.mode() == Mode::Cooperative && self.slots().depth() == 0);
        // SAFETY: this thread is running no frames.
        fiber.saved.lock().take(&self.vm, |frames| unsafe { self.slots().replace(frames) });
        *context.fiber.lock() = Some(Arc::clone(fiber));
        self.adopt(Arc::clone(fiber));
        self.announce(Change::Running);
        framepop::mount(&mut Tracked::mounted(fiber, self.slots()));

        // SAFETY: the fiber has just been mounted, and the stack is emptied next.
        unsafe { self.vm.executor.run(self) };

        self.fiber.replace(None);
        *context.fiber.lock() = None;
        // SAFETY: every native frame has returned.
        unsafe { self.slots().replace(Stack::empty(&self.vm)) };
    }

    /// Makes sure that the mounted fiber can be unmounted with the frames that it has now.
    pub fn prepare_to_unmount(&self) -> Result<(), Fault> {
        let fiber = self.fiber();
        if fiber.kind != FiberKind::Virtual {
            return Ok(());
        }
        fiber.saved.lock().reserve(self.slots().depth(), &self.vm.threads.allowance)
    }

    /// Moves the fiber's frames off this thread. It runs again after `wait`, or after others have
    /// had a turn.
    ///
    /// # Safety
    ///
    /// Their native frames have returned, and the executor returns at once.
    pub unsafe fn unmount(&self, wait: Option<Wait>) {
        self.announce(wait.map_or(Change::Yielding, Change::Waiting));
        let (fiber, stack) = (self.fiber(), self.stack());
        stack.make_resumable();
        fiber.change_saved(&self.vm, |saved| saved.save(stack));
        fiber.tracker().unmount();
        self.vm.stats.unmounts.add(1);
        self.vm.reschedule(&fiber, wait);
    }
}

impl Drop for VmThread {
    fn drop(&mut self) {
        self.vm.remove_context(&self.context);
    }
}
