//! A replica in the test's own process, with a backend that denies every call.

use std::sync::Arc;

use anyhow::ensure;
use evenkeel_core::readiness::Conditions;
use evenkeel_core::registration::{Capabilities, TargetId, TargetKind};
use evenkeel_core::review::Denial;
use evenkeel_core::review::admission::Request;
use evenkeel_core::spec::Spec;
use evenkeel_runtime::reply::{Reply, Unhandled};
use evenkeel_runtime::{Backend, Call, Error, Replica, Settings, reply};
use evenkeel_testkit::lab::{Cluster, until};
use futures::future::BoxFuture;
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinHandle;

pub const CONFIGURATIONS: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

/// The name at whose path a [`Refuser`] panics.
pub const PANICKING: &str = "panicking";

/// Denies every call, and says at which path.
struct Refuser;

impl Backend for Refuser {
    fn capabilities(&self) -> Capabilities {
        Capabilities { webhooks: Vec::new(), takes_any_path: true }
    }

    fn conditions(&self) -> watch::Receiver<Conditions> {
        watch::Sender::default().subscribe()
    }

    fn answer(&self, mut call: Call) -> BoxFuture<'_, Result<Reply, Unhandled>> {
        Box::pin(async move {
            assert!(!call.head.uri.path().ends_with(PANICKING), "a fault in a backend");
            let (request, _) = Request::parse::<Value>(&call.take_text()?).unwrap();
            let denial = Denial::forbidden(format!("refused at {}", call.head.uri.path()));
            Ok(reply::review(request.reply(&Err(denial), &Default::default())))
        })
    }
}

/// The API server calls it through each of `services`. Only the first one's configuration is a
/// target.
pub async fn bind(cluster: &Cluster, client: Client, services: &[&str]) -> Replica {
    let names = services.iter().map(|&name| name.into()).collect();
    let targets = [target(services[0])].into();
    let spec = Spec::new("refuser".into(), names, "root".into(), Default::default(), targets);
    let any_port = ([127, 0, 0, 1], 0).into();
    let settings = Settings { listen: any_port, health_listen: any_port, ..Settings::default() };
    let replica = Replica::bind(spec.unwrap(), settings, client).unwrap();
    for name in services {
        register(cluster, name, replica.address().port()).await;
    }
    replica
}

pub fn spawn(replica: Replica) -> JoinHandle<Result<(), Error>> {
    tokio::spawn(replica.run(Arc::new(Refuser), std::future::pending(), None))
}

/// A Service, a configuration and a label that are all called `name`.
async fn register(cluster: &Cluster, name: &str, port: u16) {
    let spec = json!({"type": "ExternalName", "externalName": "localhost"});
    let service = json!({"metadata": {"name": name}, "spec": spec});
    cluster.send("POST", "/api/v1/namespaces/default/services", &service).await.unwrap();
    let service =
        json!({"namespace": "default", "name": name, "port": port, "path": format!("/{name}")});
    let webhook = json!({
        "name": "refuse.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": service},
        "objectSelector": {"matchLabels": {"via": name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
    });
    let configuration = json!({"metadata": {"name": name}, "webhooks": [webhook]});
    cluster.send("POST", CONFIGURATIONS, &configuration).await.unwrap();
}

pub fn target(name: &str) -> TargetId {
    TargetId { kind: TargetKind::Validating, name: name.into() }
}

/// Makes a write that the webhook `name` must judge, and returns what came of it.
pub async fn ask(cluster: &Cluster, name: &str) -> String {
    let object = json!({"metadata": {"name": "sample", "labels": {"via": name}}});
    let configmaps = "/api/v1/namespaces/default/configmaps?dryRun=All";
    format!("{:?}", cluster.send("POST", configmaps, &object).await)
}

pub async fn await_refusal(cluster: &Cluster, name: &str) {
    let refused = || async {
        let answer = ask(cluster, name).await;
        ensure!(answer.contains(&format!("refused at /{name}")), "{answer}");
        Ok(())
    };
    until(&format!("calls get through service {name}"), refused).await.unwrap();
}
