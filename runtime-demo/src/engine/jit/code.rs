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
    /// The call that it is inlined at.
    pub caller: Option<Place>,
}

/// An instruction of one scope.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Place {
    pub scope: usize,
    pub pc: Pc,
}

/// What the emitter learns as it goes.
pub(super) struct Metadata {
    pub sites: Sites,
    /// The first is the target's.
    pub scopes: Vec<Scope>,
    /// Cranelift's source locations index this. The first is where the code is entered.
    pub places: Vec<Place>,
    pub instructions: FxHashSet<(MethodId, Pc)>,
    pub decisions: Vec<Decision>,
}

/// Machine code. Dropping this frees it.
pub struct Code {
    pub id: CodeId,
    pub target: Target,
    pub(super) metadata: Metadata,
    pub(super) addresses: Range<usize>,
    /// From each offset on, the code belongs to this one of the places. The first offset is 0.
    pub(super) place_changes: Vec<(u32, u32)>,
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

    /// Roughly the bytes that it keeps, its tables and its own pages included.
    pub fn footprint(&self) -> usize {
        const PAGES: usize = 16 << 10;
        const FOR_EACH_PLACE: usize = 128;
        PAGES + self.addresses.len() + self.metadata.places.len() * FOR_EACH_PLACE
    }

    /// Whether it has a copy of this instruction, inlined or not.
    pub fn contains(&self, method: MethodId, pc: Pc) -> bool {
        self.metadata.instructions.contains(&(method, pc))
    }

    pub fn decisions(&self) -> &[Decision] {
        &self.metadata.decisions
    }

    /// The frames that the instruction at `address` is in, innermost first. It does not allocate.
    pub fn frames_at(&self, address: usize) -> impl Iterator<Item = (MethodId, Pc)> {
        let (offset, scopes) = ((address - self.addresses.start) as u32, &self.metadata.scopes);
        let change = self.place_changes.partition_point(|&(start, _)| start <= offset) - 1;
        let innermost = self.metadata.places[self.place_changes[change].1 as usize];
        std::iter::successors(Some(innermost), |place| scopes[place.scope].caller)
            .map(|place| (scopes[place.scope].method, place.pc))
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
