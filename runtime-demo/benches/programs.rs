//! Times whole processes: this runtime and HotSpot, on the same Java files.
//!
//! `cargo bench -p runtime-demo --bench programs [-- [--rounds N] [--no-interpreters] [FILE...]]`
//!
//! Each file's class has the file's name, and its expected output is in a `.out` beside it. The
//! configurations take turns, and each keeps its best round. HotSpot runs classes that `javac` has
//! compiled beforehand, while this runtime's time includes reading the source.

use std::error::Error;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use clap::Parser;
use runtime_demo::tools::table::table;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(Parser)]
struct Arguments {
    /// Rounds of each compiled configuration. The interpreters run once
    #[arg(long, default_value_t = 3)]
    rounds: u32,
    /// Skip the interpreters, which take most of the time
    #[arg(long)]
    no_interpreters: bool,
    /// By default, those in benches/guest
    files: Vec<PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Runtime {
    Tiered,
    WithoutPolls,
    WithoutGuards,
    Interpreter,
    C1,
    C2,
    Xint,
}

use Runtime::*;

impl Runtime {
    const ALL: [Self; 7] = [Tiered, WithoutPolls, WithoutGuards, Interpreter, C1, C2, Xint];

    fn is_hotspot(self) -> bool {
        matches!(self, C1 | C2 | Xint)
    }

    fn command(self, file: &Path, classes: &Path) -> Command {
        let options: &[&str] = match self {
            Tiered | C2 => &[],
            WithoutPolls => &["--without", "polls"],
            WithoutGuards => &["--without", "guards"],
            Interpreter => &["--tier", "interpreter"],
            C1 => &["-XX:TieredStopAtLevel=1"],
            Xint => &["-Xint"],
        };
        let mut command;
        if self.is_hotspot() {
            command = Command::new("java");
            command.args(options).arg("-cp").arg(classes).args(file.file_stem());
        } else {
            command = Command::new(env!("CARGO_BIN_EXE_runtime-demo"));
            command.arg("run").args(options).arg(file);
        }
        command
    }
}

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    megabytes: f64,
}

fn measure(mut command: Command, expected: &str) -> Result<Cost> {
    use wait4::Wait4;
    let (start, mut output) = (Instant::now(), String::new());
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    child.stdout.take().ok_or("no output")?.read_to_string(&mut output)?;
    let ended = child.wait4()?;
    let seconds = start.elapsed().as_secs_f64();
    if !ended.status.success() || output != expected {
        return Err(
            format!("{command:?} ended with {} and printed:\n{output}", ended.status).into()
        );
    }
    Ok(Cost { seconds, megabytes: ended.rusage.maxrss as f64 / 1e6 })
}

struct Program {
    name: String,
    /// Indexed by `Runtime`.
    costs: [Option<Cost>; Runtime::ALL.len()],
}

fn run(file: &Path, arguments: &Arguments) -> Result<Program> {
    let expected = std::fs::read_to_string(file.with_extension("out"))
        .map_err(|error| format!("{}: {error}", file.with_extension("out").display()))?;
    let classes = tempfile::tempdir()?;
    let javac = Command::new("javac").arg("-d").arg(classes.path()).arg(file).status();
    let has_java = javac.is_ok_and(|status| status.success());
    let mut costs = [None::<Cost>; Runtime::ALL.len()];
    for round in 0..arguments.rounds {
        for runtime in Runtime::ALL.into_iter().filter(|it| has_java || !it.is_hotspot()) {
            if matches!(runtime, Interpreter | Xint) && (round > 0 || arguments.no_interpreters) {
                continue;
            }
            let (cost, best) = (
                measure(runtime.command(file, classes.path()), &expected)?,
                &mut costs[runtime as usize],
            );
            *best = best.filter(|best| best.seconds < cost.seconds).or(Some(cost));
        }
    }
    Ok(Program { name: file.file_stem().unwrap_or_default().display().to_string(), costs })
}

/// A heading, and the figure under it for one program.
type Column = (&'static str, fn(&Program) -> Option<f64>);

impl Program {
    fn seconds(&self, runtime: Runtime) -> Option<f64> {
        Some(self.costs[runtime as usize]?.seconds)
    }

    fn megabytes(&self, runtime: Runtime) -> Option<f64> {
        Some(self.costs[runtime as usize]?.megabytes)
    }

    fn ratio(&self, runtime: Runtime, peer: Runtime) -> Option<f64> {
        Some(self.seconds(runtime)? / self.seconds(peer)?)
    }
}

fn print(title: &str, decimals: usize, programs: &[Program], columns: &[Column]) {
    let figures = |(name, figure): &Column| {
        Some((*name, programs.iter().map(figure).collect::<Option<Vec<f64>>>()?))
    };
    let (mut headings, mut rows) = (vec!["program"], Vec::new());
    rows.extend(programs.iter().map(|program| vec![program.name.clone()]));
    rows.push(vec!["geometric mean".into()]);
    for (heading, figures) in columns.iter().filter_map(figures) {
        let mean = (figures.iter().map(|it| it.ln()).sum::<f64>() / figures.len() as f64).exp();
        headings.push(heading);
        for (row, figure) in rows.iter_mut().zip(figures.into_iter().chain([mean])) {
            row.push(format!("{figure:.decimals$}"));
        }
    }
    println!("{title}\n{}\n", table(&headings, &rows));
}

fn main() -> Result<()> {
    let mut arguments = Arguments::parse();
    if arguments.files.is_empty() {
        for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/guest").read_dir()? {
            arguments.files.push(entry?.path());
        }
        arguments.files.retain(|file| file.extension().is_some_and(|it| it == "java"));
        arguments.files.sort();
    }
    let programs = arguments.files.iter().map(|file| run(file, &arguments));
    let programs = programs.collect::<Result<Vec<_>>>()?;
    let seconds: &[Column] = &[
        ("tiered", |it| it.seconds(Tiered)),
        ("C1", |it| it.seconds(C1)),
        ("C2", |it| it.seconds(C2)),
        ("interpreter", |it| it.seconds(Interpreter)),
        ("-Xint", |it| it.seconds(Xint)),
    ];
    let against_hotspot: &[Column] = &[
        ("tiered / C1", |it| it.ratio(Tiered, C1)),
        ("tiered / C2", |it| it.ratio(Tiered, C2)),
        ("interpreter / -Xint", |it| it.ratio(Interpreter, Xint)),
    ];
    let against_itself: &[Column] = &[
        ("interpreter / tiered", |it| it.ratio(Interpreter, Tiered)),
        ("polls / none", |it| it.ratio(Tiered, WithoutPolls)),
        ("no guards / guards", |it| it.ratio(WithoutGuards, Tiered)),
    ];
    let memory: &[Column] = &[
        ("tiered", |it| it.megabytes(Tiered)),
        ("C1", |it| it.megabytes(C1)),
        ("C2", |it| it.megabytes(C2)),
        ("interpreter", |it| it.megabytes(Interpreter)),
        ("-Xint", |it| it.megabytes(Xint)),
    ];
    print("Seconds", 2, &programs, seconds);
    if programs.iter().all(|program| program.seconds(C1).is_some()) {
        print("Time against HotSpot (below 1, we are faster)", 2, &programs, against_hotspot);
    } else {
        println!("HotSpot is left out: there is no `javac`, or it refused a program.\n");
    }
    print("Time against ourselves", 3, &programs, against_itself);
    print("Peak memory, MB", 0, &programs, memory);
    Ok(())
}
