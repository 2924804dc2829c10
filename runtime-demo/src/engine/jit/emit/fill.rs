//! Does most turns of a loop that only fills an array with wide stores.
//!
//! They run in the loop's preheader, a strip at a time. At least one turn is always left to the loop
//! itself, which assigns the registers as usual, and polls if there is more to do.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};

use super::memory::Region;
use super::rehearsal::Count;
use super::{Emitter, Feature};
use crate::bytecode::{Kind, Storage};
use crate::runtime::heap::ARRAY_DATA;

/// The bytes of a vector, of a turn of the wide loop, and of a strip.
const VECTOR: usize = 16;
const TURN: usize = 2 * VECTOR;
const STRIP: usize = 64 << 10;

/// What the first turn stores, and where. Each later one stores the same in the next element.
pub struct Fill {
    pub storage: Storage,
    pub value: Value,
    pub array: Value,
    pub index: Value,
}

impl Emitter<'_> {
    /// Does up to `most` turns, whose elements are in bounds, and steps the counter past them.
    pub(super) fn fill(&mut self, fill: Fill, count: Count, most: Value) {
        let Fill { storage, value, array, index } = fill;
        let elements = |bytes: usize| (bytes / storage.size() as usize) as i64;
        let strip = if self.without == Some(Feature::Polls) { -1 } else { elements(STRIP) };
        let strip = self.constant(Kind::Int, strip as u64);
        let turns = self.cursor.ins().umin(most, strip);
        let turns = self.cursor.ins().band_imm_s(turns, -elements(TURN));
        let [start, wide, done] = [(); 3].map(|()| self.new_block());
        self.cursor.ins().brif(turns, start, &[], done, &[]);

        self.cursor.goto_bottom(start);
        let (offset, length) = (self.scale(storage, index), self.scale(storage, turns));
        let first = self.cursor.ins().iadd(array, offset);
        let (end, vector) = (self.cursor.ins().iadd(first, length), self.splat(storage, value));
        self.cursor.ins().jump(wide, &[first.into()]);

        self.cursor.goto_bottom(wide);
        let element = self.cursor.func.dfg.append_block_param(wide, I64);
        for offset in (0..TURN).step_by(VECTOR) {
            let offset = ARRAY_DATA as usize + offset;
            self.store_unaligned(Region::Elements(storage), vector, element, offset);
        }
        let next = self.offset(element, TURN);
        let goes_on = self.cursor.ins().icmp(IntCC::NotEqual, next, end);
        self.cursor.ins().brif(goes_on, wide, &[next.into()], done, &[]);

        self.cursor.goto_bottom(done);
        let counter = self.cursor.ins().iadd(count.start, turns);
        self.set(count.counter, Kind::Int, counter);
    }

    /// A vector of elements that all hold `value`.
    fn splat(&mut self, storage: Storage, value: Value) -> Value {
        let bits = self.bits_of(storage, value);
        let lane = self.cursor.func.dfg.value_type(bits);
        let vector = lane.by(VECTOR as u32 / lane.bytes()).expect("a vector of integers");
        self.cursor.ins().splat(vector, bits)
    }
}
