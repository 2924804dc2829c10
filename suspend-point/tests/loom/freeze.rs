//! A freezer's round, and its exchange with the signal handler. A signal is a message, and the
//! target calls the handler itself, at a point that loom chooses.

#[allow(dead_code, reason = "no stand-in fails")]
#[path = "../../src/freeze/error.rs"]
mod error;
#[allow(dead_code, reason = "no model forks")]
#[path = "../../src/freeze/linux/exchange.rs"]
mod exchange;
#[allow(dead_code, reason = "no model forks")]
#[path = "../../src/freeze/linux/loan.rs"]
mod loan;
#[allow(dead_code, reason = "no model forks or allocates")]
#[path = "../../src/freeze/round.rs"]
mod round;

use std::sync::Arc;

use error::FreezeError;
use loom::thread::{JoinHandle, spawn};
use round::{Entry, Freezers, Member, Pass, Round};
use sys::*;

use crate::{Data, model};

/// Stand-ins for `src/freeze/linux/mod.rs`.
mod sys {
    use std::sync::atomic::Ordering::Relaxed;
    use std::time::Duration;

    pub use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};
    use loom::sync::{Condvar, Mutex};
    pub use loom::thread::yield_now as nap;

    use super::FreezeError;
    pub(super) use super::exchange::{Exchange, Mailbox, Sleepers};
    use crate::Data;

    pub type Hint = std::sync::atomic::AtomicU32;

    /// One number stands for them all.
    pub type Registers = usize;

    #[derive(Clone, Copy, PartialEq)]
    pub struct Signal;

    impl Signal {
        pub fn check(self) -> Result<(), FreezeError> {
            Ok(())
        }
    }

    #[derive(Default)]
    pub struct Thread {
        signal: (Mutex<bool>, Condvar),
        /// What a `pthread_t` points to. A signal and an exit both write it, so loom checks their order.
        pub record: Data,
        /// For the one model in which the freezer asks the OS about the thread.
        pub is_frozen: Option<AtomicU32>,
    }

    impl Thread {
        pub fn watched() -> Self {
            Self { is_frozen: Some(AtomicU32::new(0)), ..Self::default() }
        }

        pub unsafe fn send(&self, _: Signal) -> Result<(), FreezeError> {
            self.record.write();
            *self.signal.0.lock().unwrap() = true;
            self.signal.1.notify_all();
            Ok(())
        }

        pub fn wait_for_signal(&self) {
            let mut is_pending = self.signal.0.lock().unwrap();
            while !std::mem::take(&mut *is_pending) {
                is_pending = self.signal.1.wait(is_pending).unwrap();
            }
        }

        pub fn is_in(&self, _: u32) -> bool {
            true
        }

        pub fn is_current(&self) -> bool {
            false
        }

        pub fn must_outlast_claim(&self) -> bool {
            true
        }

        pub fn is_deaf_to(&self, _: Signal) -> bool {
            false
        }

        /// The OS cannot tell a handler from a thread that blocks the signal for good.
        pub fn is_still_deaf_to(&self, _: Signal) -> bool {
            self.is_frozen.as_ref().is_some_and(|it| it.load(Relaxed) != 0)
        }
    }

    pub fn process() -> u32 {
        1
    }

    pub fn current_thread() -> usize {
        1
    }

    pub fn core() -> Option<u32> {
        None
    }

    // All the threads of a model run on its test's thread.
    std::thread_local!(pub static CORES: std::cell::Cell<usize> = const { std::cell::Cell::new(1) });

    pub fn cores() -> usize {
        CORES.get()
    }

    pub fn spin_until(_: Duration, _: impl Fn() -> bool) {}

    /// The words that are slept on, each with the sleeper's bits and the way to wake it.
    type Futexes = Mutex<Vec<(usize, u32, std::sync::Arc<Condvar>)>>;
    loom::lazy_static!(pub static ref FUTEXES: Futexes = Futexes::default(););

    /// Only the wait for a gap ever times out, so any other lost wake-up is a hang.
    pub fn sleep(word: &AtomicU32, expected: u32, bits: u32, timeout: Option<Duration>) {
        if timeout == Some(Gap::LENGTH) {
            return nap();
        }
        let mut sleepers = FUTEXES.lock().unwrap();
        if word.load(Relaxed) == expected {
            let woken = std::sync::Arc::new(Condvar::new());
            sleepers.push((std::ptr::from_ref(word).addr(), bits, woken.clone()));
            drop(woken.wait(sleepers));
        }
    }

    pub fn wake(word: &AtomicU32, bits: u32) {
        FUTEXES.lock().unwrap().retain(|(address, wanted, woken)| {
            let wakes = *address == std::ptr::from_ref(word).addr() && wanted & bits != 0;
            wakes.then(|| woken.notify_one()).is_none()
        });
    }

    /// It is always over, but loom watches the word that has its end.
    pub struct Gap(Data);

    impl Gap {
        pub const LENGTH: Duration = Duration::from_nanos(1);

        pub fn new() -> Self {
            Self(Data::default())
        }

        pub fn begin(&self) {
            self.0.write();
        }

        pub fn is_over(&self) -> bool {
            self.0.read();
            true
        }
    }

    /// Time stands still: a deadline has passed from the start, or never does.
    #[derive(Clone, Copy)]
    pub struct Deadline(Option<Duration>);

    impl Deadline {
        pub const NEVER: Self = Self(None);
        pub const PASSED: Self = Self(Some(Duration::ZERO));

        pub fn after(_: Duration) -> Self {
            Self::NEVER
        }

        pub fn started(self) -> Self {
            self
        }

        pub fn remaining(self) -> Option<Duration> {
            self.0
        }

        pub fn has_passed(self) -> bool {
            self.0.is_some()
        }
    }
}

struct Target {
    freezers: Arc<Freezers>,
    pass: Arc<Pass>,
    /// Both the target and its freezers write it. Its count of writes is in the registers.
    stack: Data,
}

impl Target {
    fn register<const N: usize>() -> [Arc<Self>; N] {
        Self::register_with(Thread::default)
    }

    fn register_with<const N: usize>(thread: fn() -> Thread) -> [Arc<Self>; N] {
        let (freezers, _) = (Arc::<Freezers>::default(), &*FUTEXES);
        [(); N].map(|()| {
            let pass = Arc::new(Pass::new(Arc::new(Entry::new(thread())), Signal));
            Arc::new(Self { freezers: freezers.clone(), pass, stack: Data::default() })
        })
    }

    fn handle_signal(&self) {
        self.stack.write();
        let registers = self.stack.read() as usize;
        self.freezers.exchange.answer_if_wanted(&self.pass.entry.mailbox, || registers);
        self.stack.write();
    }

    fn wait_and_handle_signal(&self) {
        self.pass.entry.thread.wait_for_signal();
        self.handle_signal();
    }

    fn member(&self) -> Member {
        Member::new(self.pass.clone())
    }

    /// What only the freezer of a frozen thread may do.
    fn inspect(&self, member: &Member) -> Result<(), FreezeError> {
        assert_eq!(member.registers()?, self.stack.read() as usize);
        self.stack.write();
        Ok(())
    }

    fn freeze(&self, deadline: Deadline) -> Result<(), FreezeError> {
        let mut round = Round::new(&self.freezers, [self.member()]);
        round.freeze_all(&deadline);
        self.inspect(&round.members()[0])
    }

    fn spawn<R: 'static>(self: &Arc<Self>, f: impl FnOnce(&Self) -> R + 'static) -> JoinHandle<R> {
        let target = self.clone();
        spawn(move || f(&target))
    }
}

#[test]
fn a_freeze_has_the_thread_to_itself_and_loses_no_wake_up() {
    model(4, || {
        let [target] = Target::register();
        let freezer = target.spawn(|it| it.freeze(Deadline::NEVER));
        target.wait_and_handle_signal();
        assert_eq!(freezer.join().unwrap(), Ok(()));
    });
}

#[test]
fn a_freeze_that_times_out_never_leaves_the_thread_frozen() {
    model(4, || {
        let [target] = Target::register();
        let freezer = target.spawn(|it| it.freeze(Deadline::PASSED));
        target.handle_signal();
        let result = freezer.join().unwrap();
        assert!(matches!(result, Ok(()) | Err(FreezeError::Timeout)));
        assert_eq!(target.stack.read(), 2 + u32::from(result.is_ok()));
        assert!(target.pass.entry.mailbox.is_ready());
    });
}

#[test]
fn a_second_freeze_gets_a_new_answer_however_the_first_ended() {
    for first in [Deadline::NEVER, Deadline::PASSED] {
        model(2, move || {
            let [target] = Target::register();
            let done = Arc::new(loom::sync::Mutex::new(false));
            let is_done = done.clone();
            let freezer = target.spawn(move |it| {
                let results = [first, Deadline::NEVER].map(|deadline| it.freeze(deadline));
                *done.lock().unwrap() = true;
                // SAFETY: the target waits for it.
                unsafe { it.pass.entry.thread.send(Signal) }.and(results[1])
            });
            while !*is_done.lock().unwrap() {
                target.wait_and_handle_signal();
            }
            assert_eq!(freezer.join().unwrap(), Ok(()));
        });
    }
}

#[test]
fn a_thread_that_answers_by_a_late_signal_sleeps_on_the_bit_that_thaws_it() {
    model(3, || {
        let [target] = Target::register();
        assert_eq!(target.freeze(Deadline::PASSED), Err(FreezeError::Timeout));
        target.pass.entry.thread.wait_for_signal();
        let freezer = target.spawn(|it| it.freeze(Deadline::NEVER));
        target.handle_signal();
        target.wait_and_handle_signal();
        assert_eq!(freezer.join().unwrap(), Ok(()));
    });
}

#[test]
fn a_stray_signal_to_another_thread_does_not_answer_a_freeze() {
    model(2, || {
        let [target, bystander] = Target::register();
        let freezer = target.spawn(|it| it.freeze(Deadline::NEVER));
        let bystander = bystander.spawn(Target::handle_signal);
        target.wait_and_handle_signal();
        assert_eq!(freezer.join().unwrap(), Ok(()));
        bystander.join().unwrap();
    });
}

#[test]
fn a_thread_that_answers_by_an_earlier_signal_is_not_taken_to_block_it() {
    model(3, || {
        let [target] = Target::register_with(Thread::watched);
        let freezer = target.spawn(|it| it.freeze(Deadline::PASSED));
        let entry = &target.pass.entry;
        target.freezers.exchange.answer_if_wanted(&entry.mailbox, || {
            entry.thread.is_frozen.as_ref().unwrap().swap(1, std::sync::atomic::Ordering::Relaxed);
            0
        });
        assert_ne!(freezer.join().unwrap(), Err(FreezeError::SignalBlocked));
    });
}

#[test]
fn two_freezers_take_turns() {
    model(2, || {
        let [first, second] = Target::register();
        // The turn is all that orders the writes: the targets never answer.
        let (shared, freezers) = (Arc::new(Data::default()), [first, second]);
        let freezers = freezers.map(|target| {
            let shared = shared.clone();
            target.spawn(move |it| {
                let mut round = Round::new(&it.freezers, [it.member()]);
                round.freeze_all(&Deadline::PASSED);
                if it.pass.entry.thread.record.read() > 0 {
                    shared.write();
                }
                round.members()[0].registers()
            })
        });
        for freezer in freezers {
            assert_eq!(freezer.join().unwrap(), Err(FreezeError::Timeout));
        }
    });
}

#[test]
fn a_thread_that_leaves_without_answering_ends_the_wait_and_gets_no_signal_afterwards() {
    let ways: [fn(&Target); 2] =
        [|it| it.freezers.revoke(&it.pass), |it| it.freezers.retire(&it.pass.entry)];
    for leave in ways {
        model(3, move || {
            let [target] = Target::register();
            let freezer = target.spawn(|it| it.freeze(Deadline::NEVER));
            leave(&target);
            target.pass.entry.thread.record.write();
            assert_eq!(freezer.join().unwrap(), Err(FreezeError::Exited));
        });
    }
}

/// Runs a round over two threads, which each handle one signal.
fn with_group(round: fn(Round<'_, [Member; 2]>, &[Arc<Target>; 2])) {
    model(2, move || {
        let targets = Target::register();
        let threads = targets.each_ref().map(|it| it.spawn(Target::wait_and_handle_signal));
        round(Round::new(&targets[0].freezers, targets.each_ref().map(|it| it.member())), &targets);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(targets.map(|it| it.stack.read()), [3, 3]);
    });
}

#[test]
fn a_group_is_frozen_together_and_one_wake_thaws_it() {
    with_group(|mut round, targets| {
        round.freeze_all(&Deadline::NEVER);
        round.members().iter().zip(targets).for_each(|(member, it)| it.inspect(member).unwrap());
    });
}

#[test]
fn each_thread_of_a_group_is_visited_once_while_it_is_frozen() {
    // With one core, the first to be visited stays frozen for the second.
    for cores in [1, 3] {
        CORES.set(cores);
        with_group(|round, targets| {
            round.freeze_each(&Deadline::NEVER, |index, it| targets[index].inspect(it).unwrap());
        });
    }
}

#[test]
fn a_value_on_loan_has_one_user_at_a_time_and_none_once_it_is_recalled() {
    model(3, || {
        let (loan, value) = (Arc::new(loan::Loan::<Data>::new()), Data::default());
        let borrowers =
            [loan.clone(), loan.clone()].map(|it| spawn(move || it.try_with(Data::write)));
        value.write();
        // SAFETY: it is recalled below, and a loan has one borrower at a time.
        assert!(unsafe { loan.lend(&value) });
        loom::thread::yield_now();
        loan.recall();
        value.write();
        let uses = borrowers.into_iter().filter_map(|it| it.join().unwrap()).count();
        assert_eq!(value.read() as usize, 2 + uses);
    });
}
