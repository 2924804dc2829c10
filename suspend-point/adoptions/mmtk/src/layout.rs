//! What an object looks like to MMTk. There is one kind: a node with two children and a number.

use mmtk::util::copy::{CopySemantics, GCWorkerCopyContext};
use mmtk::util::{Address, ObjectReference, VMWorkerThread};
use mmtk::vm::slot::{SimpleSlot, UnimplementedMemorySlice};
use mmtk::vm::*;

use crate::{Vm, threads};

#[repr(C)]
pub(crate) struct Fields {
    /// MMTk's, for a forwarding pointer.
    header: usize,
    children: [Option<ObjectReference>; 2],
    pub(crate) value: u64,
}

pub(crate) const SIZE: usize = size_of::<Fields>();
pub(crate) const ALIGN: usize = align_of::<Fields>();

pub(crate) fn fields(node: ObjectReference) -> *mut Fields {
    node.to_raw_address().to_mut_ptr()
}

pub(crate) fn child_slot(node: ObjectReference, side: usize) -> SimpleSlot {
    assert!(side < 2, "a node has two children");
    let children = node.to_raw_address() + std::mem::offset_of!(Fields, children);
    SimpleSlot::from_address(children + side * size_of::<usize>())
}

pub(crate) fn node_at(address: Address) -> ObjectReference {
    ObjectReference::from_raw_address(address).expect("the heap is out of memory")
}

impl VMBinding for Vm {
    type VMActivePlan = Self;
    type VMCollection = Self;
    type VMMemorySlice = UnimplementedMemorySlice;
    type VMObjectModel = Self;
    type VMReferenceGlue = Self;
    type VMScanning = Self;
    type VMSlot = SimpleSlot;

    const MIN_ALIGNMENT: usize = ALIGN;
}

impl ObjectModel<Vm> for Vm {
    const GLOBAL_LOG_BIT_SPEC: VMGlobalLogBitSpec = VMGlobalLogBitSpec::side_first();
    const LOCAL_FORWARDING_BITS_SPEC: VMLocalForwardingBitsSpec =
        VMLocalForwardingBitsSpec::in_header(0);
    const LOCAL_FORWARDING_POINTER_SPEC: VMLocalForwardingPointerSpec =
        VMLocalForwardingPointerSpec::in_header(0);
    const LOCAL_MARK_BIT_SPEC: VMLocalMarkBitSpec = VMLocalMarkBitSpec::side_first();
    const LOCAL_LOS_MARK_NURSERY_SPEC: VMLocalLOSMarkNurserySpec =
        VMLocalLOSMarkNurserySpec::side_after(Self::LOCAL_MARK_BIT_SPEC.as_spec());
    const OBJECT_REF_OFFSET_LOWER_BOUND: isize = 0;
    const UNIFIED_OBJECT_REFERENCE_ADDRESS: bool = true;

    fn copy(
        old: ObjectReference,
        semantics: CopySemantics,
        copier: &mut GCWorkerCopyContext<Vm>,
    ) -> ObjectReference {
        let new = node_at(copier.alloc_copy(old, SIZE, ALIGN, 0, semantics));
        Self::copy_to(old, new, Address::ZERO);
        copier.post_copy(new, SIZE, semantics);
        new
    }

    fn copy_to(old: ObjectReference, new: ObjectReference, _: Address) -> Address {
        // SAFETY: MMTk has given this worker both places, which may overlap.
        unsafe { fields(old).copy_to(fields(new), 1) };
        new.to_raw_address() + SIZE
    }

    fn get_reference_when_copied_to(_: ObjectReference, place: Address) -> ObjectReference {
        node_at(place)
    }

    fn get_current_size(_: ObjectReference) -> usize {
        SIZE
    }

    fn get_size_when_copied(_: ObjectReference) -> usize {
        SIZE
    }

    fn get_align_when_copied(_: ObjectReference) -> usize {
        ALIGN
    }

    fn get_align_offset_when_copied(_: ObjectReference) -> usize {
        0
    }

    fn get_type_descriptor(_: ObjectReference) -> &'static [i8] {
        &[]
    }

    fn ref_to_object_start(node: ObjectReference) -> Address {
        node.to_raw_address()
    }

    fn ref_to_header(node: ObjectReference) -> Address {
        node.to_raw_address()
    }

    fn dump_object(node: ObjectReference) {
        eprintln!("a node at {node}");
    }
}

impl Scanning<Vm> for Vm {
    fn scan_object<V: SlotVisitor<SimpleSlot>>(
        _: VMWorkerThread,
        node: ObjectReference,
        v: &mut V,
    ) {
        (0..2).for_each(|side| v.visit_slot(child_slot(node, side)));
    }

    fn scan_roots_in_mutator_thread(
        _: VMWorkerThread,
        mutator: &'static mut mmtk::Mutator<Vm>,
        mut work: impl RootsWorkFactory<SimpleSlot>,
    ) {
        // SAFETY: one worker scans each mutator's roots, during the pause.
        let roots = unsafe { &mut (*threads::state_of(mutator.mutator_tls)).roots };
        let slot = |root| SimpleSlot::from_address(Address::from_mut_ptr::<ObjectReference>(root));
        work.create_process_roots_work(roots.iter_mut().map(|root| slot(root)).collect());
    }

    /// Every root is some thread's.
    fn scan_vm_specific_roots(_: VMWorkerThread, _: impl RootsWorkFactory<SimpleSlot>) {}

    fn notify_initial_thread_scan_complete(_: bool, _: VMWorkerThread) {}

    fn supports_return_barrier() -> bool {
        false
    }

    fn prepare_for_roots_re_scanning() {}
}

/// There are no weak references.
impl ReferenceGlue<Vm> for Vm {
    type FinalizableType = ObjectReference;

    fn clear_referent(_: ObjectReference) {}

    fn get_referent(_: ObjectReference) -> Option<ObjectReference> {
        None
    }

    fn set_referent(_: ObjectReference, _: ObjectReference) {}

    fn enqueue_references(_: &[ObjectReference], _: VMWorkerThread) {}
}
