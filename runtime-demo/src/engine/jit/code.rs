//! The result of a compilation.

use std::ops::Range;

use cranelift_jit::JITModule;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::Decision;
use crate::bytecode::{MethodId, Pc};
use crate::runtime::{CodeId, Entry, Sites};

/// What to compile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub method: MethodId,
    /// For OSR code, the instruction at which it takes over an interpreted frame.
    pub osr: Option<Pc>,
}

/// One copy of a method in the code.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    pub method: MethodId,
    /// The index of the scope that it is inlined into.
    pub caller: Option<usize>,
}

/// What the emitter learns as it goes.
pub(super) struct Metadata {
    pub sites: Sites,
    /// The first is the target's.
    pub scopes: Vec<Scope>,
    pub instructions: FxHashSet<(MethodId, Pc)>,
    pub decisions: Vec<Decision>,
}

/// Machine code. Dropping this frees it.
pub struct Code {
    pub id: CodeId,
    pub target: Target,
    pub(super) metadata: Metadata,
    pub(super) addresses: Range<usize>,
    /// From each offset on, the code belongs to this scope. The first offset is 0.
    pub(super) scope_changes: Vec<(u32, usize)>,
    pub(super) memory: Mutex<Option<JITModule>>,
}

impl Code {
    pub fn entry(&self) -> Entry {
        let start: *const () = std::ptr::with_exposed_provenance(self.addresses.start);
        // SAFETY: the function starts there, and has this signature.
        unsafe { std::mem::transmute::<*const (), Entry>(start) }
    }

    pub fn addresses(&self) -> Range<usize> {
        self.addresses.clone()
    }

    /// Whether it has a copy of this instruction, inlined or not.
    pub fn contains(&self, method: MethodId, pc: Pc) -> bool {
        self.metadata.instructions.contains(&(method, pc))
    }

    pub fn decisions(&self) -> &[Decision] {
        &self.metadata.decisions
    }

    /// The frames that the instruction at `address` is in, innermost first. It does not allocate.
    pub fn methods_at(&self, address: usize) -> impl Iterator<Item = MethodId> {
        let (offset, scopes) = ((address - self.addresses.start) as u32, &self.metadata.scopes);
        let change = self.scope_changes.partition_point(|&(start, _)| start <= offset) - 1;
        let innermost = scopes[self.scope_changes[change].1];
        std::iter::successors(Some(innermost), |scope| Some(scopes[scope.caller?]))
            .map(|it| it.method)
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        if let Some(module) = self.memory.get_mut().take() {
            // SAFETY: installed code is dropped only once a stop has found no thread in it.
            unsafe { module.free_memory() };
        }
    }
}
