//! Forking inside a stop, and making the child's world whole again.
//!
//! The stop keeps every state whole, and the registry's lock, held across the fork, keeps the
//! registry whole. Nothing else is shared: sleepers are in the kernel or in their own frames. So the
//! child only has to strike out the threads that it lacks, and whatever they had asked for.

use std::process;
use std::ptr::NonNull;

use super::{Condition, Requester};
use crate::engine::{Terms, entered};
use crate::error::Error;
use crate::node::{Flags, Header, Remote, Status};

/// What the closure returned and, in the child, the threads that were lost with their states.
type Outcome<R, S> = (R, Option<Vec<(Remote, S)>>);

impl Requester<'_> {
    #[track_caller]
    pub(crate) fn expect_to_fork(self) {
        let is_inside = self.core.lock().is_inside_stop();
        if !is_inside {
            self.expect_to_queue();
        }
    }

    /// Calls `fork` inside the caller's stop, or a new one. In the child, `take` is given each lost
    /// thread's node, whose state is whole and is nobody else's.
    ///
    /// # Safety
    ///
    /// As [`Request::fork`](crate::Request::fork).
    pub(crate) unsafe fn fork<R, S>(
        self,
        terms: &Terms<'_>,
        unless: Condition<'_>,
        fork: impl FnOnce() -> R,
        take: impl Fn(NonNull<Header>) -> S,
    ) -> Result<Outcome<R, S>, Error> {
        let is_inside = self.core.lock().is_inside_stop();
        let in_stop = || self.fork_in_stop(terms, fork, take);
        if !is_inside {
            self.stop(terms, unless, |_| in_stop())?
        } else if unless.is_some_and(|is_needless| is_needless()) {
            Err(Error::NotNeeded)
        } else {
            in_stop()
        }
    }

    fn fork_in_stop<R, S>(
        self,
        terms: &Terms<'_>,
        fork: impl FnOnce() -> R,
        take: impl Fn(NonNull<Header>) -> S,
    ) -> Result<Outcome<R, S>, Error> {
        let (core, parent) = (self.core, process::id());
        let mut registry = core.lock_between_closures(terms)?;
        // Allocated now, since not every allocator works in a child.
        let mut lost = Vec::with_capacity(registry.roster_len());
        let result = fork();
        if process::id() == parent {
            return Ok((result, None));
        }

        let callers = [self.me, entered::peek()];
        let is_callers =
            |thread: &Remote| callers.iter().flatten().any(|it| it.node() == thread.node());
        let stopped = registry.keep_only(is_callers, |thread| {
            // It had yielded or had never run. Its handle will not touch the state again.
            if thread.header().has_state() {
                lost.push((thread.clone(), take(thread.node())));
            }
            if matches!(thread.header().status(), Status::Unborn | Status::Attached) {
                // SAFETY: it is listed until it leaves, and we have the lock.
                unsafe { core.directory.remove(thread) };
            }
            thread.header().alarm.forget_kicks(true);
            thread.record().mark_lost();
            let unusable = Flags::PREEMPTIVE.with(Flags::PINNED).with(Flags::LOST);
            thread.header().local.update(|flags| flags.with(unusable));
        });
        registry.threads().for_each(|thread| thread.header().alarm.forget_kicks(false));
        core.directory.forget_walkers();
        core.set_stopped(Some(stopped));
        core.in_force.set_holds(registry.has_holds());
        Ok((result, Some(lost)))
    }
}
