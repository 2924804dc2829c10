//! The JIT says why calls stayed virtual.

use std::sync::Arc;

use super::{Error, Findings, Scene, Solution};
use crate::engine::{Machine, Options};
use crate::frontend::{self, Source};
use crate::runtime::CapturedConsole;
use crate::tools::report::{Recording, Report, Totals};

pub const SCENE: Scene = Scene {
    name: "devirtualization",
    problem: "A JIT that knows a receiver's exact class may still leave the call virtual, and \
              nobody learns how often or why.",
    play,
    solution: Solution {
        package: "runtime-demo",
        does: "needs no library for this. Its answer to the JIT is a target or a reason",
        source: include_str!("../../engine/oracle.rs"),
        function: "resolve",
    },
};

fn play() -> Result<Findings, Error> {
    let sources = [
        Source::new("Shapes.java", include_str!("Shapes.java")),
        Source::new("Plugin.java", include_str!("Plugin.java")).separate(),
    ];
    let mut options =
        Options { keep_transcripts: true, dotnet_refusals: true, ..Options::default() };
    options.runtime.console = Arc::new(CapturedConsole::default());
    let machine = Machine::new(Arc::new(frontend::compile(&sources)?.program), options)?;
    match machine.run(Vec::new())? {
        0 => {}
        status => return Err(format!("Shapes.java exited with {status}").into()),
    }
    let totals = Report::new(&Recording::capture(&machine)?, false)?.exact;
    Ok(Findings {
        setup: "Shapes.java is written to hit each reason once, so its rate is not typical. It \
                runs with Plugin.java, a file that may change on its own, and under the option \
                --dotnet-refusals, which leaves default methods and explicit overrides virtual. \
                The runtime gives the JIT a reason with each refusal. These are the call sites \
                where the exact class was known."
            .into(),
        columns: Totals::COLUMNS,
        rows: totals.rows(),
        note: Some(format!("{}. `jit-report` lists each site by line.", totals.summary())),
        measured: serde_json::to_value(totals)?,
    })
}
