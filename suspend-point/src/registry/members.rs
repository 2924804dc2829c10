//! Joining a world, and leaving it.
//!
//! A stop fixes its set once every thread has yielded, since a cooperative thread may hand roots to
//! one that it attaches. Until then a newcomer joins the set and a leaver drops out, and neither
//! waits. Afterwards a newcomer is left out, and a leaver's state stays until the stop ends.

use std::ptr::NonNull;

use super::{Registry, Want};
use crate::error::Error;
use crate::node::{Awaited, Demands, Header, OsThread, Remote, Status, ThreadId};

/// What a leaver does if a stop or handshake has its state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IfInUse {
    /// It waits, unless that request is its own OS thread's.
    Wait,
    /// It never waits, and no stop overlaps the drop of its state.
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
    /// The leaver must drop it, and then call [`Registry::end_dying`].
    Dying,
    /// The request that has it will drop it.
    Orphaned,
}

impl Registry {
    #[inline]
    pub(crate) fn find(&self, id: ThreadId) -> Result<&Remote, Error> {
        let thread = self.roster.get(id).filter(|it| it.header().status() == Status::Attached);
        thread.ok_or(Error::NoSuchThread(id))
    }

    /// The same, for a handle that may be of any world.
    pub(crate) fn check_attached(&self, thread: &Remote) -> Result<(), Error> {
        let is_ours = self.find(thread.id())?.node() == thread.node();
        if is_ours { Ok(()) } else { Err(Error::NoSuchThread(thread.id())) }
    }

    pub(crate) fn threads(&self) -> impl Iterator<Item = &Remote> + Clone {
        self.roster.iter().filter(|thread| thread.header().status() == Status::Attached)
    }

    /// Gives a thread its id, and the requests that are in force. It is unborn until
    /// [`Self::end_birth`], and a stop that has not closed waits for that.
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
        self.begin_reading(&thread);
        self.unborn += 1;
        self.stop.late_births += usize::from(self.stop.is_closed());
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
    pub(crate) fn may_give_birth(&self, id: ThreadId) -> bool {
        !self.stop.keeps_out(id) || self.is_callers_stop() || self.is_waiting_for_caller()
    }

    /// Attaches an unborn thread, or strikes it out if making its state panicked.
    pub(crate) fn end_birth(&mut self, thread: &Remote, has_state: bool) {
        self.unborn -= 1;
        self.stop.late_births -= usize::from(self.stop.keeps_out(thread.id()));
        if has_state {
            thread.header().set_status(Status::Attached, &self.key);
            self.attached += 1;
            // A census may have looked while it had no state.
            thread.record().note_run();
        } else {
            self.end_reading(thread);
            self.roster.remove(thread);
        }
    }

    /// Notes that the caller waits for `thread` to leave.
    pub(crate) fn note_joiner(&self, thread: &Header) {
        self.ledger(thread).is_joined.set(true);
    }

    pub(crate) fn is_joined(&self, thread: &Header) -> bool {
        self.ledger(thread).is_joined.get()
    }

    /// Detaches `thread`, which is the caller's. [`Self::advance`] must follow.
    #[must_use]
    pub(crate) fn leave(&mut self, thread: &Remote, if_in_use: IfInUse) -> Departure {
        self.attached -= 1;
        self.end_reading(thread);
        self.close_for(Want::One(thread.header()));
        let (header, is_abandoned) = (thread.header(), if_in_use == IfInUse::Abandon);
        let is_stopped = self.stop.covers(thread.id()) || is_abandoned && self.stop.is_closed();
        let ledger = header.ledger(&self.key);
        if !is_stopped && !ledger.is_visited.get() {
            if is_abandoned {
                self.begin_dying(header);
                return Departure::Dying;
            }
            self.roster.remove(thread);
            return Departure::Now;
        }
        let is_own = header.is_lent()
            || self.is_callers_stop()
            || header.visitor.get() == Some(OsThread::own());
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
    /// request must drop the state once it has unlocked, and then call [`Self::end_dying`].
    #[must_use]
    pub(super) fn finish_leaving(&mut self, thread: &Remote) -> bool {
        let is_orphan = self.ledger(thread.header()).is_orphan.get();
        match is_orphan {
            true => self.begin_dying(thread.header()),
            false => self.roster.remove(thread),
        }
        is_orphan
    }

    fn begin_dying(&mut self, thread: &Header) {
        thread.set_status(Status::Dying, &self.key);
        self.dying += 1;
    }

    pub(crate) fn end_dying(&mut self, thread: &Remote) {
        // A destructor that forks leaves nothing to do in the child.
        if thread.header().status() == Status::Dying {
            self.dying -= 1;
            self.roster.remove(thread);
        }
    }
}
