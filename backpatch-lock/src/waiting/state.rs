//! The bits of a lock's word, and what each kind of access needs of them.

/// The bit of a lock's word that sends acquires and releases to its queue. It changes only while
/// that queue is locked.
pub(crate) const QUEUED: u32 = 1;
pub(crate) const WRITER: u32 = 1 << 1;
pub(crate) const UPGRADABLE: u32 = 1 << 2;
/// The unit in which the remaining bits count plain readers.
pub(crate) const READER: u32 = 1 << 3;
pub(crate) const READERS: u32 = !(READER - 1);

/// A lock's word, as its waiters see it: made of the bits above.
///
/// All three are relaxed, and give no access to the data. A release and `mark` are
/// read-modify-writes of one word, so either the release sees `QUEUED` or `mark` sees the release.
pub(crate) trait LockWord: Sync {
    fn state(&self) -> u32;
    /// Sets `QUEUED`, and returns the state as it was.
    fn mark(&self) -> u32;
    /// Clears `QUEUED`.
    fn unmark(&self);
}

/// What a thread wants of a lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    /// A read by a thread that may be a reader already.
    ReadAgain,
    Upgradable,
    Write,
    /// From `Upgradable`, which the thread holds, to `Write`.
    Upgrade,
}

impl Access {
    /// What it adds to the word.
    #[inline]
    pub(crate) fn bit(self) -> u32 {
        match self {
            Self::Read | Self::ReadAgain => READER,
            Self::Upgradable => UPGRADABLE,
            Self::Write | Self::Upgrade => WRITER,
        }
    }

    #[inline]
    pub(crate) fn is_blocked_by(self, state: u32) -> bool {
        let conflicts = match self {
            Self::Read | Self::ReadAgain => WRITER,
            Self::Upgradable => WRITER | UPGRADABLE,
            Self::Write => WRITER | UPGRADABLE | READERS,
            Self::Upgrade => READERS,
        };
        state & conflicts != 0
    }

    /// Whether the waiters may be waiting for this very thread, so that it must not wait for them.
    #[inline]
    pub(crate) fn is_by_holder(self) -> bool {
        matches!(self, Self::ReadAgain | Self::Upgrade)
    }
}
