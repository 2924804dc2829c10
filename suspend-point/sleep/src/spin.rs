//! `parking_lot_core`'s backoff, for the one target where that crate does not build.

/// Delays that grow longer.
#[derive(Debug, Default)]
pub struct SpinWait(u32);

impl SpinWait {
    /// Spins three times, then yields seven, and then returns `false`: it is time to sleep.
    pub fn spin(&mut self) -> bool {
        match self.0 {
            ..3 => self.spin_no_yield(),
            3..10 => {
                self.0 += 1;
                std::thread::yield_now();
            }
            _ => return false,
        }
        true
    }

    /// Spins for twice as long as last time, up to a limit.
    pub fn spin_no_yield(&mut self) {
        self.0 = (self.0 + 1).min(10);
        (0..1 << self.0).for_each(|_| std::hint::spin_loop());
    }
}
