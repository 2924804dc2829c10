//! Who among a lock's waiters goes next.
//!
//! One function, [`settle`], decides from the word and the queue alone. It runs after every change
//! that could let a sleeper in: a release that finds `QUEUED`, and a waiter's going to sleep,
//! stepping aside or leaving. So a waiter that is awake is sure to run it again, and until then
//! releases need not.
//!
//! A waiter that has starved *claims* its access. So does a writer as soon as readers keep it out,
//! since it might never be woken otherwise. A claim keeps `QUEUED` set, which sends newcomers to the
//! back of the queue, and bars those behind it from any access that conflicts with it.
//!
//! Nothing tells a barred waiter that the claim has lapsed, or that it has itself become urgent. So
//! the first of them looks again at intervals. If that goes on for long, they all do, since each has
//! its own answer to whether it is urgent.

use super::queue::{Queue, Table, key_of};
use super::standing::Standing;
use super::state::{Access, LockWord, QUEUED, WRITER};
use crate::sync::table;

table! {
    static LINES: Table<Standing>;
}

pub(super) fn lines() -> &'static Table<Standing> {
    &LINES
}

/// Called after a release that found `QUEUED` set.
#[cold]
pub(crate) fn released(word: &dyn LockWord) {
    settle(&LINES.lock(key_of(word)), word);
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
    let (mut taken, mut claimed) = (state, 0);
    let (mut is_any_present, mut is_any_awake) = (false, false);
    // The first barred waiter decides this.
    let mut all_look = None;
    for waiter in queue.iter() {
        let access = waiter.access();
        if waiter.is_aside() {
            claimed |= waiter.claim();
            continue;
        }
        let mut must_wake = false;
        if access.is_blocked_by(taken) {
            if access.bit() == WRITER && taken & WRITER == 0 {
                waiter.stake_claim();
            }
        } else if waiter.is_urgent() || !access.is_blocked_by(claimed) {
            taken |= access.bit();
            must_wake = waiter.choose();
        } else if all_look != Some(false) {
            all_look.get_or_insert(waiter.has_looked_long());
            must_wake = waiter.start_looking();
        }
        if must_wake {
            queue.wake(waiter);
        }
        claimed |= waiter.claim();
        is_any_present = true;
        is_any_awake |= !waiter.is_asleep();
        if taken & WRITER != 0 {
            break;
        }
    }
    claimed != 0 || is_any_present && !is_any_awake
}

/// Whether an urgent caller may take the lock at once, ahead of the queue.
///
/// Not if the first waiter is urgent too. Then the caller queues, and is let past that waiter only
/// if it is blocked. So there is still an order when every thread says that it is urgent.
pub(super) fn may_jump(queue: &Queue<'_, Standing>, word: &dyn LockWord, access: Access) -> bool {
    let first = queue.iter().find(|waiter| !waiter.is_aside());
    !access.is_blocked_by(word.state()) && first.is_none_or(|first| !first.is_urgent())
}
