//! Atomics, cells, sleeping and the clock: the real ones, or loom's under `--cfg loom`. Everything
//! above this module is the same code in both builds.

#[cfg_attr(all(target_os = "linux", not(all(loom, feature = "loom"))), path = "futex.rs")]
#[cfg_attr(not(all(target_os = "linux", not(all(loom, feature = "loom")))), path = "condvar.rs")]
mod bell;
#[cfg_attr(all(loom, feature = "loom"), path = "model.rs")]
#[cfg_attr(not(all(loom, feature = "loom")), path = "real.rs")]
mod imp;
#[cfg(all(target_os = "linux", not(all(loom, feature = "loom"))))]
mod process;

use std::time::Duration;

pub(crate) use bell::{Bell, Ringer};
pub(crate) use imp::*;

/// Declares a function that is `const` except under loom, whose types cannot be.
macro_rules! const_unless_loom {
    ($(#[$attr:meta])* $vis:vis fn $($rest:tt)*) => {
        #[cfg(not(all(loom, feature = "loom")))]
        $(#[$attr])*
        $vis const fn $($rest)*

        #[cfg(all(loom, feature = "loom"))]
        $(#[$attr])*
        $vis fn $($rest)*
    };
}
pub(crate) use const_unless_loom;

/// When a wait ends. `None` never comes.
pub(crate) type Deadline = Option<Instant>;

/// A time too distant for the clock is no deadline at all.
#[inline]
pub(crate) fn after(timeout: Duration) -> Deadline {
    if timeout == Duration::MAX { None } else { Instant::now().checked_add(timeout) }
}

/// A caller's deadline, on this module's clock.
pub(crate) fn at(deadline: std::time::Instant) -> Deadline {
    after(deadline.saturating_duration_since(std::time::Instant::now()))
}

pub(crate) fn has_passed(deadline: Deadline) -> bool {
    deadline.is_some_and(|end| Instant::now() >= end)
}

pub(crate) fn earlier(one: Deadline, other: Deadline) -> Deadline {
    one.into_iter().chain(other).min()
}
