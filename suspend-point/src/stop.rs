//! Stops and handshakes. A handshake is a stop whose set is one thread.
//!
//! A requester waits for its turn, posts `STOP`, waits for each thread to yield, and only then
//! fixes its set: until it yields, a thread may hand roots to one that it attaches.
//! Dropping the token undoes as much of that as was done, so a resume, a timeout and a panic all
//! take the same path.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;
use std::{mem, slice};

use crate::error::Error;
use crate::record::Requests;
use crate::registry::{Event, Freed, Member, Registry, Scope, Shared, Turn, position};
use crate::remote::{Remote, ThreadId};
use crate::sync::{Deadline, thread};

/// How long a stop took to begin.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct StopReport {
    /// How long the stop waited for threads to reach a safepoint, which is zero if none was
    /// cooperative. Waiting for an earlier stop to end is not counted.
    pub time_to_safepoint: Duration,
    /// The last thread that the stop had to wait for, if it waited at all.
    pub slowest: Option<ThreadId>,
}

/// Who asks for a turn.
#[derive(Clone, Copy)]
pub(crate) enum Requester {
    /// An attached thread, which does not stop itself.
    Thread(ThreadId),
    Outsider,
    Token,
}

impl Requester {
    fn id(self) -> Option<ThreadId> {
        match self {
            Self::Thread(id) => Some(id),
            Self::Outsider | Self::Token => None,
        }
    }
}

/// A stopped world, as a value that can be shared and sent. Dropping it resumes the world.
///
/// It comes from [`World::stop_owned`](crate::World::stop_owned). Its set of threads is fixed, and
/// in order of id. No method blocks.
#[must_use = "the world resumes when the token is dropped"]
pub struct StopToken<T> {
    shared: Arc<Shared<T>>,
    requester: Requester,
    /// `None` until every thread has yielded.
    members: Option<Arc<Vec<Member<T>>>>,
    report: StopReport,
    is_collection: bool,
}

impl<T> StopToken<T> {
    /// Waits for earlier requesters to finish. The token stops nobody until [`Self::halt`].
    #[track_caller]
    pub(crate) fn take_turn(
        shared: &Arc<Shared<T>>,
        requester: Requester,
        deadline: Deadline,
    ) -> Result<Self, Error> {
        let owner = (!matches!(requester, Requester::Token)).then(|| thread::current().id());
        let mut registry = shared.lock();
        if registry.is_callers_turn() {
            drop(registry);
            panic!("requested a stop or handshake inside one's own stop or handshake");
        }
        let number = registry.next_turn;
        registry.next_turn += 1;
        registry.queue.push_back(number);
        let is_next = |now: &Registry<T>| now.turn.is_none() && now.queue.front() == Some(&number);
        registry = shared.wait(registry, Event::RequestEnd, requester.id(), deadline, is_next);
        if !is_next(&registry) {
            // Nobody can go sooner for our leaving: someone ahead of us has yet to finish.
            registry.queue.retain(|&other| other != number);
            return Err(Error::Busy);
        }
        registry.queue.pop_front();
        registry.turn = Some(Turn { number, owner, scope: Scope::Nobody, set: 0..0 });
        let (shared, report) = (shared.clone(), StopReport::default());
        Ok(Self { shared, requester, members: None, report, is_collection: false })
    }

    /// Stops `target`, or everyone.
    pub(crate) fn halt(
        mut self,
        target: Option<ThreadId>,
        deadline: Deadline,
    ) -> Result<Self, Error> {
        let mut registry = self.shared.lock();
        // Set before anything can fail, so that the drop withdraws whatever is posted.
        registry.own_turn().scope = target.map_or(Scope::All, Scope::One);
        let asked = match target {
            Some(id) => slice::from_ref(registry.find(id)?),
            None => registry.members.as_slice(),
        };
        let exempt = self.requester.id();
        let others = asked.iter().map(|member| &member.remote).filter(|t| Some(t.id()) != exempt);
        for thread in others.clone() {
            thread.record().request(Requests::STOP);
        }
        let late = self.shared.late(others, Requests::STOP);
        if !late.is_empty() {
            drop(registry);
            self.report = self.shared.gather(&late, Requests::STOP, deadline)?;
            registry = self.shared.lock();
        }
        // Whoever attached meanwhile did so with `STOP` posted, so it has never been cooperative.
        let (set, members) = match target {
            Some(id) => {
                (id.get().get()..id.get().get() + 1, Arc::new(vec![registry.find(id)?.clone()]))
            }
            None => (0..registry.next_id.get(), registry.members.clone()),
        };
        registry.own_turn().set = set;
        drop(registry);
        self.members = Some(members);
        Ok(self)
    }

    fn members(&self) -> &[Member<T>] {
        self.members.as_deref().map_or(&[], Vec::as_slice)
    }

    /// How many threads are stopped.
    pub fn len(&self) -> usize {
        self.members().len()
    }

    /// Whether no thread was attached when the stop began.
    pub fn is_empty(&self) -> bool {
        self.members().is_empty()
    }

    /// Each thread, with a pointer to its state.
    ///
    /// A state keeps its address for as long as its thread is attached. The pointer may be
    /// dereferenced until the token is dropped, from any thread, under Rust's usual rules for
    /// aliasing: give each state to one worker, and do not use it across [`Self::stopped`].
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Remote, *mut T)> {
        self.members().iter().map(|member| (&member.remote, member.state.0.get()))
    }

    /// A pointer to one thread's state, as in [`Self::iter`], if the thread is in the set.
    pub fn get(&self, id: ThreadId) -> Option<*mut T> {
        position(self.members(), id).map(|at| self.members()[at].state.0.get())
    }

    /// Safe access to every state, as a stop's closure has it.
    pub fn stopped(&mut self) -> Stopped<'_, T> {
        Stopped { token: self, states: PhantomData }
    }

    /// How long this stop took to begin.
    pub fn report(&self) -> StopReport {
        self.report
    }

    /// Makes this stop count as a collection: its end satisfies every [`Ticket`](crate::Ticket)
    /// taken until then.
    pub fn mark_collection(&mut self) {
        self.is_collection = true;
    }
}

impl<T> Drop for StopToken<T> {
    fn drop(&mut self) {
        let mut registry = self.shared.lock();
        // A thread that is detaching expects to own its state alone once the turn ends. No `T` is
        // dropped here: its handle or `orphans` still has it.
        self.members = None;
        let freed = match registry.turn.take().map(|turn| turn.scope) {
            Some(Scope::All) => Freed::from(Requests::STOP, registry.remotes()),
            Some(Scope::One(id)) => {
                Freed::from(Requests::STOP, registry.find(id).map(|member| &member.remote))
            }
            Some(Scope::Nobody) | None => Freed::from(Requests::STOP, None),
        };
        registry.collections += u64::from(self.is_collection);
        let orphans = mem::take(&mut registry.orphans);
        let events: &[Event] = match self.is_collection {
            true => &[Event::RequestEnd, Event::CollectionEnd],
            false => &[Event::RequestEnd],
        };
        self.shared.publish(registry, events);
        drop(freed);
        drop(orphans);
    }
}

impl<T> fmt::Debug for StopToken<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StopToken")
            .field("len", &self.len())
            .field("report", &self.report)
            .finish_non_exhaustive()
    }
}

/// The threads of a stopped world, and their states.
///
/// The set is fixed, in order of id, and includes an attached requester. No method blocks.
pub struct Stopped<'a, T> {
    token: &'a mut StopToken<T>,
    /// Shared access gives `&T`, so this is `Sync` only if `T` is.
    states: PhantomData<&'a mut T>,
}

impl<T> Stopped<'_, T> {
    /// How many threads are stopped.
    pub fn len(&self) -> usize {
        self.token.len()
    }

    /// Whether no thread was attached when the stop began.
    pub fn is_empty(&self) -> bool {
        self.token.is_empty()
    }

    /// Each thread, with its state.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Remote, &T)> {
        // SAFETY: no thread can reach its state during the stop, and `self` has the token's only
        // borrow. A `&mut T` would need `&mut self`.
        self.token.iter().map(|(thread, state)| (thread, unsafe { &*state }))
    }

    /// Each thread, with its state to change.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = (&Remote, &mut T)> {
        // SAFETY: as in `iter`; `self` is borrowed mutably, and each state comes up once.
        self.token.iter().map(|(thread, state)| (thread, unsafe { &mut *state }))
    }

    /// One thread's state, if the thread is in the set.
    pub fn get_mut(&mut self, id: ThreadId) -> Option<&mut T> {
        // SAFETY: as in `iter_mut`.
        self.token.get(id).map(|state| unsafe { &mut *state })
    }

    /// How long this stop took to begin.
    pub fn report(&self) -> StopReport {
        self.token.report()
    }

    /// Makes this stop count as a collection: its end satisfies every [`Ticket`](crate::Ticket)
    /// taken until then.
    pub fn mark_collection(&mut self) {
        self.token.mark_collection();
    }

    /// The state of a handshake's target.
    pub(crate) fn target(&mut self) -> &mut T {
        self.iter_mut().next().expect("a handshake has a target").1
    }
}

impl<T> fmt::Debug for Stopped<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stopped").field(&self.token).finish()
    }
}

/// Unwraps the result of a stop with no deadline.
pub(crate) fn untimed<R>(result: Result<R, Error>) -> R {
    result.expect("only a deadline can fail a stop")
}
