//! Finding a depth among a runtime's frames, without reading all that lie above it.

use crate::Frame;

/// So many frames are walked past before a search is worth its jumps.
const NEAR: usize = 16;

/// What `frames` gives from the first frame whose depth is less than `depth`.
pub(crate) fn frames_below<I: Iterator<Item = Frame>>(
    frames: impl Fn() -> I,
    depth: usize,
) -> impl Iterator<Item = Frame> {
    let mut rest = frames();
    let (len, most) = rest.size_hint();
    let mut above = 0;
    let first = loop {
        match rest.next() {
            Some(frame) if frame.depth() >= depth => above += 1,
            first => break first,
        }
        if above == NEAR && most == Some(len) {
            let index = count_above(|index| frames().nth(index).map(Frame::depth), len, depth);
            rest = frames();
            break rest.nth(index);
        }
    };
    first.into_iter().chain(rest)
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
