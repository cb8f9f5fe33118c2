//! What a sidecar with many large CRDs costs itself and the API server.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use evenkeel_core::text::parse_duration;
use evenkeel_e2e::application::{Application, Behaviour};
use evenkeel_e2e::stage;
use evenkeel_e2e::stage::{NAME, NAMESPACE, Stage};
use evenkeel_testkit::lab::{Pod, Template};
use serde_json::{Map, Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::server::peak_rss;

/// In each of a CRD's two versions, which makes it 700 KB.
const FIELDS: usize = 1400;

/// How long the first replica may take, since the API server must rewrite every CRD for it.
const FIRST_START: Duration = Duration::from_secs(1200);

#[derive(clap::Args)]
pub struct Footprint {
    /// How many CRDs the sidecar has as targets.
    #[arg(long, default_value_t = 100)]
    crds: usize,
    /// How long to let it settle before a rate is taken, and how long to take it for.
    #[arg(long, default_value = "1m", value_parser = parse_duration)]
    time: Duration,
    /// Start only when the API server has established every CRD, and not while it is still at it.
    #[arg(long)]
    established: bool,
}

impl Footprint {
    pub async fn run(self) -> Result<()> {
        let [program] = crate::build::programs(["evenkeel"])?;
        let stage = Stage::new(&program, stage::manifests(&["--no-guard"])?).await?;
        let application = Application::plain(Behaviour::Sound).await?;
        let mut flags = vec![format!("--service={NAME}"), application.upstream()];
        for index in 0..self.crds {
            stage
                .send(
                    "POST",
                    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
                    &crd(index),
                )
                .await?;
            flags.push(format!("--target={}", target(index)));
        }
        if self.established {
            for name in (0..self.crds).map(target) {
                stage.kubectl(&["wait", "--for=condition=established", &name]).await?;
            }
        }
        println!("{} CRDs of {} KB", self.crds, crd(0).to_string().len() / 1000);
        let grant = format!(
            "kubectl create clusterrole large --verb=get,list,watch,patch \
             --resource=crd,mutatingwebhookconfigurations,validatingwebhookconfigurations && \
             kubectl create clusterrolebinding large --clusterrole=large \
             --serviceaccount={NAMESPACE}:{NAME}"
        );
        stage.paste(&grant).await?;

        let server = stage.config().cluster_url.authority().context("no address")?.to_string();
        let relay = Relay::start(server.parse()?).await?;
        let kubeconfig = std::fs::read_to_string(stage.kubeconfig_of(NAMESPACE, NAME).await?)?;
        let kubeconfig = kubeconfig.replace(&server, &relay.address.to_string());
        let kubeconfig =
            format!("KUBECONFIG={}", stage.write_file("relayed", kubeconfig)?.display());
        let sidecar = Template::new("/usr/bin/env", NAME).args([kubeconfig]).args([&program]);
        let sidecar = sidecar.args(["sidecar"]).args(flags);

        let first = start(&stage, &sidecar, "the first replica, which writes every bundle").await?;
        sleep(self.time).await;
        let second = start(&stage, &sidecar, "a replica in a rollout").await?;
        first.kill();
        let read = self.per_minute(async || Ok(relay.received.load(Relaxed) as f64)).await?;
        println!(
            "at rest: {:.0} KB a minute read, {:.0} MiB at the peak",
            read / 1e3,
            peak_rss(&second)?
        );
        second.kill();

        stage.kubectl(&["delete", "clusterrolebinding", "large"]).await?;
        stage.kubectl(&["delete", "rolebinding", "-n", NAMESPACE, NAME]).await?;
        stage.pods.start(&sidecar, 1).await?;
        let refused = async || stage.metric("authorization_attempts_total", "no-opinion").await;
        println!("without RBAC: {:.0} requests a minute", self.per_minute(refused).await?);
        Ok(())
    }

    async fn per_minute(&self, count: impl AsyncFn() -> Result<f64>) -> Result<f64> {
        sleep(self.time).await;
        let (before, begun) = (count().await?, Instant::now());
        sleep(self.time).await;
        Ok((count().await? - before) * 60.0 / begun.elapsed().as_secs_f64())
    }
}

async fn start(stage: &Stage, sidecar: &Template, what: &str) -> Result<Pod> {
    let (begun, pod) = (Instant::now(), stage.pods.start(sidecar, 1).await?.remove(0));
    while let Err(error) = pod.ready().await {
        if !pod.is_running() || begun.elapsed() > FIRST_START {
            return Err(error);
        }
    }
    println!("{what}: Ready in {:.1?}, {:.0} MiB at the peak", begun.elapsed(), peak_rss(&pod)?);
    Ok(pod)
}

fn target(index: usize) -> String {
    format!("crd/kind{index}s.large.example.com")
}

fn crd(index: usize) -> Value {
    let field = json!({"type": "string", "description": "What the field is for. ".repeat(9)});
    let fields = Map::from_iter((0..FIELDS).map(|at| (format!("field{at}"), field.clone())));
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
    let version =
        |name, storage| json!({"name": name, "served": true, "storage": storage, "schema": schema});
    let service = json!({"namespace": NAMESPACE, "name": NAME, "port": 9443, "path": "/convert"});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}});
    json!({
        "metadata": {"name": format!("kind{index}s.large.example.com")},
        "spec": {
            "group": "large.example.com",
            "scope": "Namespaced",
            "names": {"kind": format!("Kind{index}"), "plural": format!("kind{index}s")},
            "versions": [version("v1", true), version("v2", false)],
            "conversion": {"strategy": "Webhook", "webhook": webhook},
        },
    })
}

/// Counts the bytes that come from the API server, TLS and all.
struct Relay {
    address: SocketAddr,
    received: Arc<AtomicUsize>,
    _task: JoinSet<()>,
}

impl Relay {
    async fn start(server: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, received) = (listener.local_addr()?, Arc::<AtomicUsize>::default());
        let (mut task, counter) = (JoinSet::new(), received.clone());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, server, counter.clone()));
            }
        });
        Ok(Self { address, received, _task: task })
    }
}

async fn relay(
    mut client: TcpStream,
    server: SocketAddr,
    received: Arc<AtomicUsize>,
) -> Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (client.split(), server.split());
    let replies = async {
        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = from_server.read(&mut buffer).await? {
            received.fetch_add(count, Relaxed);
            to_client.write_all(&buffer[..count]).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = replies => ended,
        ended = tokio::io::copy(&mut from_client, &mut to_server) => Ok(ended.map(drop)?),
    }
}
