//! A handshake with every thread, in which none waits for another.
//!
//! A sweep sets its bit in each thread's ledger. It then goes round the threads that still have the
//! bit: it takes a turn that has come free and posts `STOP`, or visits a thread that has yielded.
//! It never waits for one thread or one turn, only for any of them.

use crate::error::Error;
use crate::gather::{Terms, Vigil};
use crate::node::Status;
use crate::os_thread::{Activity, OsThread};
use crate::record::Requests;
use crate::registry::Core;
use crate::remote::Remote;
use crate::request::{Condition, Requester};
use crate::roster::Snapshot;
use crate::sync;
use crate::turns::{Claim, Want};

impl Requester<'_> {
    /// Calls `visit` for each thread while nothing else can reach its state. Returns the late.
    #[track_caller]
    pub(crate) fn sweep(
        self,
        terms: Terms,
        unless: Condition<'_>,
        visit: &mut dyn FnMut(&Remote),
    ) -> Result<Vec<Remote>, Error> {
        let _region = self.region_for_turn();
        self.pinned(|| {
            let (core, owner) = (self.core, OsThread::own());
            let claim = &Claim::new(Want::Sweep, Some(owner), self.me);
            let mut registry = core.take_turn(self.lock_for_turn(), claim, None, terms.deadline)?;
            let (threads, _inside) = (registry.roster.pin(), Activity::Handshake.begin());
            drop(registry);
            let mut sweep = Sweep { core, claim, owner, threads, left: 0 };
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
    owner: OsThread,
    /// Pinned until the drop.
    threads: Snapshot,
    /// How many threads have our bit.
    left: usize,
}

impl Sweep<'_> {
    fn run(&mut self, terms: Terms, visit: &mut dyn FnMut(&Remote)) -> Vec<Remote> {
        let (core, threads) = (self.core, self.threads);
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
            let late = threads.iter().filter(|thread| self.wants(thread));
            if has_posted {
                let asked = late.clone().filter(|thread| self.take_kick(thread));
                match &mut vigil {
                    Some(vigil) => vigil.kick(asked),
                    None => vigil = Some(Vigil::begin(core, terms, asked)),
                }
            }
            let has_yielded = |it: &Remote| it.record().yields_to(Requests::STOP);
            let first = late.clone().next().filter(|thread| has_posted && self.has_turn(thread));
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

    fn wants(&self, thread: &Remote) -> bool {
        let registry = self.core.lock();
        thread.header().ledger(&*registry).sweeps.get() & self.claim.sweep_bit() != 0
    }

    fn has_turn(&self, thread: &Remote) -> bool {
        let registry = self.core.lock();
        thread.header().ledger(&*registry).turn.get() == Some(self.owner)
    }

    fn take_kick(&self, thread: &Remote) -> bool {
        let registry = self.core.lock();
        let ledger = thread.header().ledger(&*registry);
        ledger.turn.get() == Some(self.owner) && ledger.needs_kick.take()
    }

    /// Posts `STOP` to each wanted thread whose turn can be had, and says whether there was one.
    fn post(&mut self, is_first: bool) -> bool {
        let (threads, mut has_posted) = (self.threads, false);
        for thread in threads.iter() {
            let mut registry = self.core.lock();
            let (sweeps, bit) =
                (&thread.header().ledger(&*registry).sweeps, self.claim.sweep_bit());
            if is_first && thread.header().status() == Status::Attached {
                sweeps.set(sweeps.get() | bit);
                self.left += 1;
            }
            if sweeps.get() & bit != 0 && registry.turns.take_for_sweep(self.claim, thread.header())
            {
                thread.record().request(Requests::STOP);
                thread.header().ledger(&*registry).needs_kick.set(true);
                has_posted = true;
            }
        }
        if is_first {
            let mut registry = self.core.lock();
            let wake = registry.turns.end_choosing(self.claim);
            self.core.unlock_after_turn(registry, wake);
        }
        if has_posted {
            self.core.settings.barrier.heavy();
        }
        has_posted
    }

    fn visit_if_ready(&mut self, thread: &Remote, visit: &mut dyn FnMut(&Remote)) {
        let registry = self.core.lock();
        let (header, ledger) = (thread.header(), thread.header().ledger(&*registry));
        let has_yielded = || thread.record().yields_to(Requests::STOP);
        if ledger.turn.get() != Some(self.owner) {
            return;
        }
        // Listening is what makes the thread ring the sweepers' bell.
        if !has_yielded() && (header.yielded.listen(), !has_yielded()).1 {
            return;
        }
        let is_there = header.status() == Status::Attached;
        ledger.is_visited.set(is_there);
        drop(registry);
        if is_there {
            visit(thread);
        }
        self.let_go(thread);
    }

    /// Takes our bit off a thread, and ends the visit if there is one.
    fn let_go(&mut self, thread: &Remote) {
        let mut registry = self.core.lock();
        let (ledger, bit) = (thread.header().ledger(&*registry), self.claim.sweep_bit());
        if ledger.sweeps.get() & bit == 0 {
            return;
        }
        ledger.sweeps.set(ledger.sweeps.get() & !bit);
        self.left -= 1;
        if ledger.turn.get() == Some(self.owner) {
            drop(registry);
            self.core.end_visit(thread, Want::Sweep);
        } else {
            let wake = registry.turns.serve();
            self.core.unlock_after_turn(registry, wake);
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
                unsafe { registry.roster.unpin() };
                let wake = registry.turns.leave(self.1);
                self.0.unlock_after_turn(registry, wake);
            }
        }
        let (threads, _leave) = (self.threads, Leave(self.core, self.claim));
        if self.left > 0 {
            threads.iter().for_each(|thread| self.let_go(thread));
        }
    }
}
