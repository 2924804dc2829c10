//! Asynchronous tasks as threads of a world.
//!
//! A task is preemptive between polls. One that finds a pause in force leaves its waker and stays
//! preemptive until the executor polls it again.

use std::future::{Future, poll_fn};
use std::panic::Location;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::{mem, ptr};

use super::Thread;
use crate::engine::entered::{self, Borrow};
use crate::engine::{Entered, Owner};
use crate::node::{Flags, Mode, Site};
use crate::registry::IfInUse;
use crate::sync::timer;

/// A safepoint for a [task](Thread::drive): if a poll would park, it yields to the executor
/// instead, until the pause is over. Otherwise it is ready at once.
///
/// It gives the interrupt bits, as a poll does. Outside a task it is [`current::poll`](super::current::poll).
#[track_caller]
pub fn checkpoint() -> impl Future<Output = u32> {
    let (mut has_yielded, site) = (false, Location::caller());

    poll_fn(move |context| {
        let Some(me) = entered::peek() else { return Poll::Ready(0) };
        me.expect_safepoint("awaited `checkpoint`");
        if me.record().peek() == 0 {
            return Poll::Ready(0);
        }
        let _borrow = Borrow::new(me);
        if !me.flags().has_any(Flags::TASK) || !me.is_cooperative() {
            return Poll::Ready(me.poll());
        }
        if me.pass_at_poll() {
            // To wait for as long as it takes would keep the worker from the late task.
            timer::nap();
        }
        loop {
            // Having yielded once, it runs on to its next safepoint, as a parked thread does.
            if me.is_wanted() && !mem::replace(&mut has_yielded, true) {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            if me.is_wanted() || !me.has_call_to_serve() || !me.serve_call(site) {
                return Poll::Ready(me.record().interrupts());
            }
        }
    })
}

/// [`Thread::drive`].
pub(super) struct Task<T, F> {
    /// These two are there until it ends. The future is pinned with the task.
    thread: Option<Thread<T>>,
    future: Option<F>,
    site: Site,
    /// Tells the waker that the world was last given from any other.
    waker: [usize; 2],
}

impl<T, F> Task<T, F> {
    #[track_caller]
    pub(super) fn new(thread: Thread<T>, future: F) -> Self {
        thread.set_mode(Mode::Preemptive);
        thread.owner().local().update(|flags| flags.with(Flags::TASK));
        thread.owner().header().is_between_polls.store(true, Relaxed);
        Self { thread: Some(thread), future: Some(future), site: Location::caller(), waker: [0; 2] }
    }
}

fn identity(waker: &Waker) -> [usize; 2] {
    [waker.data().addr(), ptr::from_ref(waker.vtable()).addr()]
}

impl<T, F: Future> Future for Task<T, F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        /// Suspends the task, on a panic too.
        struct Suspend<'a>(Owner<'a>);
        impl Drop for Suspend<'_> {
            #[inline(always)]
            fn drop(&mut self) {
                self.0.end_poll();
            }
        }
        // SAFETY: the future is never moved, and is dropped where it is.
        let Self { thread, future, site, waker: known } = unsafe { self.get_unchecked_mut() };
        // SAFETY: as above.
        let mut future = unsafe { Pin::new_unchecked(future) };
        let (site, waker) = (*site, context.waker());
        let me = thread.as_ref().expect("polled a task that has ended: drop it instead").owner();
        let current = Entered::new(me);
        if !me.begin_poll(site, waker) {
            *known = identity(waker);
            return Poll::Pending;
        }
        let (suspend, loan) = (Suspend(me), me.lend(site));
        let poll = future.as_mut().as_pin_mut().expect("it ends with the handle").poll(context);
        if poll.is_ready() {
            future.set(None);
            drop(loan);
            mem::forget(suspend);
            drop(current);
            thread.take().into_iter().for_each(Thread::retire);
        } else {
            drop((loan, suspend));
            if *known != identity(waker) {
                *known = identity(waker);
                me.register_waker(waker);
            }
        }
        poll
    }
}

/// Cancels the task.
impl<T, F> Drop for Task<T, F> {
    fn drop(&mut self) {
        /// Detaches, even if a destructor panics.
        struct Abandon<T>(Option<Thread<T>>);
        impl<T> Drop for Abandon<T> {
            fn drop(&mut self) {
                drop(self.0.take().and_then(|thread| thread.leave(IfInUse::Abandon)));
            }
        }
        let abandon = Abandon(self.thread.take());
        if let Some(me) = abandon.0.as_ref().map(Thread::owner) {
            let is_escorted = entered::peek().is_some_and(Owner::keeps_stops_waiting);
            let escort = if is_escorted { Flags::ESCORTED } else { Flags::NONE };
            me.local().update(|flags| flags.with(Flags::CANCELLED).with(escort));
            me.header().is_between_polls.store(false, Relaxed);
            let _current = Entered::regardless(me);
            self.future = None;
        }
    }
}
