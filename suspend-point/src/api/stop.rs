//! A stopped world, as its requester and the rest of the program see it.

use std::marker::PhantomData;
use std::time::Duration;
use std::{fmt, iter};

use super::World;
use crate::engine::{Core, Locked};
use crate::node::{Bookmark, Header, NativeStack, Remote, ThreadId};
use crate::registry::Members;
use crate::report::StopReport;
use crate::request::LiveStop;

fn state<T>(thread: &Remote) -> *mut T {
    Header::state(thread.node())
}

/// The threads of a stopped world, and their states.
///
/// The set is fixed, in order of id, and includes an attached requester. No method blocks.
pub struct Stopped<'a, T> {
    stop: &'a mut LiveStop,
    /// Shared access gives `&T`, so this is `Sync` only if `T` is.
    states: PhantomData<&'a mut T>,
}

impl<'a, T> Stopped<'a, T> {
    /// `stop` is of a `World<T>`.
    #[inline]
    pub(super) fn new(stop: &'a mut LiveStop) -> Self {
        Self { stop, states: PhantomData }
    }

    pub(super) fn core(&self) -> &Core {
        self.stop.core()
    }

    /// How many threads are stopped.
    pub fn len(&self) -> usize {
        self.stop.len()
    }

    /// Whether no thread was attached when the stop began.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Each thread, with its state.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Remote, &T)> {
        // SAFETY: no thread can reach its state during the stop, and `self` has the stop's only
        // borrow. A `&mut T` would need `&mut self`.
        self.stop.members().map(|thread| (thread, unsafe { &*state(thread) }))
    }

    /// Each thread, with its state to change.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = (&Remote, &mut T)> {
        // SAFETY: as in `iter`; `self` is borrowed mutably, and each state comes up once.
        self.stop.members().map(|thread| (thread, unsafe { &mut *state(thread) }))
    }

    /// As [`Self::iter_mut`], in no order, for just the threads that have been cooperative or in a
    /// handshake since the stop that last had `bookmark`, or have attached since. It costs nothing for
    /// the rest, so a young collection can pass over their roots.
    ///
    /// What other stops write does not count. A thread that was refused entry may.
    ///
    /// ```
    /// # use suspend_point::{Bookmark, World};
    /// let (world, mut young) = (World::new(), Bookmark::default());
    /// let tasks = [1, 2, 3].map(|root| world.attach("task", root));
    /// assert_eq!(world.stop(|all| all.iter_mut_since(&mut young).count()), 3);
    /// tasks[1].run(|me| *me.state_mut() = 7);
    /// world.stop(|all| assert!(all.iter_mut_since(&mut young).map(|(_, root)| *root).eq([7])));
    /// ```
    ///
    /// # Panics
    ///
    /// If `bookmark` has been used with another world.
    #[track_caller]
    pub fn iter_mut_since(
        &mut self,
        bookmark: &mut Bookmark,
    ) -> impl Iterator<Item = (&Remote, &mut T)> + use<'_, 'a, T> {
        // SAFETY: as in `iter_mut`.
        self.stop.members_since(bookmark).map(|thread| (thread, unsafe { &mut *state(thread) }))
    }

    /// One thread's state, if the thread is in the set.
    pub fn get_mut(&mut self, id: ThreadId) -> Option<&mut T> {
        // SAFETY: as in `iter_mut`.
        self.stop.member(id).map(|thread| unsafe { &mut *state(thread) })
    }

    /// The state of the thread that asked for the stop, unless an outsider did.
    pub fn own_state(&mut self) -> Option<&mut T> {
        // SAFETY: as in `iter_mut`.
        self.stop.requester().map(|thread| unsafe { &mut *state(thread) })
    }

    /// One thread's registers and stack, if it has saved them. The requester of an owned stop runs
    /// on, so it has none.
    pub fn stack(&self, id: ThreadId) -> Option<&NativeStack> {
        self.stop.stack(self.stop.member(id)?)
    }

    /// How long after the request a thread reached its safepoint. There is none for a thread that
    /// was not running, or in a world that does not [time its pauses](crate::Builder::time_pauses).
    pub fn arrival(&self, id: ThreadId) -> Option<Duration> {
        self.stop.arrival(self.stop.member(id)?)
    }

    /// How long this stop took to begin.
    pub fn report(&self) -> StopReport {
        self.stop.report()
    }

    /// Makes this stop count as a collection: its end satisfies every [`Ticket`](crate::Ticket)
    /// taken until then. Call it first, so that waiters learn of a panic that comes later.
    pub fn mark_collection(&mut self) {
        self.stop.mark_collection();
    }
}

impl<'s, T> IntoIterator for &'s Stopped<'_, T> {
    type Item = (&'s Remote, &'s T);
    type IntoIter = iter::Map<Members<'s>, fn(&'s Remote) -> Self::Item>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        // SAFETY: as in `Stopped::iter`.
        self.stop.members().map(|thread| (thread, unsafe { &*state(thread) }))
    }
}

impl<'s, T> IntoIterator for &'s mut Stopped<'_, T> {
    type Item = (&'s Remote, &'s mut T);
    type IntoIter = iter::Map<Members<'s>, fn(&'s Remote) -> Self::Item>;

    #[inline]
    fn into_iter(self) -> Self::IntoIter {
        // SAFETY: as in `Stopped::iter_mut`.
        self.stop.members().map(|thread| (thread, unsafe { &mut *state(thread) }))
    }
}

impl<T> fmt::Debug for Stopped<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stopped")
            .field("len", &self.len())
            .field("report", &self.report())
            .finish_non_exhaustive()
    }
}

/// A stopped world, as a value that can be shared and sent. Dropping it resumes the world.
///
/// It comes from [`Request::stop_owned`](crate::Request::stop_owned). Its set of threads is fixed,
/// and in order of id. No method blocks.
#[must_use = "the world resumes when the token is dropped"]
pub struct StopToken<T> {
    /// Dropped before the world, which it needs.
    stop: LiveStop,
    _world: World<T>,
}

impl<T> StopToken<T> {
    /// `stop` is of `world`.
    pub(super) fn new(stop: LiveStop, world: World<T>) -> Self {
        Self { stop, _world: world }
    }

    /// Safe access to every state, as a stop's closure has it.
    pub fn stopped(&mut self) -> Stopped<'_, T> {
        Stopped::new(&mut self.stop)
    }

    /// Makes this stop count as a collection: its end satisfies every [`Ticket`](crate::Ticket)
    /// taken until then.
    pub fn mark_collection(&mut self) {
        self.stop.mark_collection();
    }

    /// Leaves the stop in force until [`World::resume`], for a runtime whose stop and resume are
    /// separate calls. Meanwhile [`World::stop_in_force`] reaches the states.
    pub fn keep(self) {
        self.stop.keep();
    }
}

impl<T> fmt::Debug for StopToken<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StopToken")
            .field("len", &self.stop.len())
            .field("report", &self.stop.report())
            .finish_non_exhaustive()
    }
}

/// The stop that is in force, for code that was not handed it, from [`World::stop_in_force`].
///
/// This does not keep the world stopped, and finds nothing once the stop has ended. Each step takes
/// the world's lock briefly, and none allocates.
///
/// A state keeps its address for as long as its thread is attached. The pointers may be dereferenced
/// until the stop ends, from any thread, under Rust's usual rules for aliasing: give each state to
/// one worker, and do not use it while a [`Stopped`] lends it. [`Remote::stack`] gives the native stack.
pub struct StopInForce<'a, T> {
    world: &'a World<T>,
    number: u64,
}

impl<'a, T> StopInForce<'a, T> {
    pub(super) fn of(world: &'a World<T>) -> Option<Self> {
        let stop = Self { world, number: world.core.lock().stop_number() };
        stop.lock().is_some().then_some(stop)
    }

    fn lock(&self) -> Option<Locked<'a>> {
        let core = &self.world.core;
        Some(core.lock()).filter(|it| it.stop_number() == self.number && core.stopped().is_some())
    }

    /// Whether the caller is inside this stop: its OS thread runs the closure, or is exempt from
    /// the token. Another stop would panic there, and is not needed.
    pub fn is_callers(&self) -> bool {
        self.lock().is_some_and(|registry| registry.is_callers_stop())
    }

    /// A pointer to one thread's state, if the thread is in the set.
    pub fn get(&self, id: ThreadId) -> Option<*mut T> {
        self.lock()?.stopped_from(id).filter(|thread| thread.id() == id).map(state)
    }

    /// Each thread in the set, in order of id, with a pointer to its state.
    pub fn iter(&self) -> impl Iterator<Item = (Remote, *mut T)> + use<'a, T> {
        let (stop, mut next) = (Self { ..*self }, ThreadId::FIRST);
        iter::from_fn(move || {
            let registry = stop.lock()?;
            let thread = registry.stopped_from(next)?;
            next = thread.id().next();
            Some((thread.clone(), state(thread)))
        })
    }
}

impl<T> fmt::Debug for StopInForce<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StopInForce").finish_non_exhaustive()
    }
}
