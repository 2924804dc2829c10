//! What a world's handles share: who is attached, and whose turn it is to stop them.
//!
//! One mutex guards it all. It is a leaf: it is never held while waiting for a safepoint or while
//! the embedder's code runs, and polls and mode changes do not take it on their fast paths.
//! Requests are posted and withdrawn under it, so a thread that attaches inherits exactly those in
//! force.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::sync::Arc;

use crate::barrier::Barrier;
use crate::error::Error;
use crate::record::Requests;
use crate::remote::{Remote, ThreadId};
use crate::sync::{self, Condvar, Deadline, Mutex, MutexGuard, thread};

pub(crate) type Kick = Box<dyn Fn(&Remote) + Send + Sync>;

/// A thread's `T`. The thread reaches it while cooperative, and a stop while the thread yields.
pub(crate) struct State<T>(pub(crate) UnsafeCell<T>);

// SAFETY: the protocol lets one thread at a time at the value, as a mutex would.
unsafe impl<T: Send> Sync for State<T> {}

pub(crate) struct Member<T> {
    pub(crate) remote: Remote,
    pub(crate) state: Arc<State<T>>,
}

impl<T> Clone for Member<T> {
    fn clone(&self) -> Self {
        Self { remote: self.remote.clone(), state: self.state.clone() }
    }
}

/// Where `id` is among `members`, which are in order of id.
pub(crate) fn position<T>(members: &[Member<T>], id: ThreadId) -> Option<usize> {
    members.binary_search_by_key(&id, |member| member.remote.id()).ok()
}

/// Whose state a stop may reach.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    /// It has its turn, but has asked nothing of anyone yet.
    Nobody,
    One(ThreadId),
    /// Everyone. Threads with this id or a later one came too late to be in its set.
    AllBefore(ThreadId),
}

/// The stop or handshake whose turn it is.
pub(crate) struct Turn {
    pub(crate) number: u64,
    /// The OS thread that runs the closure. An owned token can move, so it has none.
    pub(crate) owner: Option<thread::ThreadId>,
    pub(crate) scope: Scope,
}

pub(crate) struct Registry<T> {
    /// In order of id. Copied on write, so that a stop fixes its set by cloning one `Arc`.
    pub(crate) members: Arc<Vec<Member<T>>>,
    pub(crate) next_id: NonZeroU64,
    pub(crate) turn: Option<Turn>,
    /// Numbers of the requesters that wait for a turn, oldest first.
    pub(crate) queue: VecDeque<u64>,
    pub(crate) next_turn: u64,
    /// States of handles that were dropped inside the current stop's own closure.
    pub(crate) orphans: Vec<Arc<State<T>>>,
    pub(crate) suspended: bool,
    pub(crate) collections: u64,
    pub(crate) closed: bool,
    /// Everyone in [`Shared::wait`], by id if attached.
    pub(crate) waiting: Vec<Option<ThreadId>>,
}

impl<T> Registry<T> {
    pub(crate) fn find(&self, id: ThreadId) -> Result<&Member<T>, Error> {
        position(&self.members, id).map(|at| &self.members[at]).ok_or(Error::NoSuchThread(id))
    }

    pub(crate) fn remotes(&self) -> impl Iterator<Item = &Remote> {
        self.members.iter().map(|member| &member.remote)
    }

    /// Whether the calling OS thread is inside the closure of a stop or handshake.
    pub(crate) fn is_callers_turn(&self) -> bool {
        let owner = self.turn.as_ref().and_then(|turn| turn.owner);
        owner.is_some_and(|owner| owner == thread::current().id())
    }

    /// Whether `id` waits for the debugger or, if `turn_counts`, for the current turn to end.
    pub(crate) fn is_stalled(&self, id: ThreadId, turn_counts: bool) -> bool {
        let parked_for =
            |request| self.find(id).is_ok_and(|other| other.remote.record().is_parked_for(request));
        parked_for(Requests::HOLD)
            || turn_counts && (parked_for(Requests::STOP) || self.waiting.contains(&Some(id)))
    }
}

pub(crate) struct Shared<T> {
    registry: Mutex<Registry<T>>,
    /// Notified when a turn ends or the world closes.
    changed: Condvar,
    pub(crate) barrier: Barrier,
    kick: Option<Kick>,
}

pub(crate) type Locked<'a, T> = MutexGuard<'a, Registry<T>>;

impl<T> Shared<T> {
    pub(crate) fn new(barrier: Barrier, kick: Option<Kick>) -> Self {
        let registry = Mutex::new(Registry {
            members: Arc::default(),
            next_id: NonZeroU64::MIN,
            turn: None,
            queue: VecDeque::new(),
            next_turn: 0,
            orphans: Vec::new(),
            suspended: false,
            collections: 0,
            closed: false,
            waiting: Vec::new(),
        });
        Self { registry, changed: Condvar::new(), barrier, kick }
    }

    pub(crate) fn lock(&self) -> Locked<'_, T> {
        sync::lock(&self.registry)
    }

    /// Blocks until `ready` or the deadline, whichever comes first.
    pub(crate) fn wait<'a>(
        &self,
        mut registry: Locked<'a, T>,
        who: Option<ThreadId>,
        deadline: Deadline,
        ready: impl Fn(&Registry<T>) -> bool,
    ) -> Locked<'a, T> {
        while !ready(&registry) && !deadline.has_passed() {
            registry.waiting.push(who);
            registry = sync::wait(&self.changed, registry, deadline);
            let at = registry.waiting.iter().position(|&waiter| waiter == who);
            registry.waiting.swap_remove(at.expect("a waiter removes only its own entry"));
        }
        registry
    }

    /// Unlocks, and has everyone in [`Self::wait`] look again.
    pub(crate) fn publish(&self, registry: Locked<'_, T>) {
        let anyone = !registry.waiting.is_empty();
        drop(registry);
        if anyone {
            self.changed.notify_all();
        }
    }

    pub(crate) fn attach(&self, name: Box<str>, state: T) -> Member<T> {
        let state = Arc::new(State(UnsafeCell::new(state)));
        let mut registry = self.lock();
        let remote = Remote::new(ThreadId::new(registry.next_id), name);
        registry.next_id = registry.next_id.saturating_add(1);
        if let Some(Turn { scope: Scope::AllBefore(_), .. }) = registry.turn {
            remote.record().request(Requests::STOP);
        }
        if registry.suspended {
            remote.record().request(Requests::HOLD);
        }
        let member = Member { remote, state };
        Arc::make_mut(&mut registry.members).push(member.clone());
        member
    }

    /// Removes a preemptive thread, and waits until no stop can reach its state.
    pub(crate) fn detach(&self, member: &Member<T>) {
        let id = member.remote.id();
        let mut registry = self.lock();
        if let Some(at) = position(&registry.members, id) {
            Arc::make_mut(&mut registry.members).remove(at);
        }
        let Some(Turn { number, scope, .. }) = registry.turn else { return };
        let in_reach = match scope {
            Scope::Nobody => false,
            Scope::One(target) => id == target,
            Scope::AllBefore(newcomer) => id < newcomer,
        };
        if in_reach && registry.is_callers_turn() {
            registry.orphans.push(member.state.clone());
        } else if in_reach {
            let over = |now: &Registry<T>| now.turn.as_ref().is_none_or(|t| t.number != number);
            drop(self.wait(registry, Some(id), Deadline::NEVER, over));
        }
    }

    /// Waits until all of `threads` yield to `request`, which the caller has just posted. Returns
    /// the last one that had to be waited for.
    pub(crate) fn gather<'a>(
        &self,
        threads: impl Iterator<Item = &'a Remote> + Clone,
        request: Requests,
        deadline: Deadline,
    ) -> Result<Option<ThreadId>, Error> {
        self.barrier.heavy();
        let late = threads.filter(|thread| !thread.record().yields_to(request));
        let mut slowest = None;
        if let Some(kick) = &self.kick {
            for thread in late.clone() {
                slowest = Some(thread.id());
                kick(thread);
            }
        }
        let mut stragglers = Vec::new();
        for thread in late {
            slowest = Some(thread.id());
            if !thread.record().wait_for_yield(request, deadline) {
                stragglers.push(thread.clone());
            }
        }
        if stragglers.is_empty() { Ok(slowest) } else { Err(Error::Timeout { stragglers }) }
    }
}

/// Threads that have been freed but are asleep. Dropping this wakes them.
///
/// A woken thread may take the waker's core, so free them all and unlock before waking any.
#[must_use]
pub(crate) struct Freed(Vec<Remote>);

impl Freed {
    pub(crate) fn from<'a>(
        request: Requests,
        threads: impl IntoIterator<Item = &'a Remote>,
    ) -> Self {
        Self(threads.into_iter().filter(|t| t.record().withdraw(request)).cloned().collect())
    }
}

impl Drop for Freed {
    fn drop(&mut self) {
        self.0.iter().for_each(|thread| thread.record().wake());
    }
}
