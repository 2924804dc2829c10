//! The hook through which a tool hears of stops, and of what each thread spends its time on.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use suspend_point::{Late, Remote, Stopped};

use super::heap::View;
use super::threads::{ThreadState, VmThread};
use super::{Survivors, Vm, Wait};
use crate::bytecode::MethodId;

/// A thread that keeps a stop waiting for this long is late.
pub const LATE: Duration = Duration::from_millis(1);

/// What a thread does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Running,
    /// Its top frame is before the instruction that waits.
    Waiting(Wait),
    /// A virtual thread has given up its carrier.
    Yielding,
    Printing,
    AwaitingCompiler,
    /// Its name can still be read.
    Ending,
    /// This and the next are the compiler thread's, which has no fiber.
    Compiling(MethodId),
    Idle,
}

/// A stop whose work is done, and whose threads are about to be resumed.
pub struct FinishedStop<'a> {
    pub view: View<'a>,
    pub stopped: &'a Stopped<'a, ThreadState>,
    /// Unless a tool asked for it.
    pub requester: Option<&'a VmThread>,
    /// When the last thread had arrived.
    pub began: Instant,
    /// If it was a collection.
    pub survivors: Option<Survivors>,
}

/// No method may pass a safepoint.
pub trait Witness: Send + Sync {
    /// Called on the thread concerned. If that has a fiber, it is cooperative.
    fn changed(&self, me: &VmThread, change: Change);

    /// Called on a requester, for each running thread that it has just asked to stop. Signalling
    /// a thread calls it too.
    fn asked(&self, thread: &Remote);

    /// Called on a thread that is due to poll, when the runtime has run its top frame's instruction.
    fn worked(&self, me: &VmThread);

    /// Called on a requester that has waited for [`LATE`], and goes on waiting afterwards.
    fn late(&self, threads: Late);

    fn stopped(&self, stop: FinishedStop);
}

impl VmThread {
    #[inline]
    pub fn announce(&self, change: Change) {
        if let Some(witness) = &self.vm().options.witness {
            witness.changed(self, change);
        }
    }

    /// The runtime has run the top frame's instruction.
    #[inline]
    pub fn announce_work(&self) {
        let Some(witness) = &self.vm().options.witness else { return };
        // SAFETY: the thread keeps its word alive, and it is only ever used atomically.
        let word = unsafe { AtomicU32::from_ptr(self.thread().poll_word().cast_mut()) };
        if word.load(Relaxed) != 0 {
            witness.worked(self);
        }
    }
}

impl Vm {
    /// Does the `work` of a stop, and then shows the stop to the witness.
    pub(super) fn witnessed<R>(
        &self,
        requester: Option<&VmThread>,
        stopped: &mut Stopped<ThreadState>,
        work: impl FnOnce(&mut Stopped<ThreadState>) -> R,
    ) -> R {
        let Some(witness) = &self.options.witness else { return work(stopped) };
        let (began, collections) = (Instant::now(), self.stats.collections.get());
        let result = work(stopped);
        let survivors =
            (self.stats.collections.get() != collections).then(|| self.stats.survivors());
        // SAFETY: a collection needs a stop of its own, or this one mutably.
        let view = unsafe { View::assume(self) };
        witness.stopped(FinishedStop { view, stopped, requester, began, survivors });
        result
    }
}
