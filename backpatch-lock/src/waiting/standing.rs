//! What the others know of a waiter, and each way in which that changes.
//!
//! All of it is read and written with the waiter's queue locked.
//!
//! | From     | To       | By              | Called by                          |
//! | -------- | -------- | --------------- | ---------------------------------- |
//! | Any      | `Asleep` | `fall_asleep`   | The waiter                         |
//! | `Asleep` | `Awake`  | `choose`        | Whoever settles the queue          |
//! | `Asleep` | `Awake`  | `start_looking` | The same, for one that is barred   |
//! | `Asleep` | `Awake`  | `get_up`        | The waiter, whose time is up       |
//! | `Awake`  | `Aside`  | `step_aside`    | The waiter, which is about to park |

use std::cell::{Cell, RefCell};
use std::time::Duration;

use super::state::Access;
use crate::sync::{Deadline, after};

/// The interval at which a barred waiter looks again. It doubles from one to the other.
const FIRST_LOOK: Duration = Duration::from_millis(1);
const LAST_LOOK: Duration = Duration::from_millis(32);
/// How long a claim outlasts its waiter's stepping aside: enough for one that does not park after
/// all, or only for a short stop.
const GRACE: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Asleep,
    /// Running, and will settle the queue before it sleeps, parks or leaves.
    Awake,
    /// Perhaps parked, so nothing is expected of it.
    Aside,
}

pub(super) struct Standing {
    access: Access,
    stage: Cell<Stage>,
    /// Its next attempt need not heed `QUEUED`.
    is_chosen: Cell<bool>,
    claims: Cell<bool>,
    /// When the claim of a waiter that is aside ends.
    lapse: RefCell<Deadline>,
    /// The threads ahead may be stuck until this one has finished, so their claims do not bar it.
    is_urgent: Cell<bool>,
    /// The longest that it may next sleep, once it has been told to look again at intervals.
    next_look: Cell<Option<Duration>>,
}

impl Standing {
    pub(super) fn new(access: Access) -> Self {
        let (is_chosen, claims, is_urgent, next_look) = Default::default();
        let (stage, lapse) = (Cell::new(Stage::Awake), RefCell::new(Deadline::never()));
        Self { access, stage, is_chosen, claims, lapse, is_urgent, next_look }
    }

    pub(super) fn access(&self) -> Access {
        self.access
    }

    pub(super) fn is_asleep(&self) -> bool {
        self.stage.get() == Stage::Asleep
    }

    pub(super) fn is_aside(&self) -> bool {
        self.stage.get() == Stage::Aside
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.is_urgent.get()
    }

    /// Whether its looks have come to be as far apart as they get.
    pub(super) fn has_looked_long(&self) -> bool {
        self.next_look.get() == Some(LAST_LOOK)
    }

    /// The bit of the access that it claims, or zero.
    pub(super) fn claim(&self) -> u32 {
        let has_lapsed = || self.is_aside() && self.lapse.borrow().has_passed();
        if self.claims.get() && !has_lapsed() { self.access.bit() } else { 0 }
    }

    /// Bars those behind it from any access that conflicts with its own, until it leaves.
    pub(super) fn stake_claim(&self) {
        self.claims.set(true);
    }

    /// Returns when the sleep must end, if nothing ends it sooner.
    pub(super) fn fall_asleep(&self, is_urgent: bool) -> Deadline {
        self.stage.set(Stage::Asleep);
        self.is_chosen.set(false);
        self.is_urgent.set(is_urgent);
        let Some(interval) = self.next_look.get() else { return Deadline::never() };
        self.next_look.set(Some(LAST_LOOK.min(2 * interval)));
        after(interval)
    }

    /// Lets it try for the lock, and says whether the caller must wake it.
    #[must_use]
    pub(super) fn choose(&self) -> bool {
        self.is_chosen.set(true);
        self.stage.replace(Stage::Awake) == Stage::Asleep
    }

    /// Has it look again at intervals, and says whether the caller must wake it to tell it so.
    #[must_use]
    pub(super) fn start_looking(&self) -> bool {
        if self.next_look.get().is_some() {
            return false;
        }
        self.next_look.set(Some(FIRST_LOOK));
        self.stage.replace(Stage::Awake) == Stage::Asleep
    }

    /// Ends a sleep, and says whether the waiter was chosen.
    pub(super) fn get_up(&self) -> bool {
        self.stage.set(Stage::Awake);
        self.is_chosen.get()
    }

    /// Says whether the caller must settle the queue, since the others were counting on this one.
    #[must_use]
    pub(super) fn step_aside(&self) -> bool {
        let was_awake = self.stage.get() == Stage::Awake;
        if was_awake {
            self.stage.set(Stage::Aside);
            self.lapse.replace(after(GRACE).started());
        }
        was_awake
    }
}
