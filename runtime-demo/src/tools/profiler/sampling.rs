//! Gives the sampler the runtime's threads and the walker, and books what it loses.

use std::sync::{Arc, mpsc};
use std::thread::Thread;

use epoch_queue::Producer;
use epoch_queue::sampler::{Sampler, Schedule, Subject};

use super::ledger::{Cause, Ledger, Owner};
use super::ration::Ration;
use super::walker::{Miss, Order, Walker};
use super::{Finish, Mode, Options};
use crate::engine::Machine;
use crate::runtime::Vm;
use crate::runtime::threads::{Context, FiberKind, ThreadState};

/// What the walker knows of one OS thread.
struct Account {
    context: Arc<Context>,
    /// Whose work it is doing, and whether that is a guest's.
    owner: Owner,
    is_guest: bool,
    last_guest: Option<Owner>,
    /// The weight of walks that missed, which the next makes up for, and why the last did.
    missed: u64,
    cause: Cause,
}

/// The runtime's threads. Each new one starts its own clock, so that a short life is seen whole.
pub struct Arrivals {
    vm: Arc<Vm>,
    subjects: mpsc::Receiver<Subject<Account, ThreadState>>,
}

impl Arrivals {
    pub fn new(vm: &Arc<Vm>, schedule: Schedule) -> Self {
        let ((send, subjects), world) = (mpsc::channel(), vm.world.clone());
        let arrive = move |context: &Arc<Context>| {
            let Some((target, _)) = context.freeze_target() else { return };
            let account = Account {
                context: Arc::clone(context),
                owner: Owner::ANY,
                is_guest: false,
                last_guest: None,
                missed: 0,
                cause: |lost| &mut lost.new_code,
            };
            let mut subject = Subject::attached(account, target.clone(), &world, context.remote());
            schedule.start(&mut subject);
            let _ = send.send(subject);
        };
        let mut hook = vm.on_thread_start.lock();
        vm.threads.contexts().iter().for_each(&arrive);
        *hook = Some(Box::new(arrive));
        Self { vm: Arc::clone(vm), subjects }
    }
}

impl Drop for Arrivals {
    fn drop(&mut self) {
        *self.vm.on_thread_start.lock() = None;
    }
}

pub struct Sampling<'a> {
    vm: &'a Vm,
    options: Options,
    /// Whether every sample counts, as by processor time: a thread uses some on its way into a wait.
    counts_waiting: bool,
    walker: Walker<'a>,
    recorder: Thread,
    ledger: Ledger,
    unmounted: Unmounted,
}

/// What each virtual thread that has no carrier is owed, in wall mode.
struct Unmounted {
    producer: Producer<u32>,
    owed: u64,
    ration: Ration,
}

impl<'a> Sampling<'a> {
    pub fn new(
        machine: &'a Machine,
        producer: Producer<u32>,
        recorder: Thread,
        options: Options,
        counts_waiting: bool,
    ) -> Self {
        let (walker, ledger) = (Walker::new(machine, options), Ledger::new(options.by_thread));
        let unmounted = Unmounted { producer, owed: 0, ration: Ration::new() };
        Self { vm: &machine.vm, options, counts_waiting, walker, recorder, ledger, unmounted }
    }

    /// Ticks until `finish` is set.
    pub fn run(
        mut self,
        mut sampler: Sampler<u32>,
        schedule: Schedule,
        arrivals: &Arrivals,
        finish: &Finish,
    ) -> Ledger {
        let (mut subjects, is_wall) = (Vec::new(), self.options.mode == Mode::Wall);
        while !finish.is_set() {
            subjects.extend(arrivals.subjects.try_iter());
            for Subject { data: account, .. } in &mut subjects {
                account.owner = self.ledger.owner_of(&account.context);
                account.is_guest = account.context.fiber().is_some();
                account.last_guest =
                    account.is_guest.then_some(account.owner).or(account.last_guest);
            }
            self.walker.prepare();
            std::thread::sleep(self.options.hesitation);
            // SAFETY: each account has its own thread's context. Once prepared, the walker neither
            // allocates, locks nor panics, and it reads no frames of a thread that is asleep.
            let round = unsafe {
                sampler.tick(schedule, &mut subjects, |it, weight, thread, batch| {
                    // The runtime's own threads, and idle carriers, count only while they work.
                    let counts_waiting = self.counts_waiting || (is_wall && it.is_guest);
                    let owed = weight + std::mem::take(&mut it.missed);
                    let weight = owed.try_into().unwrap_or(u32::MAX);
                    let order = Order { owner: it.owner, weight, counts_waiting };
                    let Err(miss) = self.walker.sample(&it.context, thread, order, batch) else {
                        return;
                    };
                    batch.abandon();
                    it.cause = match miss {
                        Miss::NotRunning => return,
                        Miss::NewCode => |lost| &mut lost.new_code,
                        Miss::Asleep if it.context.remote().is_parked() => {
                            |lost| &mut lost.world_stopped
                        }
                        Miss::Asleep => |lost| &mut lost.thread_slow,
                    };
                    it.missed = owed;
                })
            };
            if round.crossed_high_water {
                self.recorder.unpark();
            }
            subjects.iter().filter(|it| it.has_exited()).for_each(|it| self.close(it));
            subjects.retain(|it| !it.has_exited());
            if is_wall {
                self.sample_unmounted(round.periods);
            }
            self.ledger.learn_names(self.vm);
        }
        subjects.iter().for_each(|it| self.close(it));
        self.ledger
    }

    fn close(&mut self, subject: &Subject<Account, ThreadState>) {
        let (account, tally) = (&subject.data, subject.tally());
        let mut charge = |count, cause: Cause| {
            self.ledger.charge(account.last_guest.unwrap_or(account.owner), count, cause);
        };
        charge(account.missed, account.cause);
        charge(tally.not_frozen, |lost| &mut lost.thread_slow);
        charge(tally.late, |lost| &mut lost.sampler_late);
        charge(tally.no_room, |lost| &mut lost.queue_full);
        if account.last_guest.is_some() {
            charge(tally.world_busy, |lost| &mut lost.world_stopped);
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
