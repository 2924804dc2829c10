//! No-suspend regions, which a hold waits out.

use super::Owner;
use crate::node::{Demands, Flags, Mode, Place, Site};

impl<'a> Owner<'a> {
    #[inline]
    #[track_caller]
    pub(crate) fn enter_region(self, site: Site) {
        let flags = self.flags();
        if !flags.has_any(Flags::REGIONS) {
            // A hold waits for a cooperative thread anyway, so it need not be told.
            let word = match flags.mode() {
                Mode::Cooperative => self.record().peek(),
                Mode::Preemptive if flags.has_any(Flags::BORROWED) => {
                    self.refuse("opened a region")
                }
                Mode::Preemptive => self.record().resist(Demands::HOLD),
            };
            if Demands::HOLD.any_in(word) {
                self.park_at_region(site);
                return self.local().update(Flags::entering_region);
            }
        }
        self.local().flags.set(flags.entering_region());
    }

    #[cold]
    fn park_at_region(self, site: Site) {
        if !self.is_cooperative() {
            self.park(site, self.parks_for(Demands::HOLD, self.record().peek()), Place::Door);
        } else if !self.flags().has_any(Flags::BORROWED) {
            self.park_cooperative(site, Place::Door);
        }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn leave_region(self) {
        let flags = self.flags().leaving_region();
        self.local().flags.set(flags);
        if flags.only(Flags::REGIONS.with(Flags::PREEMPTIVE)) == Flags::PREEMPTIVE {
            if flags.has_any(Flags::BORROWED) {
                self.refuse("left a region");
            }
            // A summons can only be for the door.
            if self.record().relent(Demands::NONE) {
                self.tell_requesters();
            }
        }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn region(self, site: Site) -> Region<'a> {
        self.enter_region(site);
        Region(self)
    }

    /// The region in which a requester has its turn. A running task does not park for it, which would
    /// keep its worker: a hold is still waiting for that task, and gets it at its next `.await`.
    #[inline]
    #[track_caller]
    pub(crate) fn region_for_turn(self, site: Site) -> Region<'a> {
        if self.flags().only(Flags::TASK.with(Flags::PREEMPTIVE)) != Flags::TASK {
            return self.region(site);
        }
        self.local().update(Flags::entering_region);
        Region(self)
    }
}

/// Leaves a no-suspend region when dropped.
pub(crate) struct Region<'a>(Owner<'a>);

impl Drop for Region<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.leave_region();
    }
}
