//! The switches that each tool has on one thread.

use crate::{Error, Tool};

/// Every tool's switches on one thread.
#[derive(Clone, Debug)]
pub(crate) struct Switches {
    /// A bit for each tool that gets no events.
    disabled: u32,
    /// A bit for each tool whose entry in `entered` is not zero.
    interpreter_only: u32,
    /// How often each tool has entered interpreter-only mode and not yet left.
    entered: [u32; Tool::LIMIT + 1],
}

impl Switches {
    pub(crate) const fn new() -> Self {
        Self { disabled: 0, interpreter_only: 0, entered: [0; Tool::LIMIT + 1] }
    }

    pub(crate) fn is_enabled(&self, tool: Tool) -> bool {
        self.disabled & tool.bit() == 0
    }

    pub(crate) fn set_enabled(&mut self, tool: Tool, enabled: bool) {
        if enabled {
            self.disabled &= !tool.bit();
        } else {
            self.disabled |= tool.bit();
        }
    }

    #[inline]
    pub(crate) fn is_interpreter_only(&self) -> bool {
        self.interpreter_only != 0
    }

    pub(crate) fn enter_interpreter_only(&mut self, tool: Tool) {
        let count = &mut self.entered[tool.index()];
        *count = count.checked_add(1).expect("interpreter-only mode entered too many times");
        self.interpreter_only |= tool.bit();
    }

    pub(crate) fn leave_interpreter_only(&mut self, tool: Tool) -> Result<(), Error> {
        let count = &mut self.entered[tool.index()];
        *count = count.checked_sub(1).ok_or(Error::NotInterpreterOnly)?;
        if *count == 0 {
            self.interpreter_only &= !tool.bit();
        }
        Ok(())
    }
}
