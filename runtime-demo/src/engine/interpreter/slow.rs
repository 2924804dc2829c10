//! The instructions that allocate, wait or call the host. They work on the top frame's slots, so
//! they serve compiled code too.

use std::sync::atomic::Ordering::Relaxed;

use crate::bytecode::{Op, Reg, Storage};
use crate::engine::unwind::Unwind;
use crate::engine::{Abandoned, Runner};
use crate::runtime::heap::Ref;
use crate::runtime::threads::FiberKind;
use crate::runtime::{Fault, Frame, Interrupt, Wait, call_native};

/// `System.arraycopy` has the most.
const MOST_NATIVE_ARGUMENTS: usize = 5;

impl Runner<'_> {
    /// Runs the top frame's instruction, and leaves its position as it is. A safepoint.
    pub(in crate::engine) fn execute(&self) -> Result<(), Unwind> {
        let frame = self.top();
        loop {
            // SAFETY: the frame is before that instruction, so its operands are live.
            let wait = match unsafe { self.attempt(frame) } {
                Ok(()) => return Ok(()),
                Err(Interrupt::Fault(fault)) => return Err(self.raise(fault)),
                Err(Interrupt::Halt) => return Err(Unwind::Halt),
                Err(Interrupt::Park(wait)) => Some(wait),
                Err(Interrupt::Yield) => None,
            };
            let is_evaluating = self.is_evaluating.get();
            match wait {
                Some(Wait::Initialization(class)) if is_evaluating => {
                    return Err(Unwind::Abandon(Abandoned::Initializing(class)));
                }
                _ if self.mutator.fiber().kind == FiberKind::Virtual && !is_evaluating => {
                    return Err(Unwind::Unmount { end: self.context.slot(frame.end()), wait });
                }
                Some(wait) => self.mutator.park(wait),
                None => {
                    self.mutator.thread().blocking(std::thread::yield_now);
                    return Ok(());
                }
            }
            let signals = self.mutator.thread().poll();
            self.check_signals(signals).inspect_err(|_| self.mutator.cancel_waiting())?;
        }
    }

    /// # Safety
    ///
    /// `frame` is the top one, and is before its instruction.
    unsafe fn attempt(&self, frame: Frame) -> Result<(), Interrupt> {
        let (mutator, classes) = (self.mutator, &self.vm.classes);
        // SAFETY: it is used only on live references.
        let nullable = |reg: Reg| unsafe { frame.reference(reg) };
        let object = |reg: Reg| nullable(reg).ok_or(Fault::NullPointer);
        let (dst, bits) = match frame.op() {
            Op::New { dst, class } => {
                let class = &classes[class];
                (dst, mutator.reserve(class.size())?.object(class).bits())
            }
            Op::NewArray { dst, length, class } => {
                (dst, mutator.new_array(&classes[class], frame.get(length) as i32)?.bits())
            }
            Op::Native { returns, dst, native, args } => {
                let mut values = [0; MOST_NATIVE_ARGUMENTS];
                let operands = frame.method.body.args(args);
                values
                    .iter_mut()
                    .zip(operands)
                    .for_each(|(value, arg)| *value = frame.get(arg.reg));
                // SAFETY: the checker matched these to the native's declaration.
                let bits = unsafe { call_native(mutator, native, &values) }?;
                let Some(_) = returns else { return Ok(()) };
                (dst, bits)
            }
            Op::MonitorEnter { nested, object: reg } => {
                (nested, mutator.lock(object(reg)?)? as u64)
            }
            Op::MonitorExit { object: reg, .. } => {
                mutator.unlock(object(reg)?);
                return Ok(());
            }
            Op::InstanceOf { dst, a, class } => {
                let is_instance = |it: Ref| classes.is_instance(it.class(), &classes[class]);
                (dst, nullable(a).is_some_and(is_instance).into())
            }
            Op::CheckCast { a, class: wanted } => {
                return match nullable(a).map(Ref::class) {
                    Some(found) if !classes.is_instance(found, &classes[wanted]) => {
                        Err(Fault::ClassCast { found, wanted }.into())
                    }
                    _ => Ok(()),
                };
            }
            Op::PutElementChecked { src, array, index } => {
                let (array, value) = (object(array)?, object(src)?);
                if !classes.can_store(array.class(), value.class()) {
                    return Err(Fault::ArrayStore(value.class()).into());
                }
                let offset = Ref::element_offset(Storage::Ref, frame.get(index) as u32);
                // SAFETY: compiled code comes here only after its bounds check.
                unsafe { array.store(offset, Storage::Ref, value.bits(), Relaxed) };
                return Ok(());
            }
            op => unreachable!("{op:?} has no slow path"),
        };
        // SAFETY: it is the instruction's result. There is no safepoint until the frame moves on.
        unsafe { frame.set(dst, bits) };
        Ok(())
    }
}
