//! Why a program was refused or warned about, and how that is shown.

use std::fmt::{self, Display};
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::source::{Source, Span};

/// How many characters of a long line are kept from the error on. The renderer cuts its start.
const CONTEXT: usize = 100;

/// The first error in a program, or a warning. `Display` gives the plain form of
/// [`render`](Self::render).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    is_warning: bool,
    message: String,
    excerpt: Option<Box<Excerpt>>,
}

/// Where an error is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The name of the source.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1, in characters.
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Excerpt {
    location: Location,
    text: String,
    marked: Range<usize>,
}

impl Diagnostic {
    /// An error that has no place in a source.
    pub(super) fn new(message: impl AsRef<str>) -> Self {
        Self { is_warning: false, message: printable(message.as_ref()), excerpt: None }
    }

    /// An error at a range of bytes. Only the first line of the range is shown.
    pub(super) fn at(message: impl AsRef<str>, source: &Source, range: Range<usize>) -> Self {
        let line = source.line_of(range.start);
        let (line_start, whole) = source.line(line);
        let (before, rest) = whole.split_at(range.start - line_start);
        let column = before.chars().count() as u32 + 1;

        let mut text = printable(before);
        let shown = rest.char_indices().nth(CONTEXT).map_or(rest, |(cut, _)| &rest[..cut]);
        let (inside, after) = shown.split_at(range.len().min(shown.len()));
        let start = text.len();
        text += &printable(inside);
        let marked = start..text.len();
        text += &printable(after);
        if shown.len() < rest.len() {
            text += "...";
        }

        let location = Location { file: printable(source.name()), line, column };
        Self { excerpt: Some(Box::new(Excerpt { location, text, marked })), ..Self::new(message) }
    }

    pub(super) fn into_warning(self) -> Self {
        Self { is_warning: true, ..self }
    }

    /// The error in one line, without its place.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The error's place. A file that could not be read has none.
    pub fn location(&self) -> Option<&Location> {
        self.excerpt.as_ref().map(|excerpt| &excerpt.location)
    }

    /// The message, `file:line:column` and the source line, with no final newline. `colored` adds
    /// ANSI colours.
    pub fn render(&self, colored: bool) -> String {
        let level = if self.is_warning { Level::WARNING } else { Level::ERROR };
        let mut group = Group::with_title(level.primary_title(&self.message));
        if let Some(excerpt) = &self.excerpt {
            let snippet = Snippet::source(&excerpt.text)
                .path(&excerpt.location.file)
                .line_start(excerpt.location.line as usize)
                .annotation(AnnotationKind::Primary.span(excerpt.marked.clone()));
            group = group.element(snippet);
        }
        let renderer = if colored { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group])
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl std::error::Error for Diagnostic {}

/// Replaces the characters that a terminal would obey rather than show.
fn printable(text: &str) -> String {
    let obeyed = |c: char| c.is_control() && c != '\t';
    text.replace(obeyed, "\u{fffd}")
}

/// An error on its way out of the front end. It is boxed so that results stay small.
#[derive(Clone, Debug)]
pub(super) struct Error(Box<(Span, String)>);

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    #[cold]
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self(Box::new((span, message.into())))
    }

    /// Names valid Java that is left out of the subset. `constructs` is a plural.
    pub fn unsupported(span: Span, constructs: impl Display) -> Self {
        Self::new(span, format!("{constructs} are not in the supported subset"))
    }

    /// Orders errors as they stand in the sources.
    pub fn position(&self) -> (u32, u32) {
        (self.0.0.file, self.0.0.start)
    }

    /// Attaches the source line. `files` is indexed by [`Span::file`].
    pub fn locate(self, files: &[Source]) -> Diagnostic {
        let (span, message) = *self.0;
        Diagnostic::at(message, &files[span.file as usize], span.start as usize..span.end as usize)
    }
}

/// Returns an [`Error`] with a formatted message.
macro_rules! bail {
    ($span:expr, $($message:tt)+) => {
        return Err($crate::frontend::diagnostic::Error::new($span, format!($($message)+)))
    };
}
pub(super) use bail;
