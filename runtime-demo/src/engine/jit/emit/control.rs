//! Branches and loops, and the order in which a method's instructions are emitted.
//!
//! Instructions are emitted in order, so every edge into one is known by the time it is reached,
//! back edges aside. OSR code starts in the middle of loops. It finishes the turn of each and then
//! emits the loop whole, so that every loop still has one entry.

use std::collections::BTreeMap;

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData, MemFlagsData, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::state::{Cell, Edge, Facts, Place, machine_type};
use super::{Emitter, Error};
use crate::bytecode::{Condition, Kind, Loop, Native, Op, Pc, Reg};

/// A small loop that calls nothing is emitted several times over, with one poll for all the copies.
/// These bound the copies, and their instructions together.
const MOST_COPIES: usize = 8;
const UNROLLED_SIZE: usize = 96;

/// The control flow of one activation.
#[derive(Default)]
pub struct Flow {
    /// Edges to instructions that have not been emitted yet.
    pending: BTreeMap<Pc, Vec<Edge>>,
    loops: FxHashMap<Pc, OpenLoop>,
    /// For an inlined method, the edges out of it, each with its result.
    returns: Vec<(Edge, Option<Cell>)>,
}

struct OpenLoop {
    /// Where a turn starts.
    head: Block,
    /// Leads to `head`. A poll comes back here, so that in `head` invariants really are invariant.
    preheader: Block,
    /// The cells that both blocks take as parameters.
    parameters: Vec<usize>,
    /// Kept in a register, if the loop calls nothing.
    poll_word: Option<Value>,
    /// How many copies of the body are still to follow the one being emitted.
    copies_left: usize,
    /// Edges to the next copy are pending.
    is_continuing: bool,
}

impl Flow {
    /// Where emission goes on, having reached `pc`.
    fn next(&self, pc: Pc, loops: &[Loop]) -> Option<Pc> {
        let ahead = self.pending.range(pc..).next().map(|(&ahead, _)| ahead);
        let Some((&head, _)) = self.pending.range(..pc).next_back() else { return ahead };
        let is_inside = |&ahead: &Pc| loops.iter().any(|it| it.head == head && it.contains(ahead));
        ahead.filter(is_inside).or(Some(head))
    }
}

impl Emitter<'_> {
    /// Emits the current activation from `start`. Returns the edges that return, if it is inlined.
    pub(super) fn method_body(&mut self, start: Pc) -> Result<Vec<(Edge, Option<Cell>)>, Error> {
        let method = self.current.method.clone();
        let mut flow = Flow::default();
        flow.pending.insert(start, vec![self.edge()]);
        self.pc = start;
        while let Some(pc) = flow.next(self.pc, &method.loops) {
            let mut edges = flow.pending.remove(&pc).unwrap_or_default();
            let live = method.liveness.before(&method.facts.body, pc);
            edges.iter_mut().for_each(|edge| edge.state.keep(self.current.offset, &live));
            self.merge(edges);
            self.pc = pc;
            loop {
                let goes_on = self.instruction(&mut flow)?;
                self.pc += 1;
                if !goes_on {
                    break;
                }
                if flow.pending.range(..=self.pc).next().is_some() {
                    flow.pending.entry(self.pc).or_default().push(self.edge());
                    break;
                }
            }
        }
        Ok(flow.returns)
    }

    /// Emits `op` if it is a branch or a return.
    pub(super) fn branch(&mut self, op: Op, flow: &mut Flow) -> bool {
        let (condition, target) = match op {
            Op::IfInt { is, a, b, target } | Op::IfLong { is, a, b, target } => {
                let (a, b) = (self.get(a), self.get(b));
                (self.cursor.ins().icmp(integer_condition(is), a, b), target)
            }
            Op::IfIntImm { is, a, imm, target } => {
                let (a, b) = (self.get(a), self.constant(Kind::Int, imm as u64));
                (self.cursor.ins().icmp(integer_condition(is), a, b), target)
            }
            Op::IfDouble { is, a, b, target } => {
                let (a, b) = (self.get(a), self.get(b));
                // AArch64 has no "unordered or less" branch, so those test the opposite.
                let (ordered, is_negated) = float_condition(is);
                let holds = self.cursor.ins().fcmp(ordered, a, b);
                if is_negated {
                    let stay = self.fork(holds);
                    self.go_to(target, flow);
                    self.resume(stay);
                    return true;
                }
                (holds, target)
            }
            Op::IfSame { same, a, b, target } => {
                let (a, b) = (self.get(a), self.get(b));
                (
                    self.cursor.ins().icmp(if same { IntCC::Equal } else { IntCC::NotEqual }, a, b),
                    target,
                )
            }
            Op::IfNull { null, a, target } => {
                let value = self.get(a);
                let is = if null { IntCC::Equal } else { IntCC::NotEqual };
                let condition = self.cursor.ins().icmp_imm_u(is, value, 0);
                let taken = self.fork(condition);
                self.take(taken, target, flow, (!null).then_some(a));
                self.learn(a, |facts| facts.is_non_null |= null);
                return true;
            }
            _ => return self.transfer(op, flow),
        };
        let taken = self.fork(condition);
        self.take(taken, target, flow, None);
        true
    }

    /// Sends `edge`, on which `non_null` is not null, to `target`.
    fn take(&mut self, edge: Edge, target: Pc, flow: &mut Flow, non_null: Option<Reg>) {
        let stay = self.edge();
        self.resume(edge);
        non_null.inspect(|&reg| self.learn(reg, |facts| facts.is_non_null = true));
        self.go_to(target, flow);
        self.resume(stay);
    }

    fn transfer(&mut self, op: Op, flow: &mut Flow) -> bool {
        match op {
            Op::Loop {} => {}
            Op::Jump { target } => self.go_to(target, flow),
            Op::Switch { a, table } => self.switch(a, table, flow),
            Op::Return { a, .. } if self.current.caller.is_some() => {
                let result = self.loaded(a);
                flow.returns.push((self.edge(), Some(result)));
            }
            Op::ReturnVoid {} if self.current.caller.is_some() => {
                flow.returns.push((self.edge(), None))
            }
            Op::Return { kind, a } => {
                let value = self.get(a);
                let bits = match kind {
                    Kind::Int => self.cursor.ins().uextend(I64, value),
                    Kind::Double => self.cursor.ins().bitcast(I64, MemFlagsData::new(), value),
                    Kind::Long | Kind::Ref => value,
                };
                self.cursor.ins().return_(&[bits]);
            }
            Op::ReturnVoid {} => {
                let nothing = self.cursor.ins().iconst(I64, 0);
                self.cursor.ins().return_(&[nothing]);
            }
            _ => return false,
        }
        true
    }

    /// Ends the current block with a jump to `target`.
    fn go_to(&mut self, target: Pc, flow: &mut Flow) {
        let Some(open) = flow.loops.get_mut(&target).filter(|_| target <= self.pc) else {
            return flow.pending.entry(target).or_default().push(self.edge());
        };
        if open.copies_left > 0 {
            open.is_continuing = true;
            return flow.pending.entry(target).or_default().push(self.edge());
        }
        let poll_word = open.poll_word.unwrap_or_else(|| self.poll_word_address());
        let arguments = self.block_arguments(&open.parameters);
        let polling = self.fork_on_poll(poll_word);
        self.cursor.ins().jump(open.head, &arguments);

        let Some(polling) = polling else { return };
        self.resume(polling);
        let pc = std::mem::replace(&mut self.pc, target);
        self.poll();
        self.pc = pc;
        let arguments = self.block_arguments(&open.parameters);
        self.cursor.ins().jump(open.preheader, &arguments);
    }

    /// Starts the loop whose head is the current instruction. The registers that it uses become
    /// block parameters, and the rest wait in their slots.
    pub(super) fn open_loop(&mut self, flow: &mut Flow) {
        let (activation, head_pc) = (self.current.clone(), self.pc);
        if let Some(open) = flow.loops.get_mut(&head_pc).filter(|open| open.is_continuing) {
            (open.copies_left, open.is_continuing) = (open.copies_left - 1, false);
            return;
        }
        let body = activation.body();
        let Some(&Loop { head, last }) =
            activation.method.loops.iter().find(|it| it.head == head_pc)
        else {
            return;
        };
        let ops = &body.code[head as usize..=last as usize];
        let defs = ops.iter().filter_map(|op| op.effects().def);
        let assigned: FxHashSet<usize> = defs.map(|def| activation.cell(def.reg)).collect();
        let reads = (head..=last).flat_map(|pc| body.reads(pc));
        let read: FxHashSet<usize> = reads.map(|read| activation.cell(read.reg)).collect();

        self.keep_live_before(head);
        if self.optimize && !activation.method.facts.breakpoints.contains(&head) {
            // If one of these is null the first turn throws, so the test can be made once, here.
            let straight = ops.iter().map(|op| (op.effects(), *op));
            let straight = straight.take_while(|(it, _)| !it.ends && it.branch.is_none());
            for reg in straight.filter_map(|(_, op)| dereferenced(op)) {
                if !assigned.contains(&activation.cell(reg)) {
                    self.non_null(reg);
                }
            }
        }
        self.exit = None;

        let mut parameters = Vec::new();
        let mut inside = self.state.clone();
        for (index, mut cell) in self.state.clone().cells() {
            let varies = assigned.contains(&index);
            if varies {
                (cell.is_stored, cell.facts) = (false, Facts::default());
            } else {
                self.store_cell(index);
                cell.is_stored = true;
            }
            if varies || !matches!(cell.place, Place::Constant(_)) {
                cell.place = Place::Slot;
                parameters.extend((varies || read.contains(&index)).then_some(index));
            }
            inside.set(index, cell);
        }
        let arguments = self.block_arguments(&parameters);
        let [preheader, head_block] = [(); 2].map(|()| self.new_block());
        self.cursor.ins().jump(preheader, &arguments);

        let mut forwarded = Vec::new();
        for &index in &parameters {
            let cell = inside.get(index).expect("a parameter is live");
            let dfg = &mut self.cursor.func.dfg;
            forwarded.push(dfg.append_block_param(preheader, machine_type(cell.kind)).into());
            let value = dfg.append_block_param(head_block, machine_type(cell.kind));
            inside.set(index, Cell { place: Place::Value(value), ..cell });
        }
        self.cursor.goto_bottom(preheader);
        let is_leaf = ops[1..].iter().all(is_simple);
        let poll_word = is_leaf.then(|| self.poll_word_address());
        self.cursor.ins().jump(head_block, &forwarded);
        self.resume(Edge { block: head_block, state: inside });
        let copies = if is_leaf && self.optimize { UNROLLED_SIZE / ops.len() } else { 1 };
        let open = OpenLoop {
            head: head_block,
            preheader,
            parameters,
            poll_word,
            copies_left: copies.clamp(1, MOST_COPIES) - 1,
            is_continuing: false,
        };
        flow.loops.insert(head, open);
    }

    fn switch(&mut self, key: Reg, table: u32, flow: &mut Flow) {
        let (method, key) = (self.current.method.clone(), self.get(key));
        let table = &method.facts.body.switches[table as usize];
        let mut blocks = BTreeMap::new();
        for target in method.facts.body.targets(self.pc) {
            blocks.entry(target).or_insert_with(|| self.new_block());
        }
        let cases: Vec<_> =
            table.cases.iter().map(|&(key, target)| (key, blocks[&target])).collect();
        self.search(key, &cases, blocks[&table.default]);
        let state = self.state.clone();
        for (target, block) in blocks {
            self.resume(Edge { block, state: state.clone() });
            self.go_to(target, flow);
        }
    }

    /// A jump table where the keys are dense, and a binary search elsewhere.
    fn search(&mut self, key: Value, cases: &[(i32, Block)], default: Block) {
        let (Some(&(first, _)), Some(&(last, _))) = (cases.first(), cases.last()) else {
            self.cursor.ins().jump(default, &[]);
            return;
        };
        let width = last.abs_diff(first) as usize + 1;
        if cases.len() <= 3 {
            for &(case, block) in cases {
                let case = self.constant(Kind::Int, case as u64);
                let matches = self.cursor.ins().icmp(IntCC::Equal, key, case);
                self.branch_to(matches, block);
            }
            self.cursor.ins().jump(default, &[]);
        } else if width <= cases.len() * 4 {
            let mut blocks = vec![default; width];
            cases.iter().for_each(|&(case, block)| blocks[case.abs_diff(first) as usize] = block);
            let dfg = &mut self.cursor.func.dfg;
            let calls: Vec<_> =
                blocks.into_iter().map(|block| dfg.block_call(block, &[])).collect();
            let table = JumpTableData::new(dfg.block_call(default, &[]), &calls);
            let table = self.cursor.func.create_jump_table(table);
            let first = self.constant(Kind::Int, first as u64);
            let index = self.cursor.ins().isub(key, first);
            self.cursor.ins().br_table(index, table);
        } else {
            let (low, high) = cases.split_at(cases.len() / 2);
            let pivot = self.constant(Kind::Int, high[0].0 as u64);
            let is_high = self.cursor.ins().icmp(IntCC::SignedGreaterThanOrEqual, key, pivot);
            let upper = self.fork(is_high);
            self.search(key, low, default);
            self.resume(upper);
            self.search(key, high, default);
        }
    }
}

/// Whether `op` is compiled with no call and no loop.
fn is_simple(op: &Op) -> bool {
    match op {
        Op::Native { native, .. } => matches!(native, Native::Sqrt | Native::Floor),
        Op::Loop {} | Op::Call { .. } | Op::CallVirtual { .. } => false,
        _ => true,
    }
}

/// The register that `op` throws for, if it is null.
fn dereferenced(op: Op) -> Option<Reg> {
    use Op::*;
    match op {
        GetField8 { object, .. }
        | GetField16 { object, .. }
        | GetField32 { object, .. }
        | GetField64 { object, .. }
        | PutField8 { object, .. }
        | PutField16 { object, .. }
        | PutField32 { object, .. }
        | PutField64 { object, .. } => Some(object),
        Length { array, .. }
        | GetElement8 { array, .. }
        | GetElement16 { array, .. }
        | GetElement32 { array, .. }
        | GetElement64 { array, .. }
        | PutElement8 { array, .. }
        | PutElement16 { array, .. }
        | PutElement32 { array, .. }
        | PutElement64 { array, .. }
        | PutElementChecked { array, .. } => Some(array),
        _ => None,
    }
}

fn integer_condition(condition: Condition) -> IntCC {
    match condition {
        Condition::Eq => IntCC::Equal,
        Condition::Ne => IntCC::NotEqual,
        Condition::Lt | Condition::NotGe => IntCC::SignedLessThan,
        Condition::Le | Condition::NotGt => IntCC::SignedLessThanOrEqual,
        Condition::Gt | Condition::NotLe => IntCC::SignedGreaterThan,
        Condition::Ge | Condition::NotLt => IntCC::SignedGreaterThanOrEqual,
    }
}

/// An ordered comparison, and whether `condition` is its negation.
fn float_condition(condition: Condition) -> (FloatCC, bool) {
    match condition {
        Condition::Eq => (FloatCC::Equal, false),
        Condition::Lt => (FloatCC::LessThan, false),
        Condition::Le => (FloatCC::LessThanOrEqual, false),
        Condition::Gt => (FloatCC::GreaterThan, false),
        Condition::Ge => (FloatCC::GreaterThanOrEqual, false),
        _ => (float_condition(condition.negated()).0, true),
    }
}
