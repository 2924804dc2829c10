//! Runs virtual threads on a few carriers. As in Java, they are not preempted.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::fiber::Parking;
use super::{Fiber, FiberId, VmThread};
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
    is_closed: bool,
}

/// What a carrier should do.
enum Work {
    Run(Arc<Fiber>),
    Wake(Arc<Fiber>),
    Exit,
}

impl Queues {
    fn next(&mut self) -> Option<Work> {
        if self.is_closed {
            return Some(Work::Exit);
        }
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

    pub(super) fn close(&self) {
        self.queues.lock().is_closed = true;
        self.changed.notify_all();
    }

    fn wait_for_work(&self) -> Work {
        let mut queues = self.queues.lock();
        loop {
            match (queues.next(), queues.sleeping.first_key_value()) {
                (Some(work), _) => return work,
                (None, Some((&(alarm, _), _))) => _ = self.changed.wait_until(&mut queues, alarm),
                (None, None) => self.changed.wait(&mut queues),
            }
        }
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
    loop {
        me.thread().poll();
        let ready = scheduler.queues.lock().next();
        match ready.unwrap_or_else(|| me.blocked(|| scheduler.wait_for_work())) {
            Work::Run(fiber) => me.run(&fiber),
            Work::Wake(fiber) => vm.unpark(&fiber),
            Work::Exit => return,
        }
    }
}
