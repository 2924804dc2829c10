//! Atomics, cells, backoff and sleeping: the real ones, or loom's under `--cfg loom`. Everything
//! above this module is the same code in both builds.

mod bell;
#[cfg_attr(all(loom, feature = "loom"), path = "model.rs")]
#[cfg_attr(not(all(loom, feature = "loom")), path = "real.rs")]
mod imp;
pub(crate) mod os_thread;
#[cfg(all(target_os = "linux", not(all(loom, feature = "loom"))))]
mod process;

use std::time::{Duration, Instant};

pub(crate) use bell::{Bell, Ringer};
pub(crate) use imp::*;
pub(crate) use suspend_point_sleep::Deadline;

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

/// A deadline whose time starts when it is first asked about. Claims and timeouts are part of the
/// protocol, so it comes in the models too.
#[inline]
pub(crate) fn after(timeout: Duration) -> Deadline {
    #[cfg(all(loom, feature = "loom"))]
    return Deadline::after_even_in_models(timeout);
    #[cfg(not(all(loom, feature = "loom")))]
    Deadline::after(timeout)
}

/// Measures from when it is first read, on the clock of the deadlines.
pub(crate) struct Stopwatch(Deadline);

impl Stopwatch {
    const SPAN: Duration = Duration::from_secs(1 << 30);

    pub(crate) fn elapsed(&self) -> Duration {
        self.0.remaining().map_or(Duration::ZERO, |left| Self::SPAN.saturating_sub(left))
    }
}

impl Default for Stopwatch {
    fn default() -> Self {
        Self(after(Self::SPAN))
    }
}

pub(crate) fn at(end: Instant) -> Deadline {
    after(end.saturating_duration_since(Instant::now())).started()
}
