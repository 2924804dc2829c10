//! Decides what to compile, and compiles it in the background.
//!
//! A method is compiled after [`WARM`] calls, but not while the program is still reaching new
//! methods, since most of what runs at start-up never runs again. A timer ends that delay. A method
//! that reaches [`HOT`] calls, or has a hot loop, has shown that it is not of that kind, and does
//! not wait. Nor does one that a static profile says is hot.
//!
//! Code that keeps leaving for the interpreter at one place is discarded. The interpreter then runs
//! its target for a while, so that it is compiled again from what the program does now.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use backpatch_lock::{Condvar, Mutex, MutexGuard, RuntimeThread};
use rustc_hash::FxHashMap;

use super::interpreter::LOOP_BUDGET;
use super::jit::{self, Target};
use super::queue::Queue;
use super::{Engine, LiveOracle, Runner, Tier};
use crate::bytecode::{MethodId, Pc};
use crate::runtime::threads::{Activity, VmThread};
use crate::runtime::{Change, CodeId, Entry, Frame, HeldSlots, Site, Vm};

pub(super) const WARM: u32 = 30;

pub(super) const HOT: u32 = 2_000;

/// Past [`HOT`] the interpreter counts calls itself, and asks for code again this often, since a race
/// can undo a count that was set back.
pub(super) const REMINDER: u32 = 1 << 12;

/// How often a loop must use up the interpreter's budget, or a frame resume, to be compiled.
const OSR_TICKS: u32 = 8;

/// Code that has left this often from one site is discarded.
const EXITS: u32 = 32;

/// The calls for which a method is interpreted after that.
const RETRAINING: u32 = 400;

/// A method that has been found too large this often is not tried again, from any of its loops.
const REFUSALS: u32 = 4;

#[derive(Default)]
pub(super) struct Tiering {
    state: Mutex<State>,
    /// Signalled on every change that a background thread or a waiting caller may care about.
    changed: Condvar,
}

#[derive(Default)]
struct State {
    targets: FxHashMap<Target, Status>,
    queue: Queue,
    /// What each compilation was of, for as long as anything can enter it.
    installed: FxHashMap<CodeId, Target>,
    /// For the compiler thread, since it takes the backpatch lock.
    discards: Vec<Discard>,
    /// Warm methods that wait for the delay to end.
    delayed: Vec<MethodId>,
    /// When a method last ran for the first time.
    last_new_method: Option<Instant>,
    has_compiler: bool,
    has_timer: bool,
}

#[derive(Clone, Copy)]
enum Status {
    Ticks(u32),
    /// With the ticks since it was queued.
    Queued(u32),
    Ready(Entry),
    Discarding,
    /// It costs too much, or there is no room for its code, or no compiler thread.
    Refused,
}

struct Discard {
    code: CodeId,
    /// Where its code kept failing, unless other code had failed there first.
    news: Option<(MethodId, Pc)>,
}

/// A count that grows as `target` is interpreted, in calls and turns of loops.
fn work(targets: &FxHashMap<Target, Status>, vm: &Vm, target: Target) -> u64 {
    match (target.osr, targets.get(&target)) {
        (None, _) => vm.method(target.method).calls.load(Relaxed).into(),
        (_, Some(&Status::Queued(ticks))) => u64::from(ticks) * u64::from(LOOP_BUDGET),
        _ => 0,
    }
}

impl State {
    fn enqueue(&mut self, vm: &Vm, target: Target) {
        self.targets.insert(target, Status::Queued(0));
        self.queue.push(target, work(&self.targets, vm, target), Instant::now());
    }

    /// Sends `target` back to the interpreter, with these counts.
    fn withdraw(
        &mut self,
        slots: &mut HeldSlots<impl RuntimeThread>,
        vm: &Vm,
        target: Target,
        ticks: u32,
        calls: u32,
    ) {
        self.targets.insert(target, Status::Ticks(ticks));
        if target.osr.is_none() {
            slots.reset(target.method);
            vm.method(target.method).calls.store(calls, Relaxed);
        }
    }

    /// A request that is dropped is made again as soon as its loop runs.
    fn dequeue(&mut self, vm: &Vm) -> Option<Target> {
        let (hottest, stale) = self.queue.pop(|it| work(&self.targets, vm, it), Instant::now());
        self.targets.extend(stale.into_iter().map(|target| (target, Status::Ticks(OSR_TICKS))));
        hottest
    }
}

impl Tiering {
    /// The code is no longer valid. If it was in use, its target is compiled again when it next runs.
    pub fn forget(&self, slots: &mut HeldSlots<impl RuntimeThread>, vm: &Vm, code: CodeId) {
        let mut state = self.state.lock();
        if let Some(target) = state.installed.remove(&code) {
            state.withdraw(slots, vm, target, OSR_TICKS, HOT - 1);
        }
    }

    /// Waits until `ready`. `None` if the program is over. A safepoint.
    fn wait_until(
        &self,
        me: &VmThread,
        ready: impl Fn(&State) -> bool,
    ) -> Option<MutexGuard<'_, State>> {
        let mut state = self.state.lock();
        while !me.is_halting() {
            if ready(&state) {
                return Some(state);
            }
            me.wait(&self.changed, &mut state, None);
        }
        None
    }
}

impl Runner<'_> {
    /// Counts an interpreted call. A safepoint.
    pub(super) fn count_call(&self, id: MethodId) {
        let (method, tiering) = (self.vm.method(id), &self.engine.tiering);
        let target = Target { method: id, osr: None };
        let calls = method.calls.load(Relaxed).saturating_add(1);
        match (self.engine.options.tier, calls) {
            _ if method.exits.is_watched() => {}
            (Tier::Interpreter, HOT..) => method.calls.store(u32::MAX, Relaxed),
            (Tier::Interpreter, _) => method.calls.store(calls, Relaxed),
            (Tier::Jit, _) => {
                method.calls.store(1, Relaxed);
                self.compile_now(target);
            }
            (Tier::Tiered, _) => {
                method.calls.store(calls, Relaxed);
                match calls {
                    1 if self.engine.was_hot(id) => self.engine.request(self.me, target),
                    1 => tiering.state.lock().last_new_method = Some(Instant::now()),
                    WARM => self.engine.delay(self.me, id),
                    HOT => self.engine.request(self.me, target),
                    _ if calls % REMINDER == 1 => self.engine.request(self.me, target),
                    _ => {}
                }
            }
        }
    }

    /// The code that takes over `frame` at its pc. It may be stale after the next safepoint.
    pub(super) fn osr_entry(&self, frame: Frame, is_resuming: bool) -> Option<Entry> {
        let tier = self.engine.options.tier;
        let method = frame.method.id?;
        if tier == Tier::Interpreter {
            // For a saved profile: the ticks that would have led to OSR make the method warm.
            let calls = frame.method.calls.load(Relaxed);
            if calls < WARM {
                frame.method.calls.store(calls + WARM.div_ceil(OSR_TICKS), Relaxed);
            }
            return None;
        }
        let waits = tier == Tier::Tiered && !is_resuming && !self.engine.was_hot(method);
        let target = Target { method, osr: Some(frame.pc) };
        let mut state = self.engine.tiering.state.lock();
        match state.targets.entry(target).or_insert(Status::Ticks(0)) {
            Status::Ready(entry) => return Some(*entry),
            Status::Ticks(ticks) if *ticks < OSR_TICKS && waits => *ticks += 1,
            Status::Ticks(_) => {
                drop(state);
                self.engine.request(self.me, target);
                if !is_resuming && tier == Tier::Tiered {
                    // Its next call will loop too.
                    frame.method.calls.fetch_max(HOT - 1, Relaxed);
                }
            }
            Status::Queued(ticks) => *ticks = ticks.saturating_add(1),
            Status::Discarding | Status::Refused => {}
        }
        None
    }

    /// Compiled code has left for the interpreter from `site`, unasked. Not a safepoint.
    pub(super) fn count_exit(&self, site: &Site) {
        let Some(strikes) = site.strikes else { return };
        if site.exits.fetch_add(1, Relaxed) != EXITS {
            return;
        }
        let mut state = self.engine.tiering.state.lock();
        let Some(&target) = state.installed.get(&site.code) else { return };
        if matches!(state.targets.insert(target, Status::Discarding), Some(Status::Discarding)) {
            return;
        }
        let is_news = self.vm.method(site.method).failures.strike(site.pc, strikes);
        let news = is_news.then_some((site.method, site.pc));
        state.discards.push(Discard { code: site.code, news });
        self.engine.tiering.changed.notify_all();
    }

    /// Has `target` compiled, and waits for that unless this is an evaluation. A safepoint.
    fn compile_now(&self, target: Target) {
        self.engine.request(self.me, target);
        let is_queued =
            |state: &State| matches!(state.targets.get(&target), Some(Status::Queued(_)));
        let tiering = &self.engine.tiering;
        if self.may_wait_for_compiler() && is_queued(&tiering.state.lock()) {
            self.me.announce(Change::AwaitingCompiler);
            drop(tiering.wait_until(self.me, |state| !is_queued(state)));
            self.me.announce(Change::Running);
        }
    }
}

impl Engine {
    /// Queues `target`, unless it has been already. Not a safepoint.
    fn request(self: &Arc<Self>, me: &VmThread, target: Target) {
        let mut state = self.tiering.state.lock();
        if !state.has_compiler {
            let engine = Arc::clone(self);
            state.has_compiler =
                me.vm().spawn("compiler", move |it| engine.compile_all(it)).is_ok();
        }
        if matches!(state.targets.get(&target), None | Some(Status::Ticks(_))) {
            match state.has_compiler {
                true => state.enqueue(me.vm(), target),
                false => _ = state.targets.insert(target, Status::Refused),
            }
            self.tiering.changed.notify_all();
        }
    }

    fn delay(self: &Arc<Self>, me: &VmThread, method: MethodId) {
        let mut state = self.tiering.state.lock();
        state.delayed.push(method);
        if !state.has_timer {
            let engine = Arc::clone(self);
            state.has_timer =
                me.vm().spawn("tiering timer", move |it| engine.keep_time(it)).is_ok();
        }
        self.tiering.changed.notify_all();
    }

    /// The life of the timer thread.
    fn keep_time(self: &Arc<Self>, me: &VmThread) {
        let tiering = &self.tiering;
        let wait_for_quiet = || loop {
            let mut state = tiering.wait_until(me, |state| !state.delayed.is_empty())?;
            match state.last_new_method.map(|last| last + self.options.tiering_delay) {
                Some(end) if end > Instant::now() => {
                    me.wait(&tiering.changed, &mut state, Some(end))
                }
                _ => return Some(std::mem::take(&mut state.delayed)),
            }
        };
        while let Some(methods) = wait_for_quiet() {
            // Under the lock, so that the batch is promoted before or after any invalidation.
            let _slots = me.vm().lock_slots(me.thread());
            self.linger(me);
            methods.into_iter().for_each(|method| self.request(me, Target { method, osr: None }));
        }
    }

    /// The life of the compiler thread. It is preemptive, since compiling touches no object.
    fn compile_all(&self, me: &VmThread) {
        let (vm, tiering) = (&**me.vm(), &self.tiering);
        let next = || {
            let mut state =
                tiering.wait_until(me, |it| !it.queue.is_empty() || !it.discards.is_empty())?;
            Some((std::mem::take(&mut state.discards), state.dequeue(vm)))
        };
        let mut compiler =
            jit::Compiler::new(self.options.optimize).map(|it| it.without(self.options.without));
        let mut refusals = FxHashMap::<MethodId, u32>::default();
        for id in (0..).map(CodeId) {
            let Some((discards, target)) = next() else { return };
            discards.into_iter().for_each(|discard| self.discard(me, discard));
            let Some(target) = target else { continue };
            let (start, breakpoints) = (Instant::now(), self.code.breakpoint_changes());
            if target.osr.is_none() && vm.method(target.method).exits.is_watched() {
                tiering.state.lock().targets.remove(&target);
                tiering.changed.notify_all();
                continue;
            }
            me.announce(Change::Compiling(target.method));
            let compiled = me.doing(Activity::Compiling, || {
                let refusals = refusals.entry(target.method).or_default();
                if *refusals >= REFUSALS || self.code.bytes() >= self.options.code_limit {
                    return None;
                }
                let (compiler, mut oracle) = (compiler.as_mut().ok()?, LiveOracle::new(vm, self));
                let code = if self.options.keep_transcripts {
                    let (code, transcript) = compiler.transcribe(&mut oracle, target, id);
                    self.transcripts.lock().push(transcript);
                    code
                } else {
                    compiler.compile(&mut oracle, target, id)
                };
                match code {
                    Ok(_) => {}
                    Err(jit::Error::TooLarge) => *refusals += 1,
                    Err(_) => vm.stats.compile_failures.add(1),
                }
                code.ok()
            });
            me.announce(Change::Idle);
            vm.stats.compile_time.add_time(start.elapsed());

            let mut slots = vm.lock_slots(me.thread());
            self.linger(me);
            if breakpoints != self.code.breakpoint_changes() {
                tiering.state.lock().enqueue(vm, target);
                continue;
            }
            let mut state = tiering.state.lock();
            let status = compiled.map_or(Status::Refused, |code| {
                state.installed.insert(id, target);
                let entry = code.entry();
                self.code.add(Arc::new(code));
                if target.osr.is_none() {
                    // SAFETY: it is the method's code, and `forget` resets the slots before a free.
                    unsafe { slots.retarget(target.method, entry) };
                }
                vm.stats.compilations.add(1);
                Status::Ready(entry)
            });
            state.targets.insert(target, status);
            tiering.changed.notify_all();
        }
    }

    /// Stops code from being entered. It is still right, so its running frames go on.
    fn discard(&self, me: &VmThread, Discard { code, news }: Discard) {
        let vm = &**me.vm();
        let mut slots = vm.lock_slots(me.thread());
        let mut state = self.tiering.state.lock();
        // It may have been invalidated meanwhile.
        if let Some(target) = state.installed.remove(&code) {
            state.withdraw(&mut slots, vm, target, 0, HOT - RETRAINING);
        }
        drop(state);
        if let Some((method, pc)) = news {
            let sites = &vm.method(method).sites;
            if let Some(index) = sites.iter().position(|site| site.pc == pc) {
                let forgotten = sites[index].profile.age();
                let counts = self.call_counts.get(method.index());
                counts.inspect(|counts| _ = counts[index].fetch_add(forgotten, Relaxed));
            }
        }
        vm.stats.recompilations.add(1);
    }

    /// Becomes cooperative while holding the backpatch lock, as a runtime does to patch code. This
    /// is where an unprotected holder is parked by a debugger.
    fn linger(&self, me: &VmThread) {
        let end = Instant::now() + self.options.hold_backpatch_lock;
        me.thread().pulse();
        while Instant::now() < end && !me.is_halting() {
            std::thread::sleep(self.options.hold_backpatch_lock / 16);
            me.thread().pulse();
        }
    }
}
