//! A node whose pods share one core, and neighbours that use all of it.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use evenkeel_e2e::{image, ordinary, stage};
use evenkeel_testkit::lab::{Node, Plan};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::{Value, json};

/// What each neighbour requests.
const MILLICORES_EACH: u32 = 100;

pub struct BusyNode {
    node: Node,
    /// The command, as it ships.
    pub evenkeel: PathBuf,
}

impl BusyNode {
    pub async fn start(evenkeel: &Path) -> Result<Self> {
        let plan = Plan {
            pod_core: Some(give_up_a_core()?),
            aggregator_routing: false,
            ..Plan::default()
        };
        let node = Node::start_planned(plan).await?;
        node.load_image(ordinary::IMAGE, &std::env::current_exe()?, &["ordinary"]).await?;
        node.import(&image::archive(evenkeel).await?).await?;
        stage::create_namespace(&node).await?;
        node.apply(neighbours()).await?;
        Ok(Self { node, evenkeel: evenkeel.into() })
    }

    /// Has the neighbours request all of the core but `millicores`.
    pub async fn fill_all_but(&self, millicores: u32) -> Result<()> {
        let replicas = format!("--replicas={}", (1000 - millicores) / MILLICORES_EACH);
        self.kubectl(&["scale", "deployment/neighbour", &replicas]).await?;
        self.kubectl(&["rollout", "status", "deployment/neighbour", "--timeout=150s"])
            .await
            .map(drop)
    }
}

impl Deref for BusyNode {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

/// Keeps the load, and the control plane that starts from this thread, off the core that it returns.
fn give_up_a_core() -> Result<usize> {
    let mut cores = sched_getaffinity(None)?;
    ensure!(cores.count() > 1, "the pods need a core to themselves");
    let last =
        (0..CpuSet::MAX_CPU).rfind(|&core| cores.is_set(core)).context("there is no core")?;
    cores.unset(last);
    sched_setaffinity(None, &cores)?;
    Ok(last)
}

fn neighbours() -> Value {
    let labels = json!({"app": "neighbour"});
    let container = json!({
        "name": "neighbour",
        "image": ordinary::IMAGE,
        "args": ["--busy"],
        "resources": {"requests": {"cpu": format!("{MILLICORES_EACH}m")}},
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "neighbour"},
        "spec": {
            "replicas": 0,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    })
}
