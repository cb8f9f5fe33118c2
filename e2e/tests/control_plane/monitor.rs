//! `evenkeel monitor`, and its chart.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, ensure};
use evenkeel_testkit::lab::{Cluster, until};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::probe::Gateway;
use crate::{PROGRAM, serving};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/evenkeel-monitor");

pub struct Monitor {
    address: String,
    cluster: Cluster,
    _process: tokio::process::Child,
}

impl Monitor {
    pub async fn start(cluster: &Cluster, kubeconfig: PathBuf) -> Self {
        Self::of(cluster, kubeconfig, &[]).await
    }

    pub async fn of(cluster: &Cluster, kubeconfig: PathBuf, targets: &[&str]) -> Self {
        let mut command = cluster.command(PROGRAM);
        command
            .args([
                "evenkeel",
                "monitor",
                "--listen=127.0.0.1:0",
                "--interval=200ms",
                "--kubeconfig",
            ])
            .arg(kubeconfig)
            .args(targets);
        let mut process = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let first_line = BufReader::new(process.stderr.as_mut().unwrap())
            .lines()
            .next_line()
            .await
            .unwrap()
            .unwrap();
        Self {
            address: first_line.rsplit(' ').next().unwrap().into(),
            cluster: cluster.clone(),
            _process: process,
        }
    }

    pub async fn shows(&self, text: &str) -> String {
        self.metrics_until(|metrics| metrics.contains(text)).await
    }

    pub async fn event(&self, reason: &str) -> String {
        let path = format!("/api/v1/namespaces/default/events?fieldSelector=reason%3D{reason}");
        let message = || async {
            Ok(self.cluster.get(&path).await?["items"][0]["message"]
                .as_str()
                .context("there is none")?
                .to_owned())
        };
        until(&format!("there is a {reason} event"), message).await.unwrap()
    }

    async fn metrics_until(&self, holds: impl Fn(&str) -> bool) -> String {
        let scrape = || async {
            let (mut stream, mut metrics) =
                (TcpStream::connect(&self.address).await?, String::new());
            stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
            stream.read_to_string(&mut metrics).await?;
            ensure!(holds(&metrics), "{metrics}");
            Ok(metrics)
        };
        until("the metrics show it", scrape).await.unwrap()
    }
}

#[tokio::test]
async fn with_the_charts_rbac_it_follows_webhooks_as_they_come_break_and_go() {
    let stage = serving().await;
    stage
        .helm(&[
            "install",
            "monitor",
            CHART,
            "-n",
            "widgets",
            "--set",
            "image=evenkeel.invalid/cli:1",
        ])
        .await
        .unwrap();
    let pod = stage.get("/apis/apps/v1/namespaces/widgets/deployments/monitor").await.unwrap()
        ["spec"]["template"]["spec"]
        .take();
    let restricted = json!({"metadata": {"name": "monitor"}, "spec": pod});
    stage.send("POST", "/api/v1/namespaces/widgets/pods?dryRun=All", &restricted).await.unwrap();

    let monitor =
        Monitor::start(&stage, stage.kubeconfig_of("widgets", "monitor").await.unwrap()).await;
    let up = |metrics: &str| {
        metrics
            .lines()
            .filter(|line| line.starts_with("evenkeel_webhook_up") && line.ends_with(" 1.0"))
            .count()
    };
    let metrics = monitor.metrics_until(|metrics| up(metrics) == 4).await;
    assert!(metrics.contains("evenkeel_monitor_blind_spots 0"), "{metrics}");

    let rendered = stage
        .helm(&[
            "template",
            CHART,
            "--set",
            "image=i",
            "--api-versions",
            "monitoring.coreos.com/v1",
        ])
        .await
        .unwrap();
    let words = rendered.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let alerted_on: Vec<_> = words.filter(|word| word.starts_with("evenkeel_")).collect();
    assert!(
        alerted_on.len() >= 4
            && alerted_on.iter().all(|name| metrics.contains(&format!("\n{name}"))),
        "{alerted_on:?}"
    );

    Gateway::start().await.register(&stage, "late").await;
    monitor.metrics_until(|metrics| up(metrics) == 5).await;
    stage.kubectl(&["delete", "validatingwebhookconfiguration", "late"]).await.unwrap();
    monitor.metrics_until(|metrics| !metrics.contains("late.example.com")).await;
    stage.pods.stop().await.unwrap();
    monitor.shows("layer=\"endpoints\"} 1").await;
    assert!(monitor.event("WebhookDown").await.contains("fails at"));
}
