//! What OLM refuses in a CSV's webhooks. It does so only in the cluster, and no validator sees it.

use std::collections::BTreeSet;

use evenkeel_core::olm::GROUP;
use evenkeel_core::registration::{Rule, TargetKind};

use super::csv::{Csv, DEFINITIONS, Definition};

/// One reason why OLM would fail a CSV.
#[derive(Debug)]
pub struct Objection {
    /// Of the webhook in the CSV.
    pub pointer: String,
    /// What is wrong.
    pub cause: String,
    /// What to do.
    pub way_out: &'static str,
}

impl Csv<'_> {
    /// At most one for each webhook.
    pub fn objections(&self) -> Vec<Objection> {
        let mut objections = Vec::new();
        let mut names = BTreeSet::new();
        for (at, (kind, definition)) in self.definitions.iter().enumerate() {
            let name = &definition.generate_name;
            let flaw = if !names.insert(name) {
                Some(("another webhook has its name", "rename one"))
            } else if *kind == TargetKind::Crd {
                self.flaw_of_conversion(definition)
            } else {
                let way_out = "name the groups and the resources, and leave those out";
                let cause = "its rules cover every group, OLM's own, or all of admissionregistration.k8s.io";
                definition.rules.iter().any(is_too_wide).then_some((cause, way_out))
            };
            objections.extend(flaw.map(|(cause, way_out)| Objection {
                pointer: format!("{DEFINITIONS}/{at}"),
                cause: format!("OLM refuses the webhook {name}, since {cause}"),
                way_out,
            }));
        }
        objections
    }

    /// Its cause, and the way out.
    fn flaw_of_conversion(&self, definition: &Definition) -> Option<(&'static str, &'static str)> {
        let owned = self.object.items("/spec/customresourcedefinitions/owned");
        let is_owned = |crd: &String| owned.iter().any(|it| it["name"] == *crd);
        if ["OwnNamespace", "SingleNamespace", "MultiNamespace"].iter().any(|it| self.supports(it))
        {
            Some((
                "it converts, and the CSV has another install mode than AllNamespaces",
                "support only AllNamespaces",
            ))
        } else if definition.conversion_crds.is_empty() {
            Some(("it converts no CRD", "name one in conversionCRDs, or take the webhook out"))
        } else if !definition.conversion_crds.iter().all(is_owned) {
            Some((
                "it converts a CRD that the CSV does not own",
                "list that in customresourcedefinitions.owned",
            ))
        } else {
            None
        }
    }
}

fn is_too_wide(rule: &Rule) -> bool {
    let has_group = |group: &str| rule.api_groups.iter().any(|it| it == group);
    has_group("*")
        || has_group(GROUP)
        || (has_group(TargetKind::Mutating.row().group)
            && rule.resources.iter().any(|it| it == "*"))
}
