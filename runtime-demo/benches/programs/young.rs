//! Young pauses during steady allocation, on this runtime and under HotSpot's G1.

use runtime_demo::tools::table::table;

use crate::Result;
use crate::figures::median;
use crate::kernels::file;
use crate::runtime::{Run, Runtime, Sources, hotspot_version};

/// What stays, and the first JDK that can run it.
const LOADS: [(&str, &str, &[&str], u32); 4] = [
    ("array", "200 MB of longs", &["Steady"], 17),
    ("references", "25 million references", &["Steady"], 17),
    ("hashes", "2 million hashed objects", &["Steady"], 17),
    ("parked", "100,000 virtual threads", &["Parked", "Steady"], 24),
];

const COLUMNS: [&str; 7] =
    ["beside", "collector", "young", "median, ms", "longest, ms", "full", "longest in setup, ms"];

/// Whether a line of `--pauses`, or of `-Xlog:gc`, is of a young collection, and its milliseconds.
fn pause(line: &str) -> Option<(bool, f64)> {
    if line.contains(" Pause Young ") || line.contains(" Pause Full ") {
        let time = line.rsplit(' ').next()?.strip_suffix("ms")?;
        return Some((line.contains(" Pause Young "), time.parse().ok()?));
    }
    let (time, unit) = line.split("; ").nth(1)?.split_once(' ')?;
    let scale = if unit.starts_with("µs") { 1e-3 } else { 1.0 };
    Some((line.contains("; young collection"), time.parse::<f64>().ok()? * scale))
}

/// Those of [`COLUMNS`] that are numbers.
fn figures(run: &Run) -> Result<[f64; 5]> {
    let lines = Vec::from_iter(run.err.lines());
    let start = lines.iter().position(|line| line.contains("System.gc")).ok_or("no start")?;
    let times = |lines: &[&str], is_young: bool| {
        let pauses = lines.iter().copied().filter_map(pause);
        Vec::from_iter(pauses.filter(|it| it.0 == is_young).map(|it| it.1))
    };
    let longest = |times: &[f64]| times.iter().copied().fold(0.0, f64::max);
    let [young, full] = [true, false].map(|is_young| times(&lines[start + 1..], is_young));
    let (middle, setup) = (median(young.iter().copied()), times(&lines[..start], true));
    Ok([young.len() as f64, middle, longest(&young), full.len() as f64, longest(&setup)])
}

/// Each figure is the median of `rounds` runs, in which the two take turns.
pub fn print_pauses(rounds: u32) -> Result<()> {
    let (mut rows, version) = (Vec::new(), hotspot_version());
    for (load, description, classes, first_jdk) in LOADS {
        let sources = Sources::new(classes.iter().map(|class| file(class)).collect())?;
        let mut collectors = vec![("ours", Runtime::Explained, Vec::new())];
        collectors.extend((version >= Some(first_jdk)).then(|| ("G1", Runtime::G1, Vec::new())));
        for _ in 0..rounds {
            for (_, runtime, runs) in &mut collectors {
                runs.extend(sources.run(*runtime, &[load])?.as_ref().map(figures).transpose()?);
            }
        }
        for (name, _, runs) in collectors {
            let figure = |(at, decimals): (usize, usize)| {
                format!("{:.decimals$}", median(runs.iter().map(|run| run[at])))
            };
            let figures = [0, 3, 2, 0, 2].into_iter().enumerate().map(figure);
            rows.push([description.into(), name.into()].into_iter().chain(figures).collect());
        }
    }
    println!("{}", table(&COLUMNS, &rows));
    Ok(())
}
