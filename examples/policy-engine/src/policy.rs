//! The `Policy` resource, and what it does.

use evenkeel::{Denial, Request, Rule};
use kube::api::DynamicObject;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Requires labels on the objects of some namespaced resources.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "policy.example.com", version = "v1", kind = "Policy")]
#[serde(rename_all = "camelCase")]
pub struct PolicySpec {
    /// The resources that it applies to.
    pub targets: Vec<Target>,
    /// The keys of the labels that each object must have.
    pub required_labels: Vec<String>,
}

/// One resource.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Target {
    /// Its API group. The core group is empty.
    #[serde(default)]
    pub group: String,
    /// Its plural name, such as `deployments`.
    pub resource: String,
}

impl Policy {
    /// The requests that the engine must see for it.
    pub fn rules(&self) -> Vec<Rule> {
        self.spec.targets.iter().map(|it| Rule::new(&it.group, &it.resource)).collect()
    }

    fn applies_to(&self, group: &str, resource: &str) -> bool {
        self.spec.targets.iter().any(|it| it.group == group && it.resource == resource)
    }
}

/// Refuses a target that cannot be a resource. One that the cluster lacks may be a CRD still to come.
pub async fn validate(policy: Policy, _: Request<Policy>) -> Result<(), Denial> {
    let is_a_name =
        |name: &str| name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    let mut faults = Vec::new();
    for (index, target) in policy.spec.targets.iter().enumerate() {
        if target.resource.is_empty() || !is_a_name(&target.resource) {
            let field = format!("spec.targets[{index}].resource");
            faults.push((field, "must be a plural in lowercase, such as deployments"));
        }
    }
    Denial::for_fields(faults)
}

/// Holds an object to each policy on its resource.
pub async fn enforce(object: DynamicObject, request: Request<DynamicObject>) -> Result<(), Denial> {
    // A policy that is newer than the object must not keep its finalizers on.
    if object.metadata.deletion_timestamp.is_some() {
        return Ok(());
    }
    let resource = request.resource();
    let mut faults = Vec::new();
    for policy in request.cache::<Policy>().await?.state() {
        if !policy.applies_to(&resource.group, &resource.resource) {
            continue;
        }
        let required = policy.spec.required_labels.iter();
        for label in required.filter(|label| !object.labels().contains_key(*label)) {
            let message = format!("must have {label}, by the policy {}", policy.name_any());
            faults.push(("metadata.labels", message));
        }
    }
    Denial::for_fields(faults)
}
