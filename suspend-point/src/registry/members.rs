//! Joining a world, and leaving it.
//!
//! A stop fixes its set once every thread has yielded, since a cooperative thread may hand roots to
//! one that it attaches. Until then a newcomer joins the set and a leaver drops out, and neither
//! waits. Afterwards a newcomer is left out, and a leaver's state stays until the stop ends.

use std::ptr::NonNull;
use std::task::Waker;

use super::Registry;
use crate::error::Error;
use crate::node::{Awaited, Demands, Header, OsThread, Remote, Status, ThreadId};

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

/// What becomes of a leaver's state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Departure {
    /// It is the leaver's.
    Now,
    /// It is the leaver's once the thread's status is `Gone`.
    Later,
    /// The request that has it will drop it.
    Orphaned,
}

impl Registry {
    #[inline]
    pub(crate) fn find(&self, id: ThreadId) -> Result<&Remote, Error> {
        let thread = self.roster.get(id).filter(|it| it.header().status() == Status::Attached);
        thread.ok_or(Error::NoSuchThread(id))
    }

    pub(crate) fn threads(&self) -> impl Iterator<Item = &Remote> + Clone {
        self.roster.iter().filter(|thread| thread.header().status() == Status::Attached)
    }

    /// Gives a thread its id, and the requests that are in force. It is unborn, so no stop fixes its
    /// set until [`Self::end_birth`].
    ///
    /// # Safety
    ///
    /// The node is fresh from [`Header::allocate`].
    pub(crate) unsafe fn enrol(&mut self, node: NonNull<Header>) -> Remote {
        // SAFETY: nobody else has the node, and the result takes over its one reference.
        let thread = unsafe {
            (*node.as_ptr()).id = self.roster.next_id();
            Remote::from_node(node)
        };
        self.roster.push(thread.clone());
        self.unborn += 1;
        if self.stop.is_posted {
            thread.record().post(Demands::STOP);
        }
        self.ledger(thread.header()).is_suspended.set(self.holds.is_suspended);
        if self.is_held(thread.header()) {
            thread.record().post(Demands::HOLD);
        }
        thread
    }

    /// Whether the caller may make a newcomer's state now.
    pub(crate) fn may_give_birth(&self) -> bool {
        !self.stop.is_fixed() || self.is_callers_stop()
    }

    /// Attaches an unborn thread, or strikes it out if making its state panicked.
    pub(crate) fn end_birth(&mut self, thread: &Remote, has_state: bool) {
        self.unborn -= 1;
        if has_state {
            thread.header().set_status(Status::Attached, &self.key);
            self.attached += 1;
        } else {
            self.roster.remove(thread);
        }
    }

    /// Detaches `thread`, which is the caller's.
    #[must_use]
    pub(crate) fn leave(&mut self, thread: &Remote, if_in_use: IfInUse) -> Departure {
        self.attached -= 1;
        let (header, is_stopped) = (thread.header(), self.stop.covers(thread.id()));
        let ledger = header.ledger(&self.key);
        if !is_stopped && !ledger.is_visited.get() {
            self.roster.remove(thread);
            return Departure::Now;
        }
        let is_own = header.is_lent()
            || self.is_callers_stop()
            || ledger.turn.get() == Some(OsThread::own());
        let departure = match if_in_use {
            IfInUse::Wait if !is_own => Departure::Later,
            IfInUse::Wait | IfInUse::Abandon => Departure::Orphaned,
            IfInUse::Emptied => Departure::Now,
        };
        header.set_status(Status::Leaving, &self.key);
        ledger.is_orphan.set(departure == Departure::Orphaned);
        ledger.awaits.set(Some(Awaited::Departure));
        if is_stopped {
            self.stop.leavers.push(thread.clone());
        }
        departure
    }

    /// Lets a leaver go, now that the request that had its state is over. Returns whether that
    /// request must drop the state, which it does once it has unlocked.
    #[must_use]
    pub(super) fn finish_leaving(&mut self, thread: &Remote) -> bool {
        self.roster.remove(thread);
        self.ledger(thread.header()).is_orphan.get()
    }

    /// Swaps a task's waker. The caller wakes or drops the old one once it has unlocked.
    #[must_use]
    pub(crate) fn replace_waker(&self, task: &Header, waker: Option<Waker>) -> Option<Waker> {
        self.ledger(task).waker.replace(waker)
    }
}
