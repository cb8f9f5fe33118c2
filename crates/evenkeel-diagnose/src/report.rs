//! All the findings on an inventory, and what was left open.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use evenkeel_objects::Webhook;
use serde::Serialize;

use crate::finding::{Code, Finding, Severity};
use crate::outage::Impact;

const NOT_WAIVED: &str = ". No waiver hides this while calls fail";

/// The findings on an inventory.
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// The faults.
    pub findings: Vec<Finding>,
    /// The faults that a waiver hides.
    pub waived: Vec<Finding>,
    /// What could not be decided.
    pub undecided: Vec<Undecided>,
    /// What was not tested.
    pub not_tested: Vec<NotTested>,
    /// The webhooks whose only failed calls are old.
    pub earlier_failures: Vec<EarlierFailures>,
    /// The names of the webhooks that have let requests through unchecked, then or now.
    pub failed_open: BTreeSet<String>,
}

/// A question that the input cannot answer.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Undecided {
    /// The finding that may or may not hold.
    pub code: Code,
    /// The configuration or CRD, as `kind/name`.
    pub object: String,
    /// The webhook's name.
    pub webhook: String,
    /// The object's file.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<usize>,
    /// What it turns on.
    pub reason: String,
}

/// What a clean report does not vouch for.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NotTested {
    /// What it is, and why.
    pub what: String,
    /// The webhooks that this holds for, or none if it holds for all.
    pub webhooks: Vec<String>,
}

/// Calls that failed between the API server's start and ours.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct EarlierFailures {
    /// The webhook's name.
    pub webhook: String,
    /// How many.
    pub calls: u64,
}

impl Report {
    /// Hides the findings with these codes, unless calls are failing.
    pub fn waive(&mut self, codes: &[Code]) {
        for finding in &mut self.findings {
            finding.is_waived |= codes.contains(&finding.code);
        }
        self.apply_waivers();
        self.undecided.retain(|undecided| !codes.contains(&undecided.code));
    }

    /// The names of the webhooks whose calls are failing.
    pub fn failing_webhooks(&self) -> BTreeSet<&String> {
        let outages = self.findings.iter().filter(|finding| !finding.outages.is_empty());
        outages.flat_map(|finding| &finding.webhooks).collect()
    }

    /// A waiver accepts a risk. It says nothing of an outage, which whoever wrote it has not seen.
    fn apply_waivers(&mut self) {
        let is_hidden = |finding: &mut Finding| finding.is_waived && finding.outages.is_empty();
        self.waived.extend(self.findings.extract_if(.., is_hidden));
        for finding in self.findings.iter_mut().filter(|finding| finding.is_waived) {
            if !finding.message.ends_with(NOT_WAIVED) {
                finding.message += NOT_WAIVED;
            }
        }
    }

    /// Notes `what` as not tested, for one webhook or for all.
    pub fn leave_untested(&mut self, what: impl Into<String>, webhook: Option<&Webhook>) {
        let what = what.into();
        let name = webhook.map(|webhook| webhook.name.clone());
        match self.not_tested.iter_mut().find(|known| known.what == what) {
            Some(known) => known.webhooks.extend(name.filter(|it| !known.webhooks.contains(it))),
            None => self.not_tested.push(NotTested { what, webhooks: Vec::from_iter(name) }),
        }
    }

    /// Hides what is waived, makes one finding of each cause, and puts the worst first.
    pub(crate) fn tidy(&mut self) {
        self.apply_waivers();
        self.findings.sort_by(|a, b| place(a).cmp(&place(b)));
        self.findings.dedup_by(|later, first| {
            let is_same = place(later) == place(first);
            if is_same {
                first.absorb(later.clone());
            }
            is_same
        });
        self.join_causes();
        for finding in &mut self.findings {
            finding.fix.warn_of_its_installer();
            finding.stuck = finding.outages.iter().flat_map(|it| it.stuck.clone()).collect();
            for list in [&mut finding.webhooks, &mut finding.registrations, &mut finding.stuck] {
                list.sort();
                list.dedup();
            }
            let failing = finding.outages.iter().map(|outage| &outage.impact);
            finding.blocks =
                Impact::summary(BTreeSet::from_iter(failing.chain(&finding.unchecked)));
            if finding.blocks.is_some() {
                finding.severity = Severity::Error;
            }
        }
        // Of the links that are broken now, an earlier one may be the cause of a later.
        let link = |it: &Finding| it.blocks.as_ref().map(|_| Reverse((it.rank, it.code)));
        self.findings.sort_by_key(|finding| Reverse((finding.severity, link(finding))));
    }

    fn join_causes(&mut self) {
        let (mut caused, others): (Vec<_>, Vec<_>) =
            self.findings.drain(..).partition(|finding| finding.cause.is_some());
        caused.sort_by_key(|finding| (finding.rank, finding.code));
        let mut leaders = BTreeMap::<_, usize>::new();
        for finding in caused {
            match leaders.entry(finding.cause.clone()) {
                Entry::Occupied(leader) => self.findings[*leader.get()].absorb(finding),
                Entry::Vacant(leader) => {
                    leader.insert(self.findings.len());
                    self.findings.push(finding);
                }
            }
        }
        self.findings.extend(others);
    }
}

fn place(it: &Finding) -> impl Ord + '_ {
    (&it.file, it.line, &it.namespace, &it.object, it.code, &it.message)
}
