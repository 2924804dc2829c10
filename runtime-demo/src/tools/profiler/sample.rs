//! What goes through the queue. A sample is its frames, innermost first, and then its owner and
//! its weight. A frame is one word, which in a profile by line is followed by its line, or zero.
//! A metadata record is the word of one method.

use crate::bytecode::MethodId;

/// A frame that is no method of the program. Its word is above every method's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Marker {
    Collector,
    Compiler,
    /// Anything else that a thread does with no guest frame.
    Runtime,
    /// An expression that a debugger is evaluating.
    Evaluation,
    /// Stands for the outer frames of a stack that was too deep.
    Truncated,
}

impl Marker {
    const ALL: [Self; 5] =
        [Self::Collector, Self::Compiler, Self::Runtime, Self::Evaluation, Self::Truncated];

    pub fn name(self) -> &'static str {
        match self {
            Self::Collector => "[collector]",
            Self::Compiler => "[compiler]",
            Self::Runtime => "[runtime]",
            Self::Evaluation => "[evaluation]",
            Self::Truncated => "[truncated]",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Method(MethodId),
    Marker(Marker),
    /// What the frames outside it wait for, and those inside it hold. The ledger has its name.
    Monitor(u32),
}

impl Frame {
    /// Above every method's word.
    const MONITOR: u32 = 1 << 31;

    pub fn word(self) -> u32 {
        match self {
            Self::Method(id) => id.0,
            Self::Marker(marker) => !(marker as u32),
            Self::Monitor(number) => Self::MONITOR | number,
        }
    }

    pub fn from_word(word: u32) -> Self {
        match Marker::ALL.get(!word as usize) {
            Some(&marker) => Self::Marker(marker),
            None if word >= Self::MONITOR => Self::Monitor(word - Self::MONITOR),
            None => Self::Method(MethodId(word)),
        }
    }
}
