//! Joining a world, and leaving it.
//!
//! A stop fixes its set once every thread has yielded, since a cooperative thread may hand roots to
//! one that it attaches. Until then a newcomer joins the set and a leaver drops out, and neither
//! waits. Afterwards a newcomer is left out, and a leaver's state stays until the stop ends.

use std::mem;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::local::{Flags, Local};
use crate::node::{Header, Status};
use crate::os_thread::OsThread;
use crate::owner::Owner;
use crate::record::Requests;
use crate::registry::{Core, Locked, Registry};
use crate::remote::{Remote, ThreadId};
use crate::stall::Awaited;
use crate::sync::Deadline;

/// What a leaver does if a stop or handshake has its state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfInUse {
    /// It waits, unless that request is its own OS thread's.
    Wait,
    /// It leaves the state for that request to drop.
    Abandon,
    /// It has moved the state out, which it could do only because that request is ending.
    Emptied,
}

impl Core {
    fn allocate<T>(self: &Arc<Self>, name: Box<str>) -> NonNull<Header> {
        let core = NonNull::new(Arc::as_ptr(self).cast_mut()).expect("an `Arc` is not null");
        let settings = &self.settings;
        if settings.saves_stacks {
            crate::stack::prepare();
        }
        Header::allocate::<T>(name, Local::new(core, settings.barrier, settings.has_yield_hooks()))
    }

    pub(crate) fn attach<T>(self: &Arc<Self>, name: Box<str>, state: T) -> Remote {
        let node = self.allocate::<T>(name);
        // SAFETY: the node is new, and has room for a `T`.
        unsafe { Header::state::<T>(node).write(state) };
        let mut registry = self.lock();
        // SAFETY: the node is new.
        let thread = unsafe { registry.enrol(node) };
        thread.header().set_status(Status::Attached, &*registry);
        registry.attached += 1;
        thread
    }

    /// Attaches a thread whose state is made while no stop is in force, unless it is the caller's.
    pub(crate) fn attach_with<T>(
        self: &Arc<Self>,
        name: Box<str>,
        make: impl FnOnce(ThreadId) -> T,
    ) -> Remote {
        let node = self.allocate::<T>(name);
        let mut registry = self.lock();
        // SAFETY: the node is new.
        let thread = unsafe { registry.enrol(node) };
        // From here on no stop fixes its set, so only the one in force is waited for.
        registry.unborn += 1;
        let is_clear = |now: &Registry| !now.stop.is_fixed() || now.is_callers_stop();
        drop(self.wait(registry, &self.changed, Deadline::NEVER, is_clear));
        let mut birth = Birth { core: self, thread: &thread, has_state: false };
        let state = make(thread.id());
        // SAFETY: the node has room for a `T`, which nobody reads while the thread is unborn.
        unsafe { Header::state::<T>(node).write(state) };
        birth.has_state = true;
        drop(birth);
        thread
    }
}

/// Ends the making of a state, whether that returned or panicked.
struct Birth<'a> {
    core: &'a Core,
    thread: &'a Remote,
    has_state: bool,
}

impl Drop for Birth<'_> {
    fn drop(&mut self) {
        let mut registry = self.core.lock();
        registry.unborn -= 1;
        if self.has_state {
            self.thread.header().set_status(Status::Attached, &*registry);
            registry.attached += 1;
        } else {
            registry.roster.remove(self.thread);
        }
        drop(registry);
        self.core.announce(self.thread.header());
    }
}

impl Registry {
    /// Gives a thread its id, and the requests that are in force.
    ///
    /// # Safety
    ///
    /// The node is fresh from [`Header::allocate`].
    unsafe fn enrol(&mut self, node: NonNull<Header>) -> Remote {
        // SAFETY: nobody else has the node, and the result takes over its one reference.
        let thread = unsafe {
            (*node.as_ptr()).id = self.roster.next_id();
            Remote::from_node(node)
        };
        self.roster.push(thread.clone());
        if self.stop.is_posted {
            thread.record().request(Requests::STOP);
        }
        thread.header().ledger(self).is_suspended.set(self.holds.is_suspended);
        if self.is_held(thread.header()) {
            thread.record().request(Requests::HOLD);
        }
        thread
    }
}

impl Owner<'_> {
    /// Leaves the world, and ends up preemptive. Returns whether the state is now the caller's.
    ///
    /// A cooperative thread leaves first, so no stop sees it between its last step and its going.
    #[must_use]
    pub(crate) fn detach(self, if_in_use: IfInUse) -> bool {
        if self.flags().has_any(Flags::LOST) {
            return false;
        }
        let (core, thread) = (self.core(), self.remote());
        let mut registry = core.lock();
        let ledger = self.header().ledger(&*registry);
        let waker = ledger.waker.take();
        let is_stopped = registry.stop.covers(thread.id());
        let is_in_use = is_stopped || ledger.is_visited.get();
        let is_own = self.is_lent()
            || registry.is_callers_stop()
            || ledger.turn.get().is_some_and(|owner| owner == OsThread::own());
        let is_orphan = is_in_use
            && match if_in_use {
                IfInUse::Wait => is_own,
                IfInUse::Abandon => true,
                IfInUse::Emptied => false,
            };
        registry.attached -= 1;
        if is_in_use {
            thread.header().set_status(Status::Leaving, &*registry);
            ledger.is_orphan.set(is_orphan);
            ledger.awaits.set(Some(Awaited::Departure));
            if is_stopped {
                registry.stop.leavers.push((*thread).clone());
            }
        } else {
            registry.roster.remove(&thread);
        }
        drop(registry);
        _ = self.record().relent(Requests::NONE, core.settings.barrier);
        core.announce(self.header());
        if is_in_use && !is_orphan && if_in_use == IfInUse::Wait {
            let is_gone = |_: &Registry| self.header().status() == Status::Gone;
            drop(core.wait(core.lock(), &core.changed, Deadline::NEVER, is_gone));
        }
        drop(waker);
        !is_orphan
    }

    /// The thread as others see it, without counting a reference.
    #[inline]
    pub(crate) fn remote(self) -> mem::ManuallyDrop<Remote> {
        // SAFETY: it is never dropped.
        mem::ManuallyDrop::new(unsafe { Remote::from_node(self.node()) })
    }
}

/// Lets a leaver go, now that the request that had its state is over. Returns whether that request
/// must drop the state, which it does once it has unlocked.
#[must_use]
pub(crate) fn finish_leaving(registry: &mut Locked<'_>, thread: &Remote) -> bool {
    registry.roster.remove(thread);
    thread.header().ledger(&**registry).is_orphan.get()
}
