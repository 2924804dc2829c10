//! A number for the calling thread, which a signal handler shares with the code that it interrupts.
//!
//! It is the thread pointer, read from its register: a thread-local may allocate at its first use.

/// Whether [`number`] tells threads apart.
pub(crate) const HAS_NUMBERS: bool = cfg!(any(
    all(loom, feature = "loom"),
    all(
        not(miri),
        target_pointer_width = "64",
        any(target_arch = "x86_64", target_arch = "aarch64"),
        any(target_os = "linux", target_os = "android", target_os = "macos", windows),
        // Linux with no C library has nobody to set the pointer, and a read through it would fault.
        not(all(target_os = "linux", target_env = "")),
    ),
));

/// The same throughout a thread's life. Its high bits are evenly spread over threads.
#[inline]
pub(crate) fn number() -> u64 {
    pointer().wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[cfg(not(all(loom, feature = "loom")))]
#[inline]
fn pointer() -> u64 {
    macro_rules! read {
        ($($arch:literal, $system:meta => $code:literal & $mask:expr;)*) => {$(
            #[cfg(all(target_arch = $arch, $system, not(miri)))]
            if HAS_NUMBERS {
                let pointer: u64;
                // SAFETY: the system's ABI keeps the thread's pointer there, and this only reads.
                unsafe {
                    core::arch::asm!($code, out(reg) pointer, options(nostack, readonly, preserves_flags));
                }
                return pointer & $mask;
            }
        )*};
    }
    read! {
        "x86_64", any(target_os = "linux", target_os = "android") => "mov {}, fs:[0]" & u64::MAX;
        "x86_64", target_os = "macos" => "mov {}, gs:[0]" & u64::MAX;
        "x86_64", windows => "mov {}, gs:[0x30]" & u64::MAX;
        "aarch64", any(target_os = "linux", target_os = "android") => "mrs {}, tpidr_el0" & u64::MAX;
        // Older kernels keep the processor's number in the low bits.
        "aarch64", target_os = "macos" => "mrs {}, tpidrro_el0" & !7;
        "aarch64", windows => "mov {}, x18" & u64::MAX;
    }
    0
}

/// Loom's threads have one pointer between them, so this is the thread's index in its model.
#[cfg(all(loom, feature = "loom"))]
fn pointer() -> u64 {
    extern crate std;
    let id = std::format!("{:?}", loom::thread::current().id());
    id.trim_matches(|it: char| !it.is_ascii_digit()).parse().unwrap()
}
