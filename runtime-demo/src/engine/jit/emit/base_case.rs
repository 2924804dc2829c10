//! The base case of a recursive method, which is inlined where the whole method no longer can be.
//!
//! At least half of the calls of a method that calls itself twice end there. For the others, the
//! inlined test has changed nothing, so the method is called and makes it again.

use crate::bytecode::{Method, MethodId, Op, Pc};

/// The most instructions in the test, and in the base case.
const LONGEST: usize = 16;

#[derive(Clone, Copy)]
pub struct BaseCase {
    /// Where the test goes in any other case. Nothing else that is inlined leads there.
    pub otherwise: Pc,
    pub instructions: usize,
}

impl BaseCase {
    pub fn of(id: MethodId, body: &Method) -> Option<Self> {
        let test = body.code.iter().take(LONGEST).position(|&op| !only_reads(op))?;
        let effects = body.code[test].effects();
        let taken = effects.branch.filter(|_| !effects.ends && body.handlers.is_empty())?;
        let next = test as Pc + 1;
        [(next, taken), (taken, next)].into_iter().find_map(|(start, otherwise)| {
            let path = path_to_return(id, body, start)?;
            let is_apart = taken > next && !path.contains(&otherwise);
            is_apart.then_some(Self { otherwise, instructions: test + 1 + path.len() })
        })
    }
}

/// Whether `op` is no safepoint, and can be done twice in place of once.
fn only_reads(op: Op) -> bool {
    matches!(
        op,
        Op::Const { .. }
            | Op::Move { .. }
            | Op::AddIntImm { .. }
            | Op::SubInt { .. }
            | Op::Length { .. }
            | Op::GetField8 { .. }
            | Op::GetField32 { .. }
            | Op::GetField64 { .. }
    )
}

/// The instructions from `start` to a return, if there is no choice on the way, and no recursion.
fn path_to_return(id: MethodId, body: &Method, start: Pc) -> Option<Vec<Pc>> {
    let mut path = vec![start];
    while let Some(&pc) = path.last().filter(|_| path.len() <= LONGEST) {
        path.push(match *body.code.get(pc as usize)? {
            Op::Return { .. } | Op::ReturnVoid {} => return Some(path),
            Op::Jump { target } if target > pc => target,
            Op::Call { method, .. } if method == id => return None,
            Op::CallVirtual { .. } | Op::Loop {} => return None,
            op if op.effects().ends || op.effects().branch.is_some() => return None,
            _ => pc + 1,
        });
    }
    None
}
