//! Runs virtual threads on a few carriers. As in Java, they are not preempted.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Instant;

use backpatch_lock::{Condvar, Mutex};

use super::fiber::Parking;
use super::{Fiber, FiberId, Signal, VmThread};
use crate::runtime::{Vm, Wait};

#[derive(Default)]
pub(super) struct Scheduler {
    queues: Mutex<Queues>,
    /// Signalled when there is work, or an earlier alarm.
    changed: Condvar,
    carriers: Mutex<usize>,
}

#[derive(Default)]
struct Queues {
    runnable: VecDeque<Arc<Fiber>>,
    sleeping: BTreeMap<(Instant, FiberId), Arc<Fiber>>,
}

/// What a carrier should do.
enum Work {
    Run(Arc<Fiber>),
    Wake(Arc<Fiber>),
}

impl Queues {
    fn next(&mut self) -> Option<Work> {
        match self.sleeping.first_entry() {
            Some(alarm) if alarm.key().0 <= Instant::now() => Some(Work::Wake(alarm.remove())),
            _ => self.runnable.pop_front().map(Work::Run),
        }
    }
}

impl Scheduler {
    fn schedule(&self, fiber: &Arc<Fiber>) {
        self.queues.lock().runnable.push_back(Arc::clone(fiber));
        self.changed.notify_one();
    }

    /// Takes some work, or else waits until there may be some. A safepoint.
    fn find_work(&self, me: &VmThread) -> Option<Work> {
        let mut queues = self.queues.lock();
        queues.next().or_else(|| {
            let alarm = queues.sleeping.first_key_value().map(|(&(alarm, _), _)| alarm);
            me.wait(&self.changed, &mut queues, alarm);
            None
        })
    }
}

impl Vm {
    /// Schedules a new virtual thread, starting the carriers if it is the first.
    pub(super) fn start_virtual(self: &Arc<Self>, fiber: &Arc<Fiber>) -> io::Result<()> {
        let scheduler = &self.threads.scheduler;
        let mut carriers = scheduler.carriers.lock();
        if *carriers == 0 {
            for number in 1..=std::thread::available_parallelism().map_or(2, |n| n.get().max(2)) {
                match self.spawn(&format!("carrier-{number}"), carry) {
                    Ok(()) => *carriers = number,
                    Err(error) if number == 1 => return Err(error),
                    Err(_) => break,
                }
            }
        }
        scheduler.schedule(fiber);
        Ok(())
    }

    /// Ends `fiber`'s park, or its next one.
    pub(in crate::runtime) fn unpark(&self, fiber: &Arc<Fiber>) {
        let mut parking = fiber.parking.lock();
        if *parking == Parking::Unmounted {
            *parking = Parking::Idle;
            self.threads.scheduler.schedule(fiber);
        } else {
            *parking = Parking::Permitted;
            // On one core the waiter would run at once, only to find the lock held.
            drop(parking);
            fiber.unparked.notify_one();
        }
    }

    /// Parks or requeues a fiber that has just unmounted.
    pub(super) fn reschedule(&self, fiber: &Arc<Fiber>, wait: Option<Wait>) {
        let scheduler = &self.threads.scheduler;
        let mut parking = fiber.parking.lock();
        match wait {
            None => scheduler.schedule(fiber),
            Some(_) if *parking == Parking::Permitted => {
                *parking = Parking::Idle;
                scheduler.schedule(fiber);
            }
            Some(wait) => {
                *parking = Parking::Unmounted;
                if let Wait::Time(alarm) = wait {
                    scheduler.queues.lock().sleeping.insert((alarm, fiber.id), Arc::clone(fiber));
                    // Every idle carrier keeps the alarm, since any of them may soon be busy.
                    scheduler.changed.notify_all();
                }
            }
        }
    }
}

/// The life of a carrier.
fn carry(me: &VmThread) {
    let (vm, _running) = (me.vm(), me.thread().cooperative());
    let scheduler = &vm.threads.scheduler;
    while !Signal::Halt.is_in(me.thread().poll()) {
        match scheduler.find_work(me) {
            Some(Work::Run(fiber)) => me.run(&fiber),
            Some(Work::Wake(fiber)) => vm.unpark(&fiber),
            None => {}
        }
    }
}
