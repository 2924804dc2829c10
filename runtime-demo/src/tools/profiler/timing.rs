//! When samples are due and when they are taken. Both are random, so that no program is in step
//! with them, whether it keeps time by the clock or by its work.

use std::time::{Duration, Instant};

/// The times at which the sampler looks at the threads.
pub struct Ticks {
    period: Duration,
    pub next: Instant,
}

impl Ticks {
    pub fn new(period: Duration, now: Instant) -> Self {
        Self { period, next: now + period }
    }

    /// A gap can vary by one whole period, so a tick falls anywhere in a beat of that length. On
    /// average it is a tenth short of a period, which lets a thread that is behind catch up.
    pub fn advance(&mut self, now: Instant) {
        // Ticks that were missed are not made up in a burst, which would see one place many times.
        let from = if now < self.next + self.period { self.next } else { now };
        self.next = from + self.period.mul_f64(0.4 + fastrand::f64());
    }
}

/// Turns time into samples. Each costs from half a period to one and a half.
pub struct Meter {
    period: Duration,
    /// What the next sample still costs.
    left: Duration,
}

impl Meter {
    pub fn new(period: Duration) -> Self {
        Self { period, left: period.mul_f64(0.5 + fastrand::f64()) }
    }

    /// Returns how many samples so much more time pays for.
    pub fn add(&mut self, mut time: Duration) -> u64 {
        let mut samples = 0;
        while let Some(rest) = time.checked_sub(self.left) {
            (*self, time, samples) = (Self::new(self.period), rest, samples + 1);
        }
        self.left -= time;
        samples
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Duration = Duration::from_millis(1);

    /// Plays the schedule for a thread that has `share` of a processor. Returns the percentage of
    /// its samples in the first half of a beat of one period: by the clock, and by its own time.
    fn first_halves(share: f64) -> [f64; 2] {
        let start = Instant::now();
        let (mut ticks, mut meter) = (Ticks::new(PERIOD, start), Meter::new(PERIOD));
        let (mut last, mut due, mut taken, mut firsts) = (start, 0, 0.0, [0.0; 2]);
        while taken < 20_000.0 {
            let now = ticks.next;
            ticks.advance(now);
            due += meter.add((now - std::mem::replace(&mut last, now)).mul_f64(share));
            if due > 0 {
                let beats = (now - start).div_duration_f64(PERIOD);
                firsts[0] += f64::from(beats.fract() < 0.5);
                firsts[1] += f64::from((beats * share).fract() < 0.5);
                (due, taken) = (due - 1, taken + 1.0);
            }
        }
        let earned = (last - start).div_duration_f64(PERIOD) * share;
        assert!((earned - taken).abs() < taken / 100.0, "{taken} samples for {earned} periods");
        firsts.map(|count| 100.0 * count / taken)
    }

    #[test]
    fn a_beat_of_one_period_is_sampled_evenly_at_the_rate_that_was_asked_for() {
        fastrand::seed(1);
        for share in [1.0, 0.9, 0.5, 0.1] {
            let found = first_halves(share);
            assert!(found.iter().all(|percent| (percent - 50.0).abs() < 2.0), "{share}: {found:?}");
        }
    }
}
