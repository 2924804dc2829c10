//! The report for people.

use std::fmt::{self, Display, Formatter};

use super::check::{Check, Disagreement};
use super::explain::{CallTarget, CopyReport, Place, Report, SiteReport, Totals, Verdict};
use crate::tools::table::{harmless, table};

/// Writes a line, in which names stay text whatever they hold.
macro_rules! line {
    ($f:expr, $($format:tt)*) => { writeln!($f, "{}", harmless(&format!($($format)*))) };
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.sites.is_empty() {
            writeln!(f, "No method that ran has a virtual or interface call.\n")?;
        }
        self.sites.iter().try_for_each(|site| writeln!(f, "{site}"))?;
        self.check.iter().try_for_each(|check| writeln!(f, "{check}"))?;
        writeln!(f, "Sites where the exact class was known:\n")?;
        writeln!(f, "{}\n", table(Totals::COLUMNS, &self.exact.rows()))?;
        writeln!(f, "{}", self.exact.summary())
    }
}

impl Totals {
    pub const COLUMNS: &[&str] = &["Result or reason", "Sites"];

    pub fn rows(&self) -> Vec<Vec<String>> {
        let reasons = self.reasons.iter().map(|it| (it.reason.text.as_str(), it.count));
        let rows = [("devirtualized", self.devirtualized)].into_iter().chain(reasons);
        rows.map(|(text, count)| vec![text.into(), count.to_string()]).collect()
    }

    pub fn summary(&self) -> String {
        let Self { failed, sites, failure_rate, .. } = self;
        format!("Failure rate: {:.1}% ({failed} of {sites})", failure_rate * 100.0)
    }
}

impl Display for SiteReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { place: Place { file, line, method, callee }, kind, profile_source, .. } = self;
        line!(f, "{file}:{line}: {kind} call of {callee} in {method}")?;
        self.calls.iter().try_for_each(|calls| line!(f, "    calls: {calls}"))?;
        let classes =
            self.likely_classes.iter().map(|it| format!(", {} {}%", it.class, it.percent));
        line!(f, "    profile: {profile_source}{}", classes.collect::<String>())?;
        line!(f, "    {}", self.verdict)?;
        for CopyReport { compiled_in, is_inlined, is_osr, verdict } in &self.copies {
            let code = if *is_osr { "the OSR code of " } else { "" };
            let how = if *is_inlined { "inlined into" } else { "in" };
            line!(f, "    {how} {code}{compiled_in}:")?;
            line!(f, "        {verdict}")?;
        }
        Ok(())
    }
}

impl Display for Verdict {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.exact_class.iter().try_for_each(|class| write!(f, "exactly {class}, "))?;
        if let Some(reason) = &self.reason {
            return write!(f, "not devirtualized: {}", reason.text);
        }
        let target = |CallTarget { method, guard }: &CallTarget| match guard {
            Some(class) => format!("{method} if {class}"),
            None => method.clone(),
        };
        let targets: Vec<String> = self.targets.iter().map(target).collect();
        write!(f, "{}: {}", self.result, targets.join(", "))
    }
}

impl Display for Check {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { compared, unprofiled, disagreements } = self;
        for Disagreement { place, exact_class, target, seen_class, seen_target } in disagreements {
            let Place { file, line, method, callee } = place;
            line!(f, "{file}:{line}: disagreement at the call of {callee} in {method}")?;
            let exact = exact_class.as_deref().unwrap_or("any class");
            line!(f, "    the JIT calls {target} for {exact}")?;
            let ran =
                seen_target.as_ref().map(|it| format!(", which ran {it}")).unwrap_or_default();
            line!(f, "    the profile has {seen_class}{ran}")?;
            writeln!(f)?;
        }
        let count = disagreements.len();
        writeln!(
            f,
            "Check: {compared} compared, {unprofiled} with no profile, {count} in disagreement"
        )
    }
}
