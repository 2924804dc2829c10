//! Asynchronous tasks as threads of a world.
//!
//! A task is preemptive between polls. One that finds a pause in force leaves its waker and stays
//! preemptive until the executor polls it again, so no stop ever waits for an executor.

use std::future::{Future, poll_fn};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use crate::current::{self, Entered};
use crate::local::Flags;
use crate::membership::IfInUse;
use crate::mutator::Mutator;
use crate::owner::Owner;
use crate::remote::Mode;
use crate::thread::Thread;
use crate::world::World;

impl<T> Thread<T> {
    /// Makes this thread an asynchronous task, on any executor, which ends when `future` does.
    ///
    /// The task is cooperative and [current](crate::current) only while `future` is polled, so a
    /// suspended task counts as stopped. During a stop or hold it is not polled, and its worker
    /// runs other tasks. It can move between workers if `T` and `future` are `Send`.
    ///
    /// `future` reaches its state by [`World::with_mutator`], and gives way to a pause by
    /// [`current::checkpoint`]. Any other safepoint works too, but blocks the worker if it parks.
    /// A no-suspend region ends when the task is suspended, so keep none open across an `.await`.
    ///
    /// When `future` completes, the state is dropped while the task is cooperative. Cancelling
    /// never blocks: `future` is dropped preemptive, and if a stop or handshake has the state, that
    /// drops it when it ends.
    ///
    /// ```
    /// # use suspend_point::{World, current};
    /// # let world = World::new();
    /// let task = world.attach("task", 0).drive(async {
    ///     world.with_mutator(|me| *me.state_mut() += 1);
    ///     current::checkpoint().await;
    ///     world.with_mutator(|me| *me.state())
    /// });
    /// # let context = &mut std::task::Context::from_waker(std::task::Waker::noop());
    /// # assert_eq!(std::pin::pin!(task).poll(context), std::task::Poll::Ready(1));
    /// ```
    ///
    /// An `.await` is a safepoint, so neither the state nor a proof can be held across one:
    ///
    /// ```compile_fail
    /// # use suspend_point::{World, current};
    /// # let world = World::new();
    /// let task = world.attach("task", 0).drive(async {
    ///     let state = world.with_mutator(|me| me.state_mut());
    ///     current::checkpoint().await;
    ///     *state += 1;
    /// });
    /// ```
    pub fn drive<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        self.set_mode(Mode::Preemptive);
        self.owner().local().update(|flags| flags.with(Flags::TASK));
        let task = Task(Some(self));
        async move {
            let mut task = task;
            let mut future = pin!(Some(future));
            poll_fn(|context| task.poll(future.as_mut(), context)).await
        }
    }
}

impl<T> World<T> {
    /// Runs `f` on the [current](crate::current) thread as a [`Mutator`]. This is how a
    /// [task](Thread::drive) or a callback reaches its state.
    ///
    /// # Panics
    ///
    /// If this world has no current thread, and as [`Thread::run`].
    #[inline]
    #[track_caller]
    pub fn with_mutator<R>(&self, f: impl FnOnce(&mut Mutator<T>) -> R) -> R {
        self.with_current(|thread| thread.run(f)).expect("this world has no current thread")
    }
}

/// A safepoint for a [task](Thread::drive): if a poll would park, it yields to the executor
/// instead, until the pause is over. Otherwise it is ready at once.
///
/// It gives the interrupt bits, as a poll does. Outside a task it is [`current::poll`].
pub fn checkpoint() -> impl Future<Output = u32> {
    let mut has_yielded = false;
    poll_fn(move |context| {
        let Some(me) = current::lent("polled") else { return Poll::Ready(0) };
        if me.record().peek() == 0 || !me.flags().has_any(Flags::TASK) || !me.is_cooperative() {
            return Poll::Ready(me.poll());
        }
        loop {
            // Having yielded once, it runs on to its next safepoint, as a parked thread does.
            if me.is_wanted() && !std::mem::replace(&mut has_yielded, true) {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            if me.is_wanted() || !me.has_call_to_serve() || !me.serve_call() {
                return Poll::Ready(me.record().interrupts());
            }
        }
    })
}

/// A task's handle, until it ends.
struct Task<T>(Option<Thread<T>>);

impl<T> Task<T> {
    fn poll<F: Future>(
        &mut self,
        mut future: Pin<&mut Option<F>>,
        context: &mut Context<'_>,
    ) -> Poll<F::Output> {
        /// Suspends the task, on a panic too.
        struct Suspend<'a>(Owner<'a>);
        impl Drop for Suspend<'_> {
            fn drop(&mut self) {
                self.0.switch(Mode::Preemptive);
            }
        }
        let me = self.0.as_ref().expect("a task is not polled once it has ended").owner();
        let output = {
            let _current = Entered::new(me);
            if !me.enter_or_wake(context.waker()) {
                return Poll::Pending;
            }
            let suspend = Suspend(me);
            let loan = me.lend();
            let output = ready!(future.as_mut().as_pin_mut().expect("as above").poll(context));
            future.set(None);
            drop(loan);
            std::mem::forget(suspend);
            output
        };
        self.0.take().into_iter().for_each(Thread::retire);
        Poll::Ready(output)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        drop(self.0.take().and_then(|thread| thread.leave(IfInUse::Abandon)));
    }
}

impl Owner<'_> {
    /// Becomes cooperative, or else has `waker` woken when that is worth another try.
    fn enter_or_wake(self, waker: &Waker) -> bool {
        while !self.try_enter() {
            let waker = waker.clone();
            let registry = self.core().lock();
            let _older = self.header().ledger(&*registry).waker.replace(Some(waker));
            let is_waiting = self.record().leave_waker();
            drop(registry);
            if is_waiting {
                return false;
            }
        }
        true
    }
}
