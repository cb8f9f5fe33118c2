//! What the cluster says that we serve, held against what we do serve.

use std::collections::BTreeMap;

use evenkeel_core::peers::Repertoire;
use evenkeel_core::text::one_line;
use evenkeel_core::trust::{TargetId, TargetKind};

use super::target::Document;
use crate::handlers::guard;
use crate::replica::Replica;

/// What the targets register.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Registration {
    /// The calls that the API server may make.
    pub calls: Repertoire,
    /// Where those differ from the handlers.
    pub mismatches: Vec<String>,
    /// Whether any call comes through the Service.
    pub via_service: bool,
    /// The webhook at each path.
    pub routes: BTreeMap<String, Route>,
}

/// What is registered at one path. Webhooks that share it go by the first one's name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Route {
    pub name: String,
    pub kind: TargetKind,
    /// Whether each of them declares that it has no side effects.
    pub repeatable: bool,
}

impl Registration {
    pub(super) fn new(documents: &BTreeMap<TargetId, Document>, replica: &Replica) -> Self {
        let Replica { webhooks, knows, .. } = replica;
        let forwards = replica.application.is_some();
        let mut this = Self::default();
        for (id, document) in documents {
            for entry in &document.entries {
                this.via_service |= entry.url.is_none();
                this.calls.paths.insert(entry.path.clone());
                let route = Route { name: entry.name.clone(), kind: id.kind, repeatable: true };
                this.routes.entry(entry.path.clone()).or_insert(route).repeatable &=
                    entry.repeatable;
                if !forwards && !knows.paths.contains(&entry.path) {
                    let path = one_line(&entry.path, 200);
                    this.mismatches
                        .push(format!("{id} registers {path}, which has no handler here"));
                }
            }
            for version in document.versions.iter().filter(|_| !document.entries.is_empty()) {
                let name = format!("{}/{version}", id.name);
                if !forwards && !knows.versions.contains(&name) {
                    this.mismatches.push(format!(
                        "{id} has the version {version}, which has no conversion here"
                    ));
                }
                this.calls.versions.insert(name);
            }
        }
        for admission in webhooks.admissions.iter().filter(|a| a.hook.name != guard::NAME) {
            if is_ruled_out(documents, admission.kind, &admission.path) {
                let (name, path) = (&admission.hook.name, &admission.path);
                this.mismatches.push(format!("no rule sends anything to {name} at {path}"));
            }
        }
        this
    }

    /// Whether calls arrive, but none through the Service, so that there are no peers to see.
    pub fn is_url_only(&self) -> bool {
        !self.via_service && !self.calls.paths.is_empty()
    }
}

/// Whether configurations of this kind exist and none has rules for `path`. An absent
/// configuration has a readiness check of its own.
fn is_ruled_out(documents: &BTreeMap<TargetId, Document>, kind: TargetKind, path: &str) -> bool {
    let mut of_kind = documents.iter().filter(|(id, _)| id.kind == kind).peekable();
    of_kind.peek().is_some()
        && !of_kind.flat_map(|(_, d)| &d.entries).any(|entry| entry.path == path && entry.has_rules)
}
