//! Adopts the lock in a runtime that has its own suspension scheme, and compares the two policies.
//!
//! A tiering thread keeps retargeting a method, with a safepoint under the lock. A debugger keeps
//! suspending it, to evaluate a first virtual call that needs the same lock.
//!
//! Run it with `cargo run --example own_runtime`.

mod runtime;

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;

use backpatch_lock::{BackpatchLock, LockError, Policy, RuntimeThread, Slot, SlotTable};
use runtime::{Runtime, Thread};

type Code = fn() -> &'static str;
type Slots = BackpatchLock<SlotTable<u32, Code, Arc<Slot<Code>>>>;

const TO_STRING: u32 = 1;
const ROUNDS: usize = 200;

fn evaluate(slots: &Slots, thread: &Thread) -> Result<&'static str, LockError> {
    slots.check_evaluation()?;
    let vtable_slot = Arc::new(Slot::<Code>::new(|| "stub"));
    slots.lock_unless_holder_suspended(thread)?.register(TO_STRING, Arc::clone(&vtable_slot));
    Ok(vtable_slot.load()())
}

fn count_refusals(policy: Policy) -> usize {
    let slots = &Slots::with_policy(SlotTable::new(|| "stub"), policy);
    let runtime = Arc::new(Runtime::default());
    let (tiering, evaluator) = (Runtime::attach(&runtime), Runtime::attach(&runtime));
    let (installs, done) = (&AtomicU32::new(0), &AtomicBool::new(false));

    thread::scope(|scope| {
        scope.spawn(move || {
            while !done.load(Relaxed) {
                let mut table = slots.lock(&tiering);
                table.retarget(TO_STRING, || "compiled");
                installs.fetch_add(1, Relaxed);
                thread::yield_now();
                tiering.pulse_if_debugger_pending();
            }
        });

        let mut refusals = 0;
        for _ in 0..ROUNDS {
            // Let the program run for a moment.
            let before = installs.load(Relaxed);
            while installs.load(Relaxed) == before {
                thread::yield_now();
            }

            runtime.suspend_all_but(&evaluator);
            match evaluate(slots, &evaluator) {
                Ok(result) => assert_eq!(result, "compiled"),
                Err(_) => refusals += 1,
            }
            runtime.resume();
        }
        done.store(true, Relaxed);
        refusals
    })
}

fn main() {
    for policy in [Policy::PollFirst, Policy::NoSuspend] {
        println!("{policy:?}: {} of {ROUNDS} evaluations refused", count_refusals(policy));
    }
}
