//! Drops the parts of an object that no rule looks at, which are most of its size.

use serde_json::Value;

use crate::object::Object;
use crate::specimen;

/// The kinds of which the rules read more than the name.
const EXAMINED: [&str; 21] = [
    "APIService",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "DaemonSet",
    "Deployment",
    "EndpointSlice",
    "Event",
    "HorizontalPodAutoscaler",
    "Job",
    "MutatingWebhookConfiguration",
    "Namespace",
    "NetworkPolicy",
    "Pod",
    "PodDisruptionBudget",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "StatefulSet",
    "ValidatingWebhookConfiguration",
];

/// The member of a CRD's version that takes the place of its schema: an object that fits it.
pub(crate) const EXAMPLE: &str = "example";

impl Object {
    /// The object, with an example in place of each of a CRD's schemas.
    pub fn without_schemas(mut self) -> Self {
        let versions = self.value.pointer_mut("/spec/versions").and_then(Value::as_array_mut);
        for version in versions.into_iter().flatten().filter_map(Value::as_object_mut) {
            if let Some(schema) = version.remove("schema") {
                version.insert(EXAMPLE.into(), specimen::of_schema(&schema["openAPIV3Schema"]));
            }
        }
        self
    }

    /// What `lint` needs of an object in a file.
    pub fn for_lint(self) -> Self {
        let is_examined =
            EXAMINED.contains(&self.kind()) && !["Event", "Pod"].contains(&self.kind());
        let mut this = self.without_schemas();
        if let Some(members) = this.value.as_object_mut() {
            members.remove("status");
            members.retain(|key, _| {
                is_examined || ["apiVersion", "kind", "metadata"].contains(&&**key)
            });
        }
        if let Some(metadata) = this.value["metadata"].as_object_mut() {
            metadata
                .retain(|key, _| ["annotations", "labels", "name", "namespace"].contains(&&**key));
        }
        let depth = if this.kind().ends_with("WebhookConfiguration") { 5 } else { 4 };
        let value = &this.value;
        this.lines.retain(|pointer, _| {
            let is_deep =
                pointer.matches('/').count() > depth && !pointer.starts_with("/spec/conversion");
            !is_deep && !pointer.starts_with("/metadata/") && value.pointer(pointer).is_some()
        });
        this
    }
}
