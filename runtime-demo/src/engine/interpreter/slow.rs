//! The instructions that allocate, wait or call the host. They work on the top frame's slots, so
//! they serve compiled code too.

use std::time::{Duration, Instant};

use crate::bytecode::{Op, Reg};
use crate::engine::Runner;
use crate::engine::evaluation::Waiting;
use crate::engine::unwind::Unwind;
use crate::runtime::heap::{Access, Value};
use crate::runtime::{Arguments, Fault, Frame, Interrupt, Wait, call_native};

/// How long a virtual thread with no room to unmount keeps its carrier to wait for another thread,
/// before it throws. That thread may need the carrier.
const PINNED_PATIENCE: Duration = Duration::from_millis(200);

impl Runner<'_> {
    /// Runs the top frame's instruction, and leaves its position as it is. A safepoint.
    ///
    /// # Safety
    ///
    /// The frame is before that instruction, and has its registers in its slots.
    pub(in crate::engine) unsafe fn execute(&self) -> Result<(), Unwind> {
        let (frame, mut deadline) = (self.top(), None);
        loop {
            // SAFETY: the caller's promise.
            let mut wait = match self.me.access(|heap| unsafe { attempt(heap, frame) }) {
                Ok(()) => {
                    self.me.announce_work();
                    return Ok(());
                }
                Err(Interrupt::Fault(fault)) => return Err(self.raise(fault)),
                Err(Interrupt::Halt) => return Err(Unwind::Halt),
                Err(Interrupt::Park(wait)) => Some(wait),
                Err(Interrupt::Yield) => None,
            };
            if self.way_to_wait(wait)? == Waiting::Unmounted {
                let Err(fault) = self.me.prepare_to_unmount() else {
                    return Err(Unwind::Unmount { end: self.slots.slot(frame.end()), wait });
                };
                let now = Instant::now();
                let end = *deadline.get_or_insert(now + PINNED_PATIENCE);
                wait = match wait {
                    None => None,
                    Some(Wait::Time(_)) => return Err(self.raise(fault)),
                    Some(_) if now < end => Some(Wait::Time(end)),
                    Some(_) => {
                        self.me.cancel_waiting();
                        return Err(self.raise(fault));
                    }
                };
            }
            let Some(wait) = wait else {
                self.me.thread().blocking(std::thread::yield_now);
                return Ok(());
            };
            self.me.park(wait);
            let signals = self.me.thread().poll();
            self.check_signals(signals).inspect_err(|_| self.me.cancel_waiting())?;
        }
    }
}

/// # Safety
///
/// `frame` is the thread's top one, and is before its instruction.
unsafe fn attempt(heap: &mut Access, frame: Frame) -> Result<(), Interrupt> {
    let (me, classes, view) = (heap.me, &heap.vm().classes, heap.view());
    // SAFETY: it is used only on the instruction's references, which collections update.
    let nullable = |reg: Reg| unsafe { view.nullable(frame.get(reg)) };
    let object = |reg: Reg| nullable(reg).ok_or(Fault::NullPointer);
    let element = |array: Reg, index: Reg| {
        let (array, index) = (object(array)?, frame.get(index) as i32);
        let length = array.length().unwrap_or(0) as u32;
        array.element(index as usize).ok_or(Fault::IndexOutOfBounds { index, length })
    };
    let (dst, bits) = match frame.op() {
        Op::New { dst, class } => (dst, heap.reserve(classes[class].size())?.object(class).bits()),
        Op::NewArray { dst, length, class } => {
            (dst, heap.new_array(class, frame.get(length) as i32)?.bits())
        }
        Op::Native { returns, dst, native, args } => {
            // SAFETY: the caller's promise.
            let args = unsafe { Arguments::new(heap.vm(), frame, args) };
            let bits = call_native(heap, native, args)?;
            let Some(_) = returns else { return Ok(()) };
            (dst, bits)
        }
        Op::MonitorEnter { nested, object: reg } => (nested, me.lock(object(reg)?)? as u64),
        Op::MonitorExit { object: reg, .. } => {
            me.unlock(object(reg)?);
            return Ok(());
        }
        Op::InstanceOf { dst, a, class } => {
            (dst, nullable(a).is_some_and(|it| it.is_instance(class)).into())
        }
        Op::CheckCast { a, class: wanted } => {
            return match nullable(a).filter(|it| !it.is_instance(wanted)) {
                Some(found) => Err(Fault::ClassCast { found: found.class_word(), wanted }.into()),
                None => Ok(()),
            };
        }
        Op::PutElementChecked { src, array, index } => {
            let (place, value) = (element(array, index)?, object(src)?);
            if !Value::from(value).fits(view.vm(), place.ty()) {
                return Err(Fault::ArrayStore(value.class_word()).into());
            }
            place.set(value);
            return Ok(());
        }
        // Compiled code brings the rest here only if one of their checks has failed.
        Op::DivInt { .. } | Op::RemInt { .. } | Op::DivLong { .. } | Op::RemLong { .. } => {
            return Err(Fault::DivisionByZero.into());
        }
        op => {
            let fault = op.element().and_then(|(array, index)| element(array, index).err());
            return Err(fault.unwrap_or(Fault::NullPointer).into());
        }
    };
    // SAFETY: it is the instruction's result. There is no safepoint until the frame moves on.
    unsafe { frame.set(dst, bits) };
    Ok(())
}
