//! Compares direct calls with what the interpreter saw at the same sites.

use serde::Serialize;

use super::explain::{Place, SiteCopy};
use super::recording::{Damage, Recording, Site};
use crate::bytecode::{ClassId, MethodId};
use crate::engine::jit::{Outcome, ProfileSource};

#[derive(Default, Serialize)]
pub(super) struct Check {
    /// Sites with a direct call that the dynamic profile says something about.
    pub compared: usize,
    /// The other sites with a direct call.
    pub unprofiled: usize,
    pub disagreements: Vec<Disagreement>,
}

#[derive(Serialize)]
pub(super) struct Disagreement {
    #[serde(flatten)]
    pub place: Place,
    /// `None` if the call is direct because its method is final.
    pub exact_class: Option<String>,
    pub target: String,
    pub seen_class: String,
    /// What the interpreter ran, if that is known.
    pub seen_target: Option<String>,
}

impl Check {
    /// A site has one profile for all its callers, so a copy that does not cover the site answers
    /// only for its own class.
    pub fn compare(
        &mut self,
        recording: &Recording,
        site: &Site,
        place: &Place,
        copies: &[SiteCopy],
    ) -> Result<(), Damage> {
        let (mut is_direct, mut is_compared, mut first) = (false, false, None);
        for SiteCopy { call, decision, .. } in copies {
            let Outcome::Direct(target) = decision.outcome else { continue };
            let is_other = |class: ClassId| call.exact_class.is_some_and(|exact| exact != class);
            is_direct = true;
            for seen in site.seen.iter().filter(|seen| call.covers_site || !is_other(seen.class)) {
                is_compared = true;
                if is_other(seen.class) || seen.target != Some(target) {
                    first.get_or_insert((call.exact_class, target, seen.class, seen.target));
                }
            }
            // The profile as it stood when the JIT asked.
            if call.covers_site && decision.profile.source == ProfileSource::Dynamic {
                for &(class, _) in decision.profile.classes.iter().filter(|it| is_other(it.0)) {
                    is_compared = true;
                    first.get_or_insert((call.exact_class, target, class, None));
                }
            }
        }
        self.compared += usize::from(is_compared);
        self.unprofiled += usize::from(is_direct && !is_compared);

        let class = |id: ClassId| recording.class(id).map(|class| class.name.clone());
        let method = |id: MethodId| recording.method(id).map(|method| method.name.clone());
        if let Some((exact_class, target, seen_class, seen_target)) = first {
            self.disagreements.push(Disagreement {
                place: place.clone(),
                exact_class: exact_class.map(class).transpose()?,
                target: method(target)?,
                seen_class: class(seen_class)?,
                seen_target: seen_target.map(method).transpose()?,
            });
        }
        Ok(())
    }
}
