//! What an admin feels: the time that a write through the API server gains, and a sidecar at rest.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use evenkeel_core::install::container::PREFIXED_READY_PATH;
use evenkeel_e2e::stage::{MUTATING, Stage, VALIDATING};
use evenkeel_e2e::traffic::{widget, widgets};
use evenkeel_testkit::until;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::contender::Field;
use super::effort::Effort;
use super::results::{Results, percentile};
use crate::server::{Server, Side};

/// The label of the objects that no webhook is sent.
const UNCHECKED: &str = "unchecked";

const WRITES: usize = 200;

/// That of the injected sidecar's readiness probe.
const PROBE_PERIOD: Duration = Duration::from_secs(1);

pub async fn of_the_stacks(field: &Field, effort: Effort, results: &mut Results) -> Result<()> {
    eprintln!("writes through the API server");
    for stack in field.stacks() {
        exempt_unchecked(&stack.stage).await?;
    }
    for _ in 0..effort.rounds {
        for stack in field.stacks() {
            let ([without, with], side) = (medians(&stack.stage, effort).await?, stack.server.side);
            results.row("writeP50", "A write with no webhook, p50", "µs").add(side, without);
            results.row("writeAddedP50", "Two webhooks add to it", "µs").add(side, with - without);
        }
    }
    Ok(())
}

/// The sidecar takes the place of our replicas, which must have stopped.
pub async fn of_the_sidecar(field: &Field, effort: Effort, results: &mut Results) -> Result<()> {
    eprintln!("a sidecar at rest, and writes through it");
    let stage = &field.ours.stage;
    // The stand-in's own probe has no TLS, and takes the place of the liveness probe.
    let template = field.sidecar_template(&field.peer.server.pod).probe_period(10 * PROBE_PERIOD);
    let pod = stage.serve(&template, 1).await?.remove(0);
    let sidecar = Server::new(Side::Peer, pod, &field.ours.bundle().await?)?;
    // Long enough for one of the reads that it makes of everything, twice a minute.
    let (before, rest) = (sidecar.run_time()?, 30 * effort.span);
    if let Ok(failed) = tokio::time::timeout(rest, keep_probing(&sidecar)).await {
        return failed;
    }
    let share = sidecar.run_time()?.saturating_sub(before).as_secs_f64() / rest.as_secs_f64();
    results
        .sidecar_row("restCpu", "The sidecar's CPU at rest", "millicores")
        .add(Side::Peer, share * 1e3);
    results
        .sidecar_row("restRss", "Its resident memory at rest", "MiB")
        .add(Side::Peer, sidecar.peak_rss()?);
    for _ in 0..effort.rounds {
        let [without, with] = medians(stage, effort).await?;
        let [bare, direct] = medians(&field.peer.stage, effort).await?;
        results
            .sidecar_row("writeAddedP50", "The sidecar adds to a write with two webhooks", "µs")
            .add(Side::Peer, (with - without) - (direct - bare));
    }
    sidecar.pod.kill();
    sidecar.pod.gone().await
}

/// As the kubelet probes readiness: on a new TLS connection each time. It ends only with an error.
async fn keep_probing(sidecar: &Server) -> Result<()> {
    let request =
        format!("GET {PREFIXED_READY_PATH} HTTP/1.1\r\nHost: pod\r\nConnection: close\r\n\r\n");
    let mut period = tokio::time::interval(PROBE_PERIOD);
    loop {
        period.tick().await;
        let (mut stream, mut reply) = (sidecar.dialer.stream().await?, String::new());
        stream.write_all(request.as_bytes()).await?;
        stream.read_to_string(&mut reply).await?;
        ensure!(reply.starts_with("HTTP/1.1 200"), "the sidecar is not Ready: {reply}");
    }
}

async fn exempt_unchecked(stage: &Stage) -> Result<()> {
    let selector = json!({"matchExpressions": [{"key": UNCHECKED, "operator": "DoesNotExist"}]});
    let patch = json!([{"op": "add", "path": "/webhooks/0/objectSelector", "value": selector}]);
    // The mutator last, since it is the one that a write shows.
    for configuration in [VALIDATING, MUTATING] {
        stage.send("PATCH", configuration, &patch).await?;
    }
    until("the selector is in use", || write(stage, false)).await.map(drop)
}

/// Of writes with no webhook and with both, which take turns.
async fn medians(stage: &Stage, effort: Effort) -> Result<[f64; 2]> {
    let (mut without, mut with) = (Vec::new(), Vec::new());
    for _ in 0..WRITES / effort.shrink {
        without.push(write(stage, false).await?);
        with.push(write(stage, true).await?);
    }
    Ok([percentile(&mut without, 0.5), percentile(&mut with, 0.5)])
}

/// Creates a Widget, and returns the microseconds that it took.
async fn write(stage: &Stage, is_checked: bool) -> Result<f64> {
    let mut object = widget("v1", "", json!({"replicas": 3}));
    let label = if is_checked { "checked" } else { UNCHECKED };
    object["metadata"] =
        json!({"name": format!("write-{:x}", fastrand::u64(..)), "labels": {label: ""}});
    let begun = Instant::now();
    let stored = stage.send("POST", &widgets("v1"), &object).await?;
    let took = begun.elapsed();
    ensure!((stored["spec"]["color"] == "blue") == is_checked, "it was stored as {stored}");
    Ok(took.as_secs_f64() * 1e6)
}
