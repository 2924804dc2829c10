//! Queues of threads, found by an address, so that a lock needs no room for its own.
//!
//! An entry lies on its thread's stack, so nothing is allocated. A forked child starts with every
//! queue empty, whatever the parent's threads were doing.

use std::cell::Cell;
use std::marker::PhantomPinned;
use std::ops::Deref;
use std::pin::Pin;
use std::ptr::{self, NonNull};

use crate::sync::{BUCKETS, Bell, Deadline, MutexGuard, PerProcess, Ringer, const_unless_loom};

pub(crate) struct Table<T>([Bucket<T>; BUCKETS]);

#[repr(align(64))]
struct Bucket<T>(PerProcess<List<T>>);

type Link<T> = Cell<Option<NonNull<Node<T>>>>;

/// The entries of all the keys that share a bucket. Each is alive, since it leaves before it ends.
struct List<T> {
    first: Link<T>,
    last: Link<T>,
    arrivals: Cell<u64>,
}

// SAFETY: the nodes are reached only through the list's lock, which amounts to sending them.
unsafe impl<T: Send> Send for List<T> {}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { first: Cell::new(None), last: Cell::new(None), arrivals: Cell::new(0) }
    }
}

impl<T> Table<T> {
    const_unless_loom! {
        pub(crate) fn new() -> Self {
            #[cfg(not(all(loom, feature = "loom")))]
            return Self([const { Bucket(PerProcess::new()) }; BUCKETS]);
            #[cfg(all(loom, feature = "loom"))]
            return Self([Bucket(PerProcess::new())]);
        }
    }

    /// Locks the queue of `key`. No thread locks two at once, or passes a safepoint meanwhile.
    pub(crate) fn lock(&self, key: usize) -> Queue<'_, T> {
        let hash = (key as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mutex = &self.0[(((hash >> 32) * BUCKETS as u64) >> 32) as usize].0;
        Queue { key, mutex, list: mutex.lock(), ringer: Ringer::new() }
    }

    /// Makes an entry for the queue of `key`, which it has yet to join.
    pub(crate) fn entry(&self, key: usize, data: T) -> Entry<'_, T> {
        let (next, arrival, is_queued) = Default::default();
        let node = Node { key, next, arrival, is_queued, bell: Bell::new(), data };
        Entry { table: self, node, has_joined: Cell::new(false), _pinned: PhantomPinned }
    }
}

pub(crate) fn key_of<T: ?Sized>(place: &T) -> usize {
    ptr::from_ref(place).addr()
}

/// The part of an entry that all threads see, while they have its queue locked.
pub(crate) struct Node<T> {
    key: usize,
    next: Link<T>,
    arrival: Cell<u64>,
    is_queued: Cell<bool>,
    bell: Bell,
    data: T,
}

impl<T> Node<T> {
    /// What [`Queue::arrivals`] was just before it joined.
    pub(crate) fn arrival(&self) -> u64 {
        self.arrival.get()
    }
}

impl<T> Deref for Node<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.data
    }
}

/// A thread's own place in a queue. It leaves when it is dropped.
pub(crate) struct Entry<'t, T> {
    table: &'t Table<T>,
    node: Node<T>,
    /// Whether another thread may be using the node. Only the owner touches this.
    has_joined: Cell<bool>,
    _pinned: PhantomPinned,
}

impl<'t, T> Entry<'t, T> {
    pub(crate) fn has_joined(&self) -> bool {
        self.has_joined.get()
    }

    pub(crate) fn lock(self: Pin<&Self>) -> Place<'_, 't, T> {
        Place { queue: self.table.lock(self.node.key), entry: self.get_ref() }
    }
}

impl<T> Drop for Entry<'_, T> {
    fn drop(&mut self) {
        if self.has_joined() {
            self.table.lock(self.node.key).remove(&self.node);
        }
    }
}

/// A locked queue.
pub(crate) struct Queue<'t, T> {
    key: usize,
    mutex: &'t PerProcess<List<T>>,
    list: MutexGuard<'t, List<T>>,
    /// After `list`, so that it is dropped after the unlock.
    ringer: Ringer,
}

impl<T> Queue<'_, T> {
    fn follow(&self, link: &Link<T>) -> Option<&Node<T>> {
        // SAFETY: an entry that has joined does not end until its owner has had this lock.
        link.get().map(|node| unsafe { node.as_ref() })
    }

    fn whole_bucket(&self) -> impl Iterator<Item = &Node<T>> {
        std::iter::successors(self.follow(&self.list.first), |node| self.follow(&node.next))
    }

    /// From front to back. The node that was last returned may be removed meanwhile.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Node<T>> {
        self.whole_bucket().filter(|node| node.key == self.key)
    }

    /// A count that goes up whenever an entry joins.
    pub(crate) fn arrivals(&self) -> u64 {
        self.list.arrivals.get()
    }

    pub(crate) fn wake(&self, node: &Node<T>) {
        self.ringer.ring(&node.bell);
    }

    pub(crate) fn remove(&self, node: &Node<T>) {
        if !node.is_queued.replace(false) {
            return;
        }
        let before = self.whole_bucket().take_while(|other| !ptr::eq(*other, node)).last();
        let link = before.map_or(&self.list.first, |before| &before.next);
        // It is missing only if its own thread has forked since it joined.
        if link.get().is_some() {
            link.set(node.next.get());
            if node.next.get().is_none() {
                self.list.last.set(before.map(NonNull::from));
            }
        }
    }
}

/// An entry, with its queue locked.
pub(crate) struct Place<'e, 't, T> {
    pub(crate) queue: Queue<'t, T>,
    /// Pinned.
    entry: &'e Entry<'t, T>,
}

impl<T> Place<'_, '_, T> {
    pub(crate) fn own(&self) -> &Node<T> {
        &self.entry.node
    }

    /// Joins the queue, unless it has joined already.
    pub(crate) fn join(&self, at_front: bool) {
        if self.entry.has_joined.replace(true) {
            return;
        }
        let (list, node) = (&*self.queue.list, self.own());
        node.is_queued.set(true);
        node.arrival.set(list.arrivals.replace(list.arrivals.get() + 1));
        let last = self.queue.follow(&list.last).filter(|_| !at_front);
        node.next.set(last.map_or(&list.first, |last| &last.next).replace(Some(node.into())));
        if node.next.get().is_none() {
            list.last.set(Some(node.into()));
        }
    }

    pub(crate) fn leave(&self) {
        self.queue.remove(self.own());
        self.entry.has_joined.set(false);
    }

    /// Unlocks the queue until the entry is woken or `until` has passed. It may return early.
    pub(crate) fn sleep(self, until: &Deadline) -> Self {
        let Self { queue: Queue { key, mutex, list, ringer }, entry } = self;
        let list = entry.node.bell.sleep(mutex, list, ringer, until);
        Self { queue: Queue { key, mutex, list, ringer: Ringer::new() }, entry }
    }
}
