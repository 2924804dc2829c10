//! Each system's way to sleep on an address. Every file has the same two functions:
//!
//! - `wait(word, expected, timeout)` sleeps if the word is `expected`, and may return early. A timeout
//!   is more than zero, and at most [`LONGEST`].
//! - `wake(address, count)` wakes at least `count` sleepers, or all. It does not touch the address.

use std::time::Duration;

#[cfg_attr(any(target_os = "linux", target_os = "android"), path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(target_os = "freebsd", path = "freebsd.rs")]
#[cfg_attr(windows, path = "windows.rs")]
#[cfg_attr(
    not(any(
        target_os = "linux",
        target_os = "android",
        target_os = "macos",
        target_os = "freebsd",
        windows
    )),
    path = "parking.rs"
)]
mod imp;

pub(crate) use imp::{wait, wake};

/// Every system's timeout can hold this. The narrowest is 32 bits of microseconds.
pub(crate) const LONGEST: Duration = Duration::from_secs(60 * 60);
