//! What an OLM bundle needs for its replicas, whether the library writes it or `inject` edits it.

use serde_json::{Value, json};

use super::rbac::named;
use crate::guard;
use crate::olm::{CSV_RESOURCE, GROUP, GUARD_LABEL, barrier, secret_of};
use crate::registration::{Entry, TargetKind};

/// The first with the CEL that a [barrier] needs.
pub const OLDEST_KUBERNETES: &str = "1.30.0";

/// The `type` of a webhook in a CSV.
pub const TYPES: [(TargetKind, &str); 3] = [
    (TargetKind::Mutating, "MutatingAdmissionWebhook"),
    (TargetKind::Validating, "ValidatingAdmissionWebhook"),
    (TargetKind::Crd, "ConversionWebhook"),
];

/// The fields that a webhook has under one name in a CSV and in a configuration.
pub const SHARED_FIELDS: [&str; 8] = [
    "admissionReviewVersions",
    "failurePolicy",
    "matchPolicy",
    "objectSelector",
    "reinvocationPolicy",
    "rules",
    "sideEffects",
    "timeoutSeconds",
];

/// Where OLM is to send a webhook's calls.
#[derive(Debug)]
pub struct Destination<'a> {
    /// One of the CSV's.
    pub deployment: &'a str,
    /// The Service's port, which a CSV calls `containerPort`.
    pub port: u16,
    /// The pods' port, by name or by number.
    pub target_port: &'a Value,
}

/// Whether OLM can install an object of this `kind` from a bundle, beside the CSV and the CRDs.
pub fn can_hold(kind: &str) -> bool {
    const KINDS: &str = "ClusterRole ClusterRoleBinding ConfigMap ConsoleCLIDownload ConsoleLink \
        ConsoleQuickStart ConsoleYAMLSample NetworkPolicy PodDisruptionBudget PodMonitor \
        PriorityClass PrometheusRule Role RoleBinding Secret Service ServiceAccount ServiceMonitor \
        VerticalPodAutoscaler";
    KINDS.split(' ').any(|known| known == kind)
}

/// The name of the file that holds `object`, since a bundle has one for each.
pub fn file_name(object: &Value) -> String {
    let text = |field: &Value| field.as_str().unwrap_or_default().to_lowercase();
    let name = format!("{}.{}.yaml", text(&object["metadata"]["name"]), text(&object["kind"]));
    // A role's name may hold any character.
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
}

/// Takes the namespace out of `object`, since a bundle cannot know it. A RoleBinding's account with no
/// namespace is in that of the binding.
pub fn unplace(object: &mut Value, namespace: &str) {
    let metadata = object.get_mut("metadata").and_then(Value::as_object_mut);
    metadata.map(|metadata| metadata.remove("namespace"));
    if object["kind"] != "RoleBinding" {
        return;
    }
    let subjects = object.get_mut("subjects").and_then(Value::as_array_mut);
    for subject in subjects.into_iter().flatten().filter_map(Value::as_object_mut) {
        if subject.get("namespace").is_some_and(|it| it == namespace) {
            subject.remove("namespace");
        }
    }
}

/// An item of a CSV's `webhookdefinitions`. A conversion's `entry` has the name of its CRD.
pub fn definition(kind: TargetKind, entry: &Entry, path: &str, to: &Destination<'_>) -> Value {
    let mut definition = json!({
        "type": TYPES.iter().find(|(of, _)| *of == kind).map(|(_, name)| name),
        "generateName": entry.name,
        "deploymentName": to.deployment,
        "containerPort": to.port,
        "targetPort": to.target_port,
        "webhookPath": path,
    });
    let fields = json!(entry);
    for key in SHARED_FIELDS {
        if !fields[key].is_null() && fields[key] != json!([]) {
            definition[key] = fields[key].clone();
        }
    }
    if kind == TargetKind::Crd {
        definition["generateName"] = format!("convert.{}", entry.name).into();
        definition["conversionCRDs"] = json!([entry.name]);
        definition["sideEffects"] = "None".into();
    }
    definition
}

/// The CRD guard of `service`. Put it last, so that a first install does not call it before a pod runs.
pub fn guard_definition(service: &str, to: &Destination<'_>) -> Value {
    let mut definition = definition(TargetKind::Mutating, &guard::entry(&[]), guard::PATH, to);
    definition["objectSelector"] = json!({"matchLabels": {GUARD_LABEL: service}});
    // Only OLM waits for it, and a guard that is skipped fails calls.
    definition["timeoutSeconds"] = 10.into();
    definition
}

/// Puts `crd` in the care of the replicas behind `service`, if it has a conversion or the admission
/// `webhooks` call for a barrier. Says whether it did.
pub fn entrust(crd: &mut Value, service: &str, webhooks: &[&Entry]) -> bool {
    release(crd);
    barrier::put_up(crd, webhooks);
    let needs_care = barrier::stands(crd) || converts(crd);
    if let Some(metadata) = crd.get_mut("metadata").and_then(Value::as_object_mut)
        && needs_care
        && let Some(labels) = metadata.entry("labels").or_insert(json!({})).as_object_mut()
    {
        labels.insert(GUARD_LABEL.into(), service.into());
    }
    needs_care
}

/// Takes `crd` out of the replicas' care. Says whether it was in that.
pub fn release(crd: &mut Value) -> bool {
    let had_a_barrier = barrier::stands(crd) || barrier::refuses(crd);
    barrier::take_down(crd);
    let labels = crd.pointer_mut("/metadata/labels").and_then(Value::as_object_mut);
    labels.and_then(|labels| labels.remove(GUARD_LABEL)).is_some() || had_a_barrier
}

/// What the replicas behind `service` need in their namespace for [OLM's Secret](crate::olm::secret).
pub fn namespace_rules(service: &str, csv: &str) -> [Value; 2] {
    [
        // OpenShift lets only those who may delete an object change its owners.
        named("", "secrets", &[&secret_of(service)], &["patch", "delete"]),
        named(GROUP, &format!("{CSV_RESOURCE}/status"), &[csv], &["get", "patch"]),
    ]
}

/// What they need for an [entrusted](entrust) `crd`: to lift its barrier, and to move its objects to the
/// storage version.
pub fn cluster_rules(crd: &Value) -> Vec<Value> {
    let row = TargetKind::Crd.row();
    let name = crd["metadata"]["name"].as_str().unwrap_or_default();
    let mut rules = Vec::new();
    if barrier::stands(crd) {
        rules.push(named(row.group, row.resource, &[name], &["patch"]));
    }
    if converts(crd) {
        rules.push(named(row.group, &format!("{}/status", row.resource), &[name], &["patch"]));
        rules.push(json!({
            "apiGroups": [crd["spec"]["group"]],
            "resources": [crd["spec"]["names"]["plural"]],
            "verbs": ["get", "list", "patch"],
        }));
    }
    rules
}

/// Whether `crd` has a conversion webhook.
pub fn converts(crd: &Value) -> bool {
    crd["spec"]["conversion"]["strategy"] == "Webhook"
}
