//! Maps between kinds and resources, asking the API server once for each version of a group.

use std::collections::BTreeMap;

use evenkeel_core::audit::Webhook;
use evenkeel_core::audit::reply::Subject;
use kube::Client;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::cluster::{api_root, escape};
use crate::connection::get;

#[derive(Default)]
pub(crate) struct Discovery(Mutex<BTreeMap<String, Value>>);

impl Discovery {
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
