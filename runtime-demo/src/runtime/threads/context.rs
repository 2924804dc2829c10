//! The state of one OS thread that compiled code and other threads can see.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};

use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;
use suspend_point::{Remote, freeze};

use super::{CpuClock, Fiber};
use crate::runtime::{CodeId, Slot, Stack, Vm};

/// A frame that would start beyond this many slots is a `StackOverflowError`.
const STACK_SLOTS: usize = 1 << 20;

/// Only a frame's start is checked, so this much more is mapped: a few of the largest frames.
const SLACK_SLOTS: usize = 1 << 17;

/// Compiled code reaches this through the pinned register.
///
/// The atomics are the owning thread's. Others use them only inside a stop or a freeze, which
/// orders them, so they are relaxed.
#[repr(C)]
pub struct Context {
    /// After a call, a compiled frame that starts at or below this address must leave its code.
    /// It is that of the highest frame with a pending deoptimization, or `usize::MAX` while
    /// frames are being unwound.
    pub watermark: AtomicUsize,
    /// The unused, zeroed part of the allocation buffer.
    pub buffer_top: AtomicUsize,
    pub buffer_end: AtomicUsize,
    /// The highest address at which a frame may start.
    pub slot_limit: usize,
    /// The lowest native stack pointer with which a frame may start.
    pub native_limit: AtomicUsize,
    /// `suspend-point`'s word for this thread.
    pub poll_word: AtomicPtr<u32>,
    /// What the mounted fiber writes in a monitor's lock word.
    pub lock_id: AtomicU32,
    /// The executor's own state for this thread.
    pub executor: AtomicPtr<()>,
    /// An encoded [`Top`].
    top: AtomicUsize,
    activity: AtomicU8,
    slots: MmapRaw,
    /// Frames that have been deoptimized, but whose native frames are still there.
    deoptimized: Mutex<Vec<Deoptimized>>,
    pub(super) fiber: Mutex<Option<Arc<Fiber>>>,
    pub(super) remote: OnceLock<Remote>,
    pub(super) freeze: OnceLock<(freeze::Target, CpuClock)>,
}

struct Deoptimized {
    depth: usize,
    code: CodeId,
    /// The native frame has yet to notice.
    is_pending: bool,
}

/// Where a thread's frames end, as an address in its slot stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Top {
    /// The host is running, and every frame has its trailer.
    Host(*const Slot),
    /// Compiled code is running. The frames from here up are known only to the native stack.
    Compiled(*const Slot),
}

/// What an OS thread is doing, for debuggers and profilers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Activity {
    Running,
    /// At a poll, where it can run an evaluation.
    Polling,
    /// Waiting, for the guest's reasons or for work.
    Blocked,
    /// Collecting garbage, or waiting for its turn to.
    Collecting,
    Compiling,
}

impl Context {
    /// Where the encoded [`Top`] is. `Top::Host` is the bare address.
    pub const TOP_OFFSET: usize = std::mem::offset_of!(Self, top);

    pub(super) fn new() -> io::Result<Self> {
        let bytes = (STACK_SLOTS + SLACK_SLOTS) * size_of::<Slot>();
        let slots = MmapRaw::from(MmapOptions::new().len(bytes).no_reserve_swap().map_anon()?);
        let base = slots.as_mut_ptr().expose_provenance();
        Ok(Self {
            watermark: AtomicUsize::new(0),
            buffer_top: AtomicUsize::new(0),
            buffer_end: AtomicUsize::new(0),
            slot_limit: base + STACK_SLOTS * size_of::<Slot>(),
            native_limit: AtomicUsize::new(0),
            poll_word: AtomicPtr::default(),
            lock_id: AtomicU32::new(0),
            executor: AtomicPtr::default(),
            top: AtomicUsize::new(base),
            activity: AtomicU8::new(Activity::Running as u8),
            slots,
            deoptimized: Mutex::default(),
            fiber: Mutex::default(),
            remote: OnceLock::new(),
            freeze: OnceLock::new(),
        })
    }

    pub fn remote(&self) -> &Remote {
        self.remote.get().expect("a context is shared only once its thread has attached")
    }

    /// Present once the thread has started, if the runtime was given a freeze signal.
    pub fn freeze_target(&self) -> Option<&(freeze::Target, CpuClock)> {
        self.freeze.get()
    }

    /// The mounted fiber. This takes a lock.
    pub fn fiber(&self) -> Option<Arc<Fiber>> {
        self.fiber.lock().clone()
    }

    pub fn activity(&self) -> Activity {
        use Activity::{Blocked, Collecting, Compiling, Polling, Running};
        [Running, Polling, Blocked, Collecting, Compiling][usize::from(self.activity.load(Relaxed))]
    }

    pub(super) fn set_activity(&self, activity: Activity) {
        self.activity.store(activity as u8, Relaxed);
    }

    #[inline(always)]
    pub fn slot(&self, depth: usize) -> *const Slot {
        self.slots.as_mut_ptr().cast::<Slot>().wrapping_add(depth)
    }

    #[inline(always)]
    pub fn depth_of(&self, slot: *const Slot) -> usize {
        (slot.addr() - self.slot(0).addr()) / size_of::<Slot>()
    }

    #[inline(always)]
    pub fn top(&self) -> Top {
        // Acquire: pairs with `set_top`.
        let top = self.top.load(Acquire);
        let slot = std::ptr::with_exposed_provenance(top & !1);
        if top & 1 == 0 { Top::Host(slot) } else { Top::Compiled(slot) }
    }

    /// # Safety
    ///
    /// The caller is the owning thread, and the slots below `top` are whole frames.
    #[inline(always)]
    pub unsafe fn set_top(&self, top: Top) {
        let top = match top {
            Top::Host(end) => end.addr(),
            Top::Compiled(start) => start.addr() | 1,
        };
        // Release: pairs with `top`. A freeze can come at any instruction, so the trailers must be
        // written before this, and no frame above it may be overwritten until after.
        self.top.store(top, Release);
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
    }

    /// The frames below [`Self::top`].
    ///
    /// # Safety
    ///
    /// The thread is the caller, or is stopped or frozen, and no code that it is in is freed.
    #[inline]
    pub unsafe fn stack<'a>(&'a self, vm: &'a Vm) -> Stack<'a> {
        let (Top::Host(end) | Top::Compiled(end)) = self.top();
        // SAFETY: `set_top`'s caller and ours promise all that `Stack::new` asks.
        unsafe { Stack::new(vm, std::slice::from_raw_parts(self.slot(0), self.depth_of(end))) }
    }

    pub(in crate::runtime) fn discard_buffer(&self) {
        self.buffer_end.store(self.buffer_top.load(Relaxed), Relaxed);
    }

    /// Makes the compiled frame at depth `physical` go on in the interpreter. `stack` is this
    /// thread's. Returns whether the frame was compiled.
    pub(super) fn deoptimize(&self, stack: Stack, physical: usize) -> bool {
        let Some(site) = stack.materialize(physical) else { return false };
        let mut frames = self.deoptimized.lock();
        let index = frames.partition_point(|frame| frame.depth <= physical);
        frames.insert(index, Deoptimized { depth: physical, code: site.code, is_pending: true });
        self.watermark.fetch_max(self.slot(physical).addr(), Relaxed);
        true
    }

    /// The native frame at depth `physical` has handed its frames to the interpreter.
    pub fn acknowledge_deoptimization(&self, physical: usize) {
        let mut frames = self.deoptimized.lock();
        let own = frames.iter_mut().rev().take_while(|frame| frame.depth >= physical);
        own.for_each(|frame| frame.is_pending = false);
    }

    /// The native frame that was deoptimized last, at depth `physical`, is about to return.
    pub fn finish_deoptimization(&self, physical: usize) {
        let mut frames = self.deoptimized.lock();
        // An outer native frame may have the same depth, if the interpreter then entered OSR code.
        frames.pop_if(|frame| frame.depth == physical);
    }

    /// Lowers the watermark to what pending deoptimizations need.
    pub fn reset_watermark(&self) {
        let frames = self.deoptimized.lock();
        let highest = frames.iter().rev().find(|frame| frame.is_pending);
        self.watermark.store(highest.map_or(0, |frame| self.slot(frame.depth).addr()), Relaxed);
    }

    /// Every native frame has returned.
    pub(super) fn forget_native_frames(&self) {
        self.deoptimized.lock().clear();
        self.watermark.store(0, Relaxed);
    }
}

/// What a stop or a handshake gets of each thread. Having one proves that the thread is not running.
pub struct ThreadState(pub(super) Arc<Context>);

impl ThreadState {
    pub fn context(&self) -> &Context {
        &self.0
    }

    pub fn stack<'a>(&'a self, vm: &'a Vm) -> Stack<'a> {
        // SAFETY: the thread is stopped, and only a stop frees code.
        unsafe { self.0.stack(vm) }
    }

    /// Deoptimizes the one physical frame at depth `physical`.
    pub fn deoptimize(&self, vm: &Vm, physical: usize) {
        vm.stats.deoptimizations.add(self.0.deoptimize(self.stack(vm), physical).into());
    }

    /// Deoptimizes every frame whose code `doomed` picks.
    pub fn deoptimize_where(&self, vm: &Vm, mut doomed: impl FnMut(CodeId) -> bool) {
        let stack = self.stack(vm);
        let mut found = Vec::new();
        let mut above = usize::MAX;
        for frame in stack.frames() {
            let is_innermost = std::mem::replace(&mut above, frame.physical_depth()) != above;
            if is_innermost && frame.site().is_some_and(|site| doomed(site.code)) {
                found.push((frame.end(), frame.physical_depth()));
            }
        }
        for &(end, physical) in found.iter().rev() {
            // SAFETY: these are the frames up to and including a physical one.
            self.0.deoptimize(unsafe { Stack::new(vm, &stack.slots()[..end]) }, physical);
        }
        vm.stats.deoptimizations.add(found.len());
    }

    /// The code that the thread may still run, or return through.
    pub fn code_in_use(&self, vm: &Vm) -> Vec<CodeId> {
        let running = self.stack(vm).frames().filter_map(|frame| Some(frame.site()?.code));
        running.chain(self.0.deoptimized.lock().iter().map(|frame| frame.code)).collect()
    }
}
