//! Asynchronous tasks as threads of a world.
//!
//! A task is preemptive between polls. One that finds a pause in force leaves its waker and stays
//! preemptive until the executor polls it again, so no stop ever waits for an executor.

use std::future::{Future, poll_fn};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use super::Thread;
use crate::engine::{Entered, Owner, entered};
use crate::node::{Flags, Mode};
use crate::registry::IfInUse;

/// [`Thread::drive`].
pub(super) fn drive<T, F: Future>(thread: Thread<T>, future: F) -> impl Future<Output = F::Output> {
    thread.set_mode(Mode::Preemptive);
    thread.owner().local().update(|flags| flags.with(Flags::TASK));
    let task = Task(Some(thread));
    async move {
        let mut task = task;
        let mut future = pin!(Some(future));
        poll_fn(|context| task.poll(future.as_mut(), context)).await
    }
}

/// A safepoint for a [task](Thread::drive): if a poll would park, it yields to the executor
/// instead, until the pause is over. Otherwise it is ready at once.
///
/// It gives the interrupt bits, as a poll does. Outside a task it is [`current::poll`](super::current::poll).
pub fn checkpoint() -> impl Future<Output = u32> {
    let mut has_yielded = false;
    poll_fn(move |context| {
        let Some(me) = entered::lent("polled") else { return Poll::Ready(0) };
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
