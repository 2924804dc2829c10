//! Optimizes a function without losing which inlined method each instruction belongs to.
//!
//! Cranelift's optimizer gives no source location to an instruction that it rewrites or copies, and
//! it copies arithmetic into each branch that needs the result. A whole inlined method can go that
//! way, and a sampler would then give its time to the caller. But an operand still computes what
//! it did before, so the old expression says where the new one came from.

use cranelift_codegen::ir::{DataFlowGraph, Function, Inst};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{CodegenResult, Context};

use super::budget::Budget;

/// How many instructions of an old expression are searched for one that a rewrite has moved.
const NEARBY: usize = 12;

/// `isa` is set not to optimize, which leaves its one optimizing pass to this.
pub(super) fn optimize(
    context: &mut Context,
    isa: &dyn TargetIsa,
    budget: &mut Budget,
) -> CodegenResult<()> {
    // This removes block parameters, so it comes before the copy.
    context.optimize(isa, &mut Default::default())?;
    if !budget.may_optimize(&context.func) {
        return Ok(());
    }
    let old = context.func.dfg.clone();
    context.egraph_pass(isa, &mut Default::default())?;
    restore(&mut context.func, &old);
    Ok(())
}

fn restore(function: &mut Function, old: &DataFlowGraph) {
    let placed = function.layout.blocks().flat_map(|block| function.layout.block_insts(block));
    // Each is an instruction with a location, and the old one that it stands for.
    let mut pairs: Vec<(Inst, Inst)> =
        placed.filter(|&inst| old.inst_is_valid(inst)).map(|inst| (inst, inst)).collect();
    pairs.reverse();
    while let Some((user, model)) = pairs.pop() {
        let is_alike = function.dfg.insts[user].opcode() == old.insts[model].opcode();
        let operands: Vec<_> = definitions(&function.dfg, user).collect();
        for (index, inst) in operands.into_iter().enumerate() {
            let Some(inst) = inst.filter(|&it| function.srcloc(it).is_default()) else { continue };
            let same_place = definitions(old, model).nth(index).flatten().filter(|_| is_alike);
            let opcode = function.dfg.insts[inst].opcode();
            let is_match = |&it: &Inst| old.insts[it].opcode() == opcode;
            let origin = (same_place.filter(is_match))
                .or_else(|| nearby(old, same_place.unwrap_or(model)).into_iter().find(is_match))
                .or(same_place)
                .unwrap_or(model);
            let location = function.srcloc(origin);
            if !location.is_default() {
                function.set_srcloc(inst, location);
                pairs.push((inst, origin));
            }
        }
    }
}

/// For each operand, the instruction that computes it, unless it is a block's parameter.
fn definitions(graph: &DataFlowGraph, inst: Inst) -> impl Iterator<Item = Option<Inst>> {
    graph.inst_values(inst).map(|value| graph.value_def(value).inst())
}

/// The instructions that `root` is computed from, nearest first.
fn nearby(graph: &DataFlowGraph, root: Inst) -> Vec<Inst> {
    let mut found: Vec<_> = definitions(graph, root).flatten().collect();
    let mut next = 0;
    while next < found.len() && found.len() < NEARBY {
        found.extend(definitions(graph, found[next]).flatten());
        next += 1;
    }
    found
}
