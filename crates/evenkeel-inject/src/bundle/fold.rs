//! Puts what was planned for OLM's objects where a bundle has it.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_core::install::olm_bundle::{can_hold, unplace};
use evenkeel_core::olm::service_of;
use evenkeel_objects::olm::{Csv, DEFINITIONS, DEPLOYMENTS};
use evenkeel_objects::{Object, items, text};
use serde_json::Value;

use super::revision::{Reach, Revision};
use crate::draft::{Refusal, refusal, set};

/// From a CSV's `clusterPermissions`.
const MADE_BY_OLM: [&str; 3] = ["ServiceAccount", "ClusterRole", "ClusterRoleBinding"];

/// `changed` is by each object's place among the `installed` ones.
pub(super) fn changes(
    csv: &Csv<'_>,
    installed: &[Arc<Object>],
    changed: BTreeMap<usize, Value>,
    revision: &mut Revision<'_>,
) {
    for (at, mut value) in changed {
        if at < revision.originals.len() {
            unplace(&mut value, revision.namespace);
            revision.values[at] = value;
            continue;
        }
        let object = &installed[at];
        match object.kind() {
            "Deployment" => deployment(csv, object, &value, revision),
            "Service" => target_ports(csv, object.name(), &value, revision),
            // A binding has gained the account that replaces the default one, which `deployment` sees to.
            _ => revision.notes.retain(|note| !note.starts_with(&object.reference())),
        }
    }
}

pub(super) fn additions(
    csv: &Csv<'_>,
    added: Vec<Value>,
    revision: &mut Revision<'_>,
) -> Result<(), Refusal> {
    let added = Vec::from_iter(added.into_iter().map(Object::live));
    for object in &added {
        let kind = object.kind();
        if !can_hold(kind) {
            let cause = format!(
                "its annotations or the policy ask for a {kind}, which OLM cannot install: take out the mode own, \
                 and steering"
            );
            return Err(refusal(csv.object, DEPLOYMENTS, cause));
        }
        // A Role of its own holds in one namespace, and a CSV's permissions may hold in all.
        if !MADE_BY_OLM.contains(&kind) && !revision.is_a_lone_csv() {
            revision.add(object.value.clone());
            continue;
        }
        let note = format!("{}: added", object.reference());
        revision.notes.retain(|other| *other != note);
        match kind {
            "ClusterRole" => role(csv, Reach::Cluster, object, &added, revision),
            "Role" => role(csv, Reach::Namespaces, object, &added, revision),
            "PodDisruptionBudget" => {
                let cause = "a CSV has no place for a disruption budget: give the bundle's folder";
                return Err(refusal(csv.object, DEPLOYMENTS, cause));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Has the CSV give the rules of `role` to the accounts that an `added` binding has for it.
fn role(csv: &Csv<'_>, reach: Reach, role: &Object, added: &[Object], revision: &mut Revision<'_>) {
    let binding = format!("{}Binding", role.kind());
    let bindings = added.iter().filter(|it| it.kind() == binding && it.name() == role.name());
    for account in bindings.flat_map(|it| it.items("/subjects")).map(|it| text(&it["name"])) {
        revision.grant(reach, account, role.items("/rules"));
        let (name, list) = (csv.object.reference(), reach.field());
        revision.notes.push(format!("{name}: its {list} give {account} what the sidecar needs"));
    }
}

fn deployment(csv: &Csv<'_>, old: &Object, new: &Value, revision: &mut Revision<'_>) {
    let Some(at) = csv.deployments.iter().position(|it| it.name == old.name()) else { return };
    set(revision.csv(), &format!("{DEPLOYMENTS}/{at}"), "spec", new["spec"].clone());
    let account = &new["spec"]["template"]["spec"]["serviceAccountName"];
    if account == old.at("/spec/template/spec/serviceAccountName") {
        return;
    }
    for (reach, permissions) in
        [(Reach::Namespaces, &csv.permissions), (Reach::Cluster, &csv.cluster_permissions)]
    {
        for permission in permissions.iter().filter(|it| it.service_account_name == "default") {
            revision.grant(reach, text(account), &permission.rules);
            let (name, list, account) = (csv.object.reference(), reach.field(), text(account));
            revision
                .notes
                .push(format!("{name}: its {list} give {account} what they give default"));
        }
    }
}

fn target_ports(csv: &Csv<'_>, name: &str, service: &Value, revision: &mut Revision<'_>) {
    for (at, (_, definition)) in csv.definitions.iter().enumerate() {
        let mut entries = items(&service["spec"]["ports"]).iter();
        if service_of(&definition.deployment_name) == name
            && let Some(entry) = entries.find(|entry| entry["port"] == definition.container_port)
        {
            set(
                revision.csv(),
                &format!("{DEFINITIONS}/{at}"),
                "targetPort",
                entry["targetPort"].clone(),
            );
        }
    }
}
