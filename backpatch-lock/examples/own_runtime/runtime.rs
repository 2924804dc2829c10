//! A home-made debugger suspension: one mutex, one condition variable, and a `RuntimeThread`.

use backpatch_lock::{RuntimeThread, ThreadId};

// The crate's tests run this file too, some with loom's versions of these.
use super::{Arc, Condvar, Mutex, MutexGuard};

#[derive(Default)]
pub struct Runtime {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    suspending: bool,
    threads: Vec<Status>,
}

#[derive(Default)]
struct Status {
    preemptive: bool,
    parked: bool,
    /// Let go by the debugger, to run an evaluation.
    released: bool,
    no_suspend_depth: u32,
}

impl State {
    fn must_park(&self, index: usize) -> bool {
        let thread = &self.threads[index];
        self.suspending && !thread.released && thread.no_suspend_depth == 0
    }
}

impl Runtime {
    /// Adds a thread, in cooperative mode.
    pub fn attach(runtime: &Arc<Self>) -> Thread {
        let mut state = runtime.state.lock().unwrap();
        state.threads.push(Status::default());
        Thread { runtime: Arc::clone(runtime), index: state.threads.len() - 1 }
    }

    /// Returns once every thread but `evaluator` is parked or preemptive, and in no region.
    pub fn suspend_all_but(&self, evaluator: &Thread) {
        let mut state = self.state.lock().unwrap();
        state.suspending = true;
        state.threads[evaluator.index].released = true;
        let is_quiet = |t: &Status| (t.parked || t.preemptive) && t.no_suspend_depth == 0;
        while !state.threads.iter().all(|thread| thread.released || is_quiet(thread)) {
            state = self.changed.wait(state).unwrap();
        }
    }

    pub fn resume(&self) {
        let mut state = self.state.lock().unwrap();
        state.suspending = false;
        state.threads.iter_mut().for_each(|thread| thread.released = false);
        self.changed.notify_all();
    }
}

pub struct Thread {
    runtime: Arc<Runtime>,
    index: usize,
}

impl Thread {
    /// Parks while the debugger wants this thread parked. The state stays locked on return, so that
    /// the caller can change it before another suspension begins.
    fn safepoint(&self) -> MutexGuard<'_, State> {
        let mut state = self.runtime.state.lock().unwrap();
        if state.must_park(self.index) {
            state.threads[self.index].parked = true;
            self.runtime.changed.notify_all();
            while state.must_park(self.index) {
                state = self.runtime.changed.wait(state).unwrap();
            }
            state.threads[self.index].parked = false;
        }
        state
    }

    /// Makes a change that a suspension may be waiting for.
    fn announce(&self, change: impl FnOnce(&mut Status)) {
        let mut state = self.runtime.state.lock().unwrap();
        change(&mut state.threads[self.index]);
        self.runtime.changed.notify_all();
    }
}

impl RuntimeThread for Thread {
    fn id(&self) -> ThreadId {
        ThreadId::new(self.index as u64)
    }

    fn wait_preemptively(&self, wait: &mut dyn FnMut()) {
        self.announce(|thread| thread.preemptive = true);
        wait();
        self.safepoint().threads[self.index].preemptive = false;
    }

    fn pulse_if_debugger_pending(&self) {
        drop(self.safepoint());
    }

    fn enter_no_suspend(&self) {
        self.safepoint().threads[self.index].no_suspend_depth += 1;
    }

    fn leave_no_suspend(&self) {
        self.announce(|thread| thread.no_suspend_depth -= 1);
    }

    fn is_holder_suspended(&self, holder: ThreadId) -> bool {
        let state = self.runtime.state.lock().unwrap();
        holder.number().is_some_and(|index| {
            state.threads[index as usize].parked && state.must_park(index as usize)
        })
    }
}

impl Drop for Thread {
    /// A thread that has gone must not hold up a suspension.
    fn drop(&mut self) {
        self.announce(|thread| thread.preemptive = true);
    }
}
