//! The example on a node, and the comings and goings of its pods.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use evenkeel_e2e::stage::{IMAGE, NAMESPACE, create_namespace};
use evenkeel_e2e::traffic;
use evenkeel_testkit::{Node, until};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_evenkeel-e2e");

/// Installs the example as a user would, and waits until it serves.
pub async fn install(replicas: usize) -> Node {
    let node = Node::start().await.unwrap();
    node.load_image(IMAGE, Path::new(PROGRAM), &["widget-operator"]).await.unwrap();
    create_namespace(&node).await.unwrap();
    let args = format!(
        "widget-operator manifests --namespace {NAMESPACE} --image {IMAGE} --replicas {replicas}"
    );
    let manifests = node.command(PROGRAM).args(args.split(' ')).output().await.unwrap().stdout;
    node.apply(String::from_utf8(manifests).unwrap()).await.unwrap();
    kubectl(&node, "rollout status deployment/widget-operator --timeout=90s").await.unwrap();
    traffic::await_serving(&node).await.unwrap();
    node
}

pub async fn kubectl(node: &Node, command: &str) -> Result<String> {
    node.kubectl(&command.split(' ').chain(["-n", NAMESPACE]).collect::<Vec<_>>()).await
}

/// One rollout. The old pods may still be draining when it returns.
pub async fn restart(node: &Node) -> Result<()> {
    kubectl(node, "rollout restart deployment/widget-operator").await?;
    kubectl(node, "rollout status deployment/widget-operator --timeout=90s").await.map(drop)
}

pub async fn await_count(node: &Node, count: usize) -> Result<()> {
    let counted = || async {
        let pods =
            node.get("/api/v1/namespaces/widgets/pods").await?["items"].as_array().map(Vec::len);
        ensure!(pods == Some(count), "there are {pods:?}");
        Ok(())
    };
    until(&format!("there are {count} pods"), counted).await
}

/// When each new pod became Ready, and when each pod was gone.
#[derive(Clone, Default)]
pub struct Timeline(Arc<Mutex<(Vec<Instant>, Vec<Instant>)>>);

impl Timeline {
    pub fn watch(node: &Node) -> Self {
        let (timeline, mut seen_ready) = (Self::default(), BTreeSet::new());
        let times = timeline.0.clone();
        let events =
            watcher::watcher(Api::<Pod>::namespaced(node.client(), NAMESPACE), Default::default());
        tokio::spawn(events.take_while(|event| std::future::ready(event.is_ok())).for_each(
            move |event| {
                match event.unwrap() {
                    Event::InitApply(pod) => _ = seen_ready.insert(pod.name_any()),
                    Event::Apply(pod) if is_ready(&pod) && seen_ready.insert(pod.name_any()) => {
                        times.lock().unwrap().0.push(Instant::now());
                    }
                    Event::Delete(_) => times.lock().unwrap().1.push(Instant::now()),
                    _ => {}
                }
                std::future::ready(())
            },
        ));
        timeline
    }

    /// For each of `count` replacements, how long the old pod outlasted the new one's readiness.
    pub async fn overlaps(&self, count: usize) -> Vec<Duration> {
        let complete = || async {
            let (ready, gone) = self.0.lock().unwrap().clone();
            ensure!(
                ready.len() == count && gone.len() == count,
                "{} Ready, {} gone",
                ready.len(),
                gone.len()
            );
            Ok(ready.into_iter().zip(gone).map(|(ready, gone)| gone - ready).collect())
        };
        until("every replacement is seen", complete).await.unwrap()
    }
}

fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
