//! Maps between kinds and resources, asking the API server once for each version of a group.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use evenkeel_core::audit::reply::Subject;
use evenkeel_core::audit::{Call, Inventory, Labels, Match, Object, Webhook};
use kube::Client;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::cluster::{api_root, escape};
use crate::connection::get;

#[derive(Default)]
pub(crate) struct Discovery(Mutex<BTreeMap<String, Value>>);

/// Where an object of the user's would be written.
pub(crate) struct Place<'a> {
    /// The API path of its collection.
    pub collection: String,
    object: &'a Object,
    pub plural: String,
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
        let is_its = |found: &Value| {
            found["kind"] == object.kind()
                && found["name"].as_str().is_some_and(|name| !name.contains('/'))
        };
        let resource = self.find(client, api_version, is_its).await.with_context(|| {
            format!("the cluster does not serve the sample {} in {api_version}", object.reference())
        })?;
        let plural = resource["name"].as_str().unwrap_or_default();
        let own = Some(object.namespace()).filter(|name| !name.is_empty());
        let own = own.unwrap_or(client.default_namespace());
        let (namespace, scope, namespace_labels) = match (resource["namespaced"] == true, plural) {
            (true, _) => (own, format!("namespaces/{}/", escape(own)), inventory.labels_of(own)),
            (false, "namespaces") => {
                (object.name(), String::new(), Some(object.labels("/metadata/labels")))
            }
            (false, _) => ("", String::new(), None),
        };
        Ok(Place {
            collection: format!("{}/{scope}{}", api_root(api_version), escape(plural)),
            object,
            plural: plural.into(),
            namespace,
            namespace_labels,
            versions: self.versions(client, object.group()).await,
        })
    }

    /// The first resource in `api_version` for which `wanted` holds.
    pub async fn find(
        &self,
        client: &Client,
        api_version: &str,
        wanted: impl Fn(&Value) -> bool,
    ) -> Option<Value> {
        let listed = self.get(client, api_root(api_version)).await;
        listed["resources"].as_array()?.iter().find(|resource| wanted(resource)).cloned()
    }

    /// The group's served versions, the preferred one first.
    pub async fn versions(&self, client: &Client, group: &str) -> Vec<String> {
        if group.is_empty() {
            return vec!["v1".into()];
        }
        let listed = self.get(client, format!("/apis/{}", escape(group))).await;
        let versions = listed["versions"].as_array().into_iter().flatten();
        versions.filter_map(|version| Some(version["version"].as_str()?.into())).collect()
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
        let is_it = |found: &Value| {
            found["name"] == resource
                || (resource == "*" && found["verbs"].to_string().contains("watch"))
        };
        let found = self.find(client, &api_version, is_it).await?;
        let text = |field: &str| found[field].as_str().map(str::to_owned);
        let operation = if operation == "*" { "CREATE" } else { operation }.into();
        Some(Subject {
            group: group.into(),
            version,
            resource: text("name")?,
            kind: text("kind")?,
            operation,
        })
    }

    async fn get(&self, client: &Client, path: String) -> Value {
        let mut known = self.0.lock().await;
        if !known.contains_key(&path) {
            known.insert(path.clone(), get(client, &path).await.unwrap_or_default());
        }
        known[&path].clone()
    }
}

impl Place<'_> {
    /// Whether `webhook` is sent this `operation`, when the object has these `labels`.
    pub fn matches(&self, webhook: &Webhook, operation: &str, labels: &Labels) -> Match {
        let call = Call {
            operation,
            group: self.object.group(),
            version: self.version(),
            resource: &self.plural,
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
        webhook.name == format!("{}.{}", self.plural, self.object.group())
            && versions
                .any(|version| version["name"] == self.version() && version["storage"] != true)
    }

    fn version(&self) -> &str {
        self.object.text("/apiVersion").rsplit('/').next().unwrap_or_default()
    }
}
