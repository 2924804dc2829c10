//! Tests on real threads.
#![cfg(not(loom))]

mod calls;
mod cancellation;
mod cells;
mod children;
mod collections;
mod debugger;
mod direct;
mod dormancy;
#[cfg(all(any(unix, windows), any(target_arch = "x86_64", target_arch = "aarch64")))]
mod fibers;
mod front_door;
mod holds;
mod interrupts;
mod lives;
mod misuse;
mod modes;
mod pauses;
mod reports;
mod residents;
mod roots;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod seccomp;
mod shutdown;
mod starvation;
mod stops;
mod stress;
mod support;
mod tasks;
mod turns;
