//! Interrupting every thread, and listening for an interrupt.

use std::ptr::NonNull;

use super::{Core, Owner, entered};
use crate::node::{Listener, Remote, expect_interrupts};
use crate::sync::{Link, barrier, finally};

impl Core {
    #[track_caller]
    pub(crate) fn interrupt_all(&self, bits: u32) {
        expect_interrupts(bits);
        self.directory.for_each(|thread| {
            thread.interrupt_among_all(bits);
            thread.rouse(bits);
            // Pairs with `pass_on_interrupts`: we see this thread's child, or it sees our bits.
            barrier::fence_after_update();
        });
    }

    /// Gives a thread that the caller has just listed what was sent to all, and the caller has yet to take.
    #[inline]
    pub(super) fn pass_on_interrupts(&self, child: &Remote) {
        if let Some(parent) = entered::peek_in(self) {
            barrier::fence();
            let bits = parent.remote().interrupts_for_all();
            if bits != 0 {
                child.interrupt_among_all(bits);
                child.leave_word();
            }
        }
    }
}

impl Owner<'_> {
    /// Runs `f`, and has `hook` called if an interrupt comes meanwhile, or has come unheard.
    pub(crate) fn on_interrupt<R>(self, hook: &(dyn Fn() + Sync), f: impl FnOnce() -> R) -> R {
        let listener = Listener { link: Link::default(), hook };
        let link = NonNull::from(&listener).cast();
        // SAFETY: it is not moved, and is taken off the list before it ends.
        unsafe { self.header().alarm.update(|all| all.push(link), || self.is_interrupted()) };
        // SAFETY: it is listed. Fibers come here in any order.
        let _unlist = finally(|| unsafe {
            self.header().alarm.update(|all| all.remove(&listener.link), || self.is_interrupted());
        });
        f()
    }

    fn is_interrupted(self) -> bool {
        self.record().interrupts() != 0
    }
}
