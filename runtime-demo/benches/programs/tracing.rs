//! What `run --trace` costs, the writing of its file included.

use std::path::PathBuf;

use runtime_demo::tools::table::table;

use crate::figures::median;
use crate::runtime::{demo, name_of, run};
use crate::{Result, expected_output};

/// Each round runs a program plain, traced, and plain again, in an order that rotates. The second
/// plain run shows the noise.
pub fn print_cost(files: &[PathBuf], rounds: u32) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("trace.json").display().to_string();
    let options: [&[&str]; 3] = [&[], &["--trace", &path], &[]];
    let (mut rows, mut logs) = (Vec::new(), [0.0; 2]);
    for file in files {
        let (name, expected) = (name_of(file), expected_output(file)?);
        let mut times = [const { Vec::new() }; 3];
        for turn in (0..rounds as usize).flat_map(|round| round..round + 3).map(|it| it % 3) {
            let run = run(demo(options[turn]).arg(file))?;
            run.expect(&name, &expected)?;
            times[turn].push(run.seconds);
        }
        let ratio = |turn: usize| median(times[turn].iter().zip(&times[0]).map(|(a, b)| a / b));
        let ratios = [ratio(1), ratio(2)];
        logs = [0, 1].map(|index| logs[index] + ratios[index].ln());
        let [traced, again] = ratios.map(|it| format!("{it:.3}"));
        let plain = format!("{:.0}", median(times[0].iter().copied()) * 1e3);
        let size = std::fs::metadata(&path)?.len() / 1000;
        rows.push(vec![name, plain, size.to_string(), traced, again]);
    }
    let [traced, again] = logs.map(|sum| format!("{:.3}", (sum / files.len() as f64).exp()));
    rows.push(vec!["geometric mean".into(), String::new(), String::new(), traced, again]);
    let columns = ["program", "plain, ms", "trace, kB", "traced / plain", "plain / plain"];
    println!("{}", table(&columns, &rows));
    Ok(())
}
