//! The places where compiled code hands control to a callee or to the runtime.

use std::ops::Index;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;

use super::Phase;
use crate::bytecode::{MethodId, Pc};

/// Names one compilation's machine code. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeId(pub u32);

/// Indexes [`Sites`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteIndex(usize);

/// Where a compiled frame is. Its live registers are in its slots whenever its trailer names this.
pub struct Site {
    pub method: MethodId,
    pub pc: Pc,
    pub phase: Phase,
    /// Slots from the start of the physical frame to the start of this one.
    pub offset: usize,
    /// What a direct call goes to.
    pub callee: Option<MethodId>,
    pub code: CodeId,
    /// Whether the code was entered by OSR, and so returns to the interpreter.
    pub is_osr: bool,
    /// The [strikes](super::Failures) that the JIT knew of here, if one more would change the code.
    pub strikes: Option<u8>,
    /// How often the code has left from here of its own accord.
    pub exits: AtomicU32,
    caller: Option<NonNull<Site>>,
}

// SAFETY: a site is immutable but for an atomic, and so is the one that `caller` points to.
unsafe impl Send for Site {}
// SAFETY: as for `Send`.
unsafe impl Sync for Site {}

impl Site {
    /// The call that this frame was inlined into.
    pub fn caller(&self) -> Option<&Site> {
        // SAFETY: it is in the same `Sites`, whose elements never move.
        self.caller.map(|caller| unsafe { caller.as_ref() })
    }
}

/// One compilation's sites. Their addresses are fixed, since the code contains them.
pub struct Sites {
    code: CodeId,
    is_osr: bool,
    sites: boxcar::Vec<Site>,
}

impl Sites {
    pub fn new(code: CodeId, is_osr: bool) -> Self {
        Self { code, is_osr, sites: boxcar::Vec::new() }
    }

    pub fn add(
        &mut self,
        (method, pc, phase): (MethodId, Pc, Phase),
        offset: usize,
        caller: Option<SiteIndex>,
        callee: Option<MethodId>,
        strikes: Option<u8>,
    ) -> SiteIndex {
        let caller = caller.map(|caller| NonNull::from(&self[caller]));
        let (code, is_osr, exits) = (self.code, self.is_osr, AtomicU32::new(0));
        SiteIndex(self.sites.push(Site {
            method,
            pc,
            phase,
            offset,
            callee,
            code,
            is_osr,
            strikes,
            exits,
            caller,
        }))
    }
}

impl Index<SiteIndex> for Sites {
    type Output = Site;

    fn index(&self, index: SiteIndex) -> &Site {
        &self.sites[index.0]
    }
}
