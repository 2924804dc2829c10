//! Times this runtime and HotSpot, on the same Java files.
//!
//! `cargo bench -p runtime-demo --bench programs [-- [--warm | --kernels | --young | --pauses | --tracing] [OPTION...] [FILE...]]`
//!
//! Each file's class has the file's name, and its expected output is in a `.out` beside it. The
//! configurations take turns, and the median round of each counts. By default whole processes are timed:
//! HotSpot runs classes that `javac` has compiled beforehand, while this runtime reads the source.

mod figures;
mod kernels;
mod runtime;
mod tracing;
mod young;

use std::error::Error;
use std::path::{Path, PathBuf};

use clap::Parser;

use self::figures::{Column, Program, print};
use self::runtime::Runtime::{self, *};
use self::runtime::{Sources, name_of};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// How often a warm process runs its program. The median of the later half counts.
const WARM_RUNS: usize = 10;

#[derive(Parser)]
struct Arguments {
    /// Run each program ten times in one process, and take the median of the last five
    #[arg(long, group = "mode")]
    warm: bool,
    /// Time these kernels of benches/kernels, or all of them, once they are warm
    #[arg(long, group = "mode", num_args = 0.., value_name = "NAME")]
    kernels: Option<Vec<String>>,
    /// Measure young pauses during steady allocation, beside G1's
    #[arg(long, group = "mode")]
    young: bool,
    /// Measure this runtime's longest pauses
    #[arg(long, group = "mode")]
    pauses: bool,
    /// Measure what `run --trace` adds to a whole process
    #[arg(long, group = "mode")]
    tracing: bool,
    /// Rounds of each compiled configuration: 3 of whole processes or young pauses, 15 of tracing, and otherwise 1
    #[arg(long)]
    rounds: Option<u32>,
    /// Skip the interpreters, which run once and take most of the time
    #[arg(long)]
    no_interpreters: bool,
    /// By default, those in benches/guest. There are more in benches/further
    files: Vec<PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn expected_output(file: &Path) -> Result<String> {
    let path = file.with_extension("out");
    std::fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()).into())
}

fn time_whole(file: &Path, arguments: &Arguments) -> Result<Program> {
    let (expected, sources) = (expected_output(file)?, Sources::new(vec![file.into()])?);
    let mut program = Program::new(name_of(file));
    for round in 0..arguments.rounds.unwrap_or(3) {
        for runtime in Runtime::TIMED {
            if matches!(runtime, Interpreter | Xint) && (round > 0 || arguments.no_interpreters) {
                continue;
            }
            let Some(run) = sources.run(runtime, &[])? else { continue };
            run.expect(&name_of(file), &expected)?;
            program.add(runtime, run.seconds, run.megabytes);
        }
    }
    Ok(program)
}

fn time_warm(file: &Path, arguments: &Arguments) -> Result<Program> {
    let (name, folder) = (name_of(file), tempfile::tempdir()?);
    let repeater = folder.path().join("Repeater.java");
    let text = format!(
        "public class Repeater {{
            public static void main(String[] args) throws Exception {{
                for (int i = 0; i < {WARM_RUNS}; i++) {{
                    long start = System.nanoTime();
                    {name}.main(args);
                    System.err.println(System.nanoTime() - start);
                }}
            }}
        }}"
    );
    std::fs::write(&repeater, text)?;
    let expected = expected_output(file)?.repeat(WARM_RUNS);
    let (sources, mut program) =
        (Sources::new(vec![repeater, file.into()])?, Program::new(name.clone()));
    for runtime in (0..arguments.rounds.unwrap_or(1)).flat_map(|_| [Tiered, C2]) {
        let Some(run) = sources.run(runtime, &[])? else { continue };
        run.expect(&name, &expected)?;
        program.add(runtime, run.reported(WARM_RUNS / 2)?, run.megabytes);
    }
    Ok(program)
}

fn main() -> Result<()> {
    let mut arguments = Arguments::parse();
    if arguments.young {
        return young::print_pauses(arguments.rounds.unwrap_or(3));
    }
    if arguments.pauses {
        return kernels::print_pauses();
    }
    if arguments.files.is_empty() {
        for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/guest").read_dir()? {
            arguments.files.push(entry?.path());
        }
        arguments.files.retain(|file| file.extension().is_some_and(|it| it == "java"));
        arguments.files.sort();
    }
    if arguments.tracing {
        return tracing::print_cost(&arguments.files, arguments.rounds.unwrap_or(15));
    }
    let time = if arguments.warm { time_warm } else { time_whole };
    let programs = match &arguments.kernels {
        Some(wanted) => kernels::time(wanted, arguments.rounds.unwrap_or(1))?,
        None => arguments.files.iter().map(|it| time(it, &arguments)).collect::<Result<_>>()?,
    };
    let milliseconds: &[Column] = &[
        ("tiered", |it| Some(it.seconds(Tiered)? * 1e3)),
        ("C1", |it| Some(it.seconds(C1)? * 1e3)),
        ("C2", |it| Some(it.seconds(C2)? * 1e3)),
        ("interpreter", |it| Some(it.seconds(Interpreter)? * 1e3)),
        ("-Xint", |it| Some(it.seconds(Xint)? * 1e3)),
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
    print("Milliseconds", 2, &programs, milliseconds);
    if programs.iter().all(|program| program.seconds(C2).is_some()) {
        print("Time against HotSpot (below 1, we are faster)", 2, &programs, against_hotspot);
    } else {
        println!("HotSpot is left out: there is no `javac`, or it refused a program.\n");
    }
    print("Time against ourselves", 3, &programs, against_itself);
    print("Peak memory, MB", 0, &programs, memory);
    Ok(())
}
