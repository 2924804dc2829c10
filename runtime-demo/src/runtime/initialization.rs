//! Which classes are initialized, and who is initializing the others.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::threads::{Fiber, FiberId};
use super::{Fault, Interrupt, Vm, Wait};
use crate::bytecode::{ClassId, Program};

pub struct Initialization {
    done: Box<[AtomicBool]>,
    unfinished: Mutex<FxHashMap<ClassId, Unfinished>>,
}

enum Unfinished {
    /// `depth` is that of the initializer's frame.
    Running {
        fiber: FiberId,
        depth: usize,
        waiters: Vec<Arc<Fiber>>,
    },
    Failed,
}

impl Initialization {
    pub(super) fn new(program: &Program) -> Self {
        let done = program.classes.iter().map(|class| class.initializer.is_none().into());
        Self { done: done.collect(), unfinished: Mutex::default() }
    }

    #[inline]
    pub fn is_done(&self, class: ClassId) -> bool {
        // Acquire: pairs with `end_initialization`.
        self.flag(class).load(Acquire)
    }

    /// The thread that is running the class's initializer.
    pub fn initializer(&self, class: ClassId) -> Option<FiberId> {
        match self.unfinished.lock().get(&class)? {
            Unfinished::Running { fiber, .. } => Some(*fiber),
            Unfinished::Failed => None,
        }
    }

    /// For compiled code, which reads it as [`Self::is_done`] does.
    #[inline]
    pub fn flag(&self, class: ClassId) -> &AtomicBool {
        &self.done[class.index()]
    }
}

impl Vm {
    /// Whether `fiber`, whose initializer frame is at `depth`, must initialize the class.
    pub(super) fn begin_initialization(
        &self,
        class: ClassId,
        fiber: &Arc<Fiber>,
        depth: usize,
    ) -> Result<bool, Interrupt> {
        let mut unfinished = self.initialization.unfinished.lock();
        match unfinished.get_mut(&class) {
            None if self.initialization.is_done(class) => Ok(false),
            None => {
                let running = Unfinished::Running { fiber: fiber.id, depth, waiters: Vec::new() };
                unfinished.insert(class, running);
                Ok(true)
            }
            Some(Unfinished::Running { fiber: owner, .. }) if *owner == fiber.id => Ok(false),
            Some(Unfinished::Running { waiters, .. }) => {
                waiters.push(Arc::clone(fiber));
                Err(Interrupt::Park(Wait::Initialization(class)))
            }
            Some(Unfinished::Failed) => Err(Fault::FailedInitialization(class).into()),
        }
    }

    pub(super) fn end_initialization(&self, class: ClassId, succeeded: bool) {
        let mut unfinished = self.initialization.unfinished.lock();
        // Release: pairs with `is_done`.
        self.initialization.flag(class).store(succeeded, Release);
        let ended = unfinished.remove(&class);
        if !succeeded {
            unfinished.insert(class, Unfinished::Failed);
        }
        ended.iter().for_each(|ended| self.wake_waiters(ended));
    }

    /// A debugger is removing `fiber`'s frames from `depth` up. The classes that they were
    /// initializing will start again on their next use.
    pub fn abandon_initializations(&self, fiber: FiberId, depth: usize) {
        let mut unfinished = self.initialization.unfinished.lock();
        let abandoned = unfinished.extract_if(|_, state| {
            matches!(*state, Unfinished::Running { fiber: by, depth: at, .. } if by == fiber && at >= depth)
        });
        abandoned.for_each(|(_, state)| self.wake_waiters(&state));
    }

    fn wake_waiters(&self, ended: &Unfinished) {
        if let Unfinished::Running { waiters, .. } = ended {
            waiters.iter().for_each(|waiter| self.unpark(waiter));
        }
    }
}
