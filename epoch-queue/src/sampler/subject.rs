//! A thread to sample, and what has become of its samples.

use core::fmt;

use suspend_point::freeze::{FreezeError, Target};
use suspend_point::{Remote, World};

use super::Round;
use crate::Pushed;

/// A thread to sample, with the count of its samples.
///
/// `D` is the caller's data, and `S` is the thread's state in its world, if it has one.
pub struct Subject<D, S = ()> {
    /// What the walker gets to tell this thread by.
    pub data: D,
    pub(super) target: Target,
    pub(super) attachment: Option<(World<S>, Remote)>,
    tally: Tally,
    last_loss: Option<Loss>,
    has_exited: bool,
}

impl<D> Subject<D> {
    /// A thread that is frozen for every sample, whatever it is doing.
    pub fn new(data: D, target: Target) -> Self {
        Self::unattached(data, target)
    }
}

impl<D, S> Subject<D, S> {
    /// A thread that is frozen only while it is cooperative or parked. When it is preemptive, as
    /// inside `blocking`, it gets no signal, so its system calls are not interrupted.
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
        let tally = Tally::default();
        Self { data, target, attachment, tally, last_loss: None, has_exited: false }
    }

    /// What has become of its samples so far.
    pub fn tally(&self) -> Tally {
        self.tally
    }

    /// Why the sample of its latest round was lost, if it was.
    pub fn last_loss(&self) -> Option<Loss> {
        self.last_loss
    }

    /// Whether a round has found that the thread has exited, detached, or dropped its registration.
    /// There was nothing to take, so that counts as no loss.
    pub fn has_exited(&self) -> bool {
        self.has_exited
    }

    /// It runs beside frozen threads.
    pub(super) fn count(&mut self, outcome: Result<Pushed, Loss>, round: &mut Round) {
        self.last_loss = None;
        let loss = match outcome {
            Ok(pushed) => {
                self.tally.taken += 1;
                round.taken += 1;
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
        } += 1;
        round.lost += 1;
        self.last_loss = Some(loss);
    }
}

impl<D: fmt::Debug, S> fmt::Debug for Subject<D, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subject")
            .field("data", &self.data)
            .field("target", &self.target)
            .field("tally", &self.tally)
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
            Self::Abandoned => f.write_str(
                "the walker abandoned the sample: have it push one for each kind of `Still`",
            ),
        }
    }
}

impl core::error::Error for Loss {}

/// One thread's samples. Each round adds one to one field, until the thread has exited.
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
}

impl Tally {
    /// Those that were lost, for any reason.
    pub fn lost(&self) -> u64 {
        self.not_frozen + self.world_busy + self.no_room + self.abandoned
    }
}
