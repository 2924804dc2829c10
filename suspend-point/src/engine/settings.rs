//! A world's settings.

use std::ptr::NonNull;
use std::time::Duration;

use crate::node::{Header, Kick};
use crate::report::Late;

/// The fences of so many round trips cost about ten times as much as one heavy barrier.
const PROBATION: u32 = (1 << 14) + 1;

type Complaint = Box<dyn Fn(Late<'_>) + Send + Sync>;

/// A hook that takes a thread's state, with the state's type erased.
pub(crate) struct StateHook(Box<dyn Fn(NonNull<Header>) + Send + Sync>);

impl StateHook {
    pub(crate) fn new<T: 'static>(hook: impl Fn(&mut T) + Send + Sync + 'static) -> Self {
        // SAFETY: the promise made to `call`.
        Self(Box::new(move |node| hook(unsafe { &mut *Header::state::<T>(node) })))
    }

    /// # Safety
    ///
    /// The node's state is of the hook's type, and the caller has it to itself.
    pub(crate) unsafe fn call(&self, node: NonNull<Header>) {
        (self.0)(node);
    }
}

pub(crate) struct Settings {
    /// How many times a thread resists before it goes light. With zero it never does.
    pub(crate) probation: u32,
    pub(crate) kick: Option<Kick>,
    pub(crate) kick_period: Duration,
    pub(crate) on_late: Option<(Duration, Complaint)>,
    /// The threshold when there is no such hook.
    pub(crate) patience: Duration,
    pub(crate) before_yield: Option<StateHook>,
    pub(crate) saves_stacks: bool,
    pub(crate) times_pauses: bool,
}

impl Settings {
    pub(crate) fn new() -> Self {
        Self {
            probation: PROBATION,
            kick: None,
            kick_period: Duration::MAX,
            on_late: None,
            patience: super::stuck::PATIENCE,
            before_yield: None,
            saves_stacks: false,
            times_pauses: false,
        }
    }

    /// How long a wait lasts before it is reported.
    pub(crate) fn threshold(&self) -> Duration {
        self.on_late.as_ref().map_or(self.patience, |it| it.0)
    }

    /// Whether a request reads no clock and runs none of the embedder's code until it sleeps.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.kick.is_none() && !self.times_pauses
    }

    /// Whether a thread has anything to do before it yields.
    #[inline]
    pub(crate) fn has_yield_hooks(&self) -> bool {
        self.before_yield.is_some() || self.saves_stacks || self.times_pauses
    }
}
