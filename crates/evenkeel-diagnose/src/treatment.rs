//! Which cure `doctor --fix` applies next.

use std::collections::BTreeSet;

use evenkeel_objects::{Inventory, ServiceBackend, Webhook, Workload};

use crate::command::Command;
use crate::finding::{Code, Finding};
use crate::fix::{Consent, Fix};
use crate::report::Report;

/// What the user has allowed, and what has been tried.
#[derive(Debug, Default)]
pub struct Treatment {
    /// The objects that a cure may delete, each as `kind/name` or by its name alone.
    may_delete: Vec<String>,
    /// Those that may get a last resort.
    may_resort: Vec<String>,
    tried: Vec<Cure>,
}

/// One command for one finding.
#[derive(Debug, Clone)]
pub struct Cure {
    /// The finding.
    pub finding: Finding,
    /// Its fix, or its last resort.
    pub fix: Fix,
}

/// What to do about a report.
#[derive(Debug)]
pub enum Next {
    /// Nothing, since no request fails or goes unchecked.
    Done,
    /// Run this.
    Apply(Box<Cure>),
    /// Nothing that is allowed is left. These would help, if they were.
    Stop(Vec<Cure>),
}

impl Treatment {
    /// With leave for the objects that are named.
    pub fn new(may_delete: Vec<String>, may_resort: Vec<String>) -> Self {
        Self { may_delete, may_resort, tried: Vec::new() }
    }

    /// The first cure that has not been tried. One that needs no consent comes before any that does.
    pub fn next(&self, report: &Report) -> Next {
        let failing = report.failing_webhooks();
        let outages = Vec::from_iter(report.findings.iter().filter(|it| it.blocks.is_some()));
        if outages.is_empty() {
            return Next::Done;
        }
        let mut cures = Vec::new();
        for finding in outages {
            // To send more requests to a webhook that is down would turn unchecked into refused.
            if finding.outages.is_empty() && finding.webhooks.iter().any(|it| failing.contains(it))
            {
                continue;
            }
            let fixes = [&finding.fix].into_iter().chain(finding.fix.last_resort.as_deref());
            let runnable = fixes.filter(|fix| fix.command.is_some());
            cures.extend(runnable.map(|fix| Cure { finding: finding.clone(), fix: fix.clone() }));
        }
        cures.retain(|cure| !self.tried.iter().any(|tried| tried.is_like(cure)));
        cures.sort_by_key(|cure| cure.fix.consent.is_some());
        match cures.iter().find(|cure| self.allows(cure)) {
            Some(cure) => Next::Apply(Box::new(cure.clone())),
            None => Next::Stop(cures),
        }
    }

    /// Notes that `cure` has been applied, so that it is not offered again.
    pub fn record(&mut self, cure: &Cure) {
        self.tried.push(cure.clone());
    }

    /// How many have been.
    pub fn count(&self) -> usize {
        self.tried.len()
    }

    fn allows(&self, cure: &Cure) -> bool {
        let named = match cure.fix.consent {
            None => return true,
            Some(Consent::Delete) => &self.may_delete,
            Some(Consent::LastResort) => &self.may_resort,
        };
        cure.objects().iter().all(|object| named.iter().any(|word| names(word, object)))
    }
}

/// Whether `word` is the `kind/name` of `object`, with or without a group, or its name alone.
fn names(word: &str, object: &str) -> bool {
    let (kind, name) = object.split_once('/').unwrap_or_default();
    let Some((given_kind, given_name)) = word.split_once('/') else { return word == name };
    let given_kind = given_kind.split('.').next().unwrap_or_default().to_lowercase();
    let is_short = given_kind == "crd" && kind == "customresourcedefinition";
    let is_start =
        ["mutating", "validating"].contains(&&*given_kind) && kind.starts_with(&given_kind);
    given_name == name && (given_kind == kind || is_short || is_start)
}

impl Cure {
    /// The objects that consent must name, as `kind/name`.
    pub fn objects(&self) -> Vec<String> {
        let written = self.fix.command.iter().flat_map(Command::objects);
        let written = Vec::from_iter(BTreeSet::from_iter(written));
        if written.is_empty() { vec![self.finding.object.clone()] } else { written }
    }

    /// Whether `other` is the same cure, as a later look gives it.
    pub fn is_like(&self, other: &Self) -> bool {
        let key = |it: &Self| (it.finding.code, it.finding.object.clone(), it.fix.advice.clone());
        key(self) == key(other)
    }

    /// Whether the pods behind its webhooks are still on their way to what their workloads ask for.
    pub fn is_taking_effect(&self, inventory: &Inventory, report: &Report) -> bool {
        let is_its = |name: &String| self.finding.webhooks.contains(name);
        let webhooks = inventory.webhooks.iter().filter(|webhook| is_its(&webhook.name));
        let mut backends = webhooks.filter_map(|webhook| ServiceBackend::of(webhook, inventory));
        let starts_pods =
            self.fix.consent.is_none() || self.finding.code == Code::UntrustedCertificate;
        !self.is_proven(report)
            || (starts_pods
                && backends.any(|backend| backend.servers().into_iter().any(is_rolling)))
    }

    /// Whether its pods, if they kept crashing, have now run for long enough to show that this is over.
    pub fn is_proven(&self, report: &Report) -> bool {
        let mut looping = report.findings.iter().filter(|it| it.code == Code::CrashLooping);
        !looping.any(|finding| finding.webhooks.iter().any(|it| self.finding.webhooks.contains(it)))
    }

    /// A webhook in the same namespace as its own whose calls fail `after` it, and did not `before`.
    pub fn casualty<'a>(
        &self,
        before: &Report,
        after: &Report,
        inventory: &'a Inventory,
    ) -> Option<&'a str> {
        let place = |webhook: &Webhook| {
            webhook.service().map_or(webhook.server(), |it| it.namespace.clone())
        };
        let own = inventory.webhooks.iter().filter(|it| self.finding.webhooks.contains(&it.name));
        let places = BTreeSet::from_iter(own.map(place));
        let (before, after) = (before.failing_webhooks(), after.failing_webhooks());
        let mut newly_failing = inventory
            .webhooks
            .iter()
            .filter(|it| after.contains(&it.name) && !before.contains(&it.name));
        newly_failing.find(|it| places.contains(&place(it))).map(|it| it.name.as_str())
    }

    /// Whether it has a webhook check requests that go unchecked now.
    pub fn turns_checks_on(&self) -> bool {
        let failing = self.finding.outages.iter().map(|outage| &outage.impact);
        let mut impacts = failing.chain(&self.finding.unchecked);
        self.fix.consent != Some(Consent::Delete) && impacts.any(|impact| impact.are_admitted)
    }
}

fn is_rolling(workload: &Workload<'_>) -> bool {
    let number = |pointer| workload.runner.at(pointer).as_u64();
    let Some(wanted) = workload.replicas else {
        return number("/status/numberUnavailable").is_some_and(|count| count > 0);
    };
    let is_seen = number("/status/observedGeneration")
        .is_none_or(|seen| Some(seen) >= number("/metadata/generation"));
    !is_seen
        || number("/status/replicas").unwrap_or(0) != wanted
        || number("/status/readyReplicas").unwrap_or(0) != wanted
        || number("/status/updatedReplicas").is_some_and(|updated| updated != wanted)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scene::{NO_ENDPOINTS, Scene, TIMED_OUT};

    fn applied(treatment: &Treatment, scene: &Scene) -> Option<Cure> {
        match treatment.next(&scene.report()) {
            Next::Apply(cure) => Some(*cure),
            _ => None,
        }
    }

    #[test]
    fn a_cure_is_tried_once_and_a_warning_gets_none() {
        let stopped = Scene::new().edited("replicas: 2", "replicas: 0").refused(NO_ENDPOINTS);
        let mut treatment = Treatment::default();
        treatment.record(&applied(&treatment, &stopped).unwrap());
        assert!(applied(&treatment, &stopped).is_none());
        let sole = Scene::new().edited("replicas: 2", "replicas: 1");
        assert!(matches!(treatment.next(&sole.report()), Next::Done));
    }

    #[test]
    fn a_deletion_and_a_last_resort_each_need_their_own_flag_with_the_objects_name() {
        let gone = Scene::new().without("Deployment").refused(NO_ENDPOINTS);
        let silent = Scene::new().refused(TIMED_OUT);
        let outcome = |delete: &str, resort: &str| {
            let treatment = Treatment::new(vec![delete.into()], vec![resort.into()]);
            [&gone, &silent].map(|scene| applied(&treatment, scene).is_some())
        };
        assert_eq!(outcome("other", "validating/shop"), [false, false]);
        assert_eq!(outcome("shop", ""), [true, false]);
        assert_eq!(outcome("", "mutatingwebhookconfiguration/shop"), [false, true]);
    }
}
