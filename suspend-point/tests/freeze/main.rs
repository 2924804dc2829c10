//! Freezing, by the default registration, on every OS that has it.
//!
//! The allocator is the checked one, so any test fails if a freeze allocates.
#![cfg(all(
    not(loom),
    feature = "freeze",
    any(target_os = "linux", target_os = "macos", windows),
    any(target_arch = "x86_64", target_arch = "aarch64"),
))]

#[cfg(target_os = "linux")]
mod alarms;
mod allocator;
mod groups;
mod lives;
#[cfg(target_os = "linux")]
#[allow(dead_code, reason = "these tests use only a part")]
#[path = "../threads/seccomp.rs"]
mod seccomp;
#[cfg(target_os = "linux")]
mod signals;
#[cfg(unix)]
mod single;
mod stacks;
mod support;

use std::alloc::System;

use suspend_point::freeze::CheckedAllocator;

#[global_allocator]
static ALLOCATOR: CheckedAllocator = CheckedAllocator::new(System);
