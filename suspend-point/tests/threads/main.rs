//! Tests on real threads.
#![cfg(not(loom))]

mod calls;
mod collections;
mod debugger;
#[cfg(all(
    feature = "freeze",
    any(target_os = "linux", target_os = "macos"),
    any(target_arch = "x86_64", target_arch = "aarch64"),
))]
mod freeze;
mod front_door;
mod holds;
mod lives;
mod misuse;
mod modes;
mod pauses;
mod roots;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod seccomp;
mod stops;
mod stress;
mod support;
mod tasks;
mod turns;
