//! Takes one sample: renew the buffer, freeze, walk, tag, push, thaw.

use std::thread::Thread;
use std::time::Duration;

use epoch_queue::{Producer, Pushed};
use suspend_point::freeze::{FreezeError, Frozen, Target};

use super::sample::{Frame, Marker};
use super::{Options, Renewal, allocator};
use crate::engine::{CodeMap, Machine, Registers, Stale};
use crate::runtime::Method;
use crate::runtime::threads::{Activity, Context};

/// How long a thread has to answer. One that is on a processor takes microseconds.
const PATIENCE: Duration = Duration::from_millis(2);

/// Beside its methods, a sample may have a marker at each end.
const MARKERS: usize = 2;

/// Why there is no sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    /// The thread has started to wait, or has exited, so there was nothing to take.
    NotRunning,
    Slow,
    NewCode,
    NoRoom,
}

pub struct Sampler {
    pub machine: Machine,
    pub options: Options,
    code: CodeMap,
    producer: Producer<u32>,
    recorder: Thread,
    /// The sample that is being taken.
    words: Vec<u32>,
}

/// Whether a thread that is doing this is using a processor.
pub fn is_running(activity: Activity) -> bool {
    !matches!(activity, Activity::Blocked | Activity::Polling)
}

impl Sampler {
    pub fn new(
        machine: &Machine,
        producer: Producer<u32>,
        recorder: Thread,
        options: Options,
    ) -> Self {
        let (machine, code) = (machine.clone(), CodeMap::new(machine));
        Self { machine, options, code, producer, recorder, words: Vec::new() }
    }

    /// `target` is the thread that owns `context`.
    pub fn sample(&mut self, context: &Context, target: &Target) -> Result<(), Miss> {
        self.code.refresh();
        if self.options.renewal == Renewal::BeforeFreeze {
            self.renew()?;
        }
        let pushed = allocator::watched(|| {
            // SAFETY: `record` neither allocates, locks nor panics, and a mutator drops its
            // registration. `WhileFrozen` breaks the first rule on purpose, and hangs for it.
            let frozen = unsafe { target.freeze(PATIENCE) }.map_err(|error| match error {
                FreezeError::Exited => Miss::NotRunning,
                _ => Miss::Slow,
            })?;
            if self.options.renewal == Renewal::WhileFrozen {
                self.renew()?;
            }
            self.record(context, &frozen)
        });
        if self.options.renewal == Renewal::WhileFrozen {
            // That sampler holds memory only while it has a use for it.
            self.words = Vec::new();
        }
        if pushed?.crossed_high_water() {
            self.recorder.unpark();
        }
        Ok(())
    }

    /// Makes room for the deepest stack, with metadata for every frame. It may allocate.
    fn renew(&mut self) -> Result<(), Miss> {
        let longest = self.options.depth as usize + MARKERS;
        self.words.clear();
        self.words.reserve(longest);
        self.producer.reserve(2 * longest).map_err(|_| Miss::NoRoom)
    }

    fn record(&mut self, context: &Context, frozen: &Frozen) -> Result<Pushed, Miss> {
        self.walk(context, frozen)?;
        let (vm, words) = (&*self.machine.vm, &self.words);
        let pushed = self.producer.batch(|batch| {
            for &word in words {
                if let Frame::Method(id) = Frame::from_word(word) {
                    batch.push_once(&vm.method(id).tag, word);
                }
            }
            batch.push(words);
        });
        pushed.map_err(|_| Miss::NoRoom)
    }

    /// Fills `words`, within the room that `renew` made.
    fn walk(&mut self, context: &Context, frozen: &Frozen) -> Result<(), Miss> {
        let (words, marker) = (&mut self.words, |marker| Frame::Marker(marker).word());
        match context.activity() {
            Activity::Collecting => words.push(marker(Marker::Collector)),
            Activity::Compiling => words.push(marker(Marker::Compiler)),
            activity if is_running(activity) => {}
            _ => return Err(Miss::NotRunning),
        }
        let (full, entry) =
            (words.len() + self.options.depth as usize, self.machine.vm.program.entry);
        let visit = |method: &Method| {
            let word = match method.id {
                // It only calls `main`, and is in no source file.
                Some(id) if id == entry => return true,
                _ if words.len() == full => marker(Marker::Truncated),
                Some(id) => Frame::Method(id).word(),
                None => marker(Marker::Evaluation),
            };
            words.push(word);
            words.len() <= full
        };
        let registers =
            Registers { pc: frozen.pc(), sp: frozen.sp(), fp: frozen.fp(), lr: frozen.lr() };
        // SAFETY: the thread that owns `context` is frozen, with these registers.
        unsafe { self.code.walk(context, registers, visit) }.map_err(|Stale| Miss::NewCode)?;
        if words.is_empty() {
            words.push(marker(Marker::Runtime));
        }
        Ok(())
    }
}
