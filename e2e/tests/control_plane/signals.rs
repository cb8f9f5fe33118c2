//! What a replica says of itself is true: its metrics, its liveness, and that it is overloaded.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use evenkeel_e2e::stage::CRD;
use evenkeel_runtime::Error;
use evenkeel_testkit::lab::{ControlPlane, PATIENCE, until};
use http::Request;
use kube::client::Body;
use kube::{Client, Config};
use serde_json::json;
use tokio::task::{JoinHandle, JoinSet};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::installed;
use crate::refuser::{PANICKING, ask, await_refusal, bind, spawn, target};

async fn get(health: SocketAddr, path: &str) -> Result<String> {
    let client = Client::try_from(Config::new(format!("http://{health}").parse()?))?;
    Ok(client.request_text(Request::get(path).body(Vec::new())?).await?)
}

async fn assert_stops(running: JoinHandle<Result<(), Error>>, health: SocketAddr, cause: &str) {
    let ended = tokio::time::timeout(PATIENCE, running).await.expect("it still runs");
    let error = ended.unwrap().unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
    get(health, "/livez").await.unwrap_err();
}

#[tokio::test]
async fn the_check_of_a_target_that_is_dropped_leaves_the_metrics() {
    let cluster = ControlPlane::start().await.unwrap();
    let replica = bind(&cluster, cluster.client(), &["kept"]).await;
    let (targets, health) = (replica.targets().clone(), replica.health_address());
    spawn(replica);
    let shows = async |series: &str, is_expected: bool| {
        let metrics = get(health, "/metrics").await?;
        ensure!(metrics.contains(series) == is_expected, "{metrics}");
        Ok(())
    };

    targets.send_replace([target("kept"), target("absent")].into());
    until("the check fails", || shows("/absent\"} 0", true)).await.unwrap();
    targets.send_replace([target("kept")].into());
    until("the check is gone", || shows("/absent", false)).await.unwrap();
}

#[tokio::test]
async fn a_conversion_that_no_handler_takes_is_counted() {
    let stage = installed(&[]).await;
    let pod = stage.serve(&stage.example(), 1).await.unwrap().remove(0);
    let mut spec = stage.get(CRD).await.unwrap()["spec"].take();
    spec["names"] = json!({"kind": "Gadget", "plural": "gadgets"});
    let crd = json!({"metadata": {"name": "gadgets.example.com"}, "spec": spec});
    stage
        .send("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &crd)
        .await
        .unwrap();
    stage
        .kubectl(&["wait", "--for=condition=established", "crd/gadgets.example.com"])
        .await
        .unwrap();

    let gadget = json!({
        "apiVersion": "example.com/v1alpha1",
        "kind": "Gadget",
        "metadata": {"name": "sample"},
        "spec": {"size": 1},
    });
    let gadgets = "/apis/example.com/v1alpha1/namespaces/default/gadgets";
    let refusal = stage.send("POST", gadgets, &gadget).await.unwrap_err();
    assert!(format!("{refusal:#}").contains("conversion webhook"), "{refusal:#}");
    pod.shows("/metrics", r#"webhook="",type="conversion",outcome="retried"}"#).await.unwrap();
}

#[tokio::test]
async fn a_replica_whose_watch_dies_fails_its_liveness_probe() {
    let cluster = ControlPlane::start().await.unwrap();
    let client = cluster.client();
    let faulty = tower::service_fn(move |request: Request<Body>| {
        let client = client.clone();
        async move {
            let query = request.uri().query().unwrap_or_default();
            assert!(!query.contains("doomed"), "a fault in a watch");
            client.send(request).await
        }
    });
    let replica = bind(&cluster, Client::new(faulty, "default"), &["sound"]).await;
    let (targets, health) = (replica.targets().clone(), replica.health_address());
    let running = spawn(replica);
    await_refusal(&cluster, "sound").await;
    get(health, "/livez").await.unwrap();

    targets.send_replace([target("sound"), target("doomed")].into());
    assert_stops(running, health, "a fault in a watch").await;
}

/// The only code of the user's that runs in the listener's task is the logger.
struct FaultyLogger;

impl<S: Subscriber> Layer<S> for FaultyLogger {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let is_the_listeners = event.metadata().target().ends_with("::listener");
        assert!(!is_the_listeners || *event.metadata().level() != Level::ERROR, "a fault in a log");
    }
}

#[tokio::test]
async fn a_replica_whose_listener_dies_fails_its_liveness_probe() {
    let _logger =
        tracing::subscriber::set_default(tracing_subscriber::registry().with(FaultyLogger));
    let cluster = ControlPlane::start().await.unwrap();
    let replica = bind(&cluster, cluster.client(), &[PANICKING]).await;
    let health = replica.health_address();
    let running = spawn(replica);
    until("it is Ready", || get(health, "/readyz")).await.unwrap();

    let dropped = || async {
        let answer = ask(&cluster, PANICKING).await;
        ensure!(running.is_finished(), "{answer}");
        Ok(())
    };
    until("a call has ended the replica", dropped).await.unwrap();
    assert_stops(running, health, "a fault in a log").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_busy_controller_beside_an_idle_webhook_causes_no_retry_reply() {
    let cluster = ControlPlane::start().await.unwrap();
    let replica = bind(&cluster, cluster.client(), &["idle"]).await;
    let health = replica.health_address();
    spawn(replica);
    await_refusal(&cluster, "idle").await;

    // More tasks than a thread's own queue holds, so that the shared one is never empty.
    let mut controller = JoinSet::new();
    for _ in 0..1000 {
        controller.spawn(async {
            loop {
                std::thread::sleep(Duration::from_micros(100));
                tokio::task::yield_now().await;
            }
        });
    }
    for _ in 0..20 {
        let answer = ask(&cluster, "idle").await;
        assert!(answer.contains("refused at /idle"), "{answer}");
    }
    drop(controller);
    // The API server tries again after a 503, so only the replica's own count shows one.
    let metrics = get(health, "/metrics").await.unwrap();
    assert!(!metrics.contains(r#"code="503""#), "{metrics}");
}
