//! `parking_lot_core`'s parking, for a system with no address wait.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot_core::{DEFAULT_UNPARK_TOKEN, FilterOp, ParkToken};

/// How long a sleeper that cannot park stays away.
const NAP: Duration = Duration::from_millis(1);

pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
    // Relaxed: the queue's lock orders this with `wake`. A napper's caller reads the word again.
    let is_unchanged = || word.load(Relaxed) == expected;
    if can_park() {
        let (address, end) = (word.as_ptr().addr(), timeout.map(|it| Instant::now() + it));
        let token = ParkToken(address);
        // SAFETY: the key is this module's own, and no closure panics or parks.
        unsafe { parking_lot_core::park(key(address), is_unchanged, || (), |_, _| (), token, end) };
    } else if is_unchanged() {
        std::thread::sleep(timeout.map_or(NAP, |it| it.min(NAP)));
    }
}

pub(crate) fn wake(address: *const u32, mut count: i32) {
    let choose = |ParkToken(awaited)| match count {
        0 => FilterOp::Stop,
        _ if awaited != address.addr() => FilterOp::Skip,
        _ => {
            count -= 1;
            FilterOp::Unpark
        }
    };
    if can_park() {
        let key = key(address.addr());
        // SAFETY: as in `wait`.
        unsafe { parking_lot_core::unpark_filter(key, choose, |_| DEFAULT_UNPARK_TOKEN) };
    }
}

/// The word's own address will not do: once it is freed, that may be the key of somebody's lock.
fn key(address: usize) -> usize {
    static KEYS: [u8; 251] = [0; 251];
    KEYS.as_ptr().addr() + address % KEYS.len()
}

/// In a forked child, a lost thread may have the table locked. On WebAssembly, parking panics.
fn can_park() -> bool {
    static FIRST_USER: AtomicU32 = AtomicU32::new(0);
    if !cfg!(unix) {
        return !cfg!(target_family = "wasm");
    }
    let process = std::process::id();
    // Relaxed: all the threads of a process store the same value.
    FIRST_USER.compare_exchange(0, process, Relaxed, Relaxed).err().is_none_or(|it| it == process)
}
