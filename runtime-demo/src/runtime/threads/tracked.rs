//! A guest thread as `framepop` sees it.

use framepop::{Exit, Runtime, Tracker};

use super::{Fiber, HeldStack, TrackerGuard};
use crate::runtime::Stack;

/// A fiber and its frames, for one call of `framepop`.
pub struct Tracked<'a> {
    fiber: &'a Fiber,
    stack: Stack<'a>,
    /// `None` while it is unmounted.
    slots: Option<HeldStack<'a>>,
    /// Taken when it is first needed, and given up for a callback, which may wait for a tool.
    tracker: Option<TrackerGuard<'a>>,
    on_exit: Option<&'a mut dyn FnMut(Exit)>,
}

impl<'a> Tracked<'a> {
    pub fn mounted(fiber: &'a Fiber, slots: HeldStack<'a>) -> Self {
        Self { slots: Some(slots), ..Self::unmounted(fiber, slots.frames()) }
    }

    pub fn unmounted(fiber: &'a Fiber, stack: Stack<'a>) -> Self {
        Self { fiber, stack, slots: None, tracker: None, on_exit: None }
    }

    /// Has `on_exit` hear of the frames that exit.
    pub fn reporting_to(self, on_exit: &'a mut dyn FnMut(Exit)) -> Self {
        Self { on_exit: Some(on_exit), ..self }
    }
}

impl Runtime for Tracked<'_> {
    type Location = u32;

    fn tracker(&mut self) -> &mut Tracker<u32> {
        self.tracker.get_or_insert_with(|| self.fiber.tracker())
    }

    fn frames(&self) -> impl Iterator<Item = framepop::Frame> {
        self.stack.watchable()
    }

    fn deoptimize(&mut self, physical: usize) {
        self.slots.expect("an unmounted fiber's frames wait for its mount").deoptimize(physical);
    }

    fn on_exit(&mut self, exit: Exit) {
        self.tracker = None;
        self.on_exit.iter_mut().for_each(|on_exit| on_exit(exit));
    }
}
