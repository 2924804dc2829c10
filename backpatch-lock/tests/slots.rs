//! Slots and the table.
#![cfg(not(loom))]

use std::cell::Cell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Acquire};

use backpatch_lock::{BackpatchLock, CallSlot, Retargeted, Slot, SlotTable, fn_target};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use static_assertions::{assert_eq_align, assert_eq_size, assert_impl_all, assert_not_impl_any};

assert_eq_size!(Slot<fn()>, usize);
assert_eq_align!(Slot<fn()>, AtomicUsize);
assert_impl_all!(Slot<*const u8>: Send, Sync);
assert_impl_all!(BackpatchLock<SlotTable<u32, *const u8>>: Send, Sync);
assert_not_impl_any!(SlotTable<u32, usize, &'static Counting>: Send);
assert_not_impl_any!(&'static Cell<u8>: backpatch_lock::Target);

const STUB: usize = 0;

/// An embedder's slot, which counts the writes to it and can be made to refuse them.
#[derive(Default)]
struct Counting {
    target: Cell<usize>,
    writes: Cell<usize>,
    read_only: Cell<bool>,
}

impl CallSlot for Counting {
    type Target = usize;

    fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    fn patch(&self, target: usize) {
        assert!(!self.read_only.get(), "the slot is read-only");
        self.target.set(target);
        self.writes.set(self.writes.get() + 1);
    }
}

fn parts<T>(retargeted: Retargeted<T>) -> (Option<T>, usize) {
    (retargeted.old, retargeted.patched)
}

#[test]
fn retargeting_returns_each_old_target_once_and_never_the_stub_or_live_code() {
    let slot = Slot::new(STUB);
    let mut table = SlotTable::new(STUB);
    table.register('m', &slot);
    assert_eq!(parts(table.retarget('m', 1)), (None, 1));
    assert_eq!(parts(table.retarget('m', 1)), (None, 1));
    assert_eq!(parts(table.retarget('m', 2)), (Some(1), 1));
    assert_eq!(slot.load(), 2);
    assert_eq!(parts(table.reset('m')), (Some(2), 1));
    assert_eq!(parts(table.reset('m')), (None, 1));
    assert_eq!(slot.load(), STUB);
}

#[test]
fn a_slot_that_is_registered_late_and_twice_takes_the_newest_target_and_counts_once() {
    let slot = Slot::new(STUB);
    let mut table = SlotTable::new(STUB);
    assert_eq!(parts(table.retarget('m', 1)), (None, 0));
    assert_eq!((table.register('m', &slot), table.register('m', &slot)), (1, 1));
    assert_eq!(slot.load(), 1);
    assert_eq!(table.retarget('m', 2).patched, 1);
}

#[test]
fn retargeting_writes_only_that_methods_slots() {
    let slots: [Counting; 100] = std::array::from_fn(|_| Counting::default());
    let mut table = SlotTable::new(STUB);
    for (index, slot) in slots.iter().enumerate() {
        table.register(index % 10, slot);
    }
    assert_eq!(table.retarget(3, 77).patched, 10);
    for (index, slot) in slots.iter().enumerate() {
        let expected = if index % 10 == 3 { (77, 2) } else { (STUB, 1) };
        assert_eq!((slot.target.get(), slot.writes.get()), expected);
    }
}

#[test]
fn unloaded_slots_go_back_to_the_stub_and_the_table_lets_go_of_them() {
    let (first, second) = (Arc::new(Slot::new(STUB)), Arc::new(Slot::new(STUB)));
    let mut table = SlotTable::new(STUB);
    table.register('m', Arc::clone(&first));
    table.register('m', Arc::clone(&second));
    table.retarget('m', 1);

    assert!(table.unregister(&first).is_some());
    assert!(table.unregister(&first).is_none());
    assert_eq!(parts(table.retarget('m', 2)), (Some(1), 1));
    assert_eq!(parts(table.remove('m')), (Some(2), 1));
    for slot in [first, second] {
        assert_eq!((slot.load(), Arc::strong_count(&slot)), (STUB, 1));
    }
}

#[test]
fn the_stub_is_never_handed_back_even_if_it_was_given_as_a_target() {
    let mut table = SlotTable::<_, _>::new(STUB);
    table.retarget('m', STUB);
    assert_eq!(table.retarget('m', 1).old, None);
}

#[test]
fn a_slot_that_moves_with_its_handle_is_refused() {
    let mut table = SlotTable::new(STUB);
    let register = AssertUnwindSafe(|| table.register('m', Slot::new(STUB)));
    let panic = catch_unwind(register).unwrap_err();
    assert!(panic.downcast_ref::<&str>().unwrap().contains("moved with its handle"));
    assert_eq!(table.slots('m').len(), 0);
}

#[test]
fn a_patch_that_panics_loses_no_registration_and_no_old_target() {
    type Table<'a> = SlotTable<char, usize, &'a Counting>;
    let operations: [for<'a> fn(&mut Table<'a>, &'a Counting); 5] = [
        |table, slot| _ = table.register('n', slot),
        |table, slot| _ = table.unregister(slot),
        |table, _| _ = table.retarget('m', 2),
        |table, _| _ = table.reset('m'),
        |table, _| _ = table.remove('m'),
    ];
    for operation in operations {
        let (sound, faulty) = (Counting::default(), Counting::default());
        let mut table = Table::new(STUB);
        table.register('m', &sound);
        table.register('m', &faulty);
        table.retarget('m', 1);

        faulty.read_only.set(true);
        assert!(catch_unwind(AssertUnwindSafe(|| operation(&mut table, &faulty))).is_err());
        faulty.read_only.set(false);
        assert_eq!(parts(table.retarget('m', 3)), (Some(1), 2));
        assert_eq!([sound.target.get(), faulty.target.get()], [3; 2]);
    }
}

#[test]
fn one_table_mixes_kinds_of_slot() {
    let (borrowed, shared, own) = (Slot::new(STUB), Arc::new(Slot::new(STUB)), Counting::default());
    let mut table = SlotTable::<_, _, Box<dyn CallSlot<Target = usize>>>::new(STUB);
    table.register('m', Box::new(&borrowed));
    table.register('m', Box::new(Arc::clone(&shared)));
    table.register('m', Box::new(&own));
    table.retarget('m', 5);
    assert_eq!([borrowed.load(), shared.load(), own.target.get()], [5; 3]);
    assert!(table.unregister(&own).is_some());
}

#[test]
fn generated_code_reads_a_slot_as_one_word() {
    extern "C" fn compiled(n: u32) -> u32 {
        n + 1
    }
    extern "C" fn stub(_: u32) -> u32 {
        0
    }
    type Code = extern "C" fn(u32) -> u32;
    static VTABLE: [Slot<Code>; 3] = [const { Slot::<Code>::new(stub) }; 3];

    let code: Code = compiled;
    VTABLE[2].patch(code);
    // SAFETY: the documented layout of a slot is that of an atomic word, and the index is in range.
    let word = unsafe { &*VTABLE.as_ptr().cast::<AtomicUsize>().add(2) };
    assert_eq!(word.load(Acquire), code as usize);
    assert_eq!((VTABLE[1].load()(1), VTABLE[2].load()(1)), (0, 2));
}

#[test]
fn every_kind_of_target_comes_back_unchanged() {
    fn_target! {
        struct Borrowing(for<'a> fn(&'a str, usize) -> &'a str);
    }
    fn_target! {
        struct System(unsafe extern "system" fn(&u8) -> u8);
    }
    extern "system" fn read(byte: &u8) -> u8 {
        *byte
    }
    static BYTE: u8 = 9;

    assert_eq!(Slot::new(usize::MAX).load(), usize::MAX);
    assert_eq!(Slot::new(&BYTE).load(), &9);
    assert_eq!(Slot::new(&raw const BYTE).load(), &raw const BYTE);
    assert_eq!(Slot::new(NonNull::from(&BYTE)).load(), NonNull::from(&BYTE));
    assert_eq!(Slot::new(Borrowing(|text, n| &text[n..])).load().0("slot", 1), "lot");
    // SAFETY: `read` has no precondition.
    assert_eq!(unsafe { Slot::new(System(read)).load().0(&BYTE) }, 9);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_sequence_of_operations_agrees_with_a_naive_table(
        steps in prop::collection::vec((0..6, 0..3usize, 0..6usize, 0..5usize), 0..60),
    ) {
        let slots = [const { Slot::new(STUB) }; 6];
        let mut table = SlotTable::new(STUB);
        let mut targets = [STUB; 3];
        let mut method_of = HashMap::new();
        let mut contents = [STUB; 6];

        for (operation, method, slot, code) in steps {
            let before = targets[method];
            let patched = method_of.values().filter(|&&m| m == method).count();
            let outcome = |new| ((![STUB, new].contains(&before)).then_some(before), patched);
            match operation {
                0 | 1 => {
                    prop_assert_eq!(table.register(method, &slots[slot]), before);
                    method_of.insert(slot, method);
                }
                2 => {
                    let was = method_of.remove(&slot);
                    prop_assert_eq!(table.unregister(&slots[slot]).is_some(), was.is_some());
                    contents[slot] = was.map_or(contents[slot], |_| STUB);
                }
                3 => {
                    prop_assert_eq!(parts(table.retarget(method, code)), outcome(code));
                    targets[method] = code;
                }
                4 => {
                    prop_assert_eq!(parts(table.reset(method)), outcome(STUB));
                    targets[method] = STUB;
                }
                _ => {
                    prop_assert_eq!(parts(table.remove(method)), outcome(STUB));
                    for (&slot, _) in method_of.iter().filter(|(_, m)| **m == method) {
                        contents[slot] = STUB;
                    }
                    method_of.retain(|_, m| *m != method);
                    targets[method] = STUB;
                }
            }

            for (&slot, &method) in &method_of {
                contents[slot] = targets[method];
            }
            prop_assert_eq!(slots.each_ref().map(Slot::load), contents);
            prop_assert_eq!([0, 1, 2].map(|method| table.target(method)), targets);
            prop_assert_eq!((0..3).flat_map(|method| table.slots(method)).count(), method_of.len());
        }
    }
}
