//! The call slots, and the backpatch lock that guards them.

use std::ptr::NonNull;
use std::time::Duration;

use backpatch_lock::{
    BackpatchLock, CallSlot, Guard, LockError, Policy, RuntimeThread, SlotTable, ThreadId,
};

use super::threads::Context;
use super::{DispatchEntry, Slot, Vm};
use crate::bytecode::MethodId;

/// Runs a method whose arguments are at the start of the given frame, and returns its result.
/// Compiled code also wants the context in the pinned register.
pub type Entry = unsafe extern "C" fn(*const Context, *const Slot) -> u64;

/// The engine's entries for a method that has no machine code.
#[derive(Clone, Copy)]
pub struct Stubs {
    pub interpret: Entry,
    /// The same, after filling the dispatch slot that the call came through.
    pub resolve: Entry,
}

/// How the backpatch lock keeps out of the way of a debugger's evaluations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protection {
    /// Not at all: nobody polls before taking it, and an evaluation that needs the lock may time out
    Unprotected,
    /// Threads poll before they take it, and an evaluation is refused while anyone holds it
    PollFirst,
    /// The debugger never suspends its holder
    #[default]
    NoSuspend,
}

/// A slot in a `Method` or a class's row.
struct SlotAddress(NonNull<backpatch_lock::Slot<Entry>>);

// SAFETY: a `Slot` is `Sync`.
unsafe impl Send for SlotAddress {}

impl CallSlot for SlotAddress {
    type Target = Entry;

    fn address(&self) -> usize {
        self.0.addr().get()
    }

    fn patch(&self, target: Entry) {
        // SAFETY: the `Vm` owns both the slot and the table that holds this.
        unsafe { self.0.as_ref() }.patch(target);
    }
}

type Table = SlotTable<MethodId, Entry, SlotAddress>;

pub struct CallSlots {
    lock: BackpatchLock<Table>,
    protection: Protection,
}

/// The backpatch lock, held. No guest code, compilation or I/O may run meanwhile.
pub struct HeldSlots<'a, R: RuntimeThread> {
    vm: &'a Vm,
    guard: Held<'a, R>,
}

enum Held<'a, R: RuntimeThread> {
    Protected(Guard<'a, Table, R>),
    Unprotected(Guard<'a, Table, Heedless<R>>),
}

/// A thread that takes the lock with no thought for a debugger, as if it were an ordinary one.
#[repr(transparent)]
struct Heedless<R>(R);

impl<R> Heedless<R> {
    fn new(thread: &R) -> &Self {
        // SAFETY: the type is transparent.
        unsafe { &*std::ptr::from_ref(thread).cast() }
    }
}

impl<R: RuntimeThread> RuntimeThread for Heedless<R> {
    fn id(&self) -> ThreadId {
        self.0.id()
    }

    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        self.0.wait_preemptively(wait);
    }

    fn pulse_if_debugger_pending(&self) {}

    fn enter_no_suspend(&self) {}

    fn leave_no_suspend(&self) {}

    fn is_holder_suspended(&self, holder: ThreadId) -> bool {
        self.0.is_holder_suspended(holder)
    }
}

impl CallSlots {
    pub(super) fn new(stubs: Stubs, protection: Protection) -> Self {
        let policy = match protection {
            Protection::Unprotected | Protection::PollFirst => Policy::PollFirst,
            Protection::NoSuspend => Policy::NoSuspend,
        };
        Self { lock: BackpatchLock::with_policy(Table::new(stubs.interpret), policy), protection }
    }

    /// Whether an evaluation that makes calls may start, once the debugger suspension is complete.
    pub fn check_evaluation(&self) -> Result<(), LockError> {
        match self.protection {
            Protection::Unprotected => Ok(()),
            Protection::PollFirst | Protection::NoSuspend => self.lock.check_evaluation(),
        }
    }

    pub fn holder(&self) -> Option<ThreadId> {
        self.lock.holder()
    }
}

impl Vm {
    /// Takes the backpatch lock. A safepoint.
    pub fn lock_slots<'a, R: RuntimeThread>(&'a self, thread: &'a R) -> HeldSlots<'a, R> {
        let guard = match self.slots.protection {
            Protection::Unprotected => {
                Held::Unprotected(self.slots.lock.lock(Heedless::new(thread)))
            }
            Protection::PollFirst | Protection::NoSuspend => {
                Held::Protected(self.slots.lock.lock(thread))
            }
        };
        HeldSlots { vm: self, guard }
    }

    /// Takes the backpatch lock for a debugger, which must not wait for a thread that it holds.
    pub fn lock_slots_for_debugger<'a, R: RuntimeThread>(
        &'a self,
        thread: &'a R,
    ) -> Result<HeldSlots<'a, R>, LockError> {
        let guard = self.slots.lock.lock_unless_holder_suspended(thread)?;
        Ok(HeldSlots { vm: self, guard: Held::Protected(guard) })
    }

    /// Takes the backpatch lock for an evaluation. Unprotected, it knows no better than to wait,
    /// and returns [`LockError::Timeout`] now and then so that it can be abandoned.
    pub fn lock_slots_for_evaluation<'a, R: RuntimeThread>(
        &'a self,
        thread: &'a R,
    ) -> Result<HeldSlots<'a, R>, LockError> {
        if self.slots.protection != Protection::Unprotected {
            return self.lock_slots_for_debugger(thread);
        }
        let guard =
            self.slots.lock.try_lock_for(Heedless::new(thread), Duration::from_millis(10))?;
        Ok(HeldSlots { vm: self, guard: Held::Unprotected(guard) })
    }
}

impl<R: RuntimeThread> HeldSlots<'_, R> {
    fn table(&mut self) -> &mut Table {
        match &mut self.guard {
            Held::Protected(guard) => guard,
            Held::Unprotected(guard) => guard,
        }
    }

    /// Points a dispatch slot at its method, from now on.
    ///
    /// # Safety
    ///
    /// `entry` is in one of this runtime's rows, and has that method.
    pub unsafe fn fill(&mut self, entry: &DispatchEntry, method: MethodId) {
        // SAFETY: the table writes only that method's code there.
        self.table().register(method, SlotAddress(unsafe { entry.slot.cell() }.into()));
        self.vm.stats.slots_filled.add(1);
    }

    /// Points every slot of `method` at `code`.
    ///
    /// # Safety
    ///
    /// It is that method's code, and is not freed before a [reset](Self::reset).
    pub unsafe fn retarget(&mut self, method: MethodId, code: Entry) {
        // SAFETY: the table writes only the method's code there.
        let entry = NonNull::from(unsafe { self.vm.method(method).entry.cell() });
        self.table().register(method, SlotAddress(entry));
        self.vm.stats.backpatches.add(self.table().retarget(method, code).patched);
    }

    /// Sends calls of `method` back to the interpreter.
    pub fn reset(&mut self, method: MethodId) {
        self.vm.stats.backpatches.add(self.table().reset(method).patched);
    }
}
