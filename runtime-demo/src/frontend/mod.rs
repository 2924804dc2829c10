//! The front end: source to syntax tree to checked program.
//!
//! | Step | Makes |
//! | --- | --- |
//! | `lexer`, `parser` | a `syntax` tree for each file, refusing by name what is outside the subset |
//! | `model` | the classes, their layouts and their dispatch tables |
//! | `check` | a `typed` tree for each body |
//! | `emit` | its bytecode |
//! | `link` | the [`Checked`] program |
//!
//! The class library is Java too, and is compiled with every program. No input makes the front end
//! panic, overflow its stack or take more than the time that the [`limits`] allow.

mod check;
mod constant;
mod diagnostic;
mod emit;
mod lexer;
pub mod limits;
mod link;
mod model;
mod parser;
mod source;
mod symbols;
mod syntax;
mod typed;

use std::{panic, thread};

pub use diagnostic::{Diagnostic, Location};
pub use source::Source;
pub use symbols::{Expression, Scope, Symbols};

use crate::bytecode::{Checked, Origin};

macro_rules! library {
    ($($file:literal),*) => { &[$(($file, include_str!(concat!("library/", $file)))),*] };
}

/// The names and texts of the library's files. `Object` must be the first class.
const LIBRARY: &[(&str, &str)] = library![
    "Object.java",
    "Numbers.java",
    "String.java",
    "System.java",
    "Thread.java",
    "Throwable.java",
    "Vm.java"
];

/// Enough for [`limits::NESTING`] levels in a debug build. Only the pages in use cost memory.
const STACK_BYTES: usize = 256 << 20;

/// A program, and what is needed to compile expressions against it.
pub struct Compiled {
    pub program: Checked,
    pub symbols: Symbols,
    pub warnings: Vec<Diagnostic>,
}

/// Compiles files that form one namespace. The first has the `main` method.
///
/// # Errors
///
/// The first error: in the syntax if there is one, then in the declarations, then in the code.
pub fn compile(sources: &[Source]) -> Result<Compiled, Diagnostic> {
    if sources.is_empty() {
        return Err(Diagnostic::new("there are no files to compile"));
    }
    let mut bytes = 0;
    for source in sources {
        bytes += source.text().len();
        if bytes > limits::SOURCE_BYTES {
            return Err(source::too_large(source.name()));
        }
    }
    let library = LIBRARY.iter().map(|(name, text)| Source::library(name, text));
    let files: Vec<Source> = library.chain(sources.iter().cloned()).collect();
    on_deep_stack(|| compile_files(&files).map_err(|error| error.locate(&files)))
}

/// The tokens of `text`, which is part of a file that compiles, with one space between each two.
pub fn without_layout(text: &str) -> String {
    let unescaped = lexer::Unescaped::new(0, text).ok();
    let tokens = unescaped.iter().flat_map(|text| text.tokens().0);
    let texts = tokens.filter(|token| token.kind != lexer::Kind::End).map(|token| token.text);
    texts.collect::<Vec<_>>().join(" ")
}

fn compile_files(files: &[Source]) -> diagnostic::Result<Compiled> {
    let mut units = Vec::with_capacity(files.len());
    for (index, file) in (0..).zip(files) {
        let origin = file.origin();
        units.push((origin, parser::parse_unit(index, file.text(), origin == Origin::Library)?));
    }
    let (mut model, classes) = model::declare(&units)?;
    let program = link::link(&mut model, &classes, files, LIBRARY.len() as u32)?;
    let warnings =
        finalizer(&model).into_iter().map(|it| it.locate(files).into_warning()).collect();
    // SAFETY: every body has passed the checker.
    let program = unsafe { Checked::new(program) };
    Ok(Compiled { program, symbols: Symbols::new(model), warnings })
}

/// Points at the first method that Java would call before it frees an object.
fn finalizer(model: &model::Model) -> Option<diagnostic::Error> {
    let finalizers = model.methods.iter().filter(|method| {
        &*method.name == "finalize"
            && method.parameters.is_empty()
            && method.selector.is_some()
            && !method.is(syntax::Modifier::Abstract)
    });
    let message =
        "the collector never calls `finalize`: finalization is not in the supported subset";
    finalizers.map(|it| diagnostic::Error::new(it.span, message)).min_by_key(|it| it.position())
}

/// Runs `work`, which recurses over trees, whatever the size of the caller's stack.
fn on_deep_stack<T: Send>(
    work: impl FnOnce() -> Result<T, Diagnostic> + Send,
) -> Result<T, Diagnostic> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("front end".into()).stack_size(STACK_BYTES);
        let worker = builder.spawn_scoped(scope, work).map_err(|error| {
            Diagnostic::new(format!("cannot start the compiler's thread: {error}"))
        })?;
        worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}
