//! Maps between kinds and resources, asking the API server once for each version of a group.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use evenkeel_core::registration::Labels;
use evenkeel_diagnose::reply::Subject;
use evenkeel_diagnose::{ApiRequest, Inventory, Match, Object, Webhook};
use evenkeel_runtime::api::Address;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResource};
use kube::Client;
use kube::api::{ApiResource, GroupVersionKind};
use tokio::sync::{Mutex, OnceCell};

use crate::cluster::escape;
use crate::connection::in_time;

/// Not kube's `Discovery`, which reads every group, and fails when one aggregated API is down.
#[derive(Default)]
pub(crate) struct Discovery {
    groups: OnceCell<APIGroupList>,
    /// By `apiVersion`.
    resources: Mutex<BTreeMap<String, Vec<APIResource>>>,
}

/// Where an object of the user's would be written.
pub(crate) struct Place<'a> {
    pub address: Address,
    object: &'a Object,
    /// As admission sees it: for a Namespace, its own name.
    namespace: &'a str,
    namespace_labels: Option<Labels>,
    versions: Vec<String>,
}

impl Discovery {
    /// An object that names no namespace goes into the client's.
    pub async fn place<'a>(
        &self,
        client: &'a Client,
        inventory: &Inventory,
        object: &'a Object,
    ) -> Result<Place<'a>> {
        let api_version = object.text("/apiVersion");
        let is_its = |found: &APIResource| found.kind == object.kind() && !found.name.contains('/');
        let resource = self.find(client, api_version, is_its).await.with_context(|| {
            format!("the cluster does not serve the sample {} in {api_version}", object.reference())
        })?;
        let own = Some(object.namespace()).filter(|name| !name.is_empty());
        let own = own.unwrap_or(client.default_namespace());
        let (namespace, namespace_labels) = match (resource.namespaced, &*resource.name) {
            (true, _) => (own, inventory.labels_of(own)),
            (false, "namespaces") => (object.name(), Some(object.labels("/metadata/labels"))),
            (false, _) => ("", None),
        };
        let version = api_version.rsplit('/').next().unwrap_or_default();
        let kind = GroupVersionKind::gvk(object.group(), version, object.kind());
        let address = Address {
            resource: ApiResource::from_gvk_with_plural(&kind, &resource.name),
            namespace: resource.namespaced.then(|| escape(own)),
            name: object.name().into(),
        };
        let versions = self.versions(client, object.group()).await;
        Ok(Place { address, object, namespace, namespace_labels, versions })
    }

    /// The first resource in `api_version` for which `wanted` holds.
    async fn find(
        &self,
        client: &Client,
        api_version: &str,
        wanted: impl Fn(&APIResource) -> bool,
    ) -> Option<APIResource> {
        let mut known = self.resources.lock().await;
        if !known.contains_key(api_version) {
            let listed = match api_version.split_once('/') {
                Some((group, version)) => {
                    in_time(client.list_api_group_resources(&format!(
                        "{}/{}",
                        escape(group),
                        escape(version)
                    )))
                    .await
                }
                None => in_time(client.list_core_api_resources(&escape(api_version))).await,
            };
            known.insert(api_version.into(), listed.unwrap_or_default().resources);
        }
        known[api_version].iter().find(|resource| wanted(resource)).cloned()
    }

    /// The group's served versions, the preferred one first.
    async fn versions(&self, client: &Client, group: &str) -> Vec<String> {
        if group.is_empty() {
            return vec!["v1".into()];
        }
        let listed = self.groups.get_or_try_init(|| in_time(client.list_api_groups())).await;
        let found = listed.iter().flat_map(|all| &all.groups).filter(|it| it.name == group);
        found.flat_map(|it| &it.versions).map(|it| it.version.clone()).collect()
    }

    /// A request that the webhook's first rule covers.
    pub async fn subject_for(&self, client: &Client, webhook: &Webhook) -> Option<Subject> {
        let [group, version, resource, operation] = webhook.first_rule()?;
        let group = if group == "*" { "" } else { group };
        let version = if version == "*" {
            self.versions(client, group).await.into_iter().next()?
        } else {
            version.into()
        };
        let api_version =
            if group.is_empty() { version.clone() } else { format!("{group}/{version}") };
        let resource = resource.trim_end_matches("/*");
        let is_it = |found: &APIResource| {
            found.name == resource
                || (resource == "*" && found.verbs.iter().any(|it| it == "watch"))
        };
        let found = self.find(client, &api_version, is_it).await?;
        let operation = if operation == "*" { "CREATE" } else { operation }.into();
        Some(Subject {
            group: group.into(),
            version,
            resource: found.name,
            kind: found.kind,
            operation,
        })
    }
}

impl Place<'_> {
    /// Whether `webhook` is sent this `operation`, when the object has these `labels`.
    pub fn matches(&self, webhook: &Webhook, operation: &str, labels: &Labels) -> Match {
        let call = ApiRequest {
            operation,
            group: self.object.group(),
            version: &self.address.resource.version,
            resource: &self.address.resource.plural,
            namespace: self.namespace,
            namespace_labels: self.namespace_labels.as_ref(),
            objects: vec![labels],
        };
        webhook
            .matches_any_version(&call, &Vec::from_iter(self.versions.iter().map(String::as_str)))
    }

    /// Whether `webhook` converts the object's kind, and that is stored in another version.
    pub fn needs_conversion_by(&self, webhook: &Webhook) -> bool {
        let mut versions = webhook.object.items("/spec/versions").iter();
        webhook.name == format!("{}.{}", self.address.resource.plural, self.object.group())
            && versions.any(|version| {
                version["name"] == self.address.resource.version && version["storage"] != true
            })
    }
}
