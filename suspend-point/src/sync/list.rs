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

impl Link {
    #[inline]
    pub(crate) fn previous(&self) -> Option<NonNull<Self>> {
        self.previous.get()
    }

    /// Whether a member is its list's only one.
    #[inline]
    pub(crate) fn is_alone(&self) -> bool {
        self.previous.get().is_none() & self.next.get().is_none()
    }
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

    #[inline]
    pub(crate) fn first(&self) -> Option<NonNull<Link>> {
        self.first.get()
    }

    /// Only the member that has just been given may leave meanwhile.
    pub(crate) fn iter(&self) -> impl Iterator<Item = NonNull<Link>> + Clone + use<> {
        // SAFETY: a member stays where it is until it leaves. Its successor is read before it is given.
        iter::successors(self.first(), |link| unsafe { link.as_ref() }.next.get())
    }

    /// The same, with the last member first.
    pub(crate) fn iter_back(&self) -> impl Iterator<Item = NonNull<Link>> + use<> {
        // SAFETY: a member stays where it is until it leaves.
        iter::successors(self.last(), |link| unsafe { link.as_ref() }.previous.get())
    }

    /// Empties it without touching its members: its only one, or those that a fork has lost.
    #[inline]
    pub(crate) fn forget(&self) {
        self.first.take();
        self.last.take();
    }

    /// # Safety
    ///
    /// `link` is in no list, and stays where it is until it is removed.
    #[inline]
    pub(crate) unsafe fn push(&self, link: NonNull<Link>) {
        let previous = self.last.replace(Some(link));
        // SAFETY: the caller's promise, and the one made for each member.
        unsafe {
            previous.map_or(&self.first, |it| &it.as_ref().next).set(Some(link));
            link.as_ref().previous.set(previous);
            link.as_ref().next.set(None);
        }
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
