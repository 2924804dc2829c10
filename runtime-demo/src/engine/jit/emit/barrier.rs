//! The write barrier, as the host has it in `Heap::store`.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AtomicRmwOp, Block, InstBuilder, MemFlagsData, Value};

use super::Emitter;
use super::memory::Region;
use super::state::Place;
use crate::bytecode::{Kind, Reg, Storage};
use crate::runtime::heap::Barrier;

impl Emitter<'_> {
    pub(super) fn is_young(&mut self, reference: Value) -> Value {
        let block = self.cursor.ins().ushr_imm_u(reference, i64::from(Barrier::YOUNG_SHIFT));
        self.cursor.ins().icmp_imm_u(IntCC::Equal, block, self.environment.barrier.young as i64)
    }

    /// Follows a store of `src` at `offset` from `base`, which is in the same object. It is no safepoint.
    pub(super) fn write_barrier(&mut self, src: Reg, base: Value, offset: u32) {
        let cell = self.cell(src);
        // The store has loaded it, so otherwise it is null or never moves.
        let Place::Value(reference) = cell.place else { return };
        if cell.kind != Kind::Ref || self.new_objects.contains(&base) {
            return;
        }
        let is_young = self.is_young(reference);
        let (young, done) = (self.new_cold_block(), self.new_block());
        self.cursor.ins().brif(is_young, young, &[], done, &[]);

        // The cold paths meet first, so that the moves on their way back stay out of the hot one.
        self.cursor.goto_bottom(young);
        let (is_young, back) = (self.is_young(base), self.new_block());
        self.branch_to(is_young, back);
        self.remember(base, offset, back);
        self.cursor.goto_bottom(back);
        self.cursor.ins().jump(done, &[]);
        self.cursor.goto_bottom(done);
    }

    /// Sets a slot's bit and its page's byte, unless the bit is set, and goes to `next`.
    fn remember(&mut self, base: Value, offset: u32, next: Block) {
        let (Barrier { bits, pages, .. }, slot) =
            (self.environment.barrier, self.offset(base, offset as usize));
        let [bit, word, page] = [Barrier::BIT_SHIFT, Barrier::WORD_SHIFT, Barrier::PAGE_SHIFT]
            .map(|shift| self.cursor.ins().ushr_imm_u(slot, i64::from(shift)));
        let word = self.cursor.ins().ishl_imm_u(word, 3);
        let (word, one) = (self.offset(word, bits as usize), self.constant(Kind::Long, 1));
        let found = self.load(I64, Region::Remembered, word, 0);
        // A shift takes its count modulo 64.
        let found = self.cursor.ins().ushr(found, bit);
        let is_set = self.cursor.ins().band(found, one);
        self.branch_to(is_set, next);
        let mask = self.cursor.ins().ishl(one, bit);
        self.cursor.ins().atomic_rmw(I64, MemFlagsData::trusted(), AtomicRmwOp::Or, word, mask);
        let page = self.offset(page, pages as usize);
        self.store_as(Storage::Boolean, Region::Remembered, one, page, 0);
        self.cursor.ins().jump(next, &[]);
    }
}
