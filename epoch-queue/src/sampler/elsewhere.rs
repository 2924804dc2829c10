//! Systems that have no alarms, and do not say where a thread sleeps. Each sample is a freeze.

use core::time::Duration;
use std::io;

use suspend_point::freeze::{FreezeError, Frozen, Group, Target};

use super::Asleep;

pub(super) enum Alarm {}

impl Alarm {
    pub(super) fn new(_: &Target, _: Option<Duration>) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// # Safety
    ///
    /// None here: the contract is that of Linux.
    pub(super) unsafe fn listen(
        _: &mut [(Self, u64)],
        timeout: Duration,
        _: impl FnMut(usize, u64, Result<Frozen<'_>, FreezeError>) -> bool,
    ) {
        std::thread::sleep(timeout);
    }
}

impl<'a> Extend<&'a Alarm> for Group {
    fn extend<I: IntoIterator<Item = &'a Alarm>>(&mut self, _: I) {}
}

#[derive(Default)]
pub(super) struct Watch(());

impl Watch {
    pub(super) fn look(&mut self, _: &Target, _: usize) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn asleep(&self) -> Option<&Asleep> {
        None
    }

    pub(super) fn still_sleeps(&self, _: &Target) -> bool {
        false
    }
}

pub(super) fn processor_time(_: &Target) -> Option<Duration> {
    None
}
