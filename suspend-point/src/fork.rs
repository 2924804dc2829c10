//! Forking inside a stop, and making the child's world whole again.
//!
//! The stop keeps every state whole, and the registry's lock, held across the fork, keeps the
//! registry whole. Nothing else is shared: sleepers are in the kernel or in their own frames. So the
//! child only has to strike out the threads that it lacks, and whatever they had asked for.

use std::process;
use std::sync::atomic::Ordering::Relaxed;

use crate::current;
use crate::error::Error;
use crate::halt::is_member;
use crate::local::Flags;
use crate::node::{Header, Status};
use crate::os_thread::{self, OsThread};
use crate::registry::Registry;
use crate::remote::Remote;
use crate::request::{Request, Requester};
use crate::stop::Stopped;
use crate::sync::parked_anywhere;

/// Which side of a [fork](Request::fork) the caller is on, with what its closure returned.
#[derive(Debug)]
#[must_use = "dropping the child's side drops the lost threads' states"]
pub enum Forked<R, T> {
    /// The original process. The fork may have failed.
    Parent(R),
    /// The new process, with the threads that it lacks and their states, to drop or to leak.
    Child(R, Vec<(Remote, T)>),
}

impl<T, const BY_MUTATOR: bool, C: FnOnce() -> bool> Request<'_, T, BY_MUTATOR, C> {
    /// Calls `fork`, which forks the process, inside a stop, and leaves the child a working world.
    ///
    /// The stop is the caller's own if it is inside one, and is otherwise taken for the call.
    /// Other threads may attach, queue, wait and hold meanwhile.
    ///
    /// The child keeps the requester's handle and the [current](crate::current) one. Every other
    /// thread is gone from it, with its requests. Holds and a debugger's suspension end too, even
    /// the caller's, whose tokens then do nothing. The caller may own a lost thread's handle, which
    /// panics if it is used and can be dropped.
    ///
    /// To keep several worlds, stop them all, and then nest one `fork` inside another's closure.
    ///
    /// ```
    /// # use suspend_point::{Forked, World};
    /// let world = World::new();
    /// let _other = world.attach("other", 7);
    /// world.run("main", 0, |me| {
    ///     // SAFETY: the child uses only the world, and exits.
    ///     match unsafe { me.request().fork(|| libc::fork()) }.unwrap() {
    ///         Forked::Child(_, lost) => {
    ///             let is_right = lost[0].1 == 7 && me.stop(|all| all.len()) == 1;
    ///             unsafe { libc::_exit(i32::from(!is_right)) }
    ///         }
    ///         Forked::Parent(child) => {
    ///             let mut status = -1;
    ///             me.blocking(|| unsafe { libc::waitpid(child, &mut status, 0) });
    ///             assert_eq!(status, 0);
    ///         }
    ///     }
    /// });
    /// ```
    ///
    /// # Safety
    ///
    /// - `fork` runs with the world's lock held. Neither it nor any handler that it calls may use
    ///   this world, or start a thread in the child.
    /// - Inside a stop, no reference to another thread's state, and no iterator over the stop's
    ///   set, is used after the call.
    /// - The rest of the program must be fit to fork: a lock that a preemptive thread held stays
    ///   locked in the child.
    #[track_caller]
    pub unsafe fn fork<R>(self, fork: impl FnOnce() -> R) -> Result<Forked<R, T>, Error> {
        self.make(|by, terms, unless| {
            let registry = by.core.lock();
            let is_inside = registry.is_callers_stop() && registry.stop.is_fixed();
            drop(registry);
            // SAFETY: both calls are inside the caller's stop, and the rest is the caller's promise.
            let in_stop = || unsafe { by.fork_in_stop(fork) };
            if !is_inside {
                by.stop(terms, unless, |_: &mut Stopped<'_, T>| in_stop())
            } else if unless.is_some_and(|is_needless| is_needless()) {
                Err(Error::NotNeeded)
            } else {
                Ok(in_stop())
            }
        })
    }
}

impl Requester<'_> {
    /// # Safety
    ///
    /// As [`Request::fork`]. The caller has the stop, and the states are `T`s.
    unsafe fn fork_in_stop<R, T>(self, fork: impl FnOnce() -> R) -> Forked<R, T> {
        let (core, parent) = (self.core, process::id());
        let mut registry = core.lock();
        // Allocated now, since not every allocator works in a child.
        let mut lost = Vec::with_capacity(registry.roster.iter().count());
        let result = fork();
        if process::id() == parent {
            return Forked::Parent(result);
        }

        let (exempt, current) = (registry.stop.exempt, current::owner());
        let survives = |thread: &Remote| {
            let is_callers =
                [self.me, current].iter().flatten().any(|it| it.node() == thread.node());
            thread.header().status() == Status::Attached
                && (is_callers || exempt == Some(thread.id()))
        };
        registry.forget_requests();
        let threads = registry.roster.pin();
        registry.roster.keep_one_pin();
        let (mut attached, mut stopped) = (0, 0);
        for thread in threads.iter() {
            let header = thread.header();
            // SAFETY: the child has one thread.
            unsafe { (header.record.reset_sleepers(), header.yielded.reset()) };
            header.ledger(&*registry).forget_requests();
            if survives(thread) {
                attached += 1;
                stopped += usize::from(registry.stop.covers(thread.id()));
                _ = registry.update_hold(header);
                continue;
            }
            if is_member(thread) {
                // SAFETY: the thread had yielded or had never run, so its state is whole. Its
                // handle is marked below, and will not touch the state again.
                lost.push((thread.clone(), unsafe { Header::state::<T>(thread.node()).read() }));
            }
            if header.status() != Status::Gone {
                header.record.mark_lost();
                os_thread::forget_resident(thread.node());
                let unusable = Flags::PREEMPTIVE.with(Flags::PINNED).with(Flags::LOST);
                header.local.update(|flags| flags.with(unusable));
                registry.roster.remove(thread);
            }
        }
        (registry.attached, registry.unborn) = (attached, 0);
        core.stopped.store(stopped + 1, Relaxed);
        core.parked.store(0, Relaxed);
        parked_anywhere(|count| count.store(0, Relaxed));
        // SAFETY: the child has one thread.
        unsafe { (core.changed.reset(), core.collected.reset(), core.sweepers.reset()) };
        Forked::Child(result, lost)
    }
}

impl Registry {
    /// Ends everything that anyone has asked for, but the stop and the caller's own shutdown.
    fn forget_requests(&mut self) {
        self.turns.forget_queue();
        self.calls.forget_all();
        self.holds.end_all();
        drop(self.stop.leavers.drain());
        self.holds.shutdown.take_if(|it| it.owner != OsThread::own());
    }
}
