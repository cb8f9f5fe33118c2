//! What the sidecars need of a CSV, beside their place in its pods.

use evenkeel_core::install::olm_bundle::{self, OLDEST_KUBERNETES};
use evenkeel_core::olm::service_of;
use evenkeel_objects::olm::{Csv, DEPLOYMENTS, PERMISSIONS};
use evenkeel_objects::{Inventory, added_name, args, items, text};
use serde_json::{Value, json};

use super::revision::{Reach, Revision, add_rules};
use crate::draft::{maps, set};

/// A Deployment of the CSV that has a sidecar behind OLM's Service.
pub(super) struct Guarded {
    pub name: String,
    pub account: String,
    image: Value,
}

/// Returns the Deployments that have one.
pub(super) fn provide_for(
    csv: &Csv<'_>,
    inventory: &Inventory,
    revision: &mut Revision<'_>,
) -> Vec<Guarded> {
    let deployments = with_sidecars(revision.csv());
    for deployment in &deployments {
        grant_secret(csv, deployment, revision);
        relate_image(deployment, revision.csv());
    }
    if !deployments.is_empty() {
        require_kubernetes(csv, revision);
    }
    warn_of_the_unguarded(csv, &deployments, inventory, revision);
    deployments
}

fn with_sidecars(csv: &Value) -> Vec<Guarded> {
    let mut found = Vec::new();
    for deployment in csv.pointer(DEPLOYMENTS).map_or(&[][..], items) {
        let pod = &deployment["spec"]["template"]["spec"];
        if let Some(sidecar) =
            items(&pod["initContainers"]).iter().find(|it| args(it).contains(&"--olm"))
        {
            found.push(Guarded {
                name: text(&deployment["name"]).into(),
                account: pod["serviceAccountName"]
                    .as_str()
                    .unwrap_or(text(&pod["serviceAccount"]))
                    .into(),
                image: sidecar["image"].clone(),
            });
        }
    }
    found
}

fn warn_of_the_unguarded(
    csv: &Csv<'_>,
    guarded: &[Guarded],
    inventory: &Inventory,
    revision: &mut Revision<'_>,
) {
    for workload in inventory.workloads(revision.namespace) {
        let name = workload.object.name();
        let has_a_webhook = csv.definitions.iter().any(|(_, it)| it.deployment_name == name);
        if has_a_webhook && !workload.runs_the_library() && guarded.iter().all(|it| it.name != name)
        {
            let more = if guarded.is_empty() {
                ", the CRDs get no guard, and an install stays open"
            } else {
                ""
            };
            revision.warnings.push(format!(
                "deployment/{name} has no sidecar, so each upgrade still swaps its CA{more}: that \
                 takes mode follow"
            ));
        }
    }
}

/// The rule for the CSV goes by its name, so that of an earlier run gives way.
fn grant_secret(csv: &Csv<'_>, deployment: &Guarded, revision: &mut Revision<'_>) {
    let service = service_of(&deployment.name);
    let rules = olm_bundle::namespace_rules(&service, csv.object.name());
    let is_stale = |rule: &Value| {
        let earlier = olm_bundle::namespace_rules(&service, text(&rule["resourceNames"][0]));
        earlier.contains(rule) && !rules.contains(rule)
    };
    let drop_stale = |role: &mut Value| {
        if let Some(rules) = role.get_mut("rules").and_then(Value::as_array_mut) {
            rules.retain(|rule| !is_stale(rule));
        }
    };
    let is_ours =
        |it: &&mut Value| it["kind"] == "Role" && it["metadata"]["name"] == added_name(&service);
    if let Some(role) = revision.values.iter_mut().find(is_ours) {
        drop_stale(role);
        add_rules(role, &rules);
    } else {
        let permissions = maps(revision.csv(), PERMISSIONS);
        permissions
            .filter(|it| it["serviceAccountName"] == deployment.account)
            .for_each(drop_stale);
        revision.grant(Reach::Namespaces, &deployment.account, &rules);
    }
}

/// A mirror copies the images in that list.
fn relate_image(deployment: &Guarded, csv: &mut Value) {
    if let Some(images) = csv.pointer_mut("/spec/relatedImages").and_then(Value::as_array_mut) {
        images.retain(|it| it["name"] != "evenkeel");
        images.push(json!({"name": "evenkeel", "image": deployment.image}));
    }
}

fn require_kubernetes(csv: &Csv<'_>, revision: &mut Revision<'_>) {
    let minor = |version: &str| version.split('.').nth(1)?.parse::<u32>().ok();
    if minor(csv.object.text("/spec/minKubeVersion")) < minor(OLDEST_KUBERNETES) {
        set(revision.csv(), "/spec", "minKubeVersion", OLDEST_KUBERNETES);
        let name = csv.object.reference();
        revision.notes.push(format!("{name}: its minKubeVersion is now {OLDEST_KUBERNETES}"));
    }
}
