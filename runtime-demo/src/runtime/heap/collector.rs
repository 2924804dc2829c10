//! The copying collector.
//!
//! It copies depth first, so that an object ends up beside what it refers to: a string beside its
//! characters, a node beside its children. It needs no memory that grows with the heap, which may
//! have run out: the list of copies that have yet to be scanned runs through the originals, which are
//! dead. It allocates only the reference map of an instruction that it meets for the first time.

use std::ops::Range;
use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use suspend_point::Stopped;

use super::{ARRAY_DATA, ARRAY_LENGTH, Access, Heap, LOCK_WORD, LockWord};
use crate::bytecode::Kind;
use crate::runtime::threads::ThreadState;
use crate::runtime::{ClassWord, Classes, Row, Stack, Survivors, Vm};

/// Set in the header of an object that has been copied; the rest is the new address. A class word
/// is a multiple of 8.
const FORWARDED: u64 = 1;

/// Under GC stress every allocation collects, until this much is live. Then every second one does,
/// and so on, which keeps the cost of an allocation bounded.
const STRESS_STEP: usize = 16 << 10;

/// What a frame or a thread costs to scan, in bytes copied.
const ROOT_COST: usize = 128;

/// What it costs to stop and restart another thread that runs guest code.
const THREAD_COST: usize = 256 << 10;

/// Any more threads than this are probably waiting, and cost next to nothing.
const MOST_RUNNING: usize = 16;

const HASHED: u64 = (LockWord::HASHED as u64) << (8 * LOCK_WORD);
const HASH_STORED: u64 = (LockWord::HASH_STORED as u64) << (8 * LOCK_WORD);

/// The words of an original that say which is next in the list, and for an array, how many of its
/// elements have been scanned. An object that has a reference has those words.
const NEXT: usize = 1;
const PROGRESS: usize = 2;

impl Access<'_> {
    /// Collects garbage now. `cause` names the stop.
    pub fn collect(&mut self, cause: &'static str) {
        let vm = self.vm();
        self.stop_to_collect(cause, || false, |stopped| vm.collect(stopped, 0));
    }
}

impl Vm {
    /// Collects, and leaves room for `needed` bytes if the limit allows.
    pub(super) fn collect(&self, stopped: &mut Stopped<ThreadState>, needed: usize) {
        let start = Instant::now();
        let mut spaces = self.heap.spaces.lock();
        let occupied @ [survivors, new] = &spaces.occupied();
        // The other space is never between the two.
        let from = survivors.start.min(new.start)..survivors.end.max(new.end);
        let mut copier = Copier {
            classes: &self.classes,
            heap: &self.heap,
            from,
            free: spaces.other,
            unscanned: std::ptr::null_mut(),
            root_sets: 0,
        };
        let keeper = self.copy_statics(&mut copier);
        self.copy_other_roots(stopped, &mut copier);
        let threads = stopped.iter().filter(|(_, state)| state.context().fiber().is_some()).count();

        self.heap.renumber();
        let (live, scanning) = (copier.free - spaces.other, copier.root_sets * ROOT_COST);
        spaces.flip(
            live,
            scanning + threads.saturating_sub(1).min(MOST_RUNNING) * THREAD_COST,
            needed,
        );
        if self.options.gc_stress {
            spaces.stress_credit = (live + scanning) / STRESS_STEP;
            for old in occupied {
                // SAFETY: it is ours and unused. A reference that was missed now crashes.
                unsafe { pointer::<u8>(old.start).write_bytes(0xdb, old.len()) };
            }
        }
        stopped.mark_collection();
        let (waited, survivors) =
            (stopped.report().time_to_safepoint, Survivors { bytes: live, keeper });
        self.stats.record_collection(waited, start.elapsed(), survivors);
    }

    /// Copies all that each static field reaches, and returns [`Survivors::keeper`].
    fn copy_statics(&self, copier: &mut Copier) -> Option<(usize, usize)> {
        // SAFETY: each reference is replaced by its object's new address.
        let all = unsafe { self.statics.cell() }.iter().zip(&self.program.statics).enumerate();
        let references = all.filter(|(_, (_, field))| field.ty.kind() == Kind::Ref);
        let shares = references.map(|(index, (cell, _))| {
            let before = copier.free;
            copier.update(cell);
            copier.finish();
            (index, copier.free - before)
        });
        shares.max_by_key(|&(_, bytes)| bytes)
    }

    fn copy_other_roots(&self, stopped: &Stopped<ThreadState>, copier: &mut Copier) {
        for (_, state) in stopped.iter() {
            state.context().discard_buffer();
            copier.update_stack(state.stack(self));
        }
        self.threads.for_each_fiber(|fiber| {
            fiber.for_each_root(|cell| copier.update(cell));
            copier.root_sets += 1;
        });
        let mut roots = self.heap.roots.lock();
        roots.retain(|root| root.upgrade().inspect(|it| copier.update(&it.bits)).is_some());
        self.monitors.for_each_root(|cell| copier.update(cell));
        copier.finish();
    }
}

/// Every thread is stopped while one exists, so it reads and writes objects without atomics.
struct Copier<'a> {
    classes: &'a Classes,
    heap: &'a Heap,
    from: Range<usize>,
    /// The end of what has been copied.
    free: usize,
    /// The original of the last copy that may still refer to the old space, or null.
    unscanned: *mut u64,
    root_sets: usize,
}

impl Copier<'_> {
    /// Private, since `cell` must be one of this file's roots.
    fn update(&mut self, cell: &AtomicU64) {
        // SAFETY: only the collector's roots come here, and the reference maps are exact.
        cell.store(unsafe { self.forward(cell.load(Relaxed)) }, Relaxed);
    }

    fn update_stack(&mut self, stack: Stack) {
        for frame in stack.frames() {
            frame.references().for_each(|slot| self.update(slot));
            self.root_sets += 1;
        }
    }

    /// Copies an object unless that has been done, and returns its new address.
    ///
    /// # Safety
    ///
    /// `object` is a reference.
    #[inline(always)]
    unsafe fn forward(&mut self, object: u64) -> u64 {
        if (object as usize).wrapping_sub(self.from.start) >= self.from.end - self.from.start {
            return object;
        }
        let old = pointer::<u64>(object as usize);
        // SAFETY: it is an object. The new space is as large as the old one, in which each hash that
        // is stored here has had a word set aside, so the copy fits.
        unsafe {
            let mut header = old.read();
            if header & FORWARDED != 0 {
                return header ^ FORWARDED;
            }
            if header & HASHED != 0 {
                let is_stored = header & HASH_STORED != 0;
                let hash = if is_stored { old.sub(1).read() } else { self.heap.hash_at(object) };
                pointer::<u64>(self.free).write(hash);
                self.free += 8;
                header |= HASH_STORED;
            }
            let (new, row) =
                (pointer::<u64>(self.free), self.classes.row(ClassWord(header as u32)));
            let words = size_of_object(row, old) / 8;
            if words <= 4 {
                // Quicker than a call. Both spaces have slack for the overshoot.
                new.cast::<[u64; 4]>().write(old.cast::<[u64; 4]>().read());
            } else {
                new.copy_from_nonoverlapping(old, words);
            }
            new.write(header);
            old.write(self.free as u64 | FORWARDED);
            self.free += words * 8;
            let has_elements = row.holds_references && words > PROGRESS;
            if has_elements {
                old.add(PROGRESS).write(0);
            }
            if has_elements || !row.references().is_empty() {
                old.add(NEXT).cast::<*mut u64>().write(self.unscanned);
                self.unscanned = old;
            }
            new.addr() as u64
        }
    }

    /// Copies everything that the copies so far can reach.
    fn finish(&mut self) {
        while !self.unscanned.is_null() {
            let old = self.unscanned;
            // SAFETY: `forward` listed it, and the row says where its copy has references.
            unsafe {
                let new = pointer::<u64>((old.read() ^ FORWARDED) as usize);
                let row = self.classes.row(ClassWord(new.read() as u32));
                if row.holds_references {
                    self.scan_elements(old, new);
                    continue;
                }
                self.unscanned = old.add(NEXT).cast::<*mut u64>().read();
                for &offset in row.references().iter().rev() {
                    let field = new.byte_add(offset as usize);
                    field.write(self.forward(field.read()));
                }
            }
        }
    }

    /// Goes on through an array until an element has itself to be scanned.
    ///
    /// # Safety
    ///
    /// `old` is the first in the list, and `new`, its copy, is an array of references.
    #[inline(always)]
    unsafe fn scan_elements(&mut self, old: *mut u64, new: *mut u64) {
        // SAFETY: the caller's promise.
        unsafe {
            let length = new.byte_add(ARRAY_LENGTH as usize).cast::<u32>().read();
            for index in old.add(PROGRESS).read()..length.into() {
                let element = new.byte_add(ARRAY_DATA as usize).add(index as usize);
                element.write(self.forward(element.read()));
                if self.unscanned != old {
                    return old.add(PROGRESS).write(index + 1);
                }
            }
            self.unscanned = old.add(NEXT).cast::<*mut u64>().read();
        }
    }
}

/// # Safety
///
/// `object` is an instance of `row`'s class.
#[inline(always)]
unsafe fn size_of_object(row: &Row, object: *mut u64) -> usize {
    if row.element_size == 0 {
        return row.size as usize;
    }
    // SAFETY: it has an element size, so it is an array.
    let length = unsafe { object.byte_add(ARRAY_LENGTH as usize).cast::<u32>().read() };
    (ARRAY_DATA as usize + length as usize * row.element_size as usize).next_multiple_of(8)
}
