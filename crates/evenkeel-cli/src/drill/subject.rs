//! The Deployment under drill, its webhooks and its pods.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use evenkeel_core::audit::{self, Backend, Finding, Inventory, Object, Webhook};
use evenkeel_core::text::is_dns_subdomain;
use http::header::CONTENT_TYPE;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Client;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::{FOR_PROBES, FOR_RULES, Snapshot, escape};
use crate::connection::{api_error, get, send};

pub(super) const POLL: Duration = Duration::from_millis(250);

/// The field manager of what the drill writes.
pub(super) const MANAGER: &str = "evenkeel-drill";

pub(super) struct Subject {
    pub client: Client,
    /// As it was before the drill.
    pub deployment: Arc<Object>,
    pub webhooks: Vec<Webhook>,
    pub inventory: Inventory,
    /// What lint finds in those webhooks.
    pub findings: Vec<Finding>,
    /// The Deployment's API path.
    pub path: String,
    selector: String,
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
        let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}");
        let deployment = get(&client, &path).await.map_err(api_error);
        let deployment = deployment.with_context(|| format!("cannot get it in {namespace}"))?;
        let deployment = Arc::new(Object::live(deployment));
        let selector = LabelSelector::deserialize(deployment.at("/spec/selector"))?;
        let selector = Selector::try_from(selector)?.to_string();

        let mut snapshot = Snapshot::of_targets(&client, &[]).await?;
        snapshot.add_backends(&client, &[FOR_PROBES, FOR_RULES].concat()).await?;
        snapshot.add_namespaces(&client).await;
        let inventory = snapshot.inventory()?;
        let is_it = |other: &Object| other.at("/metadata/uid") == deployment.at("/metadata/uid");
        let is_served = |webhook: &&Webhook| {
            Backend::of(webhook, &inventory)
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
        let mut findings = audit::lint(&inventory, jiff::Timestamp::now()).findings;
        findings
            .retain(|finding| webhooks.iter().any(|ours| finding.webhooks.contains(&ours.name)));
        let this = Self { client, deployment, webhooks, inventory, findings, path, selector };
        ensure!(
            this.deployment.at("/spec/paused") != true,
            "deployment/{name} is paused: resume it"
        );
        Ok(this)
    }

    pub fn namespace(&self) -> &str {
        self.deployment.namespace()
    }

    /// The path of one of the core group's resources in its namespace.
    pub fn path_of(&self, resource: &str) -> String {
        format!("/api/v1/namespaces/{}/{resource}", self.namespace())
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        get(&self.client, path).await.map_err(api_error)
    }

    pub async fn patch(&self, path: &str, change: &Value) -> Result<Value> {
        patch(&self.client, path, change).await.map_err(api_error)
    }

    /// Its pods that run or will, terminating ones too.
    pub async fn pods(&self) -> Result<Vec<Object>> {
        let path = format!("{}?labelSelector={}", self.path_of("pods"), escape(&self.selector));
        let list = self.get(&path).await.context("cannot list its pods")?;
        let pods = audit::items(&list["items"]).iter().cloned().map(Object::live);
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
        let deployment = Object::live(self.get(&self.path).await?);
        Ok(is_settled(&deployment, &self.pods().await?))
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
pub(super) async fn patch(client: &Client, path: &str, change: &Value) -> kube::Result<Value> {
    let kind = if change.is_array() { "json" } else { "merge" };
    let request = http::Request::patch(format!("{path}?fieldManager={MANAGER}"));
    let request = request.header(CONTENT_TYPE, format!("application/{kind}-patch+json"));
    send(client, request, change.to_string().into_bytes()).await
}

fn is_settled(deployment: &Object, pods: &[Object]) -> bool {
    let number = |pointer| deployment.at(pointer).as_u64().unwrap_or(0);
    let counts = ["/status/replicas", "/status/updatedReplicas", "/status/availableReplicas"];
    let is_ready = |pod: &Object| {
        let mut conditions = pod.items("/status/conditions").iter();
        pod.at("/metadata/deletionTimestamp").is_null()
            && conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
    };
    number("/status/observedGeneration") >= number("/metadata/generation")
        && counts.map(number) == [number("/spec/replicas"); 3]
        && pods.len() as u64 == number("/spec/replicas")
        && pods.iter().all(is_ready)
}
