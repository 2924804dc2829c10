//! Whose turn it is to post `STOP` to a thread.
//!
//! Each thread has one turn. A handshake takes its target's, and a stop takes them all. A requester
//! that cannot have what it wants joins one queue. It is served once that is free and nobody ahead
//! of it wants the same, so requesters that conflict go in order, and the others overlap.
//!
//! Whoever gives a turn back hands it straight to the next in line, and wakes only that one. The
//! queue is linked through its members' own stack frames, so it never allocates. Each claim is also
//! listed with its *kin*, so that nobody searches the queue: a handshake with the others for the same
//! thread, and a stop or sweep with the other *wide* claims.

use std::cell::Cell;
use std::mem::offset_of;
use std::ptr::{self, NonNull};

use super::Registry;
use crate::node::{Activity, Awaited, Header, OsThread, UnderLock};
use crate::sync::{FEW_THREADS, Link, List, Signal, Wake};

#[derive(Clone, Copy)]
pub(crate) enum Want<'a> {
    /// Every turn.
    Stop,
    /// One thread's turn.
    One(&'a Header),
    /// A number, with which to take each thread's turn as it comes free. A sweep stays in the queue
    /// until it ends, which keeps its place in line for each of them.
    Sweep,
}

/// One request's place in line. Its cells are under the registry's lock.
pub(crate) struct Claim<'a> {
    want: Want<'a>,
    /// An owned token that exempts nobody can move between OS threads, so it has none.
    pub(super) owner: Option<OsThread>,
    pub(super) caller: Option<&'a Header>,
    /// Its place in the order of arrival.
    number: Cell<u64>,
    /// A sweep's bit, once it is served.
    pub(super) sweep: Cell<u32>,
    /// Whether a sweep has put its bit on the threads that it wants. Until then it wants them all.
    pub(super) has_chosen: Cell<bool>,
    pub(crate) served: Signal,
    in_queue: Link,
    with_kin: Link,
}

const IN_QUEUE: usize = offset_of!(Claim<'_>, in_queue);
const WITH_KIN: usize = offset_of!(Claim<'_>, with_kin);

impl<'a> Claim<'a> {
    #[inline]
    pub(crate) fn new(want: Want<'a>, owner: Option<OsThread>, caller: Option<&'a Header>) -> Self {
        let (number, sweep, has_chosen, in_queue, with_kin) = Default::default();
        Self {
            want,
            owner,
            caller,
            number,
            sweep,
            has_chosen,
            served: Signal::new(),
            in_queue,
            with_kin,
        }
    }

    fn link(&self, offset: usize) -> NonNull<Link> {
        // SAFETY: the offset is of a field.
        unsafe { NonNull::from(self).byte_add(offset) }.cast()
    }
}

/// The claims that are linked at `offset`, oldest first. They are used only while the lock is held.
fn claims<'a>(list: &List, offset: usize) -> impl Iterator<Item = &'a Claim<'a>> + use<'a> {
    // SAFETY: a claim takes the lock, to leave or to act on being served, before it is dropped.
    list.iter().map(move |link| unsafe { link.byte_sub(offset).cast().as_ref() })
}

/// Who must be told, once the lock is released, that a turn has come free.
#[must_use]
pub(crate) struct Handover {
    pub(crate) next: Option<Wake>,
    pub(crate) has_sweeps: bool,
}

impl Registry {
    /// Gives `claim` what it wants, if that is free and nobody is queued.
    #[inline]
    pub(crate) fn try_take_turn(&mut self, claim: &Claim<'_>) -> bool {
        if self.turns.is_idle() {
            self.turns.forks = OsThread::forks();
        }
        self.close_for(claim.want);
        let turns = &mut self.turns;
        let is_ours = turns.queue.first().is_none()
            && !matches!(claim.want, Want::Sweep)
            && turns.is_free(claim.want);
        if is_ours {
            turns.take(claim);
        }
        is_ours
    }

    /// Queues `claim`, which may be served at once. Returns how many are ahead of it, if that is few.
    ///
    /// # Safety
    ///
    /// It is neither moved nor dropped until it has been served or has [left](Self::leave_queue). A
    /// sweep must leave in either case.
    pub(crate) unsafe fn join_queue(&mut self, claim: &Claim<'_>) -> usize {
        let ahead = self.turns.queue.iter().take(FEW_THREADS).count();
        self.close_for(claim.want);
        let turns = &mut self.turns;
        turns.arrivals += 1;
        claim.number.set(turns.arrivals);
        // SAFETY: the caller's promise.
        unsafe {
            turns.queue.push(claim.link(IN_QUEUE));
            turns.kin(claim.want).push(claim.link(WITH_KIN));
        }
        self.set_awaited(claim.caller, Some(Awaited::Turn));
        // Only the newcomer can be served, and it is awake.
        drop(self.turns.serve(claim));
        ahead
    }

    /// Takes a claim out of the queue: a sweep that has ended, or any that was never served.
    pub(crate) fn leave_queue(&mut self, claim: &Claim<'_>) -> Handover {
        self.set_awaited(claim.caller, None);
        self.turns.sweeps &= !claim.sweep.get();
        self.turns.unlink(claim);
        self.turns.hand_over(claim.want)
    }

    /// Whether the calling OS thread has the stop.
    #[inline]
    pub(crate) fn is_callers_stop(&self) -> bool {
        self.turns.stop.flatten().is_some_and(|owner| owner == OsThread::own())
    }

    /// Whether the calling OS thread has the stop, or any thread's turn.
    #[inline]
    pub(crate) fn is_callers_turn(&self) -> bool {
        self.is_callers_stop() || Activity::Handshake.is_going_on() && self.is_callers_handshake()
    }

    #[cold]
    fn is_callers_handshake(&self) -> bool {
        let own = Some(OsThread::own());
        claims(&self.turns.wide, WITH_KIN)
            .any(|sweep| sweep.served.is_given() && sweep.owner == own)
            || self.roster.iter().any(|thread| thread.header().visitor.get() == own)
    }
}

#[derive(Default)]
pub(super) struct Turns {
    /// The owner of the stop that has every turn.
    stop: Option<Option<OsThread>>,
    /// How many handshakes have turns, a sweep's included.
    handshakes: usize,
    /// The bits of the sweeps that have been served.
    sweeps: u32,
    /// How many forks there had been when the oldest handshake, sweep or queued claim was made.
    forks: usize,
    arrivals: u64,
    queue: List,
    wide: List,
}

// SAFETY: the links are followed only under the registry's lock.
unsafe impl Send for Turns {}

impl UnderLock for Turns {}

impl Turns {
    fn kin<'a>(&'a self, want: Want<'a>) -> &'a List {
        match want {
            Want::One(thread) => &thread.ledger(self).claims,
            Want::Stop | Want::Sweep => &self.wide,
        }
    }

    #[inline]
    fn is_idle(&self) -> bool {
        self.queue.first().is_none() && self.handshakes == 0
    }

    #[inline]
    fn is_free(&self, want: Want<'_>) -> bool {
        self.stop.is_none()
            && match want {
                // A sweep is ahead in the queue until it ends.
                Want::Stop => self.handshakes == 0,
                Want::One(thread) => !thread.ledger(self).is_taken.get(),
                Want::Sweep => self.sweeps != u32::MAX,
            }
    }

    /// Whether nobody has the thread's turn, or waits for it.
    #[inline]
    pub(super) fn is_unwanted(&self, thread: &Header) -> bool {
        self.is_free(Want::One(thread))
            && self.wide.first().or(thread.ledger(self).claims.first()).is_none()
    }

    /// Whether someone ahead of `claim` in the queue comes first for `want`.
    fn is_behind(&self, claim: &Claim<'_>, want: Want<'_>) -> bool {
        let ahead = |list, offset| claims(list, offset).take_while(|it| it.number < claim.number);
        let is_stop = |other: &Claim<'_>| matches!(other.want, Want::Stop);
        match want {
            Want::Stop => ahead(&self.queue, IN_QUEUE).next().is_some(),
            Want::Sweep => ahead(&self.wide, WITH_KIN).any(is_stop),
            Want::One(thread) => {
                let chosen = thread.ledger(self).sweeps.get();
                let wants_it =
                    |it: &Claim<'_>| !it.has_chosen.get() || it.sweep.get() & chosen != 0;
                ahead(self.kin(want), WITH_KIN).next().is_some()
                    || ahead(&self.wide, WITH_KIN).any(|it| is_stop(it) || wants_it(it))
            }
        }
    }

    #[inline]
    fn take(&mut self, claim: &Claim<'_>) {
        match claim.want {
            Want::Stop => self.stop = Some(claim.owner),
            Want::One(thread) => {
                thread.visitor.set(claim.owner);
                self.take_one(thread);
            }
            Want::Sweep => {
                claim.sweep.set(1 << self.sweeps.trailing_ones());
                self.sweeps |= claim.sweep.get();
            }
        }
    }

    #[inline]
    pub(super) fn take_one(&mut self, thread: &Header) {
        thread.ledger(self).is_taken.set(true);
        self.handshakes += 1;
    }

    /// Gives back what was taken for a stop, or one thread's turn.
    #[inline]
    pub(super) fn give_back(&mut self, want: Want<'_>) -> Handover {
        match want {
            Want::Stop => self.stop = None,
            Want::One(thread) => {
                thread.ledger(self).is_taken.set(false);
                thread.visitor.set(None);
                self.handshakes -= 1;
            }
            Want::Sweep => unreachable!("a sweep keeps its number until it leaves the queue"),
        }
        self.hand_over(want)
    }

    /// Serves whoever can be, now that one who wanted `want` is out of the way. All wake-ups but one are
    /// made at once.
    #[inline]
    pub(super) fn hand_over(&mut self, want: Want<'_>) -> Handover {
        let next = self.queue.first().and_then(|_| self.serve_after(want));
        Handover { next, has_sweeps: self.sweeps != 0 }
    }

    fn serve_after(&mut self, want: Want<'_>) -> Option<Wake> {
        let mut wake = None;
        if let Want::One(_) = want {
            let next = claims(self.kin(want), WITH_KIN).next().and_then(|it| self.serve(it));
            return claims(&self.queue, IN_QUEUE).next().and_then(|it| self.serve(it)).or(next);
        }
        for claim in claims(&self.queue, IN_QUEUE) {
            let is_stop = matches!(claim.want, Want::Stop);
            wake = self.serve(claim).or(wake);
            if is_stop {
                break;
            }
        }
        wake
    }

    fn serve(&mut self, claim: &Claim<'_>) -> Option<Wake> {
        if claim.served.is_given() || !self.is_free(claim.want) || self.is_behind(claim, claim.want)
        {
            return None;
        }
        self.take(claim);
        if !matches!(claim.want, Want::Sweep) {
            self.unlink(claim);
        }
        claim.caller.inspect(|caller| caller.ledger(self).awaits.set(None));
        claim.served.give()
    }

    fn unlink(&mut self, claim: &Claim<'_>) {
        // SAFETY: `join_queue` put it in both.
        unsafe {
            self.queue.remove(&claim.in_queue);
            self.kin(claim.want).remove(&claim.with_kin);
        }
    }

    /// Takes one thread's turn for a sweep, if it is free and the sweep is next in line.
    pub(super) fn take_for_sweep(&mut self, sweep: &Claim<'_>, thread: &Header) -> bool {
        let is_ours = self.is_free(Want::One(thread)) && !self.is_behind(sweep, Want::One(thread));
        if is_ours {
            thread.visitor.set(sweep.owner);
            self.take_one(thread);
        }
        is_ours
    }

    /// The owner of the stop that has every turn, if there is such a stop.
    #[inline]
    pub(super) fn stop_owner(&self) -> Option<Option<OsThread>> {
        self.stop
    }

    /// The stop that has every turn is ending, on another OS thread than its owner's.
    pub(super) fn disown_stop(&mut self) {
        self.stop = Some(None);
    }

    /// Whether `thread` is in the queue, and cannot be served while `owner` keeps its handshake.
    pub(super) fn is_queued_behind(&self, thread: &Header, owner: OsThread) -> bool {
        let mut is_after_stop = false;
        claims(&self.queue, IN_QUEUE).any(|claim| {
            is_after_stop |= matches!(claim.want, Want::Stop);
            let shares = matches!(claim.want, Want::One(it) if it.visitor.get() == Some(owner));
            claim.caller.is_some_and(|it| ptr::eq(it, thread)) && (is_after_stop || shares)
        })
    }

    pub(super) fn has_lost_claims(&self) -> bool {
        self.forks != OsThread::forks() && !self.is_idle()
    }

    /// Forgets the claims of the threads that a fork has lost. The forker has a stop.
    #[cfg(unix)]
    pub(super) fn forget_queue(&mut self) {
        self.queue.forget();
        self.wide.forget();
    }

    /// A direct handshake that has been adopted turns out to be from before a plain fork.
    pub(super) fn note_lost_claim(&mut self) {
        self.forks = usize::MAX;
    }
}
