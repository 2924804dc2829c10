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
            Self::Duplicate => "the tool already watches this frame",
            Self::NoSuchFrame => "there is no such frame",
            Self::OpaqueFrame => "the frame is opaque or already exiting",
            Self::StaleToken => "the watch is gone or belongs to another thread",
        })
    }
}

impl core::error::Error for Error {}
