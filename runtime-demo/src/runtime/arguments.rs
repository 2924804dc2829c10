//! The operands of the instruction that the host is running for a frame.

use super::heap::{Object, View};
use super::{Fault, Frame, Vm};
use crate::bytecode::{Args, Kind, Operand};

/// A native's arguments. Each is read from the frame when it is asked for, so a reference can be
/// asked for again after a safepoint.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    vm: &'a Vm,
    frame: Frame<'a>,
    operands: &'a [Operand],
}

impl<'a> Arguments<'a> {
    /// # Safety
    ///
    /// While the result is in use, `frame` is the top one of the calling thread of `vm`, and is before
    /// an instruction that takes `args`.
    pub unsafe fn new(vm: &'a Vm, frame: Frame<'a>, args: Args) -> Self {
        Self { vm, frame, operands: frame.method.body.args(args) }
    }

    /// That of the calling frame.
    pub fn depth(self) -> usize {
        self.frame.depth
    }

    pub fn bits(self, index: usize) -> u64 {
        self.frame.get(self.operands[index].reg)
    }

    pub fn nullable<'gc>(self, view: View<'gc>, index: usize) -> Option<Object<'gc>> {
        assert!(self.operands[index].kind == Kind::Ref && std::ptr::eq(self.vm, view.vm()));
        // SAFETY: the frame's instruction reads it as a reference, so collections update it.
        unsafe { view.nullable(self.bits(index)) }
    }

    pub fn object<'gc>(self, view: View<'gc>, index: usize) -> Result<Object<'gc>, Fault> {
        self.nullable(view, index).ok_or(Fault::NullPointer)
    }
}
