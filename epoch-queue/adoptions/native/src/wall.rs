//! Wall-clock samples: the sampler freezes every thread, and the walker copies its stack.

use std::io;
use std::time::{Duration, Instant};

use epoch_queue::sampler::{Sampler, Still, Subject};

use crate::unwind::Registers;
use crate::{Header, QUEUE, STACK_BYTES, threads};

pub struct Rounds {
    sampler: Sampler<Header>,
    last: Instant,
    pub lost: Duration,
}

impl Rounds {
    pub fn new() -> io::Result<Self> {
        let sampler = Sampler::new(QUEUE.producer()?, 2).bytes(STACK_BYTES);
        Ok(Self { sampler, last: Instant::now(), lost: Duration::ZERO })
    }

    /// Each sample stands for the time since the last round, which a busy machine stretches.
    pub fn take_one(&mut self) {
        let subject = |it: &threads::Thread| Subject::new(it.name, it.target.clone());
        let mut subjects: Vec<_> = threads::lock().alive.values().map(subject).collect();
        let now = Instant::now();
        let weight = now - std::mem::replace(&mut self.last, now);
        // SAFETY: the walker only copies and pushes, and sets the length to what it has copied.
        let round = unsafe {
            self.sampler.round(&mut subjects, |&mut thread, still, batch| {
                let Still::Frozen(frozen) = still else { return batch.abandon() };
                let registers = Registers { pc: frozen.pc(), sp: frozen.sp(), fp: frozen.fp() };
                let start = frozen.live_stack().unwrap_or_default().start;
                batch.push_bytes(Header { thread, weight, registers, start }, STACK_BYTES, |to| {
                    let len = frozen.copy_stack(to.spare_capacity_mut()).len();
                    to.set_len(len);
                });
            })
        };
        self.lost += weight * round.lost as u32;
    }
}
