//! The chart's hooks: a barrier for each new CRD, and the Job that runs before an uninstall.

use evenkeel_core::install::barrier;
use evenkeel_core::install::container::set_variable;
use evenkeel_core::install::rbac::{cluster_role_name, named};
use evenkeel_core::registration::{TargetId, TargetKind};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use serde_json::{Value, json};

use super::template::{NAMESPACE, take};
use super::values;
use crate::declaration::Operator;
use crate::error::Error;
use crate::manifests::object::{NAME_LABEL, object};
use crate::manifests::rbac::binding;
use crate::release::role::{self, Role};
use crate::release::uninstall::job_name;

/// The barrier of `crd`, unless none of the `configurations` checks its objects.
pub(super) fn barrier(crd: &str, configurations: &[Value]) -> Option<Value> {
    let mut awaited = Vec::new();
    for configuration in configurations {
        let group = TargetKind::Validating.row().group;
        let kind = TargetKind::of(group, configuration["kind"].as_str()?)?;
        if barrier::is_checked_by(crd, kind, configuration) {
            awaited
                .push(TargetId { kind, name: configuration["metadata"]["name"].as_str()?.into() });
        }
    }
    let mut barrier =
        (!awaited.is_empty()).then(|| barrier::configuration(crd, NAMESPACE, &awaited))?;
    barrier["metadata"]["annotations"]["helm.sh/hook"] = "pre-install,pre-upgrade".into();
    Some(barrier)
}

/// The rule that lets a replica lift the barriers of its CRDs, if it has any.
pub(super) fn lifting_rule(operator: &Operator) -> Option<Value> {
    let barriers = Vec::from_iter(operator.conversions.iter().map(|it| barrier::id(&it.crd_name)));
    rule_for(TargetKind::Validating, &barriers, &["get", "delete"])
}

/// Tells the operator's `container` what it is run for.
pub(super) fn set_role(container: &mut Value, role: Role) {
    set_variable(container, role::VARIABLE, role.name());
}

/// The Job that frees the CRDs of their conversion webhook, after its RBAC. It has the pod and the
/// account of `deployment`, so that whatever the program does before it serves still works.
pub(super) fn uninstall(operator: &Operator, deployment: &Value) -> Result<Vec<Value>, Error> {
    let converted = operator.conversions.iter().filter(|conversion| conversion.needs_webhook());
    let crds = Vec::from_iter(converted.map(|conversion| conversion.crd_name.as_str()));
    if crds.is_empty() {
        return Ok(Vec::new());
    }
    let name = job_name(operator.spec.name());
    let role = format!("{}:uninstall", cluster_role_name(NAMESPACE, operator.spec.name()));
    let template = job_template(deployment, &name)?;
    let job = json!({"spec": {"backoffLimit": 2, "template": template}});
    let mut objects = vec![
        object::<ClusterRole>(operator, &role, None, json!({"rules": job_rules(operator, &crds)})),
        object::<ClusterRoleBinding>(
            operator,
            &role,
            None,
            binding(operator, NAMESPACE, "ClusterRole", &role),
        ),
        object::<Job>(operator, &name, Some(NAMESPACE), job),
    ];
    for (weight, object) in objects.iter_mut().enumerate() {
        object["metadata"]["annotations"] = json!({
            "helm.sh/hook": "pre-delete",
            "helm.sh/hook-weight": weight.to_string(),
            "helm.sh/hook-delete-policy": "before-hook-creation,hook-succeeded",
            "helm.sh/hook-output-log-policy": "hook-failed",
        });
    }
    Ok(objects)
}

fn job_template(deployment: &Value, name: &str) -> Result<Value, Error> {
    let mut template = deployment["spec"]["template"].clone();
    // Neither the Service nor the budget must take it for a replica.
    template["metadata"]["labels"][NAME_LABEL] = name.into();
    let pod = &mut template["spec"];
    let mut container = values::container(pod, &deployment["metadata"]["name"])?.take();
    for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
        take(&mut container, probe);
    }
    set_role(&mut container, Role::Uninstall);
    // Any other container would keep it from ending.
    pod["containers"] = json!([container]);
    pod["restartPolicy"] = "Never".into();
    Ok(template)
}

fn job_rules(operator: &Operator, crds: &[&str]) -> Vec<Value> {
    let targets = Vec::from_iter(operator.spec.targets().iter().cloned());
    let mut rules = vec![named("batch", "jobs", &[&job_name(operator.spec.name())], &["get"])];
    for kind in TargetKind::with_webhooks() {
        let verb = if kind == TargetKind::Crd { "patch" } else { "delete" };
        rules.extend(rule_for(kind, &targets, &[verb]));
    }
    for (resource, group) in crds.iter().filter_map(|crd| crd.split_once('.')) {
        rules.push(
            json!({"apiGroups": [group], "resources": [resource], "verbs": ["get", "list", "patch"]}),
        );
    }
    let row = TargetKind::Crd.row();
    rules.push(named(row.group, &format!("{}/status", row.resource), crds, &["patch"]));
    rules
}

/// A rule for those of `objects` that are of this `kind`. With no names, it would grant them all.
fn rule_for(kind: TargetKind, objects: &[TargetId], verbs: &[&str]) -> Option<Value> {
    let of_kind = objects.iter().filter(|object| object.kind == kind);
    let names = Vec::from_iter(of_kind.map(|object| object.name.as_str()));
    (!names.is_empty()).then(|| named(kind.row().group, kind.row().resource, &names, verbs))
}
