//! How a shared push comes by its slots. `lease` has the reasons for the steps.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;

use crate::arena::Cursor;
use crate::lease::{Lease, Shard, Shards, Tally};
use crate::outcome::{Failures, PushError, Pushed};
use crate::slots::{Header, Kind, MAX_LEN, Slots};
use crate::sync::{AtomicBool, AtomicU64, AtomicUsize, const_fn};

/// The most slots in a half. Racing claims can overshoot a half by this much each, so it would
/// take over 100,000 of that size at once to overflow the count.
pub(crate) const MAX_CAPACITY: usize = if MAX_LEN < 1 << 30 { MAX_LEN } else { 1 << 30 };

const LEASE_TRIES: usize = 3;

/// What claims read and write. All zeros at first.
pub(crate) struct State {
    /// A [`Tally`].
    tally: CachePadded<AtomicU64>,
    /// Set for good before the first mark. Until then, no push asks which thread it is on.
    has_leased: CachePadded<AtomicBool>,
    pub(crate) halves: [Half; 2],
    pub(crate) failures: Failures,
}

impl State {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self {
                tally: CachePadded::new(AtomicU64::new(0)),
                has_leased: CachePadded::new(AtomicBool::new(false)),
                halves: [Half::new(), Half::new()],
                failures: Failures::new(),
            }
        }
    }

    #[inline]
    pub(crate) fn tally(&self) -> Tally {
        Tally(self.tally.load(Relaxed))
    }

    /// The parity of the open half.
    #[inline]
    pub(crate) fn open_parity(&self) -> u64 {
        // Acquire, with `close`: that half's arena has been emptied.
        Tally(self.tally.load(Acquire)).parity()
    }
}

/// What belongs to one half of the buffer, beside its slots.
pub(crate) struct Half {
    pub(crate) has_metadata: AtomicBool,
    /// Batches that may still read their headers to set tags, although they are committed.
    pub(crate) tagging: AtomicUsize,
    /// The claim that crossed the high-water mark was given up, so no push has said so yet.
    crossing_untold: AtomicBool,
    pub(crate) cursor: Cursor,
}

impl Half {
    const_fn! {
        fn new() -> Self {
            Self {
                has_metadata: AtomicBool::new(false),
                tagging: AtomicUsize::new(0),
                crossing_untold: AtomicBool::new(false),
                cursor: Cursor::new(),
            }
        }
    }

    pub(crate) fn clear(&self) {
        self.has_metadata.store(false, Relaxed);
        self.crossing_untold.store(false, Relaxed);
        self.cursor.clear();
    }
}

/// Slots that belong to one push until it stores their head. There is at least one.
pub(crate) struct Claim<'a, T> {
    pub(crate) slots: Slots<'a, T>,
    pub(crate) half: &'a Half,
    pub(crate) parity: u64,
    pub(crate) pushed: Pushed,
}

impl<T> Claim<'_, T> {
    /// Hands the slots to the consumer. The first `used` hold records, starting with `first`.
    #[inline]
    pub(crate) fn finish(&self, first: Header, used: usize) {
        if let Some(unused) = self.slots.headers().get(used) {
            unused.store(Header::new(Kind::Skip, self.slots.len() - used), Relaxed);
        }
        // SAFETY: a claim has at least one slot.
        let head = unsafe { self.slots.header(0) };
        // Release, with `convert`: publishes the items and the other headers.
        head.store(first.head(), Release);
    }

    #[cold]
    pub(crate) fn give_up(&self, failures: &Failures, error: PushError) -> PushError {
        if self.pushed.crossed_high_water {
            self.half.crossing_untold.store(true, Relaxed);
        }
        self.finish(Header::new(Kind::Skip, self.slots.len()), self.slots.len());
        failures.count(error)
    }
}

/// A view of the shared slots, wherever they are stored.
#[derive(Clone, Copy)]
pub(crate) struct Claims<'a, T> {
    pub(crate) state: &'a State,
    pub(crate) shards: Option<&'a Shards>,
    /// Both halves, one after the other.
    pub(crate) slots: Slots<'a, T>,
    /// The slots that an epoch promises. The rest of a half is spare, to make up for leases.
    pub(crate) capacity: usize,
    pub(crate) high_water: usize,
}

/// Where a claim begins, its parity, and whether it crossed the high-water mark, from the high bits
/// to the low. As a struct it would come back from the slow paths in memory, and slow the fast ones.
#[derive(Clone, Copy)]
struct Grant(u64);

impl<'a, T: Copy> Claims<'a, T> {
    #[inline]
    fn half_len(&self) -> usize {
        self.slots.len() / 2
    }

    #[inline]
    pub(crate) fn half(&self, epoch: u64) -> (&'a Half, Slots<'a, T>) {
        let index = (epoch & 1) as usize;
        // SAFETY: two halves fit in the whole.
        let slots = unsafe { self.slots.range(index * self.half_len(), self.half_len()) };
        (&self.state.halves[index], slots)
    }

    /// Claims `len` slots, which is not zero.
    ///
    /// The usual cases are that a thread has a lease, or has the queue to itself. In both, the place
    /// is known before the locked instruction, so the record's stores do not wait for its result.
    #[inline]
    pub(crate) fn claim(self, len: usize) -> Result<Claim<'a, T>, PushError> {
        if let Some(lease) = self.own_shard().and_then(|shard| shard.take(len)) {
            return Ok(self.at(lease.start(), lease.parity(), len, false));
        }
        let seen = self.state.tally();
        let grant = if seen.is_plain_with_room(len, self.capacity) {
            let tally = self.add(len);
            if tally == seen && !self.has_lease() {
                let start = (seen.0 >> 1) as usize;
                return Ok(self.at(start, seen.parity(), len, self.crosses(seen, len)));
            }
            self.settle(len, seen, tally)
        } else {
            self.grant_slow(len)
        };
        let Grant(word) = grant.ok_or(PushError::Full)?;
        Ok(self.at((word >> 2) as usize, (word >> 1) & 1, len, word & 1 == 1))
    }

    /// The claim of slots that the tally or a lease has granted.
    #[inline]
    fn at(&self, start: usize, parity: u64, len: usize, crossed_high_water: bool) -> Claim<'a, T> {
        let (half, slots) = self.half(parity);
        // SAFETY: what is granted lies within its half.
        let slots = unsafe { slots.range(start, len) };
        Claim { slots, half, parity, pushed: Pushed { crossed_high_water } }
    }

    #[cold]
    fn grant_slow(self, len: usize) -> Option<Grant> {
        // Looking first bounds the count, and saves the last slots for a record that fits them.
        let seen = self.state.tally();
        if len > self.capacity || seen.claimed() + len as u64 > seen.limit(self.capacity) {
            self.state.failures.count(PushError::Full);
            return None;
        }
        self.settle(len, seen, self.add(len))
    }

    /// Adds a claim to the tally, and returns that as it was.
    #[inline]
    fn add(&self, len: usize) -> Tally {
        // Acquire, with `close`: the consumer is done with this half. Also with `lend`, whose mark
        // we must see. Release, with `close`: if it counts this claim, it sees this thread's earlier
        // ones finished, so they stay in order.
        Tally(self.state.tally.fetch_add(Tally::claim(len), AcqRel))
    }

    /// This thread's shard, if there has ever been a lease.
    #[inline]
    fn own_shard(&self) -> Option<&'a Shard> {
        if self.state.has_leased.load(Relaxed) { self.shards?.own() } else { None }
    }

    /// Whether this thread's shard has a lease or a mark.
    #[inline]
    fn has_lease(&self) -> bool {
        self.own_shard().is_some_and(|shard| shard.peek() != Lease::NONE)
    }

    /// Whether the claim that was added to `tally` is to say that the high-water mark is crossed.
    #[inline]
    fn crosses(&self, tally: Tally, len: usize) -> bool {
        let (start, untold) = (tally.claimed(), &self.half(tally.parity()).0.crossing_untold);
        if start < self.high_water as u64 {
            Pushed::new(start, len, self.high_water).crossed_high_water
        } else {
            untold.load(Relaxed) && untold.swap(false, Relaxed)
        }
    }

    /// Sees to a claim that was added to `tally`, where `seen` had room for it.
    #[cold]
    fn settle(self, len: usize, seen: Tally, tally: Tally) -> Option<Grant> {
        let (start, limit) = (tally.claimed(), tally.limit(self.capacity));
        if start >= limit {
            self.state.failures.count(PushError::Full);
            return None;
        }
        let (crosses, left) = (self.crosses(tally, len), (limit - start) as usize);
        if left < len {
            self.at(start as usize, tally.parity(), left, crosses)
                .give_up(&self.state.failures, PushError::Full);
            return None;
        }
        let has_rivals = tally != seen || tally.lent() > 0;
        let crosses = crosses | self.renew_lease(tally, len, has_rivals);
        Some(Grant((start << 2) | (tally.parity() << 1) | u64::from(crosses)))
    }

    /// Ends the lease in this thread's shard, and tries for a new one if it `has_rivals`. Says
    /// whether that crossed the high-water mark.
    ///
    /// The caller has claimed `len` slots at `tally`, and has not finished. So no later epoch can
    /// have that parity, and no other mark can equal ours.
    fn renew_lease(&self, tally: Tally, len: usize, has_rivals: bool) -> bool {
        let parity = tally.parity();
        let size = if has_rivals { Lease::size_for(len, self.capacity) } else { 0 };
        if size == 0 {
            let leased = self.own_shard().filter(|shard| shard.peek() != Lease::NONE);
            leased.inspect(|shard| self.retire(shard.replace(Lease::NONE)));
            return false;
        }
        if !self.state.has_leased.load(Relaxed) {
            self.state.has_leased.store(true, Relaxed);
        }
        let Some(shard) = self.own_shard() else { return false };
        let mark = Lease::new(parity, tally.claimed() + len as u64, 0);
        let old = shard.replace(mark);
        self.retire(old);
        let used = if old.parity() == parity { old.used() } else { 0 };
        let Some(lease) = self.lend(parity, size, used) else { return false };
        self.install(shard, mark, lease);
        Pushed::new(lease.start() as u64, size, self.high_water).crossed_high_water
    }

    /// Takes a lease from the half of `parity`, if that is still open. A push can do without one,
    /// so this gives up after a few tries.
    fn lend(&self, parity: u64, size: usize, used: usize) -> Option<Lease> {
        let (word, spare) = (&self.state.tally, self.half_len() - self.capacity);
        let mut tally = Tally(word.load(Relaxed));
        for _ in 0..LEASE_TRIES {
            if tally.parity() != parity {
                break;
            }
            let next = tally.lend(size, used, self.capacity, spare)?;
            // Release, with `add` and `close`: whoever comes later sees the mark.
            match word.compare_exchange(tally.0, next.0, Release, Relaxed) {
                Ok(_) => return Some(Lease::new(parity, next.claimed(), size)),
                Err(now) => tally = Tally(now),
            }
        }
        None
    }

    fn install(&self, shard: &Shard, mark: Lease, lease: Lease) {
        if shard.install(mark, lease) {
            // SAFETY: a lease lies within its half.
            unsafe { self.half(lease.parity()).1.range(lease.start(), lease.left()) }.prefetch();
        } else {
            self.retire(lease);
        }
    }

    /// Finishes what is left of a lease that is the caller's, as one claim with no records.
    fn retire(&self, lease: Lease) {
        if lease.left() > 0 {
            // SAFETY: a lease lies within its half.
            let head = unsafe { self.half(lease.parity()).1.header(lease.start()) };
            // Relaxed, with no partner: it publishes no other write.
            head.store(Header::new(Kind::Skip, lease.left()).head(), Relaxed);
        }
    }

    /// Closes the half of `epoch`, opens the other, and returns how many slots were given out.
    ///
    /// # Safety
    /// The caller is the consumer, `epoch` was the open one, and the one before has been recycled.
    pub(crate) unsafe fn close(&self, epoch: u64) -> usize {
        // Acquire and Release, both with `add`. Acquire also with `lend`.
        let tally = Tally(self.state.tally.swap(Tally::empty(epoch + 1).0, AcqRel));
        if tally.lent() > 0 {
            let leased = self.all_shards().filter(|shard| shard.holds(tally.parity()));
            leased.for_each(|shard| self.retire(shard.replace(Lease::NONE)));
        }
        tally.len(self.capacity)
    }

    /// Forgets every claim and lease, and opens `epoch`. No other thread is using the queue.
    pub(crate) fn reset(&self, epoch: u64) {
        let leased = self.all_shards().filter(|shard| shard.peek() != Lease::NONE);
        leased.for_each(|shard| _ = shard.replace(Lease::NONE));
        for half in &self.state.halves {
            half.clear();
            half.tagging.store(0, Relaxed);
        }
        self.state.failures.clear();
        self.state.tally.store(Tally::empty(epoch).0, Relaxed);
    }

    fn all_shards(&self) -> impl Iterator<Item = &Shard> {
        self.shards.into_iter().flat_map(Shards::iter)
    }
}
