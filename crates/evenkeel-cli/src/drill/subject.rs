//! The Deployment under drill, its webhooks and its pods.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use evenkeel_core::text::is_dns_subdomain;
use evenkeel_diagnose::Finding;
use evenkeel_objects::{Inventory, Object, ServiceBackend, Webhook};
use evenkeel_runtime::api::{Address, patch_of};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::{DynamicObject, ListParams, PatchParams};
use kube::core::Selector;
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cluster::{Snapshot, queries};
use crate::connection::{api_error, get, in_time};

pub(super) const POLL: Duration = Duration::from_millis(250);

/// The field manager of what the drill writes.
pub(super) const MANAGER: &str = "evenkeel-drill";

pub(super) struct Subject {
    pub client: Client,
    /// As it was before the drill.
    pub deployment: Arc<Object>,
    pub webhooks: Vec<Webhook>,
    pub inventory: Inventory,
    /// What lint finds in those webhooks. What is waived is here too, since it can still deadlock.
    pub findings: Vec<Finding>,
    /// Where the Deployment is.
    pub address: Address,
    selector: Selector,
}

impl Subject {
    pub async fn find(client: Client, named: &str) -> Result<Self> {
        let (kind, name) = named.split_once('/').unwrap_or(("deployment", named));
        let kind = kind.split('.').next().unwrap_or_default().to_lowercase();
        ensure!(
            ["deploy", "deployment", "deployments"].contains(&&*kind) && is_dns_subdomain(name),
            "{named:?} is no Deployment: name one as deployment/NAME"
        );
        let namespace = client.default_namespace().to_owned();
        let address = Address::of::<Deployment>(&namespace, name);
        let deployment = get(&client, &address).await.map_err(api_error);
        let deployment = deployment.with_context(|| format!("cannot get it in {namespace}"))?;
        let deployment = Arc::new(Object::live(deployment));
        let selector = LabelSelector::deserialize(deployment.at("/spec/selector"))?;
        let selector = Selector::try_from(selector)?;

        let mut snapshot = Snapshot::of_targets(&client, &[]).await?;
        snapshot.add(&client, queries::for_rules).await?;
        let inventory = snapshot.inventory()?;
        let is_it = |other: &Object| other.at("/metadata/uid") == deployment.at("/metadata/uid");
        let is_served = |webhook: &&Webhook| {
            ServiceBackend::of(webhook, &inventory)
                .is_some_and(|hosting| hosting.workloads.iter().any(|each| is_it(each.object)))
        };
        let webhooks = Vec::from_iter(inventory.webhooks.iter().filter(is_served).cloned());
        let unseen = snapshot.blind_spots.first().map(|spot| format!(" ({spot})"));
        ensure!(
            !webhooks.is_empty(),
            "no webhook's Service selects the pods of deployment/{name}{}: evenkeel probe lists \
             the webhooks",
            unseen.unwrap_or_default()
        );
        let report = evenkeel_diagnose::lint(&inventory, jiff::Timestamp::now());
        let mut findings = [report.findings, report.waived].concat();
        findings
            .retain(|finding| webhooks.iter().any(|ours| finding.webhooks.contains(&ours.name)));
        let this = Self { client, deployment, webhooks, inventory, findings, address, selector };
        ensure!(
            this.deployment.at("/spec/paused") != true,
            "deployment/{name} is paused: resume it"
        );
        Ok(this)
    }

    pub fn namespace(&self) -> &str {
        self.deployment.namespace()
    }

    pub async fn get(&self, address: &Address) -> Result<Value> {
        get(&self.client, address).await.map_err(api_error)
    }

    pub async fn patch(&self, address: &Address, change: &Value) -> Result<()> {
        patch(&self.client, address, change).await.map_err(api_error)
    }

    /// Its pods that run or will, terminating ones too.
    pub async fn pods(&self) -> Result<Vec<Object>> {
        let api = Api::<Pod>::namespaced(self.client.clone(), self.namespace());
        let list = in_time(api.list(&ListParams::default().labels_from(&self.selector))).await;
        let list = list.map_err(api_error).context("cannot list its pods")?;
        let pods = list.iter().map(|pod| Object::live(json!(pod)));
        // Another workload's pods may have the same labels.
        let prefix = format!("{}-", self.deployment.name());
        let is_ours = |pod: &Object| {
            let set = pod.text("/metadata/ownerReferences/0/name").strip_prefix(&prefix);
            set.is_some_and(|hash| !hash.contains('-'))
                && !["Failed", "Succeeded"].contains(&pod.text("/status/phase"))
        };
        Ok(pods.filter(is_ours).collect())
    }

    pub async fn is_settled(&self) -> Result<bool> {
        let deployment = Object::live(self.get(&self.address).await?);
        Ok(is_settled(&deployment, &self.pods().await?))
    }

    /// Waits until no pod is Ready. One that lingers after that takes no new calls, and to wait for it
    /// would only make the outage longer.
    pub async fn out_of_service(&self) {
        while !self.pods().await.is_ok_and(|pods| !pods.iter().any(is_ready)) {
            tokio::time::sleep(POLL).await;
        }
    }

    /// Waits until every pod is the newest and Ready, and the old ones are gone. A read that fails
    /// is one more thing to wait for.
    pub async fn settled(&self) {
        while !self.is_settled().await.unwrap_or(false) {
            tokio::time::sleep(POLL).await;
        }
    }
}

/// Sends a JSON patch if `change` is a list, or else a merge patch.
pub(super) async fn patch(client: &Client, address: &Address, change: &Value) -> kube::Result<()> {
    let (api, patch) = (address.api::<DynamicObject>(client), patch_of(change.clone())?);
    let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
    in_time(api.patch(&address.name, &params, &patch)).await.map(drop)
}

fn is_settled(deployment: &Object, pods: &[Object]) -> bool {
    let number = |pointer| deployment.at(pointer).as_u64().unwrap_or(0);
    let counts = ["/status/replicas", "/status/updatedReplicas", "/status/availableReplicas"];
    number("/status/observedGeneration") >= number("/metadata/generation")
        && counts.map(number) == [number("/spec/replicas"); 3]
        && pods.len() as u64 == number("/spec/replicas")
        && pods.iter().all(|pod| pod.at("/metadata/deletionTimestamp").is_null() && is_ready(pod))
}

fn is_ready(pod: &Object) -> bool {
    let mut conditions = pod.items("/status/conditions").iter();
    conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
}
