//! Samples the waits for monitors.
//!
//! A wait earns a sample for each period that it lasts. The sample is the waiter's stack, then the
//! monitor, and then the holder's frames from the one that took it. Those are of one moment, since
//! they are read in a stop. There is a stop only while some thread waits.

use std::thread::Thread;
use std::time::Duration;

use epoch_queue::Producer;
use epoch_queue::sampler::{Sampler, Schedule, Subject};
use rustc_hash::FxHashMap;
use suspend_point::Stopped;

use super::ledger::Ledger;
use super::ration::Ration;
use super::sample::Frame;
use super::walker::{Order, Walker};
use super::{Finish, Options};
use crate::bytecode::{MethodId, Pc};
use crate::engine::Machine;
use crate::runtime::heap::{Object, View};
use crate::runtime::threads::{Contest, Fiber, Monitors, ThreadState};
use crate::runtime::{Stack, Vm};
use crate::tools::threads::Surveyor;

/// The longest that the program is kept waiting for a thread that is slow to stop.
const PATIENCE: Duration = Duration::from_millis(20);

pub struct Waits<'a> {
    vm: &'a Vm,
    options: Options,
    walker: Walker<'a>,
    producer: Producer<u32>,
    recorder: Thread,
    ledger: Ledger,
}

impl<'a> Waits<'a> {
    pub fn new(
        machine: &'a Machine,
        producer: Producer<u32>,
        recorder: Thread,
        options: Options,
    ) -> Self {
        let (walker, ledger) = (Walker::new(machine, options), Ledger::new(options.by_thread));
        Self { vm: &machine.vm, options, walker, producer, recorder, ledger }
    }

    /// Ticks until `finish` is set. If stops are slow, there are fewer, of a greater weight.
    pub fn run(mut self, mut timer: Sampler<u32>, schedule: Schedule, finish: &Finish) -> Ledger {
        let (mut ration, mut owed) = (Ration::new(), 0);
        while !finish.is_set() {
            // SAFETY: there is no thread to walk.
            owed += unsafe { timer.tick(schedule, &mut [] as &mut [Subject<()>], |_, _, _, _| ()) }
                .periods;
            ration.spend(|| self.look(std::mem::take(&mut owed).try_into().unwrap_or(u32::MAX)));
            self.ledger.learn_names(self.vm);
        }
        self.ledger
    }

    fn look(&mut self, weight: u32) {
        let (vm, waiters) = (self.vm, self.vm.monitors.entering());
        if weight == 0 || waiters.is_empty() {
            return;
        }
        let record = |view: View, stopped: &Stopped<_>| self.record(view, stopped, weight);
        if vm.inspect_within("profiler", PATIENCE, record).is_none() {
            for id in waiters {
                let owner = self.ledger.guest(id);
                self.ledger.charge(owner, weight.into(), |lost| &mut lost.thread_slow);
            }
        }
    }

    fn record(&mut self, view: View, stopped: &Stopped<ThreadState>, weight: u32) {
        let (vm, surveyor) = (self.vm, Surveyor::new(view));
        let mounted = |state| Some((ThreadState::context(state).fiber()?.id, state));
        let carriers: FxHashMap<_, _> = stopped.iter().filter_map(|it| mounted(it.1)).collect();
        let with_stack = |fiber: &Fiber, f: &mut dyn FnMut(Stack)| match carriers.get(&fiber.id) {
            Some(carrier) => f(carrier.stack(vm)),
            None => fiber.with_saved_stack(vm, f),
        };
        for Contest { object, entering, last_holder } in view.contests() {
            let (holder, mut held) = (Monitors::holder(object), Vec::new());
            if let Some(fiber) = holder.or(last_holder).and_then(|id| vm.threads.fiber(id)) {
                with_stack(&fiber, &mut |stack| held = frames_holding(object, stack));
            }
            // An address would make a new frame of it at each collection.
            let name = surveyor.name(object).unwrap_or(object.class().declared.name.clone());
            let state = if holder.is_some() { "held" } else { "just released" };
            let monitor = Frame::Monitor(self.ledger.monitor(format!("[{name}, {state}]")));
            for fiber in entering {
                let order =
                    Order { owner: self.ledger.guest(fiber.id), weight, counts_waiting: true };
                with_stack(&fiber, &mut |stack| self.push(&held, monitor, stack, order));
            }
        }
    }

    fn push(&mut self, held: &[(MethodId, Pc)], monitor: Frame, stack: Stack, order: Order) {
        // If that is refused, the batch may fit all the same.
        let _ = self.producer.reserve(Walker::slots(self.options));
        match self.producer.batch(|it| self.walker.sample_wait(held, monitor, stack, order, it)) {
            Ok(pushed) if pushed.crossed_high_water() => self.recorder.unpark(),
            Ok(_) => {}
            Err(_) => self.ledger.charge(order.owner, order.weight.into(), |it| &mut it.queue_full),
        }
    }
}

/// The frames that run with the monitor of `object`, innermost first. If none has it, the top one.
fn frames_holding(object: Object, stack: Stack) -> Vec<(MethodId, Pc)> {
    let taker = stack.frames().position(|frame| {
        frame.lock_registers().any(|reg| frame.object(object.view(), reg) == Some(object))
    });
    let frames = stack.frames().take(taker.unwrap_or(0) + 1);
    frames.filter_map(|frame| Some((frame.method.id?, frame.pc))).collect()
}
