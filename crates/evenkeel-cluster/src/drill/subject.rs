//! The Deployment under drill, its webhooks and its pods.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use evenkeel_core::text::is_dns_subdomain;
use evenkeel_diagnose::Finding;
use evenkeel_objects::{Inventory, Object, ServiceBackend, Webhook, Workload};
use evenkeel_runtime::api::{Address, patch_of};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::{DynamicObject, ListParams, PatchParams};
use kube::core::Selector;
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{api_error, get, in_time};
use crate::snapshot::{Snapshot, queries};

pub(super) const POLL: Duration = Duration::from_millis(250);

/// The field manager of what the drill writes.
pub(super) const MANAGER: &str = "evenkeel-drill";

/// The Deployment under drill.
pub struct Subject {
    /// As it was before the drill.
    pub deployment: Object,
    pub(super) client: Client,
    pub(super) webhooks: Vec<Webhook>,
    pub(super) inventory: Inventory,
    /// What lint finds in those webhooks. What is waived is here too, since it can still deadlock.
    pub(super) findings: Vec<Finding>,
    /// Where the Deployment is.
    pub(super) address: Address,
    selector: Selector,
}

impl Subject {
    pub(super) async fn find(client: Client, named: &str) -> Result<Self> {
        let (kind, name) = named.split_once('/').unwrap_or(("deployment", named));
        let kind = kind.split('.').next().unwrap_or_default().to_lowercase();
        ensure!(
            ["deploy", "deployment", "deployments"].contains(&&*kind) && is_dns_subdomain(name),
            "{named:?} is no Deployment: name one as deployment/NAME"
        );
        let namespace = client.default_namespace().to_owned();
        let address = Address::of::<Deployment>(&namespace, name);
        let deployment = get(&client, &address).await;
        let deployment = deployment.with_context(|| format!("cannot get it in {namespace}"))?;
        let deployment = Object::live(deployment);
        let selector = LabelSelector::deserialize(deployment.at("/spec/selector"))?;
        let selector = Selector::try_from(selector)?;

        let mut snapshot = Snapshot::of_targets(&client, &[]).await?;
        snapshot.add(&client, queries::for_backends).await?;
        snapshot.add_catalog(&client).await;
        let inventory = snapshot.inventory()?;
        let is_it = |other: &Object| other.at("/metadata/uid") == deployment.at("/metadata/uid");
        let is_served = |webhook: &&Webhook| {
            ServiceBackend::of(webhook, &inventory)
                .is_some_and(|backend| backend.workloads.iter().any(|each| is_it(each.object)))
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
        ensure!(deployment.at("/spec/paused") != true, "deployment/{name} is paused: resume it");
        Ok(Self { client, deployment, webhooks, inventory, findings, address, selector })
    }

    /// The Deployment's namespace.
    pub fn namespace(&self) -> &str {
        self.deployment.namespace()
    }

    /// Whether its pods have the sidecar or the library.
    pub fn has_evenkeel(&self) -> bool {
        Workload::of(&self.deployment)
            .is_some_and(|it| it.runs_the_library() || it.sidecars().next().is_some())
    }

    pub(super) async fn get(&self, address: &Address) -> Result<Value> {
        get(&self.client, address).await
    }

    /// Sends a JSON patch if `change` is a list, or else a merge patch.
    pub(super) async fn patch(&self, address: &Address, change: &Value) -> kube::Result<()> {
        let api = address.api::<DynamicObject>(&self.client);
        let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        in_time(api.patch(&address.name, &params, &patch_of(change.clone())?)).await.map(drop)
    }

    /// Its pods that run or will, terminating ones too.
    pub(super) async fn pods(&self) -> Result<Vec<Object>> {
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

    /// Whether every pod is seen to be the newest and Ready, and the old ones to be gone.
    pub async fn is_settled(&self) -> bool {
        let Ok(deployment) = self.get(&self.address).await else { return false };
        self.pods().await.is_ok_and(|pods| is_settled(&Object::live(deployment), &pods))
    }

    /// Waits until no pod is Ready. One that lingers after that takes no new calls, and to wait for it
    /// would only make the outage longer.
    pub(super) async fn out_of_service(&self) {
        until(async || self.pods().await.is_ok_and(|pods| !pods.iter().any(is_ready))).await;
    }

    pub(super) async fn settled(&self) {
        until(async || self.is_settled().await).await;
    }
}

/// Polls until `holds` does.
pub(super) async fn until(holds: impl AsyncFn() -> bool) {
    while !holds().await {
        tokio::time::sleep(POLL).await;
    }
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
    pod.condition("Ready")["status"] == "True"
}
