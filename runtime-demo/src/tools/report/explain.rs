//! The report as data. Its field names are those of `jit-report --json`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::check::Check;
use super::recording::{Call, Compilation, Damage, Recording, Site};
use super::replay::Recorded;
use crate::bytecode::{ClassId, MethodId};
use crate::engine::jit::{self, Decision, Outcome, Profile};

#[derive(Serialize)]
pub struct Report {
    /// The most often called first, and otherwise in the order of the source.
    pub(super) sites: Vec<SiteReport>,
    /// `None` unless it was asked for.
    pub(super) check: Option<Check>,
    pub exact: Totals,
}

#[derive(Clone, Serialize)]
pub(super) struct Place {
    pub file: String,
    pub line: u32,
    pub method: String,
    pub callee: String,
}

#[derive(Serialize)]
pub(super) struct SiteReport {
    #[serde(flatten)]
    pub place: Place,
    /// `virtual` or `interface`.
    pub kind: &'static str,
    pub calls: Option<u64>,
    pub profile_source: String,
    pub likely_classes: Vec<LikelyClass>,
    /// In the method's own code.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// One for each other verdict that the site met.
    pub copies: Vec<CopyReport>,
}

#[derive(Serialize)]
pub(super) struct LikelyClass {
    pub class: String,
    pub count: u32,
    pub percent: u32,
}

#[derive(PartialEq, Serialize)]
pub(super) struct Verdict {
    pub exact_class: Option<String>,
    /// `direct`, `guarded` or `not-devirtualized`.
    pub result: &'static str,
    pub targets: Vec<CallTarget>,
    pub reason: Option<Reason>,
}

#[derive(PartialEq, Serialize)]
pub(super) struct CallTarget {
    pub method: String,
    /// The class that is tested for.
    pub guard: Option<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Reason {
    pub code: u32,
    pub text: String,
}

#[derive(Serialize)]
pub(super) struct CopyReport {
    /// The method whose code holds the copy.
    pub compiled_in: String,
    pub is_inlined: bool,
    pub is_osr: bool,
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// Of the sites at which some copy knew the exact class.
#[derive(Serialize)]
pub struct Totals {
    pub sites: usize,
    pub devirtualized: usize,
    pub failed: usize,
    /// From 0 to 1, and 0 if there are no such sites.
    pub failure_rate: f64,
    /// The most frequent first.
    pub reasons: Vec<ReasonCount>,
}

#[derive(Serialize)]
pub struct ReasonCount {
    #[serde(flatten)]
    pub reason: Reason,
    pub count: usize,
}

/// One copy of a site in compiled code.
pub(super) struct SiteCopy<'a> {
    pub compilation: &'a Compilation,
    pub call: &'a Call,
    pub decision: Decision,
}

impl SiteCopy<'_> {
    fn is_secondary(&self) -> bool {
        self.call.is_inlined || self.compilation.osr.is_some()
    }
}

impl Report {
    /// With `check`, it also compares the direct calls with the dynamic profile.
    pub fn new(recording: &Recording, check: bool) -> Result<Self, Damage> {
        let mut copies = FxHashMap::<(MethodId, u16), Vec<SiteCopy>>::default();
        let mut refusals = FxHashMap::default();
        for compilation in &recording.compilations {
            refusals.extend(compilation.refusal.map(|reason| (compilation.method, reason)));
            let mut answers = Recorded::new(recording, compilation);
            for call in &compilation.calls {
                let copy = SiteCopy { compilation, call, decision: answers.decide(call)? };
                copies.entry((call.method, call.site)).or_default().push(copy);
            }
        }
        let (mut sites, mut check) = (Vec::new(), check.then(Check::default));
        for site in &recording.sites {
            let mut copies = copies.remove(&(site.method, site.site)).unwrap_or_default();
            copies.sort_by_key(SiteCopy::is_secondary);
            let report = recording.explain(site, &copies, refusals.get(&site.method).copied())?;
            if let Some(check) = &mut check {
                check.compare(recording, site, &report.place, &copies)?;
            }
            sites.push(report);
        }
        sites.sort_by_key(|site| std::cmp::Reverse(site.calls));
        Ok(Self { exact: Totals::new(&sites), check, sites })
    }

    /// Whether the check found a disagreement.
    pub fn disagrees(&self) -> bool {
        self.check.as_ref().is_some_and(|check| !check.disagreements.is_empty())
    }
}

impl Recording {
    /// `copies` starts with the one in the method's own code, if there is one.
    fn explain(
        &self,
        site: &Site,
        copies: &[SiteCopy],
        refusal: Option<jit::Reason>,
    ) -> Result<SiteReport, Damage> {
        let (profile, verdict) = match copies.first().filter(|copy| !copy.is_secondary()) {
            Some(SiteCopy { decision: it, .. }) => {
                (it.profile.clone(), self.verdict(it.exact_class, &it.outcome)?)
            }
            None => {
                let reason = refusal.unwrap_or(jit::Reason::LeftToInterpreter);
                (Profile::from(&site.profile), self.verdict(None, &Outcome::Virtual(reason))?)
            }
        };
        let mut others: Vec<CopyReport> = Vec::new();
        for SiteCopy { compilation, call, decision } in copies {
            let other = self.verdict(decision.exact_class, &decision.outcome)?;
            if other != verdict && others.iter().all(|it| it.verdict != other) {
                others.push(CopyReport {
                    compiled_in: self.method(compilation.method)?.name.clone(),
                    is_inlined: call.is_inlined,
                    is_osr: compilation.osr.is_some(),
                    verdict: other,
                });
            }
        }
        let likely = profile.classes.iter().map(|&(class, count)| {
            let class = self.class(class)?.name.clone();
            Ok(LikelyClass { class, count, percent: profile.percent(count) })
        });
        let callee = self.method(site.callee)?;
        let is_interface = self.class(callee.body.class)?.interface_bit.is_some();
        Ok(SiteReport {
            place: Place {
                file: site.file.clone(),
                line: site.line,
                method: self.method(site.method)?.name.clone(),
                callee: callee.name.clone(),
            },
            kind: if is_interface { "interface" } else { "virtual" },
            calls: site.calls,
            profile_source: profile.source.to_string(),
            likely_classes: likely.collect::<Result<_, Damage>>()?,
            verdict,
            copies: others,
        })
    }

    fn verdict(&self, exact: Option<ClassId>, outcome: &Outcome) -> Result<Verdict, Damage> {
        let name = |class: Option<ClassId>| {
            class.map(|class| self.class(class).map(|class| class.name.clone())).transpose()
        };
        let target = |method: MethodId, guard: Option<ClassId>| -> Result<_, Damage> {
            Ok(CallTarget { method: self.method(method)?.name.clone(), guard: name(guard)? })
        };
        let (result, targets, reason) = match *outcome {
            Outcome::Direct(method) => ("direct", vec![target(method, None)?], None),
            Outcome::Guarded(ref guesses) => {
                let targets = guesses.iter().map(|guess| target(guess.target, Some(guess.class)));
                ("guarded", targets.collect::<Result<_, _>>()?, None)
            }
            Outcome::Virtual(reason) => {
                let reason = Reason { code: reason.into(), text: reason.to_string() };
                ("not-devirtualized", Vec::new(), Some(reason))
            }
        };
        Ok(Verdict { exact_class: name(exact)?, result, targets, reason })
    }
}

impl Totals {
    /// A site counts once, and fails if any copy that knew the class did.
    fn new(reports: &[SiteReport]) -> Self {
        let (mut sites, mut counts) = (0, BTreeMap::<Reason, usize>::new());
        for site in reports {
            let verdicts = site.copies.iter().map(|copy| &copy.verdict);
            let mut exact = ([&site.verdict].into_iter().chain(verdicts))
                .filter(|verdict| verdict.exact_class.is_some())
                .peekable();
            sites += usize::from(exact.peek().is_some());
            if let Some(reason) = exact.find_map(|verdict| verdict.reason.clone()) {
                *counts.entry(reason).or_default() += 1;
            }
        }
        let failed: usize = counts.values().sum();
        let mut reasons: Vec<_> =
            counts.into_iter().map(|(reason, count)| ReasonCount { reason, count }).collect();
        reasons.sort_by_key(|it| std::cmp::Reverse(it.count));
        let failure_rate = failed as f64 / sites.max(1) as f64;
        Self { sites, devirtualized: sites - failed, failed, failure_rate, reasons }
    }
}
