//! The interpreter's loop.
//!
//! It checks nothing that the verifier or the checker has: registers exist and hold the kinds that
//! are read, branches stay in the code, and objects have the fields and methods that are named. It
//! contains no safepoint, so references and frames stay put until it returns.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use super::Event;
use crate::bytecode::{Args, Kind, Native, Op, Pc, Reg, Storage};
use crate::engine::Runner;
use crate::engine::activation::Next;
use crate::engine::tiering::{HOT, REMINDER};
use crate::runtime::heap::{Ref, View, array_size};
use crate::runtime::{Fault, Method, Phase, Slot, Trailer};

/// The registers of the running frame. Only this thread touches them, so they need no atomics.
#[derive(Clone, Copy)]
struct Registers(*mut u64);

impl Registers {
    #[inline(always)]
    unsafe fn get(self, reg: Reg) -> u64 {
        // SAFETY: the verifier has checked that the frame has this register.
        unsafe { self.0.add(reg.index()).read() }
    }

    #[inline(always)]
    unsafe fn set(self, reg: Reg, bits: u64) {
        // SAFETY: as for `get`.
        unsafe { self.0.add(reg.index()).write(bits) }
    }

    #[inline(always)]
    fn start(self) -> *const Slot {
        self.0.cast()
    }

    /// Where the callee of this frame of `method` starts.
    #[inline(always)]
    fn above(self, method: &Method) -> Self {
        Self(self.0.wrapping_add(method.span))
    }

    #[inline(always)]
    unsafe fn pass(self, method: &Method, args: Args) {
        // SAFETY: the verifier has checked the arguments, and the stack has slack for a callee.
        unsafe {
            for (index, arg) in method.body.operands.get_unchecked(args.range()).iter().enumerate()
            {
                self.above(method).0.add(index).write(self.get(arg.reg));
            }
        }
    }
}

/// How a value of 64 bits is stored.
#[inline(always)]
fn word(kind: Kind) -> Storage {
    if kind == Kind::Ref { Storage::Ref } else { Storage::Long }
}

/// With `OBSERVED`, it also keeps the trailer's position current, looks for breakpoints, and reports
/// locations and exits to `framepop`.
///
/// # Safety
///
/// The frames from `floor` up are not compiled, and the top one is before its instruction.
#[inline(never)]
pub(super) unsafe fn run<'a, const OBSERVED: bool>(
    runner: &Runner<'a>,
    floor: usize,
    mut reported: bool,
) -> Event<'a> {
    let (vm, context, me) = (runner.vm, runner.context, runner.me);
    let (classes, heap) = (&vm.classes, &vm.heap);
    let (slots, floor) = (runner.slots, runner.slots.slot(floor));
    let fiber = OBSERVED.then(|| me.fiber());
    let is_reporting = OBSERVED && runner.observer().is_some();
    let watched = fiber.as_ref().filter(|fiber| is_reporting && fiber.is_watched());
    let mut tracker = watched.map(|fiber| fiber.tracker());
    let is_interpreter_only = tracker.as_ref().is_some_and(|it| it.is_interpreter_only());
    let end = slots.slot(slots.depth());

    // SAFETY: the caller's promise, and the module's.
    unsafe {
        let view = View::assume(vm);
        let poll_word = std::sync::atomic::AtomicU32::from_ptr(context.poll_word.load());
        let mut method: &'a Method = Trailer::ending_at(end).method();
        let mut code = method.body.code.as_ptr();
        let mut ip = Trailer::ending_at(end).op();
        let mut frame = Registers(end.sub(method.span).cast_mut().cast());

        macro_rules! trailer {
            () => {
                Trailer::ending_at(frame.above(method).start())
            };
        }
        macro_rules! leave {
            ($event:expr) => {{
                std::hint::cold_path();
                trailer!().set_position(ip, Phase::Before);
                return $event;
            }};
        }
        macro_rules! int {
            ($reg:expr) => {
                frame.get($reg) as i32
            };
        }
        macro_rules! long {
            ($reg:expr) => {
                frame.get($reg) as i64
            };
        }
        macro_rules! double {
            ($reg:expr) => {
                f64::from_bits(frame.get($reg))
            };
        }
        macro_rules! set_int {
            ($reg:expr, $value:expr) => {
                frame.set($reg, $value as u32 as u64)
            };
        }
        macro_rules! set_long {
            ($reg:expr, $value:expr) => {
                frame.set($reg, $value as u64)
            };
        }
        macro_rules! set_double {
            ($reg:expr, $value:expr) => {
                frame.set($reg, f64::to_bits($value))
            };
        }
        macro_rules! nonzero {
            ($value:expr) => {
                match $value {
                    0 => leave!(Event::Fault(Fault::DivisionByZero)),
                    divisor => divisor,
                }
            };
        }
        macro_rules! object {
            ($reg:expr) => {
                match Ref::new(frame.get($reg)) {
                    Some(object) => object,
                    None => leave!(Event::Fault(Fault::NullPointer)),
                }
            };
        }
        macro_rules! element {
            ($array:expr, $index:expr, $storage:expr) => {{
                let (array, index) = (object!($array), int!($index));
                if index as u32 >= array.length() {
                    leave!(Event::Fault(Fault::IndexOutOfBounds { index, length: array.length() }))
                }
                (array, Ref::element_offset($storage, index as u32))
            }};
        }
        macro_rules! get_field {
            ($dst:expr, $object:expr, $offset:expr, $storage:expr) => {
                frame.set($dst, object!($object).load($offset as usize, $storage, Relaxed))
            };
        }
        macro_rules! put_field {
            ($src:expr, $object:expr, $offset:expr, $storage:expr) => {
                heap.store((object!($object), $offset as usize), $storage, frame.get($src), Relaxed)
            };
        }
        macro_rules! get_element {
            ($dst:expr, $array:expr, $index:expr, $storage:expr) => {{
                let (array, offset) = element!($array, $index, $storage);
                frame.set($dst, array.load(offset, $storage, Relaxed));
            }};
        }
        macro_rules! put_element {
            ($src:expr, $array:expr, $index:expr, $storage:expr) => {
                heap.store(element!($array, $index, $storage), $storage, frame.get($src), Relaxed)
            };
        }
        macro_rules! branch {
            ($condition:expr, $target:expr) => {
                if $condition {
                    if OBSERVED && let Some(tracker) = &mut tracker {
                        // A longer loop comes to another line in each turn.
                        if method.body.loops_on_one_line(ip.offset_from(code) as Pc, $target) {
                            let depth = slots.depth_of(frame.start());
                            tracker.next_turn(framepop::Frame::interpreted(depth));
                        }
                    }
                    ip = code.add($target as usize);
                    // Keeps this a branch: a conditional move would stall the next dispatch on it.
                    std::sync::atomic::compiler_fence(SeqCst);
                    continue;
                }
            };
        }
        macro_rules! call {
            ($callee:expr, $target:expr, $entry:expr) => {{
                let (callee, target): (&Method, _) = ($callee, $target);
                trailer!().set_position(ip, Phase::Calling);
                let is_interpreted = std::ptr::fn_addr_eq(target, vm.stubs.interpret);
                let is_unfilled = !is_interpreted && std::ptr::fn_addr_eq(target, vm.stubs.resolve);
                if !(is_interpreted || is_unfilled || OBSERVED && is_interpreter_only) {
                    return Event::Call(target);
                }
                (frame, method) = (frame.above(method), callee);
                code = callee.body.code.as_ptr();
                ip = code;
                trailer!().set_method(callee);
                slots.end_at(frame.above(callee).start());
                let calls = callee.calls.load(Relaxed);
                if is_unfilled
                    || calls < HOT
                    || calls % REMINDER == 0
                    || slots.overflows(frame.start())
                    || poll_word.load(Relaxed) != 0
                {
                    leave!(Event::Next(Next::Enter { unfilled: $entry.filter(|_| is_unfilled) }))
                }
                if calls != u32::MAX {
                    callee.calls.store(calls + 1, Relaxed);
                }
                continue;
            }};
        }
        macro_rules! ret {
            ($result:expr) => {{
                let result: Option<u64> = $result;
                let own = framepop::Frame::interpreted(slots.depth_of(frame.start()));
                if OBSERVED
                    && (method.exits.is_watched()
                        || tracker.as_ref().is_some_and(|tracker| tracker.is_watched(own)))
                {
                    leave!(Event::Next(Next::Return(result.unwrap_or(0))))
                }
                slots.end_at(frame.start());
                if frame.start() == floor || Trailer::ending_at(frame.start()).is_resumable() {
                    return Event::Next(Next::Returned(result.unwrap_or(0)));
                }
                let caller = Trailer::ending_at(frame.start());
                (method, ip) = (caller.method(), caller.op());
                code = method.body.code.as_ptr();
                frame = Registers(frame.0.sub(method.span));
                if let (Some(bits), Op::Call { dst, .. } | Op::CallVirtual { dst, .. }) =
                    (result, &*ip)
                {
                    frame.set(*dst, bits);
                }
            }};
        }

        loop {
            if OBSERVED {
                trailer!().set_position(ip, Phase::Before);
            }
            if OBSERVED && is_reporting && !std::mem::take(&mut reported) {
                let pc = ip.offset_from(code) as Pc;
                let breakpoint = method.has_breakpoint(pc);
                let step_ended = tracker.as_mut().is_some_and(|tracker| {
                    let (depth, line) =
                        (slots.depth_of(frame.start()), method.body.lines[pc as usize]);
                    let place = framepop::Frame::interpreted(depth).hidden(method.is_hidden);
                    line != 0 && tracker.should_stop(place, &line)
                });
                if breakpoint || step_ended {
                    leave!(Event::Location { breakpoint, step_ended })
                }
            }
            match *ip {
                Op::Move { dst, src, .. } => frame.set(dst, frame.get(src)),
                Op::Const { dst, bits, .. } => frame.set(dst, bits),
                Op::ConstString { dst, string } => frame.set(dst, vm.string(string).bits()),
                Op::ClassLock { dst, class } => frame.set(dst, vm.class_lock(class).bits()),

                Op::AddInt { dst, a, b } => set_int!(dst, int!(a).wrapping_add(int!(b))),
                Op::SubInt { dst, a, b } => set_int!(dst, int!(a).wrapping_sub(int!(b))),
                Op::MulInt { dst, a, b } => set_int!(dst, int!(a).wrapping_mul(int!(b))),
                Op::DivInt { dst, a, b } => set_int!(dst, int!(a).wrapping_div(nonzero!(int!(b)))),
                Op::RemInt { dst, a, b } => set_int!(dst, int!(a).wrapping_rem(nonzero!(int!(b)))),
                Op::AndInt { dst, a, b } => set_int!(dst, int!(a) & int!(b)),
                Op::OrInt { dst, a, b } => set_int!(dst, int!(a) | int!(b)),
                Op::XorInt { dst, a, b } => set_int!(dst, int!(a) ^ int!(b)),
                Op::ShlInt { dst, a, b } => set_int!(dst, int!(a) << (int!(b) & 31)),
                Op::ShrInt { dst, a, b } => set_int!(dst, int!(a) >> (int!(b) & 31)),
                Op::UshrInt { dst, a, b } => set_int!(dst, int!(a) as u32 >> (int!(b) & 31)),
                Op::NegInt { dst, a } => set_int!(dst, int!(a).wrapping_neg()),
                Op::AddIntImm { dst, a, imm } => set_int!(dst, int!(a).wrapping_add(imm)),
                Op::MulIntImm { dst, a, imm } => set_int!(dst, int!(a).wrapping_mul(imm)),
                Op::AndIntImm { dst, a, imm } => set_int!(dst, int!(a) & imm),
                Op::XorIntImm { dst, a, imm } => set_int!(dst, int!(a) ^ imm),
                Op::ShlIntImm { dst, a, imm } => set_int!(dst, int!(a) << (imm & 31)),
                Op::ShrIntImm { dst, a, imm } => set_int!(dst, int!(a) >> (imm & 31)),
                Op::UshrIntImm { dst, a, imm } => set_int!(dst, int!(a) as u32 >> (imm & 31)),

                Op::AddLong { dst, a, b } => set_long!(dst, long!(a).wrapping_add(long!(b))),
                Op::SubLong { dst, a, b } => set_long!(dst, long!(a).wrapping_sub(long!(b))),
                Op::MulLong { dst, a, b } => set_long!(dst, long!(a).wrapping_mul(long!(b))),
                Op::DivLong { dst, a, b } => {
                    set_long!(dst, long!(a).wrapping_div(nonzero!(long!(b))))
                }
                Op::RemLong { dst, a, b } => {
                    set_long!(dst, long!(a).wrapping_rem(nonzero!(long!(b))))
                }
                Op::AndLong { dst, a, b } => set_long!(dst, long!(a) & long!(b)),
                Op::OrLong { dst, a, b } => set_long!(dst, long!(a) | long!(b)),
                Op::XorLong { dst, a, b } => set_long!(dst, long!(a) ^ long!(b)),
                Op::ShlLong { dst, a, b } => set_long!(dst, long!(a) << (int!(b) & 63)),
                Op::ShrLong { dst, a, b } => set_long!(dst, long!(a) >> (int!(b) & 63)),
                Op::UshrLong { dst, a, b } => frame.set(dst, frame.get(a) >> (int!(b) & 63)),
                Op::NegLong { dst, a } => set_long!(dst, long!(a).wrapping_neg()),
                Op::AddLongImm { dst, a, imm } => set_long!(dst, long!(a).wrapping_add(imm)),
                Op::MulLongImm { dst, a, imm } => set_long!(dst, long!(a).wrapping_mul(imm)),
                Op::AndLongImm { dst, a, imm } => set_long!(dst, long!(a) & imm),

                Op::AddDouble { dst, a, b } => set_double!(dst, double!(a) + double!(b)),
                Op::SubDouble { dst, a, b } => set_double!(dst, double!(a) - double!(b)),
                Op::MulDouble { dst, a, b } => set_double!(dst, double!(a) * double!(b)),
                Op::DivDouble { dst, a, b } => set_double!(dst, double!(a) / double!(b)),
                Op::RemDouble { dst, a, b } => set_double!(dst, double!(a) % double!(b)),
                Op::NegDouble { dst, a } => set_double!(dst, -double!(a)),

                Op::IntToLong { dst, a } => set_long!(dst, i64::from(int!(a))),
                Op::IntToDouble { dst, a } => set_double!(dst, int!(a).into()),
                Op::LongToInt { dst, a } => set_int!(dst, long!(a)),
                Op::LongToDouble { dst, a } => set_double!(dst, long!(a) as f64),
                Op::DoubleToInt { dst, a } => set_int!(dst, double!(a) as i32),
                Op::DoubleToLong { dst, a } => set_long!(dst, double!(a) as i64),

                Op::Loop {} => {
                    let budget = runner.loop_budget.get();
                    if budget <= 1 || poll_word.load(Relaxed) != 0 {
                        leave!(Event::Loop)
                    }
                    runner.loop_budget.set(budget - 1);
                }
                Op::Jump { target } => branch!(true, target),
                Op::IfInt { is, a, b, target } => branch!(is.holds(int!(a), int!(b)), target),
                Op::IfIntImm { is, a, imm, target } => branch!(is.holds(int!(a), imm), target),
                Op::IfLong { is, a, b, target } => branch!(is.holds(long!(a), long!(b)), target),
                Op::IfDouble { is, a, b, target } => {
                    branch!(is.holds(double!(a), double!(b)), target)
                }
                Op::IfSame { same, a, b, target } => {
                    branch!((frame.get(a) == frame.get(b)) == same, target);
                }
                Op::IfNull { null, a, target } => branch!((frame.get(a) == 0) == null, target),
                Op::Switch { a, table } => {
                    branch!(
                        true,
                        method.body.switches.get_unchecked(table as usize).target(int!(a))
                    );
                }
                Op::Return { a, .. } => ret!(Some(frame.get(a))),
                Op::ReturnVoid {} => ret!(None),
                Op::Throw { a } => leave!(Event::Throw(object!(a))),

                Op::New { dst, class } => match me.try_reserve(view, classes[class].size()) {
                    Some(mut room) => frame.set(dst, room.object(class).bits()),
                    None => leave!(Event::Next(Next::Execute)),
                },
                Op::NewArray { dst, length, class } => {
                    // A negative length looks too large for the buffer.
                    let length = int!(length) as u32;
                    let size = array_size(classes[class].element().unwrap_unchecked(), length);
                    match me.try_reserve(view, size) {
                        Some(mut room) => frame.set(dst, room.array(class, length).bits()),
                        None => leave!(Event::Next(Next::Execute)),
                    }
                }
                Op::Length { dst, array } => set_int!(dst, object!(array).length()),
                Op::NullCheck { a } => _ = object!(a),
                Op::CheckCast { a, class } => {
                    let object = Ref::new(frame.get(a));
                    if object.is_some_and(|it| !classes.is_instance(it.class(), &classes[class])) {
                        leave!(Event::Next(Next::Execute))
                    }
                }
                Op::InstanceOf { dst, a, class } => {
                    let object = Ref::new(frame.get(a));
                    set_int!(
                        dst,
                        object.is_some_and(|it| classes.is_instance(it.class(), &classes[class]))
                    );
                }

                Op::GetField8 { dst, object, offset } => {
                    get_field!(dst, object, offset, Storage::Boolean)
                }
                Op::GetField16 { dst, object, offset } => {
                    get_field!(dst, object, offset, Storage::Char)
                }
                Op::GetField32 { dst, object, offset } => {
                    get_field!(dst, object, offset, Storage::Int)
                }
                Op::GetField64 { dst, object, offset, .. } => {
                    get_field!(dst, object, offset, Storage::Long)
                }
                Op::GetVolatile { storage, dst, object, offset } => {
                    frame.set(dst, object!(object).load(offset as usize, storage, SeqCst));
                }
                Op::PutField8 { src, object, offset } => {
                    put_field!(src, object, offset, Storage::Boolean)
                }
                Op::PutField16 { src, object, offset } => {
                    put_field!(src, object, offset, Storage::Char)
                }
                Op::PutField32 { src, object, offset } => {
                    put_field!(src, object, offset, Storage::Int)
                }
                Op::PutField64 { kind, src, object, offset } => {
                    put_field!(src, object, offset, word(kind))
                }
                Op::PutVolatile { storage, src, object, offset } => {
                    heap.store((object!(object), offset as usize), storage, frame.get(src), SeqCst);
                }

                Op::GetElement8 { dst, array, index } => {
                    get_element!(dst, array, index, Storage::Boolean)
                }
                Op::GetElement16 { dst, array, index } => {
                    get_element!(dst, array, index, Storage::Char)
                }
                Op::GetElement32 { dst, array, index } => {
                    get_element!(dst, array, index, Storage::Int)
                }
                Op::GetElement64 { dst, array, index, .. } => {
                    get_element!(dst, array, index, Storage::Long)
                }
                Op::PutElement8 { src, array, index } => {
                    put_element!(src, array, index, Storage::Boolean)
                }
                Op::PutElement16 { src, array, index } => {
                    put_element!(src, array, index, Storage::Char)
                }
                Op::PutElement32 { src, array, index } => {
                    put_element!(src, array, index, Storage::Int)
                }
                Op::PutElement64 { kind, src, array, index } => {
                    put_element!(src, array, index, word(kind))
                }
                Op::PutElementChecked { src, array, index } => {
                    let (array, offset) = element!(array, index, Storage::Ref);
                    match Ref::new(frame.get(src)).map(|it| it.class()) {
                        Some(class) if !classes.can_store(classes.row(array.class()), class) => {
                            leave!(Event::Fault(Fault::ArrayStore(class)))
                        }
                        _ => heap.store((array, offset), Storage::Ref, frame.get(src), Relaxed),
                    }
                }

                Op::GetStatic { dst, field, .. } => {
                    frame.set(dst, vm.statics.cell().get_unchecked(field.index()).load(SeqCst));
                }
                Op::PutStatic { volatile, src, field, .. } => {
                    let order = if volatile { SeqCst } else { Relaxed };
                    vm.statics.cell().get_unchecked(field.index()).store(frame.get(src), order);
                }
                Op::InitClass { class } => {
                    if !vm.initialization.is_done(class) {
                        let initializer =
                            vm.method(classes[class].declared.initializer.unwrap_unchecked());
                        call!(initializer, initializer.entry.load(), None)
                    }
                }

                // Pairs with the address dependency of whoever reads the object's fields.
                Op::Freeze {} => std::sync::atomic::fence(Release),

                Op::Call { method: callee, args, .. } => {
                    let callee = vm.methods.get_unchecked(callee.index());
                    frame.pass(method, args);
                    call!(callee, callee.entry.load(), None)
                }
                Op::CallVirtual { method: declared, args, site, .. } => {
                    let receiver = method.body.operands.get_unchecked(args.range().start).reg;
                    let (class, site) =
                        (object!(receiver).class(), method.sites.get_unchecked(usize::from(site)));
                    site.profile.record(class);
                    let entry = classes.dispatch(class, site.slot_offset);
                    let Some(callee) = entry.method else {
                        leave!(Event::Fault(Fault::AbstractMethod { class, method: declared }))
                    };
                    frame.pass(method, args);
                    call!(vm.methods.get_unchecked(callee.index()), entry.slot.load(), Some(entry))
                }
                Op::Native { native: Native::Sqrt, dst, args, .. } => {
                    set_double!(dst, double!(method.body.args(args)[0].reg).sqrt());
                }
                Op::Native { .. } => leave!(Event::Next(Next::Execute)),

                Op::MonitorEnter { nested, object } => {
                    match me.try_lock(view.object(object!(object))) {
                        Some(locked) => frame.set(nested, locked as u64),
                        None => leave!(Event::Next(Next::Execute)),
                    }
                }
                Op::MonitorExit { nested, object } => {
                    if int!(nested) == 0 {
                        me.unlock(view.object(object!(object)));
                    }
                }
            }
            ip = ip.add(1);
        }
    }
}
