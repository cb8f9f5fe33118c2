//! One replica that lasts the whole soak, so that a leak has time to show.
//!
//! It follows every change of trust, but is not behind the Service, where it would cover for the
//! pods that come and go. So it gets its calls directly.

use std::fmt;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use evenkeel_e2e::direct::Dialer;
use evenkeel_e2e::on_node::kubectl;
use evenkeel_e2e::stage;
use evenkeel_e2e::stage::{NAME, NAMESPACE, VALIDATING};
use evenkeel_e2e::traffic::widget;
use evenkeel_testkit::lab::Node;
use serde_json::{Value, json};

const POD: &str = "resident";
const CALLS_PER_CONNECTION: u64 = 200;
const PAUSE: Duration = Duration::from_millis(5);
const SAMPLE_EVERY: Duration = Duration::from_secs(10);

/// Fewer samples than this in a quarter of the run say nothing about a trend.
const FEWEST: usize = 5;

pub struct Resident(SocketAddr);

#[derive(Default)]
pub struct Usage {
    calls: u64,
    /// Resident KiB, and open files.
    samples: Vec<[u64; 2]>,
}

impl Resident {
    pub async fn start(node: &mut Node) -> Result<Self> {
        let deployment = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{NAME}");
        let spec = node.get(&deployment).await?["spec"]["template"]["spec"].take();
        let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");
        node.send("POST", &pods, &json!({"metadata": {"name": POD}, "spec": spec})).await?;
        kubectl(node, &format!("wait pod/{POD} --for=condition=Ready --timeout=90s")).await?;
        let pod = node.get(&format!("{pods}/{POD}")).await?;
        let ip = pod["status"]["podIP"].as_str().context("the pod has no address")?;
        Ok(Self(node.expose((ip.parse::<std::net::IpAddr>()?, 9443).into())?))
    }

    /// Calls it until the soak `is_over`, on new connections that check its certificate.
    pub async fn press(&self, node: &Node, is_over: impl Fn() -> bool) -> Result<Usage> {
        let object = widget("v1", "direct", json!({"replicas": 3}));
        let request = json!({"uid": "1", "operation": "CREATE", "object": object});
        let review = json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "request": request,
        });
        let (mut usage, mut due) = (Usage::default(), Instant::now());
        while !is_over() {
            let roots = stage::bundles_in(&node.get(VALIDATING).await?)?.remove(0);
            let mut connection = Dialer::new(self.0, &roots)?.connect().await?;
            for _ in 0..CALLS_PER_CONNECTION {
                let reply =
                    connection.post("/mutate/default.widgets.example.com", review.to_string());
                let reply: Value = serde_json::from_slice(reply.await?.body())?;
                ensure!(reply["response"]["patch"].is_string(), "the resident answered {reply}");
                tokio::time::sleep(PAUSE).await;
            }
            usage.calls += CALLS_PER_CONNECTION;
            if due <= Instant::now() {
                due += SAMPLE_EVERY;
                usage.samples.push(node.usage(NAMESPACE, POD, NAME).await?);
            }
        }
        Ok(usage)
    }
}

impl Usage {
    /// The last quarter against the second, since the first holds the warm-up.
    pub fn check_flat(&self) -> Result<()> {
        let [memory, files] = [0, 1].map(|which| self.quarters(which));
        let flat = memory[3] <= memory[1] + memory[1] / 10 && files[3] <= files[1] + 2;
        ensure!(flat || self.samples.len() < 4 * FEWEST, "memory or open files grew");
        Ok(())
    }

    /// The median in each quarter of the run.
    fn quarters(&self, which: usize) -> [u64; 4] {
        let count = self.samples.len();
        [0, 1, 2, 3].map(|quarter| {
            let samples = &self.samples[count * quarter / 4..count * (quarter + 1) / 4];
            let mut values = Vec::from_iter(samples.iter().map(|sample| sample[which]));
            values.sort_unstable();
            values.get(values.len() / 2).copied().unwrap_or(0)
        })
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let calls = self.calls;
        write!(f, "one replica that lasted the run answered {calls} calls more; ")?;
        match self.samples.len() < 4 * FEWEST {
            true => f.write_str("the run was too short to judge its memory"),
            false => {
                let [memory, files] = [0, 1].map(|which| self.quarters(which));
                write!(f, "by quarter, it had {memory:?} KiB resident and {files:?} open files")
            }
        }
    }
}
