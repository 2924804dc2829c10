//! Loops: their blocks, their copies and their polls.
//!
//! A loop polls on its back edge. A small one is emitted several times over, with one poll for all
//! the copies. A [counted](super::counted) one runs a *strip* of turns between polls, at no cost to a
//! turn: it compares its counter with the end of the strip, and only there with the real limit.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::{Block, InstBuilder, Value};
use rustc_hash::FxHashSet;

use super::counted::Counted;
use super::exits::Exit;
use super::rehearsal::Count;
use super::state::{Cell, Edge, Facts, Place, machine_type};
use super::{Emitter, Error, Feature, Progress, calls};
use crate::bytecode::{Loop, Op, Pc};

/// These bound the copies of a loop, and their instructions together. A counted one has half.
const MOST_COPIES: usize = 8;
const UNROLLED_SIZE: usize = 96;

/// The instructions in a strip; or its turns, if each makes a call.
const STRIP: usize = 1 << 14;
const STRIP_WITH_CALLS: usize = 32;

pub struct OpenLoop {
    /// Where a turn starts.
    head: Block,
    /// Leads to `head`. A poll comes back here, so that in `head` invariants really are invariant.
    preheader: Block,
    /// The cells that both blocks take as parameters.
    parameters: Vec<usize>,
    /// Kept in a register, if every turn reads it and the loop calls nothing.
    poll_word: Option<Value>,
    count: Option<Count>,
    instructions: usize,
    /// What had been emitted when the first copy of the body began.
    opened: Progress,
    /// How many copies are still to follow the one being emitted. The first one's size decides.
    copies_left: Option<usize>,
    /// Edges to the next copy are pending.
    pub is_continuing: bool,
}

impl Emitter<'_> {
    /// Starts the loop whose head is the current instruction. The registers that it uses become
    /// block parameters, and the rest wait in their slots.
    pub(super) fn open_loop(&mut self) -> Result<(), Error> {
        let activation = self.current.clone();
        if let Some(open) = self.flow.loops.get_mut(&self.pc).filter(|open| open.is_continuing) {
            (open.copies_left, open.is_continuing) = (open.copies_left.map(|it| it - 1), false);
            return Ok(());
        }
        let Some(&span) = activation.method.loops.iter().find(|it| it.head == self.pc) else {
            return Ok(());
        };
        let (body, Loop { head, last }) = (activation.body(), span);
        let ops = &body.code[head as usize..=last as usize];
        let caught =
            body.handlers.iter().filter(|it| span.contains(it.target)).map(|it| it.exception);
        let defs = ops.iter().filter_map(|op| Some(op.effects().def?.reg)).chain(caught);
        let assigned: FxHashSet<usize> = defs.map(|reg| activation.cell(reg)).collect();
        let reads = (head..=last).flat_map(|pc| body.reads(pc));
        let read: FxHashSet<usize> = reads.map(|read| activation.cell(read.reg)).collect();

        self.keep_live_before(head);
        self.state.known.forget_all();
        let (mut parameters, mut inside) = (Vec::new(), self.state.clone());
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
        let (arguments, preheader) = (self.block_arguments(&parameters), self.new_block());
        self.cursor.ins().jump(preheader, &arguments);
        self.resume(Edge { block: preheader, state: inside });
        self.take_parameters(&parameters);

        self.flow.shortcuts.retain(|&pc, _| !span.contains(pc));
        let count = self.assume_of_loop(span, &assigned)?;
        let is_leaf = !ops[1..].iter().any(|op| {
            matches!(op, Op::Loop {} | Op::Call { .. } | Op::CallVirtual { .. } | Op::Native { .. })
        });
        let poll_word = (is_leaf && count.is_none()).then(|| self.poll_word_address());
        let (arguments, head_block) = (self.block_arguments(&parameters), self.new_block());
        self.cursor.ins().jump(head_block, &arguments);
        self.cursor.goto_bottom(head_block);
        self.take_parameters(&parameters);
        for (index, cell) in self.state.clone().cells().filter(|(it, _)| assigned.contains(it)) {
            self.state.set(index, Cell { facts: Facts::default(), ..cell });
        }

        self.state.known.forget_all();
        self.progress.loops += 1;
        let open = OpenLoop {
            head: head_block,
            preheader,
            parameters,
            poll_word,
            count,
            instructions: ops.len(),
            opened: self.progress,
            copies_left: None,
            is_continuing: false,
        };
        self.flow.loops.insert(head, open);
        Ok(())
    }

    /// Makes these cells the parameters of the current block.
    fn take_parameters(&mut self, cells: &[usize]) {
        for &index in cells {
            let (block, cell) = (self.block(), self.state.get(index).expect("a parameter is live"));
            let value = self.cursor.func.dfg.append_block_param(block, machine_type(cell.kind));
            self.state.set(index, Cell { place: Place::Value(value), ..cell });
        }
    }

    /// Makes the checks that can be made before the turns. Returns the count, if there is one.
    fn assume_of_loop(
        &mut self,
        span: Loop,
        assigned: &FxHashSet<usize>,
    ) -> Result<Option<Count>, Error> {
        let activation = self.current.clone();
        let ops = &activation.body().code[span.head as usize..=span.last as usize];
        if !self.optimize || activation.method.facts.breakpoints.contains(&span.head) {
            return Ok(None);
        }
        let mut initialized = FxHashSet::default();
        for op in ops {
            if let Op::InitClass { class } = *op {
                initialized.extend(self.class(class)?.uninitialized.is_none().then_some(class));
            }
        }
        self.leaving = Exit::Assumption;
        let counted = Counted::find(&activation.method, span, &initialized);
        let count = counted.map(|counted| self.rehearse(&counted)).transpose()?;
        if count.is_none() && self.strikes() == 0 {
            // If one of these is null the first turn throws, so the test can be made once, here.
            let straight =
                ops.iter().take_while(|op| !op.effects().ends && op.effects().branch.is_none());
            for reg in straight.filter_map(|op| op.dereferenced()) {
                if !assigned.contains(&activation.cell(reg)) {
                    self.non_null(reg);
                }
            }
        }
        (self.leaving, self.exit) = (Exit::Check, None);
        Ok(count)
    }

    /// Whether a branch to `target` from here closes a loop, rather than going to its next copy or
    /// to its first.
    fn closes_loop(&mut self, target: Pc) -> bool {
        let (now, optimize) = (self.progress, self.optimize);
        let Some(open) = self.flow.loops.get_mut(&target).filter(|_| target <= self.pc) else {
            return false;
        };
        let copies_left = *open.copies_left.get_or_insert_with(|| {
            let turn = now.since(open.opened);
            let share = if open.count.is_some() { 2 } else { 1 };
            // Cranelift puts these sums off until the last copy, and keeps all their terms in registers.
            let share = share * (1 + turn.conditional_sums);
            let copies =
                (UNROLLED_SIZE / turn.instructions.max(open.instructions)).min(MOST_COPIES);
            let more = (copies / share).saturating_sub(1);
            let is_affordable =
                now.inlined + more * turn.inlined <= calls::BUDGET || turn.inlined == 0;
            if optimize && turn.hot_calls + turn.loops == 0 && is_affordable { more } else { 0 }
        });
        open.is_continuing = copies_left > 0;
        !open.is_continuing
    }

    /// Ends the current block with a jump to `target`.
    pub(super) fn go_to(&mut self, target: Pc) {
        if !self.closes_loop(target) {
            let edge = self.edge();
            return self.flow.pending.entry(target).or_default().push(edge);
        }
        let open = &self.flow.loops[&target];
        self.poll_and_jump(target, open.head);
    }

    /// Jumps to `block` of the loop at `head`, or polls and goes to its preheader.
    fn poll_and_jump(&mut self, head: Pc, block: Block) {
        let OpenLoop { preheader, ref parameters, poll_word, .. } = self.flow.loops[&head];
        let parameters = parameters.clone();
        let arguments = self.block_arguments(&parameters);
        let Some(is_asked) = self.read_poll_word(poll_word) else {
            self.cursor.ins().jump(block, &arguments);
            return;
        };
        let polling = self.new_cold_block();
        self.cursor.ins().brif(is_asked, polling, &[], block, &arguments);
        self.cursor.goto_bottom(polling);
        let pc = std::mem::replace(&mut self.pc, head);
        self.poll();
        self.pc = pc;
        let arguments = self.block_arguments(&parameters);
        self.cursor.ins().jump(preheader, &arguments);
    }

    /// Emits a branch back to `head`, which is taken if `goes_on` and not if `ends`.
    pub(super) fn branch_back(&mut self, head: Pc, goes_on: Value, ends: Value) {
        let closes = self.closes_loop(head);
        let open = self.flow.loops.get(&head).filter(|_| closes);
        let strip = open.and_then(|open| Some((open.count?, self.progress.since(open.opened))));
        let Some((count, turn)) = strip.filter(|(_, turn)| turn.loops == 0) else {
            // Cranelift lays out the second successor first.
            let out = self.fork(ends);
            self.go_to(head);
            return self.resume(out);
        };
        let OpenLoop { head: block, preheader, ref parameters, .. } = self.flow.loops[&head];
        let arguments = self.block_arguments(&parameters.clone());
        let after = self.new_block();
        if self.without == Some(Feature::Polls) {
            self.cursor.ins().brif(goes_on, block, &arguments, after, &[]);
            return self.cursor.goto_bottom(after);
        }
        let turns =
            if turn.calls > 0 { STRIP_WITH_CALLS } else { STRIP / turn.instructions.max(1) };
        let (counter, stop) = (self.get(count.counter), self.end_of_strip(count, turns.max(1)));
        let is_within = self.cursor.ins().icmp(count.condition, counter, stop);
        self.cursor.ins().brif(is_within, block, &arguments, after, &[]);
        self.cursor.goto_bottom(after);
        let next_strip = self.fork_cold(goes_on);
        let out = self.edge();
        self.resume(next_strip);
        self.poll_and_jump(head, preheader);
        self.resume(out);
    }

    /// It never passes the limit. If the sum overflows, the strip is only shorter. Cranelift moves
    /// all this to the preheader.
    fn end_of_strip(&mut self, count: Count, turns: usize) -> Value {
        let length = self.cursor.ins().ishl_imm_u(count.step, i64::from(turns.ilog2()));
        let end = self.cursor.ins().iadd(count.start, length);
        match count.is_ascending {
            true => self.cursor.ins().smin(end, count.limit),
            false => self.cursor.ins().smax(end, count.limit),
        }
    }
}
