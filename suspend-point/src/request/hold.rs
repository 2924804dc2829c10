//! Counted holds of single threads.

use std::sync::Arc;
use std::{fmt, iter};

use super::Requester;
use crate::engine::{Core, Locked, Owner, Terms};
use crate::error::Error;
use crate::node::{Awaited, Demands, Flags, Header, Remote, Status, ThreadId, os_thread};
use crate::registry::HoldNumber;

impl Requester<'_> {
    pub(crate) fn hold(
        self,
        core: &Arc<Core>,
        id: ThreadId,
        terms: &Terms<'_>,
    ) -> Result<Hold, Error> {
        os_thread::note_token();
        let me = self.header().map(|me| me.id);
        let place = |mut registry: Locked<'_>| {
            let (number, thread) = registry.place_hold(id, me, terms.origin())?;
            let hold = Hold { core: core.clone(), thread: Some(thread.clone()), number };
            core.apply_hold(registry, &thread);
            Ok((hold, thread))
        };
        if me == Some(id) {
            return place(core.lock()).map(|(hold, _)| hold);
        }
        self.blocking(|| {
            let registry = self.lock_unheld();
            // A requester that is held here could not park first, and will at its next safepoint.
            let closes_cycle = |me: &Header| {
                registry.would_deadlock(me.id, Awaited::Hold(id))
                    || registry.is_held(me) && registry.is_held_by(me.id, id)
            };
            if self.header().is_some_and(closes_cycle) {
                return Err(Error::WouldDeadlock(id));
            }
            let _waiting = self.awaiting(&registry, Awaited::Hold(id));
            let (hold, thread) = place(registry)?;
            core.await_holds_or_refuse(iter::once(&thread), terms)?;
            match thread.header().status() {
                Status::Attached => Ok(hold),
                _ => Err(Error::NoSuchThread(id)),
            }
        })
    }

    /// Locks the registry at a moment when an attached requester, which is preemptive, is not held
    /// or cannot park. So of two threads that hold each other, the second parks first.
    fn lock_unheld(&self) -> Locked<'_> {
        loop {
            let registry = self.core.lock();
            let must_park = |me: &Owner<'_>| {
                Demands::HOLD.any_in(me.record().peek())
                    && !me.flags().has_any(Flags::REGIONS)
                    && !registry.is_never_held(me.header())
            };
            let Some(me) = self.me.filter(must_park) else { return registry };
            drop(registry);
            drop(me.region(self.site));
        }
    }
}

/// Keeps one thread out of managed code, until it is dropped on any thread.
///
/// It comes from [`Request::hold`](crate::Request::hold). Holds are counted: a thread goes on only
/// when the last has been dropped, and no debugger suspension covers it. A hold gives no access to
/// the thread's state. Use a stop or a handshake, which work as usual on a held thread.
#[must_use = "the thread goes on when the hold is dropped"]
pub struct Hold {
    pub(crate) core: Arc<Core>,
    /// `None` for a debugger's suspension.
    pub(crate) thread: Option<Remote>,
    pub(crate) number: HoldNumber,
}

impl AsRef<Hold> for Hold {
    fn as_ref(&self) -> &Hold {
        self
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut registry = self.core.lock();
        if !registry.is_in_force(self.number) {
            return;
        }
        if let Some(thread) = &self.thread {
            registry.end_hold(self.number, thread.header());
            self.core.apply_hold(registry, thread);
        } else {
            registry.end_suspension(self.number);
            self.core.apply_holds(registry);
        }
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hold").field("thread", &self.thread).finish_non_exhaustive()
    }
}
