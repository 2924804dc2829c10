//! The consumer: closing an epoch, and draining it.
//!
//! At most two epochs hold records: the open one, and the closed one before it. A flip closes the
//! open epoch only if the last closed one is finished, that is, complete and fully delivered.
//!
//! A drain has three steps, each taken over all buffers before the next begins:
//!
//! 1. *Admit* the records that are committed by now.
//! 2. Deliver the metadata that is committed by now.
//! 3. Deliver the admitted records.
//!
//! A record can rely only on metadata that was committed before it, so step 2 finds all that
//! step 3 needs, even while producers are still finishing the epoch.
//!
//! Each step keeps its place. The flip after a drain that stopped early admits nothing, and its
//! drain goes on from there, so an epoch costs the same in any number of pieces.
//!
//! Every function that passes the visitor along is `inline(always)`. A single real call would
//! force whatever the visitor captures out of registers, for all records.

use core::convert::Infallible;
use core::fmt;
use core::marker::PhantomData;
use core::ops::Deref;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[cfg(feature = "alloc")]
use crate::owned::Owned;
use crate::record::Record;
use crate::shared::Shared;
use crate::slots::Kind;
use crate::sync::{AtomicBool, Plain, const_fn};

/// The right to be the consumer, and the progress that one consumer leaves to the next.
pub(crate) struct Seat {
    taken: AtomicBool,
    /// How many epochs are finished. The consumer's alone.
    finished: Plain,
    /// The last drain stopped in a visit. The consumer's alone.
    was_cut_short: Plain,
    /// What the last admission said of its epoch. The consumer's alone.
    is_complete: Plain,
    /// How often a reset has freed the seat.
    resets: Plain,
}

impl Seat {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self {
                taken: AtomicBool::new(false),
                finished: Plain::new(),
                was_cut_short: Plain::new(),
                is_complete: Plain::new(),
                resets: Plain::new(),
            }
        }
    }

    /// Takes the seat if it is free, and returns the count of resets.
    fn take(&self) -> Option<u64> {
        // Acquire, with `Consumer::drop`: takes over the last consumer's progress.
        (!self.taken.swap(true, Acquire)).then(|| self.resets.get())
    }
}

/// What a consumer needs of its queue.
pub(crate) struct Parts<'a, T> {
    pub(crate) seat: &'a Seat,
    pub(crate) shared: Shared<'a, T>,
    #[cfg(feature = "alloc")]
    pub(crate) owned: Option<&'a Owned<T>>,
}

impl<T: Copy> Parts<'_, T> {
    /// Closes `epoch` if it is open, admits its records, and says whether it is complete.
    ///
    /// # Safety
    /// The caller is the consumer, and `epoch` is the first that is not finished.
    unsafe fn admit(&self, epoch: u64) -> bool {
        let open = &self.shared.epochs.open;
        if open.load(Relaxed) == epoch {
            // Release, with `Lane::enter`: the last stamp of that parity is forgotten. `close`
            // carries both to shared producers.
            open.store(epoch + 1, Release);
            // SAFETY: by the contract.
            unsafe { self.shared.close(epoch) };
        }
        // SAFETY: we are the consumer, and `epoch` is closed.
        let is_complete = unsafe { self.shared.admit(epoch) };
        #[cfg(feature = "alloc")]
        // SAFETY: as above.
        let is_complete = is_complete & self.owned.is_none_or(|it| unsafe { it.admit(epoch) });
        is_complete
    }

    /// # Safety
    /// As for [`StaticQueue::reset_after_fork`](crate::StaticQueue::reset_after_fork).
    pub(crate) unsafe fn reset(self) {
        // SAFETY: by the contract.
        unsafe {
            self.seat.finished.set(self.shared.reset());
            #[cfg(feature = "alloc")]
            self.owned.inspect(|owned| owned.reset());
        }
        self.seat.was_cut_short.set(0);
        self.seat.resets.set(self.seat.resets.get() + 1);
        self.seat.taken.store(false, Relaxed);
    }
}

/// A queue of either kind. It gives the same parts every time.
pub(crate) trait Source<T> {
    fn parts(&self) -> Parts<'_, T>;
}

/// Keeps a consumer's queue alive.
pub(crate) enum Handle<'q, T> {
    Borrowed(&'q (dyn Source<T> + 'q)),
    #[cfg(feature = "alloc")]
    Counted(alloc::sync::Arc<dyn Source<T> + 'q>),
}

impl<'q, T> Deref for Handle<'q, T> {
    type Target = dyn Source<T> + 'q;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Borrowed(queue) => *queue,
            #[cfg(feature = "alloc")]
            Self::Counted(queue) => &**queue,
        }
    }
}

/// The one reader of a queue. Drop it, and the next one carries on where it stopped.
///
/// Metadata is not delivered again. If the next consumer starts a new file, [`flush`](Self::flush)
/// this one first, so that no epoch is split between them.
///
/// Flipping and draining never wait, lock, allocate or free, so a frozen producer cannot stall
/// them, even one frozen inside `malloc`.
pub struct Consumer<'q, T> {
    queue: Handle<'q, T>,
    /// The seat is ours while its count is this.
    resets: u64,
}

// SAFETY: both kinds of queue are `Send` and `Sync` when their items are `Send`.
unsafe impl<T: Send> Send for Consumer<'_, T> {}
// SAFETY: a shared reference to the consumer reaches no item.
unsafe impl<T: Send> Sync for Consumer<'_, T> {}

impl<'q, T: Copy> Consumer<'q, T> {
    pub(crate) fn take(queue: Handle<'q, T>) -> Option<Self> {
        let resets = queue.parts().seat.take()?;
        Some(Self { queue, resets })
    }

    /// Closes the open epoch, so that it can be drained while producers go on in the next.
    ///
    /// If the last epoch was [incomplete](Drain::is_complete), or was not drained to its end, this
    /// returns the rest of that one instead, and does not advance.
    ///
    /// # Panics
    /// If the queue has been reset after a fork, and has another consumer since.
    #[track_caller]
    pub fn flip(&mut self) -> Drain<'_, T> {
        let parts = self.queue.parts();
        if self.resets != parts.seat.resets.get() {
            self.resets = parts.seat.take().expect(
                "another consumer has been taken since `reset_after_fork`: flip that one, or drop it first",
);
        }
        let epoch = parts.seat.finished.get();
        if parts.seat.was_cut_short.get() == 0 {
            // SAFETY: we are the consumer, and every earlier epoch is finished.
            parts.seat.is_complete.set(unsafe { parts.admit(epoch) }.into());
        }
        parts.seat.was_cut_short.set(0);
        let is_complete = parts.seat.is_complete.get() != 0;
        Drain { parts, epoch, is_complete, consumer: PhantomData }
    }

    /// Delivers everything pushed before this call, as at shutdown. That takes more than one flip
    /// if an earlier epoch is unfinished.
    ///
    /// Returns `false` if a stalled producer held something back. It does not wait.
    #[track_caller]
    pub fn flush(&mut self, mut visit: impl FnMut(Record<'_, T>)) -> bool {
        let open = self.queue.parts().shared.epochs.open.load(Relaxed);
        // What a drain that stopped early knew of its epoch is out of date.
        self.queue.parts().seat.was_cut_short.set(0);
        loop {
            let drain = self.flip();
            let (epoch, is_complete) = (drain.epoch, drain.is_complete);
            drain.for_each(&mut visit);
            if !is_complete || epoch == open {
                return is_complete;
            }
        }
    }
}

impl<T> Drop for Consumer<'_, T> {
    fn drop(&mut self) {
        let seat = self.queue.parts().seat;
        if self.resets == seat.resets.get() {
            // Release, with `Seat::take`.
            seat.taken.store(false, Release);
        }
    }
}

impl<T> fmt::Debug for Consumer<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").finish_non_exhaustive()
    }
}

/// The undelivered records of a closed epoch, from [`Consumer::flip`].
///
/// Metadata comes first, then the other records, each producer's in the order pushed. Whatever is
/// not visited, because of a drop, an error or a panic, is in the next drain.
#[must_use = "the epoch does not end until it is drained: call `for_each`"]
pub struct Drain<'a, T> {
    parts: Parts<'a, T>,
    epoch: u64,
    is_complete: bool,
    consumer: PhantomData<&'a mut ()>,
}

impl<T: Copy> Drain<'_, T> {
    /// The epoch being drained. The first is 0.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Whether this drain has the last of the epoch.
    ///
    /// If not, some producer was in the middle of a shared push or of a batch. Everything else can
    /// be drained now, and the next flip returns the same epoch. That is common when producers are
    /// busy, and usually over within microseconds.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Passes each record to `visit`, without copying it, and frees its room.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(Record<'_, T>)) {
        let Ok(()) = self.try_for_each(|record| {
            visit(record);
            Ok::<(), Infallible>(())
        });
    }

    /// Like [`for_each`](Self::for_each), but stops early if `visit` fails. The next drain goes on
    /// from there, in constant time.
    ///
    /// # Errors
    /// The first error from `visit`. The record that it was given counts as delivered.
    #[inline(always)]
    pub fn try_for_each<E>(
        self,
        mut visit: impl FnMut(Record<'_, T>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Self { parts, epoch, is_complete, .. } = self;
        parts.seat.was_cut_short.set(1);
        // SAFETY: the drain borrows the consumer exclusively, and `flip` has admitted for `epoch`.
        unsafe {
            parts.shared.deliver(epoch, Kind::Metadata, &mut visit)?;
            #[cfg(feature = "alloc")]
            if let Some(owned) = parts.owned {
                owned.deliver_metadata(epoch, &mut visit)?;
                owned.deliver_records(epoch, &mut visit)?;
            }
            parts.shared.deliver(epoch, Kind::Admitted, &mut visit)?;
            if is_complete {
                parts.shared.recycle(epoch);
                parts.seat.finished.set(epoch + 1);
            }
        }
        parts.seat.was_cut_short.set(0);
        Ok(())
    }
}

impl<T> fmt::Debug for Drain<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drain")
            .field("epoch", &self.epoch)
            .field("is_complete", &self.is_complete)
            .finish_non_exhaustive()
    }
}
