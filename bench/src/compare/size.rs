//! Long lists, large reviews, and a process from its start.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use evenkeel_e2e::traffic::{widget, widgets};
use evenkeel_testkit::lab::PATIENCE;
use futures::{StreamExt, TryStreamExt};
use serde_json::json;

use super::contender::{Field, Stack};
use super::effort::Effort;
use super::results::Results;
use crate::server::Server;
use crate::workload::{Workload, pod};

/// The API server lists objects that it must have converted one by one.
pub async fn list(field: &Field, effort: Effort, results: &mut Results) -> Result<()> {
    let count = 5000 / effort.shrink;
    eprintln!("a list of {count}");
    for stack in field.stacks() {
        let create = async |index| {
            let object = widget("v1", &format!("widget-{index}"), json!({"replicas": 3}));
            stack.stage.send("POST", &widgets("v1"), &object).await.map(drop)
        };
        futures::stream::iter(0..count).map(create).buffer_unordered(8).try_collect::<()>().await?;
    }
    for _ in 0..effort.rounds {
        for stack in field.stacks() {
            let begun = Instant::now();
            let list = stack.stage.get(&widgets("v1alpha1")).await?;
            let took = millis(begun.elapsed());
            let items = list["items"].as_array().into_iter().flatten();
            ensure!(
                items.filter(|item| item["spec"]["size"] == 3).count() == count,
                "items are lost"
            );
            let row = results.row(
                "list",
                "The API server lists 5,000 objects that need conversion",
                "ms",
            );
            row.add(stack.server.side, took);
        }
    }
    Ok(())
}

/// Each large review goes to a new process, whose peak is then that review's. A tenth of the size
/// beside it shows whether the cost is linear.
pub async fn fresh_processes(field: &Field, effort: Effort, results: &mut Results) -> Result<()> {
    eprintln!("starts, and large reviews");
    let (bytes, objects) = ((1 << 20) / effort.shrink, 10_000 / effort.shrink);
    for (key, what, workload) in [
        ("tenthOfLargeObject", "Mutating a 0.1 MiB Pod", Workload::mutation(pod(bytes / 10))),
        ("largeObject", "Mutating a 1 MiB Pod", Workload::mutation(pod(bytes))),
        (
            "lazyTenthOfLargeObject",
            "Mutating a 0.1 MiB Pod, decoding a few fields",
            Workload::mutation(pod(bytes / 10)).lazily(),
        ),
        (
            "lazyLargeObject",
            "Mutating a 1 MiB Pod, decoding a few fields",
            Workload::mutation(pod(bytes)).lazily(),
        ),
        ("tenthOfBatch", "Converting a batch of 1,000", Workload::conversion(objects / 10)),
        ("batch", "Converting a batch of 10,000", Workload::conversion(objects)),
    ] {
        for stack in field.stacks() {
            let (server, took) = start(stack).await?;
            let row = results.row("startToReady", "From process start to Ready", "ms");
            row.add(server.side, millis(took));
            let mut connection = server.dialer.connect().await?;
            for _ in 0..effort.rounds {
                let took = workload.send(&mut connection, server.side).await?;
                results.row(&format!("{key}Time"), what, "ms").add(server.side, millis(took));
            }
            let row = results.row(&format!("{key}Rss"), &format!("{what}, peak memory"), "MiB");
            row.add(server.side, server.peak_rss()?);
            server.pod.kill();
            server.pod.gone().await?;
        }
    }
    Ok(())
}

/// One more replica of an install that runs.
async fn start(stack: &Stack) -> Result<(Server, Duration)> {
    let pod = stack.stage.pods.start(&stack.template, 1).await?.remove(0);
    let begun = Instant::now();
    while !pod.get("/readyz").await.is_ok_and(|body| body.trim() == "ok") {
        ensure!(begun.elapsed() < PATIENCE, "it did not become Ready:\n{}", pod.log());
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    let took = begun.elapsed();
    Ok((Server::new(stack.server.side, pod, &stack.bundle().await?)?, took))
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
