//! A list that is linked through its members, so that it never allocates and any member can leave.

use std::cell::Cell;
use std::iter;
use std::ptr::NonNull;

type Pointer = Cell<Option<NonNull<Link>>>;

/// A member's place in one list at a time.
#[derive(Default)]
pub(crate) struct Link {
    previous: Pointer,
    next: Pointer,
}

#[derive(Default)]
pub(crate) struct List {
    first: Pointer,
    last: Pointer,
}

impl List {
    pub(crate) const fn new() -> Self {
        Self { first: Cell::new(None), last: Cell::new(None) }
    }

    #[inline]
    pub(crate) fn last(&self) -> Option<NonNull<Link>> {
        self.last.get()
    }

    /// The last member first. None may leave meanwhile.
    pub(crate) fn iter_back(&self) -> impl Iterator<Item = NonNull<Link>> {
        // SAFETY: a member stays where it is until it leaves.
        iter::successors(self.last(), |link| unsafe { link.as_ref() }.previous.get())
    }

    /// Adds `link` behind `previous`, or else at the front.
    ///
    /// # Safety
    ///
    /// `link` is in no list, and stays where it is until it is removed. `previous` is in this one.
    #[inline]
    pub(crate) unsafe fn insert(&self, previous: Option<NonNull<Link>>, link: NonNull<Link>) {
        // SAFETY: the caller's promise, and the one made for each member.
        unsafe {
            let next = previous.map_or(&self.first, |it| &it.as_ref().next).replace(Some(link));
            next.map_or(&self.last, |it| &it.as_ref().previous).set(Some(link));
            link.as_ref().previous.set(previous);
            link.as_ref().next.set(next);
        }
    }

    /// # Safety
    ///
    /// As [`Self::insert`].
    #[inline]
    pub(crate) unsafe fn push(&self, link: NonNull<Link>) {
        // SAFETY: the caller's promise.
        unsafe { self.insert(self.last(), link) }
    }

    /// # Safety
    ///
    /// `link` is in this list.
    #[inline]
    pub(crate) unsafe fn remove(&self, link: &Link) {
        let (previous, next) = (link.previous.get(), link.next.get());
        // SAFETY: its neighbours are members, which stay where they are.
        unsafe {
            previous.map_or(&self.first, |it| &it.as_ref().next).set(next);
            next.map_or(&self.last, |it| &it.as_ref().previous).set(previous);
        }
    }
}
