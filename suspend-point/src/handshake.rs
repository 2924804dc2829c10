//! Handshakes with one thread.

use std::iter;
use std::ptr::NonNull;

use crate::barrier::Barrier;
use crate::error::Error;
use crate::gather::Terms;
use crate::local::Flags;
use crate::membership::finish_leaving;
use crate::node::{Header, Status};
use crate::os_thread::{Activity, Inside, OsThread};
use crate::record::Requests;
use crate::registry::{Core, Locked};
use crate::remote::{Remote, ThreadId};
use crate::request::{Condition, Requester};
use crate::turns::{Claim, Want};

impl Requester<'_> {
    /// Runs `f` on the node of the thread `id`, whose state nothing else can reach meanwhile.
    #[inline]
    #[track_caller]
    pub(crate) fn handshake<R>(
        self,
        id: ThreadId,
        terms: Terms,
        unless: Condition<'_>,
        f: impl FnOnce(NonNull<Header>) -> R,
    ) -> Result<R, Error> {
        let run = || {
            let registry = self.lock_for_turn();
            let target = registry.find(id)?.clone();
            let want = Want::One(target.header());
            let _visit = Visit::begin(self, registry, &target, want, terms, unless)?;
            Ok(f(target.node()))
        };
        let _region = self.region_for_turn();
        self.pinned(run)
    }

    /// Runs `f` with an attached requester preemptive, and unable to be otherwise.
    #[inline]
    pub(crate) fn pinned<R>(self, f: impl FnOnce() -> R) -> R {
        self.blocking(|| {
            let _pinned = self.me.map(|me| me.flag(Flags::PINNED));
            f()
        })
    }
}

/// A handshake, from when it has its turn. Dropping it undoes as much as was done.
struct Visit<'a> {
    core: &'a Core,
    target: &'a Remote,
    want: Want<'a>,
    _inside: Inside,
}

impl<'a> Visit<'a> {
    #[inline]
    fn begin(
        by: Requester<'a>,
        registry: Locked<'a>,
        target: &'a Remote,
        want: Want<'a>,
        terms: Terms,
        unless: Condition<'_>,
    ) -> Result<Self, Error> {
        let Requester { core, me } = by;
        let claim = Claim::new(want, Some(OsThread::own()), me);
        let registry = core.take_turn(registry, &claim, me, terms.deadline)?;
        let visit = Self { core, target, want, _inside: Activity::Handshake.begin() };
        // Declared after `visit`, whose drop takes the lock.
        let mut registry = registry;
        let is_quick = unless.is_none() && matches!(core.settings.barrier, Barrier::Portable);
        let post = || {
            target.record().request(Requests::STOP);
            core.settings.barrier.heavy();
        };
        let has_yielded = |thread: &Remote| thread.record().yields_to(Requests::STOP);
        if is_quick {
            post();
        }
        if !is_quick || !has_yielded(target) {
            drop(registry);
            if unless.is_some_and(|is_needless| is_needless()) {
                return Err(Error::NotNeeded);
            }
            if !is_quick {
                post();
            }
            core.gather(iter::once(target), terms, has_yielded)?;
            registry = core.lock();
        }
        if target.header().status() != Status::Attached {
            return Err(Error::NoSuchThread(target.id()));
        }
        target.header().ledger(&*registry).is_visited.set(true);
        drop(registry);
        Ok(visit)
    }
}

impl Drop for Visit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.core.end_visit(self.target, self.want);
    }
}

impl Core {
    /// Resumes the target of a handshake, and gives back the turns of `want`.
    #[inline]
    pub(crate) fn end_visit(&self, target: &Remote, want: Want<'_>) {
        if target.record().withdraw(Requests::STOP) {
            self.wake(target);
        }
        let mut registry = self.lock();
        let ledger = target.header().ledger(&*registry);
        ledger.is_visited.set(false);
        ledger.turn.set(None);
        let is_leaving = target.header().status() == Status::Leaving;
        let is_orphan = is_leaving && finish_leaving(&mut registry, target);
        let wake = registry.turns.give_back(want);
        self.unlock_after_turn(registry, wake);
        if is_orphan {
            // SAFETY: an orphan's state is ours, and the handshake's caller has its type.
            unsafe { Header::drop_state(target.node()) };
        } else if is_leaving {
            self.changed.ring();
        }
    }
}
