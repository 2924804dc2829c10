//! The copying collector.
//!
//! It copies depth first, so that an object ends up beside what it refers to: a string beside its
//! characters, a node beside its children.

use std::ops::Range;
use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use suspend_point::Stopped;

use super::{ARRAY_DATA, ARRAY_LENGTH};
use crate::bytecode::Kind;
use crate::runtime::threads::{Activity, Mutator, ThreadState};
use crate::runtime::{ClassWord, Classes, Row, Stack, Vm};

/// Set in the header of an object that has been copied; the rest is the new address. A class word
/// is a multiple of 8.
const FORWARDED: u64 = 1;

/// Under GC stress every allocation collects, until this much is live. Then every second one does,
/// and so on, which keeps the cost of an allocation bounded.
const STRESS_STEP: usize = 16 << 10;

/// What scanning a frame costs, in bytes copied.
const FRAME_COST: usize = 128;

impl Mutator {
    pub(super) fn stop_to_collect<R>(&self, f: impl FnOnce(&mut Stopped<ThreadState>) -> R) -> R {
        self.doing(Activity::Collecting, || self.thread().stop(f))
    }

    /// Collects garbage now. A safepoint.
    pub fn collect(&self) {
        self.stop_to_collect(|stopped| self.vm().collect(stopped, 0));
    }
}

impl Vm {
    /// Collects, and leaves room for `needed` bytes if the limit allows.
    pub(super) fn collect(&self, stopped: &mut Stopped<ThreadState>, needed: usize) {
        let start = Instant::now();
        let mut spaces = self.heap.spaces.lock();
        let from = spaces.current..spaces.current + spaces.used;
        let mut copier = Copier {
            classes: &self.classes,
            from: from.clone(),
            free: spaces.other,
            fields: Vec::new(),
            elements: Vec::new(),
            frames: 0,
        };
        self.copy_roots(stopped, &mut copier);
        copier.finish();

        let mut hashes = self.heap.hashes.lock();
        let survivors = hashes.assigned.drain();
        hashes.assigned =
            survivors.filter_map(|(old, hash)| Some((copier.survivor(old)?, hash))).collect();

        let (live, scanning) = (copier.free - spaces.other, copier.frames * FRAME_COST);
        spaces.flip(live, needed + scanning);
        if self.options.gc_stress {
            spaces.stress_credit = (live + scanning) / STRESS_STEP;
            // SAFETY: the old space is ours and unused. A reference that was missed now crashes.
            unsafe { pointer::<u8>(from.start).write_bytes(0xdb, from.len()) };
        }
        stopped.mark_collection();
        self.stats.record_collection(stopped.report().time_to_safepoint, start.elapsed());
    }

    fn copy_roots(&self, stopped: &Stopped<ThreadState>, copier: &mut Copier) {
        for (_, state) in stopped.iter() {
            state.context().discard_buffer();
            copier.update_stack(state.stack(self));
        }
        self.threads.for_each_fiber(|fiber| {
            copier.update(fiber.object_cell());
            fiber.with_saved_stack(self, |stack| copier.update_stack(stack));
        });
        for (cell, field) in self.statics.iter().zip(&self.program.statics) {
            if field.ty.kind() == Kind::Ref {
                copier.update(cell);
            }
        }
        let mut roots = self.heap.roots.lock();
        roots.retain(|root| root.upgrade().inspect(|cell| copier.update(cell)).is_some());
        self.monitors.rekey(|object| copier.forward(object));
    }
}

/// Every thread is stopped while one exists, so it reads and writes objects without atomics.
struct Copier<'a> {
    classes: &'a Classes,
    from: Range<usize>,
    /// The end of what has been copied.
    free: usize,
    /// Fields of copies, and runs of their elements, that still refer to the old space.
    fields: Vec<*mut u64>,
    elements: Vec<Range<*mut u64>>,
    frames: usize,
}

impl Copier<'_> {
    fn update(&mut self, cell: &AtomicU64) {
        cell.store(self.forward(cell.load(Relaxed)), Relaxed);
    }

    fn update_stack(&mut self, stack: Stack) {
        for frame in stack.frames() {
            frame.references().for_each(|slot| self.update(slot));
            self.frames += 1;
        }
    }

    fn moves(&self, object: u64) -> bool {
        (object as usize).wrapping_sub(self.from.start) < self.from.end - self.from.start
    }

    /// Where an object is now, or `None` if it is garbage.
    fn survivor(&self, object: u64) -> Option<u64> {
        if !self.moves(object) {
            return Some(object);
        }
        // SAFETY: it is an object of the old space, which is still intact.
        let header = unsafe { pointer::<u64>(object as usize).read() };
        (header & FORWARDED != 0).then_some(header ^ FORWARDED)
    }

    /// Copies an object unless that has been done, and returns its new address.
    #[inline(always)]
    fn forward(&mut self, object: u64) -> u64 {
        if !self.moves(object) {
            return object;
        }
        let (old, new) = (pointer::<u64>(object as usize), pointer::<u64>(self.free));
        // SAFETY: the reference maps are exact, so this is an object. The new space is as large as
        // the old one, so it fits.
        unsafe {
            let header = old.read();
            if header & FORWARDED != 0 {
                return header ^ FORWARDED;
            }
            let row = self.classes.row(ClassWord(header as u32));
            let words = size_of_object(row, old) / 8;
            if words <= 4 {
                // Quicker than a call. Both spaces have slack for the overshoot.
                new.cast::<[u64; 4]>().write(old.cast::<[u64; 4]>().read());
            } else {
                new.copy_from_nonoverlapping(old, words);
            }
            old.write(self.free as u64 | FORWARDED);
            self.free += words * 8;
            if row.holds_references {
                self.elements.push(new.byte_add(ARRAY_DATA as usize)..new.add(words));
            }
            for &offset in row.references().iter().rev() {
                if self.moves(old.byte_add(offset as usize).read()) {
                    self.fields.push(new.byte_add(offset as usize));
                }
            }
        }
        new.addr() as u64
    }

    /// Copies everything that the copies so far can reach.
    fn finish(&mut self) {
        while let Some(reference) = self.fields.pop().or_else(|| self.next_element()) {
            // SAFETY: `forward` found it in a copy, where the row says that there is a reference.
            unsafe { reference.write(self.forward(reference.read())) };
        }
    }

    fn next_element(&mut self) -> Option<*mut u64> {
        while self.elements.pop_if(|run| run.is_empty()).is_some() {}
        let run = self.elements.last_mut()?;
        let next = run.start.wrapping_add(1);
        Some(std::mem::replace(&mut run.start, next))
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
