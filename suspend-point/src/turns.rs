//! Whose turn it is to post `STOP` to a thread.
//!
//! Each thread has one turn. A handshake takes its target's, and a stop takes them all. A requester
//! that cannot have what it wants joins one queue. It is served once that is free and nobody ahead
//! of it wants the same, so requesters that conflict go in order, and the others overlap.
//!
//! Whoever gives a turn back hands it straight to the next in line, and wakes only that one. The
//! queue is linked through its members' own stack frames, so it never allocates.

use std::cell::Cell;
use std::iter;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::Relaxed;

use crate::error::Error;
use crate::node::{Header, UnderLock};
use crate::os_thread::OsThread;
use crate::owner::Owner;
use crate::registry::{Core, Locked};
use crate::remote::ThreadId;
use crate::stall::Awaited;
use crate::sync::{self, Deadline, Futex, Wake};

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

impl<'a> Want<'a> {
    #[inline]
    fn threads(self) -> impl Iterator<Item = &'a Header> {
        match self {
            Self::Stop | Self::Sweep => None,
            Self::One(target) => Some(target),
        }
        .into_iter()
    }
}

const WAITING: u32 = 0;
const ASLEEP: u32 = 1;
const SERVED: u32 = 2;

/// One request's place in line. Its cells are under the registry's lock.
pub(crate) struct Claim<'a> {
    want: Want<'a>,
    /// An owned token that exempts nobody can move between OS threads, so it has none.
    owner: Option<OsThread>,
    caller: Option<&'a Header>,
    /// Whether it is a stop with no condition, and whether the stop before it has relied on that.
    is_sure_to_stop: bool,
    is_promised: Cell<bool>,
    /// A sweep's bit, once it is served.
    sweep: Cell<u32>,
    /// Whether a sweep has put its bit on the threads that it wants. Until then it wants them all.
    has_chosen: Cell<bool>,
    /// Relaxed throughout: a waiter takes the lock before it acts on this.
    state: Futex,
    previous: Cell<Link>,
    next: Cell<Link>,
}

type Link = Option<NonNull<Claim<'static>>>;

impl<'a> Claim<'a> {
    #[inline]
    pub(crate) fn new(want: Want<'a>, owner: Option<OsThread>, caller: Option<Owner<'a>>) -> Self {
        let (is_sure_to_stop, is_promised, sweep, has_chosen, previous, next) = Default::default();
        let caller = caller.map(Owner::header);
        Self {
            want,
            owner,
            caller,
            is_sure_to_stop,
            is_promised,
            sweep,
            has_chosen,
            state: Futex::new(),
            previous,
            next,
        }
    }

    #[inline]
    pub(crate) fn sure_to_stop(self, is_sure_to_stop: bool) -> Self {
        Self { is_sure_to_stop, ..self }
    }

    pub(crate) fn sweep_bit(&self) -> u32 {
        self.sweep.get()
    }

    fn is_served(&self) -> bool {
        self.state.word.load(Relaxed) == SERVED
    }

    fn wait(&self, is_next: bool, deadline: Deadline) {
        if deadline.has_passed() || is_next && sync::spin_until(|| self.is_served()) {
            return;
        }
        _ = self.state.word.compare_exchange(WAITING, ASLEEP, Relaxed, Relaxed);
        while !self.is_served() && !deadline.has_passed() {
            self.state.wait(ASLEEP, deadline);
        }
    }
}

#[derive(Default)]
pub(crate) struct Turns {
    /// The owner of the stop that has every turn.
    stop: Option<Option<OsThread>>,
    /// How many handshakes have turns, leaving out the sweeps.
    handshakes: usize,
    /// The bits of the sweeps that have been served.
    sweeps: u32,
    first: Link,
    last: Link,
}

// SAFETY: the links are followed only under the registry's lock, and a claim takes that lock to
// leave the queue before it is dropped.
unsafe impl Send for Turns {}

impl UnderLock for Turns {}

impl Turns {
    /// The queue, oldest first.
    fn queue(&self) -> impl Iterator<Item = &Claim<'static>> {
        // SAFETY: as for `Send`.
        let follow = |link: Link| link.map(|claim| unsafe { claim.as_ref() });
        iter::successors(follow(self.first), move |claim| follow(claim.next.get()))
    }

    #[inline]
    fn is_free(&self, want: Want<'_>) -> bool {
        self.stop.is_none()
            && want.threads().all(|thread| thread.ledger(self).turn.get().is_none())
            && match want {
                Want::Stop => self.handshakes == 0 && self.sweeps == 0,
                Want::One(_) => true,
                Want::Sweep => self.sweeps != u32::MAX,
            }
    }

    /// Whether someone ahead of `claim` in the queue comes first for `want`.
    fn is_behind(&self, claim: &Claim<'_>, want: Want<'_>) -> bool {
        let shares = |thread: &Header| want.threads().any(|wanted| ptr::eq(wanted, thread));
        let mut ahead = self.queue().take_while(|other| !ptr::addr_eq(*other, claim));
        ahead.any(|other| match (other.want, want) {
            (Want::Stop, _) | (_, Want::Stop) => true,
            (Want::One(_), _) => other.want.threads().any(shares),
            (Want::Sweep, _) => want.threads().any(|it| {
                !other.has_chosen.get() || it.ledger(self).sweeps.get() & other.sweep.get() != 0
            }),
        })
    }

    #[inline]
    fn take(&mut self, claim: &Claim<'_>) {
        claim.want.threads().for_each(|thread| thread.ledger(self).turn.set(claim.owner));
        match claim.want {
            Want::Stop => self.stop = Some(claim.owner),
            Want::One(_) => self.handshakes += 1,
            Want::Sweep => {
                claim.sweep.set(1 << self.sweeps.trailing_ones());
                self.sweeps |= claim.sweep.get();
            }
        }
    }

    /// Gives back what was taken for `want`. The result wakes whoever is served next.
    #[inline]
    #[must_use]
    pub(crate) fn give_back(&mut self, want: Want<'_>) -> Option<Wake> {
        want.threads().for_each(|thread| thread.ledger(self).turn.set(None));
        match want {
            Want::Stop => self.stop = None,
            Want::One(_) => self.handshakes -= 1,
            Want::Sweep => {}
        }
        self.first.and_then(|_| self.serve())
    }

    /// Lets others have the threads that `sweep` has not put its bit on.
    #[must_use]
    pub(crate) fn end_choosing(&mut self, sweep: &Claim<'_>) -> Option<Wake> {
        sweep.has_chosen.set(true);
        self.serve()
    }

    /// Takes one thread's turn for a sweep, if it is free and the sweep is next in line.
    pub(crate) fn take_for_sweep(&mut self, sweep: &Claim<'_>, thread: &Header) -> bool {
        let is_ours = self.is_free(Want::One(thread)) && !self.is_behind(sweep, Want::One(thread));
        if is_ours {
            thread.ledger(self).turn.set(sweep.owner);
        }
        is_ours
    }

    /// Takes a claim out of the queue: a sweep that has ended, or any that was never served.
    #[must_use]
    pub(crate) fn leave(&mut self, claim: &Claim<'_>) -> Option<Wake> {
        self.sweeps &= !claim.sweep.get();
        self.unlink(claim);
        self.serve()
    }

    /// Serves every claim that can be. All wake-ups but one are made at once.
    #[must_use]
    pub(crate) fn serve(&mut self) -> Option<Wake> {
        let (mut link, mut wake) = (self.first, None);
        while let Some(claim) = link {
            // SAFETY: as for `Send`.
            let claim = unsafe { claim.as_ref() };
            link = claim.next.get();
            if !claim.is_served() && self.is_free(claim.want) && !self.is_behind(claim, claim.want)
            {
                self.take(claim);
                if !matches!(claim.want, Want::Sweep) {
                    self.unlink(claim);
                }
                claim.caller.inspect(|caller| caller.ledger(self).awaits.set(None));
                if claim.state.word.swap(SERVED, Relaxed) == ASLEEP {
                    wake = Some(claim.state.wake_later());
                }
            }
            if matches!(claim.want, Want::Stop) {
                break;
            }
        }
        wake
    }

    fn join(&mut self, claim: &Claim<'_>) {
        let link = Some(NonNull::from(claim).cast());
        claim.previous.set(self.last);
        match self.last {
            // SAFETY: as for `Send`.
            Some(last) => unsafe { last.as_ref() }.next.set(link),
            None => self.first = link,
        }
        self.last = link;
    }

    fn unlink(&mut self, claim: &Claim<'_>) {
        let (previous, next) = (claim.previous.take(), claim.next.take());
        match previous {
            // SAFETY: as for `Send`.
            Some(previous) => unsafe { previous.as_ref() }.next.set(next),
            None => self.first = next,
        }
        match next {
            // SAFETY: as for `Send`.
            Some(next) => unsafe { next.as_ref() }.previous.set(previous),
            None => self.last = previous,
        }
    }

    /// If the next in line is sure to stop the world, keeps it from giving up before it is served,
    /// and returns its attached requester.
    pub(crate) fn promise_next_stop(&self) -> Option<Option<ThreadId>> {
        let next = self.queue().next().filter(|claim| claim.is_sure_to_stop)?;
        next.is_promised.set(true);
        Some(next.caller.map(|caller| caller.id))
    }

    /// The owner of the stop that has every turn, if there is such a stop.
    #[inline]
    pub(crate) fn stop_owner(&self) -> Option<Option<OsThread>> {
        self.stop
    }

    /// The stop that has every turn is ending, on another OS thread than its owner's.
    pub(crate) fn disown_stop(&mut self) {
        self.stop = Some(None);
    }

    #[inline]
    pub(crate) fn has_sweeps(&self) -> bool {
        self.sweeps != 0
    }

    pub(crate) fn is_sweeping(&self, owner: OsThread) -> bool {
        self.queue().any(|claim| claim.is_served() && claim.owner == Some(owner))
    }

    /// Whether `thread` is in the queue, and cannot be served while `owner` keeps its handshake.
    pub(crate) fn is_queued_behind(&self, thread: &Header, owner: OsThread) -> bool {
        let is_thread = |claim: &Claim<'_>| claim.caller.is_some_and(|it| ptr::eq(it, thread));
        let mut is_after_stop = false;
        self.queue().any(|claim| {
            is_after_stop |= matches!(claim.want, Want::Stop);
            let shares = claim.want.threads().any(|it| it.ledger(self).turn.get() == Some(owner));
            is_thread(claim) && (is_after_stop || shares)
        })
    }

    /// Forgets the claims of the threads that a fork has lost. The forker has a stop.
    #[cfg(unix)]
    pub(crate) fn forget_queue(&mut self) {
        (self.first, self.last) = (None, None);
    }
}

impl Core {
    /// Returns once `claim` has what it wants. An attached `caller` does any waiting preemptive.
    ///
    /// A served sweep is still in the queue, and must [leave](Turns::leave) before it is dropped.
    #[inline]
    pub(crate) fn take_turn<'a>(
        &'a self,
        mut registry: Locked<'a>,
        claim: &Claim<'_>,
        caller: Option<Owner<'_>>,
        deadline: Deadline,
    ) -> Result<Locked<'a>, Error> {
        let turns = &mut registry.turns;
        if turns.first.is_none() && !matches!(claim.want, Want::Sweep) && turns.is_free(claim.want)
        {
            turns.take(claim);
            return Ok(registry);
        }
        match caller.filter(|me| me.is_cooperative()) {
            None => self.queue_for_turn(registry, claim, deadline),
            Some(me) => {
                drop(registry);
                // The way back cannot park one who has the turn: it is in a region, and any `STOP`
                // would need a turn that it has.
                me.blocking(|| self.queue_for_turn(self.lock(), claim, deadline).map(drop))?;
                Ok(self.lock())
            }
        }
    }

    #[cold]
    fn queue_for_turn<'a>(
        &'a self,
        mut registry: Locked<'a>,
        claim: &Claim<'_>,
        deadline: Deadline,
    ) -> Result<Locked<'a>, Error> {
        let is_next = registry.turns.first.is_none();
        registry.turns.join(claim);
        // Only the newcomer can be served, and it is awake.
        drop(registry.turns.serve());
        if claim.is_served() {
            return Ok(registry);
        }
        claim.caller.inspect(|caller| caller.ledger(&*registry).awaits.set(Some(Awaited::Turn)));
        drop(registry);
        claim.caller.inspect(|caller| self.announce(caller));
        claim.wait(is_next, deadline);
        let mut registry = self.lock();
        if claim.is_promised.get() && !claim.is_served() {
            drop(registry);
            claim.wait(true, Deadline::NEVER);
            registry = self.lock();
        }
        if claim.is_served() {
            return Ok(registry);
        }
        claim.caller.inspect(|caller| caller.ledger(&*registry).awaits.set(None));
        let wake = registry.turns.leave(claim);
        self.unlock_after_turn(registry, wake);
        Err(Error::Busy)
    }

    /// Unlocks, and tells whoever can use a turn that has come free.
    #[inline]
    pub(crate) fn unlock_after_turn(&self, registry: Locked<'_>, wake: Option<Wake>) {
        let has_sweeps = registry.turns.has_sweeps();
        drop(registry);
        drop(wake);
        if has_sweeps {
            self.sweepers.ring();
        }
    }
}
