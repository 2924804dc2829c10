//! Which handle is current on the calling OS thread.

use std::ptr::NonNull;

use super::Owner;
use crate::node::{Header, os_thread};

/// The current handle. The result must not outlive the caller's frame.
#[inline]
pub(crate) fn owner<'a>() -> Option<Owner<'a>> {
    // SAFETY: an `Entered` further up this OS thread's stack borrows the handle, or else it is a
    // resident, which lasts until the OS thread exits.
    os_thread::current().map(|node| unsafe { Owner::new(node) })
}

#[inline]
#[track_caller]
pub(crate) fn lent<'a>(did: &str) -> Option<Owner<'a>> {
    let me = owner()?;
    me.expect_safepoint(did);
    Some(me)
}

/// Keeps a handle current.
pub(crate) struct Entered {
    outer: Option<NonNull<Header>>,
}

impl Entered {
    /// The result is dropped before `me` ends, and after any that is made later.
    #[inline]
    #[track_caller]
    pub(crate) fn new(me: Owner<'_>) -> Self {
        let outer = owner();
        if outer.is_some_and(|outer| outer.node() != me.node() && outer.is_cooperative()) {
            panic!(
                "this OS thread is already cooperative through another handle: \
                 use the new one inside that one's `blocking`"
            );
        }
        Self { outer: os_thread::replace_entered(Some(me.node())) }
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        os_thread::replace_entered(self.outer);
    }
}
