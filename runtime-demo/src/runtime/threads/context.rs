//! The state of one OS thread that compiled code and other threads can see.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use suspend_point::{Remote, freeze};

use super::{CpuClock, Fiber, HeldStack, Signal, SlotStack};
use crate::runtime::{Stack, Trusted, Vm};

/// Compiled code reaches this through the pinned register.
///
/// The atomics are the owning thread's. Others use them only inside a stop or a freeze, which
/// orders them, so they are relaxed.
#[repr(C)]
pub struct Context {
    /// First, so that its offsets are the context's too.
    pub slots: SlotStack,
    /// The unused part of the allocation buffer, which is this thread's alone.
    pub buffer_top: Trusted<AtomicUsize>,
    pub buffer_end: Trusted<AtomicUsize>,
    /// The lowest native stack pointer with which a frame may start.
    pub native_limit: Trusted<AtomicUsize>,
    /// `suspend-point`'s word for this thread.
    pub poll_word: Trusted<AtomicPtr<u32>>,
    /// What the mounted fiber writes in a monitor's lock word. It has only the owner's bits.
    pub lock_id: Trusted<AtomicU32>,
    /// The executor's own state for this thread, or null.
    pub executor: Trusted<AtomicPtr<()>>,
    activity: AtomicU8,
    pub(super) fiber: Mutex<Option<Arc<Fiber>>>,
    pub(super) remote: OnceLock<Remote>,
    pub(super) freeze: OnceLock<(freeze::Target, CpuClock)>,
}

/// What an OS thread is doing, for debuggers and profilers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Activity {
    Running,
    /// At a poll, where it can run an evaluation.
    Polling,
    /// Waiting, for the guest's reasons or for work.
    Blocked,
    /// Collecting garbage, preparing to, or waiting for its turn to.
    Collecting,
    Compiling,
}

impl Context {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            slots: SlotStack::new()?,
            buffer_top: Trusted::default(),
            buffer_end: Trusted::default(),
            native_limit: Trusted::default(),
            poll_word: Trusted::default(),
            lock_id: Trusted::default(),
            executor: Trusted::default(),
            activity: AtomicU8::new(Activity::Running as u8),
            fiber: Mutex::default(),
            remote: OnceLock::new(),
            freeze: OnceLock::new(),
        })
    }

    /// A stop can meet a context a moment before its spawner, who does not block meanwhile, sets this.
    pub fn remote(&self) -> &Remote {
        self.remote.wait()
    }

    /// That of an attached thread, unless it is still being started.
    pub fn of(thread: &Remote) -> Option<Arc<Self>> {
        thread.shared::<Weak<Self>>()?.upgrade()
    }

    /// It ends the thread's [wait](super::VmThread::wait), if it is in one.
    pub fn signal(&self, signal: Signal) {
        self.remote().interrupt(signal as u32);
    }

    /// Present once the thread has started, if the runtime was given a freeze signal.
    pub fn freeze_target(&self) -> Option<&(freeze::Target, CpuClock)> {
        self.freeze.get()
    }

    /// The mounted fiber. This takes a lock.
    pub fn fiber(&self) -> Option<Arc<Fiber>> {
        self.fiber.lock().clone()
    }

    pub fn activity(&self) -> Activity {
        use Activity::{Blocked, Collecting, Compiling, Polling, Running};
        [Running, Polling, Blocked, Collecting, Compiling][usize::from(self.activity.load(Relaxed))]
    }

    pub(super) fn set_activity(&self, activity: Activity) {
        self.activity.store(activity as u8, Relaxed);
    }

    /// The frames below the [top](SlotStack::top).
    ///
    /// # Safety
    ///
    /// As for [`SlotStack::hold`].
    #[inline]
    pub unsafe fn stack<'a>(&'a self, vm: &'a Vm) -> Stack<'a> {
        // SAFETY: the caller's promise.
        unsafe { self.slots.hold(vm) }.frames()
    }

    pub(in crate::runtime) fn discard_buffer(&self) {
        // SAFETY: an empty buffer promises nothing.
        unsafe { self.buffer_end.cell() }.store(self.buffer_top.load(), Relaxed);
    }
}

/// What a stop or a handshake gets of each thread. Having one proves that the thread is not running.
pub struct ThreadState(pub(super) Arc<Context>);

impl ThreadState {
    pub fn context(&self) -> &Context {
        &self.0
    }

    pub fn slots<'a>(&'a self, vm: &'a Vm) -> HeldStack<'a> {
        // SAFETY: the thread is stopped, and only a stop frees code.
        unsafe { self.0.slots.hold(vm) }
    }

    pub fn stack<'a>(&'a self, vm: &'a Vm) -> Stack<'a> {
        self.slots(vm).frames()
    }
}
