use std::net::Ipv6Addr;
use std::time::Duration;

use evenkeel::{Denial, Hook, Request, Webhooks};
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;
use tokio::net::TcpStream;

use crate::review;
use crate::running::{Running, options, unreachable_api};

const PATH: &str = "/validate/test.example.com";

/// Does what the request's name says.
async fn obey(_: Pod, request: Request<Pod>) -> Result<(), Denial> {
    match request.name() {
        Some("panic") => panic!("as asked"),
        Some("hang") => std::future::pending().await,
        Some("block") => std::thread::sleep(Duration::from_millis(300)),
        _ => {}
    }
    Ok(())
}

fn webhooks() -> Webhooks {
    Webhooks::new("test").validate("test.example.com", obey)
}

fn named(name: &str) -> Value {
    let mut sent = review("pod-create");
    sent["request"]["name"] = name.into();
    sent
}

#[tokio::test]
async fn a_reply_echoes_the_uid_and_the_reviews_version() {
    let server = Running::start(webhooks()).await;
    for version in ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"] {
        let mut sent = named("ok");
        sent["apiVersion"] = version.into();
        let response = serde_json::json!({"uid": sent["request"]["uid"], "allowed": true});
        let expected = serde_json::json!({
            "apiVersion": version,
            "kind": "AdmissionReview",
            "response": response,
        });
        assert_eq!(server.review(PATH, &sent).await, expected);
    }
}

#[tokio::test]
async fn bad_requests_get_a_4xx_that_names_the_cause() {
    let server = Running::start_with(webhooks(), options().body_limit(100_000)).await;
    let (good, conversion) =
        (named("ok").to_string(), review("conversion-v1-to-v1alpha1").to_string());
    for (method, path, body, status, says) in [
        ("POST", PATH, "", 400, "not an AdmissionReview"),
        ("POST", PATH, "{\"kind\":", 400, "EOF while parsing"),
        ("POST", PATH, &"[".repeat(50_000), 400, "not an AdmissionReview"),
        ("POST", PATH, &conversion, 400, "not an AdmissionReview"),
        (
            "POST",
            PATH,
            &good.replace("admission.k8s.io/v1", "admission.k8s.io/v2"),
            400,
            "admission.k8s.io/v2",
        ),
        ("POST", PATH, &" ".repeat(1_000_000), 413, "limit of 100000 bytes"),
        (
            "POST",
            PATH,
            &good.replace(named("ok")["request"]["uid"].as_str().unwrap(), ""),
            400,
            "has no uid",
        ),
        ("GET", PATH, "", 405, "use POST"),
        ("POST", "/readyz", "", 405, "use GET"),
        (
            "POST",
            "/validate/typo.example.com",
            &good,
            404,
            "no webhook is served at /validate/typo",
        ),
        ("POST", "/other?timeout=10s", &good, 404, "no webhook is served at /other"),
    ] {
        let reply = server.connect().await.send(method, path, body).await;
        assert!(
            reply.status == status && reply.body.contains(says),
            "{}: {}",
            reply.status,
            reply.body
        );
    }
    let mut chunked = server.connect().await;
    let chunk = " ".repeat(0x20000);
    chunked
        .write(&format!(
            "POST {PATH} HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n20000\r\n{chunk}\r\n"
        ))
        .await;
    assert_eq!(chunked.read().await.status, 413);
}

#[tokio::test]
async fn a_panic_or_an_overrun_fails_that_call_only() {
    let server = Running::start(webhooks()).await;
    let mut connection = server.connect().await;
    for (name, says) in [("panic", "panicked"), ("hang", "timeout"), ("block", "timeout")] {
        let reply = connection
            .send("POST", &format!("{PATH}?timeout=200ms"), &named(name).to_string())
            .await;
        let response = &serde_json::from_str::<Value>(&reply.body).unwrap()["response"];
        assert_eq!(
            (&response["allowed"], &response["uid"]),
            (&false.into(), &named(name)["request"]["uid"])
        );
        assert!(response["status"]["message"].as_str().unwrap().contains(says), "{response}");
        assert!(
            connection
                .send("POST", PATH, &named("ok").to_string())
                .await
                .body
                .contains("\"allowed\":true")
        );
    }
    let series = r#"evenkeel_calls_total{webhook="test.example.com",type="validating",outcome="#;
    let metrics = server.shows("/metrics", &format!("{series}\"failed\"}} 3")).await.body;
    assert!(metrics.contains(&format!("{series}\"allowed\"}} 3")));
    assert!(
        metrics.contains(r#"evenkeel_readiness_check{check="gate/cache _one_"} 0"#),
        "{metrics}"
    );
}

#[tokio::test]
async fn a_call_that_a_later_release_may_know_is_sent_on() {
    let server = Running::start(webhooks()).await;
    let reply =
        server.connect().await.send("POST", "/validate/new.example.com?timeout=1s", "{}").await;
    assert_eq!(reply.status, 503);
    assert!(reply.head.contains("retry-after: 0") && reply.head.contains("connection: close"));
}

#[tokio::test]
async fn stalled_clients_do_not_starve_others() {
    let server = Running::start_with(webhooks(), options().body_limit(200_000)).await;
    let (mut silent, mut stalled) = (Vec::new(), Vec::new());
    for _ in 0..100 {
        silent.push(TcpStream::connect(server.address).await.unwrap());
        let mut connection = server.connect().await;
        let most = " ".repeat(199_000);
        connection
            .write(&format!("POST {PATH} HTTP/1.1\r\ncontent-length: 200000\r\n\r\n{most}"))
            .await;
        stalled.push(connection);
    }
    assert_eq!(server.review(PATH, &named("ok")).await["response"]["allowed"], true);
    // They are over the memory budget, so even the first, which had its share, must give that up.
    assert_eq!(stalled[0].read().await.status, 503);
    assert_eq!(
        server.review(PATH, &named(&"x".repeat(150_000))).await["response"]["allowed"],
        true
    );
    let mut slow = server.connect().await;
    slow.write(&format!("POST {PATH}?timeout=100ms HTTP/1.1\r\ncontent-length: 9\r\n\r\n")).await;
    assert_eq!(slow.read().await.status, 408);
}

#[tokio::test]
async fn a_handler_waits_for_the_gate_that_it_needs() {
    let gated = || {
        Webhooks::new("test").validate(Hook::new("test.example.com").needs("cache \"one\""), obey)
    };
    let server = Running::start(gated()).await;
    let early = server.review(&format!("{PATH}?timeout=100ms"), &named("ok")).await;
    assert!(early["response"]["status"]["message"].as_str().unwrap().contains("waiting for cache"));
    let mut connection = server.connect().await;
    let body = named("ok").to_string();
    let (reply, ()) = tokio::join!(connection.send("POST", PATH, &body), async {
        server.shows("/livez", "ok").await;
        server.gate.open();
    });
    assert!(reply.body.contains("\"allowed\":true"));

    let (client, _socket) = unreachable_api();
    let never_declared = gated().bind_with(client, options()).await.unwrap().run(async {}).await;
    assert!(never_declared.unwrap_err().to_string().contains("nothing can open"));
}

#[tokio::test]
async fn a_drain_says_close_on_each_reply_and_parts_from_idle_connections_with_a_retry() {
    // The drain lasts until its deadline, because calls never go quiet for that long.
    let options = options()
        .drain_minimum(Duration::ZERO)
        .drain_quiet(Duration::MAX)
        .drain_deadline(Duration::from_secs(3));
    let server = Running::start_with(webhooks(), options).await;
    let (mut idle, mut unused, body) =
        (server.connect().await, server.connect().await, named("ok").to_string());
    assert!(!idle.send("POST", PATH, &body).await.head.contains("connection: close"));
    server.stop.cancel();
    server.shows("/metrics", "evenkeel_draining 1").await;
    let late = server.connect().await.send("POST", PATH, &body).await;
    assert!(late.status == 200 && late.head.contains("connection: close"));
    for connection in [&mut idle, &mut unused] {
        let farewell = connection.read().await;
        assert!(
            farewell.status == 503 && farewell.head.contains("retry-after: 0"),
            "{}",
            farewell.head
        );
    }
    drop((idle, unused));
    server.task.await.unwrap().unwrap();
}

#[tokio::test]
async fn an_old_connection_is_closed_after_its_next_reply() {
    let server = Running::start_with(webhooks(), options().connection_age(Duration::ZERO)).await;
    assert!(
        server.connect().await.send("GET", "/livez", "").await.head.contains("connection: close")
    );
}

#[tokio::test]
async fn probes_answer_on_both_ports_and_name_what_is_missing() {
    let server = Running::start(webhooks()).await;
    let plain = server
        .shows("/readyz?verbose", "[-]validatingwebhookconfiguration/test failed: cannot get")
        .await;
    let mut tls = server.connect().await;
    assert_eq!((plain.status, tls.send("GET", "/readyz", "").await.status), (503, 503));
    assert_eq!(tls.send("GET", "/livez", "").await.status, 200);
}

#[tokio::test]
async fn ipv6_works() {
    let server =
        Running::start_with(webhooks(), options().listen((Ipv6Addr::LOCALHOST, 0).into())).await;
    assert_eq!(server.review(PATH, &named("ok")).await["response"]["allowed"], true);
}

#[tokio::test]
async fn a_port_in_use_fails_the_bind() {
    let (first, (client, _socket)) = (Running::start(webhooks()).await, unreachable_api());
    let error = webhooks().bind_with(client, options().listen(first.address)).await.unwrap_err();
    assert!(error.to_string().contains("set EVENKEEL_LISTEN"), "{error}");
}

#[tokio::test]
async fn a_server_whose_watch_has_died_stops_and_so_fails_its_liveness_probe() {
    let broken = tower::service_fn(async |request: http::Request<kube::client::Body>| {
        assert!(!request.uri().to_string().contains("fieldSelector"), "a fault in a watch");
        Err::<http::Response<kube::client::Body>, _>(std::io::Error::other("unreachable"))
    });
    let client = kube::Client::new(broken, "default");
    let server = Webhooks::new("test")
        .validate_as("a.example.com", async |_: Value, _: Request<Value>| Ok(()));
    let server = server.bind_with(client, options()).await.unwrap();
    let error = server.run(std::future::pending()).await.unwrap_err().to_string();
    assert!(error.contains("has stopped") && error.contains("a fault in a watch"), "{error}");
}
