//! The checked allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use suspend_point::World;
use suspend_point::freeze::{CheckedAllocator, Group};

use crate::support::*;

fn assert_aborts(test: impl FnOnce() + Send + 'static) {
    let output = in_new_process(test);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && message.contains("while it had another frozen"),
        "{message}"
    );
}

#[test]
fn dropping_the_last_handle_of_something_beside_a_frozen_thread_aborts_and_says_why() {
    assert_aborts(|| {
        let ended = World::new().attach("ended", ()).remote().clone();
        let subject = Subject::start(Shared::spin);
        // SAFETY: the allocator stops the free before it can hang.
        let _frozen = unsafe { subject.target.freeze(LONG) };
        drop(black_box(ended));
    });
}

#[test]
fn allocating_in_a_groups_visit_aborts_and_says_why() {
    assert_aborts(|| {
        let mut group = Group::from_iter([Subject::start(Shared::spin).target]);
        // SAFETY: the allocator stops the call before it can hang.
        unsafe { group.freeze_each(LONG, |_, _| drop(black_box(vec![0_u8; 1]))) };
    });
}

#[test]
fn only_the_freezers_calls_are_reported_and_only_until_the_thaw() {
    /// Gives out nothing, so it is safe beside a frozen thread.
    struct Empty;
    // SAFETY: it fails every call.
    unsafe impl GlobalAlloc for Empty {
        unsafe fn alloc(&self, _: Layout) -> *mut u8 {
            std::ptr::null_mut()
        }

        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }
    static REPORTS: AtomicU32 = AtomicU32::new(0);
    static COUNTING: CheckedAllocator<Empty> =
        CheckedAllocator::reporting_to(Empty, || _ = REPORTS.fetch_add(1, SeqCst));
    static_assertions::assert_impl_all!(CheckedAllocator<System>: Send, Sync);
    // SAFETY: the layout has a size.
    let allocate = || unsafe { COUNTING.alloc(Layout::new::<u8>()) };

    alone(move || {
        let subject = Subject::start(Shared::spin);
        let bystander = Subject::start(move |shared| {
            while !shared.done.load(SeqCst) {
                allocate();
                shared.laps.fetch_add(1, SeqCst);
            }
        });
        // SAFETY: until the thaw we only load, yield, and call an allocator that takes no lock.
        let frozen = unsafe { subject.target.freeze(LONG) }.unwrap();
        let laps = bystander.laps();
        until(|| bystander.laps() > laps + 1);
        allocate();
        drop(frozen);
        allocate();
        assert_eq!(REPORTS.load(SeqCst), 1);
        subject.finish();
        bystander.finish();
    });
}
