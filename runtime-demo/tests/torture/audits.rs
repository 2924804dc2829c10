//! Faults that leave a program's output as it was.

use runtime_demo::bytecode::{MethodId, Op};
use runtime_demo::runtime::{CodeId, Method, Vm};
use runtime_demo::tools::profiler::{Function, Profile};
use rustc_hash::{FxHashMap, FxHashSet};

/// The compiled code that has a frame on some thread, with the method that it was compiled for.
pub fn running_code(vm: &Vm) -> FxHashMap<CodeId, MethodId> {
    vm.inspect("audit", |_, stopped| {
        let frames = stopped.iter().flat_map(|(_, thread)| thread.stack(vm).frames());
        // An outer frame comes later, and replaces those that are inlined into it.
        frames.filter_map(|frame| Some((frame.site()?.code, frame.method.id?))).collect()
    })
}

/// In each sample, a static method of the program must be called by the frame outside it.
pub fn check_stacks(vm: &Vm, profile: &Profile) -> Result<(), String> {
    if profile.lost.unknown_method > 0 {
        return Err("a sample named a method that its epoch did not describe".into());
    }
    let name = |method: &Method| vm.method_name(method);
    let (mut calls, mut statics, mut others) =
        (FxHashSet::default(), FxHashSet::default(), FxHashSet::default());
    for method in &vm.methods {
        let is_plain = method.body.is_static && !method.is_hidden && method.body.name != "<clinit>";
        if is_plain { &mut statics } else { &mut others }.insert(name(method));
        for op in &method.body.code {
            if let Op::Call { method: callee, .. } = *op {
                calls.insert((name(method), name(vm.method(callee))));
            }
        }
    }
    // A name may end in its parameters and a line.
    let short = |it: &Function| it.name.split(['(', ':']).next().unwrap_or_default().to_owned();
    for stack in profile.stacks.keys() {
        for pair in stack.windows(2) {
            let [outer, inner] = [pair[0], pair[1]].map(|index| &profile.functions[index]);
            let call = (short(outer), short(inner));
            // The debugger calls the probe from anywhere.
            let is_static = statics.contains(&call.1) && !call.1.starts_with("Probe.");
            let is_judged = is_static && !others.contains(&call.1) && outer.source.is_some();
            if is_judged && !calls.contains(&call) {
                return Err(format!(
                    "in a sample, {} calls {}, which it never does",
                    call.0, call.1
                ));
            }
        }
    }
    Ok(())
}
