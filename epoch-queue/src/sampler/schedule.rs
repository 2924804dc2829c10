//! When samples are due, and what each thread is owed.

use core::time::Duration;
use std::io;
use std::time::Instant;

use suspend_point::freeze::FreezeError;

use super::system::processor_time;
use super::{Loss, Round, Subject};

const HIGHEST_RATE: u32 = 10_000;

/// The most processor time that one sample may make up for. More would not show where it was used.
const MOST_OWED: Duration = Duration::from_millis(50);

/// The same for the wall clock. A tick that is later than this was paused, not kept from a core.
const LONGEST_LAG: Duration = Duration::from_secs(1);

/// Which time to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// All of a thread's time, running or not.
    Wall,
    /// The time that it spends on a processor, in its own code or in the kernel. Linux only.
    Processor,
}

/// When a [tick](super::Sampler::tick) takes samples. The gaps are random, so that no program is in
/// step with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    pub(super) clock: Clock,
    pub(super) period: Duration,
}

impl Schedule {
    /// Asks for `rate` samples of each thread for each second of its time.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if the rate is not from 1 to 10,000. `Unsupported` for processor time, anywhere
    /// but on Linux.
    pub fn new(clock: Clock, rate: u32) -> io::Result<Self> {
        if !(1..=HIGHEST_RATE).contains(&rate) {
            let message = "the rate must be from 1 to 10,000";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        if clock == Clock::Processor && !cfg!(target_os = "linux") {
            let message = "only Linux can sample by processor time: use `Clock::Wall`";
            return Err(io::Error::new(io::ErrorKind::Unsupported, message));
        }
        Ok(Self { clock, period: Duration::from_secs(1) / rate })
    }

    /// Counts the thread's time from now, and not from the first tick that has it. A new thread can
    /// call this itself, and then send its subject to the sampler: it is seen however short its life.
    pub fn start<D, S>(self, subject: &mut Subject<D, S>) {
        if subject.account.schedule.replace(self) != Some(self) {
            subject.account.started = Some(Instant::now());
            subject.account.charged = processor_time(&subject.target);
            match self.clock {
                Clock::Wall => subject.alarm = None,
                Clock::Processor => _ = subject.has_alarm(Some(self.period)),
            }
        }
    }

    /// Counts as lost the processor time of a thread that cannot be given an alarm.
    pub(super) fn charge_if_no_alarm<D, S>(self, subject: &mut Subject<D, S>, round: &mut Round) {
        let had_alarm = subject.alarm.is_some();
        if subject.has_exited() || (subject.has_alarm(Some(self.period)) && had_alarm) {
            return;
        }
        let cause = subject.check().err().or(subject.account.refusal);
        let cause = cause.map_or(Loss::Late, Loss::NotFrozen);
        let mut periods = 0;
        if let Some((now, charged)) = processor_time(&subject.target).zip(subject.account.charged) {
            periods = self.periods_in(now.saturating_sub(charged));
            subject.account.charged = Some(charged + self.period * periods as u32);
        }
        if periods > 0 || cause == Loss::NotFrozen(FreezeError::Exited) {
            subject.count(Err(cause), periods, round);
        }
    }

    /// Keeps what a thread was owed before its `latest` periods from growing without bound.
    pub(super) fn write_off_overdue<D, S>(
        self,
        subject: &mut Subject<D, S>,
        latest: u64,
        round: &mut Round,
    ) {
        let most = latest + self.periods_in(MOST_OWED).max(1);
        if let (Clock::Processor, overdue @ 1..) =
            (self.clock, subject.account.running.saturating_sub(most))
        {
            subject.account.running = most;
            subject.count(Err(Loss::Late), overdue, round);
        }
    }

    /// How many of the periods that a tick is for its samples can stand for.
    pub(super) fn recent(self, periods: u64) -> u64 {
        periods.min(self.periods_in(LONGEST_LAG) + 1)
    }

    fn periods_in(self, time: Duration) -> u64 {
        (time.as_nanos() / self.period.as_nanos()) as u64
    }
}

/// What one thread is owed.
#[derive(Default)]
pub(super) struct Account {
    schedule: Option<Schedule>,
    /// Until the first tick of the wall clock after it.
    started: Option<Instant>,
    /// While the thread has no alarm, the processor time that has been counted as lost.
    charged: Option<Duration>,
    /// Why it last had none.
    pub(super) refusal: Option<FreezeError>,
    pub(super) alarm_period: Option<Duration>,
    /// Periods in which it ran. Its next frozen sample stands for them.
    pub(super) running: u64,
    /// Periods in which it was blocked, and its world was busy. Its next sample stands for them.
    pub(super) blocked: u64,
}

impl Account {
    /// How many of the periods that end now the thread was there for. It is at least one.
    pub(super) fn share_of(&mut self, periods: u64, period: Duration, now: Instant) -> u64 {
        let lived = |start: Instant| ((now - start).as_nanos() / period.as_nanos()) as u64 + 1;
        self.started.take().map_or(periods, |start| periods.min(lived(start)))
    }
}

/// The moments at which the wall clock is sampled: one in each period, anywhere in it.
#[derive(Default)]
pub(super) struct Ticks {
    /// The start of the next moment's period, and that moment.
    next: Option<(Instant, Instant)>,
}

impl Ticks {
    pub(super) fn next(&self) -> Option<Instant> {
        self.next.map(|(_, moment)| moment)
    }

    /// Returns how many moments have passed since the last call.
    pub(super) fn advance(&mut self, period: Duration) -> u64 {
        self.advance_to(Instant::now(), period)
    }

    fn advance_to(&mut self, now: Instant, period: Duration) -> u64 {
        let place = |start: Instant| (start, start + period.mul_f64(fastrand::f64()));
        let (next, mut moments) = (self.next.get_or_insert_with(|| place(now)), 0);
        while next.1 <= now {
            (*next, moments) = (place(next.0 + period), moments + 1);
        }
        moments
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_beat_of_one_period_is_sampled_evenly_at_the_rate_that_was_asked_for() {
        fastrand::seed(1);
        let (start, period, mut ticks) =
            (Instant::now(), Duration::from_millis(1), Ticks::default());
        let (mut moments, mut in_first_half) = (ticks.advance_to(start, period), 0_u32);
        while let Some(now) = ticks.next().filter(|&it| it < start + 20_000 * period) {
            moments += ticks.advance_to(now, period);
            in_first_half += u32::from((now - start).div_duration_f64(period).fract() < 0.5);
        }
        assert_eq!(moments, 20_000);
        assert!(in_first_half.abs_diff(10_000) < 400, "{in_first_half}");
    }
}
