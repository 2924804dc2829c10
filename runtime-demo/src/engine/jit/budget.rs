//! What one compilation may cost.
//!
//! Each stage can be quadratic in a method's size, and Cranelift's cannot be interrupted. So the
//! memory that a stage would take is estimated beforehand, by a count that stops at the limit. Time
//! follows memory. The weights are rounded from the peaks of methods like those in
//! `tests/run/compiler.rs`.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Value, ValueDef};

use super::Error;
use crate::runtime::host::Claim;

/// In bytes, as are the weights.
const MOST: usize = 128 << 20;

/// One register on one of the emitter's edges, with what merging it may emit.
const CELL: usize = 128;
const INSTRUCTION: usize = 256;
const OPERAND: usize = 256;
const BLOCK_PARAMETER: usize = 1024;
/// One value that is live on entry to one block.
const CROSSING: usize = 128;

/// The instructions that the optimizer may make of a division by a constant.
const DIVISION: usize = 8;

#[derive(Default)]
pub(super) struct Budget {
    claim: Claim,
    cells: usize,
}

impl Budget {
    /// Fails if that is over the limit, or the host does not have it.
    fn afford(&mut self, bytes: usize) -> Result<(), Error> {
        (bytes <= MOST && self.claim.raise_to(bytes)).then_some(()).ok_or(Error::TooLarge)
    }

    /// The emitter has made `function` so far, and is about to copy this many more cells.
    pub fn emit(&mut self, function: &Function, cells: usize) -> Result<(), Error> {
        self.cells += cells;
        self.afford(self.cells * CELL + function.dfg.num_insts() * INSTRUCTION)
    }

    /// Whether the optimizer may run. It moves arithmetic to the blocks that need the result, so at
    /// worst each block gets its own copy of all that its operands are computed from.
    pub fn may_optimize(&mut self, function: &Function) -> bool {
        let (dfg, layout) = (&function.dfg, &function.layout);
        let is_movable = |&inst: &Inst| {
            let opcode = dfg.insts[inst].opcode();
            dfg.has_results(inst) && !opcode.can_load() && !opcode.is_call()
        };
        let (mut bytes, mut copied_to) = (0, SecondaryMap::<Inst, Option<Block>>::new());
        let mut work = Vec::new();
        for block in layout.blocks() {
            work.extend(layout.block_insts(block).filter(|inst| !is_movable(inst)));
            while let Some(inst) = work.pop() {
                let divides = matches!(
                    dfg.insts[inst].opcode(),
                    Opcode::Sdiv | Opcode::Udiv | Opcode::Srem | Opcode::Urem
                );
                bytes += (INSTRUCTION + OPERAND) * if divides { DIVISION } else { 1 };
                let sources = dfg.inst_values(inst).filter_map(|it| dfg.value_def(it).inst());
                let is_new = |&it: &Inst| copied_to[it].replace(block) != Some(block);
                work.extend(sources.filter(is_movable).filter(is_new));
            }
            if bytes > MOST {
                return false;
            }
        }
        self.afford(bytes).is_ok()
    }

    /// `function` is about to be lowered, and given registers.
    pub fn lower(&mut self, function: &Function) -> Result<(), Error> {
        let (dfg, layout) = (&function.dfg, &function.layout);
        let (mut bytes, mut uses) = (0, Vec::<(Value, Block)>::new());
        for block in layout.blocks() {
            bytes += dfg.num_block_params(block) * BLOCK_PARAMETER;
            for inst in layout.block_insts(block) {
                bytes += INSTRUCTION + dfg.inst_values(inst).count() * OPERAND;
                uses.extend(dfg.inst_values(inst).map(|value| (value, block)));
            }
            self.afford(bytes)?;
        }

        // A value is live on every path back from a use to its definition.
        uses.sort_unstable();
        let (graph, mut work) = (ControlFlowGraph::with_function(function), Vec::new());
        let mut entered_by = SecondaryMap::<Block, Option<Value>>::new();
        for (value, user) in uses {
            let home = match dfg.value_def(value) {
                ValueDef::Param(block, _) => Some(block),
                definition => definition.inst().and_then(|inst| layout.inst_block(inst)),
            };
            work.push(user);
            while let Some(block) = work.pop() {
                if Some(block) != home && entered_by[block].replace(value) != Some(value) {
                    bytes += CROSSING;
                    work.extend(graph.pred_iter(block).map(|edge| edge.block));
                }
            }
            self.afford(bytes)?;
        }
        Ok(())
    }
}
