//! Who makes a request, and the steps that several requests share.

use std::ptr;

use crate::engine::{Core, Owner, Region, entered};
use crate::node::{Awaited, Flags, Header, Site, os_thread};
use crate::registry::Registry;
use crate::sync::finally;

/// Says whether a request has become needless. It is called once at most.
pub(crate) type Condition<'a> = Option<&'a mut dyn FnMut() -> bool>;

/// Who makes a request: an attached thread, or an outsider.
#[derive(Clone, Copy)]
pub(crate) struct Requester<'a> {
    pub(crate) core: &'a Core,
    pub(crate) me: Option<Owner<'a>>,
    pub(crate) site: Site,
}

impl<'a> Requester<'a> {
    #[inline]
    pub(super) fn header(self) -> Option<&'a Header> {
        self.me.map(Owner::header)
    }

    /// Runs `f` with an attached requester preemptive.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn blocking<R>(self, f: impl FnOnce() -> R) -> R {
        match self.me {
            Some(me) => me.blocking(self.site, f),
            None => f(),
        }
    }

    /// Runs `f` with an attached requester preemptive, and unable to be otherwise.
    #[inline(always)]
    pub(super) fn pinned<R>(self, f: impl FnOnce() -> R) -> R {
        let Some(me) = self.me else { return f() };
        me.blocking(self.site, || {
            let _pinned = me.flag(Flags::PINNED);
            f()
        })
    }

    /// Opens the region in which an attached requester has a turn. A held thread parks here.
    #[inline]
    pub(super) fn region_for_turn(self) -> Option<Region<'a>> {
        self.me.map(|me| me.region_for_turn(self.site))
    }

    /// Records what an attached requester waits for. The result is dropped without the lock.
    pub(super) fn awaiting(self, registry: &Registry, awaited: Awaited) -> impl Drop + use<'a> {
        registry.set_awaited(self.header(), Some(awaited));
        finally(move || {
            _ = self.me.inspect(|me| self.core.lock().set_awaited(Some(me.header()), None))
        })
    }
}

/// Checks for misuse. They come before a request, where a panic can give its caller's line.
impl Requester<'_> {
    /// Panics unless the requester may wait for other threads.
    #[inline]
    #[track_caller]
    pub(crate) fn expect_to_wait(self) {
        if let Some(me) = self.me.filter(|me| {
            me.flags().has_any(Flags::BORROWED.with(Flags::LOST).with(Flags::ESCORTED))
        }) {
            me.refuse("made a request");
        }
        if let Some(current) =
            entered::peek().filter(|it| self.me.is_none_or(|me| me.node() != it.node()))
        {
            self.expect_not_in_own_way(current);
        }
    }

    /// The same for a request that takes a turn, or waits for a thread that may take one.
    #[inline]
    #[track_caller]
    pub(crate) fn expect_to_queue(self) {
        if let Some(me) =
            self.me.filter(|me| me.flags().has_any(Flags::PINNED) || me.header().is_lent())
        {
            me.refuse("requested a stop, a handshake or `run_on`");
        }
        assert!(
            !self.has_turn(),
            "requested a stop, a handshake or `run_on` inside one's own stop or handshake: \
             use the states that it gives, or wait until it has ended"
        );
        self.expect_to_wait();
    }

    #[inline]
    pub(super) fn has_turn(self) -> bool {
        #[cold]
        fn ask(core: &Core) -> bool {
            core.lock().is_callers_turn()
        }
        os_thread::may_have_turn() && ask(self.core)
    }

    /// Panics if the OS thread is cooperative in this world through `current`, which is another handle.
    #[track_caller]
    fn expect_not_in_own_way(self, current: Owner<'_>) {
        assert!(
            !(ptr::eq(current.core(), self.core)
                && current.keeps_stops_waiting()
                && !self.has_turn()),
            "a cooperative thread made a request through the `World` or another handle, which would \
             wait for it: use its own `me.stop` or `me.request`, or ask inside `blocking`"
        );
    }
}
