//! evenkeel against a real API server, with replicas as processes. One binary, with a file for each
//! topic. A test has a cluster of its own, unless it can do with a `SharedPlane`. One that fails prints
//! the end of every log.

mod admission;
mod adoption;
mod api_services;
mod audit;
mod bad_releases;
mod bundle_guard;
mod callers;
mod certgen;
mod chart;
mod closed;
mod connection;
mod cures;
mod doctor;
mod dropping;
mod evidence;
mod examples;
mod explain;
mod fail_open;
mod fleet;
mod follow;
mod footprint;
mod founding;
mod harmless;
mod install;
mod installers;
mod kept;
mod kustomize;
mod laptop;
mod life;
mod lint;
mod ls;
mod matching;
mod migrate;
mod monitor;
mod olm;
mod outside;
mod ownership;
mod peers;
mod planted;
mod platforms;
mod policy;
mod policy_engine;
mod post_render;
mod preflight;
mod probe;
mod program;
mod pruning;
mod readiness;
mod refuser;
mod repair;
mod replay;
mod reports;
mod restore;
mod restraint;
mod rotation;
mod roundtrip;
mod seam;
mod sequences;
mod shared;
mod sharing;
mod sidecar;
mod signals;
mod specimens;
mod steering;
mod stored;
mod testkit;
mod traces;
mod tutorials;
mod uninstall;
mod upgrade;
mod verdicts;
mod waivers;

use std::path::Path;

use evenkeel_cluster::load::Tally;
use evenkeel_e2e::stage;
use evenkeel_e2e::stage::{SECRET, Stage, TARGETS};
use evenkeel_testkit::lab::{Cluster, Pod, Template, until};
use serde_json::{Value, json};

const PROGRAM: &str = env!("CARGO_BIN_EXE_evenkeel-e2e");

/// The example's pod, as its chart runs it.
fn chart_replica() -> Template {
    stage::template(Path::new(PROGRAM), &["widget-operator", "run"])
        .env("EVENKEEL_CHART_ROLE", "replica")
}

fn objects(yaml: &str) -> Vec<Value> {
    let read = evenkeel_objects::manifest::read("test", yaml.as_bytes()).unwrap();
    read.into_iter().map(|object| object.value).collect()
}

/// The block of `docs/gitops.md` that holds `text`.
fn recipe(text: &str) -> &'static str {
    let blocks = include_str!("../../../docs/gitops.md").split("```").skip(1).step_by(2);
    blocks
        .filter_map(|block| block.strip_prefix("yaml\n"))
        .find(|block| block.contains(text))
        .unwrap()
}

/// The variant with these flags, installed but with no pod yet.
async fn installed(flags: &[&str]) -> Stage {
    Stage::new(Path::new(PROGRAM), stage::manifests(flags).unwrap()).await.unwrap()
}

/// The example, with two replicas that serve.
async fn serving() -> Stage {
    let stage = installed(&[]).await;
    stage.serve(&stage.example(), 2).await.unwrap();
    stage
}

#[track_caller]
fn assert_lossless(tally: anyhow::Result<Tally>) {
    let tally = tally.unwrap();
    println!("{tally}");
    assert_eq!(tally.failed(), 0, "{tally}");
}

/// Runs the `evenkeel` command with `-o json`, and returns its exit code and what it printed.
async fn evenkeel(cluster: &Cluster, args: &[&str]) -> (i32, Value) {
    let output = cluster
        .command(PROGRAM)
        .arg("evenkeel")
        .args(args)
        .args(["-o", "json"])
        .output()
        .await
        .unwrap();
    let printed = serde_json::from_slice(&output.stdout);
    (
        output.status.code().unwrap(),
        printed.unwrap_or_else(|_| String::from_utf8_lossy(&output.stderr).into()),
    )
}

/// Runs the `evenkeel` command, and returns its exit code and all that it printed.
async fn evenkeel_text(cluster: &Cluster, args: &[&str]) -> (i32, String) {
    let mut command = cluster.command(PROGRAM);
    let output = command.env("COLUMNS", "80").arg("evenkeel").args(args).output().await.unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    println!("$ evenkeel {}\n{printed}", args.join(" "));
    (output.status.code().unwrap(), printed)
}

/// The flag that makes a command the ServiceAccount `limited`, with these RBAC `rules`.
async fn as_limited(cluster: &Cluster, rules: Value) -> String {
    let rbac = "rbac.authorization.k8s.io";
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "limited"}},
        {"apiVersion": format!("{rbac}/v1"), "kind": "ClusterRole", "metadata": {"name": "limited"}, "rules": rules},
        {
            "apiVersion": format!("{rbac}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "limited"},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "limited"},
            "subjects": [{"kind": "ServiceAccount", "name": "limited", "namespace": "default"}],
        },
    ]});
    cluster.apply(list).await.unwrap();
    format!("--kubeconfig={}", cluster.kubeconfig_of("default", "limited").await.unwrap().display())
}

/// The revisions of the Secret and of every target, which change with any write.
async fn revisions(stage: &Stage) -> Vec<Value> {
    let mut revisions = Vec::new();
    for path in [SECRET].iter().chain(&TARGETS) {
        revisions.push(stage.get(path).await.unwrap()["metadata"]["resourceVersion"].take());
    }
    revisions
}

/// Waits for an Event with this reason, and returns its message.
async fn event(stage: &Stage, reason: &str) -> String {
    let path = format!("/api/v1/namespaces/widgets/events?fieldSelector=reason%3D{reason}");
    let message = || async {
        let message = stage.get(&path).await?["items"][0]["message"].as_str().map(str::to_owned);
        anyhow::Context::context(message, "there is none")
    };
    until(&format!("there is a {reason} event"), message).await.unwrap()
}

/// Waits for an Event from `pod` with this reason, whose message holds `text`.
async fn event_from(stage: &Stage, pod: &Pod, reason: &str, text: &str) {
    let path = format!("/api/v1/namespaces/widgets/events?fieldSelector=reason%3D{reason}");
    let told = || async {
        let events = stage.get(&path).await?;
        let is_it = |event: &Value| {
            event["source"]["host"] == pod.name() && event["message"].to_string().contains(text)
        };
        anyhow::ensure!(events["items"].as_array().unwrap().iter().any(is_it), "{events}");
        Ok(())
    };
    until(&format!("{} has told of {text:?}", pod.name()), told).await.unwrap();
}

/// Lists an endpoint of the Service that gets no calls, since the stand-in does not know of it.
async fn add_endpoint(stage: &Stage, name: &str, ports: Value) {
    let slice = json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": "widget-operator"}},
        "addressType": "FQDN",
        "ports": ports,
        "endpoints": [{"addresses": ["127.0.0.1"], "targetRef": {"kind": "Pod", "name": name}}],
    });
    let slices = "/apis/discovery.k8s.io/v1/namespaces/widgets/endpointslices";
    stage.send("POST", slices, &slice).await.unwrap();
}

/// Takes `verb` out of every rule of the operator's Role or ClusterRole, until its manifests are
/// applied again.
async fn revoke_verb(stage: &Stage, kind: &str, verb: &str) {
    let role = match kind {
        "roles" => "namespaces/widgets/roles/widget-operator",
        _ => "clusterroles/evenkeel:widgets:widget-operator",
    };
    let path = format!("/apis/rbac.authorization.k8s.io/v1/{role}");
    let mut role = stage.get(&path).await.unwrap();
    let rules = role["rules"].as_array_mut().unwrap();
    rules
        .iter_mut()
        .for_each(|rule| rule["verbs"].as_array_mut().unwrap().retain(|held| held != verb));
    rules.retain(|rule| !rule["verbs"][0].is_null());
    stage.send("PUT", &path, &role).await.unwrap();
}
