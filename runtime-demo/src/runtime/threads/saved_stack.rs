//! The frames of a virtual thread that is unmounted.

use std::sync::atomic::Ordering::Relaxed;

use crate::runtime::host::Allowance;
use crate::runtime::{Fault, Resource, Slot, Stack, Vm};

/// What every virtual thread pays for when it starts, so that it can always wait at the bottom of
/// its stack, as it may when it ends.
const PREPAID_SLOTS: usize = 32;

/// What a virtual thread takes apart from its frames, in bytes.
const OVERHEAD: usize = 256;

#[derive(Default)]
pub(super) struct SavedStack {
    /// One bit for each slot, set if it holds a live reference, and then the slots.
    words: Vec<Slot>,
    /// Those references, once for each run of the same one. They are all that a collection looks at,
    /// so until the frames are next read, each of their slots has an index into this.
    references: Vec<Slot>,
    slots: usize,
    /// The bytes that have been taken from the allowance.
    paid: usize,
}

fn words_for(slots: usize) -> usize {
    slots.div_ceil(64) + slots
}

impl SavedStack {
    /// Pays for a new thread.
    pub fn open(&mut self, allowance: &Allowance) -> Result<(), Fault> {
        self.pay_for(PREPAID_SLOTS, allowance)
    }

    /// Gives everything back, for a thread that has ended.
    pub fn close(&mut self, allowance: &Allowance) {
        allowance.give_back(std::mem::take(self).paid);
    }

    fn pay_for(&mut self, slots: usize, allowance: &Allowance) -> Result<(), Fault> {
        // Each slot may turn out to be a reference, and so be listed too.
        let slots = slots.max(PREPAID_SLOTS);
        let price = OVERHEAD + (words_for(slots) + slots) * size_of::<Slot>();
        match price.checked_sub(self.paid) {
            Some(0) => {}
            Some(more) => allowance.take(more)?,
            None => allowance.give_back(self.paid - price),
        }
        self.paid = price;
        Ok(())
    }

    /// Makes room to [save](Self::save) this many slots. It has none saved.
    pub fn reserve(&mut self, slots: usize, allowance: &Allowance) -> Result<(), Fault> {
        let (needed, capacity) = (words_for(slots), self.words.capacity());
        if (needed..=4 * needed).contains(&capacity) {
            return Ok(());
        }
        self.words = Vec::new();
        self.pay_for(slots, allowance)?;
        self.words.try_reserve_exact(needed).map_err(|_| Fault::OutOfMemory(Resource::Host))
    }

    /// Copies `stack`, which has no compiled frames.
    pub fn save(&mut self, stack: Stack) {
        self.slots = stack.words().len();
        self.words.resize_with(self.slots.div_ceil(64), Slot::default);
        for frame in stack.frames() {
            for slot in frame.reference_registers().iter().map(|reg| frame.depth + reg.index()) {
                *self.words[slot / 64].get_mut() |= 1 << (slot % 64);
            }
        }
        self.words.extend(stack.words().map(Slot::new));
        self.gather();
    }

    /// Lets `f` read and change the frames.
    pub fn with_frames<R>(&mut self, vm: &Vm, f: impl FnOnce(Stack) -> R) -> R {
        let result = f(self.scatter(vm));
        self.gather();
        result
    }

    /// Lets `f` copy the frames, and forgets them.
    pub fn take(&mut self, vm: &Vm, f: impl FnOnce(Stack)) {
        f(self.scatter(vm));
        self.words.clear();
        self.references.clear();
        self.slots = 0;
    }

    /// The cells that a collection updates.
    pub fn references(&self) -> &[Slot] {
        &self.references
    }

    fn gather(&mut self) {
        let (references, (map, slots)) =
            (&mut self.references, self.words.split_at(self.slots.div_ceil(64)));
        references.clear();
        for_each_marked(map, slots, |slot| {
            let reference = slot.load(Relaxed);
            if references.last().is_none_or(|last| last.load(Relaxed) != reference) {
                references.push(reference.into());
            }
            slot.store(references.len() as u64 - 1, Relaxed);
        });
    }

    /// Undoes [`Self::gather`].
    fn scatter<'a>(&'a self, vm: &'a Vm) -> Stack<'a> {
        let (map, slots) = self.words.split_at(self.slots.div_ceil(64));
        for_each_marked(map, slots, |slot| {
            slot.store(self.references[slot.load(Relaxed) as usize].load(Relaxed), Relaxed);
        });
        // SAFETY: these are again a thread's whole stack, and name no compiled code.
        unsafe { Stack::new(vm, slots) }
    }
}

fn for_each_marked(map: &[Slot], slots: &[Slot], mut visit: impl FnMut(&Slot)) {
    for (bits, slots) in map.iter().zip(slots.chunks(64)) {
        let mut rest = bits.load(Relaxed);
        while rest != 0 {
            visit(&slots[rest.trailing_zeros() as usize]);
            rest &= rest - 1;
        }
    }
}
