//! The servers under measure. Each real stack runs against an API server of its own.

use std::path::PathBuf;

use anyhow::Result;
use evenkeel_core::pki::Bundle;
use evenkeel_e2e::issuer::Layout;
use evenkeel_e2e::stage::{NAME, Stage};
use evenkeel_e2e::{peer, stage};
use evenkeel_testkit::lab::{Pod, SecretVolume, StandIn, Template};

use crate::server::{Server, Side};
use crate::workload::FLOOR_REPLY;

/// Every contender, with one replica each.
pub struct Field {
    pub ours: Stack,
    pub on_malloc: Server,
    pub peer: Stack,
    pub floor: Server,
    /// The Go stack's program.
    pub go: PathBuf,
    evenkeel: PathBuf,
    /// With the floor's certificate.
    relay: Template,
    /// Runs what must take none of the API server's calls.
    aside: StandIn,
    _volume: SecretVolume,
}

pub struct Stack {
    pub stage: Stage,
    pub template: Template,
    pub server: Server,
}

impl Field {
    pub async fn start() -> Result<Self> {
        let [ours, on_malloc, floor, relay, evenkeel] = crate::build::programs([
            "bench-ours",
            "bench-ours-malloc",
            "bench-floor",
            "bench-relay",
            "evenkeel",
        ])?;
        let go = peer::build(&ours).await?;
        let install = async || Stage::new(&ours, stage::manifests(&peer::AS_VARIANT)?).await;
        let (our_stage, their_stage) = tokio::try_join!(install(), install())?;
        let (their_template, _volume) = peer::template(&their_stage, &go).await?;

        let service =
            ["create", "service", "clusterip", "aside", "--tcp=9443", "-n", stage::NAMESPACE];
        our_stage.kubectl(&service).await?;
        let aside = StandIn::new(&our_stage, stage::NAMESPACE, "aside").await?;
        let issue = Layout::CertManager.issue()?;
        let pem = our_stage.write_file("floor.pem", issue.served.0 + &issue.served.1)?;
        let floor = Template::new(floor, NAME).args([&pem]).args([FLOOR_REPLY]);
        let floor = aside.start_ready(&floor, 1).await?.remove(0);
        let ours = Stack::start(Side::Ours, our_stage, Template::new(ours, NAME)).await?;
        let on_malloc = aside.start_ready(&Template::new(on_malloc, NAME), 1).await?.remove(0);
        Ok(Self {
            on_malloc: Server::new(Side::OursOnMalloc, on_malloc, &ours.bundle().await?)?,
            ours,
            peer: Stack::start(Side::Peer, their_stage, their_template).await?,
            floor: Server::new(Side::Floor, floor, &Bundle::from_pem(issue.bundle.as_bytes()))?,
            go,
            evenkeel,
            relay: Template::new(relay, NAME).args([pem]),
            aside,
            _volume,
        })
    }

    pub fn servers(&self) -> [&Server; 4] {
        [&self.ours.server, &self.on_malloc, &self.peer.server, &self.floor]
    }

    pub fn stacks(&self) -> [&Stack; 2] {
        [&self.ours, &self.peer]
    }

    /// The floor's fixed reply fails a sidecar's canaries. Beside a peer that passes them, that sidecar
    /// would close each connection after one call.
    pub async fn stop_our_replicas(&self) -> Result<()> {
        for server in [&self.ours.server, &self.on_malloc] {
            server.pod.kill();
            server.pod.gone().await?;
        }
        Ok(())
    }

    /// Leaves each API server with no replica to call.
    pub async fn stop_the_stacks(&self) -> Result<()> {
        self.stop_our_replicas().await?;
        self.peer.server.pod.kill();
        self.peer.server.pod.gone().await
    }

    /// The pod of a sidecar that forwards to `application` over TLS.
    pub fn sidecar_template(&self, application: &Pod) -> Template {
        let upstream = format!("--upstream=https://{}", application.address());
        let targets =
            ["mutating/widget-operator", "validating/widget-operator", "crd/widgets.example.com"];
        Template::new(&self.evenkeel, NAME)
            .args(["sidecar", "--service", NAME, &upstream])
            .args(targets.map(|target| format!("--target={target}")))
    }

    /// Such a sidecar, which takes none of the API server's calls.
    pub async fn sidecar_for(&self, application: &Server) -> Result<Server> {
        let sidecar = self.sidecar_template(&application.pod);
        let pod = self.aside.start_ready(&sidecar, 1).await?.remove(0);
        Server::new(application.side, pod, &self.ours.bundle().await?)
    }

    /// The least that could stand in that sidecar's place.
    pub async fn relay_for(&self, application: &Server) -> Result<Server> {
        let roots = self.ours.stage.write_file("roots.pem", application.roots.to_pem())?;
        let relay = self.relay.clone().args([application.pod.address().to_string()]).args([roots]);
        let pod = self.aside.start_ready(&relay, 1).await?.remove(0);
        Server::new(application.side, pod, &self.floor.roots)
    }
}

impl Stack {
    async fn start(side: Side, stage: Stage, template: Template) -> Result<Self> {
        let pod = stage.serve(&template, 1).await?.remove(0);
        let server = Server::new(side, pod, &stage.bundles().await?[0])?;
        Ok(Self { stage, template, server })
    }

    pub async fn bundle(&self) -> Result<Bundle> {
        Ok(self.stage.bundles().await?.remove(0))
    }
}
