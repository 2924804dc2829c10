//! Threads that a `Mutator` starts.

use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle, ScopedJoinHandle};
use std::{fmt, io, mem, ptr};

use super::current::world_key;
use super::{Mutator, Thread, World};
use crate::node::{OsThread, Remote, Site, os_thread};
use crate::report::Kind;
use crate::request::{Joining, Requester};
use crate::sync::finally;

/// A thread from [`Mutator::spawn`] or [`Scope::spawn`]. It dereferences to its [`Remote`].
///
/// Dropping this lets the thread run on.
pub struct Child<'scope, R> {
    remote: Remote,
    /// The address of its world's core.
    world: usize,
    /// How many forks there had been when it started.
    forks: usize,
    handle: Handle<'scope, R>,
}

enum Handle<'scope, R> {
    Free(JoinHandle<R>),
    Scoped(ScopedJoinHandle<'scope, R>),
}

impl<'scope, R> Child<'scope, R> {
    /// Attaches a thread while its parent is cooperative, and has `start` run it.
    #[track_caller]
    fn start<T>(
        parent: &Mutator<T>,
        name: String,
        state: T,
        start: impl FnOnce(thread::Builder, Thread<T>) -> io::Result<Handle<'scope, R>>,
    ) -> io::Result<Self> {
        let world = parent.world();
        // The system's names end at a zero.
        let builder = thread::Builder::new().name(name.replace('\0', " "));
        let thread = world.attach(name, state);
        let remote = thread.remote().clone();
        Ok(Self {
            remote,
            world: world_key(world),
            forks: OsThread::forks(),
            handle: start(builder, thread)?,
        })
    }

    /// A safepoint: waits for the thread to end, as [`Mutator::blocking`] would, and gives its result or
    /// its panic. An interrupt does not end the wait, as it does [`join_threads`](crate::Request::join_threads).
    ///
    /// # Panics
    ///
    /// If the wait could never end: the thread is the caller or is waiting for it, a shutdown has parked it,
    /// or a fork has left it behind.
    #[track_caller]
    pub fn join<T>(self, me: &mut Mutator<T>) -> thread::Result<R> {
        let is_ours = self.world == world_key(me.world());
        let request = me.request();
        let (by, _loan) = request.begin();
        by.expect_to_join();
        let (id, name) = (self.id(), self.name());
        let is_finished = match &self.handle {
            Handle::Free(handle) => handle.is_finished(),
            Handle::Scoped(handle) => handle.is_finished(),
        };
        if !is_finished && self.forks != OsThread::forks() {
            let message =
                format!("joined thread {id} ({name:?}), which stayed in the parent of a fork");
            // Its OS thread cannot be detached either.
            mem::forget(self);
            panic!("{message}: forget its `Child` here");
        }
        let left = request.make_now(by, Kind::Stop, |terms| match is_ours {
            true => by.join(&self, terms),
            false => Ok(()),
        });
        if let Err(error) = left {
            panic!("joined thread {id} ({name:?}), which will never end, since {error}");
        }
        by.blocking(|| match self.handle {
            Handle::Free(handle) => handle.join(),
            Handle::Scoped(handle) => handle.join(),
        })
    }
}

impl<R: Send + 'static> Child<'static, R> {
    /// [`Mutator::spawn`].
    #[track_caller]
    pub(super) fn spawn<T: Send + 'static>(
        parent: &Mutator<T>,
        name: String,
        state: T,
        f: impl FnOnce(&mut Mutator<T>) -> R + Send + 'static,
    ) -> io::Result<Self> {
        Self::start(parent, name, state, |builder, thread| {
            builder.spawn(|| thread.run_to_end(f)).map(Handle::Free)
        })
    }
}

impl<R> Deref for Child<'_, R> {
    type Target = Remote;

    fn deref(&self) -> &Remote {
        &self.remote
    }
}

impl<R> fmt::Debug for Child<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Child").field(&self.remote).finish()
    }
}

/// Starts threads that may borrow from outside it, from [`Mutator::scope`].
#[derive(Clone, Copy, Debug)]
pub struct Scope<'scope, 'env>(&'scope thread::Scope<'scope, 'env>);

impl<'scope, 'env> Scope<'scope, 'env> {
    /// As [`Mutator::spawn`], for a thread that ends before the scope does.
    ///
    /// # Errors
    ///
    /// If the system cannot start a thread.
    #[track_caller]
    pub fn spawn<T: Send + 'scope, R: Send + 'scope>(
        self,
        parent: &Mutator<T>,
        name: impl Into<String>,
        state: T,
        f: impl FnOnce(&mut Mutator<T>) -> R + Send + 'scope,
    ) -> io::Result<Child<'scope, R>> {
        Child::start(parent, name.into(), state, |builder, thread| {
            thread.remote().header().scope.store(self.key(), Relaxed);
            builder.spawn_scoped(self.0, || thread.run_to_end(f)).map(Handle::Scoped)
        })
    }

    fn key(self) -> usize {
        ptr::from_ref(self.0).addr()
    }

    /// The standard library's wait would say nothing of threads that the caller itself keeps parked.
    fn watch<T>(self, world: &World<T>, site: Site) {
        if os_thread::may_have_request() {
            let request = world.request();
            let by = Requester { site, ..request.begin().0 };
            let is_ours = |it: &Remote| it.header().scope.load(Relaxed) == self.key();
            _ = request
                .make_now(by, Kind::Stop, |terms| by.join_all(terms, Joining::Regardless, is_ours));
        }
    }
}

const LOST: &str = "a scope's threads, in a forked child.\n  \
    Any that was running at the fork stayed in the parent, and will never end: exit before the scope does.";

/// [`Mutator::scope`]. The thread is preemptive but for `f`, so it is when the standard library waits.
#[track_caller]
pub(super) fn scope<'env, T, R>(
    thread: &Thread<T>,
    f: impl for<'scope> FnOnce(&mut Mutator<T>, Scope<'scope, 'env>) -> R,
) -> R {
    // The result waits in this frame, which a conservative collector scans meanwhile.
    let (site, mut result) = (std::panic::Location::caller(), None);
    thread.blocking(|| {
        let (forks, mut _watching) = (OsThread::forks(), None);
        thread::scope(|scope| {
            // The standard library waits after a panic too.
            let watch_if_forked = finally(|| {
                _watching = (forks != OsThread::forks())
                    .then(|| thread.world().core.watch_from_timer(thread.remote(), site, LOST));
            });
            thread.run(|me| result = Some(f(me, Scope(scope))));
            drop(watch_if_forked);
            Scope(scope).watch(thread.world(), site);
        });
    });
    result.expect("the closure has returned")
}
