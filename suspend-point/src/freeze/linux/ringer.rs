//! The thread's side of an alarm: counting its periods, and showing itself to the listener.
//!
//! Three things are on loan to the handler. An alarm lends its thread a [`Ringer`] for as long as it
//! lives. A listener lends each of its threads the one [`Desk`], which in turn lends them its visitor.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;

use super::loan::Loan;
use super::timers::{Clock, Coarse, Fine};
use super::{Deadline, Registers, VISITOR, current_thread, nap, os, process, spin_until};
use crate::freeze::round::Pass;
use crate::freeze::{FreezeError, Frozen};

/// How much a thread runs before an alarm with no period rings. Less would slow a long system call.
const SOON: Duration = Duration::from_micros(100);

/// The longest that a new thread waits, once, for the listener to learn of it.
const WELCOME: Duration = Duration::from_millis(20);

/// The longest tick of any kernel.
const TICK: Duration = Duration::from_millis(10);

/// Changes when listeners should return.
static BELL: AtomicU32 = AtomicU32::new(0);

pub type Visit<'a> = dyn FnMut(usize, u64, Result<Frozen<'_>, FreezeError>) -> bool + Send + 'a;
pub type Desk<'a> = Loan<RefCell<&'a mut Visit<'a>>>;

/// Where a thread finds its alarm.
pub struct Socket {
    ringer: Loan<Ringer>,
    /// That of the latest fine timer, whose last signal may outlive it.
    file: AtomicI32,
}

/// Only a borrower of the socket uses the cells, and the atomics order nothing.
pub struct Ringer {
    pub pass: Arc<Pass>,
    period: Option<Duration>,
    process: u32,
    coarse: Coarse,
    fine: Option<Fine>,
    desk: Loan<Desk<'static>>,
    /// Its place in the listener's list.
    index: AtomicUsize,
    /// Periods that the listener has not been told of.
    untold: AtomicU64,
    /// Whether it has rung since the last audit. The handler leaves the exact clock alone: a look at
    /// that lets the scheduler take the core between ticks, and the thread would then miss them.
    has_rung: AtomicBool,
    /// The thread's exact clock in nanoseconds, up to which its periods have been counted.
    heard_at: AtomicU64,
    /// The same clock, when the timers were last started and when the thread was last audited. While
    /// it stands still, neither needs doing again.
    started_at: AtomicU64,
    audited_at: AtomicU64,
    /// The listener has counted some, so the ticks since the last signal are not to be.
    was_deaf: AtomicBool,
    is_new: AtomicBool,
    /// The ticks that have been counted, and those that the next period ends at.
    ticks: Cell<(Duration, Duration)>,
    /// Where the fine timer last found the thread.
    last_place: Cell<Registers>,
    random: RefCell<fastrand::Rng>,
}

// SAFETY: the socket lends it to one thread at a time, and nothing else uses the cells.
unsafe impl Sync for Ringer {}

impl Socket {
    pub fn new() -> Self {
        Self { ringer: Loan::new(), file: AtomicI32::new(-1) }
    }

    pub fn reset(&self) {
        self.ringer.reset();
    }

    pub fn is_ringing(&self) -> bool {
        self.ringer.is_in_use()
    }

    /// Has an alarm with no period ring once.
    pub fn ring_soon(&self) {
        self.ringer.try_with(Ringer::ring_soon);
    }

    /// Says whether the signal is an alarm's. `hold` blocks other signals, and gives the registers.
    pub fn handle(&self, info: &libc::siginfo_t, hold: impl FnOnce() -> Registers) -> bool {
        let is_fine = Fine::sender(info) == Some(self.file.load(Relaxed));
        let is_ours = is_fine || Coarse::has_sent(info);
        if is_ours {
            let registers = hold();
            self.ringer.try_with(|ringer| ringer.ring(is_fine, registers));
        }
        is_ours
    }
}

impl Ringer {
    pub fn new(pass: Arc<Pass>, period: Option<Duration>) -> io::Result<Arc<Self>> {
        let (id, signal) = (pass.entry.thread.id(), pass.signal.number());
        let clock = if period.is_some() { Clock::Ticks } else { Clock::Exact };
        let (coarse, mut random) = (Coarse::new(id, clock, signal)?, fastrand::Rng::new());
        // A thread that runs for a tenth of a period then has one chance in ten.
        let mut first = || period.map_or(SOON, |period| period.mul_f64(random.f64()));
        let (fine, first_tick) = (Fine::new(id, first(), signal), first());
        let ticks = unsampled_ticks(id, fine.is_some());
        let ringer = Arc::new(Self {
            pass,
            period,
            process: process(),
            coarse,
            fine,
            desk: Loan::new(),
            index: AtomicUsize::new(0),
            untold: AtomicU64::new(0),
            has_rung: AtomicBool::new(false),
            heard_at: AtomicU64::new(0),
            started_at: AtomicU64::new(0),
            audited_at: AtomicU64::new(0),
            was_deaf: AtomicBool::new(false),
            is_new: AtomicBool::new(true),
            ticks: Cell::new((ticks, ticks + first_tick)),
            last_place: Cell::default(),
            random: RefCell::new(random),
        });
        ringer.heard_at.store(ringer.clock(), Relaxed);
        // SAFETY: `unplug` recalls it. It is `Sync`.
        if !unsafe { ringer.socket().ringer.lend(Arc::as_ptr(&ringer)) } {
            ringer.coarse.delete();
            let message = "the thread has an alarm already: drop that, or the subject that has it";
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, message));
        }
        if let Some(fine) = &ringer.fine {
            ringer.socket().file.store(fine.file(), Relaxed);
        }
        if period.is_some() {
            ringer.coarse.start(true);
            ringer.fine.iter().for_each(Fine::resume);
        }
        Ok(ringer)
    }

    /// Comes before the drop.
    pub fn unplug(&self) {
        if !self.is_inherited() {
            self.socket().ringer.recall();
            self.coarse.delete();
            // A forked child may keep the file open.
            self.fine.iter().for_each(Fine::pause);
        }
    }

    pub fn period(&self) -> Option<Duration> {
        self.period
    }

    /// Whether its timers are those of this process's parent.
    pub fn is_inherited(&self) -> bool {
        self.process != process()
    }

    fn socket(&self) -> &Socket {
        &self.pass.entry.thread.alarm
    }

    fn clock(&self) -> u64 {
        Clock::Exact.read(self.pass.entry.thread.id()).unwrap_or_default().as_nanos() as u64
    }
}

/// The ticks that a fine timer, if there is one, does not see.
fn unsampled_ticks(thread: u64, has_fine: bool) -> Duration {
    let user = has_fine.then(|| Clock::UserTicks.read(thread)).flatten().unwrap_or_default();
    Clock::Ticks.read(thread).unwrap_or_default().saturating_sub(user)
}

/// How much of the untold periods a visit leaves for later ones.
#[derive(Clone, Copy, PartialEq)]
enum Kept {
    Nothing,
    /// A thread that has waited for a core through several periods then gives a stack for each.
    Half,
}

/// The handler's side.
impl Ringer {
    fn ring(&self, is_fine: bool, registers: Registers) {
        // Otherwise a visit that took longer than a period would be followed by the next for ever.
        self.fine.iter().for_each(Fine::pause);
        if self.pass.has_lapsed() {
            return;
        }
        self.has_rung.store(true, Relaxed);
        let Some(period) = self.period else {
            let kept = if is_fine { Kept::Half } else { Kept::Nothing };
            if self.show(0, kept, registers) && self.untold.load(Relaxed) > 0 {
                self.fine.iter().for_each(Fine::resume);
            }
            return;
        };
        let periods = if is_fine { 1 } else { self.count_ticks(period, registers) };
        if periods > 0 {
            self.show(periods, Kept::Nothing, registers);
        }
        if let Some(fine) = &self.fine {
            if is_fine {
                self.last_place.set(registers);
                fine.set_period(self.vary(period));
            }
            fine.resume();
        }
    }

    /// From half a period to one and a half, so that no program keeps in step.
    fn vary(&self, period: Duration) -> Duration {
        period.mul_f64(0.5 + self.random.borrow_mut().f64())
    }

    /// The periods that have ended in ticks since the last call.
    fn count_ticks(&self, period: Duration, registers: Registers) -> u64 {
        let (last, mut end) = self.ticks.get();
        let now = unsampled_ticks(self.pass.entry.thread.id(), self.fine.is_some()).max(last);
        // If the thread has not moved, the tick fell in the kernel's work for the last signal.
        let is_echo = self.last_place.take() == registers;
        if self.was_deaf.swap(false, Relaxed) || is_echo {
            end += now - last;
        }
        let mut periods = 0;
        while end < now {
            (end, periods) = (end + self.vary(period), periods + 1);
        }
        self.ticks.set((now, end));
        periods
    }

    /// Runs the listener's visitor, unless that means a wait. Then it learns of the periods later,
    /// and this returns false.
    fn show(&self, periods: u64, kept: Kept, registers: Registers) -> bool {
        let is_shown = Cell::new(false);
        let attempt = || {
            is_shown.set(is_shown.get() || self.try_to_show(periods, kept, registers));
            is_shown.get()
        };
        if attempt() || (self.period.is_none() && !self.desk_is_lent()) {
            return is_shown.get();
        }
        if self.is_new.swap(false, Relaxed) {
            let end = Deadline::after(WELCOME).started();
            while !attempt() && !end.has_passed() {
                ring_bell();
                nap();
            }
        }
        spin_until(Duration::MAX, attempt);
        if !attempt() {
            // Whoever has the visitor may be waiting for this core.
            std::thread::yield_now();
        }
        if !attempt() {
            self.owe(periods);
        }
        is_shown.get()
    }

    fn desk_is_lent(&self) -> bool {
        self.desk.try_with(|_| ()).is_some()
    }

    fn try_to_show(&self, periods: u64, kept: Kept, registers: Registers) -> bool {
        let visit = |visit: &RefCell<&mut Visit<'_>>| {
            let frozen = Frozen::new(&self.pass.entry.thread, registers, None);
            let untold = self.take_untold();
            let later = if kept == Kept::Half { untold / 2 } else { 0 };
            self.owe(later);
            let periods = periods.saturating_add(untold - later);
            VISITOR.store(current_thread(), Relaxed);
            let goes_on = visit.borrow_mut()(self.index.load(Relaxed), periods, Ok(frozen));
            VISITOR.store(0, Relaxed);
            goes_on
        };
        let goes_on = self.desk.try_with(|desk| desk.try_with(visit)).flatten();
        if goes_on == Some(false) {
            ring_bell();
        }
        goes_on.is_some()
    }
}

/// The listener's side.
impl Ringer {
    fn ring_soon(&self) {
        let has_run = |now| self.started_at.swap(now, Relaxed) != now;
        if self.period.is_none() && has_run(self.clock()) {
            self.coarse.start(false);
            self.fine.iter().for_each(Fine::resume);
        }
    }

    /// # Safety
    ///
    /// [`Self::stop_listening`] must follow before the desk goes. There is one listener.
    pub unsafe fn listen(&self, index: usize, desk: &Desk<'_>) {
        self.index.store(index, Relaxed);
        self.is_new.store(false, Relaxed);
        // SAFETY: the caller's promise. The visitor is `Send`, and its desk lends it to one at a time.
        unsafe { self.desk.lend(std::ptr::from_ref(desk).cast()) };
        // In a forked child, its timers' numbers are those of other timers, or of the parent's.
        if !self.is_inherited() {
            self.ring_soon();
        }
    }

    pub fn owe(&self, periods: u64) {
        self.untold.fetch_add(periods, Relaxed);
    }

    pub fn stop_listening(&self) {
        self.desk.recall();
    }

    pub fn take_untold(&self) -> u64 {
        self.untold.swap(0, Relaxed)
    }

    /// If the thread blocks the signal, the periods that it has run for since this was last known.
    pub fn take_unheard(&self) -> Option<u64> {
        let now = self.clock();
        if self.has_rung.swap(false, Relaxed) {
            self.heard_at.store(now, Relaxed);
        }
        if self.audited_at.swap(now, Relaxed) == now {
            return None;
        }
        let silence = Duration::from_nanos(now.saturating_sub(self.heard_at.load(Relaxed)));
        let usual = 2 * self.period.unwrap_or(SOON);
        let usual = usual + if self.fine.is_some() { Duration::ZERO } else { TICK };
        if silence <= usual || !self.pass.entry.thread.is_deaf_to(self.pass.signal) {
            return None;
        }
        let Some(period) = self.period else {
            self.fine.iter().for_each(Fine::pause);
            return Some(0);
        };
        let periods = (silence.as_nanos() / period.as_nanos()) as u64;
        self.heard_at.fetch_add(periods * period.as_nanos() as u64, Relaxed);
        self.was_deaf.store(true, Relaxed);
        Some(periods)
    }
}

fn ring_bell() {
    BELL.fetch_add(1, Relaxed);
    os::wake(&BELL, u32::MAX);
}

/// Runs `prepare`, and then sleeps until the timeout, or a ring since before that. It may return early.
pub fn wait_for_bell(timeout: Duration, prepare: impl FnOnce()) {
    let (rings, end) = (BELL.load(Relaxed), Deadline::after(timeout).started());
    prepare();
    os::sleep(&BELL, rings, u32::MAX, end.remaining());
}
