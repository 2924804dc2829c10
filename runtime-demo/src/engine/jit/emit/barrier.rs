//! The write barrier, as the host has it in `Heap::store`.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, MemFlagsData, Value};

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
        let (holder, marking, done) = (self.new_block(), self.new_block(), self.new_block());
        let is_young = self.is_young(reference);
        self.cursor.ins().brif(is_young, holder, &[], done, &[]);
        self.cursor.goto_bottom(holder);
        let is_young = self.is_young(base);
        self.cursor.ins().brif(is_young, done, &[], marking, &[]);

        self.cursor.goto_bottom(marking);
        let (Barrier { bits, pages, .. }, slot) =
            (self.environment.barrier, self.offset(base, offset as usize));
        let [bit, word, page] = [Barrier::BIT_SHIFT, Barrier::WORD_SHIFT, Barrier::PAGE_SHIFT]
            .map(|shift| self.cursor.ins().ushr_imm_u(slot, i64::from(shift)));
        let word = self.cursor.ins().ishl_imm_u(word, 3);
        let (word, one) = (self.offset(word, bits as usize), self.constant(Kind::Long, 1));
        // A shift takes its count modulo 64.
        let bit = self.cursor.ins().ishl(one, bit);
        let found = self.load(I64, Region::Remembered, word, 0);
        let is_set = self.cursor.ins().band(found, bit);
        self.branch_to(is_set, done);
        let setting = self.block();
        self.cursor.func.layout.set_cold(setting);
        self.cursor.ins().atomic_rmw(I64, MemFlagsData::trusted(), AtomicRmwOp::Or, word, bit);
        let page = self.offset(page, pages as usize);
        self.store_as(Storage::Boolean, Region::Remembered, one, page, 0);
        self.cursor.ins().jump(done, &[]);
        self.cursor.goto_bottom(done);
    }
}
