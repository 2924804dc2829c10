//! Letting one thread run while the rest stay suspended.

use std::sync::Arc;
use std::time::{Duration, Instant};

use suspend_point::ThreadId;

use super::lobby::{Followed, Order, Pace, State};
use super::{Debugger, Error, Refusal, Result};
use crate::runtime::threads::{Activity, Context, FiberId, FiberKind, Signal};

/// How long a thread gets to leave the runtime. Only one whose output is not being read needs more.
const LONGEST_MOVE: Duration = Duration::from_secs(3);

/// The JIT's threads, which go on working for a thread that runs alone.
const BACKGROUND: [&str; 2] = ["compiler", "tiering timer"];

/// A guest thread that is running alone, and the OS threads that have been released for it.
pub(super) struct Alone {
    pub thread: FiberId,
    released: Vec<ThreadId>,
}

impl Debugger {
    /// Resumes `thread`, and no other. The program stops again if it ends, or needs another thread.
    pub fn resume_alone(&mut self, thread: FiberId) -> Result<()> {
        self.recall()?;
        self.check_mounted(thread)?;
        self.go_alone(thread);
        Ok(())
    }

    pub(super) fn check_mounted(&self, thread: FiberId) -> Result<()> {
        self.vm().threads.fiber(thread).ok_or(Error::NoSuchThread(thread.0))?;
        match self.readiness(thread) {
            Err(why @ (Refusal::Unmounted | Refusal::Starting)) => Err(Error::NotAlone(why)),
            _ => Ok(()),
        }
    }

    pub(super) fn go_alone(&mut self, thread: FiberId) {
        // It may be waiting already.
        let followed = Followed { needs_look: true, ..Followed::new(thread, Pace::Alone, None) };
        self.lobby.follow(Some(followed));
        let mut state = self.lobby.lock();
        state.restart_tests();
        state.arrivals.retain(|arrival| arrival.thread != thread);
        state.seats.remove(&thread);
        drop(state);
        self.ending = None;
        self.release(thread);
    }

    /// Frees `thread` and the JIT from the suspension.
    pub(super) fn release(&mut self, thread: FiberId) {
        let all = self.vm().world.threads().into_iter();
        let jit = all.filter(|it| BACKGROUND.contains(&it.name())).map(|it| it.id());
        let released: Vec<_> = jit.chain(self.carrier(thread).map(|it| it.remote().id())).collect();
        for &id in &released {
            self.suspension.as_ref().inspect(|suspension| _ = suspension.release(id));
        }
        self.alone = Some(Alone { thread, released });
    }

    /// Undoes [`Self::release`].
    pub(super) fn hold_released(&mut self) {
        let Some(Alone { thread, released }) = self.alone.take() else { return };
        released.into_iter().rev().for_each(|id| self.releasing(id, || ()));
        self.unpin(thread);
    }

    /// A virtual thread that began to wait while it was alone should unmount once it runs again.
    fn unpin(&self, thread: FiberId) {
        let is_virtual =
            |it: &Arc<Context>| it.fiber().is_some_and(|it| it.kind == FiberKind::Virtual);
        self.carrier(thread).filter(is_virtual).inspect(|carrier| self.vm().wake(carrier));
    }

    /// Moves on each thread that was caught allocating, printing or testing a condition, to where
    /// it can run a call.
    pub(super) fn leave_runtime(&self) {
        let contexts = self.vm().threads.contexts().into_iter();
        for context in contexts.filter(|context| context.activity() != Activity::Blocked) {
            let Some(thread) = context.fiber().map(|fiber| fiber.id) else { continue };
            // It might wait for a suspended holder, and calls will not work in this stop anyway.
            if self.readiness(thread) == Err(Refusal::InRuntime)
                && self.suspended_holder().is_none()
            {
                self.let_move(thread, &context, Order::Sit);
            }
        }
    }

    /// The thread that the suspension has parked with the backpatch lock, if there is one. A holder
    /// that is preemptive is still running, so this waits for it to park or let go.
    pub(super) fn suspended_holder(&self) -> Option<ThreadId> {
        let (vm, start) = (self.vm(), Instant::now());
        while self.suspension.is_some() && start.elapsed() < LONGEST_MOVE {
            let holder = vm.slots.holder()?;
            let thread = vm.world.threads().into_iter().find(|it| holder == it.id().into())?;
            if thread.is_parked() {
                return Some(thread.id());
            }
            std::thread::yield_now();
        }
        None
    }

    pub(super) fn carrier(&self, thread: FiberId) -> Option<Arc<Context>> {
        let mut contexts = self.vm().threads.contexts().into_iter();
        contexts.find(|context| context.fiber().is_some_and(|fiber| fiber.id == thread))
    }

    /// The carrier of `thread`, if that is parked where it can run a call.
    pub(super) fn readiness(&self, thread: FiberId) -> Result<ThreadId, Refusal> {
        let Some(carrier) = self.carrier(thread) else {
            let fiber = self.vm().threads.fiber(thread);
            let is_platform = fiber.is_some_and(|fiber| fiber.kind != FiberKind::Virtual);
            return Err(if is_platform { Refusal::Starting } else { Refusal::Unmounted });
        };
        match carrier.activity() {
            Activity::Polling if !self.lobby.lock().tests.contains_key(&thread) => {
                Ok(carrier.remote().id())
            }
            Activity::Blocked => Err(Refusal::Blocked),
            _ => Err(Refusal::InRuntime),
        }
    }

    /// Has one thread carry out `order` at a poll, and run until it sits down, waits or ends.
    pub(super) fn let_move(&self, thread: FiberId, carrier: &Context, order: Order) {
        self.lobby.follow(Some(Followed::new(thread, Pace::Moving, Some(order))));
        self.lobby.lock().seats.remove(&thread);
        carrier.signal(Signal::Attention);
        let is_moving = |state: &mut State| {
            state.followed.as_ref().is_some_and(|it| !it.has_waited && !it.has_ended)
                && !(state.seats.contains_key(&thread) || state.is_over)
        };
        self.releasing(carrier.remote().id(), || {
            self.lobby.changed.wait_while_for(&mut self.lobby.lock(), is_moving, LONGEST_MOVE);
        });
        self.lobby.follow(None);
        self.unpin(thread);
    }

    /// Runs `f` while one OS thread is free of the suspension.
    pub(super) fn releasing<R>(&self, id: ThreadId, f: impl FnOnce() -> R) -> R {
        // With no timeout, these fail only for a thread that has ended.
        self.suspension.as_ref().inspect(|suspension| _ = suspension.release(id));
        let result = f();
        self.suspension.as_ref().inspect(|suspension| _ = suspension.hold(id, Duration::MAX));
        result
    }
}
