//! Where one object is.

use std::fmt;

use evenkeel_core::registration::{TargetId, TargetKind};
use kube::api::{ApiResource, GroupVersionKind};
use kube::core::DynamicResourceScope;
use kube::{Api, Client, Resource};
use serde::{Deserialize, Serialize};

/// The address of one object, of any kind.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct Address {
    pub resource: ApiResource,
    pub namespace: Option<String>,
    pub name: String,
}

impl Address {
    /// Of a target.
    pub fn of_target(target: &TargetId) -> Self {
        Self { resource: target_resource(target.kind), namespace: None, name: target.name.clone() }
    }

    /// Of a namespaced `K`.
    pub fn of<K: Resource<DynamicType = ()>>(namespace: &str, name: &str) -> Self {
        let resource = ApiResource::erase::<K>(&());
        Self { resource, namespace: Some(namespace.into()), name: name.into() }
    }

    /// The target that it is, if it is one.
    pub fn target(&self) -> Option<TargetId> {
        let kind = TargetKind::of(&self.resource.group, &self.resource.kind)?;
        Some(TargetId { kind, name: self.name.clone() })
    }

    /// The collection that it is in.
    pub fn api<K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>>(
        &self,
        client: &Client,
    ) -> Api<K> {
        collection(client, &self.resource, self.namespace.as_deref())
    }

    /// As kubectl takes it: `kind/name`.
    pub fn reference(&self) -> String {
        format!("{}/{}", self.resource.kind.to_lowercase(), self.name)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(namespace) = &self.namespace else { return f.write_str(&self.reference()) };
        write!(f, "{} {namespace}/{}", self.resource.kind.to_lowercase(), self.name)
    }
}

/// What kube calls a kind of target.
pub fn target_resource(kind: TargetKind) -> ApiResource {
    let row = kind.row();
    ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk(row.group, "v1", row.name),
        row.resource,
    )
}

/// The objects of one kind, in `namespace` or else everywhere.
pub fn collection<K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>>(
    client: &Client,
    resource: &ApiResource,
    namespace: Option<&str>,
) -> Api<K> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, resource),
        None => Api::all_with(client.clone(), resource),
    }
}
