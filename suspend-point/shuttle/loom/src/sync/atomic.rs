//! Shuttle's `fetch_update` stores whatever its closure returns, even if the closure let another thread
//! change the value. These compare and swap, as the standard library's do.

use std::ops::Deref;

use shuttle::sync::atomic as inner;
pub use shuttle::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize, Ordering, fence};

macro_rules! with_retries {
    ($name:ident $(<$pointee:ident>)?, $value:ty) => {
        #[derive(Debug)]
        pub struct $name$(<$pointee>)?(inner::$name$(<$pointee>)?);

        impl$(<$pointee>)? $name$(<$pointee>)? {
            pub fn new(value: $value) -> Self {
                Self(inner::$name::new(value))
            }

            pub fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                mut update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut old = self.load(fetch);
                loop {
                    match self.compare_exchange(old, update(old).ok_or(old)?, set, fetch) {
                        Ok(_) => return Ok(old),
                        Err(newer) => old = newer,
                    }
                }
            }
        }

        impl$(<$pointee>)? Default for $name$(<$pointee>)? {
            fn default() -> Self {
                Self(Default::default())
            }
        }

        impl$(<$pointee>)? Deref for $name$(<$pointee>)? {
            type Target = inner::$name$(<$pointee>)?;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    };
}

// Only these two are updated by closures that use other atomics.
with_retries!(AtomicU64, u64);
with_retries!(AtomicPtr<T>, *mut T);
