//! Where a thread is in the program's own code.

use crate::bytecode::MethodId;
use crate::runtime::{Frame, Stack, Vm};

#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    method: MethodId,
    line: u32,
}

impl Place {
    /// That of the innermost frame outside the library. It neither allocates, locks nor panics.
    pub fn of(stack: Stack) -> Option<Self> {
        let place = |frame: Frame| {
            let (before, after) = frame.method.body.lines.split_at_checked(frame.pc as usize)?;
            // What the compiler added has no line, and takes one from beside it.
            let line = *after.iter().chain(before.iter().rev()).find(|&&line| line != 0)?;
            Some(Self { method: frame.method.id?, line })
        };
        stack.frames().filter(|frame| !frame.method.is_hidden).find_map(place)
    }

    /// `Class.method:12`.
    pub fn name(self, vm: &Vm) -> String {
        format!("{}:{}", vm.method_name(vm.method(self.method)), self.line)
    }
}
