//! A bound on the sampler's chores.

use std::time::Instant;

/// Keeps a chore whose cost has no bound to a tenth of the sampler's time.
pub struct Ration {
    next: Instant,
}

impl Ration {
    pub fn new() -> Self {
        Self { next: Instant::now() }
    }

    /// Runs `chore`, unless it has run too lately.
    pub fn spend(&mut self, chore: impl FnOnce()) {
        let start = Instant::now();
        if start >= self.next {
            chore();
            self.next = start + start.elapsed() * 10;
        }
    }
}
