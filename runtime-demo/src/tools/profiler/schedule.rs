//! Decides which threads to sample at each tick, and what each sample stands for.
//!
//! In CPU mode, a thread earns a sample for each period of processor time that it uses, and is given
//! at most one at each tick. So a thread that waits, for whatever reason, is not signalled, and with
//! more threads than processors the sampler does not queue behind those that have none.
//!
//! In wall mode, every thread earns one for each period that passes, and a sample stands for all
//! that its thread has earned. So a thread that cannot be had just now, for want of a processor or
//! because of a collection, loses nothing unless it ends first.

use std::sync::Arc;
use std::thread::Thread;
use std::time::{Duration, Instant};

use epoch_queue::Producer;
use epoch_queue::sampler::{Loss, Sampler, Subject};
use rustc_hash::FxHashMap;

use super::ledger::{Cause, Ledger, Owner};
use super::timing::{Meter, Ration, Ticks};
use super::walker::{Miss, Order, Walker, is_running};
use super::{Finish, Mode, Options};
use crate::engine::Machine;
use crate::runtime::Vm;
use crate::runtime::threads::{Context, FiberKind, ThreadState};

/// How long a thread has to answer. One that is on a processor takes microseconds.
const PATIENCE: Duration = Duration::from_millis(2);

/// The most samples that a thread may be owed in CPU mode. Later ones would not show where it earned
/// them.
const MOST_OWED: u64 = 8;

pub struct Schedule<'a> {
    vm: &'a Vm,
    options: Options,
    sampler: Sampler<u32>,
    walker: Walker<'a>,
    recorder: Thread,
    ledger: Ledger,
    accounts: Vec<Subject<Account, ThreadState>>,
    /// That of the runtime's list of threads, when each of them last had an account.
    generation: Option<u64>,
    unmounted: Unmounted,
}

/// What one OS thread is owed.
struct Account {
    context: Arc<Context>,
    /// The thread's clock, when it was last read.
    used: Option<Duration>,
    meter: Meter,
    owed: u64,
    /// The sample that this tick is still to take.
    order: Option<Order>,
    miss: Option<Miss>,
    /// Whose work the thread was doing at its last order.
    owner: Owner,
    /// Why its last loss happened.
    cause: Cause,
}

/// What each virtual thread that has no carrier is owed, in wall mode.
struct Unmounted {
    producer: Producer<u32>,
    owed: u64,
    ration: Ration,
}

impl<'a> Schedule<'a> {
    pub fn new(
        machine: &'a Machine,
        [first, second]: [Producer<u32>; 2],
        recorder: Thread,
        options: Options,
    ) -> Self {
        Self {
            vm: &machine.vm,
            options,
            sampler: Sampler::new(first, Walker::slots(options)).timeout(PATIENCE),
            walker: Walker::new(machine, options),
            recorder,
            ledger: Ledger::new(options.by_thread),
            accounts: Vec::new(),
            generation: None,
            unmounted: Unmounted { producer: second, owed: 0, ration: Ration::new() },
        }
    }

    /// Ticks until `finish` is set.
    pub fn run(mut self, finish: &Finish) -> Ledger {
        let (period, mut last) = (self.options.period(), Instant::now());
        let (mut ticks, mut wall) = (Ticks::new(period, last), Meter::new(period));
        while !finish.is_set() {
            let now = Instant::now();
            if now < ticks.next {
                std::thread::park_timeout(ticks.next - now);
                continue;
            }
            ticks.advance(now);
            self.follow_threads();
            let periods = wall.add(now - std::mem::replace(&mut last, now));
            for Subject { data: account, .. } in &mut self.accounts {
                match self.options.mode {
                    Mode::Cpu => account.earn_by_work(&mut self.ledger),
                    Mode::Wall | Mode::Lock => account.earn(periods, &mut self.ledger),
                }
            }
            self.take_round(false);
            self.take_round(true);
            if self.options.mode == Mode::Wall {
                self.sample_unmounted(periods);
            }
            self.ledger.learn_names(self.vm);
        }
        std::mem::take(&mut self.accounts).iter().for_each(|it| self.close(&it.data));
        self.ledger
    }

    fn follow_threads(&mut self) {
        let current = self.vm.threads.generation();
        if self.generation.replace(current) == Some(current) {
            return;
        }
        let by_context = self.accounts.drain(..).map(|it| (Arc::as_ptr(&it.data.context), it));
        let mut known: FxHashMap<_, _> = by_context.collect();
        for context in self.vm.threads.contexts() {
            match known.remove(&Arc::as_ptr(&context)).or_else(|| self.open(context)) {
                Some(account) => self.accounts.push(account),
                None => self.generation = None,
            }
        }
        known.values().for_each(|gone| self.close(&gone.data));
    }

    /// There is none until the thread has started.
    fn open(&self, context: Arc<Context>) -> Option<Subject<Account, ThreadState>> {
        let (target, remote) = (context.freeze_target()?.0.clone(), context.remote().clone());
        let account = Account {
            context,
            used: None,
            meter: Meter::new(self.options.period()),
            // It starts in credit, or threads that live for less than a period would not show.
            owed: (self.options.mode == Mode::Cpu).into(),
            order: None,
            miss: None,
            owner: Owner::ANY,
            cause: |lost| &mut lost.sampler_late,
        };
        Some(match self.options.mode {
            // A thread that waits gets no order, and one that works can be frozen during a stop.
            Mode::Cpu => Subject::unattached(account, target),
            Mode::Wall | Mode::Lock => Subject::attached(account, target, &self.vm.world, &remote),
        })
    }

    fn close(&mut self, account: &Account) {
        if self.options.mode == Mode::Wall {
            self.ledger.charge(account.owner, account.owed, account.cause);
        }
    }

    /// Samples each thread that has an order. One that meets new code keeps it, unless `is_last`.
    fn take_round(&mut self, is_last: bool) {
        let has_order = |it: &&mut Subject<Account, _>| it.data.order.is_some();
        if !self.accounts.iter_mut().any(|it| has_order(&it)) {
            return;
        }
        self.walker.prepare();
        std::thread::sleep(self.options.hesitation);
        // SAFETY: each account has its own thread's context. Once prepared, the walker neither
        // allocates, locks nor panics.
        let round = unsafe {
            self.sampler.round(self.accounts.iter_mut().filter(has_order), |it, thread, batch| {
                let Some(order) = it.order else { return batch.abandon() };
                it.miss = self.walker.sample(&it.context, thread, order, batch).err();
                it.miss.inspect(|_| batch.abandon());
            })
        };
        if round.crossed_high_water {
            self.recorder.unpark();
        }
        for subject in self.accounts.iter_mut().filter(has_order) {
            let (loss, has_exited) = (subject.last_loss(), subject.has_exited());
            let account = &mut subject.data;
            let cause: Cause = match (loss, account.miss.take()) {
                (_, Some(Miss::NewCode)) if !is_last => continue,
                (_, Some(Miss::NewCode)) => |lost| &mut lost.new_code,
                (Some(Loss::NotFrozen(_)), _) => |lost| &mut lost.thread_slow,
                (Some(Loss::WorldBusy), _) => |lost| &mut lost.world_stopped,
                (Some(Loss::NoRoom), _) => |lost| &mut lost.queue_full,
                (_, miss) => {
                    let order = account.order.take().filter(|_| miss.is_none() && !has_exited);
                    account.owed -= order.map_or(0, |it| it.weight.into());
                    continue;
                }
            };
            account.order = None;
            match self.options.mode {
                Mode::Cpu => account.write_off(1, cause, &mut self.ledger),
                Mode::Wall | Mode::Lock => account.cause = cause,
            }
        }
    }

    /// There can be a great many, so they are visited less often, for a greater weight.
    fn sample_unmounted(&mut self, periods: u64) {
        let Unmounted { producer, owed, ration } = &mut self.unmounted;
        *owed += periods;
        let Ok(weight @ 1..) = u32::try_from(*owed) else { return };
        ration.spend(|| {
            *owed = 0;
            let fibers = self.vm.threads.fibers();
            for fiber in fibers.iter().filter(|fiber| fiber.kind == FiberKind::Virtual) {
                // This reads no reference, so it needs no stop.
                fiber.with_saved_stack(self.vm, |stack| {
                    if stack.top().is_none() {
                        return;
                    }
                    let owner = self.ledger.guest(fiber.id);
                    let order = Order { owner, weight, counts_waiting: true };
                    // If that is refused, the batch may fit all the same.
                    let _ = producer.reserve(Walker::slots(self.options));
                    match producer.batch(|batch| self.walker.sample_saved(stack, order, batch)) {
                        Ok(pushed) if pushed.crossed_high_water() => self.recorder.unpark(),
                        Ok(_) => {}
                        Err(_) => self.ledger.charge(owner, weight.into(), |it| &mut it.queue_full),
                    }
                });
            }
        });
    }
}

impl Account {
    /// Orders a sample if the thread is running, and has earned one.
    fn earn_by_work(&mut self, ledger: &mut Ledger) {
        let running = self.context.freeze_target().filter(|_| is_running(self.context.activity()));
        let Some(used) = running.and_then(|(_, clock)| clock.read()) else { return };
        let before = self.used.replace(used);
        self.owed += self.meter.add(used.saturating_sub(before.unwrap_or(used)));
        if before != Some(used) && self.owed > 0 {
            self.place_order(1, false, ledger);
            let overdue = self.owed.saturating_sub(MOST_OWED);
            self.write_off(overdue, |lost| &mut lost.sampler_late, ledger);
        }
    }

    /// The runtime's own threads, and carriers with nothing to run, earn only while they work.
    fn earn(&mut self, periods: u64, ledger: &mut Ledger) {
        let is_guest = self.context.fiber().is_some();
        if !is_guest && !is_running(self.context.activity()) {
            return self.write_off(self.owed, self.cause, ledger);
        }
        self.owed += periods;
        if self.owed > 0 {
            self.place_order(self.owed.try_into().unwrap_or(u32::MAX), is_guest, ledger);
        }
    }

    fn place_order(&mut self, weight: u32, counts_waiting: bool, ledger: &mut Ledger) {
        self.owner = ledger.owner_of(&self.context);
        self.order = Some(Order { owner: self.owner, weight, counts_waiting });
    }

    fn write_off(&mut self, count: u64, cause: Cause, ledger: &mut Ledger) {
        self.owed -= count;
        ledger.charge(self.owner, count, cause);
    }
}
