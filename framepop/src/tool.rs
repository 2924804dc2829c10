//! Tools, and the switches that each has on one thread.

use crate::Error;

/// One client of the watches: a debugger, a profiler, an agent. The runtime numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tool(u8);

impl Tool {
    /// How many tools there can be, not counting the [`Stepper`](crate::Stepper). The limit lets
    /// a thread keep their switches without allocating.
    pub const LIMIT: usize = 16;

    /// The stepper's own identity, which no other tool can name and so none can disturb.
    pub(crate) const STEPPER: Self = Self(Self::LIMIT as u8);

    /// The tool with this number, or `None` unless it is below [`LIMIT`](Self::LIMIT).
    pub const fn new(index: usize) -> Option<Self> {
        if index < Self::LIMIT { Some(Self(index as u8)) } else { None }
    }

    /// The tool's number.
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    const fn bit(self) -> u32 {
        1 << self.0
    }
}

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
