//! How the host's code, on a guest's thread, reaches the heap.

use std::ops::Range;

use suspend_point::Stopped;

use super::View;
use crate::runtime::Vm;
use crate::runtime::threads::{Activity, ThreadState, VmThread};

/// The bytes that long work gets through between polls. That takes tens of microseconds, or a few
/// hundred if they are on a huge page that has never been touched.
pub(super) const PIECE: usize = 256 << 10;

/// A cooperative thread. Each of its safepoints takes `&mut self`, and each
/// [`Object`](super::Object) borrows it. Meanwhile `suspend-point` lets the thread pass no other.
pub struct Access<'a> {
    pub me: &'a VmThread,
    thread: &'a mut suspend_point::Mutator<ThreadState>,
}

impl VmThread {
    /// Not a safepoint, unless the thread was preemptive.
    #[inline]
    pub fn access<R>(&self, f: impl FnOnce(&mut Access) -> R) -> R {
        self.thread().run(|thread| f(&mut Access { me: self, thread }))
    }
}

impl<'a> Access<'a> {
    #[inline]
    pub fn vm(&self) -> &'a Vm {
        self.me.vm()
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        View::new(self.vm(), self.thread.proof())
    }

    pub fn poll(&mut self) {
        self.thread.poll();
    }

    /// Runs `f`, which may be slow, in preemptive mode.
    pub fn blocking<R>(&mut self, f: impl FnOnce() -> R) -> R {
        self.thread.blocking(f)
    }

    /// Stops the world for `collect`, unless that has become needless by the time that it may.
    pub(super) fn stop_to_collect<R>(
        &mut self,
        cause: &'static str,
        is_needless: impl FnOnce() -> bool,
        collect: impl FnOnce(&mut Stopped<ThreadState>) -> R,
    ) -> Option<R> {
        let request = self.thread.request().label(cause).unless(is_needless);
        let me = self.me;
        let work = |it: &mut Stopped<_>| me.vm().witnessed(Some(me), it, collect);
        me.doing(Activity::Collecting, || request.stop(work).ok())
    }

    /// Gives `work` each piece of `0..count` in order, and polls between them. The items have `size`
    /// bytes each.
    pub fn in_pieces<E>(
        &mut self,
        count: usize,
        size: usize,
        mut work: impl FnMut(View, Range<usize>) -> Result<(), E>,
    ) -> Result<(), E> {
        let step = if self.vm().options.unbounded_work { count.max(1) } else { PIECE / size };
        (0..count).step_by(step).try_for_each(|start| {
            if start > 0 {
                self.poll();
            }
            work(self.view(), start..count.min(start + step))
        })
    }
}
