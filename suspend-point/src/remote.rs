//! A thread as others see it.

use std::fmt;
use std::num::NonZeroU64;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use crate::record::Record;
use crate::thread::Local;

/// Names a thread within one [`World`](crate::World). Ids count up from 1 and are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(NonZeroU64);

impl ThreadId {
    /// The id with this number, as [`get`](Self::get) gave it.
    #[inline]
    pub const fn new(number: NonZeroU64) -> Self {
        Self(number)
    }

    /// The id as a number.
    #[inline]
    pub const fn get(self) -> NonZeroU64 {
        self.0
    }
}

impl fmt::Display for ThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Whether a stop has to wait for a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// The thread may touch managed data, and must poll.
    Cooperative,
    /// The thread may not touch managed data, and counts as stopped.
    Preemptive,
}

/// Looks at a thread, or interrupts it, from anywhere and without a stop.
///
/// It stays valid after the thread detaches. No method blocks or allocates, so all are safe in a
/// signal handler.
#[derive(Clone)]
pub struct Remote(Arc<CachePadded<Inner>>);

/// With the poll word at offset zero, each poll is less code.
#[repr(C)]
pub(crate) struct Inner {
    pub(crate) record: Record,
    pub(crate) local: Local,
    id: ThreadId,
    name: Box<str>,
}

impl Remote {
    pub(crate) fn new(id: ThreadId, name: Box<str>) -> Self {
        let (record, local) = (Record::new(), Local::new());
        Self(Arc::new(CachePadded::new(Inner { record, local, id, name })))
    }

    pub(crate) fn inner(&self) -> &Inner {
        &self.0
    }

    #[inline]
    pub(crate) fn record(&self) -> &Record {
        &self.0.record
    }

    /// The thread's id.
    #[inline]
    pub fn id(&self) -> ThreadId {
        self.0.id
    }

    /// The name that the thread attached with.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The thread's mode a moment ago. A parked or detached thread is preemptive.
    ///
    /// This is for display and sampling, and orders nothing. A thread that is on its way to park
    /// can look cooperative for an instant, even during a stop.
    pub fn mode(&self) -> Mode {
        if self.record().is_cooperative() { Mode::Cooperative } else { Mode::Preemptive }
    }

    /// Whether, a moment ago, the thread was parked at a safepoint, as opposed to running or
    /// blocked in code of its own.
    pub fn is_parked(&self) -> bool {
        self.record().is_parked()
    }

    /// Sets `bits` in the thread's poll word. Its [polls](crate::Thread::poll) return them until
    /// it [takes](crate::Thread::take_interrupts) them, and it then sees every write made before
    /// this call. A parked or blocked thread is not woken.
    ///
    /// # Panics
    ///
    /// If `bits` is not within [`INTERRUPT_MASK`](crate::INTERRUPT_MASK).
    pub fn interrupt(&self, bits: u32) {
        self.record().interrupt(bits);
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remote")
            .field("id", &self.id())
            .field("name", &self.name())
            .field("mode", &self.mode())
            .finish()
    }
}
