//! What guest threads and the debugger tell each other.
//!
//! A thread that has something to report takes a *seat*: it holds itself, leaves the hold here, and
//! polls. So it is parked just as a thread that the suspension caught at a poll is, and can be sent
//! an evaluation in the same way. One more thread, the *clerk*, has a seat for good: it evaluates
//! expressions that make no call, so those depend on no guest thread and no lock.
//!
//! The mutex here is never held across a safepoint.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use backpatch_lock::{Condvar, Mutex, MutexGuard};
use rustc_hash::{FxHashMap, FxHashSet};
use suspend_point::{Hold, RcuCell, ThreadId};

use super::triggers::{Test, Triggers};
use super::value::Ending;
use super::{BreakpointId, Event, Log, Options, Reason};
use crate::bytecode::ClassId;
use crate::engine::{Machine, Resume, Runner};
use crate::runtime::threads::{Activity, FiberId, VmThread};

pub const CLERK: FiberId = FiberId::TOOL;

pub struct Lobby {
    state: Mutex<State>,
    /// Signalled on every change that the debugger may be waiting for.
    pub changed: Condvar,
    /// Present once it is open.
    triggers: OnceLock<RcuCell<Triggers>>,
    wake: Option<Arc<dyn Fn() + Send + Sync>>,
    pub log: Option<Log>,
    // These spare running threads the mutex. What matters of the first two changes only during a
    // suspension, which orders it.
    pub followed: AtomicU32,
    pub breaks_on_caught: AtomicBool,
    /// The greatest id of a thread that has run.
    pub newest: AtomicU32,
}

#[derive(Default)]
pub struct State {
    /// A thread goes on once its seat has been removed.
    pub seats: FxHashMap<FiberId, Arc<Hold>>,
    /// Seated threads that have yet to be reported, oldest first.
    pub arrivals: VecDeque<Arrival>,
    pub events: VecDeque<Event>,
    /// The threads that are running calls for a breakpoint's condition or message.
    pub tests: FxHashMap<FiberId, Test>,
    /// The threads that are reporting an exit.
    pub exiting: FxHashSet<FiberId>,
    pub followed: Option<Followed>,
    pub breaks_on_uncaught: bool,
    /// With [`Lobby::breaks_on_caught`], the class of the exceptions that count. `None` is all.
    pub caught: Option<ClassId>,
    pub evaluation_timeout: Duration,
    pub is_over: bool,
    pub has_main: bool,
}

pub struct Arrival {
    pub thread: FiberId,
    pub step_ended: bool,
    /// Each with why its condition failed, if it did.
    pub hits: Vec<(BreakpointId, Option<String>)>,
    pub exception: Option<Reason>,
    pub ending: Option<Ending>,
}

/// The one thread that is taking a step, or is running while the others stay suspended.
pub struct Followed {
    pub thread: FiberId,
    pub pace: Pace,
    /// What it does on coming out of its poll.
    pub order: Option<Order>,
    /// How the frame that it has stepped out of ended.
    pub ending: Option<Ending>,
    pub has_waited: bool,
    /// Whether it may have become stuck since the debugger last looked.
    pub needs_look: bool,
    pub has_ended: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Every thread runs, but the others' arrivals are not reported before this time.
    Ahead(Instant),
    /// Only it runs, for the user.
    Alone,
    /// Only it runs, while the debugger waits for it to sit down, wait or end.
    Moving,
}

pub enum Order {
    Sit,
    Cut(Resume),
}

impl Arrival {
    pub fn of(thread: FiberId) -> Self {
        Self { thread, step_ended: false, hits: Vec::new(), exception: None, ending: None }
    }
}

impl Followed {
    pub fn new(thread: FiberId, pace: Pace, order: Option<Order>) -> Self {
        let (has_waited, needs_look, has_ended) = Default::default();
        Self { thread, pace, order, ending: None, has_waited, needs_look, has_ended }
    }
}

impl State {
    pub fn following(&mut self, thread: FiberId) -> Option<&mut Followed> {
        self.followed.as_mut().filter(|followed| followed.thread == thread)
    }

    /// Makes the mounted thread park at its next safepoint, and stay there.
    pub fn reserve_seat(&mut self, me: &VmThread) {
        let thread = me.thread();
        let hold = thread.request().handing_over().hold(thread.id());
        let hold = hold.expect("a thread can always hold itself");
        self.seats.extend((!self.is_over).then(|| (me.fiber().id, Arc::new(hold))));
    }
}

impl Lobby {
    pub fn new(options: &Options) -> Self {
        let evaluation_timeout = options.evaluation_timeout;
        Self {
            state: Mutex::new(State { evaluation_timeout, ..State::default() }),
            changed: Condvar::new(),
            triggers: OnceLock::new(),
            wake: options.wake.clone(),
            log: options.log.clone(),
            followed: AtomicU32::new(0),
            breaks_on_caught: AtomicBool::new(false),
            newest: AtomicU32::new(0),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Threads read these at each breakpoint that they pass, with no lock.
    pub fn triggers(&self) -> &RcuCell<Triggers> {
        self.triggers.get().expect("the lobby is open")
    }

    /// Starts the clerk, whose id this returns, and a thread that waits for the program's end.
    pub fn open(self: &Arc<Self>, machine: &Machine) -> io::Result<ThreadId> {
        self.triggers.get_or_init(|| RcuCell::new(&machine.vm.world, Triggers::default()));
        let (lobby, vm) = (Arc::clone(self), Arc::clone(&machine.vm));
        std::thread::Builder::new().name("exit watch".into()).spawn(move || {
            let status = vm.threads.wait();
            lobby.announce(|state| {
                state.is_over = true;
                state.events.push_back(Event::Exited(status));
                state.seats.clear();
            });
        })?;
        let (lobby, engine) = (Arc::clone(self), Arc::clone(&machine.engine));
        machine.vm.spawn("debugger", move |me| {
            let _running = me.thread().cooperative();
            match me.mount_tool_fiber() {
                Ok(()) => Runner::with(&engine, me, |_| lobby.sit(me, None)),
                Err(_) => me.vm().halt(1),
            }
        })?;
        self.changed.wait_while(&mut self.lock(), |it| it.seats.is_empty() && !it.is_over);
        let clerk = machine.vm.world.threads().first().map(|thread| thread.id());
        clerk.ok_or_else(|| io::ErrorKind::OutOfMemory.into())
    }

    pub fn wait_for_main(&self) {
        self.changed.wait_while(&mut self.lock(), |state| !state.has_main && !state.is_over);
    }

    pub fn announce(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
        self.wake.as_ref().inspect(|wake| wake());
    }

    /// Starts or stops following a thread, during a suspension. Returns what was known of the last.
    pub fn follow(&self, followed: Option<Followed>) -> Option<Followed> {
        self.followed.store(followed.as_ref().map_or(0, |it| it.thread.0), Relaxed);
        std::mem::replace(&mut self.lock().followed, followed)
    }

    /// Parks the calling thread until the debugger lets it go.
    pub fn sit(&self, me: &VmThread, arrival: Option<Arrival>) {
        let id = me.fiber().id;
        self.announce(|state| {
            state.reserve_seat(me);
            state.arrivals.extend(arrival);
            // The followed thread may be waiting for this one.
            state.followed.iter_mut().for_each(|it| it.needs_look |= it.has_waited);
        });
        while self.lock().seats.contains_key(&id) {
            me.doing(Activity::Polling, || me.thread().poll());
        }
    }
}
