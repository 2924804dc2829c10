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
    /// One bit for each slot, set if it holds a live reference, and then the slots. The bits spare
    /// every collection a walk of frames that have not changed.
    words: Vec<Slot>,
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
        let price = OVERHEAD + words_for(slots.max(PREPAID_SLOTS)) * size_of::<Slot>();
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
        self.slots = stack.slots().len();
        self.words.resize_with(self.slots.div_ceil(64), Slot::default);
        for frame in stack.frames() {
            for slot in frame.reference_registers().iter().map(|reg| frame.depth + reg.index()) {
                *self.words[slot / 64].get_mut() |= 1 << (slot % 64);
            }
        }
        self.words.extend(stack.slots().iter().map(|slot| Slot::new(slot.load(Relaxed))));
    }

    pub fn clear(&mut self) {
        self.words.clear();
        self.slots = 0;
    }

    fn split(&self) -> (&[Slot], &[Slot]) {
        self.words.split_at(self.slots.div_ceil(64))
    }

    pub fn frames<'a>(&'a self, vm: &'a Vm) -> Stack<'a> {
        // SAFETY: these were a thread's whole stack, and name no compiled code.
        unsafe { Stack::new(vm, self.split().1) }
    }

    /// Calls `visit` with each slot that holds a live reference.
    pub fn for_each_reference(&self, mut visit: impl FnMut(&Slot)) {
        let (map, slots) = self.split();
        for (bits, slots) in map.iter().zip(slots.chunks(64)) {
            let mut rest = bits.load(Relaxed);
            while rest != 0 {
                visit(&slots[rest.trailing_zeros() as usize]);
                rest &= rest - 1;
            }
        }
    }
}
