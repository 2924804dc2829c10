//! Source files, and positions in them.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::diagnostic::Diagnostic;
use super::limits;
use crate::bytecode::Origin;

/// The text of one source file. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Source {
    name: Arc<str>,
    /// Has no byte-order mark, and ends its lines with `\n` alone.
    text: Arc<str>,
    line_starts: Arc<[usize]>,
    origin: Origin,
}

impl Source {
    /// Makes a source from text. Diagnostics and stack traces call it `name`.
    pub fn new(name: impl AsRef<str>, text: impl AsRef<str>) -> Self {
        let text = text.as_ref();
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let later_lines = text.match_indices('\n').map(|(at, _)| at + 1);
        let line_starts = std::iter::once(0).chain(later_lines).collect();
        Self { name: name.as_ref().into(), text: text.into(), line_starts, origin: Origin::Program }
    }

    pub(super) fn library(name: &str, text: &str) -> Self {
        Self { origin: Origin::Library, ..Self::new(name, text) }
    }

    /// Reads a file.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is longer than [`limits::SOURCE_BYTES`] or is not UTF-8.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Diagnostic> {
        let path = path.as_ref();
        let name = path.to_string_lossy();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(limits::SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Diagnostic::new(format!("cannot read {name}: {error}")))?;
        if bytes.len() > limits::SOURCE_BYTES {
            return Err(too_large(&name));
        }
        match String::from_utf8(bytes) {
            Ok(text) => Ok(Self::new(name, text)),
            Err(error) => {
                let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                let prefix = Self::new(&name, String::from_utf8_lossy(valid));
                let end = prefix.text.len();
                Err(Diagnostic::at(format!("{name} is not valid UTF-8"), &prefix, end..end))
            }
        }
    }

    /// Marks the file as one that may change independently of the others. Its classes may lack
    /// methods of their interfaces, and lie outside the other files' version bubble.
    #[must_use]
    pub fn separate(self) -> Self {
        Self { origin: Origin::Separate, ..self }
    }

    pub(super) fn origin(&self) -> Origin {
        self.origin
    }

    pub(super) fn shared_text(&self) -> Arc<str> {
        Arc::clone(&self.text)
    }

    /// The path that the file was read from, or the name that it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The text, without a byte-order mark and with `\n` for every line ending.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line, counted from 1, that holds a byte offset.
    pub(super) fn line_of(&self, offset: usize) -> u32 {
        self.line_starts.partition_point(|&start| start <= offset) as u32
    }

    /// The offset and the text of a line counted from 1.
    pub(super) fn line(&self, line: u32) -> (usize, &str) {
        let start = self.line_starts[line as usize - 1];
        (start, self.text[start..].lines().next().unwrap_or(""))
    }
}

/// Refuses the file that takes a program past the limit on its size.
pub(super) fn too_large(name: &str) -> Diagnostic {
    let limit = limits::SOURCE_BYTES >> 20;
    Diagnostic::new(format!("{name} is too large: the limit is {limit} MiB of source in a program"))
}

/// A range of bytes in one of the files being compiled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    pub file: u32,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// From the start of this span to the end of a later one.
    pub fn to(self, last: Self) -> Self {
        Self { end: last.end, ..self }
    }
}
