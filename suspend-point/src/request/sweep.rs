//! A handshake with every thread, in which none waits for another.
//!
//! A sweep sets its bit in each thread's ledger, and takes each one's turn as it comes free. It visits
//! an idle thread there and then. It asks those that are running all together, and visits each as it
//! comes, so it never waits for one thread or one turn, only for any of them. If visits are slow, it
//! lets the others go on during each, and asks them again.

use std::mem;
use std::time::Duration;

use super::handshake::end_by_turn;
use super::{Condition, Requester};
use crate::engine::{Core, Terms, Vigil};
use crate::error::Error;
use crate::node::{Activity, Chain, Demands, OsThread, Record, Remote, ThreadId};
use crate::registry::{Claim, Want};
use crate::sync::{self, Deadline, barrier};

/// A thread that has come is kept waiting for others' visits for about this long at most.
const QUICK: Duration = Duration::from_micros(100);

type Visit<'a> = &'a mut dyn FnMut(&Remote);

impl Requester<'_> {
    /// Calls `visit` for each thread while nothing else can reach its state. Returns the late.
    pub(crate) fn sweep(
        self,
        terms: &Terms<'_>,
        unless: Condition<'_>,
        visit: Visit<'_>,
    ) -> Result<Vec<Remote>, Error> {
        let _region = self.region_for_turn();
        self.pinned(|| {
            let core = self.core;
            let claim = &Claim::new(Want::Sweep, Some(OsThread::own()), self.header());
            // SAFETY: dropping the `Place` takes the claim out of the queue.
            drop(unsafe { core.take_turn(core.lock(), claim, self.me, terms) }?);
            let (_place, _inside) = (Place(core, claim), Activity::Handshake.begin(core));
            if unless.is_some_and(|is_needless| is_needless()) {
                return Err(Error::NotNeeded);
            }
            Ok(Sweep::begin(core, claim).run(terms, visit))
        })
    }
}

/// A sweep's place in the queue, which it leaves even if dropping an abandoned state panics.
struct Place<'a>(&'a Core, &'a Claim<'a>);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut registry = self.0.lock();
        let handover = registry.end_sweep(self.1);
        self.0.hand_over(registry, handover);
    }
}

/// Dropping it lets go of every thread whose turn it has.
struct Sweep<'a> {
    core: &'a Core,
    claim: &'a Claim<'a>,
    /// The first chosen thread whose turn it has yet to take.
    untaken: Option<ThreadId>,
    /// The running threads whose turns it has: those that this round has yet to look at, and the rest.
    running: Chain,
    passed: Chain,
    /// Whether `STOP` is posted to all of those.
    has_asked: bool,
    /// Whether the last visits were quick.
    is_quick: bool,
}

impl<'a> Sweep<'a> {
    fn begin(core: &'a Core, claim: &'a Claim<'a>) -> Self {
        let mut registry = core.lock();
        let handover = registry.choose_all(claim);
        core.hand_over(registry, handover);
        let [running, passed] = [(); 2].map(|()| Chain::new(|ledger| &ledger.next_in_request));
        let untaken = Some(ThreadId::FIRST);
        Self { core, claim, untaken, running, passed, has_asked: false, is_quick: false }
    }

    fn run(&mut self, terms: &Terms<'_>, visit: Visit<'_>) -> Vec<Remote> {
        let core = self.core;
        let (mut vigil, mut listening) = (None::<Vigil<'_>>, None);
        loop {
            self.take_turns(visit);
            if self.running.is_empty() && self.untaken.is_none() {
                return Vec::new();
            }
            let vigil = vigil.get_or_insert_with(|| Vigil::begin(core, terms, [].into_iter()));
            if self.ask() {
                vigil.kick(self.running.iter().filter(|thread| !has_yielded(thread)));
                sync::spin_until(|| self.running.iter().take(sync::FEW_THREADS).any(has_yielded));
                Record::settle(self.running.iter().map(Remote::record), Demands::STOP);
            }
            // Our own visits ring the bell, so after one there is another round anyway.
            if let (false, Some(listening)) = (self.visit_arrivals(visit), listening) {
                if terms.deadline.has_passed() {
                    return self.late();
                }
                vigil.sleep(&core.sweepers, listening, self.running.iter());
            }
            listening = Some(core.sweepers.listen());
        }
    }

    /// Takes each turn that has come free, and visits the threads that are idle.
    fn take_turns(&mut self, visit: Visit<'_>) {
        let mut next = self.untaken.take();
        while let Some(first) = next {
            let mut registry = self.core.lock();
            let Some(thread) = registry.chosen_from(self.claim, first).next().cloned() else {
                return;
            };
            next = Some(thread.id().next());
            if !registry.take_chosen(self.claim, thread.header()) {
                self.untaken.get_or_insert(thread.id());
                continue;
            }
            let is_idle = !thread.record().is_cooperative() && !thread.record().is_light();
            if is_idle {
                thread.record().post(Demands::STOP);
                barrier::fence_after_update();
            }
            let is_there = (is_idle && has_yielded(&thread)).then(|| registry.begin_visit(&thread));
            drop(registry);
            // The next visit may be long, and the running have not all been asked now.
            self.let_running_go_on();
            match is_there {
                Some(is_there) => {
                    self.visit(&thread, is_there, visit);
                    continue;
                }
                None if is_idle => self.withdraw(&thread),
                None => {}
            }
            self.running.push(thread);
        }
    }

    /// Posts `STOP` to the running threads, and says whether they lacked it.
    fn ask(&mut self) -> bool {
        let is_new = !self.running.is_empty() && !mem::replace(&mut self.has_asked, true);
        if is_new {
            self.running.iter().for_each(|thread| thread.record().post(Demands::STOP));
            barrier::fence_after_update();
        }
        is_new
    }

    /// Visits the running threads that have come, and says whether there was one.
    fn visit_arrivals(&mut self, visit: Visit<'_>) -> bool {
        let (quick, mut has_visited) = (Deadline::after(QUICK), false);
        while let Some(thread) = self.running.next() {
            // Listening is what makes the thread ring the sweepers' bell.
            let has_come = || {
                has_yielded(&thread) || (thread.header().yielded.listen(), has_yielded(&thread)).1
            };
            if !self.has_asked || !has_come() {
                self.passed.push(thread);
                continue;
            }
            if quick.has_passed() || !self.is_quick {
                self.let_running_go_on();
            }
            let own = Deadline::after(QUICK).started();
            let is_there = self.core.lock().begin_visit(&thread);
            self.visit(&thread, is_there, visit);
            (self.is_quick, has_visited) = (!own.has_passed(), true);
        }
        self.running = self.passed.drain();
        has_visited
    }

    fn let_running_go_on(&mut self) {
        if mem::take(&mut self.has_asked) {
            self.running.iter().chain(self.passed.iter()).for_each(|thread| self.withdraw(thread));
        }
    }

    fn withdraw(&self, thread: &Remote) {
        if thread.record().withdraw(Demands::STOP) {
            self.core.wake(thread);
        }
    }

    /// Visits a thread that has yielded, unless it has detached, and gives back its turn.
    fn visit(&self, thread: &Remote, is_there: bool, visit: Visit<'_>) {
        let _end = sync::finally(|| end_by_turn(self.core, thread));
        if is_there {
            visit(thread);
        }
    }

    /// In order of id.
    fn late(&self) -> Vec<Remote> {
        let mut late = Vec::from_iter(self.running.iter().cloned());
        late.extend(self.core.lock().chosen_from(self.claim, ThreadId::FIRST).cloned());
        late.sort_by_key(Remote::id);
        late
    }
}

fn has_yielded(thread: &Remote) -> bool {
    thread.record().yields_to(Demands::STOP)
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        let threads = self.running.drain().chain(self.passed.drain());
        sync::finish_each(threads, |thread| end_by_turn(self.core, &thread));
    }
}
