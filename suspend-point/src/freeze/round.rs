//! A freezer's side of a freeze, of one thread or of many, on any OS.
//!
//! A *round* takes the process's one turn, claims each thread so that it cannot exit, asks them all,
//! and only then waits. How a thread is asked, and answers, is the platform's [`Exchange`].
//!
//! The atomics, the clock and the OS all come from `sys`, so that the loom models can compile this
//! file over stand-ins.

use std::borrow::BorrowMut;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use super::FreezeError;
use super::sys::{self, AtomicU32, AtomicUsize, Deadline, Exchange, Gap, Mailbox};
use super::sys::{Registers, Signal, Sleepers, Thread};

/// A round has claimed the thread.
const CLAIMED: u32 = 1;
/// The thread is exiting.
const GONE: u32 = 2;

/// How often to ask the OS why a thread does not answer.
const INQUIRY: Duration = Duration::from_millis(5);

/// With more threads than cores, one that thawed at once would keep its core for a whole time slice
/// from those that have yet to answer. So it stays frozen while answers come at least this often.
const LULL: Duration = Duration::from_micros(100);

/// The longest that it does so.
const LINGER: Duration = Duration::from_millis(1);

/// What all freezers share. Every field starts at zero.
#[derive(Default)]
pub(super) struct Freezers {
    /// The id of the process while a round runs. So in a forked child, the parent's turn is over.
    pub(super) turn: AtomicU32,
    /// The thread that has the turn.
    pub(super) holder: AtomicUsize,
    /// Somebody is waiting for the turn. It is only a hint.
    pub(super) is_awaited: AtomicU32,
    pub(super) exchange: Exchange,
}

/// A thread that has registered, once or more.
pub(super) struct Entry {
    pub(super) thread: Thread,
    pub(super) mailbox: Mailbox,
    flags: AtomicU32,
    /// How often it has registered. It orders nothing, so it is not the models' atomic.
    passes: AtomicU64,
}

/// One registration of a thread.
pub(super) struct Pass {
    pub(super) entry: Arc<Entry>,
    pub(super) signal: Signal,
    is_revoked: AtomicU32,
    /// Among the thread's passes, from one.
    number: u64,
}

impl Entry {
    pub(super) fn new(thread: Thread) -> Self {
        Self {
            thread,
            mailbox: Mailbox::new(),
            flags: AtomicU32::new(0),
            passes: AtomicU64::new(0),
        }
    }

    /// Forgets a freeze that the parent of this process had begun.
    #[cfg(unix)]
    pub(super) fn reset(&self) {
        self.mailbox.reset();
        self.flags.store(0, Relaxed);
    }
}

impl Pass {
    pub(super) fn new(entry: Arc<Entry>, signal: Signal) -> Self {
        let number = entry.passes.fetch_add(1, Relaxed) + 1;
        Self { entry, signal, is_revoked: AtomicU32::new(0), number }
    }

    pub(super) fn check(&self) -> Result<(), FreezeError> {
        if self.entry.flags.load(Relaxed) & GONE != 0 || !self.entry.thread.is_in(sys::process()) {
            return Err(FreezeError::Exited);
        }
        match (self.has_lapsed(), self.number == self.entry.passes.load(Relaxed)) {
            (false, _) => Ok(()),
            (true, true) => Err(FreezeError::Unregistered),
            (true, false) => Err(FreezeError::Exited),
        }
    }

    pub(super) fn has_lapsed(&self) -> bool {
        self.is_revoked.load(Relaxed) != 0 || self.entry.flags.load(Relaxed) & GONE != 0
    }
}

impl Freezers {
    /// Refuses later freezes by this pass, and waits out one that has begun.
    pub(super) fn revoke(&self, pass: &Pass) {
        pass.is_revoked.store(1, Relaxed);
        self.wait_for_claim(&pass.entry, 0);
    }

    /// Refuses all later freezes of the calling thread, and waits out one that has begun. The
    /// thread may then exit.
    pub(super) fn retire(&self, entry: &Entry) {
        self.wait_for_claim(entry, GONE);
    }

    fn wait_for_claim(&self, entry: &Entry, flag: u32) {
        // Release pairs with a later `Member::claim`. Each Acquire pairs with `Member::finish`.
        let mut flags = entry.flags.fetch_or(flag, AcqRel);
        while flags & CLAIMED != 0 && entry.thread.must_outlast_claim() {
            // The round may be asleep, waiting for an answer that this thread can no longer give.
            self.exchange.ring();
            sys::nap();
            flags = entry.flags.load(Acquire);
        }
    }

    #[inline]
    pub(super) fn is_callers_turn(&self) -> bool {
        let holder = self.holder.load(Relaxed);
        holder != 0 && holder == sys::current_thread() && self.turn.load(Relaxed) == sys::process()
    }

    /// Runs `f` in a turn, unless a round has one.
    #[cfg(target_os = "linux")]
    pub(super) fn if_idle(&self, f: impl FnOnce()) {
        if let Some(_turn) = self.take_turn(sys::process(), &Deadline::after(Duration::ZERO)) {
            f();
        }
    }

    fn take_turn(&self, process: u32, deadline: &Deadline) -> Option<Turn<'_>> {
        // Otherwise a freezer that leaves no gaps would have the turn whenever the waiter looks.
        if self.is_awaited.swap(0, Relaxed) != 0 && !deadline.has_passed() {
            sys::nap();
            sys::nap();
        }
        // Acquire pairs with the drop of the last turn.
        while self.turn.swap(process, Acquire) == process {
            if deadline.has_passed() {
                return None;
            }
            self.is_awaited.store(1, Relaxed);
            sys::nap();
        }
        self.holder.store(sys::current_thread(), Relaxed);
        Some(Turn(self))
    }
}

struct Turn<'a>(&'a Freezers);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.holder.store(0, Relaxed);
        // Release pairs with `take_turn`.
        self.0.turn.swap(0, Release);
    }
}

/// A thread, and how far a round has got with it.
pub(super) struct Member {
    pass: Arc<Pass>,
    signal: Signal,
    stage: Stage,
}

/// The round has a claim on the thread from `Claimed` to `Visited`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Idle,
    Claimed,
    Asked,
    Frozen,
    Visited,
    Failed(FreezeError),
}

impl Member {
    pub(super) fn new(pass: Arc<Pass>) -> Self {
        Self::with_signal(pass.signal, pass)
    }

    pub(super) fn with_signal(signal: Signal, pass: Arc<Pass>) -> Self {
        Self { pass, signal, stage: Stage::Idle }
    }

    pub(super) fn entry(&self) -> &Entry {
        &self.pass.entry
    }

    /// The registers of the frozen thread, or why it is not frozen.
    pub(super) fn registers(&self) -> Result<Registers, FreezeError> {
        match self.stage {
            // SAFETY: the thread has answered, and is not thawed.
            Stage::Frozen => Ok(unsafe { self.entry().mailbox.registers() }),
            Stage::Failed(error) => Err(error),
            _ => Err(FreezeError::Timeout),
        }
    }

    /// The stage that the round starts at, which needs no turn to tell.
    fn first_stage(&self, process: u32) -> Stage {
        // This comes first because a new thread may reuse the identity of one that has gone.
        if self.pass.has_lapsed() || !self.entry().thread.is_in(process) {
            Stage::Failed(FreezeError::Exited)
        } else if self.entry().thread.is_current() {
            Stage::Failed(FreezeError::OwnThread)
        } else {
            Stage::Idle
        }
    }

    fn claim(&mut self) {
        // Acquire pairs with `wait_for_claim`: it sees the claim, or we see the pass revoked.
        self.stage = match self.entry().flags.compare_exchange(0, CLAIMED, Acquire, Relaxed) {
            Ok(_) => Stage::Claimed,
            Err(CLAIMED) => Stage::Failed(FreezeError::Duplicate),
            Err(_) => Stage::Failed(FreezeError::Exited),
        };
    }

    /// Thaws the thread, or takes back the request, and ends the claim.
    fn finish(&mut self, stage: Stage, exchange: &Exchange, sleepers: &mut Sleepers) {
        let Entry { thread, mailbox, flags, .. } = &*self.pass.entry;
        match std::mem::replace(&mut self.stage, stage) {
            Stage::Idle | Stage::Failed(_) => return,
            Stage::Claimed => {}
            Stage::Asked | Stage::Frozen | Stage::Visited => {
                exchange.release(thread, mailbox, sleepers)
            }
        }
        // Release pairs with `wait_for_claim`.
        flags.fetch_and(!CLAIMED, Release);
    }
}

/// Dropping it thaws every thread, and then passes on the turn.
pub(super) struct Round<'a, M: BorrowMut<[Member]>> {
    freezers: &'a Freezers,
    members: M,
    /// Threads that are thawed, and may need waking.
    sleepers: Sleepers,
    turn: Option<Turn<'a>>,
}

impl<'a, M: BorrowMut<[Member]>> Round<'a, M> {
    pub(super) fn new(freezers: &'a Freezers, members: M) -> Self {
        Self { freezers, members, sleepers: Sleepers::default(), turn: None }
    }

    pub(super) fn members(&self) -> &[Member] {
        self.members.borrow()
    }

    /// Leaves each member frozen or failed.
    pub(super) fn freeze_all(&mut self, deadline: &Deadline) {
        self.run(deadline, None);
    }

    /// Visits each member once: while it is frozen, or, if it fails, after all the others.
    pub(super) fn freeze_each(
        mut self,
        deadline: &Deadline,
        mut visit: impl FnMut(usize, &Member),
    ) {
        self.run(deadline, Some(&mut visit));
        let failed = |(_, member): &(_, &Member)| member.stage != Stage::Idle;
        self.members().iter().enumerate().filter(failed).for_each(|(index, it)| visit(index, it));
    }

    fn run(&mut self, deadline: &Deadline, mut visit: Option<Visit<'_>>) {
        let mut awaited = self.claim(deadline);
        if awaited == 0 {
            return;
        }
        let exchange = &self.freezers.exchange;
        exchange.begin(awaited);
        let (mut inquiry, mut is_last) = (Deadline::after(INQUIRY).started(), false);
        // While visited threads are kept frozen: the ends of the lull and of the lingering.
        let mut kept_until: Option<[Deadline; 2]> = None;
        loop {
            exchange.listen();
            let all_are_asked = is_last || self.ask();
            let inquires = is_last || inquiry.has_passed();
            if inquires {
                inquiry = Deadline::after(INQUIRY).started();
            }
            let still_awaited = self.collect(inquires, is_last, &mut visit);
            if still_awaited < awaited && visit.is_some() {
                let linger =
                    kept_until.map_or_else(|| Deadline::after(LINGER).started(), |[_, it]| it);
                kept_until = Some([Deadline::after(LULL).started(), linger]);
            }
            awaited = still_awaited;
            if kept_until
                .as_ref()
                .is_some_and(|ends| awaited == 0 || ends.iter().any(|it| it.has_passed()))
            {
                kept_until = None;
                self.thaw_visited();
            }
            exchange.wake(&mut self.sleepers);
            if awaited == 0 {
                return;
            }
            let pause = match kept_until {
                _ if !all_are_asked => Gap::LENGTH,
                Some(_) => LULL,
                None => INQUIRY,
            };
            exchange.wait(deadline.remaining().map_or(pause, |left| left.min(pause)));
            is_last = deadline.has_passed();
        }
    }

    /// Takes the turn, and returns how many threads it has claimed.
    fn claim(&mut self, deadline: &Deadline) -> usize {
        let (members, process) = (self.members.borrow_mut(), sys::process());
        members.iter_mut().for_each(|member| member.stage = member.first_stage(process));
        if members.iter().any(|member| member.stage == Stage::Idle) {
            self.turn = self.freezers.take_turn(process, deadline);
        }
        for member in members.iter_mut().filter(|member| member.stage == Stage::Idle) {
            match self.turn {
                Some(_) => member.claim(),
                None => member.stage = Stage::Failed(FreezeError::Timeout),
            }
        }
        members.iter().filter(|member| member.stage == Stage::Claimed).count()
    }

    /// Asks each thread that has had time to run since its last thaw, and says if that is all.
    fn ask(&mut self) -> bool {
        let (exchange, mut checked, mut all) = (&self.freezers.exchange, None, true);
        for member in self.members.borrow_mut().iter_mut().filter(|it| it.stage == Stage::Claimed) {
            let (Entry { thread, mailbox, .. }, signal) = (&*member.pass.entry, member.signal);
            if member.pass.has_lapsed() || !mailbox.is_ready() {
                all = false;
                continue;
            }
            let is_ours = match checked {
                Some((last, outcome)) if last == signal => outcome,
                _ => checked.insert((signal, signal.check())).1,
            };
            // SAFETY: we have the turn and a claim, and the mailbox is ready.
            match is_ours.and_then(|()| unsafe { exchange.ask(thread, mailbox, signal) }) {
                Ok(()) => member.stage = Stage::Asked,
                Err(error) => member.finish(Stage::Failed(error), exchange, &mut self.sleepers),
            }
        }
        all
    }

    /// Takes the answers that have come, gives up on those that cannot, and counts the rest.
    fn collect(&mut self, inquires: bool, is_last: bool, visit: &mut Option<Visit<'_>>) -> usize {
        let (exchange, mut awaited) = (&self.freezers.exchange, 0);
        for (index, member) in self.members.borrow_mut().iter_mut().enumerate() {
            let (Entry { thread, mailbox, .. }, signal) = (&*member.pass.entry, member.signal);
            let answer = match member.stage {
                Stage::Claimed => None,
                // SAFETY: we have the turn, and have asked.
                Stage::Asked => match unsafe { exchange.answer(thread, mailbox) } {
                    // The handler blocks every signal too, so it must not have come meanwhile.
                    None if inquires && thread.is_deaf_to(signal) => {
                        // SAFETY: as above.
                        let late = unsafe { exchange.answer(thread, mailbox) };
                        late.or(Some(Err(FreezeError::SignalBlocked)))
                    }
                    answer => answer,
                },
                _ => continue,
            };
            let outcome = match answer {
                // After the answer, since on Windows a thread that exits waits for no claim.
                _ if member.pass.has_lapsed() => Err(FreezeError::Exited),
                Some(outcome) => outcome,
                None if is_last => Err(FreezeError::Timeout),
                None => {
                    awaited += 1;
                    continue;
                }
            };
            if let Err(error) = outcome {
                member.finish(Stage::Failed(error), exchange, &mut self.sleepers);
                continue;
            }
            member.stage = Stage::Frozen;
            if let Some(visit) = visit {
                visit(index, member);
                match exchange.is_crowded() {
                    true => member.stage = Stage::Visited,
                    false => member.finish(Stage::Idle, exchange, &mut self.sleepers),
                }
            }
        }
        awaited
    }

    fn thaw_visited(&mut self) {
        for member in self.members.borrow_mut().iter_mut().filter(|it| it.stage == Stage::Visited) {
            member.finish(Stage::Idle, &self.freezers.exchange, &mut self.sleepers);
        }
    }
}

type Visit<'a> = &'a mut dyn FnMut(usize, &Member);

impl<M: BorrowMut<[Member]>> Drop for Round<'_, M> {
    fn drop(&mut self) {
        let exchange = &self.freezers.exchange;
        for member in self.members.borrow_mut() {
            member.finish(Stage::Idle, exchange, &mut self.sleepers);
        }
        exchange.wake(&mut self.sleepers);
    }
}
