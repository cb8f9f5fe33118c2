use std::time::Duration;

use evenkeel::{Denial, Request, Webhooks};
use futures::future::join_all;
use serde_json::Value;
use tokio::io::AsyncReadExt;

use crate::review;
use crate::running::{Reply, Running, options};

const STUCK: &str = "/validate/stuck.example.com";
const BUSY: &str = "/validate/busy.example.com";

fn webhooks() -> Webhooks {
    let stuck = |_: Value, _: Request<Value>| std::future::pending::<Result<(), Denial>>();
    let busy = async |_: Value, _: Request<Value>| {
        std::thread::sleep(Duration::from_millis(100));
        Ok(())
    };
    Webhooks::new("test")
        .validate_as("stuck.example.com", stuck)
        .validate_as("busy.example.com", busy)
}

/// Sends `count` calls at once, and counts the verdicts and the retry replies.
async fn flood(server: &Running, path: &str, count: usize) -> (usize, usize) {
    let (path, body) = (format!("{path}?timeout=3s"), review("pod-create").to_string());
    let mut connections = join_all((0..count).map(|_| server.connect())).await;
    let replies =
        join_all(connections.iter_mut().map(|each| each.send("POST", &path, &body))).await;
    let is_retry = |reply: &&Reply| reply.status == 503 && reply.head.contains("retry-after: 0");
    let verdicts = replies.iter().filter(|reply| reply.status == 200).count();
    (verdicts, replies.iter().filter(is_retry).count())
}

#[tokio::test]
async fn calls_past_one_webhooks_limit_get_the_retry_reply_and_other_webhooks_go_on() {
    let server = Running::start_with(webhooks(), options().call_limit(3)).await;
    let other = async {
        server.shows("/metrics", r#"evenkeel_unhandled_requests_total{code="503"} 7"#).await;
        server.review(BUSY, &review("pod-create")).await["response"]["allowed"].take()
    };
    assert_eq!(tokio::join!(flood(&server, STUCK, 10), other), ((3, 7), true.into()));
}

#[tokio::test]
async fn calls_that_queue_behind_busy_threads_get_the_retry_reply() {
    let server = Running::start(webhooks()).await;
    let (verdicts, retries) = flood(&server, BUSY, 50).await;
    assert!(verdicts > 0 && retries > 0 && verdicts + retries == 50, "{verdicts}, {retries}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_busy_controller_beside_an_idle_webhook_causes_no_retry_reply() {
    let server = Running::start(
        Webhooks::new("test")
            .validate_as("quick.example.com", async |_: Value, _: Request<Value>| Ok(())),
    )
    .await;
    // More tasks than a thread's own queue holds, so that the shared one is never empty.
    let mut controller = tokio::task::JoinSet::new();
    for _ in 0..1000 {
        controller.spawn(async {
            loop {
                std::thread::sleep(Duration::from_micros(100));
                tokio::task::yield_now().await;
            }
        });
    }
    let (mut connection, body) = (server.connect().await, review("pod-create").to_string());
    for _ in 0..20 {
        let reply = connection.send("POST", "/validate/quick.example.com?timeout=30s", &body).await;
        assert_eq!(reply.status, 200, "{}", reply.body);
    }
}

#[tokio::test]
async fn past_the_limit_on_connections_the_oldest_make_room() {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let raised = rustix::process::Rlimit { current: limit.maximum, ..limit };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, raised).unwrap();
    let server = Running::start(webhooks()).await;
    let mut stalled = Vec::new();
    for _ in 0..2600 {
        let mut connection = server.connect().await;
        connection.write(&format!("POST {STUCK} HTTP/1.1\r\ncontent-length: 9\r\n\r\n")).await;
        stalled.push(connection);
    }
    assert_eq!(server.connect().await.send("GET", "/livez", "").await.status, 200);
    // Left alone, it would get a 408 in the end.
    let mut said = String::new();
    _ = stalled[0].0.read_to_string(&mut said).await;
    assert_eq!(said, "");
}
