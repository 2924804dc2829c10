//! A collection, and the roots that it starts from.
//!
//! Each leaves only old objects. So a young one passes over whatever has not changed since the last:
//! the threads that have not run, mounted or not, the monitors' older queues, and every old object but
//! for its [remembered](super::remembered) slots. A collection allocates only the reference map of an
//! instruction that it meets for the first time.

use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use suspend_point::{Bookmark, Stopped};

use super::copier::Copier;
use super::pacing::Work;
use super::{Access, Extent};
use crate::bytecode::Kind;
use crate::runtime::threads::ThreadState;
use crate::runtime::{Survivors, Vm};

impl Access<'_> {
    /// Collects garbage now. `cause` names the stop.
    pub fn collect(&mut self, cause: &'static str, extent: Extent) {
        let vm = self.vm();
        self.stop_to_collect(cause, || false, |stopped| vm.collect(stopped, extent, 0));
    }
}

impl Vm {
    /// Collects, and leaves room for `needed` bytes if the limit allows.
    pub(super) fn collect(
        &self,
        stopped: &mut Stopped<ThreadState>,
        extent: Extent,
        needed: usize,
    ) {
        let start = Instant::now();
        let mut spaces = self.heap.spaces.lock();
        let (old, young, route @ (_, to)) = (spaces.old(), spaces.young(), &spaces.route(extent));
        // SAFETY: the spaces keep that room, and what follows goes through every root.
        let copier = unsafe { Copier::new(self, route.clone()) };
        let mut collection = Collection { vm: self, extent, copier, work: Work::default() };
        let keeper = collection.statics();
        collection.stacks(stopped, &mut spaces.bookmark);
        collection.host_roots();
        old.iter()
            .for_each(|range| self.heap.remembered.drain(range.clone(), |it| collection.slot(it)));

        let work = Work { copied: collection.copier.end() - to, ..collection.work };
        self.heap.renumber(extent);
        spaces.settle(extent, work, needed);
        if self.options.gc_stress {
            for dead in old.into_iter().filter(|_| extent == Extent::Full).chain([young]) {
                // SAFETY: it is ours and unused. A reference that was missed now crashes.
                unsafe { pointer::<u8>(dead.start).write_bytes(0xdb, dead.len()) };
            }
        }
        stopped.mark_collection();
        let survivors = Survivors { extent, bytes: work.copied, root_sets: work.root_sets, keeper };
        self.stats.record_collection(
            stopped.report().time_to_safepoint,
            start.elapsed(),
            survivors,
        );
    }
}

struct Collection<'a> {
    vm: &'a Vm,
    extent: Extent,
    copier: Copier<'a>,
    work: Work,
}

impl Collection<'_> {
    /// Private, since `cell` must be one of this file's roots.
    fn update(&mut self, cell: &AtomicU64) {
        // SAFETY: only the collector's roots come here, and the reference maps are exact.
        unsafe { self.copier.update(cell) }
    }

    /// Copies all that each static field reaches, and returns [`Survivors::keeper`].
    fn statics(&mut self) -> Option<(usize, usize)> {
        let vm = self.vm;
        // SAFETY: each reference is replaced by its object's new address.
        let all = unsafe { vm.statics.cell() }.iter().zip(&vm.program.statics).enumerate();
        let references = all.filter(|(_, (_, field))| field.ty.kind() == Kind::Ref);
        let shares = references.map(|(index, (cell, _))| {
            let before = self.copier.end();
            self.update(cell);
            (index, self.copier.end() - before)
        });
        shares.max_by_key(|&(_, bytes)| bytes)
    }

    fn stacks(&mut self, stopped: &mut Stopped<ThreadState>, bookmark: &mut Bookmark) {
        for (_, state) in stopped.iter_mut_since(bookmark) {
            state.context().discard_buffer();
            self.work.threads += usize::from(state.context().fiber().is_some());
            if self.extent == Extent::Young {
                self.stack(state);
            }
        }
        if self.extent == Extent::Full {
            stopped.iter().for_each(|(_, state)| self.stack(state));
        }
        self.vm.threads.for_each_fiber(self.extent, |fiber| {
            fiber.for_each_root(|cell| self.update(cell));
            self.work.root_sets += 1;
        });
    }

    fn stack(&mut self, state: &ThreadState) {
        for frame in state.stack(self.vm).frames() {
            frame.references().for_each(|slot| self.update(slot));
            self.work.root_sets += 1;
        }
    }

    fn host_roots(&mut self) {
        let vm = self.vm;
        let mut roots = vm.heap.roots.lock();
        roots.retain(|root| root.upgrade().inspect(|it| self.update(&it.bits)).is_some());
        self.work.slots += vm.monitors.for_each_root(self.extent, |cell| self.update(cell));
    }

    /// A full collection has found it anyway, if its object lives.
    #[inline]
    fn slot(&mut self, address: usize) {
        if self.extent == Extent::Young {
            // SAFETY: the barrier was given it, and no old object has moved since.
            self.update(unsafe { AtomicU64::from_ptr(pointer(address)) });
            self.work.slots += 1;
        }
    }
}
