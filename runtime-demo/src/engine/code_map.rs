//! Reads the guest frames of a thread that was frozen at any instruction.
//!
//! Compiled code does not record its frames as it runs. So if the thread is in some, its `pc` and
//! the native frame pointers give those frames, down to where the host entered them. The rest are
//! on the slot stack.

use std::sync::Arc;

use super::Machine;
use super::code::Code;
use super::cpu::{self, Link};
use crate::runtime::Method;
use crate::runtime::threads::{Context, Top};

/// A frozen thread's registers.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
    pub lr: Option<usize>,
}

/// Why a stack could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WalkError {
    /// The thread is in the few instructions between compiled code and the host.
    InTransition,
    /// Code was installed since [`CodeMap::refresh`].
    Stale,
}

/// All compiled code at one moment. It keeps that code from being freed.
pub struct CodeMap {
    machine: Machine,
    generation: u64,
    /// Sorted by address.
    code: Vec<Arc<Code>>,
}

impl CodeMap {
    pub fn new(machine: &Machine) -> Self {
        Self { machine: machine.clone(), generation: 0, code: Vec::new() }
    }

    /// Catches up with the JIT. It locks and allocates, so it comes before a freeze.
    pub fn refresh(&mut self) {
        if self.generation != self.machine.engine.code.generation() {
            (self.generation, self.code) = self.machine.engine.code.snapshot();
            self.code.sort_by_key(|code| code.addresses().start);
        }
    }

    fn find(&self, pc: usize) -> Option<&Code> {
        let index = self.code.partition_point(|code| code.addresses().end <= pc);
        self.code.get(index).map(|code| &**code).filter(|code| code.addresses().contains(&pc))
    }

    /// Calls `visit` with the method of each guest frame, innermost first, until it returns false.
    /// It neither locks nor allocates. After an error, `visit` has not been called.
    ///
    /// # Safety
    ///
    /// The thread that owns `context` is frozen, with these registers.
    pub unsafe fn walk(
        &self,
        context: &Context,
        registers: Registers,
        mut visit: impl FnMut(&Method) -> bool,
    ) -> Result<(), WalkError> {
        let vm = &*self.machine.vm;
        if self.generation != self.machine.engine.code.generation() {
            return Err(WalkError::Stale);
        }
        if let Top::Compiled(_) = context.top() {
            let (mut pc, mut link) = (registers.pc, None);
            self.find(pc).ok_or(WalkError::InTransition)?;
            while let Some(code) = self.find(pc) {
                if !code.methods_at(pc).all(|method| visit(vm.method(method))) {
                    return Ok(());
                }
                // SAFETY: the thread is frozen in this code, or in code that it called, and every
                // compiled function keeps a frame pointer.
                let next = unsafe {
                    link.map_or_else(
                        || cpu::caller_of_top(registers, code.addresses().start),
                        |callee: Link| Link::at(callee.fp),
                    )
                };
                (pc, link) = (next.return_address.wrapping_sub(1), Some(next));
            }
        }
        // SAFETY: the thread is frozen, and this map holds all the code that it can be in.
        unsafe { context.stack(vm) }.frames().all(|frame| visit(frame.method));
        Ok(())
    }
}
