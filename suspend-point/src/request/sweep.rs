//! A handshake with every thread, in which none waits for another.
//!
//! A sweep sets its bit in each thread's ledger. It then goes round the threads that still have the
//! bit: it takes a turn that has come free and posts `STOP`, or visits a thread that has yielded.
//! It never waits for one thread or one turn, only for any of them.

use super::handshake::end_visit;
use super::{Condition, Requester};
use crate::engine::{Core, Terms, Vigil};
use crate::error::Error;
use crate::node::{Activity, Demands, OsThread, Remote};
use crate::registry::{Claim, Snapshot, Want};
use crate::sync;

impl Requester<'_> {
    /// Calls `visit` for each thread while nothing else can reach its state. Returns the late.
    #[track_caller]
    pub(crate) fn sweep(
        self,
        terms: Terms<'_>,
        unless: Condition<'_>,
        visit: &mut dyn FnMut(&Remote),
    ) -> Result<Vec<Remote>, Error> {
        let _region = self.region_for_turn();
        self.pinned(|| {
            let core = self.core;
            let claim = &Claim::new(Want::Sweep, Some(OsThread::own()), self.header());
            // SAFETY: dropping the `Sweep` takes the claim out of the queue.
            let mut registry =
                unsafe { core.take_turn(self.lock_for_turn(), claim, self.me, terms.deadline) }?;
            let (threads, _inside) = (registry.pin(), Activity::Handshake.begin());
            drop(registry);
            let mut sweep = Sweep { core, claim, threads, left: 0 };
            if unless.is_some_and(|is_needless| is_needless()) {
                return Err(Error::NotNeeded);
            }
            Ok(sweep.run(terms, visit))
        })
    }
}

/// A sweep that has been served. Dropping it lets go of every thread that it has not visited.
struct Sweep<'a> {
    core: &'a Core,
    claim: &'a Claim<'a>,
    /// Pinned until the drop.
    threads: Snapshot,
    /// How many threads have our bit.
    left: usize,
}

impl Sweep<'_> {
    fn run(&mut self, terms: Terms<'_>, visit: &mut dyn FnMut(&Remote)) -> Vec<Remote> {
        let (core, claim, threads) = (self.core, self.claim, self.threads);
        let mut vigil = None::<Vigil<'_>>;
        let mut is_first = true;
        loop {
            let listening = (!is_first).then(|| core.sweepers.listen());
            let has_posted = self.post(std::mem::take(&mut is_first));
            let before = self.left;
            threads.iter().for_each(|thread| self.visit_if_ready(thread, visit));
            if self.left == 0 {
                return Vec::new();
            }
            let late =
                threads.iter().filter(|thread| core.lock().is_chosen(claim, thread.header()));
            if has_posted {
                let asked =
                    late.clone().filter(|thread| core.lock().take_kick(claim, thread.header()));
                match &mut vigil {
                    Some(vigil) => vigil.kick(asked),
                    None => vigil = Some(Vigil::begin(core, terms, asked)),
                }
            }
            let has_yielded = |it: &Remote| it.record().yields_to(Demands::STOP);
            let first = late
                .clone()
                .next()
                .filter(|thread| has_posted && core.lock().is_asked(claim, thread.header()));
            if first.is_some_and(|thread| sync::spin_until(|| has_yielded(thread))) {
                continue;
            }
            // Our own visits have rung the bell, so after one there is another round anyway.
            if let Some(listening) = listening.filter(|_| self.left == before) {
                if terms.deadline.has_passed() {
                    return late.cloned().collect();
                }
                let vigil = vigil.get_or_insert_with(|| Vigil::begin(core, terms, [].into_iter()));
                vigil.sleep(&core.sweepers, listening, late);
            }
        }
    }

    /// Posts `STOP` to each chosen thread whose turn can be had, and says whether there was one.
    fn post(&mut self, is_first: bool) -> bool {
        let (threads, mut has_posted) = (self.threads, false);
        for thread in threads.iter().map(Remote::header) {
            let mut registry = self.core.lock();
            self.left += usize::from(is_first && registry.choose(self.claim, thread));
            has_posted |= registry.ask(self.claim, thread);
        }
        if is_first {
            let mut registry = self.core.lock();
            let handover = registry.end_choosing(self.claim);
            self.core.hand_over(registry, handover);
        }
        if has_posted {
            self.core.settings.barrier.heavy();
        }
        has_posted
    }

    fn visit_if_ready(&mut self, thread: &Remote, visit: &mut dyn FnMut(&Remote)) {
        let (registry, header) = (self.core.lock(), thread.header());
        let has_yielded = || thread.record().yields_to(Demands::STOP);
        if !registry.is_asked(self.claim, header) {
            return;
        }
        // Listening is what makes the thread ring the sweepers' bell.
        if !has_yielded() && (header.yielded.listen(), !has_yielded()).1 {
            return;
        }
        let is_there = registry.begin_visit(header);
        drop(registry);
        if is_there {
            visit(thread);
        }
        self.let_go(thread);
    }

    /// Takes our bit off a thread, and ends the visit if there is one.
    fn let_go(&mut self, thread: &Remote) {
        let mut registry = self.core.lock();
        if !registry.is_chosen(self.claim, thread.header()) {
            return;
        }
        self.left -= 1;
        match registry.unchoose(self.claim, thread.header()) {
            Some(handover) => self.core.hand_over(registry, handover),
            None => {
                drop(registry);
                end_visit(self.core, thread, Want::Sweep);
            }
        }
    }
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        /// Leaves the queue even if dropping an abandoned state panics.
        struct Leave<'a>(&'a Core, &'a Claim<'a>);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                let mut registry = self.0.lock();
                // SAFETY: this is the sweep's pin, and it is done with its snapshot.
                unsafe { registry.unpin() };
                let handover = registry.leave_queue(self.1);
                self.0.hand_over(registry, handover);
            }
        }
        let (threads, _leave) = (self.threads, Leave(self.core, self.claim));
        if self.left > 0 {
            threads.iter().for_each(|thread| self.let_go(thread));
        }
    }
}
