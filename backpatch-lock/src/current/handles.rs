//! A `BackpatchLock`'s view of a `suspend-point` world.

use std::fmt;
use std::num::NonZeroU64;
use std::panic::Location;
use std::time::Duration;

use suspend_point::current::{self, Handle};
use suspend_point::{Thread, World};

use super::runtime::{Current, CurrentThread};
use crate::backpatch::{Holder, RuntimeThread, Suitor, ThreadId, Unattached};
use crate::generic::Runtime;
use crate::waiting::{Caller, Risk, Site};

/// Keeps the thread's number, so that a holder can be compared with `thread.id().into()`.
#[cfg_attr(docsrs, doc(cfg(feature = "suspend-point")))]
impl From<suspend_point::ThreadId> for ThreadId {
    #[inline]
    fn from(id: suspend_point::ThreadId) -> Self {
        Self::new(id.get().get())
    }
}

#[inline]
fn attached(id: ThreadId) -> Option<suspend_point::ThreadId> {
    id.number().and_then(NonZeroU64::new).map(suspend_point::ThreadId::new)
}

#[inline]
fn holder_of(handle: Handle<'_>) -> Holder {
    let (runtime, id) = handle.key();
    Holder { id: id.into(), runtime }
}

/// The id that `holder` has in the world with this key. One that does not say whose it is may be anyone's.
fn id_in(world: usize, holder: Holder) -> Option<suspend_point::ThreadId> {
    attached(holder.id).filter(|_| [0, world].contains(&holder.runtime))
}

/// An attached thread, in either mode.
///
/// A holder is suspended if it is of the same world, and [is stalled](Handle::is_stalled). A stop by
/// another thread does not count, since it will end without the caller's help. Nor does an owned stop
/// token, which belongs to no thread: whoever has one passes the [`World`].
#[cfg_attr(docsrs, doc(cfg(feature = "suspend-point")))]
impl<T> RuntimeThread for Thread<T> {
    #[inline]
    fn id(&self) -> ThreadId {
        Thread::id(self).into()
    }

    #[track_caller]
    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        Current(Location::caller()).wait_as(Some(self.into()), wait);
    }

    #[inline]
    #[track_caller]
    fn pulse_if_debugger_pending(&self) {
        drop(self.no_suspend());
    }

    #[inline]
    #[track_caller]
    fn enter_no_suspend(&self) {
        Thread::enter_no_suspend(self);
    }

    #[inline]
    fn leave_no_suspend(&self) {
        Thread::leave_no_suspend(self);
    }

    fn is_holder_suspended(&self, holder: ThreadId) -> bool {
        attached(holder).is_some_and(|id| Handle::from(self).is_stalled(id))
    }

    fn before_parking(&self, hook: &dyn Fn(), f: &mut dyn FnMut()) {
        Thread::before_parking(self, hook, f);
    }

    fn may_keep_others_parked(&self) -> bool {
        CurrentThread::may_keep_others_parked()
    }

    #[inline]
    fn as_holder(&self) -> Holder {
        Holder { id: Thread::id(self).into(), runtime: current::world_key(self.world()) }
    }

    fn with_suitor(&self, site: Site, f: &mut dyn FnMut(&dyn Suitor)) {
        let is_current = current::with_handle(|it| it.map(holder_of)) == Some(self.as_holder());
        let thread = (!is_current).then_some(self);
        f(&Waiting { current: Current(site), thread, world: None });
    }
}

/// The methods of something that is passed in place of a handle, and so stands for the current one.
macro_rules! stand_for_current {
    () => {
        #[inline]
        fn id(&self) -> ThreadId {
            self.as_holder().id
        }

        #[track_caller]
        fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
            CurrentThread::wait_preemptively(wait);
        }

        #[inline(always)]
        fn pulse_if_debugger_pending(&self) {
            self.enter_no_suspend();
            self.leave_no_suspend();
        }

        #[inline(always)]
        fn enter_no_suspend(&self) {
            current::with_handle(|handle| handle.map(Handle::enter_no_suspend));
        }

        #[inline]
        fn leave_no_suspend(&self) {
            current::with_handle(|handle| handle.map(Handle::key)).map(current::leave_no_suspend);
        }

        fn before_parking(&self, hook: &dyn Fn(), f: &mut dyn FnMut()) {
            current::before_parking(hook, f);
        }

        fn may_keep_others_parked(&self) -> bool {
            CurrentThread::may_keep_others_parked()
        }

        #[inline(always)]
        fn as_holder(&self) -> Holder {
            let holder = current::with_handle(|handle| handle.map(holder_of));
            holder.unwrap_or_else(|| Holder { id: ThreadId::unattached(), runtime: 0 })
        }

        #[inline(always)]
        fn leave_no_suspend_as(&self, holder: Holder) {
            if let Some(id) = attached(holder.id) {
                current::leave_no_suspend((holder.runtime, id));
            }
        }
    };
}

/// A thread outside the world: the debugger's own, or a collector that has an owned stop token.
///
/// A thread that has a [current] handle is treated as that handle, no-suspend region included. Its
/// guard can end that region only while the handle is still entered.
///
/// A holder is suspended if it [is stalled](World::is_stalled): by the debugger, by the caller's
/// own stop, or by an owned stop token, whoever has it. Any other stop is waited out.
#[cfg_attr(docsrs, doc(cfg(feature = "suspend-point")))]
impl<T> RuntimeThread for World<T> {
    stand_for_current!();

    fn is_holder_suspended(&self, holder: ThreadId) -> bool {
        attached(holder).is_some_and(|id| self.is_stalled(id))
    }

    fn with_suitor(&self, site: Site, f: &mut dyn FnMut(&dyn Suitor)) {
        f(&Waiting { current: Current(site), thread: None, world: Some(self) });
    }
}

impl RuntimeThread for Unattached {
    stand_for_current!();

    fn is_holder_suspended(&self, holder: ThreadId) -> bool {
        current::with_handle(|me| {
            me.zip(attached(holder)).is_some_and(|(me, id)| me.is_stalled(id))
        })
    }

    fn with_suitor(&self, site: Site, f: &mut dyn FnMut(&dyn Suitor)) {
        f(&Waiting::<()> { current: Current(site), thread: None, world: None });
    }
}

/// A waiter is always its current handle, if it has one, as well as whatever it has passed.
struct Waiting<'a, T> {
    current: Current,
    /// Not the current one.
    thread: Option<&'a Thread<T>>,
    world: Option<&'a World<T>>,
}

impl<T> Waiting<'_, T> {
    fn any_handle(&self, test: impl Fn(Handle<'_>) -> bool) -> bool {
        self.thread.is_some_and(|it| test(it.into()))
            || current::with_handle(|it| it.is_some_and(test))
    }
}

impl<T> Caller for Waiting<'_, T> {
    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        let thread = self.thread.map(Handle::from);
        self.current.wait_preemptively(&mut || self.current.wait_as(thread, wait));
    }

    fn before_parking(&self, hook: &dyn Fn(), f: &mut dyn FnMut()) {
        match self.thread {
            Some(thread) => thread.before_parking(hook, || self.current.before_parking(hook, f)),
            None => self.current.before_parking(hook, f),
        }
    }

    fn risk(&self) -> Option<Risk> {
        self.current.risk().or(self.is_without_safepoint().then_some(Risk::NoSafepoint))
    }

    fn report(&self, waited: Duration, what: fmt::Arguments<'_>) -> bool {
        self.current.report(waited, what)
    }
}

impl<T> Suitor for Waiting<'_, T> {
    fn is_suspended(&self, holder: Holder) -> bool {
        let in_world =
            |it| id_in(current::world_key(it), holder).is_some_and(|id| it.is_stalled(id));
        self.world.is_some_and(in_world)
            || self.any_handle(|me| id_in(me.key().0, holder).is_some_and(|id| me.is_stalled(id)))
    }

    fn is_without_safepoint(&self) -> bool {
        self.any_handle(|me| !me.may_pass_safepoint())
    }

    fn holds_up(&self, holder: Holder) -> bool {
        self.any_handle(|me| {
            !me.may_pass_safepoint() && id_in(me.key().0, holder).is_some_and(|id| me.holds_up(id))
        })
    }
}
