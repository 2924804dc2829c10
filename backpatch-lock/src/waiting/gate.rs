//! When readers may pass a writer that waits for other readers.
//!
//! Those others may be parked, or be waiting for the newcomer, or just be slow, and nothing tells which.
//! So newcomers pass once none of them has left for a time, and may go on passing for as long again. That
//! time grows with each such spell. If the readers are only slow, it soon outlasts them, and the writer
//! gets in.

use std::time::Duration;

use crate::sync::Stopwatch;

/// The time doubles up to this, and then grows by this.
const MOST_GROWTH: Duration = Duration::from_millis(500);

/// The times are those of `clock`, which starts when the first reader asks.
#[derive(Default)]
pub(super) struct Gate {
    clock: Stopwatch,
    /// How many were inside when a reader last asked.
    readers: u32,
    /// When one last passed, or was seen to have left.
    still_since: Duration,
    /// How long it must be still before the next spell.
    span: Duration,
    open_until: Duration,
}

impl Gate {
    /// Lets a reader by, or says when it should ask again. It needs stillness for at least `least`.
    pub(super) fn pass(&mut self, readers: u32, least: Duration) -> Result<(), Duration> {
        let now = self.clock.elapsed();
        if readers < std::mem::replace(&mut self.readers, readers) && now >= self.open_until {
            self.still_since = now;
        }
        if now >= self.open_until {
            let span = self.span.max(least);
            if now < self.still_since + span {
                return Err(self.still_since + span - now);
            }
            (self.open_until, self.span) = (now + span, span + span.min(MOST_GROWTH));
        }
        self.still_since = now;
        Ok(())
    }
}
