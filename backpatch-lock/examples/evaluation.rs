//! A debugger evaluates a first virtual call while a tiering thread holds the lock.
//!
//! Run it with `cargo run --example evaluation --features suspend-point`.

use std::error::Error;
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use backpatch_lock::{BackpatchLock, LockError, Policy, Slot, SlotTable};
use suspend_point::{Thread, World};

type Code = fn() -> &'static str;
type Slots<'a> = BackpatchLock<SlotTable<u32, Code, &'a Slot<Code>>>;

const TO_STRING: u32 = 1;

fn stub() -> &'static str {
    "the stub"
}

fn compiled() -> &'static str {
    "compiled code"
}

/// What the stub does on a first virtual call: fills the vtable slot, then calls through it.
fn first_call<'a>(
    slots: &Slots<'a>,
    thread: &Thread<()>,
    vtable_slot: &'a Slot<Code>,
) -> Result<&'static str, LockError> {
    let _running = thread.cooperative();
    let code = slots.lock_unless_holder_suspended(thread)?.register(TO_STRING, vtable_slot);
    Ok(code())
}

fn debug(policy: Policy) -> Result<(), Box<dyn Error>> {
    let vtable_slot = Slot::<Code>::new(stub);
    let slots = &Slots::with_policy(SlotTable::new(stub), policy);
    let world = World::new();
    let (tiering, guest) = (world.attach("tiering", ()), world.attach("guest", ()));
    let (locked, is_locked) = channel();

    thread::scope(|scope| {
        scope.spawn(move || {
            let running = tiering.cooperative();
            let mut table = slots.lock(&tiering);
            locked.send(()).expect("the debugger is listening");
            // Slow work under the lock, with safepoints in it.
            for _ in 0..50 {
                thread::sleep(Duration::from_millis(1));
                running.poll();
            }
            table.retarget(TO_STRING, compiled);
        });

        is_locked.recv()?;
        let paused = world.suspend_for_debugger(Duration::from_secs(10))?;
        match slots.check_evaluation() {
            Err(refusal) => println!("{policy:?}: refused, because {refusal}"),
            Ok(()) => {
                paused.release(guest.id())?;
                println!("{policy:?}: evaluated by {}", first_call(slots, &guest, &vtable_slot)?);
                paused.hold(guest.id(), Duration::from_secs(10))?;
            }
        }
        Ok(())
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    debug(Policy::PollFirst)?;
    debug(Policy::NoSuspend)
}
