//! Why a request was refused.

use core::fmt;

/// Why a request was refused. A refused request changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Error {
    /// The tool already watches this frame.
    Duplicate,
    /// The runtime found no frame where it was asked to look.
    NoSuchFrame,
    /// The frame is already exiting, or the runtime calls it [opaque](crate::Frame::opaque).
    OpaqueFrame,
    /// The token's watch has fired or been removed, or belongs to another thread.
    StaleToken,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Duplicate => "the tool already watches this frame: keep the first watch, or `unwatch` it",
            Self::NoSuchFrame => "there is no such frame: give a depth that `Runtime::frames` lists, of a frame that is not the last to exit",
            Self::OpaqueFrame => "the frame is opaque or already exiting, or a step has no visible frame to stop in: choose a caller, or step in",
            Self::StaleToken => "the watch has fired, was removed or is elsewhere: ask the `Tracker` or `Suspended` that has its frame",
        })
    }
}

impl core::error::Error for Error {}
