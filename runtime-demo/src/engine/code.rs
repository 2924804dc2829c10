//! The life of compiled code: installed, invalidated, and freed once no frame is in it.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use backpatch_lock::LockError;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::Machine;
pub(super) use super::jit::Code;
use crate::bytecode::{MethodId, Pc};
use crate::runtime::{CodeId, HeldSlots};

#[derive(Default)]
pub(super) struct CodeCache {
    lists: Mutex<Lists>,
    /// Counts installations, for a sampler's copy of the lists.
    generation: AtomicU64,
    /// Counts changes of breakpoints, under the backpatch lock.
    breakpoint_changes: AtomicU64,
}

#[derive(Default)]
struct Lists {
    valid: Vec<Arc<Code>>,
    /// Nothing enters these, but a native frame may still be in one.
    retired: Vec<Arc<Code>>,
    /// The footprint of the valid code.
    bytes: usize,
}

impl CodeCache {
    /// Call this under the backpatch lock, before anything can reach the code.
    pub fn add(&self, code: Arc<Code>) {
        let mut lists = self.lists.lock();
        lists.bytes += code.footprint();
        lists.valid.push(code);
        // Relaxed: a thread that is in the code has acquired its entry, which is released later, and
        // a freeze passes that on to the sampler.
        self.generation.fetch_add(1, Relaxed);
    }

    pub fn bytes(&self) -> usize {
        self.lists.lock().bytes
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    pub fn snapshot(&self) -> (u64, Vec<Arc<Code>>) {
        let lists = self.lists.lock();
        (self.generation(), lists.valid.iter().chain(&lists.retired).cloned().collect())
    }

    pub fn breakpoint_changes(&self) -> u64 {
        // Acquire: pairs with `set_breakpoints`, so a compilation that sees the count sees the marks.
        self.breakpoint_changes.load(Acquire)
    }
}

/// These are for a tool's own thread, which is not attached. Each stops the world.
impl Machine {
    /// Sets or clears breakpoints, and invalidates only the code that contains those instructions.
    /// What is compiled next leaves for the interpreter at each breakpoint.
    ///
    /// # Errors
    ///
    /// If the backpatch lock's holder is suspended, which the default protection rules out.
    pub fn set_breakpoints(&self, changes: &[(MethodId, Pc, bool)]) -> Result<(), LockError> {
        let mut slots = self.vm.lock_slots_for_debugger(&self.vm.world)?;
        for &(method, pc, set) in changes {
            self.vm.method(method).mark_breakpoint(pc, set);
        }
        // Release: pairs with `breakpoint_changes`.
        self.engine.code.breakpoint_changes.fetch_add(1, Release);
        self.retire("breakpoints", &mut slots, |code| {
            changes.iter().any(|&(method, pc, _)| code.contains(method, pc))
        });
        Ok(())
    }

    /// Throws away the code of the methods that `doomed` picks, running activations included.
    ///
    /// # Errors
    ///
    /// As for [`Self::set_breakpoints`].
    pub fn invalidate(&self, mut doomed: impl FnMut(MethodId) -> bool) -> Result<(), LockError> {
        let mut slots = self.vm.lock_slots_for_debugger(&self.vm.world)?;
        self.retire("invalidation", &mut slots, |code| doomed(code.target.method));
        Ok(())
    }

    fn retire<R: backpatch_lock::RuntimeThread>(
        &self,
        cause: &'static str,
        slots: &mut HeldSlots<R>,
        mut doomed: impl FnMut(&Code) -> bool,
    ) {
        let (vm, cache) = (&*self.vm, &self.engine.code);
        let mut lists = cache.lists.lock();
        let Lists { valid, retired, bytes } = &mut *lists;
        let mut ids = FxHashSet::<CodeId>::default();
        for code in valid.extract_if(.., |code| doomed(code)) {
            ids.insert(code.id);
            *bytes -= code.footprint();
            retired.push(code);
        }
        drop(lists);
        ids.iter().for_each(|&code| self.engine.tiering.forget(slots, vm, code));
        vm.inspect(cause, |_, stopped| {
            let mut in_use = FxHashSet::default();
            for (_, thread) in stopped.iter() {
                thread.slots(vm).deoptimize_where(|code| ids.contains(&code));
                in_use.extend(thread.slots(vm).code_in_use());
            }
            let retired = &mut cache.lists.lock().retired;
            let freed = retired.extract_if(.., |code| !in_use.contains(&code.id)).count();
            vm.stats.code_freed.add(freed);
        });
    }
}
