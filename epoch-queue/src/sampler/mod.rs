//! Samples other threads, and keeps the order that makes it safe: reserve, freeze, record, thaw.
//!
//! A [`Sampler`] takes one sample of each [`Subject`] in a *round*. The caller decides when, and
//! what a sample holds.
//!
//! ```
//! use std::{sync::mpsc, thread};
//! use epoch_queue::sampler::{Sampler, Still, Subject};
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
//! let mut threads = vec![Subject::new(7, targets.recv()?)];
//! for _ in 0..10 {
//!     // SAFETY: the walker only reads registers and pushes.
//!     unsafe {
//!         sampler.round(&mut threads, |name, thread, batch| match thread {
//!             Still::Frozen(frozen) => batch.push(&[*name, frozen.pc()]),
//!             _ => batch.abandon(),
//!         })
//!     };
//!     threads.retain(|thread| !thread.has_exited());
//! }
//!
//! let (tally, mut samples) = (threads[0].tally(), 0);
//! queue.consumer().unwrap().flush(|_| samples += 1);
//! assert_eq!((samples, tally.taken + tally.lost()), (tally.taken, 10));
//! # drop(finish);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![cfg(all(
    any(target_os = "linux", target_os = "macos", windows),
    any(target_arch = "x86_64", target_arch = "aarch64"),
))]

mod subject;

use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

pub use subject::{Loss, Subject, Tally};
use suspend_point::freeze::{FreezeError, Frozen, Group};
use suspend_point::{Error, Mode};

use crate::{Batch, Producer, PushError, Pushed};

/// How a thread is kept still while its sample is taken.
#[derive(Debug)]
#[non_exhaustive]
pub enum Still<'a, S = ()> {
    /// It is suspended, at any instruction.
    Frozen(&'a Frozen<'a>),
    /// It is preemptive, and a handshake keeps it so. This is its state in the world. Its own code
    /// runs on, or stays in its system call, so there are no registers.
    Blocked(&'a mut S),
}

/// How a round went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Round {
    /// The samples that are in the queue.
    pub taken: usize,
    /// Those that are not. Each is in its subject's [`Tally`].
    pub lost: usize,
    /// A sample [crossed the high-water mark](Pushed::crossed_high_water), so it is time to wake
    /// the consumer.
    pub crossed_high_water: bool,
}

/// Takes samples, into an owned producer.
pub struct Sampler<T> {
    producer: Producer<T>,
    slots: usize,
    bytes: usize,
    timeout: Duration,
    /// Empty between rounds, and kept for its room.
    group: Group,
}

impl<T: Copy> Sampler<T> {
    /// A sampler whose samples take at most so many slots each, metadata included. A record of
    /// bytes takes two.
    pub fn new(producer: Producer<T>, slots: usize) -> Self {
        Self { producer, slots, bytes: 0, timeout: Duration::from_millis(100), group: Group::new() }
    }

    /// Makes room for so many [bytes](Batch::push_bytes) in each sample too. The default is none.
    #[must_use]
    pub fn bytes(self, bytes: usize) -> Self {
        Self { bytes, ..self }
    }

    /// How long threads have to freeze, once they are signalled. The default is 100 ms.
    ///
    /// A slow thread delays the end of its round, but no other thread's sample in it.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Takes a sample of each subject, or counts a [`Loss`] against it.
    ///
    /// `walk` is called at most once for each, with its data, the thread, and a batch to push its
    /// sample to. It can [abandon](Batch::abandon) that. If it uses more room than the sampler was
    /// told of, later samples of the round may not fit.
    ///
    /// 1. Each [attached](Subject::attached) thread that is preemptive is walked in a handshake,
    ///    and gets no signal. This never waits for a stop.
    /// 2. Room is reserved for all the others. If the queue's memory limit does not allow that,
    ///    they go through these steps a part at a time.
    /// 3. They are all signalled. Each is walked as soon as it is frozen, and then thawed, as in
    ///    [`Group::freeze_each`].
    ///
    /// This blocks, and allocates, though never while a thread is frozen. The caller is an outsider
    /// to the subjects' worlds, so it must not be cooperative in one, or inside its own stop.
    ///
    /// # Safety
    ///
    /// `walk` must keep the rules of [`Target::freeze`](suspend_point::freeze::Target::freeze): it
    /// does not allocate, free, lock, park, panic, or use a world.
    pub unsafe fn round<'a, 'tag, D: 'a, S: 'a>(
        &mut self,
        subjects: impl IntoIterator<Item = &'a mut Subject<D, S>>,
        mut walk: impl FnMut(&mut D, Still<'_, S>, &mut Batch<'_, 'tag, T>),
    ) -> Round {
        let (mut round, mut running) = (Round::default(), Vec::new());
        for subject in subjects {
            match self.sample_if_blocked(subject, &mut walk) {
                Some(outcome) => subject.count(outcome, &mut round),
                None => running.push(subject),
            }
        }
        let mut rest = &mut running[..];
        while !rest.is_empty() {
            let Some(len) = self.reserve_up_to(rest.len()) else {
                rest.iter_mut().for_each(|subject| subject.count(Err(Loss::NoRoom), &mut round));
                break;
            };
            let part;
            (part, rest) = rest.split_at_mut(len);
            self.group.clear();
            self.group.extend(part.iter().map(|subject| subject.target.clone()));
            let visit = |index: usize, frozen: Result<Frozen<'_>, FreezeError>| {
                let subject = &mut *part[index];
                let outcome = frozen.map_err(Loss::NotFrozen).and_then(|frozen| {
                    let (data, thread) = (&mut subject.data, Still::Frozen(&frozen));
                    self.producer.batch(|batch| walk(data, thread, batch)).map_err(loss)
                });
                subject.count(outcome, &mut round);
            };
            // SAFETY: a batch is safe beside a frozen thread, and the caller answers for `walk`.
            unsafe { self.group.freeze_each(self.timeout, visit) };
        }
        self.group.clear();
        round
    }

    /// Gives nothing if the thread needs a signal.
    fn sample_if_blocked<'tag, D, S>(
        &mut self,
        subject: &mut Subject<D, S>,
        walk: &mut impl FnMut(&mut D, Still<'_, S>, &mut Batch<'_, 'tag, T>),
    ) -> Option<Result<Pushed, Loss>> {
        let (data, (world, remote)) = (&mut subject.data, subject.attachment.as_ref()?);
        if remote.mode() == Mode::Cooperative {
            return None;
        }
        let has_room = self.reserve_up_to(1).is_some();
        let sample = |state: &mut S| match has_room {
            true => self.producer.batch(|it| walk(data, Still::Blocked(state), it)).map_err(loss),
            false => Err(Loss::NoRoom),
        };
        match world.request().timeout(Duration::ZERO).handshake(remote.id(), sample) {
            Ok(outcome) => Some(outcome),
            Err(Error::NoSuchThread(_)) => Some(Err(Loss::NotFrozen(FreezeError::Exited))),
            Err(Error::Timeout { .. }) => None,
            // A parked thread is in no system call of its own, so a signal breaks nothing.
            Err(_) if remote.is_parked() || remote.mode() == Mode::Cooperative => None,
            Err(_) => Some(Err(Loss::WorldBusy)),
        }
    }

    /// Makes room for so many samples, or else for a half of them, a quarter, and so on.
    fn reserve_up_to(&mut self, samples: usize) -> Option<usize> {
        let halves = |&count: &usize| (count > 1).then(|| count.div_ceil(2));
        core::iter::successors(Some(samples), halves).find(|&count| {
            let [slots, bytes] = [self.slots, self.bytes].map(|each| each.saturating_mul(count));
            self.producer.reserve_with_bytes(slots, bytes).is_ok()
        })
    }
}

fn loss(error: PushError) -> Loss {
    match error {
        PushError::Full => Loss::NoRoom,
        PushError::Abandoned => Loss::Abandoned,
    }
}

impl<T> fmt::Debug for Sampler<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler")
            .field("slots", &self.slots)
            .field("bytes", &self.bytes)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
