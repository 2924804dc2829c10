//! Loads and stores, with the alias regions that let Cranelift reuse a load.

use cranelift_codegen::ir::types::{F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{AliasRegionData, InstBuilder, MemFlagsData, Type, Value};

use super::Emitter;
use super::known::Location;
use crate::bytecode::Storage;

/// Memory in one region never overlaps memory in another.
#[derive(Clone, Copy)]
pub enum Region {
    Slots,
    /// The thread's context, the class rows and the call slots.
    Runtime,
    /// Class words and array lengths.
    Header,
    Statics,
    /// What the write barrier marks.
    Remembered,
    Elements(Storage),
    /// The fields at this offset.
    Field(u32),
}

impl Region {
    /// `None` unless it is the guest's memory, whose loads may be reused.
    fn location(self, storage: Storage, base: Value, offset: u32) -> Option<Location> {
        let is_own = matches!(self, Self::Slots | Self::Runtime | Self::Remembered);
        (!is_own).then(|| Location { region: self.id(), base, offset, storage })
    }

    fn id(self) -> u32 {
        match self {
            Self::Slots => 0,
            Self::Runtime => 1,
            Self::Header => 2,
            Self::Statics => 3,
            Self::Remembered => 4,
            Self::Elements(storage) => 5 + storage as u32,
            // Regions cost compile time, so far fields share them.
            Self::Field(offset) => 16 + offset % 256,
        }
    }
}

/// The integer type of this size.
fn integer_type(storage: Storage) -> Type {
    match storage {
        Storage::Boolean => I8,
        Storage::Char => I16,
        Storage::Int => I32,
        Storage::Long | Storage::Double | Storage::Ref => I64,
    }
}

impl Emitter<'_> {
    fn flags(&mut self, region: Region) -> MemFlagsData {
        self.unaligned_flags(region).with_aligned()
    }

    fn unaligned_flags(&mut self, region: Region) -> MemFlagsData {
        let data = AliasRegionData { user_id: region.id(), description: "".into() };
        let region = self.cursor.func.dfg.alias_regions.insert(data);
        MemFlagsData::new().with_notrap().with_alias_region(Some(region))
    }

    pub(super) fn load(&mut self, ty: Type, region: Region, base: Value, offset: usize) -> Value {
        let flags = self.flags(region);
        self.cursor.ins().load(ty, flags, base, offset as i32)
    }

    pub(super) fn store(&mut self, region: Region, value: Value, base: Value, offset: usize) {
        let flags = self.flags(region);
        self.cursor.ins().store(flags, value, base, offset as i32);
        self.state.known.forget_region(region.id());
    }

    pub(super) fn store_unaligned(
        &mut self,
        region: Region,
        value: Value,
        base: Value,
        offset: usize,
    ) {
        let flags = self.unaligned_flags(region);
        self.cursor.ins().store(flags, value, base, offset as i32);
        self.state.known.forget_region(region.id());
    }

    /// Reads a field or an element, as a register holds it.
    pub(super) fn load_as(
        &mut self,
        storage: Storage,
        region: Region,
        base: Value,
        offset: u32,
    ) -> Value {
        let (at, graph) = (region.location(storage, base, offset), &self.cursor.func.dfg);
        if let Some(value) = at.and_then(|at| self.state.known.value_at(graph, at)) {
            return value;
        }
        let (flags, offset) = (self.flags(region), offset as i32);
        let value = match storage {
            Storage::Boolean => self.cursor.ins().uload8(I32, flags, base, offset),
            Storage::Char => self.cursor.ins().uload16(I32, flags, base, offset),
            Storage::Double => self.cursor.ins().load(F64, flags, base, offset),
            _ => self.cursor.ins().load(integer_type(storage), flags, base, offset),
        };
        at.inspect(|&at| self.state.known.learn_value(at, value));
        value
    }

    pub(super) fn store_as(
        &mut self,
        storage: Storage,
        region: Region,
        value: Value,
        base: Value,
        offset: u32,
    ) {
        self.state.known.forget_region(region.id());
        // A narrower store may not keep all of the value.
        let at = region.location(storage, base, offset).filter(|_| storage.size() >= 4);
        at.inspect(|&at| self.state.known.learn_value(at, value));
        let (flags, offset) = (self.flags(region), offset as i32);
        match storage {
            Storage::Boolean => self.cursor.ins().istore8(flags, value, base, offset),
            Storage::Char => self.cursor.ins().istore16(flags, value, base, offset),
            _ => self.cursor.ins().store(flags, value, base, offset),
        };
    }

    /// A sequentially consistent load. Unlike a plain one, it is never merged with an earlier one.
    pub(super) fn load_volatile(&mut self, storage: Storage, address: Value) -> Value {
        self.state.known.forget_all();
        let bits =
            self.cursor.ins().atomic_load(integer_type(storage), MemFlagsData::trusted(), address);
        match storage {
            Storage::Boolean | Storage::Char => self.cursor.ins().uextend(I32, bits),
            Storage::Double => self.cursor.ins().bitcast(F64, MemFlagsData::new(), bits),
            Storage::Int | Storage::Long | Storage::Ref => bits,
        }
    }

    /// A register's value as an integer of the size that memory holds.
    pub(super) fn bits_of(&mut self, storage: Storage, value: Value) -> Value {
        match storage {
            Storage::Boolean | Storage::Char => {
                self.cursor.ins().ireduce(integer_type(storage), value)
            }
            Storage::Double => self.cursor.ins().bitcast(I64, MemFlagsData::new(), value),
            Storage::Int | Storage::Long | Storage::Ref => value,
        }
    }

    pub(super) fn store_volatile(&mut self, storage: Storage, value: Value, address: Value) {
        let bits = self.bits_of(storage, value);
        self.state.known.forget_all();
        self.cursor.ins().atomic_store(MemFlagsData::trusted(), bits, address);
    }

    pub(super) fn context(&mut self) -> Value {
        self.cursor.ins().get_pinned_reg(I64)
    }

    /// Reads the field at `offset` of the thread's context.
    pub(super) fn context_field(&mut self, ty: Type, offset: usize) -> Value {
        let context = self.context();
        self.load(ty, Region::Runtime, context, offset)
    }

    pub(super) fn address(&mut self, address: u64) -> Value {
        self.cursor.ins().iconst(I64, address as i64)
    }

    pub(super) fn offset(&mut self, base: Value, bytes: usize) -> Value {
        self.cursor.ins().iadd_imm_u(base, bytes as i64)
    }
}
