//! One install: calls at rest, then through a rollout and an eviction.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use evenkeel_cluster::load::{Load, Pace, Tally};
use evenkeel_e2e::on_node::{await_count, kubectl};
use evenkeel_e2e::ordinary::Install;
use evenkeel_e2e::{on_node, ordinary, traffic};
use evenkeel_testkit::lab::Node;
use serde_json::Value;

use super::busy_node::BusyNode;

const WORKERS: u32 = 8;

#[derive(Clone, Copy)]
pub enum Sidecar {
    None,
    /// As `inject` writes it.
    Default,
    /// With this many millicores.
    Requesting(u32),
}

pub struct Round {
    sidecar: String,
    /// From the apply until the pod is Ready.
    ready: Duration,
    rest: Tally,
    rollout: Tally,
    eviction: Tally,
    /// The containers that a probe has had killed.
    killed: usize,
}

impl Round {
    pub const HEADING: &str = "| Application | Sidecar | Ready after | p50 | p99 | Failed at rest \
        | In a rollout | In an eviction | Killed |\n|---|---|--:|--:|--:|--:|--:|--:|--:|";

    pub async fn run(
        node: &BusyNode,
        install: Install,
        sidecar: Sidecar,
        rate: u32,
        calls: u64,
    ) -> Result<Self> {
        let (manifests, sidecar) = manifests(node, install, sidecar).await?;
        node.apply(&manifests).await?;
        let begun = Instant::now();
        on_node::await_rollout(node).await?;
        let ready = begun.elapsed();
        traffic::await_passing(node, &ordinary::samples()).await?;

        let pause = Duration::from_secs(WORKERS.into()) / rate;
        let pace = Pace { pause, ..Pace::flat_out(WORKERS as usize) };
        let rest = at_rest(node, pace, calls).await?;
        let roll = async {
            on_node::restart(node).await?;
            await_count(node, 1).await
        };
        let rollout = traffic::during_with(&[node], ordinary::samples(), pace, roll).await?;
        let pod = on_node::pods(node).await?.remove(0);
        let evict = on_node::evict(node, &pod);
        let eviction = traffic::during_with(&[node], ordinary::samples(), pace, evict).await?;

        let killed = kubectl(node, "get events").await?.matches("will be restarted").count();
        node.kubectl_with(&["delete", "-f", "-"], &manifests).await?;
        await_count(node, 0).await?;
        kubectl(node, "delete events --all").await?;
        Ok(Self { sidecar, ready, rest, rollout, eviction, killed })
    }

    /// Whether more calls failed in any one phase, so that a good eviction cannot pay for a bad rest.
    pub fn is_worse_than(&self, other: &Self) -> bool {
        self.phases().iter().zip(other.phases()).any(|(own, other)| own.failed() > other.failed())
    }

    fn phases(&self) -> [&Tally; 3] {
        [&self.rest, &self.rollout, &self.eviction]
    }
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [p50, p99] = self.rest.latencies([0.5, 0.99]).map(|time| time.as_millis());
        write!(f, "{} | {:.1?} | {p50} ms | {p99} ms |", self.sidecar, self.ready)?;
        for tally in self.phases() {
            write!(f, " {} of {} |", tally.failed(), tally.sent)?;
        }
        write!(f, " {} |", self.killed)
    }
}

async fn at_rest(node: &Node, pace: Pace, calls: u64) -> Result<Tally> {
    let load = Load::start(&[node.config()], ordinary::samples(), pace)?;
    let mut progress = load.progress();
    let sent = tokio::time::timeout(pace.max_time, progress.wait_for(|tally| tally.sent >= calls));
    drop(sent.await.context("the load has stalled")??);
    Ok(load.stop().await)
}

/// The manifests, and what to call their sidecar.
async fn manifests(
    node: &BusyNode,
    install: Install,
    sidecar: Sidecar,
) -> Result<(String, String)> {
    if let Sidecar::None = sidecar {
        return Ok((install.manifests()?, "none".into()));
    }
    let injected = install.injected(node, &node.evenkeel).await?;
    let as_list = ["apply", "--dry-run=client", "--output=json", "-f", "-"];
    let mut list: Value = serde_json::from_str(&node.kubectl_with(&as_list, &injected).await?)?;
    let place = "/spec/template/spec/containers/1/resources/requests/cpu";
    let mut objects = list["items"].as_array_mut().into_iter().flatten();
    let request = objects.find_map(|it| it.pointer_mut(place)).context("there is no sidecar")?;
    let name = if let Sidecar::Requesting(millicores) = sidecar {
        *request = format!("{millicores}m").into();
        format!("{millicores}m")
    } else {
        format!("default, {}", request.as_str().unwrap_or_default())
    };
    Ok((list.to_string(), name))
}
