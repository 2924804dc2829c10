//! A method's loops.

use std::collections::BTreeMap;

use super::{Method, Pc};

/// The instructions from an [`Op::Loop`](super::Op::Loop) to the last one that branches to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    pub head: Pc,
    pub last: Pc,
}

impl Loop {
    pub fn contains(self, pc: Pc) -> bool {
        (self.head..=self.last).contains(&pc)
    }
}

/// The loops of `method`, ordered by head. An outer loop whose last backward branch is inside an
/// inner one (`continue outer`) is extended to the end of that one, so they always nest.
pub fn loops(method: &Method) -> Vec<Loop> {
    let mut lasts = BTreeMap::new();
    for pc in 0..method.code.len() as Pc {
        lasts.extend(method.targets(pc).filter(|&head| head <= pc).map(|head| (head, pc)));
    }
    let mut loops: Vec<Loop> = lasts.into_iter().map(|(head, last)| Loop { head, last }).collect();
    let mut later: Vec<Loop> = Vec::new();
    for outer in loops.iter_mut().rev() {
        while let Some(inner) = later.pop_if(|inner| inner.head <= outer.last) {
            outer.last = outer.last.max(inner.last);
        }
        later.push(*outer);
    }
    loops
}
