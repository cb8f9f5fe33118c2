//! What the cluster says that we serve, held against what we do serve.

use std::collections::BTreeMap;

use super::capabilities::{CallSet, Capabilities, Served};
use super::entry::{MatchCondition, Rule};
use super::kind::{TargetId, TargetKind};
use super::marks::LAPTOP_MARK;
use super::selector::Selector;
use super::target::{Crd, OwnEntry, Registration, Slot};
use crate::text::one_line;

/// What all the targets together register.
#[derive(Debug, Default, PartialEq)]
pub struct Registered {
    /// The calls that the API server may make. An entry with no rules gets none.
    pub calls: CallSet,
    /// The calls that the backend can answer, unless it takes any.
    pub served: Option<CallSet>,
    /// The entries that can be sent a made-up review.
    pub harmless: Vec<Harmless>,
    /// Where those differ from what the backend can answer.
    pub mismatches: Vec<String>,
    /// Whether any call comes through a Service.
    pub via_service: bool,
    /// What is registered at each path.
    pub paths: BTreeMap<String, RegisteredPath>,
    /// Whom the API server trusts with the calls to each path.
    pub slots: BTreeMap<String, Slot>,
    /// The revision of each configuration that has rules for the replicas to look after.
    pub run_time: BTreeMap<TargetId, String>,
}

/// What is registered at one path.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RegisteredPath {
    /// The webhook's name. Those that share a path go by the first one's.
    pub name: String,
    /// The kind of object that registers it.
    pub kind: TargetKind,
    /// Whether each of them has no side effects, as a conversion must not.
    pub repeatable: bool,
}

/// An entry that gets calls, at a path where a dry run has no side effects.
#[derive(Debug, Clone, PartialEq)]
pub struct Harmless {
    /// Its URL path.
    pub path: String,
    /// The kind of object that registers it.
    pub kind: TargetKind,
    /// The version of review that it is sent.
    pub review_version: String,
    /// What its reviews are of.
    pub reviews: Reviews,
}

/// What an entry's reviews are of.
#[derive(Debug, Clone, PartialEq)]
pub enum Reviews {
    /// These requests.
    Requests(Requests),
    /// The objects of this CRD.
    Objects(Crd),
}

/// The requests that an admission webhook is sent.
#[derive(Debug, Clone, Default, PartialEq)]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct Requests {
    pub rules: Vec<Rule>,
    pub namespace_selector: Selector,
    pub object_selector: Selector,
    pub match_conditions: Vec<MatchCondition>,
}

impl Registered {
    /// Sums up the targets that exist.
    pub fn new(targets: &BTreeMap<TargetId, Registration>, capabilities: &Capabilities) -> Self {
        let (mut this, known) = (Self::default(), capabilities.calls());
        let mut has_side_effects = Vec::new();
        for (id, registration) in targets {
            if registration.has_run_time_rules {
                this.run_time.insert(id.clone(), registration.target.revision.clone());
            }
            for own @ OwnEntry { entry, path, url, .. } in &registration.entries {
                this.via_service |= url.is_none();
                if !id.kind.has_webhooks() {
                    continue;
                }
                if entry.condition(LAPTOP_MARK).is_some() {
                    this.mismatches.push(format!("a laptop has taken over from {}", entry.name));
                }
                let first =
                    RegisteredPath { name: entry.name.clone(), kind: id.kind, repeatable: true };
                this.paths.entry(path.clone()).or_insert(first).repeatable &=
                    id.kind == TargetKind::Crd || entry.side_effects == "None";
                let reviews = match id.kind {
                    TargetKind::Crd => Reviews::Objects(registration.crd.clone()),
                    _ if entry.rules.is_empty() => continue,
                    _ => Reviews::Requests(Requests {
                        rules: entry.rules.clone(),
                        namespace_selector: entry.namespace_selector.clone(),
                        object_selector: entry.object_selector.clone(),
                        match_conditions: entry.match_conditions.clone(),
                    }),
                };
                this.slots.entry(path.clone()).or_insert_with(|| own.slot());
                this.calls.paths.insert(path.clone());
                let review_version = entry.review_version().into();
                this.harmless.push(Harmless {
                    path: path.clone(),
                    kind: id.kind,
                    review_version,
                    reviews,
                });
                if !entry.takes_dry_runs(id.kind) {
                    has_side_effects.push(path);
                }
                if !capabilities.takes_any_path && !known.paths.contains(path) {
                    let path = one_line(path, 200);
                    this.mismatches
                        .push(format!("{id} registers {path}, which has no handler here"));
                }
            }
            for version in
                registration.crd.versions.iter().filter(|_| !registration.entries.is_empty())
            {
                let name = format!("{}/{version}", id.name);
                if !capabilities.takes_any_path && !known.versions.contains(&name) {
                    this.mismatches.push(format!(
                        "{id} has the version {version}, which has no conversion here"
                    ));
                }
                this.calls.versions.insert(name);
            }
        }
        this.harmless.retain(|entry| !has_side_effects.contains(&&entry.path));
        this.served = (!capabilities.takes_any_path).then_some(known);
        for served @ Served { name, path, needs_rules, .. } in &capabilities.webhooks {
            if *needs_rules && is_ruled_out(targets, served) {
                this.mismatches.push(format!("no rule sends anything to {name} at {path}"));
            }
        }
        this
    }

    /// Whether a conversion is registered at `path`, and nothing else. Configurations come first in
    /// the order of targets, so a path that one has is of its kind.
    pub fn only_converts_at(&self, path: &str) -> bool {
        self.paths.get(path).is_some_and(|registered| registered.kind == TargetKind::Crd)
    }

    /// Whether calls arrive, but none through a Service, so that there are no peers to see.
    pub fn is_url_only(&self) -> bool {
        !self.via_service && !self.paths.is_empty()
    }
}

/// Whether configurations of its kind exist and none has rules for it, or says that it is dormant.
/// An absent configuration has a readiness check of its own.
fn is_ruled_out(targets: &BTreeMap<TargetId, Registration>, served: &Served) -> bool {
    let mut of_kind = targets.iter().filter(|(id, _)| id.kind == served.kind).peekable();
    let exists = of_kind.peek().is_some();
    let provides = |registration: &Registration| {
        let mut at_path = registration.entries.iter().filter(|own| own.path == served.path);
        at_path.any(|own| registration.has_dormant_entries || !own.entry.rules.is_empty())
    };
    exists && !of_kind.any(|(_, registration)| provides(registration))
}
