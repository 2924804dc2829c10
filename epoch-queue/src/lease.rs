//! The words from which shared pushes take their slots.
//!
//! A thread by itself claims each record's slots from the queue's one [`Tally`]. One that meets a
//! rival there also takes a [`Lease`], which is a run of slots, and leaves it in its *shard*. Its
//! next pushes take from that, and write no cache line but their own.
//!
//! - **Room.** Leased slots may go unused, so the tally counts them as *lent*, and an epoch grows
//!   by as many, into spare slots at the end of its half. Those that were used are credited when
//!   the lease is renewed.
//! - **Order.** Records are delivered by position, so a thread's must rise. Whoever claims from the
//!   tally therefore ends the lease in its shard. That may be a handler's, or that of another thread
//!   with the same shard, and may still be on its way: so a lease is announced by a *mark* before
//!   it is taken, and is installed only in place of that mark.
//! - **Epochs.** The consumer ends an epoch's leases and marks when it closes it. Whoever takes a
//!   lease out of a shard, or fails to install one, finishes what is left of it as a skip.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;

use crate::sync::{AtomicU64, array, const_fn};
use crate::thread;

/// Under loom, the first and third threads have one shard, and the second has the other.
const SHARDS: usize = match (thread::HAS_NUMBERS, cfg!(all(loom, feature = "loom"))) {
    (false, _) => 0,
    (true, true) => 2,
    (true, false) => 32,
};

/// In a smaller epoch, leases would be too short to pay for their memory.
pub(crate) const LEAST_CAPACITY: usize = if cfg!(all(loom, feature = "loom")) { 32 } else { 256 };

/// The most slots that an epoch can have lent.
pub(crate) const MAX_LENT: usize = if SHARDS == 0 { 0 } else { u16::MAX as usize };

/// From the high bits to the low: 16 for the slots lent, 47 for the slots claimed, which include
/// those, and the parity of the open half.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Tally(pub(crate) u64);

impl Tally {
    const LENT_SHIFT: u32 = 48;

    pub(crate) fn empty(epoch: u64) -> Self {
        Self(epoch & 1)
    }

    /// What a claim of `slots` adds to the word.
    #[inline]
    pub(crate) fn claim(slots: usize) -> u64 {
        (slots as u64) << 1
    }

    #[inline]
    pub(crate) fn parity(self) -> u64 {
        self.0 & 1
    }

    #[inline]
    pub(crate) fn claimed(self) -> u64 {
        (self.0 & ((1 << Self::LENT_SHIFT) - 1)) >> 1
    }

    #[inline]
    pub(crate) fn lent(self) -> usize {
        (self.0 >> Self::LENT_SHIFT) as usize
    }

    /// Whether nothing is lent, and `len` more slots are within `capacity`.
    #[inline]
    pub(crate) fn is_plain_with_room(self, len: usize, capacity: usize) -> bool {
        len <= capacity && self.0 >> 1 <= (capacity - len) as u64
    }

    /// The slots that the epoch has, if `capacity` is what it promises.
    #[inline]
    pub(crate) fn limit(self, capacity: usize) -> u64 {
        (capacity + self.lent()) as u64
    }

    /// The slots that have been given out. Claims that raced for the last ones count for more.
    pub(crate) fn len(self, capacity: usize) -> usize {
        self.claimed().min(self.limit(capacity)) as usize
    }

    /// The tally after a lease of `size`, for which `used` slots of an earlier one are credited.
    /// There is none if the epoch is full, or would outgrow its `spare` slots.
    pub(crate) fn lend(
        self,
        size: usize,
        used: usize,
        capacity: usize,
        spare: usize,
    ) -> Option<Self> {
        let (lent, claimed) = (self.lent() + size - used, self.claimed() + size as u64);
        (lent <= spare.min(MAX_LENT) && claimed <= (capacity + lent) as u64)
            .then_some(Self(((lent as u64) << Self::LENT_SHIFT) | (claimed << 1) | self.parity()))
    }
}

/// What a shard holds. From the high bits to the low: the parity of its half, 31 for the slot at
/// which it ends, 16 for its size, and 16 for the slots left.
///
/// A mark is a lease of no size, which ends where an unfinished claim does. So no two are equal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lease(u64);

impl Lease {
    pub(crate) const NONE: Self = Self(0);

    pub(crate) fn new(parity: u64, end: u64, size: usize) -> Self {
        Self((parity << 63) | (end << 32) | ((size as u64) << 16) | size as u64)
    }

    /// A size that records of `len` slots fill exactly. It is 0 if too few would fit to be worth it.
    #[inline]
    pub(crate) fn size_for(len: usize, capacity: usize) -> usize {
        let most = len.saturating_mul(32).clamp(256, 1024).min(capacity / 16);
        match most.checked_div(len) {
            Some(records @ 2..) if capacity >= LEAST_CAPACITY => records * len,
            _ => 0,
        }
    }

    #[inline]
    pub(crate) fn parity(self) -> u64 {
        self.0 >> 63
    }

    /// The first slot that is left.
    #[inline]
    pub(crate) fn start(self) -> usize {
        ((self.0 << 1) >> 33) as usize - self.left()
    }

    #[inline]
    pub(crate) fn left(self) -> usize {
        usize::from(self.0 as u16)
    }

    pub(crate) fn used(self) -> usize {
        usize::from((self.0 >> 16) as u16) - self.left()
    }
}

/// Every write is an update, so whoever acquires a value has acquired all the earlier ones.
pub(crate) struct Shard(CachePadded<AtomicU64>);

impl Shard {
    #[inline]
    pub(crate) fn peek(&self) -> Lease {
        Lease(self.0.load(Relaxed))
    }

    /// Takes `len` slots, in one try, and returns the lease as it was.
    #[inline]
    pub(crate) fn take(&self, len: usize) -> Option<Lease> {
        let lease = self.peek();
        // Acquire, with `install`: the consumer is done with these slots. Release, with `replace`
        // and `holds`: a consumer that finds this claim finds the thread's earlier ones finished.
        let take = || self.0.compare_exchange(lease.0, lease.0 - len as u64, AcqRel, Relaxed);
        (len <= lease.left() && take().is_ok()).then_some(lease)
    }

    /// Returns what was there, whose remaining slots are now the caller's.
    pub(crate) fn replace(&self, new: Lease) -> Lease {
        // Acquire, with `take` and `install`. It needs no release: the tally publishes a mark, so a
        // lease that lies before the caller's claim was marked before this.
        Lease(self.0.swap(new.0, Acquire))
    }

    /// Puts `lease` in place of `mark`, unless somebody has removed that.
    pub(crate) fn install(&self, mark: Lease, lease: Lease) -> bool {
        // Release, with `take` and `replace`.
        self.0.compare_exchange(mark.0, lease.0, Release, Relaxed).is_ok()
    }

    /// Whether it has a lease or a mark of this parity.
    #[inline]
    pub(crate) fn holds(&self, parity: u64) -> bool {
        // Acquire, with `take`, in case another thread has ended the lease.
        let lease = Lease(self.0.load(Acquire));
        lease != Lease::NONE && lease.parity() == parity
    }
}

pub(crate) struct Shards([Shard; SHARDS]);

impl Shards {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self(array!(Shard(CachePadded::new(AtomicU64::new(0))); SHARDS))
        }
    }

    /// The calling thread's shard. There is none where threads have no numbers.
    #[inline]
    pub(crate) fn own(&self) -> Option<&Shard> {
        self.0.get((((thread::number() >> 32) * SHARDS as u64) >> 32) as usize)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Shard> {
        self.0.iter()
    }
}
