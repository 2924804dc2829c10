//! Evaluations, and every way in which one runs otherwise than the program does.

use std::cell::Cell;

use backpatch_lock::LockError;

use super::unwind::Unwind;
use super::{Observer, Runner};
use crate::bytecode::{ClassId, MethodId};
use crate::runtime::heap::Ref;
use crate::runtime::threads::{Activity, FiberKind, Signal};
use crate::runtime::{DispatchEntry, Method, Wait};

/// What a runner is running. Only this file looks inside.
#[derive(Default)]
pub(super) struct Task(Cell<Option<Evaluation>>);

#[derive(Clone, Copy)]
struct Evaluation {
    first_calls: FirstCalls,
}

/// What an evaluation's call does with a dispatch slot that has never been used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FirstCalls {
    /// Fills it, under the backpatch lock.
    Fill,
    /// Leaves it, and so needs no lock.
    Leave,
}

/// Why an evaluation was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abandoned {
    /// It was sent [`Signal::Abandon`].
    Signalled,
    /// It needed the backpatch lock.
    Lock(LockError),
    /// It needed a class that another thread is initializing.
    Initializing(ClassId),
}

/// Why an evaluation has no value.
#[derive(Clone, Copy, Debug)]
pub enum Unfinished {
    Threw(Ref),
    Abandoned(Abandoned),
    /// The program is over.
    Halted,
}

/// How a thread waits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Waiting {
    InPlace,
    Unmounted,
}

impl<'a> Runner<'a> {
    /// Calls `method` above the thread's frames, for an observer. It stays on this OS thread, hits
    /// no breakpoint, and never waits for the compiler. [`Signal::Abandon`] ends it.
    ///
    /// # Safety
    ///
    /// `arguments` are values of its parameter types, read since the last safepoint.
    pub unsafe fn evaluate(
        &self,
        method: &Method,
        arguments: &[u64],
        first_calls: FirstCalls,
    ) -> Result<u64, Unfinished> {
        self.mutator.thread().take_interrupts(Signal::Abandon as u32);
        let outer = self.task.0.replace(Some(Evaluation { first_calls }));
        // SAFETY: the caller's promise.
        let call = || unsafe { self.call(method, arguments) };
        let outcome = self.mutator.doing(Activity::Running, call);
        self.task.0.set(outer);
        if matches!(outcome, Err(Unwind::Abandon(_))) {
            self.regain_monitors();
        }
        outcome.map_err(|unwind| match unwind {
            Unwind::Throw(exception) => Unfinished::Threw(exception),
            Unwind::Abandon(why) => Unfinished::Abandoned(why),
            Unwind::Halt | Unwind::Unmount { .. } | Unwind::Cut(_) => Unfinished::Halted,
        })
    }

    /// Who hears of breakpoints, steps and signals. Nobody hears of an evaluation's.
    pub(super) fn observer(&self) -> Option<&'a dyn Observer> {
        self.engine.options.observer.as_deref().filter(|_| self.task.0.get().is_none())
    }

    /// Obeys [`Signal::Abandon`], which means nothing to the program.
    pub(super) fn abandon(&self) -> Result<(), Unwind> {
        self.task.0.get().map_or(Ok(()), |_| Err(Unwind::Abandon(Abandoned::Signalled)))
    }

    /// The compiler may be suspended during an evaluation.
    pub(super) fn may_wait_for_compiler(&self) -> bool {
        self.task.0.get().is_none()
    }

    /// How to wait for `wait`, or with `None` to yield, unless it would be for ever.
    pub(super) fn way_to_wait(&self, wait: Option<Wait>) -> Result<Waiting, Unwind> {
        match (self.task.0.get(), wait) {
            (None, _) if self.mutator.fiber().kind == FiberKind::Virtual => Ok(Waiting::Unmounted),
            (Some(_), Some(Wait::Initialization(class))) => {
                Err(Unwind::Abandon(Abandoned::Initializing(class)))
            }
            _ => Ok(Waiting::InPlace),
        }
    }

    /// Points a dispatch slot at its method, on the first call through it. A safepoint.
    pub(super) fn fill(&self, entry: &DispatchEntry, method: MethodId) -> Result<(), Unwind> {
        let thread = self.mutator.thread();
        loop {
            let held = match self.task.0.get().map(|it| it.first_calls) {
                None => Ok(self.vm.lock_slots(thread)),
                Some(FirstCalls::Fill) => self.vm.lock_slots_for_evaluation(thread),
                Some(FirstCalls::Leave) => return Ok(()),
            };
            match held {
                Ok(mut slots) => break slots.fill(entry, method),
                Err(LockError::Timeout(_)) => self.poll()?,
                Err(error) => return Err(Unwind::Abandon(Abandoned::Lock(error))),
            }
        }
        Ok(())
    }
}
