//! Memory outside the heap that a guest can make the runtime take.
//!
//! Rust aborts when an allocation fails. So before the runtime takes much on a guest's behalf, it
//! asks whether the host would give it that and a margin, which is left for everything small.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::MmapOptions;

use super::{Fault, Resource};

const MARGIN: usize = 64 << 20;

/// The host is not asked about less than this.
const TRIFLE: usize = 4 << 20;

/// The sum of the [`Claim`]s. It orders nothing.
static CLAIMED: AtomicUsize = AtomicUsize::new(0);

/// Fails unless the host has address space for `bytes`, and the margin too.
pub(super) fn require(bytes: usize) -> Result<(), Fault> {
    (bytes < TRIFLE || has_room(bytes)).then_some(()).ok_or(Fault::OutOfMemory(Resource::Host))
}

fn has_room(bytes: usize) -> bool {
    let all = bytes + CLAIMED.load(Relaxed) + MARGIN;
    MmapOptions::new().len(all).no_reserve_swap().map_anon().is_ok()
}

/// Room that the guest must leave while some work of the runtime's own takes it bit by bit.
#[derive(Default)]
pub struct Claim(usize);

impl Claim {
    /// Returns whether the host has room for `bytes` in all.
    pub fn raise_to(&mut self, bytes: usize) -> bool {
        if bytes <= self.0 {
            return true;
        }
        let more = bytes + TRIFLE - self.0;
        CLAIMED.fetch_add(more, Relaxed);
        let is_granted = has_room(0);
        match is_granted {
            true => self.0 += more,
            false => _ = CLAIMED.fetch_sub(more, Relaxed),
        }
        is_granted
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        CLAIMED.fetch_sub(self.0, Relaxed);
    }
}

/// Under a cap on address space, keeps glibc from reserving 64 MiB of it for each thread.
pub fn economize() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        let mut cap = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the pointer is to a local, and the option takes any count.
        unsafe {
            libc::getrlimit(libc::RLIMIT_AS, &mut cap);
            if cap.rlim_cur != libc::RLIM_INFINITY {
                libc::mallopt(libc::M_ARENA_MAX, 1);
            }
        }
    }
}

/// A bound on what many small allocations take together. The counts order nothing.
pub(super) struct Allowance {
    resource: Resource,
    limit: usize,
    used: AtomicUsize,
    /// The host was last seen to have room for `used` to reach this.
    granted: AtomicUsize,
}

impl Allowance {
    pub fn new(resource: Resource, limit: usize) -> Self {
        Self { resource, limit, used: AtomicUsize::new(0), granted: AtomicUsize::new(TRIFLE) }
    }

    pub fn take(&self, bytes: usize) -> Result<(), Fault> {
        let add = |used: usize| Some(used + bytes).filter(|&sum| sum <= self.limit);
        let before = self.used.fetch_update(Relaxed, Relaxed, add);
        let used = before.map_err(|_| Fault::OutOfMemory(self.resource))? + bytes;
        if used > self.granted.load(Relaxed) {
            require(bytes + TRIFLE).inspect_err(|_| self.give_back(bytes))?;
            self.granted.store(used + TRIFLE, Relaxed);
        }
        Ok(())
    }

    pub fn give_back(&self, bytes: usize) {
        let used = self.used.fetch_sub(bytes, Relaxed) - bytes;
        // Something else may take what was freed.
        if self.granted.load(Relaxed) > used + 2 * TRIFLE {
            self.granted.store(used + TRIFLE, Relaxed);
        }
    }
}
