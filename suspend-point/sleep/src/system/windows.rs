//! `WaitOnAddress`.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

use windows_sys::Win32::System::Threading::{
    INFINITE, WaitOnAddress, WakeByAddressAll, WakeByAddressSingle,
};

pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
    // Rounded up, since a wait of no milliseconds would spin.
    let milliseconds = timeout.map_or(INFINITE, |it| it.as_nanos().div_ceil(1_000_000) as u32);
    let expected = (&raw const expected).cast();
    // SAFETY: both words outlive the call.
    unsafe { WaitOnAddress(word.as_ptr().cast(), expected, size_of::<u32>(), milliseconds) };
}

pub(crate) fn wake(address: *const u32, count: i32) {
    let wake = if count == 1 { WakeByAddressSingle } else { WakeByAddressAll };
    // SAFETY: the system uses the address only as a key.
    unsafe { wake(address.cast()) };
}
