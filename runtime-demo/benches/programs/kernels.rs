//! The small programs in `benches/kernels`: one kind of work each, and the pauses.

use std::path::{Path, PathBuf};

use runtime_demo::tools::table::table;

use crate::Result;
use crate::figures::Program;
use crate::runtime::{self, Runtime, Sources};

const KERNELS: [(&str, &str); 2] = [
    (
        "Compute",
        "mono two mega phase builder concat grow compare vector matrix temporaries recursion fib \
         switch maths hashes",
    ),
    ("Throws", "preallocated allocated implicit depth50 finally50 seldom"),
];

/// How long each runs for.
const MILLISECONDS: &str = "1500";

pub fn file(class: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("benches/kernels/{class}.java"))
}

/// Times the kernels in `wanted`, or all of them. Each runtime must get the same result.
pub fn time(wanted: &[String], rounds: u32) -> Result<Vec<Program>> {
    let all = || KERNELS.iter().flat_map(|(_, kernels)| kernels.split(' '));
    if let Some(unknown) = wanted.iter().find(|&name| !all().any(|it| it == name)) {
        return Err(format!("there is no kernel {unknown}").into());
    }
    let mut programs = Vec::new();
    for (class, kernels) in KERNELS {
        let sources = Sources::new(vec![file(class), file("Harness")])?;
        let is_wanted = |name: &&str| wanted.is_empty() || wanted.iter().any(|it| it == name);
        for kernel in kernels.split(' ').filter(is_wanted) {
            let (mut program, mut result) = (Program::new(kernel.into()), None);
            for runtime in (0..rounds).flat_map(|_| [Runtime::Tiered, Runtime::C1, Runtime::C2]) {
                let Some(run) = sources.run(runtime, &[kernel, MILLISECONDS])? else { continue };
                run.expect(kernel, result.get_or_insert_with(|| run.out.clone()))?;
                program.add(runtime, run.reported(1)?, run.megabytes);
            }
            programs.push(program);
        }
    }
    Ok(programs)
}

pub fn print_pauses() -> Result<()> {
    let mut rows = Vec::new();
    for (load, option, description) in [
        ("hashes", None, "2 million identity hashes"),
        ("parked", None, "100,000 parked virtual threads"),
        ("copy", None, "copying 200 MB"),
        ("copy", Some("--unbounded-work"), "the same, unbounded"),
        ("clear", None, "clearing 200 MB"),
        ("clear", Some("--unbounded-work"), "the same, unbounded"),
    ] {
        let mut command = runtime::demo(&["--stats"]);
        let run = runtime::run(command.args(option).arg(file("Pauses")).args(["--", load]))?;
        let stat = |name: &str| {
            let rest = run.err.lines().find_map(|line| line.strip_prefix(name));
            rest.map(|rest| rest.trim().to_owned()).ok_or(format!("--stats has no {name}"))
        };
        let (collecting, waiting) = (stat("longest collection:")?, stat("time to safepoint:")?);
        rows.push(vec![description.into(), collecting, waiting]);
    }
    println!("{}", table(&["beside", "longest collection", "time to safepoint"], &rows));
    Ok(())
}
