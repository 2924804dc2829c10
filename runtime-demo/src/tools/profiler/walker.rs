//! Turns a thread that is standing still into a sample. Only `prepare` allocates or locks.

use epoch_queue::Batch;
use epoch_queue::sampler::Still;

use super::Options;
use super::ledger::Owner;
use super::sample::{Frame, Marker};
use crate::bytecode::{MethodId, Pc};
use crate::engine::{CodeMap, Machine, Registers, Stale};
use crate::runtime::heap::LockWord;
use crate::runtime::threads::{Activity, Context, FiberId, ThreadState};
use crate::runtime::{Method, Stack, Vm};

/// Beside its methods, a sample may have a marker or a monitor, and then `Truncated`.
const MARKERS: usize = 2;

/// Why a walk gave no sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    /// The thread has started to wait, so there was nothing to take.
    NotRunning,
    NewCode,
    /// It is parked for a stop, or waits in the kernel without having said so. Either way, the sampler
    /// does not hold its frames still.
    Asleep,
}

/// What a sample is wanted for.
#[derive(Clone, Copy)]
pub struct Order {
    pub owner: Owner,
    /// How many samples it stands for.
    pub weight: u32,
    /// Whether it is wanted even if the thread is waiting.
    pub counts_waiting: bool,
}

/// Whether a thread that is doing this is using a processor.
fn is_running(activity: Activity) -> bool {
    !matches!(activity, Activity::Blocked | Activity::Polling)
}

pub struct Walker<'a> {
    code: CodeMap,
    draft: Draft<'a>,
}

/// The sample that is being taken.
struct Draft<'a> {
    vm: &'a Vm,
    options: Options,
    words: Vec<u32>,
    methods: u32,
}

impl<'a> Walker<'a> {
    pub fn new(machine: &'a Machine, options: Options) -> Self {
        let draft = Draft { vm: &machine.vm, options, words: Vec::new(), methods: 0 };
        Self { code: CodeMap::new(machine), draft }
    }

    /// The room for the deepest stack, with metadata for every frame, its owner and its weight.
    pub fn slots(options: Options) -> usize {
        (options.words_in_frame() + 1) * (options.depth as usize + MARKERS) + 2
    }

    /// Comes before each tick.
    pub fn prepare(&mut self) {
        self.code.refresh();
        self.draft.clear();
    }

    /// # Safety
    ///
    /// `thread` is the one that owns `context`.
    pub unsafe fn sample(
        &mut self,
        context: &Context,
        thread: Still<'_, ThreadState>,
        mut order: Order,
        batch: &mut Batch<'_, 'a, u32>,
    ) -> Result<(), Miss> {
        let draft = &mut self.draft;
        draft.clear();
        match context.activity() {
            Activity::Collecting => draft.mark(Marker::Collector),
            Activity::Compiling => draft.mark(Marker::Compiler),
            activity if order.counts_waiting || is_running(activity) => {}
            _ => return Err(Miss::NotRunning),
        }
        match thread {
            Still::Frozen(it) => {
                let registers = Registers { pc: it.pc(), sp: it.sp(), fp: it.fp(), lr: it.lr() };
                // SAFETY: the thread that owns `context` is frozen, with these registers.
                unsafe { self.code.walk_places(context, registers, |it, pc| draft.add(it, pc)) }
                    .map_err(|Stale| Miss::NewCode)?;
            }
            Still::Blocked(state, _) => draft.add_all(state.stack(draft.vm)),
            _ => return Err(Miss::Asleep),
        }
        // A carrier may have changed fibers since the order was made.
        let mounted = FiberId(context.lock_id.load() >> LockWord::OWNER_SHIFT);
        if draft.options.by_thread && draft.methods > 0 && mounted.0 != 0 {
            order.owner = Owner::guest(mounted);
        }
        draft.push(order, batch);
        Ok(())
    }

    /// For frames that no thread is running.
    pub fn sample_saved(&mut self, stack: Stack, order: Order, batch: &mut Batch<'_, 'a, u32>) {
        self.draft.clear();
        self.draft.add_all(stack);
        self.draft.push(order, batch);
    }

    /// For a `stack` that waits for `monitor`. `held` is its holder's frames, innermost first.
    pub fn sample_wait(
        &mut self,
        held: &[(MethodId, Pc)],
        monitor: Frame,
        stack: Stack,
        order: Order,
        batch: &mut Batch<'_, 'a, u32>,
    ) {
        let draft = &mut self.draft;
        draft.clear();
        // The waiter has at least half of the depth.
        for &(id, pc) in held.iter().take(draft.options.depth as usize / 2) {
            draft.add(draft.vm.method(id), pc);
        }
        draft.write(monitor, 0);
        draft.add_all(stack);
        draft.push(order, batch);
    }
}

impl<'a> Draft<'a> {
    /// It allocates only if the words have no room yet.
    fn clear(&mut self) {
        self.words.clear();
        self.words.reserve(Walker::slots(self.options));
        self.methods = 0;
    }

    fn mark(&mut self, marker: Marker) {
        self.write(Frame::Marker(marker), 0);
    }

    fn write(&mut self, frame: Frame, line: u32) {
        self.words.extend(&[frame.word(), line][..self.options.words_in_frame()]);
    }

    /// Adds the next frame outwards, and says whether to go on.
    fn add(&mut self, method: &Method, pc: Pc) -> bool {
        let line = method.body.lines.get(pc as usize).copied().unwrap_or(0);
        match method.id {
            // It only calls `main`, and is in no source file.
            Some(id) if id == self.vm.program.entry => return true,
            _ if self.methods == self.options.depth => self.mark(Marker::Truncated),
            Some(id) => self.write(Frame::Method(id), line),
            None => self.mark(Marker::Evaluation),
        }
        self.methods += 1;
        self.methods <= self.options.depth
    }

    fn add_all(&mut self, stack: Stack) {
        stack.frames().all(|frame| self.add(frame.method, frame.pc));
    }

    fn push(&mut self, order: Order, batch: &mut Batch<'_, 'a, u32>) {
        if self.words.is_empty() {
            self.mark(Marker::Runtime);
        }
        for &word in self.words.iter().step_by(self.options.words_in_frame()) {
            if let Frame::Method(id) = Frame::from_word(word) {
                batch.push_once(&self.vm.method(id).tag, word);
            }
        }
        self.words.extend([order.owner.0, order.weight]);
        batch.push(&self.words);
    }
}
