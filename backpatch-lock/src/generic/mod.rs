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

pub(crate) mod condvar;
mod mutex;
mod once;
mod runtime;
mod rwlock;
mod unwinding;
pub(crate) mod word;

pub use mutex::{Mutex, RawMutex};
pub use once::OnceLock;
pub use runtime::Runtime;
pub use rwlock::{RawRwLock, RwLock};
