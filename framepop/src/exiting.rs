//! The frames whose exit has been reported, but which are still on the stack.
//!
//! There is more than one such exit only when a callback runs guest code that has exit callbacks of
//! its own. The innermost few are kept inline. One more displaces the outermost, which whoever
//! pushed keeps on the native stack and gives back, so that no depth of nesting allocates.

use alloc::vec::Vec;

use crate::{Frame, Reason};

/// One exit: of the frame at `depth`, and of its callees as far as `top`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    pub(crate) depth: usize,
    pub(crate) top: usize,
    pub(crate) reason: Reason,
}

#[derive(Clone, Debug)]
pub(crate) struct Exiting {
    /// Innermost first.
    inner: [Option<Mark>; 4],
    /// Displaced marks that nobody could keep, outermost first.
    outer: Vec<Mark>,
}

impl Exiting {
    pub(crate) const fn new() -> Self {
        Self { inner: [None; 4], outer: Vec::new() }
    }

    pub(crate) fn deepest(&self) -> Option<usize> {
        self.inner[0].map(|mark| mark.top)
    }

    /// Why `frame` is exiting, if it is.
    pub(crate) fn reason(&self, frame: Frame) -> Option<Reason> {
        let mut marks = self.inner.iter().flatten().chain(&self.outer);
        marks.find(|mark| (mark.depth..=mark.top).contains(&frame.depth())).map(|mark| mark.reason)
    }

    pub(crate) fn contains(&self, frame: Frame) -> bool {
        self.reason(frame).is_some()
    }

    pub(crate) fn can_watch(&self, frame: Frame) -> bool {
        !frame.is_opaque() && !self.contains(frame)
    }

    /// Adds an exit that is deeper than all the others. Returns the one that it displaced, for
    /// [`pop`](Self::pop).
    pub(crate) fn push(&mut self, mark: Mark) -> Option<Mark> {
        self.inner.rotate_right(1);
        self.inner[0].replace(mark)
    }

    /// Undoes the [`push`](Self::push) of `mark`.
    pub(crate) fn pop(&mut self, mark: Mark, displaced: Option<Mark>) {
        self.truncate(mark.depth);
        if let Some(free) = self.inner.iter_mut().find(|slot| slot.is_none()) {
            *free = displaced;
        }
    }

    /// [`push`](Self::push), for a caller that returns before the exit ends.
    pub(crate) fn push_owned(&mut self, depth: usize, reason: Reason) {
        let displaced = self.push(Mark { depth, top: depth, reason });
        self.outer.extend(displaced);
    }

    /// Forgets the exits of the frames at `depth` and deeper.
    pub(crate) fn truncate(&mut self, depth: usize) {
        while self.deepest().is_some_and(|deepest| deepest >= depth) {
            self.inner[0] = self.outer.pop();
            self.inner.rotate_left(1);
        }
    }
}
