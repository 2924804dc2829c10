//! Takes one sample of a thread, in the way that disturbs it least.

use alloc::vec::Vec;
use core::time::Duration;

use suspend_point::freeze::{FreezeError, Frozen, Group};
use suspend_point::{Error, Mode};

use super::{Loss, Still, Subject};
use crate::{Batch, Producer, PushError, Pushed};

/// What came of a look at a thread.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sight {
    Sampled(Result<Pushed, Loss>),
    /// It may enter a system call at any moment, so its alarm should freeze it.
    Running,
    /// There is no telling whether it runs, so its alarm might never ring.
    NeedsSignal,
}

pub(super) struct Taker<T> {
    producer: Producer<T>,
    pub(super) slots: usize,
    pub(super) bytes: usize,
    /// Empty between freezes, and kept for its room.
    group: Group,
}

impl<T: Copy> Taker<T> {
    pub(super) fn new(producer: Producer<T>, slots: usize) -> Self {
        Self { producer, slots, bytes: 0, group: Group::new() }
    }

    /// Samples the thread if it is blocked or asleep.
    pub(super) fn look<'tag, D, S>(
        &mut self,
        subject: &mut Subject<D, S>,
        walk: &mut impl FnMut(&mut D, Still<'_, S>, &mut Batch<'_, 'tag, T>),
    ) -> Sight {
        if let Err(error) = subject.check() {
            return Sight::Sampled(Err(Loss::NotFrozen(error)));
        }
        if let Some(sight) = self.look_if_preemptive(subject, walk) {
            return sight;
        }
        let Subject { data, target, watch, .. } = subject;
        if watch.look(target, self.bytes).is_err() {
            return Sight::NeedsSignal;
        }
        let Some(asleep) = watch.asleep() else { return Sight::Running };
        let mut has_woken = false;
        let outcome = self.reserve_and_push(|batch| {
            walk(data, Still::Asleep(asleep), batch);
            has_woken = !watch.still_sleeps(target);
            has_woken.then(|| batch.abandon());
        });
        if has_woken { Sight::Running } else { Sight::Sampled(outcome) }
    }

    /// Gives nothing if the thread is cooperative, in no world, or parked by another's request.
    ///
    /// A parked thread gets no signal either: it may be let go, and begin a wait, before that is sent.
    fn look_if_preemptive<'tag, D, S>(
        &mut self,
        Subject { data, target, watch, attachment, .. }: &mut Subject<D, S>,
        walk: &mut impl FnMut(&mut D, Still<'_, S>, &mut Batch<'_, 'tag, T>),
    ) -> Option<Sight> {
        let (world, remote) = attachment.as_ref()?;
        if remote.mode() == Mode::Cooperative {
            return None;
        }
        if self.bytes > 0 {
            // Where that fails, the walker gets the state alone.
            let _ = watch.look(target, self.bytes);
        }
        let sample = |state: &mut S| {
            let asleep = watch.asleep().filter(|_| self.bytes > 0 && watch.still_sleeps(target));
            self.reserve_and_push(|batch| walk(data, Still::Blocked(state, asleep), batch))
        };
        let outcome = match world.request().timeout(Duration::ZERO).handshake(remote.id(), sample) {
            Ok(outcome) => outcome,
            Err(Error::NoSuchThread(_)) => Err(Loss::NotFrozen(FreezeError::Exited)),
            Err(Error::Timeout { .. }) => return None,
            Err(_) if remote.is_parked() || remote.mode() == Mode::Cooperative => return None,
            Err(_) => Err(Loss::WorldBusy),
        };
        Some(Sight::Sampled(outcome))
    }

    /// Freezes and walks each thread, by its alarm if that is asked for, and passes the outcome to
    /// `is_done`. Those that are not done stay in the list.
    ///
    /// # Safety
    ///
    /// Both closures keep the rules of a freeze.
    pub(super) unsafe fn freeze<'tag, D, S>(
        &mut self,
        subjects: &mut Vec<(&mut Subject<D, S>, bool)>,
        timeout: Duration,
        walk: &mut impl FnMut(&mut Subject<D, S>, &Frozen<'_>, &mut Batch<'_, 'tag, T>),
        mut is_done: impl FnMut(&mut Subject<D, S>, Result<Pushed, Loss>) -> bool,
    ) {
        let (mut done, mut first) = (alloc::vec![false; subjects.len()], 0);
        while first < subjects.len() {
            let Some(len) = self.reserve_up_to(subjects.len() - first) else {
                done[first] = is_done(subjects[first].0, Err(Loss::NoRoom));
                first += 1;
                continue;
            };
            let mut group = core::mem::take(&mut self.group);
            for (subject, is_by_alarm) in &subjects[first..][..len] {
                match subject.alarm.as_ref().filter(|_| *is_by_alarm) {
                    Some(alarm) => group.extend([alarm]),
                    None => group.extend([subject.target.clone()]),
                }
            }
            let visit = |index: usize, frozen: Result<Frozen<'_>, FreezeError>| {
                let subject = &mut *subjects[first + index].0;
                let outcome = frozen.map_err(Loss::NotFrozen);
                let outcome = outcome.and_then(|it| self.push(|batch| walk(subject, &it, batch)));
                done[first + index] = is_done(subject, outcome);
            };
            // SAFETY: a batch is safe beside a frozen thread, and the caller answers for the rest.
            unsafe { group.freeze_each(timeout, visit) };
            group.clear();
            (self.group, first) = (group, first + len);
        }
        let mut done = done.into_iter();
        subjects.retain(|_| done.next() == Some(false));
    }

    /// It is safe in a signal handler.
    pub(super) fn push<'tag>(
        &mut self,
        walk: impl FnOnce(&mut Batch<'_, 'tag, T>),
    ) -> Result<Pushed, Loss> {
        self.producer.batch(walk).map_err(|error| match error {
            PushError::Full => Loss::NoRoom,
            PushError::Abandoned => Loss::Abandoned,
        })
    }

    fn reserve_and_push<'tag>(
        &mut self,
        walk: impl FnOnce(&mut Batch<'_, 'tag, T>),
    ) -> Result<Pushed, Loss> {
        self.reserve_up_to(1).ok_or(Loss::NoRoom)?;
        self.push(walk)
    }

    /// Makes room for so many samples, or else for a half of them, a quarter, and so on.
    pub(super) fn reserve_up_to(&mut self, samples: usize) -> Option<usize> {
        let halves = |&count: &usize| (count > 1).then(|| count.div_ceil(2));
        core::iter::successors(Some(samples), halves).find(|&count| {
            let [slots, bytes] = [self.slots, self.bytes].map(|each| each.saturating_mul(count));
            self.producer.reserve_with_bytes(slots, bytes).is_ok()
        })
    }
}
