//! `evenkeel ls`.

use std::process::Stdio;

use evenkeel_e2e::scripted::{Call, Scripted, allow, deny};
use evenkeel_objects::items;
use evenkeel_testkit::lab::{ControlPlane, PATIENCE};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::timeout;

use crate::explain::enforce_policy;
use crate::{PROGRAM, as_limited, evenkeel, evenkeel_text};

const MARKUP: &str = "<img src=x onerror=alert(1)>\u{1b}[2J";

fn row<'a>(listing: &'a Value, name: &str) -> &'a Value {
    items(&listing["rows"])
        .iter()
        .find(|row| row["name"] == name)
        .unwrap_or_else(|| panic!("{listing:#}"))
}

#[tokio::test]
async fn it_shows_the_api_servers_counts_in_a_terminal_and_on_a_page_and_says_what_it_could_not_read()
 {
    let cluster = ControlPlane::start().await.unwrap();
    let script = |call: &Call| match call.webhook.as_str() {
        "check" if call.request["name"] == "bad" => deny("it is bad"),
        "check" => allow(),
        _ => Value::Null,
    };
    let server = Scripted::start(script).await.unwrap();
    enforce_policy(&cluster).await;
    let long = "a-webhook-with-a-long-name-that-fails-open";
    let gone =
        json!({"clientConfig": {"url": null, "service": {"namespace": "default", "name": MARKUP}}});
    let validators = vec![
        server.webhook("check", &["configmaps"], json!({})),
        server.webhook(long, &["configmaps", "secrets"], json!({"failurePolicy": "Ignore"})),
        server.webhook("gone", &[MARKUP], gone),
        server.webhook(
            "distrusted",
            &["nodes"],
            json!({"clientConfig": {"caBundle": Scripted::start(script).await.unwrap().bundle}}),
        ),
    ];
    server.register(&cluster, "Validating", "v", validators).await.unwrap();
    for name in ["a", "b", "bad"] {
        assert_eq!(cluster.kubectl(&["create", "configmap", name]).await.is_err(), name == "bad");
    }
    server.take_calls();

    let (code, listing) = evenkeel(&cluster, &["ls"]).await;
    assert_eq!((code, &listing["notSeen"]), (0, &json!([])));
    let (check, open) =
        (row(&listing, "check.example.com"), row(&listing, &format!("{long}.example.com")));
    let calls = cluster
        .metric("apiserver_admission_webhook_request_total", "check.example.com")
        .await
        .unwrap();
    let in_buckets: u64 =
        items(&check["traffic"]["buckets"]).iter().filter_map(|it| it["calls"].as_u64()).sum();
    assert!(
        calls >= 3.0 && check["traffic"]["calls"] == calls as u64 && in_buckets == calls as u64,
        "{check:#}"
    );
    assert_eq!((&check["denied"], &check["traffic"]["failedOpen"]), (&json!(1), &json!(0)));
    assert!(
        open["traffic"]["failedOpen"].as_u64() >= Some(2) && open["failurePolicy"] == "Ignore",
        "{open:#}"
    );
    assert!(check["certificateExpires"].as_str().unwrap().starts_with("2100-"));
    assert!(row(&listing, "distrusted.example.com")["certificateProblem"].is_string());
    assert_eq!(row(&listing, "gone.example.com")["readyReplicas"], 0);
    assert!(row(&listing, "no-forbidden")["denied"].as_u64() >= Some(1));
    let costs = Vec::from_iter(
        items(&listing["rows"]).iter().map(|it| it["traffic"]["seconds"].as_f64().unwrap_or(0.0)),
    );
    assert!(costs[0] > 0.0 && costs.is_sorted_by(|one, next| one >= next), "{costs:?}");

    let (_, table) = evenkeel_text(&cluster, &["ls"]).await;
    assert!(
        table.lines().all(|line| line.chars().count() <= 80) && table.contains("evenkeel audit")
    );
    let (_, wide) = evenkeel_text(&cluster, &["ls", "-o=wide"]).await;
    assert!(wide.contains(long) && wide.contains("binding everywhere Deny"));
    assert!(server.take_calls().is_empty());
    let (code, page) = evenkeel_text(&cluster, &["ls", "-o=html"]).await;
    assert!(
        code == 0
            && page.contains("<svg")
            && page.contains("no-service")
            && page.contains("&lt;img src=x")
    );
    assert!(!["<img", "<script", "<link", "href=", "url("].iter().any(|it| page.contains(it)));
    assert!(![table, wide, page].concat().contains('\u{1b}'));

    let rules = json!([{"apiGroups": ["*"], "resources": ["validatingwebhookconfigurations"], "verbs": ["list"]}]);
    let limited = as_limited(&cluster, rules).await;
    let (code, listing) = evenkeel(&cluster, &["ls", &limited]).await;
    let gone = row(&listing, "gone.example.com");
    assert_eq!((code, &gone["traffic"], &gone["readyReplicas"]), (0, &Value::Null, &Value::Null));
    let (_, table) = evenkeel_text(&cluster, &["ls", &limited]).await;
    for kept in [
        "mutatingwebhookconfigurations",
        "validatingadmissionpolicies",
        "endpointslices",
        "/metrics",
    ] {
        assert!(
            table.lines().any(|line| line.starts_with("not seen: ") && line.contains(kept)),
            "{kept}"
        );
    }

    let mut watch = cluster.command(PROGRAM);
    let mut watch = watch
        .args(["evenkeel", "ls", "--watch", "--interval=100ms"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut await_row = async |name: &str| {
        while !timeout(PATIENCE, lines.next_line())
            .await
            .unwrap()
            .unwrap()
            .unwrap()
            .starts_with(name)
        {}
    };
    await_row("check").await;
    server
        .register(&cluster, "Mutating", "m", vec![server.webhook("late", &["nodes"], json!({}))])
        .await
        .unwrap();
    timeout(PATIENCE, await_row("late")).await.unwrap();
    // As when it is piped to `head`.
    drop(lines);
    assert!(timeout(PATIENCE, watch.wait()).await.unwrap().unwrap().success());
}
