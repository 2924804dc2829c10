//! Which handle is current on the calling OS thread.
//!
//! Each OS thread lists the handles that are entered on it, and the last is the current one. Scopes
//! usually nest, but stackful fibers leave theirs in any order, and switch without a word. So a handle
//! that another has covered is flagged, and becomes current again when it next becomes cooperative.

use std::ptr::NonNull;

use super::Owner;
use crate::node::os_thread::with_entered;
use crate::node::{Flags, Header, OsThread};
use crate::sync::{Link, abort_with};

/// The current handle, for a caller that runs none of the embedder's code while it has the result.
#[inline]
pub(crate) fn peek<'a>() -> Option<Owner<'a>> {
    with_entered(|entered| entered.last()).map(owner_at)
}

#[inline]
fn owner_at<'a>(link: NonNull<Link>) -> Owner<'a> {
    // SAFETY: a handle is listed only while a scope on this OS thread borrows it.
    unsafe { Owner::new(Header::of_entered_link(link)) }
}

/// Runs `f` on the current handle, whose last scope cannot end meanwhile.
#[inline]
pub(crate) fn with<R>(f: impl FnOnce(Option<Owner<'_>>) -> R) -> R {
    let me = peek();
    let _borrow = me.map(Borrow::new);
    f(me)
}

/// A use of the current handle, which has no borrow of its own.
pub(crate) struct Borrow<'a>(pub(crate) Owner<'a>);

impl<'a> Borrow<'a> {
    #[inline]
    pub(crate) fn new(me: Owner<'a>) -> Self {
        me.local().borrowers.set(me.local().borrowers.get() + 1);
        Self(me)
    }
}

impl Drop for Borrow<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.local().borrowers.set(self.0.local().borrowers.get() - 1);
    }
}

/// A scope, which keeps a handle entered.
pub(crate) struct Entered<'a> {
    me: Owner<'a>,
    /// Whether the handle was entered already, under another.
    was_covered: bool,
}

impl<'a> Entered<'a> {
    /// Makes `me` current. The result must not be leaked.
    #[inline]
    #[track_caller]
    pub(crate) fn new(me: Owner<'a>) -> Self {
        if peek().is_some_and(|outer| outer.node() != me.node() && outer.is_cooperative()) {
            panic!(
                "this OS thread is already cooperative through another handle: \
                 use the new one inside that one's `blocking`"
            );
        }
        Self::regardless(me)
    }

    /// The same, even if the current handle is cooperative.
    #[inline]
    pub(crate) fn regardless(me: Owner<'a>) -> Self {
        let is_listed = me.local().scopes.get() > 0;
        let outer = peek();
        if !is_listed {
            me.header().os_thread.set(Some(OsThread::own()));
            // SAFETY: it is not listed, and the last scope takes it off before the handle can go.
            with_entered(|entered| unsafe { entered.push(me.link()) });
        }
        me.local().scopes.set(me.local().scopes.get() + 1);
        let outer = outer.filter(|outer| outer.node() != me.node());
        if let Some(outer) = outer {
            cover(outer, me);
        }
        Self { me, was_covered: is_listed && outer.is_some() }
    }
}

impl Drop for Entered<'_> {
    #[inline]
    fn drop(&mut self) {
        let (me, local) = (self.me, self.me.local());
        local.scopes.set(local.scopes.get() - 1);
        if local.scopes.get() > 0 {
            if self.was_covered {
                step_back(me);
            }
            return;
        }
        if local.borrowers.get() > 0 {
            abort_with(
                "a handle stopped being current while a suspended fiber was still using it as the \
                 current one: finish or drop that fiber first, or give it a handle of its own",
            );
        }
        me.header().os_thread.set(None);
        // SAFETY: it had a scope, so it is listed.
        with_entered(|entered| unsafe { entered.remove(me.link().as_ref()) });
        if let Some(current) = peek() {
            uncover(me);
            uncover(current);
        }
    }
}

/// Makes a listed handle current.
#[cold]
pub(super) fn raise(me: Owner<'_>) {
    match peek().filter(|outer| outer.node() != me.node() && me.local().scopes.get() > 0) {
        Some(outer) => cover(outer, me),
        None => uncover(me),
    }
}

/// Puts one listed handle over the one that has been current.
#[inline(never)]
fn cover(outer: Owner<'_>, me: Owner<'_>) {
    outer.local().update(|flags| flags.with(Flags::COVERED));
    uncover(me);
    // SAFETY: it is listed.
    with_entered(|entered| unsafe {
        entered.remove(me.link().as_ref());
        entered.push(me.link());
    });
}

#[inline]
fn uncover(me: Owner<'_>) {
    me.local().update(|flags| flags.without(Flags::COVERED));
}

/// Undoes a [`cover`] by a handle that stays entered, unless it has stayed cooperative.
#[cold]
fn step_back(me: Owner<'_>) {
    let outer = with_entered(|entered| entered.iter_back().nth(1)).map(owner_at);
    if !me.is_cooperative() && !me.flags().has_any(Flags::COVERED) {
        outer.inspect(|&outer| cover(me, outer));
    }
}

impl Owner<'_> {
    #[inline]
    fn link(self) -> NonNull<Link> {
        Header::entered_link(self.node())
    }
}
