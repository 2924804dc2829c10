//! The walker, which copies a stack, and the loop that runs the sampler.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use epoch_queue::Batch;
use epoch_queue::sampler::{Sampler, Schedule, Still, Subject};

use crate::threads::Arrivals;
use crate::unwind::Registers;
use crate::{Header, QUEUE, STACK_BYTES};

pub struct Sampling {
    sampler: Sampler<Header>,
    schedule: Schedule,
    arrivals: Arrivals,
}

impl Sampling {
    pub fn new(schedule: Schedule) -> io::Result<Self> {
        let sampler = Sampler::new(QUEUE.producer()?, 2).bytes(STACK_BYTES);
        Ok(Self { sampler, schedule, arrivals: Arrivals::new(schedule) })
    }

    /// Returns the time that lost samples would have stood for.
    pub fn run(mut self, period: Duration, is_over: &AtomicBool) -> Duration {
        let (mut subjects, mut lost) = (Vec::new(), 0);
        let losses = |it: &Subject<usize>| it.tally().lost();
        while !is_over.load(Relaxed) {
            subjects.extend(self.arrivals.take());
            // SAFETY: the walker only copies and pushes.
            unsafe {
                self.sampler.tick(
                    self.schedule,
                    &mut subjects,
                    |&mut thread, weight, still, batch| {
                        walk(thread, period.mul_f64(weight as f64), still, batch)
                    },
                )
            };
            lost += subjects.iter().filter(|it| it.has_exited()).map(losses).sum::<u64>();
            subjects.retain(|it| !it.has_exited());
        }
        period.mul_f64((lost + subjects.iter().map(losses).sum::<u64>()) as f64)
    }
}

pub fn walk(thread: usize, weight: Duration, still: Still<'_>, batch: &mut Batch<'_, '_, Header>) {
    match still {
        Still::Frozen(frozen) => {
            let registers = Registers { pc: frozen.pc(), sp: frozen.sp(), fp: Some(frozen.fp()) };
            let start = frozen.live_stack().unwrap_or_default().start;
            batch.push_bytes(Header { thread, weight, registers, start }, STACK_BYTES, |to| {
                let len = frozen.copy_stack(to.spare_capacity_mut()).len();
                // SAFETY: so many bytes have been written.
                unsafe { to.set_len(len) };
            });
        }
        Still::Asleep(asleep) => {
            let registers = Registers { pc: asleep.pc, sp: asleep.sp, fp: None };
            let header = Header { thread, weight, registers, start: asleep.sp };
            batch.push_bytes(header, asleep.stack.len(), |to| {
                _ = to.extend_from_slice(&asleep.stack)
            });
        }
        _ => batch.abandon(),
    }
}
