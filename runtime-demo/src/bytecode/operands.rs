//! A set of operands that is cheap to copy and change.
//!
//! Liveness keeps two for each block, and neighbours differ in a register or two. So a set is cut
//! into pieces, and copies share every piece that neither has changed.

use std::sync::Arc;

use super::{Kind, Operand, Reg};

const KINDS: [Kind; 4] = [Kind::Int, Kind::Long, Kind::Double, Kind::Ref];

/// Four bits for each register, one for each kind.
const REGISTERS_PER_WORD: usize = 16;
const WORDS_PER_PIECE: usize = 64;

/// The steps that a new piece counts for, which bounds their memory too.
const NEW_PIECE: u64 = 256;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Operands {
    /// Most methods have no other registers, and then nothing is allocated.
    first: u64,
    pieces: Box<[Arc<[u64]>]>,
}

impl Operands {
    pub fn empty(registers: u16) -> Self {
        let words = vec![0; usize::from(registers).saturating_sub(1) / REGISTERS_PER_WORD];
        Self { first: 0, pieces: words.chunks(WORDS_PER_PIECE).map(Arc::from).collect() }
    }

    /// The piece and the word in it, unless the register is in the first word; and its lowest bit.
    fn place(reg: Reg) -> (Option<(usize, usize)>, usize) {
        let word = (reg.index() / REGISTERS_PER_WORD).checked_sub(1);
        let word = word.map(|word| (word / WORDS_PER_PIECE, word % WORDS_PER_PIECE));
        (word, reg.index() % REGISTERS_PER_WORD * KINDS.len())
    }

    /// One bit for each kind that the set has `reg` as.
    fn kinds(&self, reg: Reg) -> u64 {
        let (word, shift) = Self::place(reg);
        word.map_or(self.first, |(piece, word)| self.pieces[piece][word]) >> shift & 0xf
    }

    fn set_kinds(&mut self, reg: Reg, kinds: u64) {
        let (word, shift) = Self::place(reg);
        let change = (self.kinds(reg) ^ kinds) << shift;
        match word {
            None => self.first ^= change,
            Some(_) if change == 0 => {}
            Some((piece, word)) => Arc::make_mut(&mut self.pieces[piece])[word] ^= change,
        }
    }

    pub fn set(&mut self, Operand { reg, kind }: Operand, is_present: bool) {
        let others = self.kinds(reg) & !(1 << kind as u32);
        self.set_kinds(reg, others | u64::from(is_present) << kind as u32);
    }

    pub fn remove(&mut self, reg: Reg) {
        self.set_kinds(reg, 0);
    }

    /// Makes it agree with `other` about `reg`.
    pub fn copy_register(&mut self, reg: Reg, other: &Self) {
        self.set_kinds(reg, other.kinds(reg));
    }

    pub fn has_as_another_kind(&self, Operand { reg, kind }: Operand) -> bool {
        self.kinds(reg) & !(1 << kind as u32) != 0
    }

    /// Returns the steps of work that it took.
    pub fn add_all(&mut self, other: &Self) -> u64 {
        let covers =
            |a: &[u64], b: &[u64]| a.iter().zip(b).fold(0, |rest, (a, b)| rest | b & !a) == 0;
        self.first |= other.first;
        let mut steps = 1 + self.pieces.len() as u64;
        for (own, other) in self.pieces.iter_mut().zip(&other.pieces) {
            if Arc::ptr_eq(own, other) || covers(own, other) {
                continue;
            }
            if covers(other, own) {
                *own = Arc::clone(other);
            } else {
                *own = own.iter().zip(other.iter()).map(|(own, other)| own | other).collect();
                steps += NEW_PIECE;
            }
        }
        steps
    }

    /// In register order.
    pub fn to_vec(&self) -> Vec<Operand> {
        let words = [&self.first].into_iter().chain(self.pieces.iter().flat_map(|it| it.iter()));
        let mut operands = Vec::new();
        for (index, &word) in words.enumerate() {
            let mut rest = word;
            while rest != 0 {
                let bit = index * 64 + rest.trailing_zeros() as usize;
                operands.push(Operand { reg: Reg((bit / 4) as u16), kind: KINDS[bit % 4] });
                rest &= rest - 1;
            }
        }
        operands
    }
}
