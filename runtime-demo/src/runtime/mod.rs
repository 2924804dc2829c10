//! What a running program consists of: its heap, frames, threads, monitors, call slots and native
//! methods. Nothing here executes bytecode; that is the [`Executor`]'s job.
//!
//! # Locks
//!
//! The [backpatch lock](CallSlots) is the only one that is held across a safepoint. So no thread
//! is parked with an ordinary `Mutex`, and a stop can take any of those. Some nest:
//!
//! - Wake-ups take the scheduler's lock and a fiber's inside others.
//! - A thread may be started under a lock, since attaching it never waits for a stop.
//! - The interpreter has its fiber's tracker while it takes the monitors' lock.
//! - Stops and handshakes take the list of fibers and their saved stacks in either order. They exclude
//!   each other.

mod arguments;
mod call_slots;
mod classes;
mod console;
mod fault;
mod frames;
pub mod heap;
pub mod host;
mod initialization;
mod library;
mod method;
mod profile;
mod sites;
mod stats;
pub mod threads;
mod trusted;
mod vm;
mod witness;

pub use arguments::Arguments;
pub use call_slots::{CallSlots, Entry, HeldSlots, Protection, Stubs};
pub use classes::{Class, ClassWord, Classes, DispatchEntry, Row};
pub use console::{CapturedConsole, Console, StandardConsole, Stream};
pub use fault::{Fault, Interrupt, Resource, Wait};
pub use frames::{Frame, Mode, Phase, Slot, Stack, TRAILER_SLOTS, Trailer};
pub use initialization::Initialization;
pub use library::{call_native, pow};
pub use method::{CallSite, Method};
pub use profile::{ClassProfile, Failures};
pub use sites::{CodeId, Site, SiteIndex, Sites};
pub use stats::{Counter, Stats, Survivors};
pub use trusted::Trusted;
pub use vm::{Executor, Options, Vm};
pub use witness::{Change, FinishedStop, LATE, Witness};
