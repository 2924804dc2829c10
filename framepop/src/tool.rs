//! Tools, and sets of them.

/// One client of the watches: a debugger, a profiler, an agent. The runtime numbers them.
///
/// # From JVMTI
///
/// A JVMTI environment is a tool. JVMTI counts depth from the top frame, so find the frame first.
///
/// | JVMTI | Here |
/// | --- | --- |
/// | `NotifyFramePop` | [`watch`](crate::watch), with `Want::Exit` |
/// | `ClearAllFramePops` (JDK 25) | [`Tracker::clear`](crate::Tracker::clear) |
/// | The `FramePop` event | [`Runtime::on_exit`](crate::Runtime::on_exit), which posts nothing to a tool that has the event off |
/// | `was_popped_by_exception` | `Reason::Unwound` |
/// | `PopFrame` | [`exit`](crate::exit()) with `Reason::Popped`, for which JVMTI posts nothing |
/// | `ForceEarlyReturn` | `exit` with `Reason::ForcedReturn`, once the thread resumes |
/// | `JVMTI_ERROR_DUPLICATE`, `_NO_MORE_FRAMES`, `_OPAQUE_FRAME` | `Error::Duplicate`, `NoSuchFrame`, `OpaqueFrame` |
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tool(u8);

impl Tool {
    /// How many tools there can be. The limit lets a thread or a function keep
    /// its state for each without allocating.
    pub const LIMIT: usize = 16;

    /// The tool with this number, or `None` unless it is below [`LIMIT`](Self::LIMIT).
    pub const fn new(index: usize) -> Option<Self> {
        if index < Self::LIMIT { Some(Self(index as u8)) } else { None }
    }

    /// The tool's number.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A set of tools, with a bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tools(pub(crate) usize);

impl Tools {
    pub(crate) const NONE: Self = Self(0);

    pub(crate) const fn only(tool: Tool) -> Self {
        Self(1 << tool.0)
    }

    #[inline]
    pub(crate) const fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn set(&mut self, tool: Tool, present: bool) {
        let bit = Self::only(tool).0;
        self.0 = if present { self.0 | bit } else { self.0 & !bit };
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Tool> {
        (0..Tool::LIMIT).filter_map(Tool::new).filter(move |&tool| self.0 & Self::only(tool).0 != 0)
    }
}
