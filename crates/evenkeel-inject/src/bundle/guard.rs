//! What a bundle's CRDs need: their conversions, their barriers, the CRD guard, and the rights for those.

use evenkeel_core::guard;
use evenkeel_core::install::olm_bundle::{self, Destination};
use evenkeel_core::olm::{barrier, service_of};
use evenkeel_core::registration::TargetKind;
use evenkeel_core::text::listed;
use evenkeel_objects::olm::{Csv, DEFINITIONS};
use evenkeel_objects::{Inventory, text};
use serde_json::Value;

use super::leftovers;
use super::revision::{Reach, Revision};
use super::sidecars::Guarded;
use crate::draft::{distinct, push};

pub(super) fn add(
    csv: &Csv<'_>,
    deployments: &[Guarded],
    inventory: &Inventory,
    revision: &mut Revision<'_>,
) {
    add_conversions(inventory, revision);
    let converts = |it: &&Guarded| {
        let mut definitions = csv.definitions.iter();
        definitions.any(|(kind, of)| *kind == TargetKind::Crd && of.deployment_name == it.name)
    };
    // One guard is enough for every CRD.
    let Some(keeper) = deployments.iter().find(converts).or(deployments.first()) else {
        return leftovers::clear(csv, revision);
    };
    if entrust_crds(csv, keeper, inventory, revision) {
        declare_guard(csv, keeper, revision);
    }
}

/// With none, the bundle's copy would turn conversion off in each upgrade.
fn add_conversions(inventory: &Inventory, revision: &mut Revision<'_>) {
    for webhook in inventory.webhooks.iter().filter(|it| it.was_turned_on_by_olm()) {
        let crd = &webhook.object;
        let mut originals = revision.originals.iter();
        if let Some(at) = originals.position(|it| it.reference() == crd.reference())
            && is_editable(&revision.values[at])
        {
            revision.values[at]["spec"]["conversion"] = crd.at("/spec/conversion").clone();
            revision.notes.push(format!("{}: it has the CSV's conversion", crd.reference()));
        }
    }
}

/// Says whether any CRD needs the guard.
fn entrust_crds(
    csv: &Csv<'_>,
    keeper: &Guarded,
    inventory: &Inventory,
    revision: &mut Revision<'_>,
) -> bool {
    let service = service_of(&keeper.name);
    let admissions =
        inventory.webhooks.iter().filter(|it| it.is_of_olm() && it.kind.is_admission());
    let admissions = Vec::from_iter(admissions.map(|webhook| &webhook.entry));
    let mut rules = Vec::new();
    for (original, crd) in revision.originals.iter().zip(&mut revision.values) {
        if is_editable(crd) && olm_bundle::entrust(crd, &service, &admissions) {
            rules.extend(olm_bundle::cluster_rules(crd));
            if *crd != original.value {
                revision.notes.push(format!("{}: {}", original.reference(), care_of(crd)));
            }
        }
    }
    revision.grant(Reach::Cluster, &keeper.account, &rules);
    let is_given = |name: &str| {
        revision.originals.iter().any(|it| it.name() == name && is_editable(&it.value))
    };
    let owned = csv.object.items("/spec/customresourcedefinitions/owned").iter();
    let lacking = distinct(owned.map(|it| text(&it["name"])).filter(|it| !is_given(it)));
    if !lacking.is_empty() {
        revision.warnings.push(format!(
            "the input has no CRD of apiextensions.k8s.io/v1 for {}, so there an upgrade still breaks \
             conversion, and an install still lets objects in unchecked: give the bundle's folder",
            listed(&lacking, 3)
        ));
    }
    !rules.is_empty() || !lacking.is_empty()
}

fn care_of(crd: &Value) -> String {
    let mut care = vec!["it is guarded"];
    if barrier::stands(crd) {
        care.push("it takes no object until its webhooks are registered");
    }
    if olm_bundle::converts(crd) {
        care.push("the sidecars rewrite its objects that are not in the storage version");
    }
    care.join("; ")
}

fn declare_guard(csv: &Csv<'_>, keeper: &Guarded, revision: &mut Revision<'_>) {
    if csv.definitions.iter().any(|(_, it)| it.generate_name == guard::NAME) {
        return;
    }
    let mut definitions = csv.definitions.iter().enumerate();
    let Some((at, (_, beside))) =
        definitions.find(|(_, (_, it))| it.deployment_name == keeper.name)
    else {
        return;
    };
    let moved = revision.csv().pointer(&format!("{DEFINITIONS}/{at}/targetPort")).cloned();
    let target_port = &moved.unwrap_or_else(|| beside.target_port());
    let to = Destination { deployment: &keeper.name, port: beside.container_port, target_port };
    let definition = olm_bundle::guard_definition(&service_of(&keeper.name), &to);
    push(&mut revision.csv()["spec"], "webhookdefinitions", definition);
    revision.notes.push(format!("{}: added the CRD guard", csv.object.reference()));
    revision.warnings.push(
        "the upgrade that brings the guard in can still lose calls, since OLM overwrites the CRDs \
         before it runs, and new objects are refused until its first sidecar starts. Later upgrades \
         are guarded"
            .into(),
    );
}

fn is_editable(crd: &Value) -> bool {
    let kind = TargetKind::Crd;
    crd["kind"] == kind.row().name
        && crd["apiVersion"] == kind.api_version()
        && crd["spec"].is_object()
}
