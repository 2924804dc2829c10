//! The functions that compiled code calls.
//!
//! Each takes the thread's context and `end`, the end of the caller's innermost frame, whose
//! trailer names a site. Compiled code checks the watermark after every one that can be a safepoint.

use std::sync::atomic::Ordering::Relaxed;

use super::activation::Next;
use super::jit::Helpers;
use super::unwind::Unwind;
use super::{Runner, cpu};
use crate::bytecode::Op;
use crate::runtime::heap::{self, ArrayCopy, Ref, View};
use crate::runtime::threads::Context;
use crate::runtime::{self, Fault, Mode, Slot, Stubs};

pub(super) const STUBS: Stubs = Stubs { interpret, resolve };

/// The most characters that are compared with no safepoint.
const LONGEST_LEAF: usize = 1 << 15;

pub(super) fn helpers() -> Helpers {
    let address = |function: *const ()| function.expose_provenance() as u64;
    Helpers {
        interpret: address(interpret as _),
        enter: address(enter as _),
        poll: address(poll as _),
        execute: address(execute as _),
        leave: address(leave as _),
        leave_osr: address(leave_osr as _),
        remainder: address(remainder as _),
        sin: address(sin as _),
        cos: address(cos as _),
        pow: address(pow as _),
        copy: address(copy as _),
        same_chars: address(same_chars as _),
    }
}

/// Runs `f` as the host.
///
/// # Safety
///
/// The caller is compiled code, running under a [`Runner`] on the thread that owns `context`.
#[inline(always)]
unsafe fn from_compiled<R: Default>(
    context: *const Context,
    f: impl FnOnce(&Runner) -> Result<R, Unwind>,
) -> R {
    // SAFETY: the caller's promise; `Runner::with` stored the pointer.
    let runner: &Runner = unsafe { &*(*context).executor.load().cast() };
    // SAFETY: this returns to that code.
    f(runner).map_err(|unwind| unsafe { runner.defer(unwind) }).unwrap_or_default()
}

/// Defines functions with the safety contract of [`from_compiled`]. Each is a gate, which makes the
/// stack end at `end` while its body runs.
macro_rules! transitions {
    ($($(#[$doc:meta])*
       fn $name:ident($runner:ident, $end:ident $(, $arg:ident: $type:ty)*) -> $result:ty $body:block
    )*) => {
        $(
            $(#[$doc])*
            #[unsafe(naked)]
            unsafe extern "C" fn $name(_: *const Context, _: *const Slot $(, _: $type)*) -> $result {
                cpu::gate!(Bodies::$name)
            }
        )*

        // A gate moves the stack pointer, so no argument may be on the stack.
        $(const _: () = assert!(<[&str]>::len(&[$(stringify!($arg)),*]) <= 4);)*

        struct Bodies;

        impl Bodies {$(
            unsafe extern "C" fn $name(
                context: *const Context, #[allow(unused)] $end: *const Slot $(, $arg: $type)*
            ) -> $result {
                // SAFETY: only its gate calls this, and only compiled code has the gate's address.
                unsafe { from_compiled(context, |$runner| $body) }
            }
        )*}

        /// The start of the gate that `pc` is in.
        pub(super) fn gate_at(pc: usize) -> Option<usize> {
            let starts = [$(($name as *const ()).addr()),*];
            starts.into_iter().find(|start| (*start..start + cpu::GATE_BYTES).contains(&pc))
        }
    };
}

transitions! {
    /// The target of every slot whose method has no machine code, and of any call that must first poll
    /// or check the stack.
    fn interpret(runner, end) -> u64 { call_interpreted(runner, false) }

    /// The target of a dispatch slot that has never been called.
    fn resolve(runner, end) -> u64 { call_interpreted(runner, true) }

    /// A method's entry found a stack near its limit, or the poll word set. Returns 1 if the frame
    /// has gone, and its code should just return.
    fn enter(runner, end) -> u64 {
        let depth = runner.top().depth;
        // The host's frames count too, so this is true whenever the code's own test was.
        if !runner.overflows(depth) {
            return runner.poll().map(|()| 0);
        }
        runner.defer(runner.slots.take_over(depth, end, |_| runner.overflow(depth)));
        Ok(1)
    }

    fn poll(runner, end) -> u64 { runner.poll().map(|()| 0) }

    /// Runs the site's instruction on the frame's slots.
    fn execute(runner, end) -> u64 {
        runner.execute()?;
        let frame = runner.top();
        if matches!(frame.mode, Mode::Interpreted) {
            // It was deoptimized meanwhile, and its instruction is now complete.
            frame.move_to(frame.pc + 1);
        }
        Ok(0)
    }

    /// Finishes the frame that starts at `start` in the interpreter, and returns its result.
    fn leave(runner, end, start: *const Slot, bits: u64) -> u64 {
        let depth = runner.slots.depth_of(start);
        runner.take_over(depth, end, bits, |step| runner.run(depth, step))
    }

    /// OSR code returns to the interpreter that entered it, so that the two never nest deeper.
    fn leave_osr(runner, end, _start: *const Slot, bits: u64) -> u64 {
        runner.left_osr.set(Some(end));
        Ok(bits)
    }

    /// `System.arraycopy`, with both start indices in one word. Returns 1 if it is long or must throw,
    /// and then `execute` repeats it.
    fn copy(runner, end, from: u64, to: u64, starts: u64, count: i32) -> u64 {
        let (from_index, to_index) = (starts as i32, (starts >> 32) as i32);
        let view = View::assume(runner.vm);
        let (from, to) = ((view.nullable(from), from_index), (view.nullable(to), to_index));
        let short = ArrayCopy::new(from, to, count).ok().filter(|copy| copy.is_short());
        Ok(short.is_none_or(|copy| copy.run().is_err()).into())
    }

    /// `Vm.sameChars`. Returns 2 if the arrays are long, and then `execute` does it.
    fn same_chars(runner, end, a: u64, b: u64) -> u64 {
        let chars = |bits| View::assume(runner.vm).nullable(bits)?.chars();
        let short = chars(a).zip(chars(b)).filter(|(a, _)| a.len() <= LONGEST_LEAF);
        Ok(short.map_or(2, |(a, b)| heap::same_chars(a, b).into()))
    }

    // Like the last two, these are not safepoints.
    fn remainder(_runner, end, a: f64, b: f64) -> f64 { Ok(a % b) }
    fn sin(_runner, end, a: f64, _b: f64) -> f64 { Ok(a.sin()) }
    fn cos(_runner, end, a: f64, _b: f64) -> f64 { Ok(a.cos()) }
    fn pow(_runner, end, a: f64, b: f64) -> f64 { Ok(runtime::pow(a, b)) }
}

/// Interprets the callee of the top frame's call, whose arguments lie just above that frame.
///
/// # Safety
///
/// Compiled code has made that call, through a slot.
unsafe fn call_interpreted(runner: &Runner, is_unfilled: bool) -> Result<u64, Unwind> {
    let (vm, caller) = (runner.vm, runner.top());
    let (callee, entry) = match (caller.site().and_then(|site| site.callee), caller.op()) {
        (Some(callee), _) => (callee, None),
        (None, Op::CallVirtual { site, method, .. }) => {
            // SAFETY: the first argument is the receiver, which the code has checked for null and
            // whose class answers the site's selector.
            let (class, entry) = unsafe {
                let bits = (*runner.slots.slot(caller.end())).load(Relaxed);
                let class = Ref::new(bits).unwrap_unchecked().class();
                (
                    class,
                    vm.classes.dispatch(class, caller.method.sites[usize::from(site)].slot_offset),
                )
            };
            let callee = entry.method.ok_or(Fault::AbstractMethod { class, method });
            (callee.map_err(|fault| runner.raise(fault))?, Some(entry))
        }
        (None, op) => unreachable!("a call from {op:?} with no callee"),
    };
    // SAFETY: the code has stored the callee's arguments, and its frame is a new activation's.
    unsafe {
        runner.slots.push(vm.method(callee));
        runner.run(caller.end(), Ok(Next::Enter { unfilled: entry.filter(|_| is_unfilled) }))
    }
}
