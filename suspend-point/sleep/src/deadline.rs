//! When to give up waiting.

use std::cell::Cell;
use std::time::Duration;
#[cfg(not(all(loom, feature = "loom")))]
use std::time::Instant;

#[cfg(all(loom, feature = "loom"))]
use crate::futex::Instant;

/// When to give up waiting.
///
/// Its time starts to run when it is first asked about, so a caller with nothing to wait for never
/// reads the clock. Some targets have none. Pass it by reference, so that all agree on the start.
///
/// It allocates nothing, and is safe in a signal handler.
#[derive(Debug)]
pub struct Deadline(Cell<End>);

/// Once started, these are in order of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum End {
    Passed,
    At(Instant),
    Never,
    Unstarted(Duration),
}

impl Deadline {
    /// One that comes `timeout` after its start. A time too distant for the clock never comes, and
    /// [`Duration::MAX`] does not even read it.
    ///
    /// In a model, a zero timeout has passed and any other never does.
    #[inline]
    pub const fn after(timeout: Duration) -> Self {
        let is_modelled = cfg!(all(loom, feature = "loom")) && !timeout.is_zero();
        let is_endless = is_modelled || matches!(timeout, Duration::MAX);
        Self(Cell::new(if is_endless { End::Never } else { End::Unstarted(timeout) }))
    }

    /// As [`after`](Self::after), for a model in which time has to pass. A sleep until this deadline lets
    /// the other threads run, and then its time is up.
    #[cfg(all(loom, feature = "loom"))]
    pub const fn after_even_in_models(timeout: Duration) -> Self {
        Self(Cell::new(End::Unstarted(timeout)))
    }

    /// Starts its time now, unless it has started.
    #[inline]
    #[must_use]
    pub fn started(self) -> Self {
        self.end();
        self
    }

    /// Starts both, and returns whichever comes first.
    #[inline]
    #[must_use]
    pub fn min(&self, other: &Self) -> Self {
        Self(Cell::new(self.end().min(other.end())))
    }

    /// Starts it, and returns the time that is left, or `None` if it never comes.
    #[inline]
    pub fn remaining(&self) -> Option<Duration> {
        match self.end() {
            End::Passed => Some(Duration::ZERO),
            End::At(end) => Some(end.saturating_duration_since(Instant::now())),
            End::Never | End::Unstarted(_) => None,
        }
    }

    /// Starts it, and says whether it has come.
    #[inline]
    pub fn has_passed(&self) -> bool {
        self.remaining() == Some(Duration::ZERO)
    }

    /// Never `Unstarted`.
    #[inline]
    fn end(&self) -> End {
        if let End::Unstarted(timeout) = self.0.get() {
            self.0.set(match timeout {
                Duration::ZERO => End::Passed,
                Duration::MAX => End::Never,
                _ => Instant::now().checked_add(timeout).map_or(End::Never, End::At),
            });
        }
        self.0.get()
    }
}
