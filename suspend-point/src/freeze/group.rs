//! Freezing many threads at once.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use super::round::{Member, Round};
use super::sys::Deadline;
use super::{FREEZERS, FreezeError, Frozen, Target};

/// Threads to freeze at once. Collect it from [`Target`]s, before the freeze, since that allocates.
///
/// A thread freezes only once it has a processor, so on a busy machine freezing in turn waits for
/// the scheduler again and again. A group signals all of its threads first, and waits once.
///
/// This finds every word that could be a root, as a conservative collector does:
///
/// ```
/// # use std::time::Duration;
/// # use suspend_point::freeze::{FreezeError, Group, Target};
/// /// # Safety
/// /// `mark` must not allocate, lock or panic.
/// unsafe fn scan(threads: &mut Group, mut mark: impl FnMut(usize)) -> Result<(), &'static str> {
///     // SAFETY: until the thaw we only read, and call `mark`.
///     let all = unsafe { threads.freeze_all(Duration::from_secs(1)) };
///     for outcome in all.iter() {
///         let frozen = match outcome {
///             Ok(frozen) => frozen,
///             Err(FreezeError::Exited | FreezeError::OwnThread) => continue,
///             Err(_) => return Err("a thread was not stopped"),
///         };
///         let stack = frozen.live_stack().ok_or("a thread is on another stack")?;
///         let words = stack.step_by(size_of::<usize>()).filter_map(|at| frozen.read_stack(at));
///         frozen.registers().iter().copied().chain(words).for_each(&mut mark);
///     }
///     Ok(())
/// }
/// # unsafe { scan(&mut Group::new(), |_| ()) }.unwrap();
/// ```
#[derive(Default)]
pub struct Group {
    pub(super) members: Vec<Member>,
}

impl Group {
    /// A group with no threads.
    pub const fn new() -> Self {
        Self { members: Vec::new() }
    }

    /// Removes every thread, and keeps the room for others. It may free.
    pub fn clear(&mut self) {
        self.members.clear();
    }

    /// Freezes every thread, and passes each to `visit` with its index in the group, in the order
    /// that they answer. Those that were not frozen come last.
    ///
    /// A thread thaws after its visit. If there are more threads than cores, that can take a
    /// millisecond, during which the others use its core to answer.
    ///
    /// This blocks, and orders memory, as [`Target::freeze`] does. The timeout is for them all.
    ///
    /// # Safety
    ///
    /// `visit` must keep the rules of [`Target::freeze`].
    pub unsafe fn freeze_each(
        &mut self,
        timeout: Duration,
        mut visit: impl FnMut(usize, Result<Frozen<'_>, FreezeError>),
    ) {
        Round::new(&FREEZERS, &mut self.members[..])
            .freeze_each(&Deadline::after(timeout).started(), |index, member| {
                visit(index, view(member))
            });
    }

    /// Freezes every thread, and keeps them all frozen until the result is dropped.
    ///
    /// This blocks, and orders memory, as [`Target::freeze`] does. The timeout is for them all. A
    /// thread that fails does not thaw the others.
    ///
    /// # Safety
    ///
    /// Until the thaw, the caller must keep the rules of [`Target::freeze`].
    pub unsafe fn freeze_all(&mut self, timeout: Duration) -> FrozenGroup<'_> {
        let mut round = Round::new(&FREEZERS, &mut self.members[..]);
        round.freeze_all(&Deadline::after(timeout).started());
        FrozenGroup { round, not_send: PhantomData }
    }
}

fn view(member: &Member) -> Result<Frozen<'_>, FreezeError> {
    Ok(Frozen::new(&member.entry().thread, member.registers()?, None))
}

impl Extend<Target> for Group {
    fn extend<I: IntoIterator<Item = Target>>(&mut self, targets: I) {
        self.members.extend(targets.into_iter().map(|target| Member::new(target.0)));
    }
}

impl FromIterator<Target> for Group {
    fn from_iter<I: IntoIterator<Item = Target>>(targets: I) -> Self {
        let mut group = Self::new();
        group.extend(targets);
        group
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("len", &self.members.len()).finish_non_exhaustive()
    }
}

/// The threads of a [`Group`], frozen together. Dropping this thaws them.
#[must_use = "the threads thaw when this is dropped"]
pub struct FrozenGroup<'a> {
    round: Round<'static, &'a mut [Member]>,
    not_send: PhantomData<*const ()>,
}

impl FrozenGroup<'_> {
    /// Each thread, or why it is not frozen, in the group's order. It does not block or allocate.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Result<Frozen<'_>, FreezeError>> {
        self.round.members().iter().map(view)
    }
}

impl fmt::Debug for FrozenGroup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
