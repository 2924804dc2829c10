//! The mutex of a table of queues, in a process and then in its child.

#[path = "../../src/sync/per_process.rs"]
mod per_process;

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64 as AtomicWide;
use loom::sync::{Mutex, MutexGuard};
use loom::thread::yield_now;
use u64 as Wide;

use crate::{explore, spawn_with};

mod process {
    // All the threads of a model run on its test's thread.
    std::thread_local!(pub static ID: std::cell::Cell<u32> = const { std::cell::Cell::new(0) });

    pub fn id() -> u32 {
        ID.get()
    }
}

macro_rules! const_unless_loom {
    ($function:item) => {
        $function
    };
}
use const_unless_loom;

fn cell_ptr<T>(cell: &UnsafeCell<T>) -> *mut T {
    cell.with_mut(|ptr| ptr)
}

fn cell_ref<T>(cell: &UnsafeCell<T>) -> *const T {
    cell.with(|ptr| ptr)
}

#[test]
fn a_childs_threads_share_one_new_mutex_though_the_parents_was_locked() {
    explore(3, || {
        let count = Arc::new(per_process::PerProcess::<u32>::new());
        process::ID.set(1);
        *count.lock() = 7;
        std::mem::forget(count.lock());
        process::ID.set(2);
        let other = spawn_with(&count, |count| *count.lock() += 1);
        *count.lock() += 1;
        other.join().unwrap();
        assert_eq!(*count.lock(), 2);
    });
}
