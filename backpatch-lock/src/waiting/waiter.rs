//! The loop of a contended acquire: wait in preemptive mode, come back, and try.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::time::Duration;

use super::caller::{Caller, Risk};
use super::line::{has_room_at_front, lines, may_pass, set_aside, settle};
use super::queue::{Entry, Place, key_of};
use super::standing::Standing;
use super::state::{Access, LockWord, QUEUED};
use super::vigil::Vigil;
use crate::sync::{Backoff, Deadline, after, thread_local};

/// A waiter that has been queued for this long, and still has to sleep, claims the lock.
const PATIENCE: Duration = Duration::from_micros(500);
/// How long the readers that keep a writer out must have been still before another reader passes it:
/// if they may be parked, and otherwise. Then the newcomer may be one of them, or be helping a handshake.
const STILLNESS_AT_RISK: Duration = Duration::from_millis(8);
const STILLNESS: Duration = Duration::from_millis(500);

thread_local! {
    // The keys of the word and the entry of this thread's innermost wait. Fibers can leave it stale.
    static WAIT: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// Waits and tries until `attempt` takes the lock, or `check` gives a reason to stop.
///
/// `attempt` is told whether it may ignore `QUEUED`. `check` runs before each wait, and says when it
/// wants to run again. No wait outlasts `deadline`, but it is for `check` to give up then.
///
/// The runtime may park the caller in either of them and after a wait, but not once it has the lock.
pub(crate) fn acquire<E>(
    word: &(dyn LockWord + 'static),
    access: Access,
    caller: &dyn Caller,
    deadline: &Deadline,
    attempt: &dyn Fn(bool) -> bool,
    check: &dyn Fn() -> Result<Deadline, E>,
) -> Result<(), E> {
    // SAFETY: the entry ends with this call.
    let entry = pin!(lines().entry(key_of(word), unsafe { Standing::new(word, access) }));
    let outer = WAIT.with(|wait| wait.replace(Some((key_of(word), entry.node_key()))));
    if let Some((word, node)) = outer {
        // A hook of the runtime's has interrupted that wait, and nobody must count on it meanwhile.
        set_aside(word, node);
    }
    let waiter = Waiter {
        outer,
        word,
        access,
        caller,
        entry: entry.as_ref(),
        may_park: Cell::new(false),
        starves_at: after(PATIENCE),
        vigil: Vigil::default(),
    };
    let (mut backoff, mut outcome) = (Backoff::new(), None);
    loop {
        let mut round = || {
            let until = match check() {
                Ok(next_check) => deadline.min(&next_check),
                Err(error) => return Some(Err(error)),
            };
            // One that has no time left to stand back takes a free lock regardless.
            let mut may_pass = until.has_passed();
            if !may_pass {
                caller.wait_preemptively(&mut || may_pass = waiter.wait(&mut backoff, &until));
            }
            attempt(may_pass).then_some(Ok(()))
        };
        waiter.may_park.set(false);
        caller.before_parking(&|| waiter.expect_to_park(), &mut || {
            // A faulty runtime that calls this twice must not make it acquire twice.
            outcome = outcome.take().or_else(&mut round);
        });
        if let Some(outcome) = outcome {
            return outcome;
        }
        if deadline.remaining().is_none() {
            // A report runs the embedder's code, which the others must not wait for.
            waiter.vigil.offer_report(caller, &|risk, f| caller.explain(risk, f), || {
                waiter.expect_to_park()
            });
        }
    }
}

struct Waiter<'a> {
    /// What `WAIT` was before.
    outer: Option<(usize, usize)>,
    word: &'a dyn LockWord,
    access: Access,
    caller: &'a dyn Caller,
    /// Joins on the first sleep, and keeps its place until the acquire ends.
    entry: Pin<&'a Entry<'static, Standing>>,
    /// The runtime has given its warning for this round, and need not give another.
    may_park: Cell<bool>,
    /// Its time starts at the first sleep.
    starves_at: Deadline,
    vigil: Vigil,
}

impl Waiter<'_> {
    /// Returns when an attempt is worthwhile or `until` has passed, and says whether this waiter
    /// was chosen. `backoff` is kept between calls, so that one that keeps losing goes to sleep.
    fn wait(&self, backoff: &mut Backoff, until: &Deadline) -> bool {
        let mut state = 0;
        while backoff.delay(state & QUEUED == 0 && !self.entry.has_joined()) {
            state = self.word.state();
            if state & QUEUED == 0 && !self.access.is_blocked_by(state) {
                return false;
            }
        }
        *backoff = Backoff::new();
        self.caller.before_sleeping();
        loop {
            let risk = self.caller.risk();
            let is_chosen = self.sleep(risk, until);
            if is_chosen || risk.is_some() || until.has_passed() {
                return is_chosen;
            }
        }
    }

    fn sleep(&self, risk: Option<Risk>, until: &Deadline) -> bool {
        let is_by_holder = self.access.is_by_holder();
        let is_urgent =
            is_by_holder || self.caller.is_urgent() || risk.is_some_and(Risk::is_urgent);
        let is_hasty = matches!(risk, Some(Risk::Hold | Risk::NoSafepoint));
        let stillness = if is_hasty { STILLNESS_AT_RISK } else { STILLNESS };
        let is_starving = self.starves_at.has_passed();

        let mut place = self.entry.lock();
        let stillness = (!is_urgent).then_some(stillness);
        let Err(opening) = may_pass(&place.queue, self.word, self.access, stillness) else {
            return true;
        };
        let mut until = until.min(&self.vigil.next_look(risk, opening.is_some()));
        if let Some(opening) = opening {
            // In a model, only a reader that is at risk runs out of patience.
            until = until.min(&if is_hasty { after(opening) } else { Deadline::after(opening) });
        }
        if is_starving && place.own().is_chosen() {
            place.own().stake_claim();
        }
        match is_by_holder || is_urgent && has_room_at_front(&place.queue) {
            true => place.go_first(),
            false => place.join(),
        }
        let until = until.min(&place.own().fall_asleep(is_urgent));
        settle(&place.queue, self.word);

        while place.own().is_asleep() && !until.has_passed() {
            place = place.sleep(&until);
        }
        let is_chosen = place.own().get_up();
        if self.may_park.get() {
            self.step_aside(&place);
        }
        is_chosen
    }

    fn expect_to_park(&self) {
        self.may_park.set(true);
        if self.entry.has_joined() {
            self.step_aside(&self.entry.lock());
        }
    }

    /// Passes on the wake-up, if there was one.
    fn step_aside(&self, place: &Place<'_, '_, Standing>) {
        if place.own().step_aside() {
            settle(&place.queue, self.word);
        }
    }
}

/// However the acquire ends, with the lock, a timeout or a panic, the others are not forgotten.
impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        WAIT.with(|wait| wait.set(self.outer));
        if self.entry.has_joined() {
            let place = self.entry.lock();
            place.leave();
            settle(&place.queue, self.word);
        }
    }
}
