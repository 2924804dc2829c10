//! The processor time that each thread takes to answer a request.
//!
//! A thread is late either because it ran for long with no poll, or because it had no processor. Only
//! the first is the fault of the line that it was on, and only this time tells the two apart.
//!
//! The requester may have no processor either, and then misses its [sighting](super::sighting). So a
//! thread that has been asked also takes a lap time after each piece of work in the runtime.

use std::time::Duration;

use rustc_hash::FxHashMap;
use suspend_point::{Remote, ThreadId};

use super::place::Place;
use crate::runtime::LATE;
use crate::runtime::threads::{Context, VmThread};

/// Those of the threads that one request has asked.
#[derive(Default)]
pub struct Stopwatches(FxHashMap<ThreadId, Stopwatch>);

struct Stopwatch {
    start: Duration,
    last_lap: Duration,
    /// The line of the first lap that was enough to make the thread late.
    long_work: Option<Place>,
}

impl Stopwatches {
    pub fn start(&mut self, thread: &Remote) {
        if let Some(start) = Context::of(thread).and_then(|context| read(&context)) {
            self.0.insert(thread.id(), Stopwatch { start, last_lap: start, long_work: None });
        }
    }

    pub fn lap(&mut self, me: &VmThread) {
        let Some(watch) = self.0.get_mut(&me.thread().id()) else { return };
        let now = read(me.context()).unwrap_or(watch.last_lap);
        if now.saturating_sub(std::mem::replace(&mut watch.last_lap, now)) >= LATE {
            watch.long_work = watch.long_work.or_else(|| Place::of(me.stack()));
        }
    }

    /// The processor time that a thread has had since it was asked.
    pub fn since(&self, context: &Context) -> Option<Duration> {
        read(context)?.checked_sub(self.0.get(&context.remote().id())?.start)
    }

    pub fn long_work(&self, thread: ThreadId) -> Option<Place> {
        self.0.get(&thread)?.long_work
    }
}

fn read(context: &Context) -> Option<Duration> {
    context.freeze_target()?.1.read()
}
