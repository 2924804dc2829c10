//! What a compilation may cost.
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function, Value, ValueDef};

pub(super) fn crossings(function: &Function, most: usize) -> usize {
    let (dfg, layout) = (&function.dfg, &function.layout);
    let graph = ControlFlowGraph::with_function(function);
    let mut uses: Vec<(Value, Block)> = Vec::new();
    for block in layout.blocks() {
        let values = layout.block_insts(block).flat_map(|inst| dfg.inst_values(inst));
        uses.extend(values.map(|value| (dfg.resolve_aliases(value), block)));
    }
    uses.sort_unstable();
    let mut entered = SecondaryMap::<Block, Option<Value>>::new();
    let (mut count, mut work) = (0, Vec::new());
    for (value, user) in uses {
        let home = match dfg.value_def(value) {
            ValueDef::Result(inst, _) => layout.inst_block(inst),
            ValueDef::Param(block, _) => Some(block),
            ValueDef::Union(..) => None,
        };
        work.push(user);
        while let Some(block) = work.pop() {
            if Some(block) != home && entered[block].replace(value) != Some(value) {
                count += 1;
                work.extend(graph.pred_iter(block).map(|it| it.block));
            }
        }
        if count > most { break; }
    }
    count
}
