//! What sampling at 1000 Hz adds to a program's time: this profiler, and JFR on HotSpot.
//!
//! `cargo bench -p runtime-demo --bench profiler [-- [--rounds N] [--no-jfr] [PROGRAM...]]`
//!
//! Whole processes are timed. They take turns, and each figure is the median round. JFR is slow to start,
//! and this profiler waits for its last tick, so each is also timed with no work to do. That time is
//! given apart, and is left out of the overhead in processor time.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use clap::Parser;
use runtime_demo::tools::table::table;
use tempfile::TempDir;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// JFR records nothing else.
const JFR_SETTINGS: &str = r#"<configuration version="2.0">
  <event name="jdk.ExecutionSample">
    <setting name="enabled">true</setting>
    <setting name="period">1 ms</setting>
  </event>
</configuration>"#;

#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Leave HotSpot out, even if there is a JDK
    #[arg(long)]
    no_jfr: bool,
    /// Programs in benches/guest
    #[arg(default_values = ["BinaryTrees", "Dispatch", "Fib", "NBody", "Sieve"])]
    programs: Vec<String>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy)]
enum Profiler {
    Ours,
    Jfr,
}

struct Program {
    name: String,
    source: PathBuf,
    expected: String,
    /// Where it runs, with its classes and its profiles.
    folder: TempDir,
}

impl Program {
    fn new(name: &str) -> Result<Self> {
        let source =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("benches/guest/{name}.java"));
        let expected = std::fs::read_to_string(source.with_extension("out"))
            .map_err(|error| format!("no program {name} in benches/guest: {error}"))?;
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("samples.jfc"), JFR_SETTINGS)?;
        Ok(Self { name: name.into(), source, expected, folder })
    }

    fn tool(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder);
        command
    }

    fn compile_for_hotspot(&self) -> bool {
        self.tool("javac").args(["-d", "."]).arg(&self.source).status().is_ok_and(|it| it.success())
    }

    /// The seconds that one run takes, by the wall clock and on processors.
    fn time(&self, profiler: Profiler, is_sampled: bool, has_work: bool) -> Result<[f64; 2]> {
        let mut command;
        match profiler {
            Profiler::Ours => {
                command = self.tool(env!("CARGO_BIN_EXE_runtime-demo"));
                command.args(if is_sampled {
                    &["profile", "-o", "out.folded"][..]
                } else {
                    &["run"]
                });
                command.arg(&self.source).arg("--");
            }
            Profiler::Jfr => {
                command = self.tool("java");
                let record = "-XX:StartFlightRecording=settings=./samples.jfc,filename=out.jfr";
                command.args(is_sampled.then_some(record)).args(["-cp", ".", &self.name]);
            }
        }
        let (start, used) = (Instant::now(), childrens_processor_time());
        let output = command.args((!has_work).then_some("0")).output()?;
        let seconds = [start.elapsed().as_secs_f64(), childrens_processor_time() - used];
        // JFR announces itself first.
        if !output.status.success()
            || has_work && !output.stdout.ends_with(self.expected.as_bytes())
        {
            return Err(format!("{command:?} went wrong: {output:?}").into());
        }
        Ok(seconds)
    }

    /// How many samples the last profile has.
    fn samples(&self, profiler: Profiler) -> Result<u64> {
        match profiler {
            Profiler::Ours => {
                let folded = std::fs::read_to_string(self.folder.path().join("out.folded"))?;
                let counts = folded.lines().filter_map(|line| line.rsplit_once(' '));
                counts.map(|(_, count)| Ok(count.parse::<u64>()?)).sum()
            }
            Profiler::Jfr => {
                let summary = self.tool("jfr").args(["summary", "out.jfr"]).output()?.stdout;
                let summary = String::from_utf8(summary)?;
                let mut words =
                    summary.split_whitespace().skip_while(|&it| it != "jdk.ExecutionSample");
                Ok(words.nth(1).ok_or("JFR took no samples")?.parse()?)
            }
        }
    }

    fn row(&self, profiler: Profiler, rounds: u32) -> Result<Vec<String>> {
        let mut times: [Vec<[f64; 2]>; 4] = Default::default();
        for _ in 0..rounds {
            let runs = [(false, false), (true, false), (false, true), (true, true)];
            for (times, (is_sampled, has_work)) in times.iter_mut().zip(runs) {
                times.push(self.time(profiler, is_sampled, has_work)?);
            }
        }
        let [start, sampled_start, whole, sampled_whole] = times.map(|mut times| {
            [0, 1].map(|clock| {
                times.sort_by(|a, b| a[clock].total_cmp(&b[clock]));
                times[times.len() / 2][clock]
            })
        });
        let overhead = |ratio: f64| format!("{:+.1}%", 100.0 * (ratio - 1.0));
        Ok(vec![
            self.name.clone(),
            format!("{:.2}", whole[0]),
            overhead(sampled_whole[0] / whole[0]),
            format!("{:+.0} ms", 1000.0 * (sampled_start[0] - start[0])),
            overhead((sampled_whole[1] - sampled_start[1]) / (whole[1] - start[1])),
            self.samples(profiler)?.to_string(),
        ])
    }
}

fn childrens_processor_time() -> f64 {
    // SAFETY: all zeros is a valid `rusage`, which the call fills in.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6)
        .sum()
}

fn main() -> Result<()> {
    let Arguments { rounds, no_jfr, programs, .. } = Arguments::parse();
    let programs = programs.iter().map(|name| Program::new(name)).collect::<Result<Vec<_>>>()?;
    let report = |title: &str, profiler| -> Result<()> {
        let rows =
            programs.iter().map(|it| it.row(profiler, rounds)).collect::<Result<Vec<_>>>()?;
        let columns = [
            "program",
            "seconds unsampled",
            "overhead",
            "with no work",
            "processor time",
            "samples",
        ];
        println!("{title}\n{}\n", table(&columns, &rows));
        Ok(())
    };
    report("runtime-demo profile, at 1000 Hz", Profiler::Ours)?;
    if no_jfr || !programs.iter().all(Program::compile_for_hotspot) {
        println!("JFR is left out: it was not wanted, or there is no `javac`.");
        return Ok(());
    }
    report("JFR on HotSpot, at 1000 Hz", Profiler::Jfr)
}
