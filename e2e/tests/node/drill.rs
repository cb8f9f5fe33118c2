//! `evenkeel drill`.

use std::process::Stdio;

use evenkeel_core::trust::secret;
use evenkeel_core::trust::secret::ROTATE_ANNOTATION;
use evenkeel_e2e::on_node::{await_count, await_rollout, kubectl};
use evenkeel_e2e::stage::{MUTATING, NAMESPACE, SECRET, VALIDATING};
use evenkeel_e2e::traffic::widget;
use evenkeel_e2e::{stage, traffic};
use evenkeel_testkit::lab::Node;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;

use crate::{PROGRAM, install};

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/widgets/deployments/widget-operator";

fn command(node: &Node, sample: &Value, flags: &str) -> Command {
    let file = node.write_file("sample.json", sample.to_string()).unwrap();
    let mut drill = node.command(PROGRAM);
    drill.args([
        "evenkeel",
        "drill",
        "--undisturbed=2s",
        "-n",
        NAMESPACE,
        "deployment/widget-operator",
        "--sample",
    ]);
    drill.arg(file).args(flags.split_whitespace()).stdin(Stdio::null());
    drill
}

/// The exit code, the report, and what was said besides.
async fn drill(node: &Node, sample: &Value, flags: &str) -> (i32, Value, String) {
    let output = command(node, sample, flags).args(["-o", "json"]).output().await.unwrap();
    let report = serde_json::from_slice(&output.stdout).unwrap_or_default();
    (output.status.code().unwrap(), report, String::from_utf8(output.stderr).unwrap())
}

fn samples() -> Value {
    json!([
        widget("v1alpha1", "small", json!({"size": 3})),
        widget("v1", "big", json!({"replicas": 11}))
    ])
}

fn config_map() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}})
}

fn causes(report: &Value) -> String {
    let failures = report["scenarios"][0]["failures"].as_array().unwrap();
    Vec::from_iter(failures.iter().map(|each| each["cause"].as_str().unwrap())).join(" ")
}

async fn change(node: &Node, patch: Value) {
    node.send("PATCH", DEPLOYMENT, &patch).await.unwrap();
    await_rollout(node).await.unwrap();
    await_count(node, 2).await.unwrap();
}

async fn spec(node: &Node) -> Value {
    node.get(DEPLOYMENT).await.unwrap()["spec"].take()
}

/// Leaves the Deployment with no replica.
async fn kill_a_cold_start(node: &Node) {
    let mut drill = command(node, &samples(), "--yes --scenario cold-start");
    let mut drill = drill.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let scaled = || async {
        anyhow::Context::context((spec(node).await["replicas"] == 0).then_some(()), "")
    };
    evenkeel_testkit::until("it is scaled to 0", scaled).await.unwrap();
    drill.start_kill().unwrap();
    let said = String::from_utf8(drill.wait_with_output().await.unwrap().stderr).unwrap();
    assert!(said.contains("to undo: kubectl patch") && said.contains(r#""replicas":2"#), "{said}");
}

/// No replica uses the root Secret, so the drill must take its request back and try another way.
async fn rotate_beside_a_root_that_was_left_behind(node: &Node) {
    let unused = secret::data(&node.get(SECRET).await.unwrap()).remove("ca.crt").unwrap();
    let served = stage::bundles_in(&node.get(VALIDATING).await.unwrap()).unwrap().remove(0);
    let both = served.to_pem() + &String::from_utf8(unused).unwrap();
    for target in [MUTATING, VALIDATING] {
        stage::set_bundles(node, target, &both, "test").await.unwrap();
    }
    let (_, report, said) = drill(node, &samples(), "--yes --scenario rotate").await;
    let told = format!("{report:#}{said}");
    assert!(told.contains(ROTATE_ANNOTATION) && told.contains("rotate it by hand"), "{told}");
    let annotations = node.get(SECRET).await.unwrap()["metadata"]["annotations"].take();
    assert!(annotations[ROTATE_ANNOTATION].is_null(), "{annotations}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_example_passes_until_its_strategy_is_recreate() {
    let node = install(2).await;
    let before = spec(&node).await;
    for (sample, flags, says) in [
        (config_map(), "--yes", "configmap/a reaches no webhook"),
        (widget("v1", "bad", json!({})), "", "nothing was changed"),
        (samples(), "", "rollout: replace every pod"),
    ] {
        let (code, _, said) = drill(&node, &sample, flags).await;
        assert!(code == 2 && said.contains(says), "{said}");
    }
    assert_eq!(node.get(DEPLOYMENT).await.unwrap()["metadata"]["generation"], 1);

    let (code, report, said) = drill(&node, &samples(), "--yes").await;
    assert_eq!((code, &report["ok"]), (0, &true.into()), "{report:#}{said}");
    assert!(said.starts_with("context test, at https://127."), "{said}");
    assert_eq!(report["samples"][0]["reaches"].as_array().unwrap().len(), 3);
    let scenarios = report["scenarios"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(scenarios.iter().map(|it| &it["name"])),
        ["rollout", "evict", "scale"]
    );
    assert!(scenarios.iter().all(|it| it["sent"].as_u64() > Some(100)), "{report:#}");
    assert_eq!(spec(&node).await, before);
    assert!(!node.get(DEPLOYMENT).await.unwrap().to_string().contains("evenkeel-drill"));

    change(&node, json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}})).await;
    let output = command(&node, &samples(), "--yes --scenario rollout").output().await.unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    println!("{text}");
    assert!(output.status.code() == Some(1) && text.contains("\nfail rollout: "), "{text}");
    assert!(text.starts_with("pass undisturbed: 0 of "), "{text}");
    assert!(text.contains("fix: deployment/widget-operator: its strategy is Recreate"), "{text}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_naive_server_fails_also_when_it_fails_open_and_is_left_as_it_was() {
    let node = install(2).await;
    kill_a_cold_start(&node).await;
    let (code, _, said) = drill(&node, &samples(), "").await;
    assert!(code == 2 && said.contains("An earlier drill did not put everything back"), "{said}");
    assert_eq!(spec(&node).await["replicas"], 0);
    let (code, report, said) = drill(&node, &samples(), "--yes --scenario rotate").await;
    assert_eq!(code, 0, "{report:#}{said}");
    assert_eq!(spec(&node).await["replicas"], 2);

    // A second webhook, on all Deployments and on ConfigMaps, that only a condition keeps off them.
    let mut entry = node.get(VALIDATING).await.unwrap()["webhooks"][0].take();
    (entry["name"], entry["rules"][0]["apiGroups"]) = ("wide.example.com".into(), json!(["*"]));
    entry["rules"][0]["resources"] = json!(["deployments", "configmaps"]);
    entry["matchConditions"] = json!([{"name": "never", "expression": "request.name == 'never'"}]);
    let added = json!([{"op": "add", "path": "/webhooks/1", "value": entry}]);
    node.send("PATCH", VALIDATING, &added).await.unwrap();
    for (sample, flags, says) in [
        (samples(), "--yes --scenario cold-start", "may then refuse the UPDATE of deployments"),
        (config_map(), "--yes", "reaches no webhook"),
    ] {
        let (code, _, said) = drill(&node, &sample, flags).await;
        assert!(code == 2 && said.contains(says), "{said}");
    }
    let removed = json!([{"op": "remove", "path": "/webhooks/1"}]);
    node.send("PATCH", VALIDATING, &removed).await.unwrap();

    let container = "/spec/template/spec/containers/0";
    let set =
        |field, value| json!({"op": "add", "path": format!("{container}/{field}"), "value": value});
    let probe = json!({"tcpSocket": {"port": 9443}, "periodSeconds": 1});
    let naive = [set("command", json!(["/evenkeel-e2e"])), set("args", json!(["naive"]))];
    change(&node, [&naive[..], &[set("readinessProbe", probe)]].concat().into()).await;
    // Each naive replica has its own certificate, so only one of them is ever trusted.
    kubectl(&node, "scale deployment/widget-operator --replicas=1").await.unwrap();
    await_count(&node, 1).await.unwrap();
    kubectl(&node, "delete pods --all").await.unwrap();
    traffic::await_serving(&node).await.unwrap();
    let (code, report, said) = drill(&node, &samples(), "--yes --scenario rollout").await;
    assert!(code == 1 && causes(&report).contains("tls"), "{report:#}{said}");

    rotate_beside_a_root_that_was_left_behind(&node).await;

    // Nothing repairs its bundles, so only the drill can have put them back.
    let bundles = async || stage::bundles_in(&node.get(VALIDATING).await.unwrap()).unwrap();
    let before = bundles().await;
    let mut wiping = command(&node, &samples(), "--yes --scenario wipe-bundle");
    let mut wiping = wiping.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let wiped =
        || async { anyhow::Context::context(bundles().await[0].is_empty().then_some(()), "") };
    evenkeel_testkit::until("the bundle is wiped", wiped).await.unwrap();
    let pid = wiping.id().unwrap().to_string();
    assert!(Command::new("kill").args(["-INT", &pid]).status().await.unwrap().success());
    assert_eq!(wiping.wait().await.unwrap().code(), Some(2));
    assert_eq!(bundles().await, before);
    traffic::await_serving(&node).await.unwrap();

    let ignore = json!([{"op": "add", "path": "/webhooks/0/failurePolicy", "value": "Ignore"}]);
    for target in [MUTATING, VALIDATING] {
        node.send("PATCH", target, &ignore).await.unwrap();
    }
    let defaulted = widget("v1", "plain", json!({"replicas": 1}));
    let untouched = widget("v1", "red", json!({"replicas": 1, "color": "red"}));
    for (sample, cause) in [(defaulted, "unchecked"), (untouched, "failed-open")] {
        let (code, report, said) = drill(&node, &sample, "--yes --scenario cold-start").await;
        assert!(code == 1 && causes(&report).starts_with(cause), "{report:#}{said}");
        assert_eq!(spec(&node).await["replicas"], 1);
    }
    calls_that_fail_anyway_stop_it_before_any_scenario(&node).await;
}

/// The webhook breaks while the drill waits for its answer, and so after the samples have passed.
async fn calls_that_fail_anyway_stop_it_before_any_scenario(node: &Node) {
    let mut drill = command(node, &widget("v1", "plain", json!({"replicas": 1})), "-o json");
    let piped = drill.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut drill = piped.spawn().unwrap();
    let mut said = BufReader::new(drill.stderr.take().unwrap()).lines();
    while !said.next_line().await.unwrap().unwrap().starts_with("Whatever fails") {}
    let elsewhere =
        json!([{"op": "add", "path": "/webhooks/0/clientConfig/service/name", "value": "gone"}]);
    node.send("PATCH", MUTATING, &elsewhere).await.unwrap();
    let before = node.get(DEPLOYMENT).await.unwrap()["metadata"]["generation"].take();
    drill.stdin.take().unwrap().write_all(b"y\n").await.unwrap();

    let output = drill.wait_with_output().await.unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["scenarios"]), (Some(1), &json!([])), "{report:#}");
    assert!(report["undisturbed"]["failed"].as_u64() > Some(0), "{report:#}");
    assert_eq!(node.get(DEPLOYMENT).await.unwrap()["metadata"]["generation"], before);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn what_cannot_be_put_back_is_said_with_a_command_that_does_it() {
    let node = install(2).await;
    node.apply(include_str!("ratchet.yaml")).await.unwrap();
    let in_force = || async {
        let shrink = r#"patch deploy/widget-operator -p {"spec":{"replicas":1}} --dry-run=server"#;
        let refusal = kubectl(&node, shrink).await.err();
        anyhow::Context::context(refusal.filter(|it| it.to_string().contains("ratchet")), "")
    };
    evenkeel_testkit::until("the policy is in force", in_force).await.unwrap();
    let (code, _, said) = drill(&node, &samples(), "--yes --scenario scale").await;
    assert!(code == 2 && said.contains("cannot restore deployment/widget-operator"), "{said}");
    assert!(said.contains("may still own fields of deployment/widget-operator"), "{said}");
    assert!(!said.contains("fields of pod/"), "{said}");
    assert_eq!(spec(&node).await["replicas"], 3);

    node.kubectl(&["delete", "validatingadmissionpolicybinding", "ratchet"]).await.unwrap();
    let printed = said.lines().find_map(|line| line.trim().strip_prefix("kubectl ")).unwrap();
    let words = Vec::from_iter(printed.split(' ').map(|word| word.trim_matches('\'')));
    evenkeel_testkit::until("the command works", || node.kubectl(&words)).await.unwrap();
    assert_eq!(spec(&node).await["replicas"], 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn with_no_sample_it_makes_one_up_says_what_cannot_run_and_compares_with_an_earlier_run() {
    let node = install(2).await;
    kubectl(&node, "delete poddisruptionbudgets --all").await.unwrap();
    let selector = spec(&node).await["selector"].take();
    let budget =
        json!({"metadata": {"name": "all"}, "spec": {"minAvailable": 2, "selector": selector}});
    let budgets = "/apis/policy/v1/namespaces/widgets/poddisruptionbudgets";
    node.send("POST", budgets, &budget).await.unwrap();
    kubectl(&node, "wait pdb/all --for=jsonpath={.status.expectedPods}=2").await.unwrap();
    let earlier = json!({"deployment": "widget-operator", "scenarios": [{"name": "scale", "sent": 900, "failed": 7}]});
    let earlier = node.write_file("earlier.json", earlier.to_string()).unwrap();
    let mut drill = node.command(PROGRAM);
    drill.args([
        "evenkeel",
        "drill",
        "--undisturbed=2s",
        "-n",
        NAMESPACE,
        "widget-operator",
        "--yes",
    ]);
    let output =
        drill.args(["--scenario=evict,scale", "--compare"]).arg(earlier).output().await.unwrap();
    let [text, said] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    println!("{said}{text}");
    let (plan, _) = said.split_once("Whatever fails").unwrap();
    assert!(
        plan.contains("widget/evenkeel-probe reaches")
            && plan.contains("evict cannot run, since its Pod")
    );
    assert!(text.contains("\nscale: 7 of 900 calls failed before, and 0 of "));
    assert!(text.trim_end().ends_with("Against the earlier run: fewer in scale"));
    assert_eq!(output.status.code(), Some(2));
}
