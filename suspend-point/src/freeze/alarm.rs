//! Timers by which a thread freezes itself, for a sampler.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::round::Member;
use super::sys::ringer::{Desk, Ringer, Visit, wait_for_bell};
use super::{FREEZERS, FreezeError, Frozen, Group, Target};

/// How often to look for a thread that runs with the signal blocked.
const AUDIT: Duration = Duration::from_millis(10);

/// With less, a thread would do little but count its periods.
const PERIODS: RangeInclusive<Duration> = Duration::from_micros(100)..=Duration::from_secs(3600);

/// A timer on one thread's processor time, which has the thread look at itself. Linux only.
///
/// It rings only while the thread runs its own code, or on its way back there. So it wakes no sleeper,
/// ends no system call, and finds the thread where it uses its time, however busy the machine is.
/// `epoch-queue`'s sampler is built on this, and is the easier way to use it.
///
/// A [`Group`] can be extended with alarms that have no period. It then freezes their threads by the
/// alarm, in place of sending a signal, so one that sleeps is a timeout.
///
/// An alarm can ring at any instant if the system allows a `perf` event, and the process has no
/// seccomp filter and three quarters of its files to spare. Otherwise it rings at the kernel's tick.
pub struct Alarm {
    ringer: Arc<Ringer>,
    next_audit: Instant,
}

impl Alarm {
    /// With a period, it rings each time that the thread has run for about so long: the gaps are
    /// random. With none, it rings as soon as the thread has run, each time that it is listened for.
    ///
    /// # Errors
    ///
    /// If the thread has an alarm or has exited, the period is not from 100 µs to an hour, or the OS
    /// refuses a timer.
    pub fn new(target: &Target, period: Option<Duration>) -> io::Result<Self> {
        if period.is_some_and(|period| !PERIODS.contains(&period)) {
            let message = "an alarm's period must be from 100 µs to an hour, or none";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        target.check().map_err(io::Error::other)?;
        Ok(Self { ringer: Ringer::new(target.0.clone(), period)?, next_audit: Instant::now() })
    }

    /// Sleeps for at most `timeout`. Meanwhile, each thread whose alarm rings calls `visit` itself,
    /// with the alarm's index, the periods since the last call for it, and its own [`Frozen`].
    ///
    /// Each alarm comes with the periods that its thread is owed already. One that has no period shares
    /// them out: while it rings in the thread's own code, a call gets half of what is left, and it rings
    /// again. At the kernel's tick, which may have fallen in a long system call, a call gets them all.
    ///
    /// The calls never overlap. A thread that would have to wait for another's goes on, and its periods
    /// are passed later. This returns early if `visit` returns false, or if an alarm that nobody has
    /// listened for rings: that thread waits, once, for up to 20 ms.
    ///
    /// At the end, `visit` gets an error for each thread that has exited, blocks the signal, or has
    /// periods left over, which is a timeout.
    ///
    /// # Safety
    ///
    /// `visit` runs in a signal handler, and must keep the rules of [`Target::freeze`]. It has 64 KiB
    /// of stack, or on a thread with no alternate signal stack, what is left of the thread's own.
    pub unsafe fn listen(
        alarms: &mut [(Alarm, u64)],
        timeout: Duration,
        mut visit: impl FnMut(usize, u64, Result<Frozen<'_>, FreezeError>) -> bool + Send,
    ) {
        let mut checked = None;
        for (alarm, owed) in &mut *alarms {
            alarm.follow_fork();
            alarm.ringer.owe(*owed);
            let signal = alarm.ringer.pass.signal;
            if checked.replace(signal) != Some(signal) {
                FREEZERS.if_idle(|| _ = signal.check());
            }
        }
        {
            let (visitor, desk) = (RefCell::new(&mut visit as &mut Visit<'_>), Desk::new());
            // SAFETY: both outlive the listening, as nothing here unwinds.
            wait_for_bell(timeout, || unsafe {
                desk.lend(&visitor);
                alarms.iter().enumerate().for_each(|(index, it)| it.0.ringer.listen(index, &desk));
            });
            alarms.iter().for_each(|(alarm, _)| alarm.ringer.stop_listening());
        }
        let now = Instant::now();
        for (index, (alarm, _)) in alarms.iter_mut().enumerate() {
            if let Some((periods, error)) = alarm.shortfall(now) {
                visit(index, periods, Err(error));
            }
        }
    }

    /// A forked child has none of its parent's timers.
    fn follow_fork(&mut self) {
        if self.ringer.is_inherited() {
            if let Ok(own) = Self::new(&Target(self.ringer.pass.clone()), self.ringer.period()) {
                *self = own;
            }
        }
    }

    fn shortfall(&mut self, now: Instant) -> Option<(u64, FreezeError)> {
        // Whatever a thread counted before it left is then among the untold.
        let has_left = self.ringer.pass.has_lapsed() || self.ringer.is_inherited();
        let untold = self.ringer.take_untold();
        if has_left {
            return Some((untold, FreezeError::Exited));
        }
        if now >= self.next_audit {
            self.next_audit = now + AUDIT;
            if let Some(unheard) = self.ringer.take_unheard() {
                return Some((untold + unheard, FreezeError::SignalBlocked));
            }
        }
        (untold > 0).then_some((untold, FreezeError::Timeout))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.ringer.unplug();
    }
}

impl<'a> Extend<&'a Alarm> for Group {
    fn extend<I: IntoIterator<Item = &'a Alarm>>(&mut self, alarms: I) {
        self.members.extend(alarms.into_iter().map(|Alarm { ringer, .. }| {
            let pass = ringer.pass.clone();
            match ringer.is_inherited() {
                true => Member::new(pass),
                false => Member::with_signal(pass.signal.by_alarm(), pass),
            }
        }));
    }
}

impl fmt::Debug for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Alarm").field("period", &self.ringer.period()).finish_non_exhaustive()
    }
}
