//! The bundle guard: a MutatingAdmissionPolicy that keeps the `caBundle` of a webhook configuration or
//! an APIService through a write that drops it. It needs Kubernetes 1.36.
//!
//! It holds no certificate, and copies only from the object that is being replaced. So it never brings
//! back a root that has been removed, and leaves alone every write that has a bundle.

use serde_json::{Value, json};

use super::policy::{self, API_VERSION, NEW, OLD, all};
use crate::guard::SHORTEST_BUNDLE;
use crate::registration::TargetKind;
use crate::spec::Spec;

/// What a cluster must serve, as Helm's `.Capabilities.APIVersions` lists it.
pub const NEEDS: &str = "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy";

/// The policy and its binding. CRDs have a [guard](crate::guard) that works on every version.
pub fn objects(spec: &Spec, namespace: &str) -> Vec<Value> {
    let targets = Vec::from_iter(spec.targets().iter().filter(|it| it.kind != TargetKind::Crd));
    let mut patches = Vec::new();
    if targets.iter().any(|target| target.kind.is_admission()) {
        patches.push(for_webhooks());
    }
    if targets.iter().any(|target| target.kind == TargetKind::ApiService) {
        patches.push(for_an_api_service());
    }
    if patches.is_empty() {
        return Vec::new();
    }
    let mutation = |patch| json!({"patchType": "JSONPatch", "jsonPatch": {"expression": patch}});
    let name = policy::name(namespace, spec.name());
    let policy = json!({
        "apiVersion": API_VERSION,
        "kind": "MutatingAdmissionPolicy",
        "metadata": {"name": name},
        "spec": {
            // It only saves a repair, and must never stand in the way of a write.
            "failurePolicy": "Ignore",
            "reinvocationPolicy": "Never",
            "matchConstraints": policy::updates_of(&targets),
            "variables": policy::variables(),
            "mutations": Vec::from_iter(patches.into_iter().map(mutation)),
        },
    });
    let binding = json!({
        "apiVersion": API_VERSION,
        "kind": "MutatingAdmissionPolicyBinding",
        "metadata": {"name": name},
        "spec": {"policyName": name},
    });
    vec![policy, binding]
}

fn for_webhooks() -> String {
    let drops = drops("n.clientConfig", "o.clientConfig");
    let old = format!("{OLD}.?webhooks.orValue([]).filter(o, o.name == n.name &&\n{drops})");
    format!(
        "{NEW}.?webhooks.orValue([]).transformList(i, n,\nsize({old}) > 0,\n\
         JSONPatch{{op: 'add', path: '/webhooks/' + string(i) + '/clientConfig/caBundle',\n\
         value: {OLD}.webhooks.filter(o, o.name == n.name)[0].clientConfig.caBundle}})"
    )
}

fn for_an_api_service() -> String {
    let test = all([
        format!("has({NEW}.spec)"),
        // The API server refuses a bundle beside it.
        format!("!{NEW}.spec.?insecureSkipTLSVerify.orValue(false)"),
        drops(&format!("{NEW}.spec"), &format!("{OLD}.spec")),
    ]);
    format!(
        "{test} ?\n[JSONPatch{{op: 'add', path: '/spec/caBundle', value: {OLD}.spec.caBundle}}] : []"
    )
}

/// Whether `new` has lost the bundle of `old`, and calls the same Service. A URL may have a public
/// certificate, for which no bundle is right.
fn drops(new: &str, old: &str) -> String {
    all([
        format!("size({new}.?caBundle.orValue('')) < {SHORTEST_BUNDLE}"),
        format!("size({old}.?caBundle.orValue('')) >= {SHORTEST_BUNDLE}"),
        format!("has({new}.service) && has({old}.service)"),
        format!("{new}.service.namespace == {old}.service.namespace"),
        format!("{new}.service.name == {old}.service.name"),
    ])
}
