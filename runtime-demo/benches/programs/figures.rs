//! What each program cost, and the tables of that.

use runtime_demo::tools::table::table;

use crate::runtime::Runtime;

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    megabytes: f64,
}

pub struct Program {
    name: String,
    /// Of each round.
    costs: Vec<(Runtime, Cost)>,
}

impl Program {
    pub fn new(name: String) -> Self {
        Self { name, costs: Vec::new() }
    }

    pub fn add(&mut self, runtime: Runtime, seconds: f64, megabytes: f64) {
        self.costs.push((runtime, Cost { seconds, megabytes }));
    }

    fn median(&self, runtime: Runtime, figure: fn(Cost) -> f64) -> Option<f64> {
        let rounds = self.costs.iter().filter(|it| it.0 == runtime);
        Some(median(rounds.map(|it| figure(it.1)))).filter(|it| !it.is_nan())
    }

    pub fn seconds(&self, runtime: Runtime) -> Option<f64> {
        self.median(runtime, |it| it.seconds)
    }

    pub fn megabytes(&self, runtime: Runtime) -> Option<f64> {
        self.median(runtime, |it| it.megabytes)
    }

    pub fn ratio(&self, runtime: Runtime, peer: Runtime) -> Option<f64> {
        Some(self.seconds(runtime)? / self.seconds(peer)?)
    }
}

/// A heading, and the figure under it for one program.
pub type Column = (&'static str, fn(&Program) -> Option<f64>);

/// A column that any program lacks is left out.
pub fn print(title: &str, decimals: usize, programs: &[Program], columns: &[Column]) {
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
    if headings.len() > 1 {
        println!("{title}\n{}\n", table(&headings, &rows));
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
