//! The locks, for a runtime with its own way to stop threads.
//!
//! Implement [`Runtime`] once, and name it in each lock's type. With the `suspend-point` feature,
//! the crate's root has these types with that filled in.
//!
//! ```
//! use backpatch_lock::generic::{self, Runtime};
//! # mod vm {
//! #     pub fn detach() {}
//! #     pub fn attach() {}
//! #     pub fn is_world_stopped() -> bool { false }
//! # }
//!
//! struct Vm;
//!
//! impl Runtime for Vm {
//!     fn wait_preemptively(wait: &mut dyn FnMut()) {
//!         vm::detach();
//!         wait();
//!         vm::attach(); // Parks during a stop.
//!     }
//!
//!     fn may_keep_others_parked() -> bool {
//!         vm::is_world_stopped()
//!     }
//! }
//!
//! type Mutex<T> = generic::Mutex<Vm, T>;
//!
//! static NAMES: Mutex<Vec<&str>> = Mutex::new(Vec::new());
//! NAMES.lock().push("main");
//! ```

mod mutex;
mod once;
mod runtime;
mod rwlock;
mod unwinding;
mod word;

pub use mutex::RawMutex;
pub use once::OnceLock;
pub use runtime::Runtime;
pub(crate) use runtime::Static;
pub use rwlock::RawRwLock;
pub(crate) use unwinding::{abort_on_unwind, endlessly};

/// A mutex whose waiters count as stopped in the runtime `R`. See [`RawMutex`].
pub type Mutex<R, T> = lock_api::Mutex<RawMutex<R>, T>;

/// A reader-writer lock whose waiters count as stopped in the runtime `R`. See [`RawRwLock`].
pub type RwLock<R, T> = lock_api::RwLock<RawRwLock<R>, T>;
