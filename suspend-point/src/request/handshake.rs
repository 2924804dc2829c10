//! A handshake with one thread: *direct* if the thread is open, and otherwise by its turn.
//!
//! It has only its target, so an attached requester stays preemptive. Otherwise two threads that
//! handshake each other would each wait for the other.

use std::iter;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::{Condition, Requester};
use crate::engine::{Core, Terms};
use crate::error::Error;
use crate::node::{Activity, Demands, Header, OsThread, Remote, Status};
use crate::registry::{Claim, Want};
use crate::sync::barrier;

impl Requester<'_> {
    /// Runs `f` on the node of `target`, which is of this world and whose state nothing else can reach
    /// meanwhile. Any other thread is refused.
    #[inline(always)]
    pub(crate) fn handshake<R>(
        self,
        target: &Remote,
        terms: &Terms<'_>,
        unless: Condition<'_>,
        f: impl FnOnce(NonNull<Header>) -> R,
    ) -> Result<R, Error> {
        let _region = self.region_for_turn();
        self.pinned(
            #[inline(always)]
            || {
                let _inside = Activity::Handshake.begin(self.core);
                // A condition is asked before the thread is disturbed, so it needs the turn.
                let direct = if unless.is_none() { Visit::direct(self.core, target) } else { None };
                let visit = match direct {
                    Some(visit) => visit,
                    None => Visit::by_turn(self, target, terms, unless)?,
                };
                if visit.is_direct {
                    visit.await_direct(terms)?;
                }
                Ok(f(target.node()))
            },
        )
    }
}

/// A handshake, from when it has its thread to itself. Dropping it undoes as much as was done.
struct Visit<'a> {
    core: &'a Core,
    target: &'a Remote,
    is_direct: bool,
}

impl<'a> Visit<'a> {
    #[inline(always)]
    fn direct(core: &'a Core, target: &'a Remote) -> Option<Self> {
        let header = target.header();
        // An open thread keeps its world alive, so no other world has that address. This look is a hint.
        let is_worth_trying =
            header.is_open.load(Relaxed) && ptr::addr_eq(header.local.core.as_ptr(), core);
        if !is_worth_trying || !header.record.try_visit() {
            return None;
        }
        barrier::fence_after_update();
        // Acquire pairs with `Registry::open`. Whoever closes it from here on adopts this visit.
        if !header.is_open.load(Acquire) {
            end_direct(core, target);
            return None;
        }
        header.visitor.set(Some(OsThread::own()));
        Some(Self { core, target, is_direct: true })
    }

    #[inline(always)]
    fn await_direct(&self, terms: &Terms<'_>) -> Result<(), Error> {
        #[cold]
        fn wait(core: &Core, target: &Remote, terms: &Terms<'_>) -> Result<(), Error> {
            core.gather_for(Demands::VISIT, iter::once(target), terms, || {}).map(drop)
        }
        if !self.target.record().yields_to(Demands::VISIT) {
            wait(self.core, self.target, terms)?;
        }
        // A thread that leaves while cooperative does so before it yields. Any other leaves its state.
        if self.target.header().status() != Status::Attached {
            return Err(Error::NoSuchThread(self.target.id()));
        }
        self.target.record().note_run();
        Ok(())
    }

    #[inline(never)]
    fn by_turn(
        by: Requester<'a>,
        target: &'a Remote,
        terms: &Terms<'_>,
        unless: Condition<'_>,
    ) -> Result<Self, Error> {
        let (core, registry) = (by.core, by.core.lock());
        registry.check_attached(target)?;
        let claim = Claim::new(Want::One(target.header()), Some(OsThread::own()), by.header());
        // SAFETY: it is not a sweep.
        let registry = unsafe { core.take_turn(registry, &claim, by.me, terms) }?;
        let visit = Self { core, target, is_direct: false };
        // Declared after `visit`, whose drop takes the lock.
        let mut registry = registry;
        if let Some(is_needless) = unless {
            drop(registry);
            if is_needless() {
                return Err(Error::NotNeeded);
            }
            registry = core.lock();
        }
        target.record().post(Demands::STOP);
        barrier::fence_after_update();
        if !target.record().yields_to(Demands::STOP) {
            drop(registry);
            core.gather_for(Demands::STOP, iter::once(target), terms, || {})?;
            registry = core.lock();
        }
        if !registry.begin_visit(target) {
            return Err(Error::NoSuchThread(target.id()));
        }
        drop(registry);
        Ok(visit)
    }
}

impl Drop for Visit<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_direct {
            self.target.header().visitor.set(None);
            end_direct(self.core, self.target);
        } else {
            end_by_turn(self.core, self.target);
        }
    }
}

#[inline(always)]
fn end_direct(core: &Core, target: &Remote) {
    let ended = target.record().end_visit();
    if ended.must_wake {
        core.wake(target);
    }
    if ended.was_adopted {
        give_back(core, target);
    }
}

/// Resumes the target of a handshake that has its turn, and gives that back.
pub(super) fn end_by_turn(core: &Core, target: &Remote) {
    if target.record().withdraw(Demands::STOP) {
        core.wake(target);
    }
    give_back(core, target);
}

#[inline(never)]
fn give_back(core: &Core, target: &Remote) {
    let mut registry = core.lock();
    let end = registry.end_visit(target);
    core.hand_over(registry, end.handover);
    if end.is_orphan {
        // SAFETY: an orphan's state is ours, and the handshake's caller has its type.
        unsafe { core.drop_dying(target) };
    } else if end.is_awaited {
        core.changed.ring();
    }
}
