//! The ways in which frames go other than by returning.
//!
//! An [`Unwind`] travels down the slot stack. Where an activation's frames end and a compiled frame
//! is next, it is left in the [`Runner`] and the watermark is raised. That frame sees the watermark
//! after its call. It may catch an exception or pass it on. Otherwise it hands itself to the
//! interpreter, where the unwinding goes on. There is no safepoint on the way, so the exception needs
//! no root but while an observer hears of an exit.

use framepop::Reason;

use super::activation::{Next, Step};
use super::evaluation::Abandoned;
use super::{Runner, Stop};
use crate::bytecode::Handler;
use crate::runtime::heap::{Object, Ref, Root, View};
use crate::runtime::{ClassWord, Fault, Frame, Slot, Wait};

/// A search for a `catch` through this many frames is cheap enough to repeat.
const SHORT_SEARCH: usize = 64;

/// Whether a `catch` awaits an exception that is on its way down a deep stack.
pub(super) struct Fate {
    exception: Root,
    is_caught: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Unwind {
    Throw(Ref),
    /// An observer is removing frames.
    Cut(Cut),
    /// Removes the evaluation's frames. The guest cannot catch it.
    Abandon(Abandoned),
    /// Only the native frames go. The stack ends at `end`.
    Unmount {
        end: *const Slot,
        wait: Option<Wait>,
    },
    Halt,
}

/// An observer's [`Resume`](super::Resume), once it has been checked.
#[derive(Clone, Copy)]
pub(super) enum Cut {
    Restart { depth: usize },
    Return { depth: usize, bits: u64 },
}

impl Unwind {
    /// Whether the slot stack is to be left as it is.
    pub(super) fn leaves_frames(self) -> bool {
        matches!(self, Self::Unmount { .. } | Self::Halt)
    }
}

impl<'a> Runner<'a> {
    /// A safepoint.
    pub(super) fn raise(&self, fault: Fault) -> Unwind {
        // SAFETY: it has just been made.
        unsafe { self.throw(self.me.exception(fault)) }
    }

    /// A safepoint, if there is an observer.
    ///
    /// # Safety
    ///
    /// `exception` is from since the last safepoint.
    pub(super) unsafe fn throw(&self, exception: Ref) -> Unwind {
        self.slots.frames().top().inspect(|frame| frame.method.failures.count_exception(frame.pc));
        let Some(observer) = self.observer() else { return Unwind::Throw(exception) };
        // SAFETY: the caller's promise.
        let is_caught = self.view(|view| self.will_be_caught(unsafe { view.object(exception) }));
        let stop = match is_caught {
            true if observer.hears_of_caught() => Stop::Caught,
            true => return Unwind::Throw(exception),
            false => Stop::Uncaught,
        };
        // SAFETY: the caller's promise.
        let root = unsafe { self.root(exception) };
        self.observe(stop(root.clone())).err().unwrap_or_else(|| Unwind::Throw(self.address(&root)))
    }

    /// Each `finally` on the way throws it again, so the answer of a long search is kept.
    fn will_be_caught(&self, exception: Object) -> bool {
        let mut fate = self.fate.borrow_mut();
        if let Some(fate) =
            fate.as_ref().filter(|it| it.exception.read(exception.view()) == exception)
        {
            return fate.is_caught;
        }
        let class = exception.class_word();
        let catches = |frame: Frame| self.handlers(frame, class).any(|it| it.class.is_some());
        let mut searched = 0;
        let is_caught = self.me.stack().frames().inspect(|_| searched += 1).any(catches);
        if searched > SHORT_SEARCH {
            *fate = Some(Fate { exception: exception.root(), is_caught });
        }
        is_caught
    }

    fn handlers<'f>(
        &self,
        frame: Frame<'f>,
        thrown: ClassWord,
    ) -> impl Iterator<Item = &'f Handler> {
        let classes = &self.vm.classes;
        frame.method.body.handlers.iter().filter(move |handler| {
            handler.range.contains(&frame.pc)
                && handler.class.is_none_or(|it| classes.is_instance(thrown, &classes[it]))
        })
    }

    /// Removes frames down to `floor`. An error is the same unwinding, for the frames below.
    ///
    /// # Safety
    ///
    /// The frames from `floor` up are the caller's activation's, and `unwind` is from since the last
    /// safepoint.
    pub(super) unsafe fn unwind(&self, floor: usize, mut unwind: Unwind) -> Step<'a> {
        if unwind.leaves_frames() {
            return Err(unwind);
        }
        for frame in self.me.stack().frames().take_while(|frame| frame.depth >= floor) {
            let mut reason = Reason::Popped;
            match unwind {
                Unwind::Throw(exception) => {
                    // SAFETY: the caller's promise, and each report below gives it back afresh.
                    let class = unsafe { exception.class() };
                    if let Some(handler) = self.handlers(frame, class).next() {
                        frame.method.failures.count_exception(frame.pc);
                        if handler.class.is_some() {
                            self.fate
                                .borrow_mut()
                                .take_if(|it| self.address(&it.exception) == exception);
                        }
                        // SAFETY: what is live in a handler is live throughout its range.
                        unsafe {
                            frame.set(handler.exception, exception.bits());
                            frame.move_to(handler.target);
                        }
                        return Ok(Next::Run { reported: false });
                    }
                    // SAFETY: the caller's promise, and each report gives it back as it is afterwards.
                    unwind = Unwind::Throw(unsafe { self.report_throw(frame, exception) });
                }
                Unwind::Cut(Cut::Restart { depth }) if depth == frame.depth => {
                    self.release(frame);
                    // SAFETY: under an observer, the parameters are live throughout.
                    unsafe { frame.move_to(0) };
                    return Ok(Next::Run { reported: false });
                }
                Unwind::Cut(Cut::Return { depth, .. }) if depth == frame.depth => {
                    self.release(frame);
                    reason = Reason::ForcedReturn;
                }
                _ => self.release(frame),
            }
            if !matches!(unwind, Unwind::Throw(_)) {
                self.report_removal(frame, reason);
            }
            // SAFETY: the caller's promise.
            unsafe { self.slots.end_at(self.slots.slot(frame.depth)) };
            if let (Unwind::Cut(Cut::Return { bits, .. }), Reason::ForcedReturn) = (unwind, reason)
            {
                return Ok(Next::Returned(bits));
            }
        }
        Err(unwind)
    }

    /// Gives up what a frame would have released had its code run.
    fn release(&self, frame: Frame) {
        for reg in frame.lock_registers() {
            self.view(|view| frame.object(view, reg).map(|object| self.me.unlock(object)));
        }
        self.vm.abandon_initializations(self.me.fiber().id, frame.depth);
    }

    /// Takes back any monitor of the thread's frames that an abandoned `wait` had let go. A
    /// safepoint, if another thread has run meanwhile and has it.
    pub(super) fn regain_monitors(&self) {
        let is_any_taken = |view: View| {
            self.me.stack().frames().any(|frame| {
                let mut objects = frame.lock_registers().filter_map(|reg| frame.object(view, reg));
                objects.any(|object| self.me.lock(object).is_err())
            })
        };
        while self.view(is_any_taken) && !self.me.is_halting() {
            self.me.park(Wait::Monitor);
        }
    }

    /// Leaves `unwind` for the compiled frame that is about to be returned to.
    ///
    /// # Safety
    ///
    /// The caller returns to it, with no safepoint.
    pub(super) unsafe fn defer(&self, unwind: Unwind) {
        let exception = if let Unwind::Throw(exception) = unwind { Some(exception) } else { None };
        self.unwinding.set(exception.is_none().then_some(unwind));
        // SAFETY: the caller's promise.
        unsafe { self.slots.begin_unwinding(exception) };
    }

    /// What has been deferred, or thrown by compiled code.
    #[inline]
    pub(super) fn deferred(&self) -> Option<Unwind> {
        self.unwinding.take().or_else(|| self.slots.thrown().map(Unwind::Throw))
    }

    /// Picks up what compiled code has returned with.
    ///
    /// # Safety
    ///
    /// The caller goes on with any unwinding.
    pub(super) unsafe fn take_unwinding(&self) -> Result<(), Unwind> {
        let Some(unwind) = self.deferred() else { return Ok(()) };
        // SAFETY: the caller's promise.
        unsafe { self.slots.end_unwinding() };
        Err(unwind)
    }
}
