//! The lines of Rust that end the scenes. The tour prints the bodies of these functions, so they are
//! laid out for 80 columns.

use std::time::Duration;

use backpatch_lock::{BackpatchLock, SlotTable};
use epoch_queue::{Producer, Writer};
use framepop::{Frame, Runtime, Step};
use suspend_point::freeze::{Frozen, Target};
use suspend_point::{Late, Thread, World};

use super::Error;
use crate::runtime::LATE;

pub const SOURCE: &str = include_str!("fixes.rs");

/// The most frames in a sample.
pub const DEEPEST: usize = 64;

pub const PATIENCE: Duration = Duration::from_millis(100);

#[rustfmt::skip]
pub fn explain_and_poll(array: &mut [u8]) {
    let explain = |late: Late| late.for_each(|it| println!("{}", it.name()));
    let world = World::builder().on_late(LATE, explain).build();
    world.run("copier", (), |me| {
        for piece in array.chunks_mut(256 << 10) {
            piece.fill(0);
            me.poll(); // A stop waits for one piece at most.
        }
    });
}

#[rustfmt::skip]
pub fn backpatch(table: SlotTable<u32, fn()>, thread: &Thread<()>, method: u32, compiled: fn()) {
    let slots = BackpatchLock::new(table);
    // A debugger's suspension waits for this guard. A collection does not.
    let mut guard = slots.lock(thread);
    guard.retarget(method, compiled);
}

/// Returns whether the sample is in the queue.
///
/// # Safety
///
/// `walk` keeps the rules of [`Target::freeze`].
#[rustfmt::skip]
pub unsafe fn sample(
    thread: &Target,
    queue: &mut Producer<u32>,
    walk: impl FnOnce(&Frozen, &mut Writer<u32>),
) -> Result<bool, Error> {
    queue.reserve(DEEPEST)?; // Only this can allocate, so it comes first.
    // SAFETY: until the thaw, nothing allocates or locks.
    let frozen = unsafe { thread.freeze(PATIENCE) }?;
    Ok(queue.push_with(DEEPEST, |sample| walk(&frozen, sample)).is_ok())
}

#[rustfmt::skip]
pub fn step_over(
    thread: &mut impl Runtime<Location = u32>,
    (depth, line): (usize, u32),
    (top, next_line): (Frame, u32),
) -> Result<bool, Error> {
    // This deoptimizes the one frame. Its callers and callees stay compiled.
    framepop::step(thread, Step::Over, depth, line)?;
    // The interpreter then asks before each line whether the step is over.
    Ok(thread.tracker().should_stop(top, &next_line))
}
