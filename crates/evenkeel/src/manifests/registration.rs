//! The webhook configurations and CRDs: static, fail-closed, and with no `caBundle`.

use evenkeel_core::trust::TargetKind;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use serde_json::{Value, json};

use super::install::Backend;
use super::object;
use crate::error::require;
use crate::handlers::{Admission, guard};
use crate::{Error, Hook, Install, Webhooks};

/// The built-in groups with a dot in their name that have namespaced kinds. A CRD's group always
/// has a dot.
const DOTTED_BUILT_IN_GROUPS: [&str; 9] = [
    "authentication.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "storage.k8s.io",
];

pub(super) fn configurations(webhooks: &Webhooks, install: &Install) -> Result<Vec<Value>, Error> {
    let mut objects = Vec::new();
    let mut kinds = Vec::new();
    for target in webhooks.targets().into_iter().filter(|target| target.kind != TargetKind::Crd) {
        require(!kinds.contains(&target.kind), || {
            format!(
                "{target} is the second of its kind, and generated manifests have one: write your \
                 own"
            )
        })?;
        kinds.push(target.kind);
        let admissions =
            webhooks.admissions.iter().filter(|admission| admission.kind == target.kind);
        let entries = admissions.map(|admission| entry(admission, webhooks, install));
        let body = json!({"webhooks": entries.collect::<Result<Vec<_>, _>>()?});
        let configuration = match target.kind {
            TargetKind::Mutating => object::<MutatingWebhookConfiguration>,
            _ => object::<ValidatingWebhookConfiguration>,
        };
        let mut configuration =
            annotated(configuration(webhooks, &target.name, None, body), install);
        if configuration["webhooks"]
            .as_array()
            .is_some_and(|all| all.iter().any(|entry| entry["rules"] == json!([])))
        {
            // A dormant webhook has no rules on purpose, and lint is told so.
            configuration["metadata"]["annotations"]["evenkeel.dev/waive"] = "empty-rules".into();
        }
        objects.push(configuration);
    }
    Ok(objects)
}

pub(super) fn crds(webhooks: &Webhooks, install: &Install) -> Vec<Value> {
    let crd = |conversion: &crate::Conversion| {
        let mut crd = json!(*conversion.crd);
        crd["metadata"]["name"] = conversion.crd_name.clone().into();
        crd["metadata"]["labels"]["app.kubernetes.io/name"] = webhooks.name.clone().into();
        if conversion.versions.len() == 1 {
            return crd;
        }
        let config = client_config(&conversion.path, webhooks, install);
        let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": config});
        crd["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        annotated(crd, install)
    };
    webhooks.conversions.iter().map(crd).collect()
}

pub(crate) fn entry(
    admission: &Admission,
    webhooks: &Webhooks,
    install: &Install,
) -> Result<Value, Error> {
    let hook = &admission.hook;
    require(!hook.resources.is_empty() && !hook.operations.is_empty(), || {
        format!("{} would never be called: give its Hook a resource and an operation", hook.name)
    })?;
    let is_guard = hook.name == guard::NAME;
    let resources = hook.resources.iter().filter(|_| !install.dormant.contains(&hook.name));
    let rules = resources.map(|resource| {
        json!({
            "apiGroups": [resource.group],
            "apiVersions": [resource.version],
            "resources": [resource.name],
            "operations": hook.operations,
            "scope": "*",
        })
    });
    let mut entry = json!({
        "name": hook.name,
        "admissionReviewVersions": ["v1"],
        "clientConfig": client_config(&admission.path, webhooks, install),
        "rules": rules.collect::<Vec<_>>(),
        // The guard only saves a repair, and must never stand in the way of a write.
        "failurePolicy": if is_guard { "Ignore" } else { "Fail" },
        "matchPolicy": "Equivalent",
        "sideEffects": if hook.side_effects { "NoneOnDryRun" } else { "None" },
        "timeoutSeconds": hook.timeout.as_secs(),
    });
    let mut conditions = hook.conditions.clone();
    if !is_guard {
        conditions.extend(own_repairs_exempt(hook, webhooks, install));
    }
    let conditions = conditions.iter().map(|(name, cel)| json!({"name": name, "expression": cel}));
    let reinvoked = hook.reinvoked && admission.kind == TargetKind::Mutating;
    for (key, value) in [
        ("namespaceSelector", namespace_selector(hook, install)),
        ("objectSelector", json!(hook.object_selector)),
        ("matchConditions", conditions.collect()),
        ("reinvocationPolicy", json!(reinvoked.then_some("IfNeeded"))),
    ] {
        if ![json!(null), json!({}), json!([])].contains(&value) {
            entry[key] = value;
        }
    }
    Ok(entry)
}

/// A webhook on built-in kinds skips its own namespace, where its pods, Secret and endpoints are,
/// and those that the cluster needs in order to run them. This label cannot be forged.
fn namespace_selector(hook: &Hook, install: &Install) -> Value {
    let mut selector = hook.namespace_selector.clone();
    let built_in = |group: &str| !group.contains('.') || DOTTED_BUILT_IN_GROUPS.contains(&group);
    if hook.resources.iter().any(|resource| built_in(&resource.group)) {
        let mut skipped =
            ["kube-node-lease", "kube-system", &install.namespace].map(String::from).to_vec();
        skipped.sort();
        skipped.dedup();
        selector.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
            key: "kubernetes.io/metadata.name".into(),
            operator: "NotIn".into(),
            values: Some(skipped),
        });
    }
    json!(selector)
}

/// No selector can skip a CRD, so a webhook on CRDs would block the write that makes it trusted.
fn own_repairs_exempt(
    hook: &Hook,
    webhooks: &Webhooks,
    install: &Install,
) -> Option<(String, String)> {
    let mut groups = hook.resources.iter().map(|resource| resource.group.as_str());
    let account = format!("system:serviceaccount:{}:{}", install.namespace, webhooks.name);
    let expression = format!(
        "request.resource.group != 'apiextensions.k8s.io' || request.userInfo.username != \
         '{account}'"
    );
    groups
        .any(|group| ["*", "apiextensions.k8s.io"].contains(&group))
        .then(|| ("evenkeel.dev/not-own-repair".into(), expression))
}

fn client_config(path: &str, webhooks: &Webhooks, install: &Install) -> Value {
    match &install.backend {
        Backend::Url(url) => json!({"url": format!("{}{path}", url.trim_end_matches('/'))}),
        Backend::Pods { .. } => json!({"service": {
            "namespace": install.namespace,
            "name": webhooks.service,
            "port": install.webhook_port,
            "path": path,
        }}),
    }
}

fn annotated(mut object: Value, install: &Install) -> Value {
    for (key, value) in &install.annotations {
        object["metadata"]["annotations"][key] = value.clone().into();
    }
    object
}
