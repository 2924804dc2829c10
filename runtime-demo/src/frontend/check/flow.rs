//! Definite assignment, and where `break` and `continue` go.

use super::Checker;
use crate::frontend::diagnostic::{Result, bail};
use crate::frontend::source::Span;
use crate::frontend::syntax::{Ident, Name};
use crate::frontend::typed::Target;

/// The positions of the variables that may have no value. It is empty where control cannot be, so
/// where paths join, their sets are simply united.
#[derive(Clone, Default)]
pub(super) struct Unassigned(Vec<u64>);

impl Unassigned {
    pub fn contains(&self, position: usize) -> bool {
        self.0.get(position / 64).is_some_and(|word| word >> (position % 64) & 1 != 0)
    }

    pub fn insert(&mut self, position: usize) {
        self.0.resize(self.0.len().max(position / 64 + 1), 0);
        self.0[position / 64] |= 1 << (position % 64);
    }

    pub fn remove(&mut self, position: usize) {
        if let Some(word) = self.0.get_mut(position / 64) {
            *word &= !(1 << (position % 64));
        }
    }

    pub fn unite(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word |= other);
    }

    pub fn intersect(&mut self, other: &Self) {
        self.0.truncate(other.0.len());
        self.0.iter_mut().zip(&other.0).for_each(|(word, other)| *word &= other);
    }

    /// What one copy or join costs, in steps.
    pub fn cost(&self) -> usize {
        1 + self.0.len() / 4
    }
}

pub(super) enum JumpTarget {
    Loop,
    Switch,
    Label { name: Name, names_loop: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Jump {
    Break,
    Continue,
}

pub(super) struct Exit {
    jump: Jump,
    target: Target,
    pub unassigned: Unassigned,
}

/// A statement that is being checked and that a jump can name.
#[derive(Clone, Copy)]
pub(super) struct OpenTarget {
    pub target: Target,
    first_exit: usize,
}

impl Checker<'_> {
    pub(super) fn open_target(&mut self, kind: JumpTarget) -> OpenTarget {
        self.targets.push(kind);
        OpenTarget { target: Target(self.targets.len() - 1), first_exit: self.exits.len() }
    }

    /// Joins the paths that jump to a statement with the one that has reached this point.
    pub(super) fn land(&mut self, open: OpenTarget, jump: Jump) {
        self.model.charge(self.exits.len() - open.first_exit);
        let arrives = |exit: &mut Exit| exit.target == open.target && exit.jump == jump;
        for exit in self.exits.extract_if(open.first_exit.., arrives) {
            self.is_reachable = true;
            self.unassigned.unite(&exit.unassigned);
        }
    }

    pub(super) fn close_target(&mut self, open: OpenTarget) {
        self.land(open, Jump::Break);
        self.targets.pop();
    }

    /// Notes that control does not go on from here.
    pub(super) fn stop(&mut self) -> Unassigned {
        self.is_reachable = false;
        std::mem::take(&mut self.unassigned)
    }

    pub(super) fn find_label(&self, label: &Ident) -> Option<usize> {
        self.model.charge(self.targets.len());
        self.targets
            .iter()
            .position(|it| matches!(it, JumpTarget::Label { name, .. } if *name == label.name))
    }

    pub(super) fn jump(&mut self, jump: Jump, label: Option<&Ident>, span: Span) -> Result<Target> {
        self.model.charge(self.targets.len());
        let is_loop = |it: &JumpTarget| matches!(it, JumpTarget::Loop);
        let found = match label.map(|label| (label, self.find_label(label))) {
            Some((label, None)) => bail!(label.span, "cannot find the label `{label}`"),
            Some((_, Some(index))) if jump == Jump::Break => Some(index),
            Some((label, Some(index))) => {
                if !matches!(self.targets[index], JumpTarget::Label { names_loop: true, .. }) {
                    bail!(label.span, "cannot continue `{label}`, which does not label a loop");
                }
                Some(index + 1)
            }
            None if jump == Jump::Continue => self.targets.iter().rposition(is_loop),
            None => self.targets.iter().rposition(|it| !matches!(it, JumpTarget::Label { .. })),
        };
        let target = match (found, jump) {
            (Some(index), _) => Target(index),
            (None, Jump::Break) => bail!(span, "`break` is outside any loop or `switch`"),
            (None, Jump::Continue) => bail!(span, "`continue` is outside any loop"),
        };
        let unassigned = self.stop();
        self.exits.push(Exit { jump, target, unassigned });
        Ok(target)
    }
}
