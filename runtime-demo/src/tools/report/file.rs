//! Files of JSON that start with the name and the version of their format.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::tools::destination::Destination;

/// The largest file, in MiB.
const LARGEST: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("cannot write {0}: {1}")]
    Write(PathBuf, io::Error),
    #[error("{0} is too large: the limit is {LARGEST} MiB")]
    TooLarge(PathBuf),
    #[error("{0} is truncated")]
    Truncated(PathBuf),
    #[error("{0} is not a {1}")]
    Foreign(PathBuf, &'static str),
    #[error("{path} is from a newer build: its version is {found}, and this one reads {known}")]
    Newer { path: PathBuf, found: u64, known: u64 },
    #[error("{0} is damaged: {1}")]
    Damaged(PathBuf, String),
}

#[derive(Deserialize)]
struct Header {
    format: String,
    version: u64,
}

#[derive(Serialize)]
struct Labelled<'a, T> {
    format: &'static str,
    version: u64,
    #[serde(flatten)]
    content: &'a T,
}

/// Readers skip the fields that they do not know, so adding one needs no new version.
pub trait Format: Serialize + DeserializeOwned {
    const NAME: &'static str;
    const VERSION: u64;

    fn read(path: &Path) -> Result<Self, FileError> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take((LARGEST << 20) as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| FileError::Read(path.into(), error))?;
        Self::parse(path, &bytes)
    }

    /// `path` is for the errors.
    fn parse(path: &Path, bytes: &[u8]) -> Result<Self, FileError> {
        let path = path.to_owned();
        if bytes.len() > LARGEST << 20 {
            return Err(FileError::TooLarge(path));
        }
        let bytes = &*without_byte_order_mark(bytes);
        let found = match serde_json::from_slice(bytes) {
            Ok(Header { format, version: version @ 1.. }) if format == Self::NAME => version,
            Err(error) if error.is_eof() => return Err(FileError::Truncated(path)),
            // It did not go wrong at once, as text or a binary file would.
            Err(error) if error.is_syntax() && bytes.starts_with(b"{") => {
                return Err(FileError::Damaged(path, error.to_string()));
            }
            _ => return Err(FileError::Foreign(path, Self::NAME)),
        };
        if found > Self::VERSION {
            return Err(FileError::Newer { path, found, known: Self::VERSION });
        }
        serde_json::from_slice(bytes).map_err(|error| FileError::Damaged(path, error.to_string()))
    }

    /// Replaces the file in one step, so that a failure leaves the old one whole.
    fn write(&self, path: &Path) -> Result<(), FileError> {
        let labelled = Labelled { format: Self::NAME, version: Self::VERSION, content: self };
        let text = serde_json::to_string(&labelled).expect("plain data") + "\n";
        if text.len() > LARGEST << 20 {
            return Err(FileError::TooLarge(path.into()));
        }
        Destination::new(path)
            .and_then(|file| file.replace(|out| out.write_all(text.as_bytes())))
            .map_err(|error| FileError::Write(path.into(), error))
    }

    /// Finds out before a long run whether [`Self::write`] would be refused after it.
    fn check_writable(path: &Path) -> Result<(), FileError> {
        Destination::new(path).map(drop).map_err(|error| FileError::Write(path.into(), error))
    }
}

/// As UTF-8. Editors on Windows add the mark, and PowerShell's `>` writes UTF-16.
fn without_byte_order_mark(bytes: &[u8]) -> Cow<'_, [u8]> {
    let (rest, unit): (_, fn([u8; 2]) -> u16) = match bytes {
        [0xff, 0xfe, rest @ ..] => (rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => (rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => return rest.into(),
    };
    let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
    String::from_utf16(&units).map_or(bytes.into(), |text| text.into_bytes().into())
}
