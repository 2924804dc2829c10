//! Who makes a request, and the steps that several requests share.

use std::ptr;

use crate::engine::{Core, Locked, Owner, Region, entered};
use crate::node::{Awaited, Flags, Header};
use crate::registry::Registry;

/// Says whether a request has become needless. It is called once at most.
pub(crate) type Condition<'a> = Option<&'a mut dyn FnMut() -> bool>;

/// Who makes a request: an attached thread, or an outsider.
#[derive(Clone, Copy)]
pub(crate) struct Requester<'a> {
    pub(crate) core: &'a Core,
    pub(crate) me: Option<Owner<'a>>,
}

impl<'a> Requester<'a> {
    #[inline]
    pub(super) fn header(self) -> Option<&'a Header> {
        self.me.map(Owner::header)
    }

    /// Runs `f` with an attached requester preemptive.
    #[inline]
    #[track_caller]
    pub(super) fn blocking<R>(self, f: impl FnOnce() -> R) -> R {
        match self.me {
            Some(me) => me.blocking(f),
            None => f(),
        }
    }

    /// Runs `f` with an attached requester preemptive, and unable to be otherwise.
    #[inline]
    pub(super) fn pinned<R>(self, f: impl FnOnce() -> R) -> R {
        self.blocking(|| {
            let _pinned = self.me.map(|me| me.flag(Flags::PINNED));
            f()
        })
    }

    /// Opens the region in which an attached requester has a turn. A held one parks here.
    #[inline]
    #[track_caller]
    pub(super) fn region_for_turn(self) -> Option<Region<'a>> {
        let me = self.me?;
        if me.flags().has_any(Flags::BORROWED.with(Flags::PINNED)) || me.header().is_lent() {
            me.refuse("requested a stop or handshake");
        }
        Some(me.region())
    }

    /// Locks the registry for one who is going to wait, and so must have no turn.
    #[inline]
    #[track_caller]
    pub(super) fn lock_for_turn(self) -> Locked<'a> {
        self.expect_not_in_own_way();
        let registry = self.core.lock();
        if registry.is_callers_turn() {
            drop(registry);
            panic!("requested a stop or handshake inside one's own stop or handshake");
        }
        registry
    }

    /// Panics if the OS thread is known to be cooperative in this world through another handle.
    #[inline]
    #[track_caller]
    pub(super) fn expect_not_in_own_way(self) {
        let is_in_the_way = |current: Owner<'_>| {
            self.me.is_none_or(|me| me.node() != current.node())
                && ptr::eq(current.core(), self.core)
                && current.is_cooperative()
                && !self.core.lock().is_callers_turn()
        };
        assert!(
            !entered::owner().is_some_and(is_in_the_way),
            "a cooperative thread made an outsider's request, which would wait for it: \
             use its own `request`, or `blocking`"
        );
    }

    /// Records what an attached requester waits for. The result is dropped without the lock.
    pub(super) fn awaiting(self, registry: &Registry, awaited: Awaited) -> impl Drop + use<'a> {
        struct Awaiting<'a>(Requester<'a>);
        impl Drop for Awaiting<'_> {
            fn drop(&mut self) {
                self.0.me.inspect(|me| self.0.core.lock().set_awaited(Some(me.header()), None));
            }
        }
        registry.set_awaited(self.header(), Some(awaited));
        Awaiting(self)
    }
}
