//! A thread to sample, and what has become of its samples.

use core::fmt;
use core::time::Duration;
use std::io::ErrorKind;

use suspend_point::freeze::{FreezeError, Target};
use suspend_point::{Remote, World};

use super::Round;
use super::schedule::Account;
use super::system::{Alarm, Watch};
use crate::Pushed;

/// A thread to sample, with the count of its samples.
///
/// `D` is the caller's data, and `S` is the thread's state in its world, if it has one.
pub struct Subject<D, S = ()> {
    /// What the walker gets to tell this thread by.
    pub data: D,
    pub(super) target: Target,
    pub(super) attachment: Option<(World<S>, Remote)>,
    pub(super) watch: Watch,
    pub(super) alarm: Option<Alarm>,
    pub(super) account: Account,
    tally: Tally,
    last_loss: Option<Loss>,
    has_exited: bool,
    /// Whether its registration had been dropped already when a sampler first had it.
    was_unregistered: Option<bool>,
}

impl<D> Subject<D> {
    /// A thread that is seen [frozen](super::Still::Frozen) or [asleep](super::Still::Asleep).
    pub fn new(data: D, target: Target) -> Self {
        Self::unattached(data, target)
    }
}

impl<D, S> Subject<D, S> {
    /// A thread that is seen [with its state](super::Still::Blocked) when it is preemptive, as inside
    /// `blocking`, unless it is sampled by processor time.
    ///
    /// `remote` is the thread's handle in `world`, and `target` is the OS thread that uses it.
    pub fn attached(data: D, target: Target, world: &World<S>, remote: &Remote) -> Self {
        Self::with(data, target, Some((world.clone(), remote.clone())))
    }

    /// As [`Subject::new`], for a list that has attached threads too.
    pub fn unattached(data: D, target: Target) -> Self {
        Self::with(data, target, None)
    }

    fn with(data: D, target: Target, attachment: Option<(World<S>, Remote)>) -> Self {
        Self {
            data,
            attachment,
            watch: Watch::default(),
            alarm: None,
            account: Account::default(),
            tally: Tally::default(),
            last_loss: None,
            has_exited: false,
            was_unregistered: None,
            target,
        }
    }

    /// What has become of its samples so far. One that is due and not yet taken counts as lost until it
    /// is, so the tally is whole whenever sampling ends.
    pub fn tally(&self) -> Tally {
        let Self { tally, account, .. } = self;
        let (late, world_busy) = (tally.late + account.running, tally.world_busy + account.blocked);
        Tally { late, world_busy, ..*tally }
    }

    /// Why its latest sample was lost, if it was.
    pub fn last_loss(&self) -> Option<Loss> {
        self.last_loss
    }

    /// Whether the sampler has found that the thread has exited, detached, or dropped its registration.
    /// No more samples are due then.
    ///
    /// A registration that is gone before the first tick or round is taken for a mistake, as in
    /// `register_thread()?.target()`. Until that thread exits or registers again, each of its samples is
    /// lost, with [`FreezeError::Unregistered`].
    pub fn has_exited(&self) -> bool {
        self.has_exited
    }

    /// Comes before all else that a sampler does with it. When it was made would be too early: a
    /// temporary registration lasts to the end of its statement.
    pub(super) fn meet(&mut self) {
        if self.was_unregistered.is_none() {
            let is_unregistered = self.target.check() == Err(FreezeError::Unregistered);
            self.was_unregistered = Some(is_unregistered);
            self.alarm.take_if(|_| is_unregistered);
        }
    }

    /// Why the thread cannot be sampled at all.
    pub(super) fn check(&self) -> Result<(), FreezeError> {
        self.target.check().map_err(|error| match self.was_unregistered {
            Some(true) => error,
            _ => FreezeError::Exited,
        })
    }

    /// Gives the thread an alarm with this period, unless it has one or cannot.
    pub(super) fn has_alarm(&mut self, period: Option<Duration>) -> bool {
        if core::mem::replace(&mut self.account.alarm_period, period) != period {
            self.alarm = None;
        }
        if self.alarm.is_none() {
            match Alarm::new(&self.target, period) {
                Ok(alarm) => self.alarm = Some(alarm),
                Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                    self.account.refusal = Some(FreezeError::Duplicate)
                }
                Err(error) => self.account.refusal = error.raw_os_error().map(FreezeError::Signal),
            }
        }
        self.alarm.is_some()
    }

    /// Counts an attempt at the sample that the running thread is owed, and says if that is over.
    pub(super) fn settle(&mut self, outcome: Result<Pushed, Loss>, round: &mut Round) -> bool {
        let weight = match outcome {
            Err(Loss::NotFrozen(FreezeError::Timeout)) => return false,
            // What it is owed stays in its tally, as late.
            Err(Loss::NotFrozen(FreezeError::Exited)) => 0,
            _ => core::mem::take(&mut self.account.running),
        };
        self.count(outcome, weight, round);
        true
    }

    /// Counts a sample of this weight. It runs beside frozen threads.
    pub(super) fn count(&mut self, outcome: Result<Pushed, Loss>, weight: u64, round: &mut Round) {
        self.last_loss = None;
        let loss = match outcome {
            Ok(pushed) => {
                self.tally.taken += weight;
                round.taken += weight as usize;
                round.crossed_high_water |= pushed.crossed_high_water();
                return;
            }
            Err(Loss::NotFrozen(FreezeError::Exited)) => {
                self.has_exited = true;
                return;
            }
            Err(loss) => loss,
        };
        *match loss {
            Loss::NotFrozen(_) => &mut self.tally.not_frozen,
            Loss::WorldBusy => &mut self.tally.world_busy,
            Loss::NoRoom => &mut self.tally.no_room,
            Loss::Abandoned => &mut self.tally.abandoned,
            Loss::Late => &mut self.tally.late,
        } += weight;
        round.lost += weight as usize;
        self.last_loss = Some(loss);
    }
}

impl<D: fmt::Debug, S> fmt::Debug for Subject<D, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subject")
            .field("data", &self.data)
            .field("target", &self.target)
            .field("tally", &self.tally())
            .finish_non_exhaustive()
    }
}

/// Why a sample is not in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// The thread could not be frozen.
    NotFrozen(FreezeError),
    /// The thread was blocked, and a stop or another handshake had its turn.
    WorldBusy,
    /// The queue had no room, or no memory.
    NoRoom,
    /// The walker [abandoned](crate::Batch::abandon) it.
    Abandoned,
    /// The thread ran on, or ended, before the sampler could see it, or the ticks had paused.
    Late,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFrozen(error) => error.fmt(f),
            Self::WorldBusy => f.write_str(
                "a stop or a handshake had the blocked thread: sample it again once that is over",
            ),
            Self::NoRoom => f.write_str(
                "the queue had no room for the sample: flip more often, raise its memory limit, \
                 or give the sampler more slots or bytes",
            ),
            Self::Late => {
                f.write_str("the sampler was late: lower the rate, or do less between its ticks")
            }
            Self::Abandoned => f.write_str(
                "the walker abandoned the sample: have it push one for each kind of `Still`",
            ),
        }
    }
}

impl core::error::Error for Loss {}

/// One thread's samples. Each that was due is in one field, and one of weight 3 counts as 3.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// Those that the queue accepted.
    pub taken: u64,
    /// See [`Loss::NotFrozen`].
    pub not_frozen: u64,
    /// See [`Loss::WorldBusy`].
    pub world_busy: u64,
    /// See [`Loss::NoRoom`].
    pub no_room: u64,
    /// See [`Loss::Abandoned`].
    pub abandoned: u64,
    /// See [`Loss::Late`].
    pub late: u64,
}

impl Tally {
    /// Those that were lost, for any reason.
    pub fn lost(&self) -> u64 {
        self.not_frozen + self.world_busy + self.no_room + self.abandoned + self.late
    }
}
