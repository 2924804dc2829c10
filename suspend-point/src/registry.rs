//! What a world's handles share: who is attached, and whose turn it is to stop them.
//!
//! One mutex guards it all. It is a leaf: it is never held while waiting for a safepoint or while
//! the embedder's code runs, and polls and mode changes do not take it on their fast paths.
//! Requests are posted and withdrawn under it, so a thread that attaches inherits exactly those in
//! force.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crate::barrier::Barrier;
use crate::error::Error;
use crate::record::Requests;
use crate::remote::{Remote, ThreadId};
use crate::stop::StopReport;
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

/// Whom a stop has asked to yield.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    /// It has its turn, but has asked nothing of anyone yet.
    Nobody,
    One(ThreadId),
    /// Everyone, and whoever attaches before it ends.
    All,
}

/// The stop or handshake whose turn it is.
pub(crate) struct Turn {
    pub(crate) number: u64,
    /// The OS thread that runs the closure. An owned token can move, so it has none.
    pub(crate) owner: Option<thread::ThreadId>,
    pub(crate) scope: Scope,
    /// The ids of the threads whose states it may reach. Empty until all have yielded.
    pub(crate) set: Range<u64>,
}

/// What a caller of [`Shared::wait`] waits for. Each has its own sleepers, so that a handshake
/// does not wake those who wait for a collection.
#[derive(Clone, Copy)]
pub(crate) enum Event {
    /// A stop, handshake or hold ends.
    RequestEnd,
    /// A collection ends, or the world closes.
    CollectionEnd,
}

#[derive(Default)]
struct Sleepers {
    count: usize,
    /// The attached threads among them that have not been notified since they last looked.
    stuck: Vec<ThreadId>,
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
    /// The threads that a call of `Suspension::hold` is waiting for.
    pub(crate) holding: Vec<ThreadId>,
    pub(crate) collections: u64,
    pub(crate) closed: bool,
    /// Everyone in [`Shared::wait`], by [`Event`].
    sleepers: [Sleepers; 2],
}

impl<T> Registry<T> {
    pub(crate) fn find(&self, id: ThreadId) -> Result<&Member<T>, Error> {
        position(&self.members, id).map(|at| &self.members[at]).ok_or(Error::NoSuchThread(id))
    }

    pub(crate) fn remotes(&self) -> impl Iterator<Item = &Remote> {
        self.members.iter().map(|member| &member.remote)
    }

    /// The turn, for the token that has it.
    pub(crate) fn own_turn(&mut self) -> &mut Turn {
        self.turn.as_mut().expect("a token has the turn")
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
        let is_stuck = || self.sleepers.iter().any(|sleepers| sleepers.stuck.contains(&id));
        parked_for(Requests::HOLD) || turn_counts && (parked_for(Requests::STOP) || is_stuck())
    }
}

pub(crate) struct Shared<T> {
    registry: Mutex<Registry<T>>,
    /// One for each [`Event`].
    events: [Condvar; 2],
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
            holding: Vec::new(),
            collections: 0,
            closed: false,
            sleepers: Default::default(),
        });
        Self { registry, events: Default::default(), barrier, kick }
    }

    pub(crate) fn lock(&self) -> Locked<'_, T> {
        sync::lock(&self.registry)
    }

    /// Blocks until `ready` or the deadline, whichever comes first.
    pub(crate) fn wait<'a>(
        &self,
        mut registry: Locked<'a, T>,
        event: Event,
        who: Option<ThreadId>,
        deadline: Deadline,
        ready: impl Fn(&Registry<T>) -> bool,
    ) -> Locked<'a, T> {
        while !ready(&registry) && !deadline.has_passed() {
            let sleepers = &mut registry.sleepers[event as usize];
            sleepers.count += 1;
            sleepers.stuck.extend(who);
            registry = sync::wait(&self.events[event as usize], registry, deadline);
            let sleepers = &mut registry.sleepers[event as usize];
            sleepers.count -= 1;
            sleepers.stuck.retain(|&id| Some(id) != who);
        }
        registry
    }

    /// Unlocks, and has everyone who [waits](Self::wait) for one of `events` look again.
    pub(crate) fn publish(&self, mut registry: Locked<'_, T>, events: &[Event]) {
        let mut is_awaited = [false; 2];
        for &event in events {
            let sleepers = &mut registry.sleepers[event as usize];
            sleepers.stuck.clear();
            is_awaited[event as usize] = sleepers.count > 0;
        }
        drop(registry);
        for (event, is_awaited) in self.events.iter().zip(is_awaited) {
            if is_awaited {
                event.notify_all();
            }
        }
    }

    pub(crate) fn attach(&self, name: Box<str>, state: T) -> Member<T> {
        let state = Arc::new(State(UnsafeCell::new(state)));
        let mut registry = self.lock();
        let remote = Remote::new(ThreadId::new(registry.next_id), name);
        registry.next_id = registry.next_id.saturating_add(1);
        if let Some(Turn { scope: Scope::All, .. }) = registry.turn {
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
        let Some(turn) = registry.turn.as_ref().filter(|turn| turn.set.contains(&id.get().get()))
        else {
            return;
        };
        let number = turn.number;
        if registry.is_callers_turn() {
            registry.orphans.push(member.state.clone());
        } else {
            let over = |now: &Registry<T>| now.turn.as_ref().is_none_or(|t| t.number != number);
            drop(self.wait(registry, Event::RequestEnd, Some(id), Deadline::NEVER, over));
        }
    }

    /// Returns those of `threads` that do not yet yield to `request`, which the caller has just
    /// posted.
    pub(crate) fn late<'a>(
        &self,
        threads: impl IntoIterator<Item = &'a Remote>,
        request: Requests,
    ) -> Vec<Remote> {
        self.barrier.heavy();
        threads.into_iter().filter(|thread| !thread.record().yields_to(request)).cloned().collect()
    }

    /// Waits until the [late](Self::late) threads yield to `request`.
    pub(crate) fn gather(
        &self,
        late: &[Remote],
        request: Requests,
        deadline: Deadline,
    ) -> Result<StopReport, Error> {
        let start = Instant::now();
        if let Some(kick) = &self.kick {
            late.iter().for_each(kick);
        }
        let mut slowest = None;
        let mut stragglers = Vec::new();
        for (at, thread) in late.iter().enumerate() {
            // The first has only just been asked, and a look would take its cache line from it.
            if at > 0 && thread.record().yields_to(request) {
                continue;
            }
            slowest = Some(thread.id());
            if !thread.record().wait_for_yield(request, deadline) {
                stragglers.push(thread.clone());
            }
        }
        if !stragglers.is_empty() {
            return Err(Error::Timeout { stragglers });
        }
        Ok(StopReport { time_to_safepoint: start.elapsed(), slowest })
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
