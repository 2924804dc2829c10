//! The memory that an OS thread's frames are in, and every change to where they end or who runs them.
//!
//! A compiled frame is deoptimized in one step, which rewrites its trailers and raises the
//! *watermark* to it. Its native frame is still there, and notices the watermark when its callee
//! returns. It then [hands its frames over](HeldStack::take_over) to the interpreter.

use std::io;
use std::marker::PhantomData;
use std::mem::offset_of;
use std::ops::Deref;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize, compiler_fence};

use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;

use crate::runtime::heap::Ref;
use crate::runtime::{CodeId, Method, Phase, Site, Slot, Stack, Trailer, Vm};

/// A frame that would start beyond this many slots is a `StackOverflowError`.
const SLOTS: usize = 1 << 20;

/// Only a frame's start is checked, so this much more is mapped: a few of the largest frames.
const SLACK: usize = 1 << 17;

/// The atomics are the owning thread's. Others use them only inside a stop or a freeze, which
/// orders them, so they are relaxed.
#[repr(C)]
pub struct SlotStack {
    /// After a call, a compiled frame that starts at or below this address must leave its code. It
    /// is `deoptimized_mark`, or `usize::MAX` while frames are being unwound.
    watermark: AtomicUsize,
    /// The address of the highest frame with a pending deoptimization, or zero.
    deoptimized_mark: AtomicUsize,
    /// The exception that is unwinding native frames, or zero. There is no safepoint meanwhile.
    thrown: AtomicU64,
    /// The highest address at which a frame may start.
    limit: usize,
    /// An encoded [`Top`].
    top: AtomicUsize,
    memory: MmapRaw,
    /// Frames that have been deoptimized, but whose native frames are still there. Lowest first.
    deoptimized: Mutex<Vec<Deoptimized>>,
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

impl SlotStack {
    pub(super) const BYTES: usize = (SLOTS + SLACK) * size_of::<Slot>();

    /// Where compiled code finds each field. `Top::Host` is encoded as the bare address.
    pub const WATERMARK: usize = offset_of!(Self, watermark);
    pub const DEOPTIMIZED_MARK: usize = offset_of!(Self, deoptimized_mark);
    pub const THROWN: usize = offset_of!(Self, thrown);
    pub const LIMIT: usize = offset_of!(Self, limit);
    pub const TOP: usize = offset_of!(Self, top);

    pub(super) fn new() -> io::Result<Self> {
        let memory =
            MmapRaw::from(MmapOptions::new().len(Self::BYTES).no_reserve_swap().map_anon()?);
        let base = memory.as_mut_ptr().expose_provenance();
        Ok(Self {
            watermark: AtomicUsize::new(0),
            deoptimized_mark: AtomicUsize::new(0),
            thrown: AtomicU64::new(0),
            limit: base + SLOTS * size_of::<Slot>(),
            top: AtomicUsize::new(base),
            memory,
            deoptimized: Mutex::default(),
        })
    }

    #[inline(always)]
    pub fn slot(&self, depth: usize) -> *const Slot {
        self.memory.as_mut_ptr().cast::<Slot>().wrapping_add(depth)
    }

    #[inline(always)]
    pub fn depth_of(&self, slot: *const Slot) -> usize {
        (slot.addr() - self.slot(0).addr()) / size_of::<Slot>()
    }

    /// Whether a frame that started at `start` would be one too many.
    #[inline(always)]
    pub fn overflows(&self, start: *const Slot) -> bool {
        start.addr() > self.limit
    }

    #[inline(always)]
    pub fn top(&self) -> Top {
        // Acquire: pairs with `HeldStack::set_top`.
        let top = self.top.load(Acquire);
        let slot = std::ptr::with_exposed_provenance(top & !1);
        if top & 1 == 0 { Top::Host(slot) } else { Top::Compiled(slot) }
    }

    /// The slots below [`Self::top`].
    #[inline(always)]
    pub fn depth(&self) -> usize {
        let (Top::Host(end) | Top::Compiled(end)) = self.top();
        self.depth_of(end)
    }

    /// # Safety
    ///
    /// While the result is in use, the owning thread is the caller, or is stopped or frozen, and no
    /// code that it is in is freed.
    #[inline(always)]
    pub unsafe fn hold<'a>(&'a self, vm: &'a Vm) -> HeldStack<'a> {
        HeldStack { stack: self, vm, _unsendable: PhantomData }
    }
}

/// A slot stack that no other thread is changing.
#[derive(Clone, Copy)]
pub struct HeldStack<'a> {
    stack: &'a SlotStack,
    vm: &'a Vm,
    _unsendable: PhantomData<*const ()>,
}

impl Deref for HeldStack<'_> {
    type Target = SlotStack;

    #[inline(always)]
    fn deref(&self) -> &SlotStack {
        self.stack
    }
}

impl<'a> HeldStack<'a> {
    /// The frames below [`SlotStack::top`]. This neither allocates nor locks.
    #[inline]
    pub fn frames(self) -> Stack<'a> {
        // SAFETY: whoever set the top made the slots below it whole frames, and `hold`'s caller
        // keeps them there.
        unsafe { Stack::new(self.vm, std::slice::from_raw_parts(self.slot(0), self.depth())) }
    }

    /// Makes the compiled frame at depth `physical`, if there is one, go on in the interpreter.
    pub fn deoptimize(self, physical: usize) {
        self.deoptimize_among(self.frames(), physical);
    }

    /// Deoptimizes every frame whose code `doomed` picks.
    pub fn deoptimize_where(self, mut doomed: impl FnMut(CodeId) -> bool) {
        let (stack, mut found, mut above) = (self.frames(), Vec::new(), usize::MAX);
        for frame in stack.frames() {
            let is_innermost = std::mem::replace(&mut above, frame.physical_depth()) != above;
            if is_innermost && frame.site().is_some_and(|site| doomed(site.code)) {
                found.push((frame.end(), frame.physical_depth()));
            }
        }
        for &(end, physical) in found.iter().rev() {
            // SAFETY: these are the frames up to and including a physical one.
            self.deoptimize_among(unsafe { Stack::new(self.vm, &stack.slots()[..end]) }, physical);
        }
    }

    /// Returns the site that the frame was at.
    fn deoptimize_among(self, frames: Stack<'a>, physical: usize) -> Option<&'a Site> {
        let site = frames.materialize(physical)?;
        let mut list = self.deoptimized.lock();
        let index = list.partition_point(|frame| frame.depth <= physical);
        list.insert(index, Deoptimized { depth: physical, code: site.code, is_pending: true });
        for mark in [&self.deoptimized_mark, &self.watermark] {
            mark.store(mark.load(Relaxed).max(self.slot(physical).addr()), Relaxed);
        }
        self.vm.stats.deoptimizations.add(1);
        Some(site)
    }

    /// The code that the thread may still run, or return through.
    pub fn code_in_use(self) -> Vec<CodeId> {
        let running = self.frames().frames().filter_map(|frame| Some(frame.site()?.code));
        running.chain(self.deoptimized.lock().iter().map(|frame| frame.code)).collect()
    }

    /// The exception that compiled code has thrown or passed on, if there is one.
    #[inline]
    pub fn thrown(self) -> Option<Ref> {
        Ref::new(self.thrown.load(Relaxed))
    }
}

/// These are for the owning thread alone, which each asks of its caller.
impl HeldStack<'_> {
    /// # Safety
    ///
    /// The slots below `top` are whole frames, among them all that a native frame will return to.
    #[inline(always)]
    unsafe fn set_top(self, top: Top) {
        let top = match top {
            Top::Host(end) => end.addr(),
            Top::Compiled(start) => start.addr() | 1,
        };
        // Release: pairs with `SlotStack::top`. A freeze can come at any instruction, so the
        // trailers must be written before this, and no frame above it overwritten until after.
        self.top.store(top, Release);
        compiler_fence(SeqCst);
    }

    /// Makes the stack end at `end`.
    ///
    /// # Safety
    ///
    /// That is the end of a frame whose trailer is written, and no native frame needs one above it.
    #[inline(always)]
    pub unsafe fn end_at(self, end: *const Slot) {
        // SAFETY: the caller's promise.
        unsafe { self.set_top(Top::Host(end)) }
    }

    /// Adds an interpreted frame of `method`, before its first instruction.
    ///
    /// # Safety
    ///
    /// The slots after the last frame hold values of its parameter types by the next safepoint.
    pub unsafe fn push(self, method: &Method) {
        let end = self.depth() + method.span;
        assert!(end <= SLOTS + SLACK, "frames were pushed with no check for overflow");
        // SAFETY: the memory is the stack's, and with its trailer the frame is whole.
        unsafe {
            let trailer = Trailer::ending_at(self.slot(end));
            trailer.set_method(method);
            trailer.set_position(method.body.code.as_ptr(), Phase::Before);
            self.end_at(self.slot(end));
        }
    }

    /// Lets `code` run with a frame that starts at `depth`. Afterwards the stack ends there.
    ///
    /// # Safety
    ///
    /// `depth` is the start of the top frame or the end of the stack, and `code` is compiled code.
    #[inline(always)]
    pub unsafe fn lend<R>(self, depth: usize, code: impl FnOnce(*const Slot) -> R) -> R {
        let start = self.slot(depth);
        // SAFETY: the frames below are whole, and the code leaves them so.
        unsafe {
            self.set_top(Top::Compiled(start));
            let result = code(start);
            self.end_at(start);
            result
        }
    }

    /// Deoptimizes the frames from depth `physical` to `end`, unless that has been done, and runs
    /// `interpret`, with their site if it had not. Until that returns, their code counts as in use.
    /// Any unwinding is over.
    ///
    /// # Safety
    ///
    /// Their native frame has stored them and is leaving its code: it will do nothing but return.
    pub unsafe fn take_over<R>(
        self,
        physical: usize,
        end: *const Slot,
        interpret: impl FnOnce(Option<&Site>) -> R,
    ) -> R {
        // SAFETY: the caller's promise.
        unsafe { self.end_at(end) };
        let site = self.deoptimize_among(self.frames(), physical);
        let mut list = self.deoptimized.lock();
        let own = list.iter_mut().rev().take_while(|frame| frame.depth >= physical);
        own.for_each(|frame| frame.is_pending = false);
        if self.deoptimized_mark.load(Relaxed) >= self.slot(physical).addr() {
            let pending = list.iter().rev().find(|frame| frame.is_pending);
            self.deoptimized_mark
                .store(pending.map_or(0, |it| self.slot(it.depth).addr()), Relaxed);
        }
        drop(list);
        // SAFETY: the frames are the interpreter's now.
        unsafe { self.end_unwinding() };

        let result = interpret(site);
        // An outer native frame may have the same depth, if the interpreter then entered OSR code.
        self.deoptimized.lock().pop_if(|frame| frame.depth == physical);
        result
    }

    /// Makes each compiled frame that is returned to catch `exception` or pass it on, if it can, and
    /// otherwise leave its code.
    ///
    /// # Safety
    ///
    /// The caller returns to compiled code, with no safepoint.
    pub unsafe fn begin_unwinding(self, exception: Option<Ref>) {
        self.thrown.store(exception.map_or(0, Ref::bits), Relaxed);
        self.watermark.store(usize::MAX, Relaxed);
    }

    /// Lowers the watermark to what pending deoptimizations need.
    ///
    /// # Safety
    ///
    /// No compiled frame will be returned to with a result that its callee did not give.
    pub unsafe fn end_unwinding(self) {
        self.thrown.store(0, Relaxed);
        self.watermark.store(self.deoptimized_mark.load(Relaxed), Relaxed);
    }

    /// Replaces every frame with `frames`, none of which is compiled.
    ///
    /// # Safety
    ///
    /// No native frame is running any of the old ones.
    pub(super) unsafe fn replace(self, frames: Stack) {
        // SAFETY: they are only copied.
        let slots = unsafe { frames.slots() };
        assert!(slots.len() <= SLOTS + SLACK);
        self.deoptimized.lock().clear();
        self.deoptimized_mark.store(0, Relaxed);
        // SAFETY: they fit, and frames mean the same at any address.
        unsafe {
            self.end_unwinding();
            self.end_at(self.slot(0));
            self.slot(0).cast_mut().copy_from_nonoverlapping(slots.as_ptr(), slots.len());
            self.end_at(self.slot(slots.len()));
        }
    }
}
