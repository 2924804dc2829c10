//! One thread's allocation, its *node*, and the words in it. Nothing here takes the world's lock.
//!
//! # Who may touch what
//!
//! | Field of [`Header`] | Written by | Read by |
//! | --- | --- | --- |
//! | `record`: the poll word | anyone, by read-modify-write; [`Record`] has each bit's owner | anyone |
//! | `record`: `resists` | the thread | anyone |
//! | `record`: `is_light`, `has_run` | the thread, and a requester whose demand is posted | anyone |
//! | `record`: the probation | the thread | the same |
//! | `is_open` | whoever has the registry's lock | anyone who has posted `VISIT` |
//! | `visitor` | the handshake that has the thread's turn | anyone, to compare with itself |
//! | `id`, `name`, `kind` | nobody, once it is enrolled | anyone |
//! | `status` | whoever has the registry's lock | anyone; it is current under that lock |
//! | `ledger` | whoever has the registry's lock | the same |
//! | `is_lent` | set by the thread; cleared by whoever ends its stop | the thread |
//! | `is_between_polls`, `os_thread` | the thread | anyone |
//! | `is_only_reader` | whoever has the registry's lock | the thread |
//! | `is_woken` | whoever has the registry's lock | the thread |
//! | `local`: flags, guards, scopes, hooks | the thread, through an `Owner` | the same |
//! | `local`: `shown`, `arrival` | the thread, while it is cooperative | it, and a request that has its state |
//! | `local`: `bag` | the thread, while it is cooperative or has the registry's lock; a grace period that finds it idle | the same |
//! | `listing` | whoever has the registry's lock | the same, and whoever walks the [`Directory`] |
//! | `alarm` | see [`Alarm`] | |
//! | `shared`, `scope` | anyone, once | anyone |
//! | `yielded`, `references` | anyone | anyone |
//!
//! A forked child has one thread, which may write any of them.
//!
//! # Who has the state
//!
//! The state follows the header, and one party at a time may use it. [`Header::keeper`] tells the
//! thread which of its own callers that is.
//!
//! | Who | Shown by | Meanwhile the thread |
//! | --- | --- | --- |
//! | Nobody yet | `Status::Unborn` | has no handle |
//! | A `Mutator` | `BORROWED` | is cooperative, and passes no safepoint |
//! | `with_state`, a yield hook or a tear-down | `BORROWED` and `IN_WITH_STATE` | the same |
//! | The thread's own stop | `is_lent` | runs on in either mode, but cannot borrow it |
//! | Another's stop | `STOP` is posted, and the stop's set is fixed | has yielded |
//! | A handshake that has queued | `STOP` is posted, and the ledger's `is_visited` | has yielded |
//! | A direct handshake | `VISIT` is posted, and `is_open` was set after that | has yielded |
//! | Its destructor, which stops wait for | `Status::Dying` | has no handle, and `local` is the dropper's |
//! | Whoever dropped the handle | `Status::Gone` | has no handle |
//!
//! A `Mutator` *lends* its handle at each of its safepoints, by clearing `BORROWED`. `UNDER_MUTATOR`
//! stays set, to refuse whatever could outlast the loan. The other [`Flags`] say where the thread
//! is, and not who has the state. Nor does an [`Activity`], which belongs to the OS thread: it says
//! only that others are being kept waiting, so that the lock is worth taking to ask who.

mod alarm;
mod directory;
mod garbage;
mod header;
mod id;
mod ledger;
mod local;
pub(crate) mod os_thread;
mod record;
mod remote;
pub(crate) mod stack;
mod stack_bounds;

pub(crate) use alarm::{Alarm, Kick, Listener};
pub(crate) use directory::Directory;
pub(crate) use garbage::{Batch, Batches, Deferred, Limit};
pub(crate) use header::{Header, Keeper, STATE_OFFSET, Status};
pub use id::{Bookmark, GracePeriod, Mode, ThreadId, Ticket};
pub(crate) use id::{OsThread, SharedOsThread, Site};
pub(crate) use ledger::{Awaited, Chain, Ledger, Standing, UnderLock};
pub(crate) use local::{Flags, Level, Local, Uses};
pub(crate) use os_thread::Activity;
pub use record::INTERRUPT_MASK;
pub(crate) use record::{
    Demands, Place, Record, Summons, expect_interrupts, is_door_open, must_enlist,
};
pub use remote::Remote;
pub use stack::NativeStack;
#[cfg(feature = "freeze")]
#[allow(unused_imports, reason = "not every system can freeze")]
pub(crate) use stack_bounds::own_stack;
