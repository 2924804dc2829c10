//! What the others know of a waiter, and each way in which that changes.
//!
//! All of it is read and written with the waiter's queue locked.
//!
//! | From     | To       | By              | Called by                          |
//! | -------- | -------- | --------------- | ---------------------------------- |
//! | Any      | `Asleep` | `fall_asleep`   | The waiter                         |
//! | `Asleep` | `Awake`  | `choose`        | Whoever settles the queue          |
//! | `Asleep` | `Awake`  | `await_lapse`   | The same, for one that is barred   |
//! | `Asleep` | `Awake`  | `get_up`        | The waiter, whose time is up       |
//! | `Awake`  | `Aside`  | `step_aside`    | The waiter, which is about to park |

use std::cell::{Cell, RefCell, RefMut};
use std::ptr::NonNull;
use std::time::Duration;

use super::gate::Gate;
use super::state::{Access, LockWord};
use crate::sync::{Deadline, after};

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

/// A sleep that ends when the claim of a waiter that is aside has lapsed.
#[derive(Clone, Copy, Default, PartialEq)]
enum Nap {
    #[default]
    No,
    Due,
    Begun,
}

pub(super) struct Standing {
    word: NonNull<dyn LockWord>,
    access: Access,
    stage: Cell<Stage>,
    /// Its next attempt need not heed `QUEUED`.
    is_chosen: Cell<bool>,
    claims: Cell<bool>,
    /// When the claim of a waiter that is aside ends.
    lapse: RefCell<Deadline>,
    /// The threads ahead may be stuck until this one has finished, so their claims do not bar it.
    is_urgent: Cell<bool>,
    nap: Cell<Nap>,
    /// For those who would pass it, while it is first and is blocked.
    gate: RefCell<Gate>,
}

// SAFETY: the pointer stands for a shared reference to something that is `Sync`.
unsafe impl Send for Standing {}

impl Standing {
    /// # Safety
    ///
    /// `word` outlives the result.
    pub(super) unsafe fn new(word: &(dyn LockWord + 'static), access: Access) -> Self {
        let (is_chosen, claims, is_urgent, nap, gate) = Default::default();
        let (stage, lapse) =
            (Cell::new(Stage::Awake), RefCell::new(Deadline::after(Duration::MAX)));
        Self { word: word.into(), access, stage, is_chosen, claims, lapse, is_urgent, nap, gate }
    }

    pub(super) fn word(&self) -> &dyn LockWord {
        // SAFETY: the promise made to `new`.
        unsafe { self.word.as_ref() }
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

    pub(super) fn is_chosen(&self) -> bool {
        self.is_chosen.get()
    }

    pub(super) fn gate(&self) -> RefMut<'_, Gate> {
        self.gate.borrow_mut()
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
        let naps = self.nap.get() == Nap::Due;
        self.nap.set(if naps { Nap::Begun } else { Nap::No });
        if naps { after(GRACE) } else { Deadline::after(Duration::MAX) }
    }

    /// Lets it try for the lock, and says whether the caller must wake it.
    #[must_use]
    pub(super) fn choose(&self) -> bool {
        self.is_chosen.set(true);
        self.stage.replace(Stage::Awake) == Stage::Asleep
    }

    /// Has it look again once a claim has lapsed, and says whether the caller must wake it to tell it so.
    #[must_use]
    pub(super) fn await_lapse(&self) -> bool {
        if self.nap.get() != Nap::No {
            return false;
        }
        self.nap.set(Nap::Due);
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
