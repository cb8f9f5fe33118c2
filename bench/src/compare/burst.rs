//! Many pod creations at once through the API server, while the webhook has little CPU.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use evenkeel_e2e::issuer::Layout;
use evenkeel_e2e::stage::{MUTATING, Stage, TARGETS, VALIDATING, set_bundles};
use evenkeel_testkit::lab::{Pod, Template};
use evenkeel_testkit::until;
use futures::future::join_all;
use serde::Serialize;
use serde_json::{Value, json};

use super::contender::{Field, Stack};
use super::cpu_limit::CpuLimit;
use super::effort::Effort;
use super::results::percentile;
use crate::workload::pod;

const CREATIONS: usize = 500;
/// For a burst that ends within the timeout, which then caps no time and hides no failure of the sidecar's.
const FEWER_CREATIONS: usize = 100;
const MILLICORES: u32 = 100;

/// The label of the pods that the webhooks are sent.
const LABEL: &str = "burst";

/// What became of one burst.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    webhook: &'static str,
    sent: usize,
    failed: usize,
    /// Of all creations, the failed ones too.
    p50_seconds: f64,
    p99_seconds: f64,
}

/// Each burst meets new processes, so that no pool is warm and no work is left from the last.
pub async fn of_each(field: &Field, effort: Effort) -> Result<Vec<Row>> {
    eprintln!("bursts");
    let (ours, peer, count) = (&field.ours, &field.peer, CREATIONS / effort.shrink);
    for stack in field.stacks() {
        register(&stack.stage).await?;
        // It opens the client's connections, which then count against no stack.
        send("", &stack.stage, count, false).await?;
    }
    let mut rows = vec![send("None", &ours.stage, count, false).await?];

    rows.extend(of_the_stacks(field, count).await?);
    let replica = start_with_our_kind_of_key(field).await?;
    rows.push(limited("The Go stack with a P-256 key", &peer.stage, &[&replica], count).await?);
    rows.extend(of_the_stacks(field, FEWER_CREATIONS / effort.shrink).await?);
    Ok(rows)
}

async fn of_the_stacks(field: &Field, count: usize) -> Result<[Row; 3]> {
    let (ours, peer) = (&field.ours, &field.peer);
    let of_ours = limited("evenkeel", &ours.stage, &[&start(ours).await?], count).await?;
    let of_go = limited("The Go stack", &peer.stage, &[&start(peer).await?], count).await?;

    let application = start(peer).await?;
    let template = field.sidecar_template(&application);
    let sidecar = ours.stage.serve(&template, 1).await?.remove(0);
    let name = "The Go stack behind the sidecar, each with that limit";
    Ok([of_ours, of_go, limited(name, &ours.stage, &[&sidecar, &application], count).await?])
}

pub fn to_table(rows: &[Row]) -> String {
    let mut text = "| Webhook | Pods | p50 | p99 | Failed |\n|---|--:|--:|--:|--:|\n".to_owned();
    for Row { webhook, sent, failed, p50_seconds: p50, p99_seconds: p99 } in rows {
        text += &format!("| {webhook} | {sent} | {p50:.1} s | {p99:.1} s | {failed} |\n");
    }
    text
}

async fn start(stack: &Stack) -> Result<Pod> {
    Ok(stack.stage.serve(&stack.template, 1).await?.remove(0))
}

/// cert-controller's key is RSA, whose handshakes cost the most. This replica runs without it.
async fn start_with_our_kind_of_key(field: &Field) -> Result<Pod> {
    let (stage, issue) = (&field.peer.stage, Layout::CertManager.issue()?);
    stage.write_file("tls.crt", &issue.served.0)?;
    let folder = stage.write_file("tls.key", &issue.served.1)?.with_file_name("");
    for target in TARGETS {
        set_bundles(stage, target, &issue.bundle, "bench").await?;
    }
    let template = Template::new(&field.go, "peer").args(["-cert-dir"]).args([folder]);
    Ok(stage.serve(&template, 1).await?.remove(0))
}

/// Adds the mutator and the validator of pods, beside those of Widgets.
async fn register(stage: &Stage) -> Result<()> {
    stage.send("POST", "/api/v1/namespaces", &json!({"metadata": {"name": "shop"}})).await?;
    for (configuration, path) in [(VALIDATING, "/validate--v1-pod"), (MUTATING, "/mutate--v1-pod")]
    {
        let mut webhook = stage.get(configuration).await?["webhooks"][0].take();
        webhook["name"] = "burst.pods.example.com".into();
        webhook["clientConfig"]["service"]["path"] = path.into();
        webhook["objectSelector"] = json!({"matchLabels": {LABEL: "true"}});
        webhook["rules"] = json!([{
            "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"],
        }]);
        let patch = json!([{"op": "add", "path": "/webhooks/-", "value": webhook}]);
        stage.send("PATCH", configuration, &patch).await?;
    }
    Ok(())
}

/// A burst while each of the `pods` is limited. It ends them.
async fn limited(webhook: &'static str, stage: &Stage, pods: &[&Pod], count: usize) -> Result<Row> {
    let is_checked = || async {
        ensure!(is_stamped(&create(stage, true).await.1?), "the mutator was not called");
        Ok(())
    };
    until("the webhooks on pods are in use", is_checked).await?;
    let limits = pods.iter().map(|pod| CpuLimit::on(pod, MILLICORES));
    let limits = limits.collect::<Result<Vec<_>>>()?;
    let row = send(webhook, stage, count, true).await?;
    drop(limits);
    for pod in pods {
        pod.kill();
        pod.gone().await?;
    }
    Ok(row)
}

async fn send(webhook: &'static str, stage: &Stage, sent: usize, is_checked: bool) -> Result<Row> {
    let (mut times, mut failed) = (Vec::new(), 0);
    for (took, stored) in join_all((0..sent).map(|_| create(stage, is_checked))).await {
        times.push(took.as_secs_f64());
        match stored {
            Ok(pod) => ensure!(is_stamped(&pod) == is_checked, "it was stored as {pod}"),
            Err(error) if format!("{error:#}").contains("failed calling webhook") => failed += 1,
            Err(error) => return Err(error),
        }
    }
    let [p50_seconds, p99_seconds] = [0.5, 0.99].map(|share| percentile(&mut times, share));
    Ok(Row { webhook, sent, failed, p50_seconds, p99_seconds })
}

async fn create(stage: &Stage, is_checked: bool) -> (Duration, Result<Value>) {
    let mut pod = pod(0);
    pod["metadata"]["labels"][LABEL] = is_checked.to_string().into();
    pod["metadata"]["managedFields"].take();
    let begun = Instant::now();
    let stored = stage.send("POST", "/api/v1/namespaces/shop/pods", &pod).await;
    (begun.elapsed(), stored)
}

fn is_stamped(pod: &Value) -> bool {
    pod["metadata"]["labels"]["checked"] == "true"
}
