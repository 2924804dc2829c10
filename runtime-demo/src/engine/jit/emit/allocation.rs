//! Making objects and arrays in the thread's buffer.

use std::mem::offset_of;

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I64, I64X2};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::memory::Region;
use super::state::{Edge, Facts};
use super::{Emitter, Error};
use crate::bytecode::{ClassId, Kind, OBJECT_HEADER, Op, Reg};
use crate::runtime::heap::{ARRAY_DATA, ARRAY_LENGTH, CLASS_WORD};
use crate::runtime::threads::Context;

/// A larger object is cleared by a loop.
const CLEARED_BY_WORDS: u32 = 128;

impl Emitter<'_> {
    pub(super) fn allocate(
        &mut self,
        op: Op,
        dst: Reg,
        id: ClassId,
        length: Option<Reg>,
    ) -> Result<(), Error> {
        let class = self.class(id)?;
        let length = length.map(|length| self.get(length));
        // Taken as unsigned, a negative length is too large for any buffer.
        let size = match length.zip(class.element) {
            Some((length, element)) => {
                let bytes = self.scale(element, length);
                let padded = self.offset(bytes, ARRAY_DATA as usize + 7);
                self.cursor.ins().band_imm_s(padded, -8)
            }
            None => self.cursor.ins().iconst(I64, (i64::from(class.size) + 7) & -8),
        };
        let (object, end, slow) = self.bump(size);
        self.set(dst, Kind::Ref, object);
        if length.is_none() && class.size <= CLEARED_BY_WORDS {
            // After the paths have met, where Cranelift can drop what the constructor overwrites.
            self.finish_with_slow_path(op, vec![self.edge()], vec![slow]);
            let object = self.get(dst);
            for offset in (OBJECT_HEADER..class.size).step_by(8) {
                // Nothing reads the padding.
                let zero =
                    self.constant(if class.size - offset > 4 { Kind::Long } else { Kind::Int }, 0);
                self.store(Region::Field(offset), zero, object, offset as usize);
            }
            self.write_header(object, class.word, None);
            self.new_objects.insert(object);
        } else {
            self.clear(object, end);
            self.write_header(object, class.word, length);
            self.finish_with_slow_path(op, vec![self.edge()], vec![slow]);
        }
        self.learn(dst, |facts| *facts = Facts { is_non_null: true, exact_class: Some(id) });
        Ok(())
    }

    /// Takes `size` bytes. Returns their start and their end, and the edge on which they do not fit.
    fn bump(&mut self, size: Value) -> (Value, Value, Edge) {
        let context = self.context();
        let start = self.load(I64, Region::Runtime, context, offset_of!(Context, buffer_top));
        let limit = self.load(I64, Region::Runtime, context, offset_of!(Context, buffer_end));
        let end = self.cursor.ins().iadd(start, size);
        let is_full = self.cursor.ins().icmp(IntCC::UnsignedGreaterThan, end, limit);
        let slow = self.fork_cold(is_full);
        self.store(Region::Runtime, end, context, offset_of!(Context, buffer_top));
        (start, end, slow)
    }

    /// Zeroes at least 16 bytes, 16 at a time. Nothing has loaded from them, so any region will do.
    fn clear(&mut self, start: Value, end: Value) {
        let zero = self.constant(Kind::Long, 0);
        let (zeros, last) =
            (self.cursor.ins().splat(I64X2, zero), self.cursor.ins().iadd_imm_s(end, -16));
        let [turn, done] = [(); 2].map(|()| self.new_block());
        self.cursor.ins().jump(turn, &[start.into()]);
        self.cursor.goto_bottom(turn);
        let at = self.cursor.func.dfg.append_block_param(turn, I64);
        self.store(Region::Header, zeros, at, 0);
        let next = self.offset(at, 16);
        let goes_on = self.cursor.ins().icmp(IntCC::UnsignedLessThan, next, last);
        self.cursor.ins().brif(goes_on, turn, &[next.into()], done, &[]);
        self.cursor.goto_bottom(done);
        self.store(Region::Header, zeros, last, 0);
    }

    fn write_header(&mut self, object: Value, class_word: u32, length: Option<Value>) {
        // The other half is the lock word.
        let header = self.constant(Kind::Long, class_word.into());
        self.store(Region::Header, header, object, CLASS_WORD as usize);
        length.inspect(|&length| self.store(Region::Header, length, object, ARRAY_LENGTH as usize));
        self.publish();
    }
}
