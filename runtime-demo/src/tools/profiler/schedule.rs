//! Decides which threads to sample, and when.
//!
//! A thread earns a sample for each period of processor time that it uses, and is given at most one
//! at each tick. So a thread that waits, for whatever reason, is not signalled, and with more
//! threads than processors the sampler does not queue behind those that have none.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::sampler::{Miss, Sampler, is_running};
use super::{Finish, Lost};
use crate::runtime::threads::Context;

/// The most samples that a thread may be owed. Later ones would not show where it earned them.
const MOST_OWED: u32 = 8;

/// Ticks until `finish` is set.
pub fn run(mut sampler: Sampler, finish: &Finish) -> Lost {
    let (vm, period) = (Arc::clone(&sampler.machine.vm), sampler.options.period());
    let (mut accounts, mut generation) = (Vec::<Account>::new(), None);
    let (mut lost, mut tick) = (Lost::default(), Instant::now() + period);
    while !finish.is_set() {
        let now = Instant::now();
        if now < tick {
            std::thread::park_timeout(tick - now);
            continue;
        }
        // Ticks that were missed are not made up in a burst, which would see one place many times.
        tick = if now < tick + period { tick + period } else { now + period };
        let current = vm.threads.generation();
        if generation.replace(current) != Some(current) {
            let by_context = accounts.into_iter().map(|it| (Arc::as_ptr(&it.context), it));
            let mut known: FxHashMap<_, _> = by_context.collect();
            let open = |context: Arc<Context>| {
                // It starts in credit, or threads that live for less than a period would not show.
                let old = known.remove(&Arc::as_ptr(&context));
                old.unwrap_or(Account { context, used: None, owed: period })
            };
            accounts = vm.threads.contexts().into_iter().map(open).collect();
        }
        accounts.iter_mut().for_each(|account| account.settle(&mut sampler, &mut lost));
    }
    lost
}

struct Account {
    context: Arc<Context>,
    /// The thread's clock, when it was last read.
    used: Option<Duration>,
    /// Processor time that no sample stands for yet.
    owed: Duration,
}

impl Account {
    /// Samples the thread, if it is running and has earned that.
    fn settle(&mut self, sampler: &mut Sampler, lost: &mut Lost) {
        let (context, period) = (&*self.context, sampler.options.period());
        let running = context.freeze_target().filter(|_| is_running(context.activity()));
        let Some((target, clock)) = running else { return };
        let Some(used) = clock.read() else { return };
        let before = self.used.replace(used);
        self.owed += used.saturating_sub(before.unwrap_or(used));
        let overdue = self.owed.saturating_sub(period * MOST_OWED).div_duration_f64(period) as u32;
        self.owed -= period * overdue;
        lost.sampler_late += u64::from(overdue);
        if before == Some(used) || self.owed < period {
            return;
        }
        let outcome = match sampler.sample(context, target) {
            Err(Miss::NewCode) => sampler.sample(context, target),
            outcome => outcome,
        };
        match outcome {
            Ok(()) => {}
            Err(Miss::NotRunning) => return,
            Err(Miss::Slow) => lost.thread_slow += 1,
            Err(Miss::NewCode) => lost.new_code += 1,
            Err(Miss::NoRoom) => lost.queue_full += 1,
        }
        self.owed -= period;
    }
}
