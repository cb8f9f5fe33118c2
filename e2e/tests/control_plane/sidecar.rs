//! The sidecar in front of an application whose every move the test decides.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use bytes::Bytes;
use evenkeel_e2e::direct::Dialer;
use evenkeel_e2e::stage;
use evenkeel_e2e::stage::{Stage, VALIDATING};
use evenkeel_testkit::lab::{ControlPlane, Pod, Template};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;

use crate::{PROGRAM, installed};

const VALIDATE: &str = "/validate/validate.widgets.example.com?timeout=1s";
const MUTATE: &str = "/mutate/default.widgets.example.com?timeout=1s";

/// Echoes each call, unless its body says otherwise. Its port stays taken while it is down.
struct Application {
    port: TcpSocket,
    calls: Arc<Mutex<Vec<Bytes>>>,
    serving: JoinSet<()>,
}

impl Application {
    fn down() -> Self {
        let port = bind(([127, 0, 0, 1], 0).into());
        Self { port, calls: Arc::default(), serving: JoinSet::new() }
    }

    fn start(&mut self) {
        let listener = bind(self.port.local_addr().unwrap()).listen(64).unwrap();
        let calls = self.calls.clone();
        self.serving.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let calls = calls.clone();
                let service = service_fn(move |request| echo(request, calls.clone()));
                let mut http = http1::Builder::new();
                connections
                    .spawn(http.keep_alive(false).serve_connection(TokioIo::new(stream), service));
            }
        });
    }
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

async fn echo(
    request: http::Request<Incoming>,
    calls: Arc<Mutex<Vec<Bytes>>>,
) -> Result<http::Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    calls.lock().unwrap().push(body.clone());
    let status = match &body[..] {
        b"die" => bail!("the connection is dropped"),
        b"hang" => std::future::pending().await,
        b"unknown" => 404,
        _ => 202,
    };
    let seen = format!("{} {} {:?}", head.method, head.uri, head.headers["host"]);
    Ok(http::Response::builder().status(status).header("x-seen", seen).body(body.into())?)
}

/// An install, an application that is up, and a folder for its sidecar.
async fn with_an_application() -> (Stage, Application, tempfile::TempDir) {
    let (stage, mut application) = (installed(&["--no-guard"]).await, Application::down());
    application.start();
    (stage, application, tempfile::tempdir().unwrap())
}

fn sidecar(stage: &Stage, application: &Application) -> Template {
    let upstream = format!("--upstream=http://{}", application.port.local_addr().unwrap());
    stage.sidecar(&["mutating/widget-operator", "validating/widget-operator"]).args([upstream])
}

async fn post(stage: &Stage, pod: &Pod, path: &str, body: &[u8]) -> http::Response<Bytes> {
    let dialer = Dialer::new(pod.address(), &stage.bundles().await.unwrap()[0]).unwrap();
    dialer.connect().await.unwrap().post(path, body.to_vec()).await.unwrap()
}

/// Sends the request of a container's `preStop` hook.
async fn ask_for_hold(pod: &Pod, query: &str) -> TcpStream {
    let mut stream = TcpStream::connect((pod.address().ip(), 8081)).await.unwrap();
    let request = format!("GET /evenkeel/hold{query} HTTP/1.0\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

/// Runs the sidecar's hook and then the application's, after which a call must still get through.
async fn assert_serves_after_the_hooks(stage: &Stage, pod: &Pod, control_dir: &str) {
    let mut hook = stage.command(PROGRAM);
    let asked = hook.args(["evenkeel", "sidecar-drain", control_dir]).status();
    assert!(asked.await.unwrap().success());
    ask_for_hold(pod, "").await.read_to_string(&mut String::new()).await.unwrap();
    assert_eq!(post(stage, pod, MUTATE, b"late").await.status(), 202);
}

fn is_retry(reply: &http::Response<Bytes>) -> bool {
    reply.status() == 503 && reply.headers()["retry-after"] == "0"
}

#[tokio::test]
async fn calls_pass_unchanged_and_are_retried_only_where_that_is_safe() {
    let stage = installed(&["--no-guard"]).await;
    let patch = json!([{"op": "add", "path": "/webhooks/0/sideEffects", "value": "NoneOnDryRun"}]);
    stage.send("PATCH", VALIDATING, &patch).await.unwrap();
    let mut application = Application::down();
    let pod = stage.pods.start(&sidecar(&stage, &application), 1).await.unwrap().remove(0);
    let checks = pod.shows("/readyz?verbose", "[+]mutatingwebhookconfiguration").await.unwrap();
    assert!(checks.contains("[-]application") && checks.ends_with("not ready\n"), "{checks}");
    assert!(is_retry(&post(&stage, &pod, VALIDATE, b"undelivered").await));

    application.start();
    pod.ready().await.unwrap();
    let body = Vec::from_iter((0..=255).cycle().take(3 << 20));
    for path in ["/A_b//%2F..?x=%20&x", "/readyz", "/livez", "/metrics", "/evenkeel/hold", MUTATE] {
        let reply = post(&stage, &pod, path, &body).await;
        let seen = format!("POST {path} \"widget-operator.widgets.svc\"");
        assert_eq!(
            (reply.status().as_u16(), &reply.headers()["x-seen"]),
            (202, &seen.parse().unwrap())
        );
        assert!(reply.body() == &body && !reply.headers().contains_key("connection"));
    }
    assert!(is_retry(&post(&stage, &pod, MUTATE, b"die").await));
    assert!(is_retry(&post(&stage, &pod, MUTATE, b"unknown").await));
    for (path, body, status) in [
        (VALIDATE, "die", 502),
        (VALIDATE, "unknown", 404),
        ("/unregistered?timeout=1s", "die", 502),
        ("/unregistered?timeout=1s", "unknown", 404),
        (MUTATE, "hang", 504),
    ] {
        let reply = post(&stage, &pod, path, body.as_bytes()).await;
        assert_eq!((reply.status().as_u16(), reply.headers().get("retry-after")), (status, None));
    }
    let deliveries = application.calls.lock().unwrap().iter().filter(|body| *body == "die").count();
    assert_eq!(deliveries, 3, "the sidecar itself repeats nothing");
    let log = pod.log();
    let of_mutations = |line: &&str| line.contains("no verdict") && line.contains("path=/mutate/");
    let first = log.lines().find(of_mutations).unwrap();
    assert!(first.contains("status=202") && first.contains("is no review"), "{log}");

    application.serving.shutdown().await;
    pod.shows("/readyz", "not ready").await.unwrap();
    application.start();
    pod.shows("/readyz?verbose", "[+]application ok").await.unwrap();
}

#[tokio::test]
async fn only_the_hook_starts_a_drain_and_the_certificate_outlasts_a_restart() {
    let (stage, application, folder) = with_an_application().await;
    let place = folder.path().to_str().unwrap();
    let flags = ["--cert-dir", place, "--alias=key.pem=tls.key", "--control-dir", place];
    let template = sidecar(&stage, &application).args(flags);
    let read = || {
        ["tls.crt", "tls.key", "key.pem"].map(|f| std::fs::read(Path::new(place).join(f)).unwrap())
    };

    let first = stage.pods.start_ready(&template, 1).await.unwrap().remove(0);
    let files = read();
    assert_eq!(files[1], files[2]);
    first.kill();
    first.gone().await.unwrap();
    let pod = stage.pods.start_ready(&template, 1).await.unwrap().remove(0);
    stage.rotate(&["--revoke"]).await.unwrap();
    assert_eq!(read(), files);

    // With no drain, a hold ends by itself and changes nothing.
    let hold = || async {
        let mut stream = TcpStream::connect((pod.address().ip(), 8081)).await?;
        stream.write_all(b"GET /evenkeel/hold HTTP/1.0\r\n\r\n").await?;
        stream.read_to_string(&mut String::new()).await
    };
    hold().await.unwrap();
    assert!(pod.get("/metrics").await.unwrap().contains("evenkeel_draining 0"));

    let mut hook = stage.command(folder.path().join("evenkeel"));
    let (held, hook) =
        tokio::join!(hold(), hook.args(["evenkeel", "sidecar-drain", place]).status());
    assert!(held.is_ok() && hook.unwrap().success());
    assert!(pod.log().contains("time is up"), "the hold ended before the drain:\n{}", pod.log());
    assert!(pod.is_running(), "it left before the kubelet's signal");
    pod.terminate();
    pod.gone().await.unwrap();
}

#[tokio::test]
async fn a_new_pod_waits_out_its_delay_and_a_restarted_sidecar_does_not() {
    let (stage, application, folder) = with_an_application().await;
    let place = folder.path().to_str().unwrap();
    let after = |seconds| {
        sidecar(&stage, &application).args(["--control-dir", place, "--ready-after", seconds])
    };

    let probe = async |pod: &Pod| {
        let dialer = Dialer::new(pod.address(), &stage.bundles().await.unwrap()[0]).unwrap();
        let (mut stream, mut reply) = (dialer.stream().await.unwrap(), String::new());
        stream.write_all(b"GET /evenkeel/readyz HTTP/1.0\r\n\r\n").await.unwrap();
        stream.read_to_string(&mut reply).await.unwrap();
        reply
    };

    for expected in ["has yet to begin\n", "ok\n"] {
        let pod = stage.pods.start_ready(&after("3600"), 1).await.unwrap().remove(0);
        assert!(probe(&pod).await.ends_with(expected), "{expected}");
        pod.kill();
        pod.gone().await.unwrap();
    }

    // A probe that comes near the end of the delay is answered at that end, and passes.
    std::fs::remove_dir_all(place).unwrap();
    let begun = Instant::now();
    let pod = stage.pods.start_ready(&after("4"), 1).await.unwrap().remove(0);
    assert!(probe(&pod).await.ends_with("ok\n") && begun.elapsed() >= Duration::from_secs(3));
}

#[tokio::test]
async fn the_copy_for_a_hook_also_takes_the_command_line_that_e2dcc86_injected() {
    let stage = installed(&["--no-guard"]).await;
    let mut application = Application::down();
    application.start();
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().to_str().unwrap();
    let template = sidecar(&stage, &application).args(["--hook-dir", place]);
    let _pod = stage.pods.start_ready(&template, 1).await.unwrap();

    // With no sidecar at this port, the hook has no drain to wait for.
    let closed = Application::down();
    let port = format!("--port={}", closed.port.local_addr().unwrap().port());
    let program = format!("{place}/evenkeel");
    for (name, flags) in [("evenkeel", &[][..]), ("loader", &["--library-path", place, &program])] {
        let mut hook = stage.command(folder.path().join(name));
        hook.arg("evenkeel").args(flags).args(["sidecar-hold", &port, "--", "echo", "its own"]);
        assert_eq!(hook.output().await.unwrap().stdout, b"its own\n", "{name}");
    }
}

#[tokio::test]
async fn with_no_successor_calls_are_passed_on_for_as_long_as_the_application_may_drain() {
    let (stage, application, folder) = with_an_application().await;
    let place = folder.path().to_str().unwrap();
    let template =
        sidecar(&stage, &application).args(["--control-dir", place, "--application-grace=10"]);
    let pod = stage.pods.start_ready(&template, 1).await.unwrap().remove(0);

    assert_serves_after_the_hooks(&stage, &pod, place).await;
    // No signal comes from an application that stays for as long as calls do.
    let is_closed = || async {
        anyhow::ensure!(TcpStream::connect(pod.address()).await.is_err(), "it still takes calls");
        Ok(())
    };
    evenkeel_testkit::lab::until("the sidecar stops", is_closed).await.unwrap();
}

#[tokio::test]
async fn a_hook_that_waits_ends_when_the_application_has_stopped_and_nothing_is_held() {
    let (stage, mut application, folder) = with_an_application().await;
    let place = folder.path().to_str().unwrap();
    let template = sidecar(&stage, &application).args(["--control-dir", place]);
    let pod = stage.pods.start_ready(&template, 1).await.unwrap().remove(0);

    let mut hook = stage.command(PROGRAM);
    let mut hook = hook.args(["evenkeel", "sidecar-drain", place, "--wait"]).spawn().unwrap();
    ask_for_hold(&pod, "").await.read_to_string(&mut String::new()).await.unwrap();
    assert_eq!(post(&stage, &pod, MUTATE, b"late").await.status(), 202);
    assert!(hook.try_wait().unwrap().is_none(), "it ended while the application served");

    // Another container sleeps for longer than the application takes to stop.
    let (begun, _sleeper) = (Instant::now(), ask_for_hold(&pod, "?at-least=3").await);
    assert_eq!(post(&stage, &pod, MUTATE, b"last").await.status(), 202);
    application.serving.shutdown().await;
    assert!(hook.wait().await.unwrap().success());
    assert!(begun.elapsed() >= Duration::from_secs(3), "it cut that sleep short");

    // After the kubelet's signal, a call in hand does not wait for the application to come back.
    let dialer = Dialer::new(pod.address(), &stage.bundles().await.unwrap()[0]).unwrap();
    let (mut call, mut reply) = (dialer.stream().await.unwrap(), String::new());
    call.write_all(b"POST /a HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{").await.unwrap();
    pod.terminate();
    let is_leaving = || async {
        anyhow::ensure!(pod.log().contains("leaving: "), "it serves on");
        Ok(())
    };
    evenkeel_testkit::lab::until("the sidecar leaves", is_leaving).await.unwrap();
    call.write_all(b"}").await.unwrap();
    call.read_to_string(&mut reply).await.unwrap();
    assert!(reply.contains("the application has stopped"), "{reply}");
    pod.gone().await.unwrap();
}

/// Whether the application is let go before the drain has ended.
async fn is_released_early(flags: &[&str], is_deleted_by_force: bool) -> bool {
    let (stage, application, folder) = with_an_application().await;
    let place = folder.path().to_str().unwrap();
    let template = sidecar(&stage, &application).args(["--control-dir", place]).args(flags);
    let template = template.env("RUST_LOG", "info,evenkeel_runtime::lifecycle=debug");
    let pod = stage.pods.start_ready(&template, 1).await.unwrap().remove(0);
    let has_looked = || async {
        anyhow::ensure!(pod.log().contains("is_listed=true"), "it has not seen itself");
        Ok(())
    };
    evenkeel_testkit::lab::until("it has looked", has_looked).await.unwrap();
    if is_deleted_by_force {
        stage
            .kubectl(&["delete", "endpointslices", "--all", "-n", stage::NAMESPACE])
            .await
            .unwrap();
    }

    assert_serves_after_the_hooks(&stage, &pod, place).await;
    !pod.log().contains("time is up")
}

#[tokio::test]
async fn only_a_leader_whose_pod_is_deleted_by_force_is_let_go_at_once() {
    let released = tokio::join!(
        is_released_early(&["--may-lead"], true),
        is_released_early(&["--may-lead"], false),
        is_released_early(&[], true),
    );
    assert_eq!(released, (true, false, false));
}

#[tokio::test(flavor = "multi_thread")]
async fn stalled_connections_stay_within_the_memory_limit_and_calls_get_through() {
    const LIMIT_KIB: u64 = 256 << 10;
    let (stage, mut application) = (installed(&["--no-guard"]).await, Application::down());
    application.start();
    let template = sidecar(&stage, &application)
        .env("EVENKEEL_MEMORY_LIMIT", (LIMIT_KIB << 10).to_string())
        .env("EVENKEEL_BODY_LIMIT", (8 << 20).to_string());
    let pod = stage.pods.start_ready(&template, 1).await.unwrap().remove(0);
    let dialer = Dialer::new(pod.address(), &stage.bundles().await.unwrap()[0]).unwrap();
    // Each stops just short of what counts against the budget for bodies, which is the worst case.
    let padding = "x".repeat(30 << 10);
    let head = format!("POST /a HTTP/1.1\r\nx: {padding}");
    let small = format!("{head}\r\ncontent-length: 99999\r\n\r\n{padding}");
    let large = format!("{head}\r\ncontent-length: 8000000\r\n\r\n{}", "x".repeat(7 << 20));
    let (mut on_webhook_port, mut on_health_port) = (Vec::new(), Vec::new());
    for index in 0..2600 {
        let mut stream = dialer.stream().await.unwrap();
        if index < 2590 {
            stream.write_all(small.as_bytes()).await.unwrap();
        } else {
            // Past the budget, the sidecar does not wait for the rest.
            _ = stream.write_all(large.as_bytes()).await;
        }
        on_webhook_port.push(stream);
        let mut stream = TcpStream::connect((pod.address().ip(), 8081)).await.unwrap();
        stream.write_all(head.as_bytes()).await.unwrap();
        on_health_port.push(stream);
    }
    assert_eq!(post(&stage, &pod, "/a?timeout=10s", b"a call").await.status(), 202);
    let status = std::fs::read_to_string(format!("/proc/{}/status", pod.pid())).unwrap();
    let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    let peak: u64 = peak.parse().unwrap();
    println!("peak memory: {} MiB", peak >> 10);
    assert!(peak < LIMIT_KIB);
}

#[tokio::test]
async fn the_step_that_inject_gives_keeps_a_live_bundle_that_the_original_set() {
    let original = include_str!("../../../crates/evenkeel-cli/tests/cli/kubebuilder.yaml");
    let with_bundle =
        original.replace("  clientConfig:\n", "  clientConfig:\n    caBundle: Cg==\n");
    let plane = ControlPlane::start().await.unwrap();
    plane.kubectl(&["create", "namespace", "shop"]).await.unwrap();
    let mut inject = plane.command(PROGRAM);
    inject.args(["evenkeel", "inject", "--mode=own", "--image=example.com/evenkeel:1"]);
    inject.arg(plane.write_file("original.yaml", &with_bundle).unwrap());
    let injected = String::from_utf8(inject.output().await.unwrap().stdout).unwrap();
    let target = VALIDATING.replace("widget-operator", "shop");
    for takes_the_step in [false, true] {
        plane.apply(&with_bundle).await.unwrap();
        stage::set_bundles(&plane, &target, "live", "cainjector").await.unwrap();
        if takes_the_step {
            plane.kubectl_with(&["apply", "set-last-applied", "-f", "-"], original).await.unwrap();
        }
        plane.apply(&injected).await.unwrap();
        let live = plane.get(&target).await.unwrap();
        assert_eq!(live["webhooks"][0]["clientConfig"]["caBundle"].is_string(), takes_the_step);
        assert!(live["metadata"]["annotations"]["cert-manager.io/inject-ca-from"].is_null());
    }
}
