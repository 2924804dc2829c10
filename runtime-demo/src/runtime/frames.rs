//! The slot stack: the one frame layout that the interpreter, compiled code, the collector, the
//! sampler and the debugger share.
//!
//! A frame is its method's registers, then a two-slot [`Trailer`] that says what the frame is. The
//! callee starts where the caller ends, so a stack is walked from its end with no other links, and
//! can be copied to another address. An inlined frame lies exactly where an interpreted one would.
//! Only the innermost frame of a compiled one has its trailer written, since its [`Site`] names the
//! rest. Deoptimizing is therefore just writing trailers.

use std::ops::Deref;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::heap::{Object, Ref, Value, View};
use super::{Method, Site, Vm};
use crate::bytecode::{Local, Op, Pc, Reg, Type};

/// One register. An `Int` is in the low half, and the high half is unspecified.
pub type Slot = AtomicU64;

pub const TRAILER_SLOTS: usize = 2;

/// How far a frame has got with the instruction at its pc.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It has not taken effect.
    Before,
    /// It is a call, and the callee is running.
    Calling,
}

/// What runs a frame.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    Interpreted,
    /// It was compiled when its virtual thread unmounted, and goes back by OSR when it next runs.
    Resumable,
    Compiled(&'a Site),
}

/// The last two slots of a frame.
#[repr(C)]
pub struct Trailer {
    /// The address of the frame's [`Method`], or that of its [`Site`] plus `COMPILED`.
    who: Slot,
    /// With a `Method`: the address of the instruction, plus `BEFORE` and `RESUMABLE`. It is stale
    /// while the interpreter is running the frame.
    at: Slot,
}

impl Trailer {
    const COMPILED: u64 = 1;
    const BEFORE: u64 = 1;
    const RESUMABLE: u64 = 2;

    /// Where compiled code writes [`Self::word_for`], in bytes from the end of the frame.
    pub const SITE_OFFSET: i32 = -16;

    pub fn word_for(site: &Site) -> u64 {
        std::ptr::from_ref(site).expose_provenance() as u64 | Self::COMPILED
    }

    /// # Safety
    ///
    /// `end` is the end of a frame.
    #[inline(always)]
    pub unsafe fn ending_at<'a>(end: *const Slot) -> &'a Self {
        // SAFETY: the caller's promise.
        unsafe { &*end.sub(TRAILER_SLOTS).cast() }
    }

    /// Makes the frame an interpreted one of `method`.
    #[inline(always)]
    pub fn set_method(&self, method: &Method) {
        // Release: pairs with `Frames::next`, in a sampler that walks while a stop deoptimizes.
        self.who.store(std::ptr::from_ref(method).expose_provenance() as u64, Release);
    }

    #[inline(always)]
    pub fn set_position(&self, op: *const Op, phase: Phase) {
        let before = if phase == Phase::Before { Self::BEFORE } else { 0 };
        self.at.store(op.expose_provenance() as u64 | before, Relaxed);
    }

    /// # Safety
    ///
    /// The frame is not compiled.
    #[inline(always)]
    pub unsafe fn method<'a>(&self) -> &'a Method {
        // SAFETY: `set_method` wrote it, and a method outlives its frames.
        unsafe { &*std::ptr::with_exposed_provenance(self.who.load(Relaxed) as usize) }
    }

    /// The instruction of a frame that is not compiled.
    #[inline(always)]
    pub fn op(&self) -> *const Op {
        let at = self.at.load(Relaxed) & !(Self::BEFORE | Self::RESUMABLE);
        std::ptr::with_exposed_provenance(at as usize)
    }

    #[inline(always)]
    pub fn is_resumable(&self) -> bool {
        self.at.load(Relaxed) & Self::RESUMABLE != 0
    }
}

/// The frames of a thread that is not running them just now.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    vm: &'a Vm,
    slots: &'a [Slot],
}

impl<'a> Stack<'a> {
    /// # Safety
    ///
    /// `slots` is whole frames, which stay there, and whose code is not freed, while it is in use.
    pub unsafe fn new(vm: &'a Vm, slots: &'a [Slot]) -> Self {
        Self { vm, slots }
    }

    pub fn empty(vm: &'a Vm) -> Self {
        Self { vm, slots: &[] }
    }

    /// # Safety
    ///
    /// Nothing is written through the result.
    pub(super) unsafe fn slots(self) -> &'a [Slot] {
        self.slots
    }

    /// Its bits, from the bottom up.
    pub fn words(self) -> impl ExactSizeIterator<Item = u64> {
        self.slots.iter().map(|slot| slot.load(Relaxed))
    }

    /// Innermost first. This neither allocates nor locks.
    pub fn frames(self) -> impl Iterator<Item = Frame<'a>> {
        Frames { stack: self, inlined_into: None }
    }

    pub fn top(self) -> Option<Frame<'a>> {
        self.frames().next()
    }

    /// The frames as `framepop` wants them.
    pub fn watchable(self) -> impl Iterator<Item = framepop::Frame> {
        self.frames().map(Frame::watchable)
    }

    /// Rewrites the compiled frame at depth `physical`, and those inlined into it, as interpreted
    /// ones. Returns the site that it was at, unless it was not compiled.
    pub(super) fn materialize(self, physical: usize) -> Option<&'a Site> {
        let mut frames = self.frames().skip_while(|frame| frame.physical_depth() > physical);
        let innermost = frames.next().filter(|frame| frame.physical_depth() == physical)?;
        frames.take_while(|frame| frame.depth >= physical).for_each(|frame| frame.rewrite(0));
        // Last, since until now it is what names the others.
        innermost.rewrite(0);
        innermost.site()
    }

    /// Cuts every tie to compiled code, marking the frames that had one.
    pub(super) fn make_resumable(self) {
        let compiled: Vec<Frame> = self.frames().filter(|frame| frame.site().is_some()).collect();
        compiled.iter().rev().for_each(|frame| frame.rewrite(Trailer::RESUMABLE));
    }
}

struct Frames<'a> {
    stack: Stack<'a>,
    inlined_into: Option<&'a Site>,
}

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    #[inline]
    fn next(&mut self) -> Option<Frame<'a>> {
        let Stack { vm, slots } = self.stack;
        let [who, at] = slots.last_chunk()?;
        // Acquire: pairs with `Trailer::set_method`.
        let who = self.inlined_into.map_or_else(|| who.load(Acquire), Trailer::word_for);
        let (method, pc, phase, mode);
        if who & Trailer::COMPILED != 0 {
            let address = (who ^ Trailer::COMPILED) as usize;
            // SAFETY: compiled code wrote this, and `Stack::new`'s caller keeps that code alive.
            let site: &Site = unsafe { &*std::ptr::with_exposed_provenance(address) };
            (method, pc, phase) = (vm.method(site.method), site.pc, site.phase);
            mode = Mode::Compiled(site);
            self.inlined_into = site.caller();
        } else {
            // SAFETY: `Trailer::set_method` wrote this, and a method outlives its frames.
            method = unsafe { &*std::ptr::with_exposed_provenance::<Method>(who as usize) };
            let at = at.load(Relaxed);
            let offset = (at as usize).wrapping_sub(method.body.code.as_ptr().addr());
            pc = (offset / size_of::<Op>()) as Pc;
            phase = if at & Trailer::BEFORE != 0 { Phase::Before } else { Phase::Calling };
            mode = if at & Trailer::RESUMABLE != 0 { Mode::Resumable } else { Mode::Interpreted };
        }
        let (callers, slots) = slots.split_at_checked(slots.len().checked_sub(method.span)?)?;
        self.stack.slots = callers;
        Some(Frame { position: Position { method, pc, phase, mode, depth: callers.len() }, slots })
    }
}

/// One activation of a method, whether interpreted, compiled or inlined.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    position: Position<'a>,
    slots: &'a [Slot],
}

/// What a frame's trailer says. A [`Frame`] only lends it, since it decides which slots are references.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub method: &'a Method,
    pub pc: Pc,
    pub phase: Phase,
    pub mode: Mode<'a>,
    /// The slots below it. This names the activation for as long as it lives.
    pub depth: usize,
}

impl<'a> Deref for Frame<'a> {
    type Target = Position<'a>;

    #[inline(always)]
    fn deref(&self) -> &Position<'a> {
        &self.position
    }
}

impl<'a> Frame<'a> {
    /// The depth that its callee has.
    pub fn end(self) -> usize {
        self.depth + self.method.span
    }

    pub fn op(self) -> Op {
        self.method.body.code[self.pc as usize]
    }

    /// Zero in code that has no line.
    pub fn line(self) -> u32 {
        self.method.body.lines[self.pc as usize]
    }

    pub fn site(self) -> Option<&'a Site> {
        match self.mode {
            Mode::Compiled(site) => Some(site),
            Mode::Interpreted | Mode::Resumable => None,
        }
    }

    /// The depth of the frame that it is inlined into, or its own.
    pub fn physical_depth(self) -> usize {
        self.depth - self.site().map_or(0, |site| site.offset)
    }

    pub fn watchable(self) -> framepop::Frame {
        let frame = match self.mode {
            Mode::Interpreted => framepop::Frame::interpreted(self.depth),
            Mode::Resumable => framepop::Frame::compiled(self.depth).reporting_exit(true),
            Mode::Compiled(site) => framepop::Frame::inlined(self.depth, self.physical_depth())
                .reporting_exit(site.is_osr && site.offset == 0),
        };
        frame.hidden(self.method.is_hidden).in_function(&self.method.exits)
    }

    /// The registers of the monitors that it has locked, and that its thread did not hold already.
    pub fn lock_registers(self) -> impl Iterator<Item = Reg> {
        let held = self.method.body.locks.iter().filter(move |lock| lock.range.contains(&self.pc));
        held.filter(move |lock| self.get(lock.nested) as u32 == 0).map(|lock| lock.object)
    }

    /// What a register refers to. `None` unless the frame is of one of the methods of `view`'s program,
    /// and has a live reference there.
    pub fn object<'gc>(self, view: View<'gc>, reg: Reg) -> Option<Object<'gc>> {
        let is_own = std::ptr::eq(view.vm().methods.get(self.method.id?.index())?, self.method);
        let is_live = is_own && self.reference_registers().contains(&reg);
        // SAFETY: that runtime's collections update the register.
        is_live.then(|| unsafe { view.nullable(self.get(reg)) })?
    }

    /// The value of a variable that is in scope. Only under an observer is it sure to be live.
    pub fn variable<'gc>(self, view: View<'gc>, local: &Local) -> Value<'gc> {
        match local.ty {
            Type::Object(_) => Value::Object(self.object(view, local.reg)),
            // SAFETY: any bits are a primitive.
            ty => unsafe { view.value(ty, self.get(local.reg)) },
        }
    }

    /// A register's bits. They mean something only if it is live.
    #[inline]
    pub fn get(self, reg: Reg) -> u64 {
        self.slots[reg.index()].load(Relaxed)
    }

    /// # Safety
    ///
    /// The register holds a live reference.
    #[inline]
    pub unsafe fn reference(self, reg: Reg) -> Option<Ref> {
        Ref::new(self.get(reg))
    }

    /// # Safety
    ///
    /// `bits` is a value of the type that the code will read, and no compiled code has assumed
    /// anything else of the register.
    #[inline]
    pub unsafe fn set(self, reg: Reg, bits: u64) {
        self.slots[reg.index()].store(bits, Relaxed);
    }

    /// The registers that hold live references.
    pub(super) fn reference_registers(self) -> &'a [Reg] {
        self.method.references(self.pc, self.phase)
    }

    /// Their slots.
    pub(super) fn references(self) -> impl Iterator<Item = &'a Slot> {
        self.reference_registers().iter().map(move |reg| &self.slots[reg.index()])
    }

    fn trailer(self) -> &'a Trailer {
        // SAFETY: `slots` is exactly the frame.
        unsafe { Trailer::ending_at(self.slots.as_ptr_range().end) }
    }

    /// Makes `pc` the next instruction of a frame that is not compiled, and no longer resumable.
    ///
    /// # Safety
    ///
    /// The registers that are live there hold values of their types.
    pub unsafe fn move_to(self, pc: Pc) {
        self.trailer().set_position(&self.method.body.code[pc as usize], Phase::Before);
    }

    fn rewrite(self, flags: u64) {
        let trailer = self.trailer();
        trailer.set_position(&self.method.body.code[self.pc as usize], self.phase);
        trailer.at.store(trailer.at.load(Relaxed) | flags, Relaxed);
        trailer.set_method(self.method);
    }
}
