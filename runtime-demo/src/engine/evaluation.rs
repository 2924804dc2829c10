//! Evaluations, and every way in which one runs otherwise than the program does.

use std::cell::Cell;

use backpatch_lock::LockError;
use suspend_point::Thread;

use super::unwind::Unwind;
use super::{Observer, Runner};
use crate::bytecode::{ClassId, MethodId, Op};
use crate::runtime::heap::{Kept, Ref, Root};
use crate::runtime::threads::{Activity, FiberKind, ThreadState};
use crate::runtime::{DispatchEntry, Method, Wait};

/// The evaluation that a runner is running, if it is not the program. Only this file looks inside.
#[derive(Default)]
pub(super) struct Task(Cell<Option<Manner>>);

/// What an evaluation may count on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// The other threads run, so it waits for their locks as the program would.
    AmongOthers,
    /// The other threads are suspended, so it gives up if it needs what one of them has.
    Alone,
    /// It runs none of the program's code. It leaves dispatch slots unfilled, and so needs no lock.
    WithoutCalls,
}

/// Why an evaluation's frames are being removed. [`Unfinished`] explains each.
#[derive(Clone, Copy)]
pub(super) enum Abandoned {
    Signalled,
    Lock(LockError),
    Monitor(Ref),
    Initializing(ClassId),
}

/// Why an evaluation has no value.
pub enum Unfinished {
    Threw(Root),
    /// It was sent [`Signal::Abandon`](crate::runtime::threads::Signal::Abandon).
    Signalled,
    /// It needed the backpatch lock.
    Lock(LockError),
    /// It needed this object's monitor.
    Monitor(Root),
    /// It needed a class that another thread is initializing.
    Initializing(ClassId),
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
    /// Gives `f` the runner of `thread`, for a closure that was sent to it. `None` unless the poll
    /// that runs the closure is one at which guest code can be called.
    pub fn at_poll<R>(thread: &Thread<ThreadState>, f: impl FnOnce(&Runner) -> R) -> Option<R> {
        let (activity, runner) = thread
            .with_state(|state| (state.context().activity(), state.context().executor.load()));
        // SAFETY: `Runner::with` stored it, and is further up the stack of the thread that has this
        // handle.
        let runner = unsafe { runner.cast::<Runner>().as_ref() }?;
        (activity == Activity::Polling && runner.task.0.get().is_none()).then(|| f(runner))
    }

    /// Calls `method` above the thread's frames, for an observer. It stays on this OS thread, hits
    /// no breakpoint, and never waits for the compiler. `Signal::Abandon` ends it.
    ///
    /// # Panics
    ///
    /// If `arguments` are not of its parameter types.
    pub fn evaluate(
        &self,
        method: &Method,
        arguments: &[Kept],
        manner: Manner,
    ) -> Result<Option<Kept>, Unfinished> {
        let (parameters, returns) = (&method.body.parameters, method.body.returns);
        assert_eq!(arguments.len(), parameters.len());
        let bits = arguments.iter().zip(parameters).map(|(value, &ty)| self.bits_of(value, ty));
        let arguments: Vec<u64> = bits.collect();
        let (outer, floor) = (self.task.0.replace(Some(manner)), self.slots.depth());
        // SAFETY: they have just been read, and checked.
        let call = || unsafe { self.call(method, &arguments) };
        let outcome = self.me.doing(Activity::Running, call);
        self.task.0.set(outer);
        // SAFETY: there has been no safepoint since the call ended, and its native frames have gone.
        unsafe {
            Err(match outcome {
                Ok(bits) => return Ok(returns.map(|ty| self.view(|it| it.value(ty, bits).keep()))),
                Err(Unwind::Throw(exception)) => Unfinished::Threw(self.root(exception)),
                Err(Unwind::Abandon(why)) => {
                    let why = match why {
                        Abandoned::Signalled => Unfinished::Signalled,
                        Abandoned::Lock(error) => Unfinished::Lock(error),
                        Abandoned::Monitor(object) => Unfinished::Monitor(self.root(object)),
                        Abandoned::Initializing(class) => Unfinished::Initializing(class),
                    };
                    self.regain_monitors();
                    why
                }
                Err(Unwind::Halt | Unwind::Unmount { .. } | Unwind::Cut(_)) => {
                    // The thread may yet come to a safepoint.
                    self.slots.end_at(self.slots.slot(floor));
                    Unfinished::Halted
                }
            })
        }
    }

    /// Who hears of breakpoints, steps and signals. Nobody hears of an evaluation's.
    pub(super) fn observer(&self) -> Option<&'a dyn Observer> {
        self.engine.options.observer.as_deref().filter(|_| self.task.0.get().is_none())
    }

    /// Obeys `Signal::Abandon`, which means nothing to the program.
    pub(super) fn abandon(&self) -> Result<(), Unwind> {
        self.task.0.get().map_or(Ok(()), |_| Err(Unwind::Abandon(Abandoned::Signalled)))
    }

    fn is_alone(&self) -> bool {
        self.observer().is_some_and(|observer| observer.is_alone(self))
    }

    /// The compiler may be suspended during an evaluation, or while one thread runs alone.
    pub(super) fn may_wait_for_compiler(&self) -> bool {
        self.task.0.get().is_none() && !self.is_alone()
    }

    /// How to wait for `wait`, or with `None` to yield, unless it would be for ever.
    pub(super) fn way_to_wait(&self, wait: Option<Wait>) -> Result<Waiting, Unwind> {
        let task = self.task.0.get();
        if !matches!(task, None | Some(Manner::AmongOthers)) {
            return self.obstacle(wait).map_or(Ok(Waiting::InPlace), |it| Err(Unwind::Abandon(it)));
        }
        if let Some((observer, wait)) = self.engine.options.observer.as_ref().zip(wait) {
            observer.will_wait(self, wait);
        }
        let is_virtual = self.me.fiber().kind == FiberKind::Virtual;
        let unmounts = is_virtual && task.is_none() && !self.is_alone();
        Ok(if unmounts { Waiting::Unmounted } else { Waiting::InPlace })
    }

    /// What a suspended thread has, if `wait` is for that.
    fn obstacle(&self, wait: Option<Wait>) -> Option<Abandoned> {
        match (wait?, self.top().op()) {
            (Wait::Initialization(class), _) => Some(Abandoned::Initializing(class)),
            (Wait::Monitor, Op::MonitorEnter { object, .. }) => {
                self.me.cancel_waiting();
                // SAFETY: the instruction reads it as a reference.
                unsafe { self.top().reference(object) }.map(Abandoned::Monitor)
            }
            _ => None,
        }
    }

    /// Points a dispatch slot at its method, on the first call through it. A safepoint.
    ///
    /// # Safety
    ///
    /// `entry` is in one of this runtime's rows, and has that method.
    pub(super) unsafe fn fill(
        &self,
        entry: &DispatchEntry,
        method: MethodId,
    ) -> Result<(), Unwind> {
        let thread = self.me.thread();
        loop {
            let held = match self.task.0.get() {
                None | Some(Manner::AmongOthers) => Ok(self.vm.lock_slots(thread)),
                Some(Manner::Alone) => self.vm.lock_slots_for_evaluation(thread),
                Some(Manner::WithoutCalls) => return Ok(()),
            };
            match held {
                // SAFETY: the caller's promise.
                Ok(mut slots) => break unsafe { slots.fill(entry, method) },
                Err(LockError::Timeout(_)) => self.poll()?,
                Err(error) => return Err(Unwind::Abandon(Abandoned::Lock(error))),
            }
        }
        Ok(())
    }
}
