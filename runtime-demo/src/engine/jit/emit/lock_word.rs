//! What is in an object's lock word: its monitor and its identity hash.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value};

use super::Emitter;
use super::memory::Region;
use super::state::{Cell, Edge, Place};
use crate::bytecode::{Args, Kind, Op, Reg, Storage};
use crate::runtime::heap::{HASH_MULTIPLIER, HASH_SHIFT, LOCK_WORD, LockWord};
use crate::runtime::threads::Context;

impl Emitter<'_> {
    /// Swaps the lock word from `from` to `to`. Returns what it was, and the edge on which that was
    /// something else.
    fn swap_lock_word(&mut self, object: Value, from: Value, to: Value) -> (Value, Edge) {
        let word = self.offset(object, LOCK_WORD as usize);
        let found = self.cursor.ins().atomic_cas(MemFlagsData::trusted(), word, from, to);
        self.state.known.forget_all();
        let differs = self.cursor.ins().icmp(IntCC::NotEqual, found, from);
        (found, self.fork_cold(differs))
    }

    /// The lock word of a free monitor and of one that this thread holds, if they are to have the
    /// hash bits that are in `like`.
    fn lock_words(&mut self, like: Value) -> (Value, Value) {
        let own = self.context_field(I32, offset_of!(Context, lock_id));
        let free = self.cursor.ins().band_imm_u(like, i64::from(LockWord::HASH_BITS));
        (free, self.cursor.ins().bor(free, own))
    }

    /// Few objects have a hash, so the first attempt assumes none.
    pub(super) fn monitor_enter(&mut self, op: Op, nested: Reg, object: Reg) {
        let (object, unhashed) = (self.non_null(object), self.constant(Kind::Int, 0));
        let (free, own) = self.lock_words(unhashed);
        let (found, failed) = self.swap_lock_word(object, free, own);
        let mut done = vec![self.locked(nested, false)];

        self.resume(failed);
        let (free, own) = self.lock_words(found);
        let is_other = self.cursor.ins().icmp(IntCC::NotEqual, found, own);
        let other = self.fork(is_other);
        done.push(self.locked(nested, true));

        self.resume(other);
        let is_held = self.cursor.ins().icmp(IntCC::NotEqual, found, free);
        let slow = vec![self.fork(is_held), self.swap_lock_word(object, free, own).1];
        done.push(self.locked(nested, false));
        self.finish_with_slow_path(op, done, slow);
    }

    /// `Vm.identityHash`. The host gives an object its first.
    pub(super) fn identity_hash(&mut self, op: Op, args: Args) {
        let Some(([object], dst)) = self.signature(op, args, [Kind::Ref], Some(Kind::Int)) else {
            return self.execute(op);
        };
        let is_null = self.cursor.ins().icmp_imm_u(IntCC::Equal, object, 0);
        let mut slow = vec![self.fork_cold(is_null)];
        // Hash bits change only from unset to set, or at a safepoint, so a stale word is safe.
        let word = self.load_as(Storage::Int, Region::Header, object, LOCK_WORD);
        let bits = self.cursor.ins().band_imm_u(word, i64::from(LockWord::HASH_BITS));
        let is_in_place =
            self.cursor.ins().icmp_imm_u(IntCC::Equal, bits, i64::from(LockWord::HASHED));
        let in_place = self.fork(is_in_place);
        let has_none = self.cursor.ins().icmp_imm_u(IntCC::Equal, bits, 0);
        slow.push(self.fork_cold(has_none));
        let before = self.cursor.ins().iadd_imm_s(object, -8);
        let stored = self.load(I32, Region::Header, before, 0);
        self.set(dst, Kind::Int, stored);
        let moved = self.edge();

        self.resume(in_place);
        let is_young = self.is_young(object);
        let index = self.scale(Storage::Long, is_young);
        let base = self.offset(index, self.environment.serial_bases as usize);
        let base = self.load(I64, Region::Runtime, base, 0);
        let (serial, multiplier) =
            (self.cursor.ins().iadd(object, base), self.constant(Kind::Long, HASH_MULTIPLIER));
        let product = self.cursor.ins().imul(serial, multiplier);
        let hash = self.cursor.ins().ushr_imm_u(product, i64::from(HASH_SHIFT));
        let hash = self.cursor.ins().ireduce(I32, hash);
        self.set(dst, Kind::Int, hash);
        self.finish_with_slow_path(op, vec![moved, self.edge()], slow);
    }

    fn locked(&mut self, nested: Reg, is_nested: bool) -> Edge {
        self.define(nested, Cell::new(Kind::Int, Place::Constant(is_nested.into())));
        self.edge()
    }

    pub(super) fn monitor_exit(&mut self, op: Op, nested: Reg, object: Reg) {
        let (nested, object) = (self.get(nested), self.get(object));
        let (still_held, unhashed) = (self.fork(nested), self.constant(Kind::Int, 0));
        let (free, own) = self.lock_words(unhashed);
        let (found, failed) = self.swap_lock_word(object, own, free);
        let released = self.edge();

        self.resume(failed);
        let (free, own) = self.lock_words(found);
        let (_, has_queue) = self.swap_lock_word(object, own, free);
        self.finish_with_slow_path(op, vec![released, still_held, self.edge()], vec![has_queue]);
    }
}
