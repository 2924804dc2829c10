//! Whose samples were lost, and what the threads and the monitors are called.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Lost;
use super::ration::Ration;
use crate::runtime::Vm;
use crate::runtime::threads::{Context, FiberId};

/// The longest that sampling waits for the stop in which names are read.
const PATIENCE: Duration = Duration::from_millis(2);

/// The thread that a sample belongs to: a guest's, or else one of the runtime's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Owner(pub u32);

impl Owner {
    /// Every thread, in a profile that does not tell them apart.
    pub const ANY: Self = Self(0);

    /// Above every fiber's id.
    const RUNTIME: u32 = 1 << 31;

    pub fn guest(id: FiberId) -> Self {
        Self(id.0)
    }
}

/// Picks the count that a loss goes in.
pub type Cause = fn(&mut Lost) -> &mut u64;

pub struct Ledger {
    is_by_thread: bool,
    pub lost: Lost,
    threads: FxHashMap<Owner, Entry>,
    unnamed: Vec<FiberId>,
    naming: Ration,
    /// The number of each name.
    pub monitors: FxHashMap<String, u32>,
}

#[derive(Default)]
struct Entry {
    name: String,
    lost: u64,
}

impl Ledger {
    pub fn new(is_by_thread: bool) -> Self {
        let (lost, threads, unnamed, monitors) = Default::default();
        Self { is_by_thread, lost, threads, unnamed, naming: Ration::new(), monitors }
    }

    /// Whose work an OS thread is doing. This takes a lock.
    pub fn owner_of(&mut self, context: &Context) -> Owner {
        if !self.is_by_thread {
            return Owner::ANY;
        }
        if let Some(fiber) = context.fiber() {
            return self.guest(fiber.id);
        }
        let remote = context.remote();
        let owner = Owner(Owner::RUNTIME | remote.id().get().get() as u32);
        self.threads.entry(owner).or_insert_with(|| Entry { name: remote.name().into(), lost: 0 });
        owner
    }

    pub fn guest(&mut self, id: FiberId) -> Owner {
        if !self.is_by_thread {
            return Owner::ANY;
        }
        self.threads.entry(Owner::guest(id)).or_insert_with(|| {
            self.unnamed.push(id);
            Entry::default()
        });
        Owner::guest(id)
    }

    pub fn monitor(&mut self, name: String) -> u32 {
        let next = self.monitors.len() as u32;
        *self.monitors.entry(name).or_insert(next)
    }

    pub fn charge(&mut self, owner: Owner, count: u64, cause: Cause) {
        *cause(&mut self.lost) += count;
        self.threads.entry(owner).and_modify(|entry| entry.lost += count);
    }

    /// Reads the names of new guest threads. They are in the heap, so that takes a stop.
    pub fn learn_names(&mut self, vm: &Vm) {
        if self.unnamed.is_empty() {
            return;
        }
        self.naming.spend(|| {
            vm.inspect_within("profiler", PATIENCE, |view, _| {
                for fiber in self.unnamed.drain(..).filter_map(|id| vm.threads.fiber(id)) {
                    let entry = self.threads.entry(Owner::guest(fiber.id)).or_default();
                    entry.name = fiber.name(view);
                }
            });
        });
    }

    /// A thread that has no name, or that ended before it was read, goes by its number.
    pub fn name(&self, owner: Owner) -> String {
        let name = self.threads.get(&owner).map(|it| it.name.clone()).filter(|it| !it.is_empty());
        name.unwrap_or_else(|| format!("#{}", owner.0))
    }

    /// Each thread that has lost samples, and how many.
    pub fn losers(&self) -> impl Iterator<Item = (Owner, u64)> {
        self.threads.iter().map(|(&owner, entry)| (owner, entry.lost)).filter(|it| it.1 > 0)
    }
}
