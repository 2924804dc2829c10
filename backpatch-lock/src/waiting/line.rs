//! Who among a lock's waiters goes next.
//!
//! One function, [`settle`], decides from the word and the queue alone. It runs after every change
//! that could let a sleeper in: a release that finds `QUEUED`, and a waiter's going to sleep,
//! stepping aside or leaving. So a waiter that is awake is sure to run it again, and until then
//! releases need not. It stops at the first waiter that is awake or cannot go on, so serving a crowd
//! takes time in proportion to its size.
//!
//! A waiter that has starved *claims* its access. So does a writer as soon as readers keep it out,
//! since it might never be woken otherwise. A claim keeps `QUEUED` set, which sends newcomers to the
//! back of the queue. Each asks [`may_pass`] first, and again whenever it looks up from its sleep.

use std::time::Duration;

use super::queue::{Node, Queue, Table, key_of};
use super::standing::Standing;
use super::state::{Access, LockWord, QUEUED, READERS, WRITER};
use crate::sync::table;

/// How many blocked upgradable readers are passed over, for the plain readers behind them.
const MOST_PASSED_OVER: usize = 16;

table! {
    static LINES: Table<Standing>;
}

pub(super) fn lines() -> &'static Table<Standing> {
    &LINES
}

/// Called after a release that found `QUEUED` set, with the [`key_of`] the word.
///
/// By now another thread may have taken the lock and freed it. So the word is reached only through a
/// waiter, which borrows it. If there is none, the last has cleared `QUEUED`.
#[cold]
pub(crate) fn released(key: usize) {
    let queue = LINES.lock(key);
    if let Some(waiter) = queue.iter().next() {
        settle(&queue, waiter.word());
    }
}

/// Has a waiter step aside, given the [`key_of`] its word and its node. It need not be there.
#[cold]
pub(super) fn set_aside(word: usize, node: usize) {
    let queue = LINES.lock(word);
    if let Some(waiter) = queue.iter().find(|&it| key_of(it) == node).filter(|it| it.step_aside()) {
        settle(&queue, waiter.word());
    }
}

/// Has the first waiter claim the lock, so that it goes before any newcomer. The caller holds the lock.
#[cold]
pub(crate) fn favour_first(word: &dyn LockWord) {
    let queue = LINES.lock(key_of(word));
    first_present(&queue).inspect(|first| first.stake_claim());
    settle(&queue, word);
}

/// Wakes the waiters that can go on, and leaves `QUEUED` set only if it is needed.
pub(super) fn settle(queue: &Queue<'_, Standing>, word: &dyn LockWord) {
    let state = word.state();
    let mut needs_mark = choose(queue, state);
    if state & QUEUED == 0 {
        if !needs_mark {
            return;
        }
        // A release before the mark has told nobody. One after it will settle in its turn.
        let marked = word.mark();
        needs_mark = marked == state || choose(queue, marked);
    }
    if !needs_mark {
        word.unmark();
    }
}

/// Goes through the waiters in order, and says whether the lock needs `QUEUED`.
fn choose(queue: &Queue<'_, Standing>, state: u32) -> bool {
    // `taken` is the state as it will be once the chosen are in.
    let (mut taken, mut claimed, mut passed_over) = (state, 0, 0);
    let (mut is_any_present, mut is_any_awake) = (false, false);
    for waiter in queue.iter() {
        if waiter.is_aside() {
            match waiter.claim() {
                // It finds its place again by its time of arrival.
                0 => queue.remove(waiter),
                claim => claimed |= claim,
            }
            continue;
        }
        let (access, was_asleep) = (waiter.access(), waiter.is_asleep());
        let (must_wake, is_last) = if access.is_blocked_by(taken) {
            if access.bit() == WRITER && taken & WRITER == 0 {
                waiter.stake_claim();
            }
            passed_over += 1;
            (false, access != Access::Upgradable || passed_over > MOST_PASSED_OVER)
        } else if waiter.is_urgent() || !access.is_blocked_by(claimed) {
            taken |= access.bit();
            (waiter.choose(), false)
        } else {
            (waiter.await_lapse(), true)
        };
        if must_wake {
            queue.wake(waiter);
        }
        claimed |= waiter.claim();
        is_any_present = true;
        is_any_awake |= !waiter.is_asleep();
        if is_last || taken & WRITER != 0 {
            break;
        }
        if !was_asleep {
            // The rest are left to it, and one of them may have a claim.
            return claimed != 0 || state & QUEUED != 0;
        }
    }
    claimed != 0 || is_any_present && !is_any_awake
}

fn first_present<'q>(queue: &'q Queue<'_, Standing>) -> Option<&'q Node<Standing>> {
    queue.iter().find(|waiter| !waiter.is_aside())
}

/// Whether an urgent waiter goes before all the others. Not if the first is urgent too, so there is
/// still an order when every thread says that it is.
pub(super) fn has_room_at_front(queue: &Queue<'_, Standing>) -> bool {
    first_present(queue).is_none_or(|first| !first.is_urgent())
}

/// Lets a caller try for the lock ahead of the queue, or says when to ask again, if there is a time.
///
/// One that is urgent needs no `stillness` of the readers that keep the first waiter out.
pub(super) fn may_pass(
    queue: &Queue<'_, Standing>,
    word: &dyn LockWord,
    access: Access,
    stillness: Option<Duration>,
) -> Result<(), Option<Duration>> {
    if stillness.is_some() && queue.iter().next().is_none() {
        return Err(None);
    }
    let state = word.state();
    let blocked = first_present(queue).filter(|first| first.access().is_blocked_by(state));
    match (blocked, stillness) {
        _ if access.is_blocked_by(state) => Err(None),
        (Some(first), Some(least)) => first.gate().pass(state & READERS, least).map_err(Some),
        (Some(_), None) => Ok(()),
        (None, None) if has_room_at_front(queue) => Ok(()),
        (None, _) => Err(None),
    }
}
