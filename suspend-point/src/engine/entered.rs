//! Which handle is current on the calling OS thread.
//!
//! Each OS thread lists the handles that are entered on it, and the last is the current one. Scopes
//! usually nest, but stackful fibers leave theirs in any order, and switch without a word. So a handle
//! that another has covered is flagged, and becomes current again when it next becomes cooperative.

use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use super::{Core, Owner};
use crate::node::os_thread::with_entered;
use crate::node::{Flags, Header, OsThread, Uses};
use crate::sync::{Link, List, abort_with};

/// The current handle, for a caller that runs none of the embedder's code while it has the result.
#[inline]
pub(crate) fn peek<'a>() -> Option<Owner<'a>> {
    with_entered(|entered| entered.last()).map(owner_at)
}

/// The same, if it is of that world.
#[inline]
pub(crate) fn peek_in<'a>(core: &Core) -> Option<Owner<'a>> {
    peek().filter(|me| ptr::eq(me.core(), core))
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
        me.local().add_use(Uses::ONE_BORROWER);
        Self(me)
    }
}

impl Drop for Borrow<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.local().end_use(Uses::ONE_BORROWER);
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
    #[inline(always)]
    #[track_caller]
    pub(crate) fn new(me: Owner<'a>) -> Self {
        let was_covered = match peek() {
            None => {
                list(me);
                false
            }
            Some(outer) if outer.node() == me.node() => {
                me.local().add_use(Uses::ONE_SCOPE);
                false
            }
            Some(outer) => Self::check_over(outer, me),
        };
        Self { me, was_covered }
    }

    /// The same, even if the current handle is cooperative.
    #[inline]
    pub(crate) fn regardless(me: Owner<'a>) -> Self {
        let (outer, is_listed) =
            (peek().filter(|outer| outer.node() != me.node()), me.local().uses.get().scopes() > 0);
        match is_listed {
            true => me.local().add_use(Uses::ONE_SCOPE),
            false => list(me),
        }
        match outer {
            Some(outer) if is_listed => cover(outer, me),
            Some(outer) => outer.local().update(|flags| flags.with(Flags::COVERED)),
            None => {}
        }
        Self { me, was_covered: is_listed && outer.is_some() }
    }

    #[inline]
    #[track_caller]
    fn check_over(outer: Owner<'_>, me: Owner<'_>) -> bool {
        assert!(
            !outer.is_cooperative(),
            "this OS thread is already cooperative through another handle: \
             use the new one inside that one's `blocking`"
        );
        ManuallyDrop::new(Entered::regardless(me)).was_covered
    }

    #[inline]
    fn end_among_others(me: Owner<'_>) {
        let local = me.local();
        if local.uses.get().is_borrowed() {
            abort_with(
                "a handle stopped being current while a suspended fiber was still using it as the \
                 current one: finish or drop that fiber first, or give it a handle of its own",
            );
        }
        // SAFETY: it has a scope, so it is listed.
        with_entered(|entered| unsafe { entered.remove(me.link().as_ref()) });
        end_last_scope(me);
        uncover(me);
        peek().into_iter().for_each(uncover);
    }
}

/// Opens a handle's first scope.
#[inline(always)]
fn list(me: Owner<'_>) {
    me.local().uses.set(Uses::ONE_SCOPE);
    // SAFETY: it is not listed, and its last scope takes it off before the handle can go.
    with_entered(|entered| unsafe { entered.push(me.link()) });
    me.header().os_thread.set(Some(OsThread::own()));
}

#[inline(always)]
fn end_last_scope(me: Owner<'_>) {
    me.local().uses.set(Uses::default());
    me.header().os_thread.set(None);
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let (me, local) = (self.me, self.me.local());
        // SAFETY: the link is in the handle's node.
        let is_alone = unsafe { me.link().as_ref() }.is_alone();
        if !(is_alone && local.uses.get() == Uses::ONE_SCOPE) {
            if local.uses.get().scopes() == 1 {
                return Self::end_among_others(me);
            }
            local.end_use(Uses::ONE_SCOPE);
            if self.was_covered {
                step_back(me);
            }
            return;
        }
        with_entered(List::forget);
        end_last_scope(me);
    }
}

/// Makes a listed handle current.
#[cold]
pub(super) fn raise(me: Owner<'_>) {
    match peek().filter(|outer| outer.node() != me.node() && me.local().uses.get().scopes() > 0) {
        Some(outer) => cover(outer, me),
        None => uncover(me),
    }
}

/// Puts one listed handle over the one that has been current.
#[cold]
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
    if me.flags().has_any(Flags::COVERED) {
        me.local().update(|flags| flags.without(Flags::COVERED));
    }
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
