//! The programs to run, and what each must print.

use std::fs;
use std::path::Path;

use runtime_demo::frontend::{self, Compiled, Source};

use crate::generator;
use crate::round::{self, Plan, Totals};

#[derive(Clone)]
pub struct Subject {
    pub name: String,
    pub text: String,
    /// Whether `Launcher.java` provides its `main`.
    is_launched: bool,
    pub expected: String,
}

impl Subject {
    /// The test programs whose output `java` has recorded.
    pub fn known() -> Result<Vec<Self>, String> {
        let guest = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/guest");
        let mut subjects = Vec::new();
        // The threaded ones are few, and what the generator lacks, so they count several times.
        for folder in ["conformance", "threads", "threads", "threads", "threads"] {
            let folder = guest.join(folder);
            let cannot_read = |error| format!("cannot read {}: {error}", folder.display());
            for entry in fs::read_dir(&folder).map_err(cannot_read)? {
                let path = entry.map_err(cannot_read)?.path();
                if path.extension().is_some_and(|extension| extension == "java") {
                    subjects.push(Self {
                        name: path.file_name().unwrap_or_default().display().to_string(),
                        text: fs::read_to_string(&path).map_err(cannot_read)?,
                        is_launched: false,
                        expected: fs::read_to_string(path.with_extension("out"))
                            .map_err(cannot_read)?,
                    });
                }
            }
        }
        // A seed picks the same program on every file system.
        subjects.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(subjects)
    }

    /// A generated program, which must print what it does in the undisturbed interpreter.
    pub fn generated(seed: u64, length: u32) -> Result<Self, String> {
        let (name, text) = ("Generated.java".into(), generator::program(seed, length));
        let subject = Self { name, text, is_launched: true, expected: String::new() };
        let expected = round::run(&subject, Plan::QUIET, &mut Totals::default())?;
        Ok(Self { expected, ..subject })
    }

    pub fn compile(&self) -> Result<Compiled, String> {
        let launcher = Source::new("Launcher.java", include_str!("java/Launcher.java"));
        let mut sources = Vec::from_iter(self.is_launched.then_some(launcher));
        sources.push(Source::new(&self.name, &self.text));
        sources.push(Source::new("Probe.java", include_str!("java/Probe.java")));
        frontend::compile(&sources).map_err(|diagnostic| diagnostic.render(false))
    }

    pub fn arguments(&self, plan: Plan) -> Vec<String> {
        let words = [("virtual", plan.is_virtual), ("crowded", plan.is_crowded)];
        words.iter().filter(|&&(_, on)| on && self.is_launched).map(|it| it.0.into()).collect()
    }

    /// `printed` must be the expected output. `who` printed it.
    pub fn compare(&self, who: &str, printed: &str) -> Result<(), String> {
        if printed == self.expected {
            return Ok(());
        }
        let same = self.expected.lines().zip(printed.lines()).take_while(|(a, b)| a == b).count();
        let [expected, printed] =
            [&self.expected, printed].map(|text| text.lines().nth(same).unwrap_or("nothing"));
        Err(format!(
            "line {} of the output differs\n  expected: {expected}\n  {who}: {printed}",
            same + 1
        ))
    }
}
