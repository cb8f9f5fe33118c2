//! Gets and lists objects.

use std::fmt::Debug;
use std::sync::Arc;

use anyhow::{Context, Result};
use evenkeel_core::registration::TargetId;
use evenkeel_objects::{LAST_APPLIED, Listed, Object};
use evenkeel_runtime::api::{Address, Pager, collection};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PartialObjectMeta};
use kube::{Api, Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use crate::api::{api_error, get_opt, in_time};

/// CRDs are large, and a cluster can have thousands.
pub const PAGE: u32 = 200;

/// What to list.
#[derive(Clone)]
pub struct Query {
    pub resource: ApiResource,
    /// `None` is for every namespace.
    pub namespace: Option<String>,
    pub params: ListParams,
    /// Which to keep, where the API server cannot select them.
    pub keep: Option<fn(&Object) -> bool>,
}

/// The objects of one kind, as of one revision.
#[derive(Default)]
pub struct Items {
    pub objects: Vec<Arc<Object>>,
    pub revision: String,
}

impl Query {
    pub fn new(resource: ApiResource) -> Self {
        Self { resource, namespace: None, params: ListParams::default(), keep: None }
    }

    pub fn of<K: Resource<DynamicType = ()>>() -> Self {
        Self::new(ApiResource::erase::<K>(&()))
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// The kind and place of which it gives every object, unless it selects among them.
    pub(super) fn whole(&self) -> Option<Listed> {
        let ListParams { label_selector, field_selector, .. } = &self.params;
        let selects = self.keep.is_some() || label_selector.is_some() || field_selector.is_some();
        let namespace = self.namespace.clone().unwrap_or_default();
        (!selects).then(|| Listed { kind: self.resource.kind.clone(), namespace })
    }

    pub async fn list(&self, client: &Client) -> Result<Items> {
        let Self { resource, namespace, .. } = self;
        let namespace = namespace.as_deref();
        if resource.kind == "Secret" {
            // The API server then sends no key.
            self.list_in::<PartialObjectMeta<DynamicObject>>(&collection(
                client, resource, namespace,
            ))
            .await
        } else {
            self.list_in::<DynamicObject>(&collection(client, resource, namespace)).await
        }
    }

    async fn list_in<K>(&self, api: &Api<K>) -> Result<Items>
    where
        K: Resource + Clone + Debug + Serialize + DeserializeOwned,
    {
        let Self { resource, namespace, .. } = self;
        let place = namespace.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        let list = |params| async move { in_time(api.list(&params)).await.map_err(api_error) };
        let failure = || format!("cannot list {}{place}", resource.plural);
        let mut pager = Pager::new(self.params.clone(), PAGE);
        let mut listed = Items::default();
        while let Some(page) = pager.next(list).await.with_context(failure)? {
            let items = page.items.into_iter().map(|item| slim(json!(item), resource));
            listed.objects.extend(items.filter(|object| self.keep.is_none_or(|keep| keep(object))));
            listed.revision = page.metadata.resource_version.unwrap_or_default();
        }
        Ok(listed)
    }
}

pub async fn get_target(client: &Client, target: &TargetId) -> Result<Option<Arc<Object>>> {
    let address @ Address { resource, name, .. } = &Address::of_target(target);
    let found = get_opt(client, address).await;
    let found = found.with_context(|| format!("cannot get {} {name}", resource.kind))?;
    Ok(found.map(|value| slim(value, resource)))
}

/// The metadata of a Secret, unless that does not exist.
pub async fn get_secret_metadata(
    client: &Client,
    namespace: &str,
    name: &str,
) -> Result<Option<Object>> {
    let found =
        in_time(Api::<Secret>::namespaced(client.clone(), namespace).get_metadata_opt(name)).await;
    let found = found
        .map_err(api_error)
        .with_context(|| format!("cannot get the metadata of secret {namespace}/{name}"))?;
    Ok(found.map(|it| Arc::unwrap_or_clone(slim(json!(it), &ApiResource::erase::<Secret>(&())))))
}

/// Says what the object is, which a list's items don't, and drops a CRD's schemas.
pub fn slim(mut value: Value, resource: &ApiResource) -> Arc<Object> {
    if let Some(members) = value.as_object_mut() {
        members.insert("apiVersion".into(), resource.api_version.clone().into());
        members.insert("kind".into(), resource.kind.clone().into());
    }
    // kubectl's copy of a Secret holds its data.
    let annotations = value.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    annotations.filter(|_| resource.kind == "Secret").map(|it| it.remove(LAST_APPLIED));
    Arc::new(Object::live(value).without_schemas())
}

/// As kube names it.
pub fn api_resource(resource: &evenkeel_objects::Resource) -> ApiResource {
    let kind = GroupVersionKind::gvk(&resource.group, &resource.version, &resource.kind);
    ApiResource::from_gvk_with_plural(&kind, resource.plural())
}

/// Makes `text` one segment of a path, or one value in a query.
pub fn escape(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

/// Of the collection, or of one object with any subresource. No `namespace` means every one.
pub fn path_of(
    resource: &evenkeel_objects::Resource,
    namespace: &str,
    name: Option<&str>,
) -> String {
    let mut steps = match resource.group.as_str() {
        "" => vec!["api", &resource.version],
        group => vec!["apis", group, &resource.version],
    };
    if resource.namespaced && !namespace.is_empty() {
        steps.extend(["namespaces", namespace]);
    }
    steps.push(resource.plural());
    if let Some(name) = name {
        steps.extend([name].into_iter().chain(resource.name.split('/').skip(1)));
    }
    steps.into_iter().map(|step| format!("/{}", escape(step))).collect()
}
