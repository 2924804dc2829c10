//! A handshake with one thread.
//!
//! It has only its target's turn, so an attached requester stays preemptive. Otherwise two threads
//! that handshake each other would each wait for the other.

use std::iter;
use std::ptr::NonNull;

use super::{Condition, Requester};
use crate::engine::{Core, Locked, Terms};
use crate::error::Error;
use crate::node::{Activity, Demands, Header, Inside, OsThread, Remote, ThreadId};
use crate::registry::{Claim, Want};
use crate::sync::Barrier;

impl Requester<'_> {
    /// Runs `f` on the node of the thread `id`, whose state nothing else can reach meanwhile.
    #[inline]
    pub(crate) fn handshake<R>(
        self,
        id: ThreadId,
        terms: &Terms<'_>,
        unless: Condition<'_>,
        f: impl FnOnce(NonNull<Header>) -> R,
    ) -> Result<R, Error> {
        let _region = self.region_for_turn();
        self.pinned(|| {
            let registry = self.core.lock();
            let target = registry.find(id)?.clone();
            let _visit = Visit::begin(self, registry, &target, terms, unless)?;
            Ok(f(target.node()))
        })
    }
}

/// A handshake, from when it has its turn. Dropping it undoes as much as was done.
struct Visit<'a> {
    core: &'a Core,
    target: &'a Remote,
    _inside: Inside<'a>,
}

impl<'a> Visit<'a> {
    #[inline]
    fn begin(
        by: Requester<'a>,
        registry: Locked<'a>,
        target: &'a Remote,
        terms: &Terms<'_>,
        unless: Condition<'_>,
    ) -> Result<Self, Error> {
        let Requester { core, me, .. } = by;
        let claim = Claim::new(Want::One(target.header()), Some(OsThread::own()), by.header());
        // SAFETY: it is not a sweep.
        let registry = unsafe { core.take_turn(registry, &claim, me, terms) }?;
        let visit = Self { core, target, _inside: Activity::Handshake.begin(core) };
        // Declared after `visit`, whose drop takes the lock.
        let mut registry = registry;
        let post = || {
            target.record().post(Demands::STOP);
            core.settings.barrier.heavy();
        };
        let has_yielded = |thread: &Remote| thread.record().yields_to(Demands::STOP);
        // A shortcut: a target that is blocked can be had without unlocking.
        let is_quick = unless.is_none() && matches!(core.settings.barrier, Barrier::Portable);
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
        if !registry.begin_visit(target.header()) {
            return Err(Error::NoSuchThread(target.id()));
        }
        drop(registry);
        Ok(visit)
    }
}

impl Drop for Visit<'_> {
    #[inline]
    fn drop(&mut self) {
        end_visit(self.core, self.target, Want::One(self.target.header()));
    }
}

/// Resumes the target of a handshake, and gives back the turn that was taken for `want`.
#[inline]
pub(super) fn end_visit(core: &Core, target: &Remote, want: Want<'_>) {
    if target.record().withdraw(Demands::STOP) {
        core.wake(target);
    }
    let mut registry = core.lock();
    let end = registry.end_visit(target, want);
    core.hand_over(registry, end.handover);
    if end.is_orphan {
        // SAFETY: an orphan's state is ours, and the handshake's caller has its type.
        unsafe { core.drop_dying(target) };
    } else if end.is_awaited {
        core.changed.ring();
    }
}
