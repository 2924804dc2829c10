//! Fields, arrays and type tests.

use std::mem::offset_of;
use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::memory::Region;
use super::rehearsal::Shortcut;
use super::state::{Cell, Edge, Facts, Place};
use super::{Emitter, Error};
use crate::bytecode::{self, ClassId, Kind, Op, Reg, StaticId, Storage};
use crate::engine::jit::Question;
use crate::engine::jit::oracle::ask;
use crate::runtime::Row;
use crate::runtime::heap::{ARRAY_DATA, ARRAY_LENGTH, CLASS_WORD};

impl Emitter<'_> {
    /// Emits every instruction that is not arithmetic, a branch or a call.
    pub(super) fn object_operation(&mut self, op: Op) -> Result<(), Error> {
        use Op::*;
        use Storage::{Boolean, Char, Int};
        match op {
            ConstString { dst, string } => self.immortal(dst, Question::String(string))?,
            ClassLock { dst, class } => self.immortal(dst, Question::ClassLock(class))?,
            New { dst, class } => self.allocate(op, dst, class, None)?,
            NewArray { dst, length, class } => self.allocate(op, dst, class, Some(length))?,
            Length { dst, array } => {
                let array = self.non_null(array);
                let length = self.length_of(array);
                self.set(dst, Kind::Int, length);
            }
            Freeze {} => self.publish(),
            NullCheck { a } => _ = self.non_null(a),
            CheckCast { a, class } => self.test_type(op, a, class, None)?,
            InstanceOf { dst, a, class } => self.test_type(op, a, class, Some(dst))?,

            GetField8 { dst, object, offset } => self.get_field(Boolean, dst, object, offset),
            GetField16 { dst, object, offset } => self.get_field(Char, dst, object, offset),
            GetField32 { dst, object, offset } => self.get_field(Int, dst, object, offset),
            GetField64 { kind, dst, object, offset } => {
                self.get_field(kind.into(), dst, object, offset)
            }
            PutField8 { src, object, offset } => self.put_field(Boolean, src, object, offset),
            PutField16 { src, object, offset } => self.put_field(Char, src, object, offset),
            PutField32 { src, object, offset } => self.put_field(Int, src, object, offset),
            PutField64 { kind, src, object, offset } => {
                self.put_field(kind.into(), src, object, offset)
            }
            GetVolatile { storage, dst, object, offset } => {
                let address = self.field_address(object, offset);
                let value = self.load_volatile(storage, address);
                self.set(dst, storage.kind(), value);
            }
            PutVolatile { storage, src, object, offset } => {
                let (address, value) = (self.field_address(object, offset), self.get(src));
                self.store_volatile(storage, value, address);
                self.write_barrier(src, address, 0);
            }

            GetElement8 { dst, array, index } => self.get_element(Boolean, dst, array, index),
            GetElement16 { dst, array, index } => self.get_element(Char, dst, array, index),
            GetElement32 { dst, array, index } => self.get_element(Int, dst, array, index),
            GetElement64 { kind, dst, array, index } => {
                self.get_element(kind.into(), dst, array, index)
            }
            PutElement8 { src, array, index } => self.put_element(Boolean, src, array, index),
            PutElement16 { src, array, index } => self.put_element(Char, src, array, index),
            PutElement32 { src, array, index } => self.put_element(Int, src, array, index),
            PutElement64 { kind, src, array, index } => {
                self.put_element(kind.into(), src, array, index)
            }
            PutElementChecked { src, array, index } => self.put_checked(op, src, array, index),

            GetStatic { kind, volatile, dst, field } => {
                let address = self.static_address(field)?;
                let value = match volatile {
                    true => self.load_volatile(kind.into(), address),
                    false => self.load_as(kind.into(), Region::Statics, address, 0),
                };
                self.set(dst, kind, value);
            }
            PutStatic { kind, volatile, src, field } => {
                let (address, value) = (self.static_address(field)?, self.get(src));
                match volatile {
                    true => self.store_volatile(kind.into(), value, address),
                    false => self.store_as(kind.into(), Region::Statics, value, address, 0),
                }
            }
            MonitorEnter { nested, object } => self.monitor_enter(op, nested, object),
            MonitorExit { nested, object } => self.monitor_exit(op, nested, object),
            Native { native: bytecode::Native::ArrayCopy, args, .. } => self.copy_array(op, args),
            Native { native: bytecode::Native::SameChars, args, .. } => self.same_chars(op, args),
            Native { native: bytecode::Native::IdentityHash, args, .. } => {
                self.identity_hash(op, args)
            }
            Native { .. } => self.execute(op),
            _ => unreachable!("{op:?} is emitted elsewhere"),
        }
        Ok(())
    }

    fn immortal(&mut self, dst: Reg, question: Question) -> Result<(), Error> {
        let place = Place::Constant(ask!(self.oracle, question => Address));
        let facts = Facts { is_non_null: true, exact_class: None };
        self.define(dst, Cell { facts, ..Cell::new(Kind::Ref, place) });
        Ok(())
    }

    fn static_address(&mut self, field: StaticId) -> Result<Value, Error> {
        let address = ask!(self.oracle, Question::Static(field) => Address);
        Ok(self.address(address))
    }

    /// Keeps the stores so far ahead of any that lets another thread find their object.
    pub(super) fn publish(&mut self) {
        if self.environment.reorders_stores {
            self.cursor.ins().fence();
        }
    }

    fn is_null(&mut self, reference: Value) -> Value {
        self.cursor.ins().icmp_imm_u(IntCC::Equal, reference, 0)
    }

    /// The register's reference, after leaving if it is null.
    pub(super) fn non_null(&mut self, reg: Reg) -> Value {
        let reference = self.get(reg);
        if !self.cell(reg).facts.is_non_null {
            let is_null = self.is_null(reference);
            self.exit_if(is_null);
            self.learn(reg, |facts| facts.is_non_null = true);
        }
        reference
    }

    /// The edge on which the register is null, unless it cannot be.
    fn fork_on_null(&mut self, reg: Reg) -> Option<Edge> {
        let reference = self.get(reg);
        let is_null = (!self.cell(reg).facts.is_non_null).then(|| self.is_null(reference))?;
        Some(self.fork(is_null))
    }

    pub(super) fn class_word(&mut self, object: Value) -> Value {
        self.load_as(Storage::Int, Region::Header, object, CLASS_WORD)
    }

    /// The address of the row of the class whose word this is.
    pub(super) fn row(&mut self, word: Value) -> Value {
        let (arena, word) =
            (self.address(self.environment.class_arena), self.cursor.ins().uextend(I64, word));
        self.cursor.ins().iadd(arena, word)
    }

    fn field_address(&mut self, object: Reg, offset: u32) -> Value {
        let object = self.non_null(object);
        self.offset(object, offset as usize)
    }

    fn get_field(&mut self, storage: Storage, dst: Reg, object: Reg, offset: u32) {
        let object = self.non_null(object);
        let value = self.load_as(storage, Region::Field(offset), object, offset);
        self.set(dst, storage.kind(), value);
    }

    fn put_field(&mut self, storage: Storage, src: Reg, object: Reg, offset: u32) {
        let (object, value) = (self.non_null(object), self.get(src));
        self.store_as(storage, Region::Field(offset), value, object, offset);
        self.write_barrier(src, object, offset);
    }

    /// The element's address less [`ARRAY_DATA`], after the null and bounds checks.
    fn element(&mut self, storage: Storage, array: Reg, index: Reg) -> Value {
        let index = self.get(index);
        if !matches!(self.flow.shortcuts.get(&self.pc), Some(Shortcut::InBounds)) {
            let array = self.non_null(array);
            let length = self.length_of(array);
            let is_outside =
                self.cursor.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, index, length);
            self.exit_if(is_outside);
        }
        let (array, bytes) = (self.get(array), self.scale(storage, index));
        self.cursor.ins().iadd(array, bytes)
    }

    pub(super) fn length_of(&mut self, array: Value) -> Value {
        self.load_as(Storage::Int, Region::Header, array, ARRAY_LENGTH)
    }

    /// Whether a class word is that of none of the classes in `range`.
    pub(super) fn is_outside(&mut self, word: Value, range: Range<u32>) -> Value {
        let start = self.constant(Kind::Int, range.start.into());
        let distance = self.cursor.ins().isub(word, start);
        self.cursor.ins().icmp_imm_u(
            IntCC::UnsignedGreaterThanOrEqual,
            distance,
            range.len() as i64,
        )
    }

    /// The bytes that `count` elements take.
    pub(super) fn scale(&mut self, storage: Storage, count: Value) -> Value {
        let count = self.cursor.ins().uextend(I64, count);
        self.cursor.ins().ishl_imm_u(count, i64::from(storage.size().ilog2()))
    }

    fn get_element(&mut self, storage: Storage, dst: Reg, array: Reg, index: Reg) {
        let element = self.element(storage, array, index);
        let value = self.load_as(storage, Region::Elements(storage), element, ARRAY_DATA);
        self.set(dst, storage.kind(), value);
    }

    fn put_element(&mut self, storage: Storage, src: Reg, array: Reg, index: Reg) {
        let (element, value) = (self.element(storage, array, index), self.get(src));
        self.store_as(storage, Region::Elements(storage), value, element, ARRAY_DATA);
        self.write_barrier(src, element, ARRAY_DATA);
    }

    fn put_checked(&mut self, op: Op, src: Reg, array: Reg, index: Reg) {
        let (element, value) = (self.element(Storage::Ref, array, index), self.get(src));
        let array = self.get(array);
        let null = self.fork_on_null(src);
        let (array_word, word) = (self.class_word(array), self.class_word(value));
        let row = self.row(array_word);
        let start = self.load(I32, Region::Runtime, row, offset_of!(Row, storable_start));
        let len = self.load(I32, Region::Runtime, row, offset_of!(Row, storable_len));
        let distance = self.cursor.ins().isub(word, start);
        let is_unsure = self.cursor.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, distance, len);
        let unsure = self.fork(is_unsure);
        let in_range = self.edge();

        self.resume(unsure);
        let mask = offset_of!(Row, storable_mask) as u32;
        let mask = self.load_as(Storage::Boolean, Region::Runtime, row, mask);
        let byte = self.load(I32, Region::Runtime, row, offset_of!(Row, storable_byte));
        let byte = self.cursor.ins().iadd(word, byte);
        let byte = self.row(byte);
        let byte = self.load_as(Storage::Boolean, Region::Runtime, byte, 0);
        let implements = self.cursor.ins().band(byte, mask);
        let is_unsure = self.cursor.ins().icmp_imm_u(IntCC::Equal, implements, 0);
        let slow = self.fork_cold(is_unsure);
        self.merge(null.into_iter().chain([in_range, self.edge()]).collect());
        self.store_as(Storage::Ref, Region::Elements(Storage::Ref), value, element, ARRAY_DATA);
        self.write_barrier(src, element, ARRAY_DATA);
        self.finish_with_slow_path(op, vec![self.edge()], vec![slow]);
    }

    /// `instanceof` with a `dst`, and otherwise a cast.
    fn test_type(&mut self, op: Op, a: Reg, id: ClassId, dst: Option<Reg>) -> Result<(), Error> {
        let (class, object) = (self.class(id)?, self.get(a));
        let answer = |emitter: &mut Self, place: Place| {
            dst.inspect(|&dst| emitter.define(dst, Cell::new(Kind::Int, place)));
            emitter.edge()
        };
        let (mut done, mut slow) = (Vec::new(), Vec::new());
        if let Some(null) = self.fork_on_null(a) {
            let not_null = self.edge();
            self.resume(null);
            done.push(answer(self, Place::Constant(0)));
            self.resume(not_null);
        }
        let word = self.class_word(object);
        let fails = if let Some(bit) = class.interface_bit {
            let row = self.row(word);
            let byte = self.load_as(
                Storage::Boolean,
                Region::Runtime,
                row,
                size_of::<Row>() as u32 + bit / 8,
            );
            let bit = self.cursor.ins().band_imm_u(byte, 1 << (bit % 8));
            self.cursor.ins().icmp_imm_u(IntCC::Equal, bit, 0)
        } else {
            self.is_outside(word, class.subclasses.clone())
        };
        // An array class's subtypes, and array classes that a debugger adds, are outside the range.
        let is_conclusive = id != ClassId(0) && (class.element.is_none() || class.is_final);
        let place = if !is_conclusive {
            slow.push(self.fork_cold(fails));
            Place::Constant(1)
        } else if dst.is_some() {
            let fails = self.cursor.ins().uextend(I32, fails);
            Place::Value(self.cursor.ins().bxor_imm_u(fails, 1))
        } else {
            self.exit_if(fails);
            Place::Constant(1)
        };
        done.push(answer(self, place));
        self.finish_with_slow_path(op, done, slow);
        Ok(())
    }
}
