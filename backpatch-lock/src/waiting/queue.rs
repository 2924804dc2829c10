//! Queues of threads, found by an address, so that a lock needs no room for its own.
//!
//! An entry lies on its thread's stack, so nothing is allocated. A forked child starts with every
//! queue empty, whatever the parent's threads were doing.

use std::cell::Cell;
use std::marker::PhantomPinned;
use std::ops::Deref;
use std::pin::Pin;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::sync::{BUCKETS, Bell, Deadline, MutexGuard, PerProcess, Ringer, const_unless_loom};

pub(crate) struct Table<T>([Bucket<T>; BUCKETS]);

#[repr(align(64))]
struct Bucket<T>(PerProcess<List<T>>);

type Link<T> = Cell<Option<NonNull<Node<T>>>>;

/// How far from the front an entry that has been removed looks for its old place.
const FURTHEST_RETURN: usize = 16;

/// The queues of all the keys that share a bucket. Each entry is alive, since it leaves before it ends.
struct List<T> {
    /// The first entry of one queue, which leads to the first of the next.
    heads: Link<T>,
    arrivals: Cell<u64>,
    /// Tells this list from the one that a parent process had here. It is never zero.
    stamp: usize,
}

// SAFETY: the nodes are reached only through the list's lock, which amounts to sending them.
unsafe impl<T: Send> Send for List<T> {}

impl<T> Default for List<T> {
    fn default() -> Self {
        // Relaxed: it only hands out numbers.
        static STAMPS: AtomicUsize = AtomicUsize::new(1);
        Self { heads: Cell::new(None), arrivals: Cell::new(0), stamp: STAMPS.fetch_add(1, Relaxed) }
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
        let (next, previous, next_head, arrival, listed_in) = Default::default();
        let node =
            Node { key, next, previous, next_head, arrival, listed_in, bell: Bell::new(), data };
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
    /// The first entry's is the last.
    previous: Link<T>,
    /// Only the first entry's counts.
    next_head: Link<T>,
    arrival: Cell<u64>,
    /// The stamp of its list, or zero.
    listed_in: Cell<usize>,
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
    /// The [`key_of`] its node.
    pub(crate) fn node_key(&self) -> usize {
        key_of(&self.node)
    }

    pub(crate) fn has_joined(&self) -> bool {
        self.has_joined.get()
    }

    pub(crate) fn lock(self: Pin<&Self>) -> Place<'_, 't, T> {
        Place { queue: self.table.lock(self.node.key), entry: self.get_ref() }
    }

    /// Where it sleeps, for what can be done there without the lock.
    pub(crate) fn bell(&self) -> &Bell {
        &self.node.bell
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

    /// The link that leads to this queue's first entry, or would if it had one.
    fn head(&self) -> &Link<T> {
        let mut link = &self.list.heads;
        while let Some(other) = self.follow(link).filter(|head| head.key != self.key) {
            link = &other.next_head;
        }
        link
    }

    /// From front to back. The node that was last returned may be removed meanwhile.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Node<T>> {
        std::iter::successors(self.follow(self.head()), |node| self.follow(&node.next))
    }

    /// A count that goes up whenever an entry joins.
    pub(crate) fn arrivals(&self) -> u64 {
        self.list.arrivals.get()
    }

    pub(crate) fn wake(&self, node: &Node<T>) {
        self.ringer.ring(&node.bell);
    }

    fn contains(&self, node: &Node<T>) -> bool {
        node.listed_in.get() == self.list.stamp
    }

    pub(crate) fn remove(&self, node: &Node<T>) {
        if node.listed_in.replace(0) != self.list.stamp {
            return;
        }
        let (head, next) = (self.head(), self.follow(&node.next));
        if head.get() == Some(node.into()) {
            next.inspect(|next| next.next_head.set(node.next_head.get()));
            head.set(node.next.get().or(node.next_head.get()));
        } else {
            self.follow(&node.previous).inspect(|previous| previous.next.set(node.next.get()));
        }
        next.or(self.iter().next()).inspect(|after| after.previous.set(node.previous.get()));
    }

    /// Puts `node` in front of `next`, or else last.
    fn insert(&self, node: &Node<T>, next: Option<&Node<T>>) {
        let (head, link) = (self.head(), Some(node.into()));
        let first = self.follow(head);
        node.listed_in.set(self.list.stamp);
        node.next.set(next.map(NonNull::from));
        node.previous.set(next.or(first).map_or(link, |after| after.previous.replace(link)));
        if head.get() == node.next.get() {
            node.next_head.set(first.and_then(|first| first.next_head.get()));
            head.set(link);
        } else {
            self.follow(&node.previous).inspect(|previous| previous.next.set(link));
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

    /// Joins the queue at the back. If it has been removed since it joined, it goes back to its place, or
    /// as near to that as a short search finds.
    pub(crate) fn join(&self) {
        let (queue, node) = (&self.queue, self.own());
        if !self.entry.has_joined.replace(true) {
            node.arrival.set(queue.list.arrivals.replace(queue.arrivals() + 1));
            queue.insert(node, None);
        } else if !queue.contains(node) {
            let mut others = queue.iter().enumerate();
            let next = others.find(|(at, it)| *at == FURTHEST_RETURN || it.arrival > node.arrival);
            queue.insert(node, next.map(|(_, next)| next));
        }
    }

    /// Joins the queue, or moves, at the front, as if it had been the first to arrive.
    pub(crate) fn go_first(&self) {
        self.entry.has_joined.set(true);
        self.own().arrival.set(0);
        self.queue.remove(self.own());
        self.queue.insert(self.own(), self.queue.iter().next());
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
