//! The threads that a stop has to ask, and the *dormant* ones that it passes over.
//!
//! A stop of many threads takes a *census* as it fixes its set. A thread that has not run since the last
//! one is left dormant, with a bit in its poll word that keeps it from becoming cooperative until it has
//! enlisted again. Each thread is stamped with the last census that found that it had run.
//!
//! Only a stop reads the active threads without the lock. It pins the roster, so that none is removed
//! meanwhile, and newcomers go on the end. There is room for every thread, so enlisting never allocates.

use std::mem::{self, ManuallyDrop};
use std::num::NonZeroU32;
use std::ptr::NonNull;

use crate::node::{Demands, Header, Remote, Status, ThreadId, UnderLock};
use crate::sync::List;

struct Entry {
    /// The roster has the reference.
    thread: ManuallyDrop<Remote>,
    last_ran: u64,
}

fn place(index: usize) -> Option<NonZeroU32> {
    NonZeroU32::new((index + 1).try_into().expect("a world has fewer than 2^32 threads"))
}

#[derive(Default)]
pub(super) struct Active {
    entries: Vec<Entry>,
    /// Emptied buffers that a stop may still point into.
    outgrown: Vec<Vec<Entry>>,
    /// In the order that they became so.
    dormant: List,
    censuses: u64,
}

// SAFETY: the links are of threads on the roster, and are followed only under the registry's lock.
unsafe impl Send for Active {}

impl UnderLock for Active {}

impl Active {
    /// Adds a newcomer to a roster that now has `threads`.
    pub(super) fn add(&mut self, thread: &Remote, threads: usize, is_pinned: bool) {
        if self.entries.capacity() < threads {
            let mut larger = Vec::with_capacity(2 * threads);
            larger.append(&mut self.entries);
            let smaller = mem::replace(&mut self.entries, larger);
            self.outgrown.extend(is_pinned.then_some(smaller));
        }
        self.push(thread.node(), 0);
    }

    fn push(&mut self, node: NonNull<Header>, last_ran: u64) {
        // SAFETY: it is never dropped.
        let thread = ManuallyDrop::new(unsafe { Remote::from_node(node) });
        thread.header().ledger(self).active_at.set(place(self.entries.len()));
        self.entries.push(Entry { thread, last_ran });
    }

    /// Forgets a thread that is leaving the roster. Nothing is pinned.
    pub(super) fn remove(&mut self, thread: &Remote) {
        match thread.header().ledger(self).active_at.take() {
            Some(at) => _ = self.take(at.get() as usize - 1),
            // SAFETY: a thread that is not active is dormant.
            None => unsafe { self.dormant.remove(Header::dormant_link(thread.node()).as_ref()) },
        }
    }

    fn take(&mut self, at: usize) -> Entry {
        let entry = self.entries.swap_remove(at);
        if let Some(moved) = self.entries.get(at) {
            moved.thread.header().ledger(self).active_at.set(place(at));
        }
        entry
    }

    pub(super) fn free_outgrown(&mut self) {
        self.outgrown.clear();
    }

    /// Makes a thread active, with `inherited` posted, if it is dormant.
    #[inline]
    pub(super) fn enlist(&mut self, thread: &Remote, inherited: Demands) {
        let ledger = thread.header().ledger(self);
        if ledger.active_at.get().is_none() && thread.header().status() != Status::Gone {
            let last_ran = ledger.last_ran.get();
            self.remove(thread);
            self.push(thread.node(), last_ran);
            thread.record().rouse(inherited);
        }
    }

    /// Stamps the threads before `end` that have run. If `prunes`, it leaves the others dormant. The caller
    /// has a stop, to which all but `exempt` have yielded, and takes a new [`Self::view`] afterwards.
    pub(super) fn take_census(
        &mut self,
        end: ThreadId,
        exempt: Option<NonNull<Header>>,
        prunes: bool,
    ) {
        self.censuses += 1;
        let mut at = 0;
        while let Some(Entry { thread, last_ran }) = self.entries.get_mut(at) {
            // When it prunes, the set has only just been fixed, and the id is on another cache line.
            let is_member = prunes || thread.id() < end;
            if is_member && (thread.record().take_has_run() || Some(thread.node()) == exempt) {
                *last_ran = self.censuses;
            } else if prunes
                && thread.header().status() == Status::Attached
                && thread.record().make_dormant()
            {
                let Entry { thread, last_ran } = self.take(at);
                let ledger = thread.header().ledger(self);
                ledger.active_at.set(None);
                ledger.last_ran.set(last_ran);
                ledger.dormant_since.set(self.censuses);
                // SAFETY: it was active, and it is removed before it leaves the roster.
                unsafe { self.dormant.push(Header::dormant_link(thread.node())) };
                continue;
            }
            at += 1;
        }
    }

    /// Enlists, under a stop, the dormant threads that have run since `census`.
    pub(super) fn enlist_since(&mut self, census: u64) {
        for link in self.dormant.iter_back() {
            // SAFETY: it is a node on the roster, and this is never dropped.
            let thread =
                ManuallyDrop::new(unsafe { Remote::from_node(Header::of_dormant_link(link)) });
            let ledger = thread.header().ledger(self);
            if ledger.dormant_since.get() <= census + 1 {
                break;
            }
            if ledger.last_ran.get() > census {
                self.enlist(&thread, Demands::STOP);
            }
        }
    }

    pub(super) fn censuses(&self) -> u64 {
        self.censuses
    }

    #[inline]
    pub(super) fn view(&self) -> ActiveView {
        ActiveView(NonNull::from(self.entries.as_slice()))
    }
}

/// The active threads as they were, of any status. It lasts until its stop's census or its end.
#[derive(Clone, Copy)]
pub(crate) struct ActiveView(NonNull<[Entry]>);

impl ActiveView {
    #[inline]
    fn entries(&self) -> &[Entry] {
        // SAFETY: only a stop takes one, and it keeps none for longer than that.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Those from index `first` on.
    #[inline]
    pub(crate) fn iter_from(&self, first: usize) -> impl Iterator<Item = &Remote> + Clone {
        self.entries()[first..].iter().map(|entry| &*entry.thread)
    }

    pub(crate) fn ran_since(&self, census: u64) -> impl Iterator<Item = &Remote> {
        self.entries()
            .iter()
            .filter(move |entry| entry.last_ran > census)
            .map(|entry| &*entry.thread)
    }
}
