//! Data that is read often and replaced seldom.

use std::fmt;
use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::resident::Shared;
use super::{Mutator, Proof, Stopped, World};
use crate::engine::Core;
use crate::node::{Deferred, Limit};
use crate::sync::AtomicPtr;

/// A value that a world's threads read with one plain load, and that any of them can replace.
///
/// A reader needs no pin, lock or count, since what it loads borrows its [`Proof`], and so cannot be kept
/// across a safepoint. A writer stops nobody: the old value is dropped once every thread has passed a
/// safepoint, as a [deferred](World::defer) closure is run.
///
/// ```
/// # use suspend_point::{RcuCell, World};
/// let world = World::new();
/// let globals = RcuCell::new(&world, vec![1, 2]);
/// world.run("main", (), |me| {
///     let table = globals.load(me.proof());
///     assert_eq!(table[1], 2);
///     globals.store(me, vec![3]);
/// });
/// ```
///
/// ```compile_fail,E0502
/// # use suspend_point::{RcuCell, World};
/// let world = World::new();
/// let globals = RcuCell::new(&world, vec![1, 2]);
/// world.run("main", (), |me| {
///     let table = globals.load(me.proof());
///     globals.store(me, vec![3]);
///     assert_eq!(table[1], 2); // Kept across a safepoint.
/// });
/// ```
///
/// What is loaded borrows the cell too, so a cell that is dropped drops its value at once:
///
/// ```compile_fail,E0505
/// # use suspend_point::{RcuCell, World};
/// let world = World::new();
/// let globals = RcuCell::new(&world, vec![1, 2]);
/// world.run("main", (), |me| {
///     let table = globals.load(me.proof());
///     drop(globals);
///     assert_eq!(table[1], 2);
/// });
/// ```
///
/// Any thread may read a value, and any may drop it, later. So it can be neither an `Rc` nor a borrow:
///
/// ```
/// # use suspend_point::{RcuCell, World};
/// RcuCell::new(&World::<()>::new(), std::sync::Arc::new(7));
/// ```
///
/// ```compile_fail,E0277
/// # use suspend_point::{RcuCell, World};
/// RcuCell::new(&World::<()>::new(), std::rc::Rc::new(7));
/// ```
///
/// ```compile_fail,E0597
/// # use suspend_point::{RcuCell, World};
/// let seven = 7;
/// RcuCell::new(&World::<()>::new(), &seven);
/// ```
///
/// It keeps its world alive. Each method panics if it is given another world's thread or stop.
pub struct RcuCell<V> {
    /// From a box.
    value: AtomicPtr<V>,
    core: Shared,
    owns: PhantomData<Arc<V>>,
}

/// A value that has been replaced. It is no `Box`, since readers may still have it.
struct Old<V>(*mut V);

// SAFETY: it is only dropped.
unsafe impl<V: Send> Send for Old<V> {}

impl<V> Drop for Old<V> {
    fn drop(&mut self) {
        // SAFETY: it came from a box, and is dropped only after a grace period.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

impl<V: Send + Sync + 'static> RcuCell<V> {
    /// A cell for the threads of `world`.
    pub fn new<T>(world: &World<T>, value: V) -> Self {
        let value = AtomicPtr::new(Box::into_raw(Box::new(value)));
        Self { value, core: world.core.clone(), owns: PhantomData }
    }

    /// The value. This checks the proof's world, and writes nothing. It is safe in a signal handler.
    #[inline]
    #[track_caller]
    pub fn load<'a>(&'a self, proof: Proof<'a>) -> &'a V {
        self.expect_world(proof.core());
        // SAFETY: it is dropped only after this thread has passed a safepoint, or with the cell.
        // Acquire pairs with `store` and `update`.
        unsafe { &*self.value.load(Acquire) }
    }

    /// Replaces the value, and then [polls](Mutator::poll), so it is a safepoint. A thread that has yet
    /// to pass one may still be reading the old value.
    #[inline]
    #[track_caller]
    pub fn store<T>(&self, me: &mut Mutator<T>, value: V) {
        self.expect_world(me.proof().core());
        // Release pairs with `load`. The old value's maker is a reader, so the grace period orders its drop.
        let old = Old(self.value.swap(Box::into_raw(Box::new(value)), Release));
        me.defer(move || drop(old));
    }

    /// Replaces the value with one that is made from it, and returns the old one. If another thread replaces
    /// that meanwhile, `make` is called again, so no update is lost.
    ///
    /// This is not a safepoint, so `make` can use pointers that borrow the proof. What [`Self::store`] does at
    /// once is left to the thread's next poll.
    #[track_caller]
    pub fn update<'a>(&'a self, proof: Proof<'a>, mut make: impl FnMut(&'a V) -> V) -> &'a V {
        self.expect_world(proof.core());
        // Acquire as in `load`.
        let mut old = self.value.load(Acquire);
        loop {
            // SAFETY: as in `load`. So no newer value can have this address either.
            let value = unsafe { &*old };
            let new = Box::into_raw(Box::new(make(value)));
            // Release as in `store`. The load that found `old` has acquired it, as a failure does the next.
            match self.value.compare_exchange(old, new, Release, Acquire) {
                Ok(_) => {
                    let old = Old(old);
                    proof.0.defer(Deferred::new(move || drop(old)), Limit::Tight);
                    return value;
                }
                Err(newer) => old = newer,
            }
            // SAFETY: nobody else has seen it.
            drop(unsafe { Box::from_raw(new) });
        }
    }

    /// The value, for a stop to read or change in place, as a moving collector must.
    ///
    /// ```
    /// # use suspend_point::{RcuCell, World};
    /// let world = World::<()>::new();
    /// let roots = RcuCell::new(&world, vec![7]);
    /// let first = world.stop(|all| roots.get_mut(all)[0]);
    /// ```
    ///
    /// ```compile_fail
    /// # use suspend_point::{RcuCell, World};
    /// let world = World::<()>::new();
    /// let roots = RcuCell::new(&world, vec![7]);
    /// let first = world.stop(|all| &mut roots.get_mut(all)[0]);
    /// ```
    #[track_caller]
    pub fn get_mut<'a, T>(&'a self, all: &'a mut Stopped<'_, T>) -> &'a mut V {
        self.expect_world(all.core());
        // SAFETY: during a stop there is no proof and no `Mutator`, and we have the stop's only borrow.
        // Relaxed: the stop orders it.
        unsafe { &mut *self.value.load(Relaxed) }
    }

    #[inline]
    #[track_caller]
    fn expect_world(&self, core: *const Core) {
        assert!(
            ptr::eq(core, &**self.core),
            "used an `RcuCell` from another world: use a thread or a stop of the world that it was made with"
        );
    }
}

impl<V> Drop for RcuCell<V> {
    fn drop(&mut self) {
        // Relaxed: whatever ended the last borrow of the cell orders it.
        drop(Old(self.value.load(Relaxed)));
    }
}

impl<V> fmt::Debug for RcuCell<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RcuCell").finish_non_exhaustive()
    }
}
