//! Loads and checks that need not be made again.
//!
//! Cranelift reuses a load, but not across a branch inside a loop, and every check is a branch. So the
//! emitter keeps the latest ones with its state. A store forgets the loads of its region, and whatever
//! may move objects or synchronize forgets everything.

use cranelift_codegen::ir::{DataFlowGraph, InstructionData, Value};

use crate::bytecode::Storage;

/// How many are kept, and how deep two expressions are compared.
const MOST: usize = 24;
const DEEPEST: usize = 8;

/// A place in the heap, or a static field.
#[derive(Clone, Copy, PartialEq)]
pub struct Location {
    pub region: u32,
    pub base: Value,
    pub offset: u32,
    pub storage: Storage,
}

#[derive(Clone, Copy, PartialEq)]
enum Fact {
    Holds(Location, Value),
    IsZero(Value),
}

/// True on every path to here. The oldest is first.
#[derive(Clone, Default)]
pub struct Known(Vec<Fact>);

impl Known {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn value_at(&self, graph: &DataFlowGraph, wanted: Location) -> Option<Value> {
        self.0.iter().rev().find_map(|fact| match *fact {
            Fact::Holds(at, value) if Location { base: wanted.base, ..at } == wanted => {
                are_equal(graph, at.base, wanted.base, DEEPEST).then_some(value)
            }
            _ => None,
        })
    }

    pub fn is_zero(&self, graph: &DataFlowGraph, value: Value) -> bool {
        (self.0.iter())
            .any(|it| matches!(*it, Fact::IsZero(it) if are_equal(graph, it, value, DEEPEST)))
    }

    pub fn learn_value(&mut self, at: Location, value: Value) {
        self.learn(Fact::Holds(at, value));
    }

    pub fn learn_zero(&mut self, value: Value) {
        self.learn(Fact::IsZero(value));
    }

    fn learn(&mut self, fact: Fact) {
        if self.0.len() == MOST {
            self.0.remove(0);
        }
        self.0.push(fact);
    }

    pub fn forget_region(&mut self, region: u32) {
        self.0.retain(|fact| !matches!(fact, Fact::Holds(at, _) if at.region == region));
    }

    pub fn forget_all(&mut self) {
        self.0.clear();
    }

    /// Keeps what `other` has too.
    pub fn meet(&mut self, other: &Self) {
        self.0.retain(|fact| other.0.contains(fact));
    }
}

/// Whether the two are the same arithmetic on the same values.
fn are_equal(graph: &DataFlowGraph, a: Value, b: Value, depth: usize) -> bool {
    use InstructionData::{Binary, IntCompare, Unary, UnaryImm};
    if a == b {
        return true;
    }
    let [Some(first), Some(second)] = [a, b].map(|it| graph.value_def(it).inst()) else {
        return false;
    };
    let (one, other) = (graph.insts[first], graph.insts[second]);
    let is_alike = match (one, other) {
        (UnaryImm { imm, .. }, UnaryImm { imm: other, .. }) => imm == other,
        (IntCompare { cond, .. }, IntCompare { cond: other, .. }) => cond == other,
        (Unary { .. }, Unary { .. }) | (Binary { .. }, Binary { .. }) => true,
        _ => false,
    };
    let mut operands = graph.inst_args(first).iter().zip(graph.inst_args(second));
    is_alike
        && depth > 0
        && (one.opcode(), graph.value_type(a)) == (other.opcode(), graph.value_type(b))
        && operands.all(|(&a, &b)| are_equal(graph, a, b, depth - 1))
}
