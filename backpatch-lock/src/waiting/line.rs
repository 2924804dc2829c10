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

use std::cell::Cell;
use std::time::Duration;

use super::queue::{Node, Queue, Table, key_of};
use super::state::{Access, LockWord, QUEUED, WRITER};
use crate::sync::{Deadline, after, has_passed, table};

/// The interval at which a barred waiter looks again. It doubles from one to the other.
const FIRST_LOOK: Duration = Duration::from_millis(1);
const LAST_LOOK: Duration = Duration::from_millis(32);

table! {
    static LINES: Table<Standing>;
}

pub(super) fn lines() -> &'static Table<Standing> {
    &LINES
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Asleep,
    /// Running, and will settle the queue before it sleeps, parks or leaves.
    Awake,
    /// Perhaps parked, so nothing is expected of it. Its claim lapses at the deadline.
    Aside(Deadline),
}

/// What the others know of a waiter.
pub(super) struct Standing {
    pub(super) access: Access,
    pub(super) stage: Cell<Stage>,
    /// Its next attempt need not heed `QUEUED`.
    pub(super) is_chosen: Cell<bool>,
    pub(super) claims: Cell<bool>,
    /// The threads ahead may be stuck until this one has finished, so their claims do not bar it.
    pub(super) is_urgent: Cell<bool>,
    /// The longest that it may next sleep, once it has been told to look again at intervals.
    next_look: Cell<Option<Duration>>,
}

impl Standing {
    pub(super) fn new(access: Access) -> Self {
        let (is_chosen, claims, is_urgent, next_look) = Default::default();
        Self { access, stage: Cell::new(Stage::Awake), is_chosen, claims, is_urgent, next_look }
    }

    /// When the coming sleep must end, if nothing ends it sooner.
    pub(super) fn take_look(&self) -> Deadline {
        let interval = self.next_look.get()?;
        self.next_look.set(Some(LAST_LOOK.min(2 * interval)));
        after(interval)
    }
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
    let rouse = |waiter: &Node<Standing>| {
        if waiter.stage.replace(Stage::Awake) == Stage::Asleep {
            queue.wake(waiter);
        }
    };
    // `taken` is the state as it will be once the chosen are in.
    let (mut taken, mut claimed) = (state, 0);
    let (mut is_any_present, mut is_any_awake) = (false, false);
    // The first barred waiter decides this.
    let mut all_look = None;
    for waiter in queue.iter() {
        let access = waiter.access;
        if let Stage::Aside(lapse) = waiter.stage.get() {
            if waiter.claims.get() && !has_passed(lapse) {
                claimed |= access.bit();
            }
            continue;
        }
        if access.is_blocked_by(taken) {
            if access.bit() == WRITER && taken & WRITER == 0 {
                waiter.claims.set(true);
            }
        } else if waiter.is_urgent.get() || !access.is_blocked_by(claimed) {
            taken |= access.bit();
            waiter.is_chosen.set(true);
            rouse(waiter);
        } else if all_look != Some(false) {
            all_look.get_or_insert(waiter.next_look.get() == Some(LAST_LOOK));
            if waiter.next_look.get().is_none() {
                waiter.next_look.set(Some(FIRST_LOOK));
                rouse(waiter);
            }
        }
        if waiter.claims.get() {
            claimed |= access.bit();
        }
        is_any_present = true;
        is_any_awake |= waiter.stage.get() == Stage::Awake;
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
    let first = queue.iter().find(|waiter| !matches!(waiter.stage.get(), Stage::Aside(_)));
    !access.is_blocked_by(word.state()) && first.is_none_or(|first| !first.is_urgent.get())
}
