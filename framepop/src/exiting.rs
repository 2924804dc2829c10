//! The frames whose exit has been reported, but which are still on the stack.

use alloc::vec::Vec;

use crate::Reason;

/// A stack of depths, each with its reason. There is more than one only when an exit callback runs
/// guest code that has exit callbacks of its own, so the innermost is kept inline and the usual
/// case never allocates.
#[derive(Clone, Debug)]
pub(crate) struct Exiting {
    innermost: Option<(usize, Reason)>,
    outer: Vec<(usize, Reason)>,
}

impl Exiting {
    pub(crate) const fn new() -> Self {
        Self { innermost: None, outer: Vec::new() }
    }

    pub(crate) fn innermost(&self) -> Option<usize> {
        self.innermost.map(|(depth, _)| depth)
    }

    /// Why the frame at `depth` is exiting, if it is.
    pub(crate) fn reason(&self, depth: usize) -> Option<Reason> {
        self.innermost.iter().chain(&self.outer).find(|exit| exit.0 == depth).map(|exit| exit.1)
    }

    /// Adds a frame that is deeper than all the others.
    pub(crate) fn push(&mut self, depth: usize, reason: Reason) {
        self.outer.extend(self.innermost.replace((depth, reason)));
    }

    /// Forgets the frames at `depth` and deeper.
    pub(crate) fn truncate(&mut self, depth: usize) {
        while self.innermost().is_some_and(|innermost| innermost >= depth) {
            self.innermost = self.outer.pop();
        }
    }
}
