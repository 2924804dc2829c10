//! The front end alone: what it accepts, what it refuses and why, and the code that it makes.

mod code;
mod diagnostics;
mod expressions;
mod fuzz;
mod limits;

use runtime_demo::bytecode::{self, Method, Program};
use runtime_demo::frontend::{self, Compiled, Diagnostic, Source};

const MAIN: &str = "public static void main(String[] args)";

/// Compiles one file, and verifies the result.
fn compile(text: &str) -> Result<Compiled, Diagnostic> {
    let compiled = frontend::compile(&[Source::new("Main.java", text)])?;
    if let Err(error) = bytecode::verify(&compiled.program) {
        panic!("{error}, from:\n{text}");
    }
    Ok(compiled)
}

fn with_statements(statements: &str) -> String {
    format!("class Main {{ {MAIN} {{\n{statements}\n}} }}")
}

fn with_members(members: &str) -> String {
    format!("class Main {{ {MAIN} {{}}\n{members}\n}}")
}

fn with_classes(classes: &str) -> String {
    format!("class Main {{ {MAIN} {{}} }}\n{classes}")
}

/// The last method with this name, so a program's own before the library's.
fn method<'a>(program: &'a Program, name: &str) -> &'a Method {
    program.methods.iter().rfind(|method| method.name == name).expect("the method exists")
}

/// The programs of a file in `cases`, each with what follows its `==>`.
///
/// A case is one line, and a heading says what it holds: `[statements]` of `main`, `[members]` of
/// its class, further `[classes]`, or a whole `[file]`. A `»` marks where the error is.
fn cases(table: &str) -> Vec<(String, &str)> {
    let mut wrap: fn(&str) -> String = str::to_owned;
    let mut cases = Vec::new();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line {
            "[statements]" => wrap = with_statements,
            "[members]" => wrap = with_members,
            "[classes]" => wrap = with_classes,
            "[file]" => wrap = str::to_owned,
            _ => {
                let (code, message) = line.split_once(" ==> ").unwrap_or((line, ""));
                cases.push((wrap(code), message));
            }
        }
    }
    assert!(!cases.is_empty());
    cases
}
