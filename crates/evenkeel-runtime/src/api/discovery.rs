//! Maps between kinds and resources, asking the API server once for each version of a group.

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_core::text::is_dns_subdomain;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResource};
use kube::Client;
use tokio::sync::{Mutex, OnceCell};

use super::request::within;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// Not kube's `Discovery`, which reads every group, and fails when one aggregated API is down.
#[derive(Default)]
pub struct Discovery {
    groups: OnceCell<APIGroupList>,
    /// By `apiVersion`.
    resources: Mutex<BTreeMap<String, Vec<APIResource>>>,
}

impl Discovery {
    /// The first resource in `api_version` for which `wanted` holds.
    pub async fn find(
        &self,
        client: &Client,
        api_version: &str,
        wanted: impl Fn(&APIResource) -> bool,
    ) -> Option<APIResource> {
        // It becomes part of a path.
        if !api_version.splitn(2, '/').all(is_dns_subdomain) {
            return None;
        }
        let mut known = self.resources.lock().await;
        if !known.contains_key(api_version) {
            let listed = match api_version.contains('/') {
                true => within(REQUEST_TIMEOUT, client.list_api_group_resources(api_version)).await,
                false => within(REQUEST_TIMEOUT, client.list_core_api_resources(api_version)).await,
            };
            known.insert(api_version.into(), listed.unwrap_or_default().resources);
        }
        known[api_version].iter().find(|resource| wanted(resource)).cloned()
    }

    /// The group's served versions, the preferred one first.
    pub async fn versions(&self, client: &Client, group: &str) -> Vec<String> {
        if group.is_empty() {
            return vec!["v1".into()];
        }
        let list = || within(REQUEST_TIMEOUT, client.list_api_groups());
        let listed = self.groups.get_or_try_init(list).await;
        let found = listed.iter().flat_map(|all| &all.groups).filter(|it| it.name == group);
        found.flat_map(|it| &it.versions).map(|it| it.version.clone()).collect()
    }
}
