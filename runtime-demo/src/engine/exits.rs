//! Telling `framepop` of the frames that go, and the observer what `framepop` makes of that.

use framepop::{Exit, Reason, Step, Watcher};

use super::{Outcome, Runner, Stop};
use crate::runtime::Frame;
use crate::runtime::heap::Ref;
use crate::runtime::threads::Tracked;

impl Runner<'_> {
    /// Reports that `frame` returns `bits`, and gives them back as they are afterwards. A safepoint,
    /// if the frame's method is watched.
    ///
    /// # Safety
    ///
    /// `bits` are of the method's return type, from since the last safepoint. The frame is the top
    /// one, or has just gone from there in OSR code.
    pub(super) unsafe fn report_return(&self, frame: Frame, bits: u64) -> u64 {
        if !self.is_watched(frame) {
            return bits;
        }
        let ty = frame.method.body.returns;
        // SAFETY: the caller's promise.
        let value = ty.map(|ty| self.view(|view| unsafe { view.value(ty, bits) }.keep()));
        self.report(frame, Reason::Returned, Some(Outcome::Returned(value.clone())));
        value.map_or(bits, |value| self.view(|view| value.read(view).bits()))
    }

    /// The same for an exception that is leaving the top frame.
    ///
    /// # Safety
    ///
    /// `exception` is from since the last safepoint.
    pub(super) unsafe fn report_throw(&self, frame: Frame, exception: Ref) -> Ref {
        if !self.is_watched(frame) {
            return exception;
        }
        // SAFETY: the caller's promise.
        let root = unsafe { self.root(exception) };
        self.report(frame, Reason::Unwound, Some(Outcome::Threw(root.clone())));
        self.address(&root)
    }

    /// Reports that a tool is removing the top frame. Not a safepoint.
    pub(super) fn report_removal(&self, frame: Frame, reason: Reason) {
        if self.is_watched(frame) {
            self.report(frame, reason, None);
        }
    }

    fn is_watched(&self, frame: Frame) -> bool {
        self.observer().is_some() && {
            let fiber = self.me.fiber();
            frame.method.exits.is_watched()
                || fiber.is_watched() && fiber.tracker().is_watched(frame.watchable())
        }
    }

    #[cold]
    fn report(&self, frame: Frame, reason: Reason, outcome: Option<Outcome>) {
        let mut tell = |exit: Exit| match (exit.watcher, outcome.clone(), self.observer()) {
            // Nothing cuts an exiting frame, and the next poll sees a halt.
            (Watcher::Function(_), Some(outcome), _) => _ = self.observe(Stop::Exit(outcome)),
            (Watcher::Step(Step::Out), Some(outcome), Some(observer)) => {
                observer.stepped_out(self, frame.method, outcome);
            }
            _ => {}
        };
        let fiber = self.me.fiber();
        let mut tracked = Tracked::mounted(&fiber, self.slots).reporting_to(&mut tell);
        framepop::exit(&mut tracked, frame.depth, reason);
    }
}
