//! Programs that may be run.

use std::ops::Deref;

use super::Program;

/// A program whose every instruction is given objects of the classes that it expects. The verifier
/// tells only references from numbers, so running a program relies on this.
pub struct Checked(Program);

impl Checked {
    /// # Safety
    ///
    /// It was made from source that passed Java's type rules.
    pub unsafe fn new(program: Program) -> Self {
        Self(program)
    }
}

impl Deref for Checked {
    type Target = Program;

    #[inline(always)]
    fn deref(&self) -> &Program {
        &self.0
    }
}
