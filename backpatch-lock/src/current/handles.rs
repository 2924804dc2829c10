//! A `BackpatchLock`'s view of a `suspend-point` world.

use std::num::NonZeroU64;

use suspend_point::{Thread, World, current};

use crate::backpatch::{RuntimeThread, ThreadId};

/// Keeps the thread's number, so that a holder can be compared with `thread.id().into()`.
#[cfg_attr(docsrs, doc(cfg(feature = "suspend-point")))]
impl From<suspend_point::ThreadId> for ThreadId {
    #[inline]
    fn from(id: suspend_point::ThreadId) -> Self {
        Self::new(id.get().get())
    }
}

fn attached(holder: ThreadId) -> Option<suspend_point::ThreadId> {
    holder.number().and_then(NonZeroU64::new).map(suspend_point::ThreadId::new)
}

/// An attached thread, in either mode.
///
/// A holder is suspended if it [is stalled](Thread::is_stalled). A stop by another thread does not
/// count, since it will end without the caller's help. Nor does an owned stop token, which
/// belongs to no thread: whoever has one passes the [`World`].
///
/// An acquire is a safepoint, so do not make one inside [`Thread::with_state`]: it panics if it has
/// to wait.
#[cfg_attr(docsrs, doc(cfg(feature = "suspend-point")))]
impl<T> RuntimeThread for Thread<T> {
    #[inline]
    fn id(&self) -> ThreadId {
        Thread::id(self).into()
    }

    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        self.blocking(wait);
    }

    #[inline]
    fn pulse_if_debugger_pending(&self) {
        drop(self.no_suspend());
    }

    #[inline]
    fn enter_no_suspend(&self) {
        Thread::enter_no_suspend(self);
    }

    #[inline]
    fn leave_no_suspend(&self) {
        Thread::leave_no_suspend(self);
    }

    fn is_holder_suspended(&self, holder: ThreadId) -> bool {
        attached(holder).is_some_and(|id| self.is_stalled(id))
    }

    fn before_parking(&self, hook: &dyn Fn(), f: &mut dyn FnMut()) {
        Thread::before_parking(self, hook, f);
    }

    fn may_keep_others_parked(&self) -> bool {
        current::pause().is_some()
    }
}

/// A thread outside the world: the debugger's own, or a collector that has an owned stop token.
///
/// Nothing parks such a thread, and nothing waits for it. A cooperative thread must pass its
/// [`Thread`] instead, or its wait would hold up every stop.
///
/// A holder is suspended if it [is stalled](World::is_stalled): by the debugger, by the caller's
/// own stop, or by an owned stop token, whoever has it. Any other stop is waited out.
#[cfg_attr(docsrs, doc(cfg(feature = "suspend-point")))]
impl<T> RuntimeThread for World<T> {
    #[inline]
    fn id(&self) -> ThreadId {
        ThreadId::unattached()
    }

    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        wait();
    }

    #[inline]
    fn pulse_if_debugger_pending(&self) {}

    #[inline]
    fn enter_no_suspend(&self) {}

    #[inline]
    fn leave_no_suspend(&self) {}

    fn is_holder_suspended(&self, holder: ThreadId) -> bool {
        attached(holder).is_some_and(|id| self.is_stalled(id))
    }

    fn before_parking(&self, _hook: &dyn Fn(), f: &mut dyn FnMut()) {
        f();
    }

    fn may_keep_others_parked(&self) -> bool {
        current::pause().is_some()
    }
}
