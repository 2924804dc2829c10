//! The frames whose exit has been reported, but which are still on the stack.
//!
//! There is more than one such exit only when a callback runs guest code that has exit callbacks of
//! its own. The innermost few are kept inline. One more displaces the outermost, which whoever
//! pushed keeps on the native stack and gives back, so that no depth of nesting allocates.

use crate::{Frame, Reason};

/// One exit: of the frame at `depth`, and of its callees as far as `top`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    pub(crate) depth: usize,
    pub(crate) top: usize,
    pub(crate) reason: Reason,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Exiting {
    /// Innermost first.
    marks: [Option<Mark>; 4],
}

impl Exiting {
    pub(crate) const fn new() -> Self {
        Self { marks: [None; 4] }
    }

    pub(crate) fn deepest(&self) -> Option<usize> {
        self.marks[0].map(|mark| mark.top)
    }

    /// Why `frame` is exiting, if it is.
    pub(crate) fn reason(&self, frame: Frame) -> Option<Reason> {
        let mut marks = self.marks.iter().flatten();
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
        self.marks.rotate_right(1);
        self.marks[0].replace(mark)
    }

    /// Undoes the [`push`](Self::push) of `mark`.
    pub(crate) fn pop(&mut self, mark: Mark, displaced: Option<Mark>) {
        self.truncate(mark.depth);
        if let Some(free) = self.marks.iter_mut().find(|slot| slot.is_none()) {
            *free = displaced;
        }
    }

    /// Forgets the exits of the frames at `depth` and deeper.
    pub(crate) fn truncate(&mut self, depth: usize) {
        while self.deepest().is_some_and(|deepest| deepest >= depth) {
            self.marks[0] = None;
            self.marks.rotate_left(1);
        }
    }
}
