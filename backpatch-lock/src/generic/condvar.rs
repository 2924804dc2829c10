//! The condition variable.
//!
//! A waiter joins the queue, unlocks, and turns preemptive. It watches for a moment, and then sleeps. It
//! comes back without the mutex, and then takes that like any other thread.
//!
//! If it is about to park on the way, it passes a `notify_one` to the next waiter. Only those that
//! were waiting at the time of the notification can be given it, so it cannot go round for ever.

use std::cell::Cell;
use std::fmt;
use std::panic::Location;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use lock_api::{MutexGuard, RawMutex as _};

use super::mutex::RawMutex;
use super::runtime::Runtime;
use super::unwinding::AbortOnUnwind;
use crate::sync::{AtomicBool, Deadline, after, at, const_unless_loom, table, watch};
use crate::waiting::queue::{Entry, Queue, Table, key_of};
use crate::waiting::{Access, Caller, Risk, Site, Vigil};

table! {
    static LISTENERS: Table<Cell<Option<Notice>>>;
}

#[derive(Clone, Copy)]
struct Notice {
    /// It may be passed to a waiter whose arrival is less than this.
    audience: u64,
}

/// A condition variable for this crate's mutexes, with `parking_lot`'s methods.
///
/// Every wait is a safepoint. The waiter counts as stopped, and is never parked holding the mutex.
/// Notifying is not one. Where the runtime allows no safepoint, a wait always panics.
///
/// A wait may end without a notification of its own, as `std`'s may: a notified waiter that is about
/// to be parked wakes another in its place. So test the condition in a loop. With `suspend-point`, an interrupt
/// ends the wait too, even one that came just before it, so that loop can test for interrupts as well.
///
/// It is one byte, and has no waiters when that is zero. In a forked child it needs no reset.
pub struct Condvar {
    /// | Value   | Meaning                              | Stored, with the queue locked, by     |
    /// | ------- | ------------------------------------ | ------------------------------------- |
    /// | `false` | Nobody waits.                        | A notifier that has emptied the queue |
    /// | `true`  | Somebody waits, or did and has left. | A waiter, as it joins                 |
    ///
    /// Relaxed: a waiter sets it before it unlocks the mutex, so a notifier that has had the mutex
    /// since sees it.
    has_waiters: AtomicBool,
}

/// How a timed wait on a [`Condvar`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Whether the time ran out first.
    pub fn timed_out(self) -> bool {
        self.0
    }
}

type Guard<'a, R, T> = MutexGuard<'a, RawMutex<R>, T>;

impl Condvar {
    const_unless_loom! {
        /// Makes a condition variable.
        pub fn new() -> Self {
            Self { has_waiters: AtomicBool::new(false) }
        }
    }

    /// Wakes the thread that has waited longest, and says whether there was one.
    #[inline]
    pub fn notify_one(&self) -> bool {
        self.has_waiters.load(Relaxed) && self.notify(1) == 1
    }

    /// Wakes every waiter, and returns how many there were.
    #[inline]
    pub fn notify_all(&self) -> usize {
        if self.has_waiters.load(Relaxed) { self.notify(usize::MAX) } else { 0 }
    }

    fn notify(&self, most: usize) -> usize {
        let queue = LISTENERS.lock(key_of(self));
        self.deliver(&queue, Notice { audience: queue.arrivals() }, most)
    }

    fn deliver(
        &self,
        queue: &Queue<'_, Cell<Option<Notice>>>,
        notice: Notice,
        most: usize,
    ) -> usize {
        let mut count = 0;
        for waiter in queue.iter().take(most).take_while(|it| it.arrival() < notice.audience) {
            waiter.set(Some(notice));
            queue.remove(waiter);
            queue.wake(waiter);
            count += 1;
        }
        self.has_waiters.store(queue.iter().next().is_some(), Relaxed);
        count
    }

    /// Unlocks the mutex, waits for a notification, and locks it again.
    #[track_caller]
    pub fn wait<R: Runtime, T: ?Sized>(&self, guard: &mut Guard<'_, R, T>) {
        self.wait_once(guard, &Deadline::after(Duration::MAX));
    }

    /// As [`wait`](Self::wait), for at most `timeout`. Locking again may take longer.
    #[track_caller]
    pub fn wait_for<R: Runtime, T: ?Sized>(
        &self,
        guard: &mut Guard<'_, R, T>,
        timeout: Duration,
    ) -> WaitTimeoutResult {
        self.wait_once(guard, &after(timeout))
    }

    /// As [`wait`](Self::wait), until `deadline`. Locking again may take longer.
    #[track_caller]
    pub fn wait_until<R: Runtime, T: ?Sized>(
        &self,
        guard: &mut Guard<'_, R, T>,
        deadline: Instant,
    ) -> WaitTimeoutResult {
        self.wait_once(guard, &at(deadline))
    }

    /// Waits for as long as `condition` is true.
    #[inline]
    #[track_caller]
    pub fn wait_while<R: Runtime, T: ?Sized>(
        &self,
        guard: &mut Guard<'_, R, T>,
        condition: impl FnMut(&mut T) -> bool,
    ) {
        self.wait_repeatedly(guard, condition, &Deadline::after(Duration::MAX));
    }

    /// Waits while `condition` is true, for at most `timeout`. It has timed out only if the
    /// condition is still true.
    #[track_caller]
    pub fn wait_while_for<R: Runtime, T: ?Sized>(
        &self,
        guard: &mut Guard<'_, R, T>,
        condition: impl FnMut(&mut T) -> bool,
        timeout: Duration,
    ) -> WaitTimeoutResult {
        self.wait_repeatedly(guard, condition, &after(timeout))
    }

    /// As [`wait_while_for`](Self::wait_while_for), until `deadline`.
    #[track_caller]
    pub fn wait_while_until<R: Runtime, T: ?Sized>(
        &self,
        guard: &mut Guard<'_, R, T>,
        condition: impl FnMut(&mut T) -> bool,
        deadline: Instant,
    ) -> WaitTimeoutResult {
        self.wait_repeatedly(guard, condition, &at(deadline))
    }

    #[inline]
    #[track_caller]
    fn wait_repeatedly<R: Runtime, T: ?Sized>(
        &self,
        guard: &mut Guard<'_, R, T>,
        mut condition: impl FnMut(&mut T) -> bool,
        deadline: &Deadline,
    ) -> WaitTimeoutResult {
        R::assert_safepoint_allowed();
        while condition(guard) {
            if deadline.has_passed() {
                return WaitTimeoutResult(true);
            }
            self.wait_at(Location::caller(), guard, deadline);
        }
        WaitTimeoutResult(false)
    }

    #[track_caller]
    fn wait_once<R: Runtime, T: ?Sized>(
        &self,
        guard: &mut Guard<'_, R, T>,
        deadline: &Deadline,
    ) -> WaitTimeoutResult {
        R::assert_safepoint_allowed();
        self.wait_at(Location::caller(), guard, deadline)
    }

    /// Waits once, whether or not a safepoint is allowed.
    pub(crate) fn wait_at<R: Runtime, T: ?Sized>(
        &self,
        site: Site,
        guard: &mut Guard<'_, R, T>,
        deadline: &Deadline,
    ) -> WaitTimeoutResult {
        self.listen(site, guard, deadline, true)
    }

    /// The same for a caller that would only wait again, and so leaves an interrupt to the next wait.
    pub(super) fn wait_for_notice<R: Runtime>(
        &self,
        site: Site,
        guard: &mut Guard<'_, R, impl Sized>,
    ) {
        self.listen(site, guard, &Deadline::after(Duration::MAX), false);
    }

    fn listen<R: Runtime, T: ?Sized>(
        &self,
        site: Site,
        guard: &mut Guard<'_, R, T>,
        deadline: &Deadline,
        is_interruptible: bool,
    ) -> WaitTimeoutResult {
        /// The guard must have its mutex again, even if the runtime panics.
        struct Relock<'a, R>(&'a RawMutex<R>, &'a dyn Caller);
        impl<R> Drop for Relock<'_, R> {
            fn drop(&mut self) {
                let abort = AbortOnUnwind;
                self.0.word().lock_as(Access::Write, self.1);
                abort.disarm();
            }
        }

        let caller = R::caller(site);
        let entry = pin!(LISTENERS.entry(key_of(self), Cell::new(None)));
        let (entry, may_park) = (entry.as_ref(), Cell::new(false));
        let listener = Listener { condvar: self, caller: &caller, entry, may_park };
        listener.join();
        // SAFETY: the guard is borrowed until `_relock` has taken the mutex again.
        let mutex = unsafe { MutexGuard::mutex(guard).raw() };
        // SAFETY: the same.
        unsafe { mutex.unlock() };
        let _relock = Relock(mutex, &listener);
        WaitTimeoutResult(!listener.wait(deadline, is_interruptible))
    }
}

/// A thread in a wait. As a `Caller`, it passes its notification on whenever it is about to park.
struct Listener<'a> {
    condvar: &'a Condvar,
    caller: &'a dyn Caller,
    entry: Pin<&'a Entry<'static, Cell<Option<Notice>>>>,
    /// The runtime has given its warning, and need not give another.
    may_park: Cell<bool>,
}

impl Listener<'_> {
    fn join(&self) {
        let place = self.entry.lock();
        place.join();
        self.condvar.has_waiters.store(true, Relaxed);
    }

    /// Says whether it was notified or interrupted.
    fn wait(&self, deadline: &Deadline, is_interruptible: bool) -> bool {
        // Any other may be waiting for work, which is no fault however long it lasts.
        let risk = self.risk().filter(|risk| matches!(risk, Risk::OwnPause | Risk::NoSafepoint));
        let risk = risk.filter(|_| deadline.remaining().is_none());
        let (mut is_notified, bell) = (false, self.entry.bell());
        self.before_parking(&|| (), &mut || {
            self.caller.wait_preemptively(&mut || {
                if !deadline.has_passed() {
                    watch(|| bell.has_rung());
                }
                let mut sleep = || is_notified = self.sleep(risk, deadline);
                match is_interruptible && !bell.has_rung() {
                    true => self.caller.on_interrupt(&|| bell.interrupt(), &mut sleep),
                    false => sleep(),
                }
            });
        });
        is_notified || bell.is_interrupted()
    }

    fn sleep(&self, risk: Option<Risk>, deadline: &Deadline) -> bool {
        let (mut place, vigil) = (self.entry.lock(), Vigil::default());
        let is_cut_short = || deadline.has_passed() || self.entry.bell().is_interrupted();
        while place.own().get().is_none() && !is_cut_short() {
            if risk.is_none() {
                place = place.sleep(deadline);
                continue;
            }
            drop(place.sleep(&vigil.next_look(risk, false)));
            let remedy = "A parked thread cannot send one. Wait somewhere else, or with a timeout.";
            vigil.offer_report(
                self.caller,
                &|risk, f| write!(f, "a notification, {risk}\n  {remedy}"),
                || (),
            );
            place = self.entry.lock();
        }
        place.leave();
        let is_notified = place.own().get().is_some();
        drop(place);
        if self.may_park.get() {
            self.expect_to_park();
        }
        is_notified
    }

    fn expect_to_park(&self) {
        self.may_park.set(true);
        if !self.entry.has_joined() {
            let place = self.entry.lock();
            if let Some(notice) = place.own().take() {
                self.condvar.deliver(&place.queue, notice, 1);
            }
        }
    }
}

impl Caller for Listener<'_> {
    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        self.caller.wait_preemptively(wait);
    }

    fn before_parking(&self, hook: &dyn Fn(), f: &mut dyn FnMut()) {
        let both = || {
            self.expect_to_park();
            hook();
        };
        self.caller.before_parking(&both, f);
    }

    fn risk(&self) -> Option<Risk> {
        self.caller.risk()
    }

    fn report(&self, waited: Duration, what: fmt::Arguments<'_>) -> bool {
        self.caller.report(waited, what)
    }
}

impl Default for Condvar {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condvar").finish_non_exhaustive()
    }
}
