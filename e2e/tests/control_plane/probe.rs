//! `evenkeel probe`.

use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use anyhow::ensure;
use base64::prelude::*;
use evenkeel_e2e::issuer::{HOST, Layout};
use evenkeel_e2e::programs::naive::acceptor;
use evenkeel_e2e::stage::{CRD, VALIDATING};
use evenkeel_e2e::traffic::{widget, widgets};
use evenkeel_testkit::lab::{Cluster, ControlPlane, until};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::monitor::Monitor;
use crate::{PROGRAM, evenkeel, installed, serving};

const LONG_PATH: &str = "/tenants/blue/clusters/7/hooks/validate";

/// A TLS gateway that routes one path to a backend, and knows no other.
pub struct Gateway {
    pub url: String,
    pub ca: String,
    /// What that path answers. A gateway says 502 while its backend is dead.
    pub status: Arc<AtomicU16>,
    pub paths: Arc<Mutex<Vec<String>>>,
    address: std::net::SocketAddr,
}

impl Gateway {
    pub async fn start() -> Self {
        let own =
            rcgen::generate_simple_self_signed(["127.0.0.1".into(), "hook.test".into()]).unwrap();
        let tls = acceptor((own.cert.pem() + &own.signing_key.serialize_pem()).as_bytes()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, status, paths) = (
            listener.local_addr().unwrap(),
            Arc::new(AtomicU16::new(405)),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let gateway = Self {
            url: format!("https://{address}{LONG_PATH}"),
            ca: own.cert.pem(),
            status: status.clone(),
            paths: paths.clone(),
            address,
        };
        let route = service_fn(move |request: http::Request<hyper::body::Incoming>| {
            paths.lock().unwrap().push(request.uri().path().to_owned());
            let status = if request.uri().path() == LONG_PATH { status.load(SeqCst) } else { 404 };
            std::future::ready(
                http::Response::builder()
                    .status(status)
                    .header("location", "/elsewhere")
                    .body(String::new()),
            )
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (handshake, route) = (tls.accept(stream), route.clone());
                tokio::spawn(async move {
                    anyhow::Ok(
                        http1::Builder::new()
                            .serve_connection(TokioIo::new(handshake.await?), route)
                            .await?,
                    )
                });
            }
        });
        gateway
    }

    pub async fn register(&self, cluster: &Cluster, name: &str) {
        cluster
            .apply(configuration(
                name,
                json!({"url": self.url, "caBundle": BASE64_STANDARD.encode(&self.ca)}),
                // It answers no review, and there is no made-up object of this kind.
                "podtemplates",
            ))
            .await
            .unwrap();
    }
}

/// A fail-closed validating webhook on the creation of a core resource.
pub fn configuration(name: &str, client_config: Value, resource: &str) -> Value {
    let entry = json!({
        "name": format!("{name}.example.com"),
        "clientConfig": client_config,
        "rules": [{
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE"],
            "resources": [resource],
        }],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [entry],
    })
}

/// Probes a URL with no cluster, and returns the one result.
async fn probe_url(url: &str, ca: Option<&str>, env: &[(&str, &str)], flags: &[&str]) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, ca.unwrap_or_default()).unwrap();
    let mut command = tokio::process::Command::new(PROGRAM);
    command
        .args(["evenkeel", "probe", "-o", "json", "--url", url])
        .args(flags)
        .env_clear()
        .envs(env.iter().copied());
    let output = command
        .args(ca.map(|_| format!("--ca-file={}", file.path().display())))
        .output()
        .await
        .unwrap();
    let result = serde_json::from_slice::<Value>(&output.stdout).unwrap()["results"][0].take();
    assert_eq!(output.status.code(), Some((result["ok"] == false).into()), "{result}");
    result
}

#[tokio::test]
async fn f5_a_url_behind_a_gateway_is_probed_whole_and_followed_as_its_backend_dies_and_returns() {
    let (plane, gateway) = (ControlPlane::start().await.unwrap(), Gateway::start().await);
    gateway.register(&plane, "remote").await;
    let monitor = Monitor::start(&plane, plane.kubeconfig()).await;
    let up = r#"evenkeel_webhook_up{target="validatingwebhookconfiguration/remote",webhook="remote.example.com",type="validating"}"#;
    monitor.shows(&format!("{up} 1")).await;

    gateway.status.store(502, SeqCst);
    let (code, probed) = evenkeel(&plane, &["probe"]).await;
    assert_eq!((code, &probed["results"][0]["failedLayer"]), (1, &json!("http")), "{probed}");
    assert!(monitor.shows(&format!("{up} 0")).await.contains("layer=\"http\"} 1"));
    assert!(gateway.paths.lock().unwrap().iter().all(|path| path == LONG_PATH));

    // The control: a check that guesses /ready gets the same answer whether or not the backend
    // lives.
    let guess = gateway.url.replace(LONG_PATH, "/ready");
    let while_dead = probe_url(&guess, Some(&gateway.ca), &[], &[]).await["note"].take();
    let revive = async {
        monitor.event("WebhookDown").await;
        gateway.status.store(405, SeqCst);
    };
    let ((code, _), ()) =
        tokio::join!(evenkeel(&plane, &["probe", "validating/remote", "--wait", "60s"]), revive);
    assert_eq!(code, 0);
    assert_eq!(probe_url(&guess, Some(&gateway.ca), &[], &[]).await["note"], while_dead);
    assert!(while_dead.as_str().unwrap().contains("404"));
    monitor.shows(&format!("{up} 1")).await;
    monitor.event("WebhookUp").await;
}

#[tokio::test]
async fn a_url_fails_at_the_layer_that_is_broken_with_the_evidence() {
    let gateway = Gateway::start().await;
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (ca, other_ca) = (Some(gateway.ca.as_str()), Layout::Olm.issue().unwrap().bundle);
    for (url, ca, flags, layer, says) in [
        (gateway.url.replace("https", "http"), ca, "", "config", "https://"),
        (gateway.url.replace("//", "//user:secret@"), ca, "", "config", "no user or password"),
        (format!("https://{}", closed.local_addr().unwrap()), ca, "", "tcp", "refused"),
        (
            format!("https://{}", silent.local_addr().unwrap()),
            ca,
            "--timeout=200ms",
            "tls",
            "timed out",
        ),
        (gateway.url.clone(), Some(&other_ca), "", "tls", "is not among the roots [CN=CA]"),
        (gateway.url.clone(), None, "", "tls", "the system's roots apply"),
        (
            gateway.url.replace("127.0.0.1", "localhost"),
            ca,
            "",
            "tls",
            "for [127.0.0.1, hook.test], not for localhost",
        ),
        (gateway.url.clone(), ca, "--review", "review", "a review got 405"),
    ] {
        let result = probe_url(&url, ca, &[], &Vec::from_iter(flags.split_whitespace())).await;
        assert!(
            result["failedLayer"] == layer && result["cause"].as_str().unwrap().contains(says),
            "{result}"
        );
        assert!(!result.to_string().contains("secret"));
    }
    gateway.status.store(302, SeqCst);
    assert!(
        probe_url(&gateway.url, ca, &[], &[]).await["note"]
            .as_str()
            .unwrap()
            .contains("not followed")
    );
    assert!(gateway.paths.lock().unwrap().iter().all(|path| path == LONG_PATH));
}

#[tokio::test]
async fn the_proxy_variables_and_the_systems_roots_are_honoured() {
    let (gateway, proxy) =
        (Gateway::start().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let roots = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&roots, &gateway.ca).unwrap();
    let proxy_url = format!("http://name:word@{}", proxy.local_addr().unwrap());
    let tunnel = tokio::spawn(async move {
        let (mut client, mut head) =
            (BufReader::new(proxy.accept().await.unwrap().0), String::new());
        while client.read_line(&mut head).await.unwrap() > 2 {}
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        _ = tokio::io::copy_bidirectional(
            &mut client,
            &mut TcpStream::connect(gateway.address).await.unwrap(),
        )
        .await;
        head
    });
    let env =
        [("HTTPS_PROXY", proxy_url.as_str()), ("SSL_CERT_FILE", roots.path().to_str().unwrap())];
    let result = probe_url(&format!("https://hook.test{LONG_PATH}"), None, &env, &[]).await;
    assert!(result["ok"] == true && result["route"] == "proxy", "{result}");
    let head = tunnel.await.unwrap();
    assert!(
        head.starts_with("CONNECT hook.test:443 ")
            && head.contains(&BASE64_STANDARD.encode("name:word")),
        "{head}"
    );
}

#[tokio::test]
async fn one_bad_replica_shows_and_each_result_names_its_route() {
    let stage = serving().await;
    stage
        .send("POST", &widgets("v1"), &widget("v1", "stored", json!({"replicas": 1})))
        .await
        .unwrap();
    let sample = stage
        .write_file("sample.json", widget("v1alpha1", "stored", json!({"size": 1})).to_string())
        .unwrap();
    let (code, healthy) =
        evenkeel(&stage, &["probe", "--review", "--sample", sample.to_str().unwrap()]).await;
    let results = healthy["results"].as_array().unwrap();
    let on = |route: &str| {
        results.iter().filter(|result| result["route"] == route && result["ok"] == true).count()
    };
    assert_eq!((code, on("direct"), on("api-server")), (0, 8, 4), "{healthy:#}");

    let (chain, key) = Layout::Olm.issue().unwrap().served;
    let odd_one = stage
        .naive()
        .args(["--serve".as_ref(), stage.write_file("odd.pem", chain + &key).unwrap().as_os_str()]);
    let odd_one = stage.pods.start_ready(&odd_one, 1).await.unwrap().remove(0);
    let (code, probed) = evenkeel(
        &stage,
        &["probe", "validatingwebhookconfiguration.admissionregistration.k8s.io/widget-operator"],
    )
    .await;
    let failed: Vec<_> = probed["results"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|result| result["ok"] == false)
        .collect();
    assert_eq!(
        (code, failed.len(), &failed[0]["endpoint"]),
        (1, 1, &json!(format!("pod/{}", odd_one.name())))
    );

    let unmatched = stage
        .write_file("unmatched.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}")
        .unwrap();
    for (args, says) in [
        (vec!["probe", "crd/typo"], "called typo"),
        (vec!["probe", "--sample", unmatched.to_str().unwrap()], "matches no webhook"),
    ] {
        let (code, said) = evenkeel(&stage, &args).await;
        assert!(code == 2 && said.as_str().unwrap().contains(says), "{said}");
    }
}

#[tokio::test]
async fn a_route_that_is_broken_only_for_the_api_server_shows_there() {
    let stage = installed(&[]).await;
    stage.serve(&stage.example().env("EVENKEEL_CONNECTION_AGE", "0s"), 1).await.unwrap();
    stage
        .send("POST", &widgets("v1"), &widget("v1", "stored", json!({"replicas": 1})))
        .await
        .unwrap();
    // The pods still answer on their own port, but nothing forwards the Service's new one.
    let move_port = |path: &str| json!([{"op": "replace", "path": path, "value": 9444}]);
    stage
        .send(
            "PATCH",
            "/api/v1/namespaces/widgets/services/widget-operator",
            &move_port("/spec/ports/0/port"),
        )
        .await
        .unwrap();
    stage
        .send("PATCH", CRD, &move_port("/spec/conversion/webhook/clientConfig/service/port"))
        .await
        .unwrap();
    stage
        .send("PATCH", VALIDATING, &move_port("/webhooks/0/clientConfig/service/port"))
        .await
        .unwrap();
    stage.kubectl(&["delete", "mutatingwebhookconfiguration", "widget-operator"]).await.unwrap();
    let sample = stage
        .write_file("sample.json", widget("v1", "new", json!({"replicas": 1})).to_string())
        .unwrap();
    let told_apart = || async {
        let (_, probed) = evenkeel(&stage, &["probe", "--sample", sample.to_str().unwrap()]).await;
        let layers: Value = probed["results"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|r| json!([r["route"], r["failedLayer"]]))
            .collect();
        ensure!(
            layers
                == json!([
                    ["direct", null],
                    ["api-server", "tcp"],
                    ["direct", null],
                    ["api-server", "tcp"]
                ]),
            "{probed:#}"
        );
        ensure!(probed.to_string().contains(HOST));
        Ok(())
    };
    until("the routes differ", told_apart).await.unwrap();
}
