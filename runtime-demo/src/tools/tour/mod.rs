//! The tour: each problem that the crates solve, before and after its fix, measured live.
//!
//! A scene is a file here, with its guest program beside it. It runs that program through the same
//! code that the other commands use, and reports what happened.

mod devirtualization;
mod evaluation;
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
}

/// In the order of the tour: evaluation, sampler, stepping, devirtualization.
pub const SCENES: &[Scene] =
    &[evaluation::SCENE, sampler::SCENE, stepping::SCENE, devirtualization::SCENE];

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
        note.iter().try_for_each(|note| writeln!(f, "\n{}", paragraph(note)))
    }
}

impl Serialize for Played {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Scene { name, problem, .. } = self.scene;
        let Findings { setup, note, measured, .. } = &self.findings;
        let scene = serde_json::json!({
            "name": name, "problem": problem, "setup": setup, "measured": measured, "note": note,
        });
        scene.serialize(serializer)
    }
}

/// Compiles a scene's guest program, which is built into the binary.
fn compile(name: &str, text: &str) -> Result<Compiled, Error> {
    Ok(frontend::compile(&[Source::new(name, text)])?)
}
