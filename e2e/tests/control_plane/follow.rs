//! The sidecar in front of an application that keeps its own trust.

use std::net::SocketAddr;
use std::sync::Arc;

use evenkeel_cluster::load::Pace;
use evenkeel_e2e::application::{Application, samples};
use evenkeel_e2e::direct::Dialer;
use evenkeel_e2e::issuer::{HOST, Issue, Layout};
use evenkeel_e2e::stage::{NAME, NAMESPACE, SECRET, Stage, TARGETS, VALIDATING};
use evenkeel_e2e::traffic::{await_passing, during_with};
use evenkeel_e2e::{stage, traffic};
use evenkeel_runtime::tls::{unverified_client, unverified_tls12_client};
use evenkeel_testkit::lab::{Template, until};
use rustls::DEFAULT_VERSIONS;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::{assert_lossless, installed};

/// The sidecar may do anything here, so what it leaves alone it leaves by choice.
async fn stage() -> Stage {
    let stage = installed(&["--no-guard"]).await;
    let account = format!("--serviceaccount={NAMESPACE}:{NAME}");
    let grant = ["create", "clusterrolebinding", "all", "--clusterrole=cluster-admin", &account];
    stage.kubectl(&grant).await.unwrap();
    stage
}

fn sidecar(stage: &Stage, application: &Application, secrets: &[&str]) -> Template {
    let flags = secrets.iter().map(|secret| format!("--tls-secret={secret}"));
    stage.sidecar(&[]).args([format!("--upstream=https://{}", application.address)]).args(flags)
}

/// As the application's own tool does. Returns the targets as they then are.
async fn publish(stage: &Stage, issue: &Issue) -> Vec<Value> {
    stage::put_secret(stage, "theirs", &issue.secret).await.unwrap();
    let mut written = Vec::new();
    for target in TARGETS {
        written.push(stage::set_bundles(stage, target, &issue.bundle, "theirs").await.unwrap());
    }
    written
}

async fn takes_tls12(address: SocketAddr) -> bool {
    let shake = async |client| {
        let stream = TcpStream::connect(address).await.unwrap();
        TlsConnector::from(Arc::new(client)).connect(HOST.try_into().unwrap(), stream).await
    };
    shake(unverified_client(None).unwrap()).await.unwrap();
    shake(unverified_tls12_client(None).unwrap()).await.is_ok()
}

#[tokio::test(flavor = "multi_thread")]
async fn each_tools_new_ca_is_followed_before_the_application_has_it_and_nothing_is_written() {
    let stage = stage().await;
    for layout in Layout::ALL {
        let [old, new] = [(); 2].map(|()| layout.issue().unwrap());
        let application = Application::presenting(&old, DEFAULT_VERSIONS).await.unwrap();
        publish(&stage, &old).await;
        let template = sidecar(&stage, &application, &["theirs"]);
        let pod = stage.pods.start_ready(&template, 1).await.unwrap().remove(0);
        await_passing(&stage, &samples()).await.unwrap();
        let written = publish(&stage, &new).await;
        let dialer = Dialer::new(pod.address(), &stage.bundles().await.unwrap()[0]).unwrap();
        // The API server is the judge of a leaf that is flagged as a CA, and rustls is stricter.
        if layout != Layout::Certgen {
            until(&format!("{layout:?} is followed"), || dialer.connect()).await.unwrap();
        }
        await_passing(&stage, &samples()).await.unwrap();
        pod.kill();
        pod.gone().await.unwrap();
        for (target, written) in TARGETS.iter().zip(written) {
            let live = stage.get(target).await.unwrap();
            assert_eq!(live["metadata"]["generation"], written["metadata"]["generation"]);
        }
    }
    assert!(stage.get(SECRET).await.is_err());
    // A starting API server may write an Event of its own about the Service's address.
    let ours = "--field-selector=source=evenkeel";
    let events = stage.kubectl(&["get", "events", "-n", NAMESPACE, ours, "-o", "name"]).await;
    assert_eq!(events.unwrap(), "");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_handshake_picks_among_secrets_and_a_bundle_may_come_after_readiness() {
    let stage = stage().await;
    let [decoy, issue] = [(); 2].map(|()| Layout::CertManager.issue().unwrap());
    let application = Application::presenting(&issue, DEFAULT_VERSIONS).await.unwrap();
    let template = sidecar(&stage, &application, &["a-decoy", "theirs"]);
    let pod = stage.pods.start(&template, 1).await.unwrap().remove(0);
    let checks = pod.shows("/readyz?verbose", "theirs does not exist").await.unwrap();
    assert!(checks.ends_with("not ready\n"), "{checks}");

    stage::put_secret(&stage, "theirs", &issue.secret).await.unwrap();
    stage::put_secret(&stage, "a-decoy", &decoy.secret).await.unwrap();
    pod.ready().await.unwrap();
    publish(&stage, &issue).await;
    await_passing(&stage, &samples()).await.unwrap();

    let mut late = stage.get(VALIDATING).await.unwrap();
    late["metadata"] = serde_json::json!({"name": "registered-late"});
    stage.apply(late).await.unwrap();
    let check = "[+]validatingwebhookconfiguration/registered-late";
    pod.shows("/readyz?verbose", check).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_release_whose_certificate_no_bundle_trusts_stalls() {
    let stage = stage().await;
    let [live, stranger] = [(); 2].map(|()| Layout::CertManager.issue().unwrap());
    publish(&stage, &live).await;
    stage::put_secret(&stage, "other", &stranger.secret).await.unwrap();
    let old = Application::presenting(&live, DEFAULT_VERSIONS).await.unwrap();
    stage.pods.start_ready(&sidecar(&stage, &old, &["theirs"]), 1).await.unwrap();
    await_passing(&stage, &samples()).await.unwrap();
    let new = Application::presenting(&stranger, DEFAULT_VERSIONS).await.unwrap();
    let rollout = async {
        let pod = stage.pods.start(&sidecar(&stage, &new, &["other"]), 1).await?.remove(0);
        for check in ["[+]certificate ok", "[+]calls ok", "[+]settled ok"] {
            pod.shows("/readyz?verbose", check).await?;
        }
        let checks = pod.shows("/readyz?verbose", "does not trust us").await?;
        assert!(checks.ends_with("not ready\n"), "{checks}");
        Ok(())
    };
    assert_lossless(during_with(&[&stage], samples(), Pace::flat_out(4), rollout).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_12_is_refused_where_the_application_or_the_setting_refuses_it() {
    let stage = stage().await;
    let issue = Layout::CertManager.issue().unwrap();
    publish(&stage, &issue).await;
    for (versions, expected) in [(DEFAULT_VERSIONS, true), (&[&rustls::version::TLS13], false)] {
        let application = Application::presenting(&issue, versions).await.unwrap();
        let template = sidecar(&stage, &application, &["theirs"]);
        let pod = stage.pods.start_ready(&template, 1).await.unwrap().remove(0);
        assert_eq!(takes_tls12(pod.address()).await, expected);
        pod.kill();
        pod.gone().await.unwrap();
    }
    let library = stage.variant(&["--no-guard"]).env("EVENKEEL_TLS_MIN_VERSION", "1.3");
    let pod = stage.pods.start_ready(&library, 1).await.unwrap().remove(0);
    assert!(!takes_tls12(pod.address()).await);
    traffic::await_serving(&stage).await.unwrap();
}
