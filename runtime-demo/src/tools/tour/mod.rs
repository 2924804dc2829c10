//! The tour: each problem that the crates solve, before and after its fix, measured live.
//!
//! A scene is a file here, with its guest program beside it. It runs that program through the same
//! code that the other commands use, and reports what happened.

mod devirtualization;
mod evaluation;
pub mod fixes;
mod pause;
pub mod sampler;
mod stepping;

use std::fmt;

use serde::Serialize;

use crate::frontend::{self, Compiled, Source};
use crate::tools::table::{WIDTH, table};

pub type Error = Box<dyn std::error::Error + Send + Sync>;

pub struct Scene {
    pub name: &'static str,
    /// One sentence.
    pub problem: &'static str,
    play: fn() -> Result<Findings, Error>,
    solution: Solution,
}

/// The crate that solves a scene's problem, and a function that shows how.
struct Solution {
    package: &'static str,
    /// What it does, as the rest of a sentence.
    does: &'static str,
    /// The text of a file of this package, and the name of a function in it.
    source: &'static str,
    function: &'static str,
}

impl Solution {
    /// The function's body as far as its first blank line, with no indentation.
    fn code(&self) -> String {
        let name = format!("fn {}(", self.function);
        let mut lines = self.source.lines().skip_while(|line| !line.contains(&name)).peekable();
        let first = lines.peek().expect("the function is in that file");
        let end = format!("{}}}", &first[..first.len() - first.trim_start().len()]);
        let body = lines.skip_while(|line| !line.ends_with('{')).skip(1);
        let paragraph = body.take_while(|&line| line != end && !line.is_empty());
        textwrap::dedent(&paragraph.collect::<Vec<_>>().join("\n"))
    }
}

/// The tour's last lines.
pub const ENDING: &str = "\
== your runtime ==
Each crate works alone. To add one:

    cargo add --path CHECKOUT/suspend-point      # or any of the others

The guide, docs/adopting.md, gives a small runtime each of them in turn.
";

/// In the order of the tour.
pub const SCENES: &[Scene] =
    &[pause::SCENE, evaluation::SCENE, sampler::SCENE, stepping::SCENE, devirtualization::SCENE];

/// What a scene measured.
struct Findings {
    /// What was run, in a sentence or two.
    setup: String,
    columns: &'static [&'static str],
    rows: Vec<Vec<String>>,
    /// Anything to say after the table.
    note: Option<String>,
    /// The same for programs, with numbers as numbers.
    measured: serde_json::Value,
}

/// A scene that has been played.
pub struct Played {
    scene: &'static Scene,
    findings: Findings,
}

impl Scene {
    pub fn play(&'static self) -> Result<Played, Error> {
        Ok(Played { scene: self, findings: (self.play)()? })
    }
}

impl fmt::Display for Played {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Findings { setup, columns, rows, note, .. } = &self.findings;
        let paragraph = |text: &str| textwrap::fill(text, WIDTH);
        writeln!(f, "== {} ==", self.scene.name)?;
        writeln!(f, "{}\n\n{}\n", paragraph(self.scene.problem), paragraph(setup))?;
        writeln!(f, "{}", table(columns, rows))?;
        note.iter().try_for_each(|note| writeln!(f, "\n{}", paragraph(note)))?;
        let solution @ Solution { package, does, .. } = &self.scene.solution;
        writeln!(f, "\n{}\n", paragraph(&format!("The crate {package} {does}:")))?;
        writeln!(f, "{}", textwrap::indent(&solution.code(), "    "))
    }
}

impl Serialize for Played {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Scene { name, problem, solution, .. } = self.scene;
        let Findings { setup, note, measured, .. } = &self.findings;
        let scene = serde_json::json!({
            "name": name, "problem": problem, "setup": setup, "measured": measured, "note": note,
            "crate": solution.package, "code": solution.code(),
        });
        scene.serialize(serializer)
    }
}

/// Compiles a scene's guest program, which is built into the binary.
fn compile(name: &str, text: &str) -> Result<Compiled, Error> {
    Ok(frontend::compile(&[Source::new(name, text)])?)
}
