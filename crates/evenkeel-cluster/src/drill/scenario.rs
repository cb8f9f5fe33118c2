//! The disturbances.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use evenkeel_core::registration::Selector;
use evenkeel_diagnose::Code;
use evenkeel_objects::{ApiRequest, Match, Workload};
use evenkeel_runtime::api::Address;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::Api;
use kube::api::{DeleteParams, EvictParams, ListParams};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::certificate;
use super::subject::{POLL, Subject};
use super::undo::{Step, Undo};
use crate::api::{api_error, in_time};

const ANNOTATION: &str = "evenkeel.dev/drill";

/// Of the pods of a ReplicaSet that shrinks, the one with the lowest goes first.
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// The writes by which a pod comes back. The first five are enough while the Deployment
/// stays as it is.
const TO_RECOVER: [(&str, &str, &str); 8] = [
    ("CREATE", "", "pods"),
    ("CREATE", "", "pods/binding"),
    ("CREATE", "", "serviceaccounts/token"),
    ("UPDATE", "", "pods/status"),
    ("UPDATE", "discovery.k8s.io", "endpointslices"),
    ("CREATE", "apps", "replicasets"),
    ("UPDATE", "apps", "replicasets"),
    ("UPDATE", "apps", "deployments"),
];

/// A disruption budget's status can lag behind its pods.
const AWAIT_BUDGET: Duration = Duration::from_secs(15);

const NO_EVICTION: &str = "its PodDisruptionBudget allows no eviction, and so blocks every node drain: run more \
    replicas, or set maxUnavailable: 1";

/// One disturbance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "`plan` says what each does")]
pub enum Scenario {
    Rollout,
    Evict,
    Scale,
    Kill,
    ColdStart,
    WipeBundle,
    Rotate,
}

impl Scenario {
    /// Each, as it is shown and serialized.
    pub const NAMES: [&str; 7] =
        ["rollout", "evict", "scale", "kill", "cold-start", "wipe-bundle", "rotate"];

    /// What it does, in words.
    pub fn plan(self) -> &'static str {
        match self {
            Self::Rollout => "replace every pod twice, by adding an annotation and taking it off",
            Self::Evict => "evict one pod, as a node drain does",
            Self::Scale => "add one replica, and then remove the oldest",
            Self::Kill => "delete one pod with no grace period",
            Self::ColdStart => "scale to 0 and back: every call fails meanwhile",
            Self::WipeBundle => "empty the webhooks' caBundles, and put back what nobody repairs",
            Self::Rotate => {
                "have the CA replaced, for good: by evenkeel rotate, or else by emptying the \
                 certificates in the pods' Secret, which are put back if nobody issues new ones"
            }
        }
    }

    /// The order to run them in. A cold start can cost a call minutes later, which would be held
    /// against the next scenario.
    pub fn in_order(mut scenarios: Vec<Self>) -> Vec<Self> {
        scenarios.sort_by_key(|scenario| *scenario == Self::ColdStart);
        scenarios
    }

    /// How many times it disturbs the pods.
    pub fn events(self) -> u32 {
        if self == Self::Rollout { 2 } else { 1 }
    }

    /// Refuses a scenario that the webhook might never recover from.
    pub fn check(self, subject: &Subject) -> Result<()> {
        let workload = Workload::read(&subject.deployment)?;
        let recreates = subject.deployment.text("/spec/strategy/type") == "Recreate"
            || subject.findings.iter().any(|it| it.code == Code::UnsafeRollout);
        let needed = match self {
            Self::ColdStart => &TO_RECOVER[..],
            Self::Rollout if recreates => &TO_RECOVER,
            Self::Evict | Self::Kill if workload.replicas < Some(2) => &TO_RECOVER[..5],
            _ => return Ok(()),
        };
        let labels = [subject.deployment.labels("/metadata/labels"), workload.labels];
        let namespace_labels = subject.inventory.labels_of(subject.namespace());
        for &(operation, group, resource) in needed {
            let call = ApiRequest {
                operation,
                group,
                version: "v1",
                resource,
                namespace: subject.namespace(),
                namespace_labels: namespace_labels.as_ref(),
                objects: labels.iter().collect(),
            };
            let mut closed = subject.webhooks.iter().filter(|webhook| webhook.fails_closed);
            if let Some(webhook) = closed.find(|webhook| webhook.matches(&call) != Match::No) {
                bail!(
                    "{self} leaves no pod, and {} may then refuse the {operation} of {resource} \
                     that brings one back: have it skip the namespace {}",
                    webhook.name,
                    subject.namespace()
                );
            }
        }
        match subject.findings.iter().find(|it| it.code == Code::AdmissionCycle) {
            Some(cycle) => {
                bail!("{self} leaves no pod, and {}: {}", cycle.message, cycle.fix.advice)
            }
            None => Ok(()),
        }
    }

    /// Why it cannot run, if that is plain before it starts.
    pub async fn obstacle(self, subject: &Subject) -> Option<String> {
        let has_a_bundle = subject.webhooks.iter().any(|webhook| webhook.bundle().is_some());
        match self {
            Self::WipeBundle if !has_a_bundle => Some(certificate::NO_BUNDLE.into()),
            Self::Rotate => certificate::obstacle_to_rotation(subject).await,
            Self::Evict if allows_no_eviction(subject).await => Some(NO_EVICTION.into()),
            _ => None,
        }
    }

    /// Whether the sidecar is made to prevent its losses. It may only lessen those of the others.
    pub fn is_cured_by_the_sidecar(self) -> bool {
        matches!(self, Self::Rollout | Self::Evict | Self::Scale)
    }

    /// Returns when the pods are as they were.
    pub(super) async fn run(self, subject: &Subject, undo: &mut Undo<'_>) -> Result<()> {
        let replicas =
            async || anyhow::Ok(subject.get(&subject.address).await?["spec"]["replicas"].take());
        let scale = |replicas: Value| json!({"spec": {"replicas": replicas}});
        match self {
            Self::Rollout => {
                let annotate = |annotations: Value| {
                    let metadata = json!({"annotations": annotations});
                    json!({"spec": {"template": {"metadata": metadata}}})
                };
                let there = annotate(json!({ANNOTATION: jiff::Timestamp::now().to_string()}));
                there_and_back(undo, there, annotate(json!({ANNOTATION: null}))).await?;
            }
            Self::Scale => {
                let old = replicas().await?;
                prefer_to_remove(subject, &oldest_pod(subject).await?, undo).await?;
                let more = old.as_u64().unwrap_or(1) + 1;
                there_and_back(undo, scale(more.into()), scale(old)).await?;
            }
            Self::ColdStart => {
                let patch = scale(replicas().await?);
                let back = Step { address: subject.address.clone(), patch };
                undo.change(&scale(0.into()), vec![back]).await?;
                subject.out_of_service().await;
                undo.take_back_last().await?;
            }
            Self::Evict => evict(subject, &oldest_pod(subject).await?).await?,
            Self::Kill => {
                let pod = oldest_pod(subject).await?;
                let at_once = DeleteParams::default().grace_period(0);
                in_time(pods(subject).delete(&pod, &at_once)).await.map_err(api_error)?;
            }
            Self::WipeBundle => certificate::wipe_bundles(subject, undo).await?,
            Self::Rotate => certificate::rotate(subject, undo).await?,
        }
        subject.settled().await;
        Ok(())
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(json!(self).as_str().unwrap_or_default())
    }
}

async fn there_and_back(undo: &mut Undo<'_>, there: Value, back: Value) -> Result<()> {
    let subject = undo.subject;
    undo.change(&there, vec![Step { address: subject.address.clone(), patch: back }]).await?;
    subject.settled().await;
    undo.take_back_last().await
}

/// Otherwise the new pod would go, which has hardly a connection yet.
async fn prefer_to_remove(subject: &Subject, pod: &str, undo: &mut Undo<'_>) -> Result<()> {
    let address = Address::of::<Pod>(subject.namespace(), pod);
    let before = subject.get(&address).await?["metadata"]["annotations"][DELETION_COST].take();
    let cost = |cost: Value| json!({"metadata": {"annotations": {DELETION_COST: cost}}});
    undo.change(&cost("-1".into()), vec![Step { address, patch: cost(before) }]).await
}

fn pods(subject: &Subject) -> Api<Pod> {
    Api::namespaced(subject.client.clone(), subject.namespace())
}

/// The one that is most likely to hold the API server's connections.
async fn oldest_pod(subject: &Subject) -> Result<String> {
    let pods = subject.pods().await?;
    let oldest = pods.iter().min_by_key(|pod| pod.text("/metadata/creationTimestamp"));
    Ok(oldest.context("it has no pod")?.name().to_owned())
}

/// Whether a budget wants every one of the pods to stay, however healthy they are.
async fn allows_no_eviction(subject: &Subject) -> bool {
    let api = Api::<PodDisruptionBudget>::namespaced(subject.client.clone(), subject.namespace());
    let budgets = in_time(api.list(&ListParams::default())).await.map(|list| list.items);
    let labels = subject.deployment.pod_labels().unwrap_or_default();
    budgets.unwrap_or_default().iter().map(|budget| json!(budget)).any(|budget| {
        let [expected, desired] =
            ["expectedPods", "desiredHealthy"].map(|it| budget["status"][it].as_u64());
        Selector::in_json_selects(&budget["spec"]["selector"], &labels)
            && expected > Some(0)
            && desired >= expected
    })
}

async fn evict(subject: &Subject, pod: &str) -> Result<()> {
    let begun = Instant::now();
    loop {
        match in_time(pods(subject).evict(pod, &EvictParams::default())).await {
            Err(kube::Error::Api(status)) if status.code == 429 => {
                if begun.elapsed() > AWAIT_BUDGET {
                    bail!(NO_EVICTION);
                }
                sleep(POLL * 4).await;
            }
            other => return other.map(drop).map_err(api_error),
        }
    }
}

#[test]
fn a_cold_start_goes_last_and_the_rest_keep_their_order() {
    use Scenario::{ColdStart, Evict, Kill};
    assert_eq!(Scenario::in_order(vec![Kill, ColdStart, Evict]), [Kill, Evict, ColdStart]);
}
