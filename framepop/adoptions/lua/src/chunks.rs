//! What the user has asked for, by source text.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::rc::Rc;

use framepop::FunctionWatches;
use mlua::debug::DebugSource;

/// A file, or a string that was loaded.
#[derive(Default)]
pub struct Chunk {
    pub name: String,
    pub is_hidden: Cell<bool>,
    pub breakpoints: RefCell<BTreeSet<usize>>,
    /// By the line that they are defined on, which is all that Lua tells them apart by.
    functions: RefCell<BTreeMap<usize, Rc<FunctionWatches>>>,
}

impl Chunk {
    pub fn function_at(&self, line: usize) -> Rc<FunctionWatches> {
        self.functions.borrow_mut().entry(line).or_default().clone()
    }
}

/// A function that is written in Lua.
pub struct Code {
    pub chunk: Rc<Chunk>,
    pub lines: RangeInclusive<usize>,
    pub exits: Rc<FunctionWatches>,
}

impl Code {
    /// Those of the functions inside it count too.
    pub fn has_breakpoint(&self) -> bool {
        self.chunk.breakpoints.borrow().range(self.lines.clone()).next().is_some()
    }
}

#[derive(Default)]
pub struct Chunks(BTreeMap<String, Rc<Chunk>>);

impl Chunks {
    pub fn named(&mut self, name: &str) -> Rc<Chunk> {
        if let Some(chunk) = self.0.get(name) {
            return chunk.clone();
        }
        let chunk = Rc::new(Chunk { name: name.to_owned(), ..Chunk::default() });
        self.0.insert(name.to_owned(), chunk.clone());
        chunk
    }

    /// `None` for a native function.
    pub fn code(&mut self, source: &DebugSource) -> Option<Code> {
        let lines = match source.what {
            "C" => return None,
            "main" => 0..=usize::MAX,
            _ => source.line_defined?..=source.last_line_defined?,
        };
        // Lua marks a file's name with `@`, and any other name with `=`.
        let name = source.source.as_deref()?;
        let chunk = self.named(name.strip_prefix(['@', '=']).unwrap_or(name));
        Some(Code { exits: chunk.function_at(*lines.start()), chunk, lines })
    }
}
