//! Putting a thread's native stacks on show while it yields.

use std::ops::Range;
use std::ptr::NonNull;

use super::Owner;
use crate::node::stack::{self, Declared};
use crate::node::{Flags, Mode, NativeStack};
use crate::sync::{Link, abort_on_panic, finally};

impl Owner<'_> {
    /// Runs `f`, in which the thread may yield, with its callers' frames on show to stops.
    #[inline]
    pub(crate) fn with_stack_saved<R>(self, f: impl FnOnce() -> R) -> R {
        let is_wanted = self.flags().only(Flags::HOOKED.with(Flags::PREEMPTIVE)) == Flags::HOOKED
            && self.core().settings.saves_stacks
            && !self.header().is_lent();
        if is_wanted { self.save_stack(f) } else { f() }
    }

    /// Runs `f` with the stack on show. The thread is cooperative.
    #[inline(never)]
    fn save_stack<R>(self, f: impl FnOnce() -> R) -> R {
        #[inline(never)]
        fn deeper<R>(f: impl FnOnce() -> R) -> R {
            f()
        }
        let mut stack = NativeStack::unsaved(&self.local().stacks);
        stack.save();
        let link = NonNull::from(&stack).cast();
        // SAFETY: the link starts it, and it is taken off show before it ends.
        unsafe { self.local().shown.push(link) };
        let _hide = finally(|| {
            // The thread is cooperative, so that no stop is reading, unless it was left otherwise.
            let mode = abort_on_panic(|| self.switch(Mode::Cooperative));
            // SAFETY: it is listed. Fibers come here in any order.
            unsafe { self.local().shown.remove(link.as_ref()) };
            self.switch(mode);
        });
        deeper(f)
    }

    /// Runs `f`, in which the thread may yield on the stack that has these bounds.
    pub(crate) fn on_stack<R>(self, bounds: Range<usize>, f: impl FnOnce() -> R) -> R {
        if !self.core().settings.saves_stacks {
            return f();
        }
        let declared = Declared { link: Link::default(), bounds };
        // SAFETY: the link starts it, and it is taken off the list before it ends.
        unsafe { self.local().stacks.push(NonNull::from(&declared).cast()) };
        // SAFETY: it is listed.
        let _undeclare = finally(|| unsafe { self.local().stacks.remove(&declared.link) });
        if stack::is_on(&declared.bounds) { f() } else { self.with_stack_saved(f) }
    }
}
