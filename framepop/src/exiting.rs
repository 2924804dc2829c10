//! The frames whose exit has been reported, but which are still on the stack.

use alloc::vec::Vec;

/// A stack of depths. There is more than one only when an exit callback runs guest code that has
/// exit callbacks of its own, so the innermost is kept inline and the usual case never allocates.
#[derive(Clone, Debug)]
pub(crate) struct Exiting {
    innermost: Option<usize>,
    outer: Vec<usize>,
}

impl Exiting {
    pub(crate) const fn new() -> Self {
        Self { innermost: None, outer: Vec::new() }
    }

    pub(crate) fn innermost(&self) -> Option<usize> {
        self.innermost
    }

    pub(crate) fn contains(&self, depth: usize) -> bool {
        self.innermost == Some(depth) || self.outer.contains(&depth)
    }

    /// Adds a frame that is deeper than all the others.
    pub(crate) fn push(&mut self, depth: usize) {
        self.outer.extend(self.innermost.replace(depth));
    }

    /// Forgets the frames at `depth` and deeper.
    pub(crate) fn truncate(&mut self, depth: usize) {
        while self.innermost.is_some_and(|innermost| innermost >= depth) {
            self.innermost = self.outer.pop();
        }
    }
}
