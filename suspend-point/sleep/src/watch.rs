//! Staying awake for something that is about to happen.

use std::cell::Cell;
use std::thread::yield_now;
use std::time::{Duration, Instant};

use crate::SpinWait;

const LONGEST: Duration = Duration::from_micros(50);
const MICROS_PER_REST: u128 = 16;
const MOST_REST: u128 = 4095;

/// What has come of one thread's watches for one kind of event.
///
/// Two threads that take turns can fall into step, each going to sleep before the other has woken. A
/// watch outlasts a wake-up, and so ends that.
#[derive(Debug, Default)]
pub struct Watch {
    /// The calls to go without.
    rest: Cell<u16>,
    /// How many that was at the last failure, less a part for each success.
    penalty: Cell<u16>,
}

impl Watch {
    /// Watches for something that another thread may be about to do, for about as long as a sleep
    /// would cost.
    ///
    /// It yields, so that the other can run on the same core. Beside a busy thread that costs a whole
    /// time slice. So after a watch that fails or comes late, it goes without for a number of calls,
    /// which follows the time lost and doubles with each failure.
    pub fn until(&self, has_happened: impl Fn() -> bool) {
        let Self { rest, penalty } = self;
        if rest.get() > 0 {
            return rest.set(rest.get() - 1);
        }
        let (start, mut wait, mut spent) = (Instant::now(), SpinWait::default(), Duration::ZERO);
        while spent <= LONGEST && !has_happened() {
            if !wait.spin() {
                yield_now();
            }
            spent = start.elapsed();
        }
        if spent <= LONGEST {
            return penalty.set(penalty.get() - penalty.get().div_ceil(16));
        }
        let calls = (spent.as_micros() / MICROS_PER_REST).max(2 * u128::from(penalty.get()));
        rest.set(calls.min(MOST_REST) as u16);
        penalty.set(rest.get());
    }
}
