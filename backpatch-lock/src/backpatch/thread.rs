//! What the lock asks of a runtime, and how it names threads.

use std::fmt;
use std::num::NonZero;
use std::time::Duration;

use crate::sync::{Wide, os_thread};
use crate::waiting::{Caller, Risk, Site, print_report};

/// The calling thread, as its runtime knows it. This is all the lock sees of a runtime.
///
/// The `suspend-point` feature implements it for that crate. The `own_runtime` example implements
/// it for a suspension scheme made of one mutex and one condition variable.
///
/// The trait is safe to implement: a mistake can cause a hang or a wrong error, but the lock
/// never lets two threads in.
pub trait RuntimeThread {
    /// Names this thread. It is called on every acquire, so it should be cheap.
    ///
    /// A runtime's threads must have different ids, and each must keep to one id while it holds the
    /// lock. That is how the runtime is asked about a holder.
    fn id(&self) -> ThreadId;

    /// Calls `wait` once, in preemptive mode, then restores the previous mode.
    ///
    /// `wait` sleeps and touches no managed data, so the thread must count as stopped meanwhile.
    /// Restoring the mode may park the thread. It does not hold the awaited lock at that point.
    fn wait_preemptively(&self, wait: &mut dyn FnMut());

    /// Parks while a debugger suspension is pending or complete, whatever the thread's mode.
    /// An ordinary poll will not do if it lets a preemptive thread pass.
    ///
    /// Only [`Policy::PollFirst`](crate::Policy::PollFirst) calls it. It must not park a thread
    /// that is released for an evaluation, has stopped the world, or is in a no-suspend region.
    fn pulse_if_debugger_pending(&self);

    /// Enters a no-suspend region: no debugger suspension completes until the thread has left it.
    ///
    /// Regions nest, and must not defer a stop. Entering parks in the same cases as
    /// [`pulse_if_debugger_pending`](Self::pulse_if_debugger_pending), with the test and the entry
    /// as one atomic step. Only [`Policy::NoSuspend`](crate::Policy::NoSuspend) calls it.
    ///
    /// A runtime that has no such regions uses [`Policy::PollFirst`](crate::Policy::PollFirst), and
    /// should panic here: an empty body would leave a lock with the default policy unprotected.
    fn enter_no_suspend(&self);

    /// Leaves a no-suspend region. It is called once for each entry, on unwinding too, and always
    /// after the lock is released.
    fn leave_no_suspend(&self);

    /// Whether `holder`, which is another thread, cannot go on until a debugger suspension or the
    /// caller's own stop ends. Someone else's stop need not count, since it ends by itself.
    ///
    /// When the answer is `true`, whatever `holder` did before it parked must be visible to the
    /// caller. A mutex gives that, as does a release store read by an acquire load.
    fn is_holder_suspended(&self, holder: ThreadId) -> bool;

    /// Calls `f` once, and calls `hook` at some time before the thread parks in it.
    ///
    /// The hook makes a waiter pass its wake-up on. It is brief, and harmless if the thread does not
    /// park after all. The default calls it every time, which wakes more threads than is needed.
    fn before_parking(&self, hook: &dyn Fn(), f: &mut dyn FnMut()) {
        hook();
        f();
    }

    /// Whether other threads may stay parked until this one has finished, so that it should not
    /// stand back for a waiter.
    ///
    /// The default is `false`, which can cost such a thread a few milliseconds behind a parked
    /// waiter. `lock_unless_holder_suspended` never stands back. With `true`, a wait that has no
    /// timeout says so on standard error after 5 s.
    fn may_keep_others_parked(&self) -> bool {
        false
    }

    // This crate's own runtime has more to say than the methods above. No other crate can name these types.

    #[doc(hidden)]
    #[inline]
    fn as_holder(&self) -> Holder {
        Holder { id: self.id(), runtime: 0 }
    }

    /// Leaves the region that was entered when [`Self::as_holder`] gave `holder`.
    #[doc(hidden)]
    #[inline]
    fn leave_no_suspend_as(&self, _holder: Holder) {
        self.leave_no_suspend();
    }

    #[doc(hidden)]
    fn with_suitor(&self, site: Site, f: &mut dyn FnMut(&dyn Suitor)) {
        f(&Plain(self, site));
    }
}

/// A thread, among those of all runtimes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Holder {
    pub(crate) id: ThreadId,
    /// Tells apart the runtimes that can say which they are. It is zero for any other.
    pub(crate) runtime: usize,
}

/// A thread that waits for a `BackpatchLock`.
pub trait Suitor: Caller {
    /// As [`RuntimeThread::is_holder_suspended`].
    fn is_suspended(&self, holder: Holder) -> bool;

    /// Whether it has to wait without passing a safepoint.
    fn is_without_safepoint(&self) -> bool {
        false
    }

    /// Whether `holder` cannot go on until this thread has passed a safepoint.
    fn holds_up(&self, _holder: Holder) -> bool {
        false
    }
}

/// A thread of a runtime that has only the documented methods.
struct Plain<'a, R: ?Sized>(&'a R, Site);

impl<R: RuntimeThread + ?Sized> Caller for Plain<'_, R> {
    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        self.0.wait_preemptively(wait);
    }

    fn before_parking(&self, hook: &dyn Fn(), f: &mut dyn FnMut()) {
        self.0.before_parking(hook, f);
    }

    fn risk(&self) -> Option<Risk> {
        self.0.may_keep_others_parked().then_some(Risk::Stop)
    }

    fn report(&self, waited: Duration, what: fmt::Arguments<'_>) -> bool {
        print_report(waited, self.1, what)
    }
}

impl<R: RuntimeThread + ?Sized> Suitor for Plain<'_, R> {
    fn is_suspended(&self, holder: Holder) -> bool {
        self.0.is_holder_suspended(holder.id)
    }
}

/// Stands for any thread that no runtime can stop or suspend. With the `suspend-point` feature, a
/// thread that has a current handle is treated as that handle all the same.
///
/// Otherwise it knows no runtime, so it takes every holder to be running. A debugger's own thread that must
/// not wait for a suspended holder needs a [`RuntimeThread`] that can answer
/// [`is_holder_suspended`](RuntimeThread::is_holder_suspended), with [`ThreadId::unattached`] as its
/// id. With the `suspend-point` feature, the `World` is one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unattached;

#[cfg(not(feature = "suspend-point"))]
impl RuntimeThread for Unattached {
    #[inline]
    fn id(&self) -> ThreadId {
        ThreadId::unattached()
    }

    #[inline]
    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        wait();
    }

    #[inline]
    fn pulse_if_debugger_pending(&self) {}

    #[inline]
    fn enter_no_suspend(&self) {}

    #[inline]
    fn leave_no_suspend(&self) {}

    #[inline]
    fn is_holder_suspended(&self, _holder: ThreadId) -> bool {
        false
    }

    fn before_parking(&self, _hook: &dyn Fn(), f: &mut dyn FnMut()) {
        f();
    }
}

/// Names the holder of a lock: either a number chosen by the runtime, or an unattached thread.
// The number lies above `TAG_BITS`. Bit 0 is left clear for the lock word's use.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ThreadId(NonZero<Wide>);

const TAG_BITS: u32 = 3;
const ATTACHED: NonZero<Wide> = NonZero::new(0b010).unwrap();
const UNATTACHED: NonZero<Wide> = NonZero::new(0b100).unwrap();

impl ThreadId {
    /// The id of the thread that its runtime calls `number`.
    ///
    /// # Panics
    ///
    /// If `number` is 2<sup>61</sup> or more, or 2<sup>29</sup> on a target with no 64-bit atomics.
    #[inline]
    #[track_caller]
    pub fn new(number: u64) -> Self {
        const BITS: u32 = Wide::BITS - TAG_BITS;
        assert!(
            number >> BITS == 0,
            "a thread's number must be less than 2^{BITS}: count threads, and do not use a hash or an address"
        );
        let bits: Wide = (number << TAG_BITS) as _;
        Self(ATTACHED | bits)
    }

    /// An id for the calling OS thread. It differs from that of every other live thread, and from
    /// every id made by [`new`](Self::new).
    #[inline]
    pub fn unattached() -> Self {
        Self(UNATTACHED | (os_thread::own() as Wide) << TAG_BITS)
    }

    /// The number given to [`new`](Self::new), or `None` for an unattached thread.
    #[inline]
    pub fn number(self) -> Option<u64> {
        (self.to_bits() & ATTACHED.get() != 0).then_some((self.to_bits() >> TAG_BITS) as _)
    }

    /// Nonzero and even.
    #[inline]
    pub(crate) fn to_bits(self) -> Wide {
        self.0.get()
    }

    #[inline]
    pub(crate) fn from_bits(bits: Wide) -> Option<Self> {
        NonZero::new(bits).map(Self)
    }
}

impl fmt::Display for ThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number() {
            Some(number) => write!(f, "thread {number}"),
            None => write!(f, "unattached thread {}", self.to_bits() >> TAG_BITS),
        }
    }
}

impl fmt::Debug for ThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ThreadId({self})")
    }
}
