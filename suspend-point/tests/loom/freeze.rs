//! The freezer's exchange with the signal handler. A signal is a message, and the target calls the
//! handler itself, at a point that loom chooses.

#[path = "../../src/freeze/exchange.rs"]
mod exchange;

use std::sync::Arc;

use exchange::{Entry, Exchange};
use loom::thread::{JoinHandle, spawn};
use sys::{Deadline, KERNEL};

use crate::{Data, model};

#[derive(Debug, PartialEq)]
enum FreezeError {
    Timeout,
    Exited,
    OwnThread,
    Signal(i32),
}

/// Stand-ins for `src/freeze/sys.rs`.
mod sys {
    use std::sync::atomic::Ordering::Relaxed;
    use std::time::Duration;

    pub use loom::sync::atomic::{AtomicU32, AtomicUsize, fence};
    use loom::sync::{Condvar, Mutex};
    pub use loom::thread::yield_now as nap;

    use crate::Data;

    /// One number stands for them all.
    pub type Registers = usize;

    #[derive(Default)]
    pub struct Kernel {
        signal: (Mutex<bool>, Condvar),
        /// What a `pthread_t` points to. A signal and an exit both write it, so loom checks their order.
        pub thread_record: Data,
        futex: (Mutex<()>, Condvar),
    }

    loom::lazy_static!(pub static ref KERNEL: Kernel = Kernel::default(););

    pub fn current_thread() -> usize {
        loom::thread_local!(static ID: Box<u8> = Box::new(0));
        ID.with(|id| std::ptr::from_ref(&**id).addr())
    }

    pub unsafe fn send(_: usize, _: i32) -> i32 {
        KERNEL.thread_record.write();
        *KERNEL.signal.0.lock().unwrap() = true;
        KERNEL.signal.1.notify_all();
        0
    }

    pub fn wait_for_signal() {
        let mut is_pending = KERNEL.signal.0.lock().unwrap();
        while !std::mem::take(&mut *is_pending) {
            is_pending = KERNEL.signal.1.wait(is_pending).unwrap();
        }
    }

    pub fn core() -> Option<u32> {
        None
    }

    pub fn spin_until(_: Deadline, _: impl Fn() -> bool) {}

    pub fn sleep(word: &AtomicU32, expected: u32, _: Option<Duration>) {
        let bucket = KERNEL.futex.0.lock().unwrap();
        if word.load(Relaxed) == expected {
            drop(KERNEL.futex.1.wait(bucket));
        }
    }

    pub fn wake(_: *const AtomicU32) {
        let _bucket = KERNEL.futex.0.lock().unwrap();
        KERNEL.futex.1.notify_all();
    }

    /// Time stands still: a deadline has passed from the start, or never does.
    #[derive(Clone, Copy)]
    pub struct Deadline(Option<Duration>);

    impl Deadline {
        pub const NEVER: Self = Self(None);
        pub const PASSED: Self = Self(Some(Duration::ZERO));

        pub fn remaining(self) -> Option<Duration> {
            self.0
        }

        pub fn has_passed(self) -> bool {
            self.0.is_some()
        }
    }
}

const REGISTERS: usize = 7;

/// The model's main thread is the target.
struct Target {
    exchange: Exchange,
    entry: Entry,
    /// Both the target and its freezers write it.
    stack: Data,
}

impl Target {
    fn register() -> Arc<Self> {
        KERNEL.thread_record.write();
        let entry = Entry::for_current_thread(0);
        Arc::new(Self { exchange: Exchange::default(), entry, stack: Data::default() })
    }

    fn run_and_handle_signal(&self) {
        self.stack.write();
        self.exchange.answer_if_wanted(REGISTERS);
        self.stack.write();
    }

    fn freeze(&self, deadline: Deadline) -> Result<(), FreezeError> {
        // SAFETY: no model ends its target before it has retired or joined the freezers.
        let caught = unsafe { self.exchange.catch(&self.entry, deadline) }?;
        assert_eq!(caught.registers, REGISTERS);
        self.stack.write();
        Ok(())
    }

    fn freezer(self: &Arc<Self>, deadline: Deadline) -> JoinHandle<Result<(), FreezeError>> {
        let target = self.clone();
        spawn(move || target.freeze(deadline))
    }
}

#[test]
fn a_freeze_has_the_thread_to_itself_and_loses_no_wake_up() {
    model(4, || {
        let target = Target::register();
        let freezer = target.freezer(Deadline::NEVER);
        sys::wait_for_signal();
        target.run_and_handle_signal();
        assert_eq!(freezer.join().unwrap(), Ok(()));
    });
}

#[test]
fn a_freeze_that_times_out_never_leaves_the_thread_frozen() {
    model(4, || {
        let target = Target::register();
        let freezer = target.freezer(Deadline::PASSED);
        target.run_and_handle_signal();
        let result = freezer.join().unwrap();
        assert!(matches!(result, Ok(()) | Err(FreezeError::Timeout)));
        assert_eq!(target.stack.read(), 2 + u32::from(result.is_ok()));
    });
}

#[test]
fn a_stray_signal_to_another_thread_does_not_answer_a_freeze() {
    model(2, || {
        let target = Target::register();
        let (freezer, shared) = (target.freezer(Deadline::NEVER), target.clone());
        let bystander = spawn(move || shared.exchange.answer_if_wanted(REGISTERS + 1));
        sys::wait_for_signal();
        target.run_and_handle_signal();
        assert_eq!(freezer.join().unwrap(), Ok(()));
        bystander.join().unwrap();
    });
}

#[test]
fn two_freezers_take_turns() {
    model(2, || {
        let target = Target::register();
        // The turn is all that orders these: the target never answers.
        let freezers = [(); 2].map(|()| target.freezer(Deadline::PASSED));
        for freezer in freezers {
            assert_eq!(freezer.join().unwrap(), Err(FreezeError::Timeout));
        }
    });
}

#[test]
fn no_signal_is_sent_to_a_thread_that_has_exited() {
    model(4, || {
        let target = Target::register();
        let freezer = target.freezer(Deadline::PASSED);
        target.entry.retire();
        KERNEL.thread_record.write();
        assert!(matches!(freezer.join().unwrap(), Err(FreezeError::Timeout | FreezeError::Exited)));
    });
}
