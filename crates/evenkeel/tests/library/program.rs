//! The server inside the user's program: its handle, and the user's state, routes, metrics and checks.

use std::error::Error as _;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::routing::post;
use evenkeel::testing::Review;
use evenkeel::{Denial, Hook, Operation, Request, Webhooks};
use k8s_openapi::api::core::v1::{Endpoints, Pod};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use serde_json::{Value, json};
use tokio::sync::{Barrier, Semaphore};

use crate::manifests::with_hook;
use crate::running::{Running, options, unreachable_api};

fn webhooks() -> Webhooks {
    with_hook("pods.example.com")
}

#[tokio::test]
async fn a_request_to_a_route_on_either_port_is_seen_through_the_drain() {
    let (arrived, released) = (Arc::new(Barrier::new(3)), Arc::new(Semaphore::new(0)));
    let (all_arrived, release) = (arrived.clone(), released.clone());
    let slow = move |body: String| async move {
        arrived.wait().await;
        _ = released.acquire().await;
        body
    };
    let routes = axum::Router::new().route("/slow", post(slow));
    let options = options().drain_minimum(Duration::ZERO).drain_quiet(Duration::ZERO);
    let server = Running::prepared(webhooks(), options, |it| {
        it.routes(routes.clone()).health_routes(routes)
    })
    .await;
    let (mut secure, mut plain) = (server.connect().await, server.connect_plainly().await);
    let drain = async {
        all_arrived.wait().await;
        server.handle.shut_down();
        server.handle.draining().await;
        // Its listeners have closed, so only these two requests keep it.
        while tokio::net::TcpStream::connect(server.health).await.is_ok() {
            tokio::task::yield_now().await;
        }
        assert!(!server.task.is_finished());
        release.close();
    };
    let (one, two, ()) =
        tokio::join!(secure.send("POST", "/slow", "1"), plain.send("POST", "/slow", "2"), drain);
    assert_eq!([one.body, two.body], ["1", "2"]);
    assert!(one.head.contains("connection: close") && two.head.contains("connection: close"));
    drop((secure, plain));
    server.handle.stopped().await;
    server.task.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_route_takes_no_path_of_the_servers_and_may_fail() {
    let service = tower::service_fn(async |request: http::Request<_>| match request.uri().path() {
        "/panic" => panic!("on purpose"),
        "/fail" => Err(io::Error::other("on purpose")),
        _ => Ok(http::Response::new("mine".to_owned())),
    });
    let server = Running::prepared(webhooks(), options(), |it| it.routes(service)).await;
    for (method, path, status, is_mine) in [
        ("PUT", "/other", 200, true),
        ("GET", "/panic", 500, false),
        ("GET", "/fail", 500, false),
        ("GET", "/livez", 200, false),
        ("POST", "/validate/pods.example.com", 400, false),
        ("POST", "/validate/of.a.later.release?timeout=1s", 503, false),
    ] {
        let reply = server.connect().await.send(method, path, "").await;
        assert_eq!((reply.status, reply.body == "mine"), (status, is_mine), "{path}");
    }
}

#[tokio::test]
async fn the_users_metrics_and_checks_show_and_a_panic_costs_only_its_own() {
    let runs = Arc::new(AtomicUsize::new(0));
    let flaky = move || match runs.fetch_add(1, Ordering::Relaxed) {
        0 => panic!("on purpose"),
        _ => async { Err("the database\nis away") },
    };
    let prepare = |server: evenkeel::Server| {
        (server.metrics(|| panic!("on purpose")).metrics(|| "mine_total 7\n\n".into()))
            .check("well", Duration::ZERO, async || anyhow::Ok(()))
            .check("database", Duration::ZERO, flaky)
    };
    let server = Running::prepared(webhooks(), options(), prepare).await;
    server.shows("/readyz?verbose", ": the database is away").await;
    let page = server.shows("/metrics", "evenkeel_readiness_check{check=\"check/well\"} 1").await;
    assert!(page.body.contains("check/database\"} 0") && page.body.ends_with("\nmine_total 7\n"));
    assert!(page.head.contains("version=0.0.4") && !server.handle.metrics().contains("mine_total"));
}

#[tokio::test]
async fn nobody_is_left_waiting_for_a_server_that_never_runs() {
    let server = webhooks().bind_with(unreachable_api().0, options()).await.unwrap();
    let (handle, taken) = (server.handle(), options().listen(server.address()));
    let error = webhooks().bind_with(unreachable_api().0, taken).await.unwrap_err();
    assert_eq!(
        error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind(),
        io::ErrorKind::AddrInUse
    );
    assert!(!handle.is_ready() && !handle.is_draining());
    drop(server);
    assert!(!handle.ready().await && handle.is_draining());
    tokio::join!(handle.draining(), handle.stopped());
}

#[tokio::test]
async fn a_handler_gets_its_state_its_headers_and_its_uid_and_can_pass_on_a_clients_error() {
    let handler = async |_: Pod, request: Request<Pod>| {
        let greeting = request.state::<String>()?;
        request.warn(format!("{greeting} {} {:?}", request.uid(), request.headers()["x-who"]));
        kube::Api::<Pod>::default_namespaced(request.client()).get("other").await?;
        Ok(())
    };
    let webhooks = Webhooks::new("test").validate("pods.example.com", handler);
    let review = Review::create(&Pod::default()).header("X-Who", "me");
    let reply = review.clone().send(&webhooks, "pods.example.com").await;
    assert!(reply.denial().unwrap().ends_with("String: give one to Webhooks::state"), "{reply:?}");
    let reply = review.send(&webhooks.state("hello".to_owned()), "pods.example.com").await;
    assert_eq!(reply.warnings(), ["hello test \"me\""]);
    assert!(reply.denial().unwrap().contains("failed: this test has no cluster"), "{reply:?}");
}

#[tokio::test]
async fn a_test_review_has_the_resource_that_the_api_server_would_send() {
    let seen = async |review: Review, group: &str, resource: &str| {
        let tell = async |_: Value, request: Request<Value>| {
            let (resource, part) = (request.resource(), request.subresource().unwrap_or_default());
            Err(Denial::forbidden(format!(
                "{}/{}/{}/{part}",
                resource.group, resource.version, resource.resource
            )))
        };
        let hook = Hook::new("a.example.com")
            .resource(group, "v1", resource)
            .operations([Operation::Connect]);
        let reply =
            review.send(&Webhooks::new("test").validate_as(hook, tell), "a.example.com").await;
        reply.denial().unwrap().to_owned()
    };
    let (policy, exec) = (
        Review::create(&NetworkPolicy::default()),
        Review::connect(&json!({"kind": "PodExecOptions"})),
    );
    assert_eq!(seen(policy.clone(), "*", "*").await, "networking.k8s.io/v1/networkpolicies/");
    assert_eq!(seen(Review::delete(&Endpoints::default()), "", "*").await, "/v1/endpoints/");
    assert_eq!(seen(exec, "", "pods/exec").await, "/v1/pods/exec");
    assert_eq!(seen(policy.resource("a", "v2", "b/status"), "*", "*").await, "a/v2/b/status");
}
