//! Finding a depth among a runtime's frames, without reading all that lie above it.

use alloc::vec::Vec;
use core::iter;

use crate::Frame;

/// So many frames are walked past before a search is worth its jumps.
const NEAR: usize = 16;
/// Most callers read no more frames than this.
const FEW: usize = 2;

/// What `frames` gives from the first frame whose depth is less than `depth`.
pub(crate) fn frames_below<I: Iterator<Item = Frame>>(
    frames: impl Fn() -> I,
    depth: usize,
) -> impl Iterator<Item = Frame> {
    let mut rest = frames();
    let (len, most) = rest.size_hint();
    let mut above = 0;
    let (first, jumped) = loop {
        match rest.next() {
            Some(frame) if frame.depth() >= depth => above += 1,
            first => break (first, None),
        }
        if above == NEAR && most == Some(len) {
            let index = count_above(|index| frames().nth(index).map(Frame::depth), len, depth);
            break (None, Some(index));
        }
    };
    let (mut given, mut rest) = (0, jumped.is_none().then_some(rest));
    first.into_iter().chain(iter::from_fn(move || match (&mut rest, jumped) {
        (Some(rest), _) => rest.next(),
        // `map` has no `nth` of its own. The compiler makes one, if the iterator is not used after.
        (None, Some(index)) if given < FEW => {
            given += 1;
            frames().nth(index + given - 1)
        }
        (None, index) => rest.insert(frames()).nth(index? + FEW),
    }))
}

/// How many of `len` frames are at `depth` or deeper, which the first [`NEAR`] are.
fn count_above(depth_at: impl Fn(usize) -> Option<usize>, len: usize, depth: usize) -> usize {
    let (mut low, mut high, mut reach) = (NEAR, len, NEAR);
    // Each frame is at least one shallower than the last, and exactly one where depths are counts.
    if let Some(near) = depth_at(NEAR - 1) {
        high = high.min(near.saturating_sub(depth).saturating_add(NEAR));
    }
    if high < len && depth_at(high - 1) >= Some(depth) {
        return high;
    }
    while low < high {
        let probe = low + reach.min((high - low) / 2);
        if depth_at(probe) >= Some(depth) {
            (low, reach) = (probe + 1, reach.saturating_mul(2));
        } else {
            high = probe;
        }
    }
    low
}

/// Frames that were read ahead for a tool that watches its way down the stack, so that it takes
/// linear time even if the frames must be walked.
///
/// They lie beneath a watched frame, so none can leave unreported or move to compiled code.
#[derive(Debug)]
pub(crate) struct Beneath {
    /// Outermost first.
    frames: Vec<Frame>,
    /// The watches that have been set since those were read.
    pub(crate) credit: usize,
}

impl Beneath {
    pub(crate) const fn new() -> Self {
        Self { frames: Vec::new(), credit: 0 }
    }

    /// The frame at `depth`, as it was described.
    pub(crate) fn get(&self, depth: usize) -> Option<Frame> {
        let index = self.frames.binary_search_by_key(&depth, |frame| frame.depth());
        index.ok().map(|index| self.frames[index])
    }

    /// How many frames to read ahead now. It is in proportion to the watches that pay for it.
    pub(crate) fn worth_reading(&self) -> Option<usize> {
        (self.credit >= NEAR).then(|| self.credit.saturating_mul(2))
    }

    /// Takes frames that were read ahead, innermost first.
    pub(crate) fn replace(&mut self, mut frames: Vec<Frame>) {
        frames.reverse();
        *self = Self { frames, credit: 0 };
    }

    /// Forgets the frames that the `deepest` watch no longer keeps in place.
    pub(crate) fn keep_beneath(&mut self, deepest: Option<usize>) {
        self.frames.truncate(self.frames.partition_point(|it| Some(it.depth()) < deepest));
        if deepest.is_none() {
            self.credit = 0;
        }
    }
}
