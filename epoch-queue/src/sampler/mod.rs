//! Samples other threads, and keeps the order that makes it safe: reserve, freeze, record, thaw.
//!
//! A [`Sampler`] takes samples of each [`Subject`] by a [`Schedule`], or one of each in a *round*.
//! The caller decides what a sample holds.
//!
//! ```
//! use std::{sync::mpsc, thread};
//! use epoch_queue::sampler::{Clock, Sampler, Schedule, Still, Subject};
//! use suspend_point::freeze;
//!
//! let (send_target, targets) = mpsc::channel();
//! let (finish, finished) = mpsc::channel::<()>();
//! thread::spawn(move || {
//!     let registration = freeze::register_thread().unwrap();
//!     send_target.send(registration.target()).unwrap();
//!     finished.recv().ok();
//! });
//!
//! let queue = epoch_queue::Queue::new(1024);
//! let mut sampler = Sampler::new(queue.producer()?, 2);
//! let mut threads = vec![Subject::new((), targets.recv()?)];
//! let schedule = Schedule::new(Clock::Wall, 1000)?;
//! while threads[0].tally().taken < 10 {
//!     // SAFETY: the walker only reads registers and pushes.
//!     unsafe {
//!         sampler.tick(schedule, &mut threads, |(), weight, thread, batch| match thread {
//!             Still::Frozen(frozen) => batch.push(&[weight, frozen.pc() as u64]),
//!             Still::Asleep(asleep) => batch.push(&[weight, asleep.pc as u64]),
//!             _ => batch.abandon(),
//!         })
//!     };
//! }
//!
//! let mut weights = 0;
//! queue.consumer().unwrap().flush(|sample| weights += sample[0]);
//! assert_eq!(weights, threads[0].tally().taken);
//! # drop(finish);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![cfg(all(
    any(target_os = "linux", target_os = "macos", windows),
    any(target_arch = "x86_64", target_arch = "aarch64"),
))]

mod schedule;
mod still;
mod subject;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "elsewhere.rs")]
mod system;
mod taker;

use alloc::vec::Vec;
use core::time::Duration;
use core::{fmt, mem};
use std::time::Instant;

use schedule::Ticks;
pub use schedule::{Clock, Schedule};
pub use still::{Asleep, Still};
pub use subject::{Loss, Subject, Tally};
use suspend_point::freeze::{FreezeError, Frozen};
use system::Alarm;
use taker::{Sight, Taker};

use crate::{Batch, Producer};

/// The longest that a tick sleeps, so that its caller can end, or bring new threads.
const LONGEST_SLEEP: Duration = Duration::from_millis(20);

/// How long a round waits for an alarm, before it looks whether the thread has gone to sleep.
const SECOND_LOOK: Duration = Duration::from_millis(2);

/// The most samples that a tick reserves room for. It ends early when that is used.
const MOST_RESERVED: usize = 16;

/// How a round or a tick went. A sample of weight 3 counts as 3.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Round {
    /// The samples that are in the queue.
    pub taken: usize,
    /// Those that are not. Each is in its subject's [`Tally`].
    pub lost: usize,
    /// A sample [crossed the high-water mark](crate::Pushed::crossed_high_water), so it is time to
    /// wake the consumer.
    pub crossed_high_water: bool,
    /// The periods of the wall clock that a tick has accounted for. It is the weight of any sample
    /// that the caller takes itself, as of a task that is on no thread.
    pub periods: u64,
}

/// Takes samples, into an owned producer.
pub struct Sampler<T> {
    taker: Taker<T>,
    timeout: Duration,
    ticks: Ticks,
}

impl<T: Copy> Sampler<T> {
    /// A sampler whose samples take at most so many slots each, metadata included. A record of
    /// bytes takes two.
    pub fn new(producer: Producer<T>, slots: usize) -> Self {
        let (taker, ticks) = (Taker::new(producer, slots), Ticks::default());
        Self { taker, timeout: Duration::from_millis(100), ticks }
    }

    /// Makes room for so many [bytes](Batch::push_bytes) in each sample too, and copies so many of
    /// the stack of a thread that is [asleep](Asleep). The default is none.
    #[must_use]
    pub fn bytes(mut self, bytes: usize) -> Self {
        self.taker.bytes = bytes;
        self
    }

    /// How long a round waits for a running thread to freeze. The default is 100 ms.
    ///
    /// A slow thread delays the end of its round, but no other thread's sample in it.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Takes the samples that are due by `schedule`, for up to 20 ms. Call it in a loop, on a thread
    /// that does little else. Between calls, add new threads and remove those that have
    /// [exited](Subject::has_exited).
    ///
    /// `walk` is as for [`round`](Self::round), and also gets the sample's *weight*: how many periods
    /// it stands for. On Linux, a running thread calls `walk` itself when its `freeze::Alarm` rings, so
    /// nothing waits for a thread that has no processor or is stuck. The calls never overlap. One that
    /// abandons its sample ends the tick early, so that the caller can renew what it lacked.
    ///
    /// A tick that comes late has heavier samples. Beyond a second of the wall clock, or 50 ms of
    /// processor time, the rest is [lost](Loss::Late).
    ///
    /// This blocks and allocates as a round does.
    ///
    /// # Safety
    ///
    /// As for [`round`](Self::round). `walk` may run in a signal handler, with 64 KiB of stack, or on
    /// a thread that has no alternate signal stack, with what is left of its own.
    pub unsafe fn tick<'tag, D: Send, S: Send>(
        &mut self,
        schedule: Schedule,
        subjects: &mut [Subject<D, S>],
        mut walk: impl FnMut(&mut D, u64, Still<'_, S>, &mut Batch<'_, 'tag, T>) + Send,
    ) -> Round
    where
        T: Send,
    {
        let mut round = Round::default();
        for subject in &mut *subjects {
            subject.meet();
            schedule.start(subject);
        }
        let end = match schedule.clock {
            Clock::Wall => {
                round.periods = self.ticks.advance(schedule.period);
                if round.periods > 0 {
                    // SAFETY: the caller's promise.
                    unsafe { self.look_at_all(schedule, subjects, &mut walk, &mut round) };
                }
                self.ticks.next()
            }
            Clock::Processor => {
                self.ticks = Ticks::default();
                subjects.iter_mut().for_each(|it| schedule.charge_if_no_alarm(it, &mut round));
                None
            }
        };
        let left = end.map_or(LONGEST_SLEEP, |end| end.saturating_duration_since(Instant::now()));
        // SAFETY: the caller's promise.
        unsafe { self.listen(schedule, subjects, left.min(LONGEST_SLEEP), &mut walk, &mut round) };
        round
    }

    /// Gives each thread the periods of the wall clock that have passed. Those of a running thread
    /// wait for its alarm, so they are never paid to a place where it sleeps.
    ///
    /// # Safety
    ///
    /// As for [`Self::tick`].
    unsafe fn look_at_all<'tag, D, S>(
        &mut self,
        schedule: Schedule,
        subjects: &mut [Subject<D, S>],
        walk: &mut impl FnMut(&mut D, u64, Still<'_, S>, &mut Batch<'_, 'tag, T>),
        round: &mut Round,
    ) {
        let (mut signalled, now) = (Vec::new(), Instant::now());
        for subject in subjects.iter_mut().filter(|it| !it.has_exited()) {
            let due = subject.account.share_of(round.periods, schedule.period, now);
            let periods = schedule.recent(due);
            if due > periods && subject.check().is_ok() {
                subject.count(Err(Loss::Late), due - periods, round);
            }
            let weight = periods + mem::take(&mut subject.account.blocked);
            let mut walk = |data: &mut D, still: Still<'_, S>, batch: &mut Batch<'_, 'tag, T>| {
                walk(data, weight, still, batch)
            };
            match self.taker.look(subject, &mut walk) {
                Sight::Sampled(Err(Loss::WorldBusy)) => subject.account.blocked = weight,
                Sight::Sampled(outcome @ Err(Loss::NotFrozen(FreezeError::Exited))) => {
                    // It may have lived through each period that this tick is late for.
                    subject.account.running += weight - 1;
                    subject.count(outcome, 0, round);
                }
                Sight::Sampled(outcome) => subject.count(outcome, weight, round),
                sight => {
                    subject.account.running += weight;
                    if sight == Sight::NeedsSignal || !subject.has_alarm(None) {
                        signalled.push((subject, false));
                    }
                }
            }
        }
        let timeout = self.timeout.min(schedule.period);
        let mut walk =
            |subject: &mut Subject<D, S>, frozen: &Frozen<'_>, batch: &mut Batch<'_, 'tag, T>| {
                walk(&mut subject.data, subject.account.running, Still::Frozen(frozen), batch)
            };
        // SAFETY: the caller's promise. Counting neither allocates nor locks.
        unsafe {
            self.taker.freeze(&mut signalled, timeout, &mut walk, |subject, outcome| {
                subject.settle(outcome, round)
            })
        };
    }

    /// Sleeps, while running threads take their own samples.
    ///
    /// # Safety
    ///
    /// As for [`Self::tick`].
    unsafe fn listen<'tag, D: Send, S: Send>(
        &mut self,
        schedule: Schedule,
        subjects: &mut [Subject<D, S>],
        timeout: Duration,
        walk: &mut (impl FnMut(&mut D, u64, Still<'_, S>, &mut Batch<'_, 'tag, T>) + Send),
        round: &mut Round,
    ) where
        T: Send,
    {
        let is_awaited = |it: &&mut Subject<D, S>| {
            !it.has_exited() && (schedule.clock == Clock::Processor || it.account.running > 0)
        };
        let awaited = subjects.iter_mut().filter(is_awaited);
        // The alarm hands back to `visit` all that it is given.
        let owed = |it: &mut Subject<D, S>| match schedule.clock {
            Clock::Wall => mem::take(&mut it.account.running),
            Clock::Processor => 0,
        };
        let (mut alarms, mut subjects): (Vec<_>, Vec<_>) =
            awaited.filter_map(|it| Some(((it.alarm.take()?, owed(it)), it))).unzip();
        let has_room = alarms.is_empty() || self.taker.reserve_up_to(MOST_RESERVED).is_some();
        let taker = &mut self.taker;
        let visit = |index: usize, periods, frozen: Result<Frozen<'_>, FreezeError>| {
            let subject: &mut Subject<D, S> = subjects[index];
            subject.account.running += periods;
            schedule.write_off_overdue(subject, periods, round);
            let (weight, data) = (subject.account.running, &mut subject.data);
            let outcome = match frozen {
                Ok(_) if weight == 0 => return true,
                Ok(it) => taker.push(|batch| walk(data, weight, Still::Frozen(&it), batch)),
                Err(error) => Err(Loss::NotFrozen(error)),
            };
            // The room has run out, and the next tick renews it.
            if outcome == Err(Loss::NoRoom) && has_room && round.taken > 0 {
                return false;
            }
            subject.settle(outcome, round);
            outcome.is_ok_and(|pushed| !pushed.crossed_high_water())
        };
        // SAFETY: a batch is safe in a signal handler, and the caller answers for `walk`.
        unsafe { Alarm::listen(&mut alarms, timeout, visit) };
        for (subject, (alarm, _)) in subjects.into_iter().zip(alarms) {
            subject.alarm = Some(alarm).filter(|_| !subject.has_exited());
        }
    }

    /// Takes one sample of each subject now, or counts a [`Loss`] against it.
    ///
    /// `walk` gets the subject's data, the thread, and a batch to push its sample to. It can
    /// [abandon](Batch::abandon) that. If it uses more room than the sampler was told of, later
    /// samples of the round may not fit.
    ///
    /// 1. Each [attached](Subject::attached) thread that is preemptive is walked in a handshake. This
    ///    never waits for a stop. A thread that one has parked goes on to the next steps.
    /// 2. On Linux, each other thread that is [asleep](Still::Asleep) is walked where it lies. If it
    ///    wakes meanwhile, that batch is dropped, and `walk` is called for it again.
    /// 3. Room is reserved for all the others. If the queue's memory limit does not allow that,
    ///    they go through these steps a part at a time.
    /// 4. They are all asked to freeze. Each is walked as soon as it is frozen, and then thawed, as in
    ///    [`Group::freeze_each`](suspend_point::freeze::Group::freeze_each).
    ///
    /// This blocks, and allocates, though never while a thread is frozen. The caller is an outsider
    /// to the subjects' worlds, so it must not be cooperative in one, or inside its own stop.
    ///
    /// # Safety
    ///
    /// `walk` must keep the rules of [`Target::freeze`](suspend_point::freeze::Target::freeze): it
    /// does not allocate, free, lock, park, panic, or use a world. A thread that is asleep is not held,
    /// so of its memory `walk` may read only atomics that are never freed meanwhile, and the copy.
    pub unsafe fn round<'a, 'tag, D: 'a, S: 'a>(
        &mut self,
        subjects: impl IntoIterator<Item = &'a mut Subject<D, S>>,
        mut walk: impl FnMut(&mut D, Still<'_, S>, &mut Batch<'_, 'tag, T>),
    ) -> Round {
        let (mut round, start) = (Round::default(), Instant::now());
        let mut awaited = Vec::from_iter(subjects.into_iter().map(|subject| (subject, false)));
        awaited.iter_mut().for_each(|(subject, _)| subject.meet());
        while !awaited.is_empty() {
            awaited.retain_mut(|(subject, is_by_alarm)| {
                let sight = self.taker.look(subject, &mut walk);
                *is_by_alarm = sight == Sight::Running && subject.has_alarm(None);
                let Sight::Sampled(outcome) = sight else { return true };
                subject.count(outcome, 1, &mut round);
                false
            });
            let left = self.timeout.saturating_sub(start.elapsed());
            let is_last = left <= SECOND_LOOK || awaited.iter().all(|it| !it.1);
            let timeout = if is_last { left } else { SECOND_LOOK };
            let mut walk =
                |it: &mut Subject<D, S>, frozen: &Frozen<'_>, batch: &mut Batch<'_, 'tag, T>| {
                    walk(&mut it.data, Still::Frozen(frozen), batch)
                };
            // SAFETY: the caller's promise. Counting neither allocates nor locks.
            unsafe {
                self.taker.freeze(&mut awaited, timeout, &mut walk, |subject, outcome| {
                    let is_over = is_last || outcome != Err(Loss::NotFrozen(FreezeError::Timeout));
                    is_over.then(|| subject.count(outcome, 1, &mut round)).is_some()
                })
            };
        }
        round
    }
}

impl<T> fmt::Debug for Sampler<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler")
            .field("slots", &self.taker.slots)
            .field("bytes", &self.taker.bytes)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
