//! Reads the guest frames of a thread that was frozen at any instruction.
//!
//! Compiled code does not record its frames as it runs. So if the thread is in some, its `pc` and
//! the native frame pointers give those frames, down to where the host entered them. The rest are
//! on the slot stack.

use std::sync::Arc;

use super::code::Code;
use super::cpu::{self, Link};
use super::{Machine, transitions};
use crate::bytecode::Pc;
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

/// Code was installed since [`CodeMap::refresh`], so the map may not have what the thread is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stale;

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

    /// As [`Self::walk_places`], for the methods alone.
    ///
    /// # Safety
    ///
    /// As for that.
    pub unsafe fn walk(
        &self,
        context: &Context,
        registers: Registers,
        mut visit: impl FnMut(&Method) -> bool,
    ) -> Result<(), Stale> {
        // SAFETY: the caller's promise.
        unsafe { self.walk_places(context, registers, |method, _| visit(method)) }
    }

    /// Calls `visit` with the method and the instruction of each guest frame, innermost first, until
    /// it returns false. It neither locks nor allocates. After an error, `visit` has not been called.
    ///
    /// The instruction of a frame that the interpreter is running may be any number, unless the
    /// engine [keeps positions](super::Options::keep_positions) and the frame has begun.
    ///
    /// # Safety
    ///
    /// The thread that owns `context` is frozen, with these registers.
    pub unsafe fn walk_places(
        &self,
        context: &Context,
        registers: Registers,
        mut visit: impl FnMut(&Method, Pc) -> bool,
    ) -> Result<(), Stale> {
        let vm = &*self.machine.vm;
        if self.generation != self.machine.engine.code.generation() {
            return Err(Stale);
        }
        if let Top::Compiled(_) = context.slots.top() {
            let mut visit_at = |code: &Code, address| {
                code.frames_at(address).all(|(id, pc)| visit(vm.method(id), pc))
            };
            let mut link = if let Some(code) = self.find(registers.pc) {
                if !visit_at(code, registers.pc) {
                    return Ok(());
                }
                // SAFETY: the thread is frozen in this code.
                Some(unsafe { cpu::caller_of_top(registers, code.addresses().start) })
            } else {
                // Anywhere but in a gate, the host is about to call the code or has just returned.
                let gate = transitions::gate_at(registers.pc);
                // SAFETY: the thread is frozen in that gate, and `Top` is not the one that it sets.
                gate.map(|start| unsafe { cpu::caller_of_gate(registers, start) })
            };
            while let Some(Link { return_address, fp }) = link {
                // What follows a call may belong to another inlined method.
                let call = return_address.wrapping_sub(1);
                let Some(code) = self.find(call) else { break };
                if !visit_at(code, call) {
                    return Ok(());
                }
                // SAFETY: this code has made a call, so its frame is whole, and has a frame pointer.
                link = Some(unsafe { Link::at(fp) });
            }
        }
        // SAFETY: the thread is frozen, and this map holds all the code that it can be in.
        unsafe { context.stack(vm) }.frames().all(|frame| visit(frame.method, frame.pc));
        Ok(())
    }
}
