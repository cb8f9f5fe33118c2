//! `evenkeel audit`, on pods that the real controllers make.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::ensure;
use evenkeel_e2e::scripted::{Call, Scripted, add, allow, deny, patch};
use evenkeel_objects::{items, text};
use evenkeel_testkit::lab::{ControlPlane, until};
use serde_json::{Value, json};

use crate::monitor::Monitor;
use crate::{as_limited, evenkeel, evenkeel_text};

const PODS: &str = "/api/v1/namespaces/default/pods";
const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/evenkeel-monitor");

/// The workloads that can be rolled, and then the Job.
const KINDS: [&str; 4] = ["deployment", "statefulset", "daemonset", "job"];

fn workloads(name: &str, wants_a_proxy: &str) -> String {
    let template = format!(
        "template: {{metadata: {{labels: {{app: NAME}}, annotations: {{proxy: '{wants_a_proxy}'}}}},
         spec: {{restartPolicy: POLICY, containers: [{{name: app, image: 'app:1'}}]}}}}"
    );
    let lasting = format!(
        "selector: {{matchLabels: {{app: NAME}}}}, {}",
        template.replace("POLICY", "Always")
    );
    let claims = "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}]";
    let each = [
        ("apps/v1", "Deployment", format!("replicas: 3, {lasting}")),
        (
            "apps/v1",
            "StatefulSet",
            format!(
                "replicas: 3, podManagementPolicy: Parallel, serviceName: a, {claims}, {lasting}"
            ),
        ),
        ("apps/v1", "DaemonSet", lasting.clone()),
        ("batch/v1", "Job", format!("parallelism: 3, {}", template.replace("POLICY", "Never"))),
    ];
    String::from_iter(each.map(|(api_version, kind, spec)| {
        let object = format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: NAME}}, spec: {{{spec}}}}}\n");
        object.replace("NAME", &format!("{name}-{}", kind.to_lowercase()))
    }))
}

/// A cluster with controllers and no kubelet, and two injectors that fail open.
struct Planted {
    cluster: ControlPlane,
    server: Scripted,
    is_down: Arc<AtomicBool>,
}

impl Planted {
    async fn start() -> Self {
        let mut cluster = ControlPlane::start().await.unwrap();
        cluster.start_controllers(&[&KINDS[..], &["replicaset"]].concat()).await.unwrap();
        for name in ["a", "b", "c"] {
            cluster
                .send("POST", "/api/v1/nodes", &json!({"metadata": {"name": name}}))
                .await
                .unwrap();
            cluster
                .send("PATCH", &format!("/api/v1/nodes/{name}"), &json!({"spec": {"taints": null}}))
                .await
                .unwrap();
        }
        let is_down = Arc::new(AtomicBool::new(false));
        let switch = is_down.clone();
        let script = move |call: &Call| match call.webhook.as_str() {
            "proxy" if switch.load(Ordering::SeqCst) => Value::Null,
            "proxy" if call.request["object"]["metadata"]["annotations"]["proxy"] == "yes" => {
                patch(call, |pod| {
                    add(
                        &mut pod["spec"]["containers"][0]["env"],
                        json!({"name": "TOKEN", "value": fastrand::u64(..).to_string()}),
                    );
                    add(
                        &mut pod["spec"]["containers"],
                        json!({"name": "proxy", "image": "proxy:1"}),
                    );
                    add(&mut pod["spec"]["volumes"], json!({"name": "certificates"}));
                })
            }
            "random" => patch(call, |pod| {
                let random = || String::from_iter((0..6).map(|_| fastrand::lowercase()));
                add(&mut pod["spec"]["volumes"], json!({"name": format!("scratch-{}", random())}));
                add(
                    &mut pod["spec"]["initContainers"],
                    json!({"name": random(), "image": "agent:1"}),
                );
            }),
            _ => allow(),
        };
        let server = Scripted::start(script).await.unwrap();
        let rules = json!([{
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "operations": ["CREATE"],
            "resources": ["pods"],
        }]);
        let injectors = ["proxy", "random"].map(|name| {
            server.webhook(name, &[], json!({"failurePolicy": "Ignore", "rules": rules}))
        });
        server.register(&cluster, "Mutating", "injectors", injectors.into()).await.unwrap();
        Self { cluster, server, is_down }
    }

    /// The pods, once `are_there` holds of them.
    async fn pods_when(&self, are_there: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        let listed = || async {
            let pods = items(&self.cluster.get(PODS).await?["items"]).to_vec();
            ensure!(are_there(&pods), "{:?}", names(&pods));
            Ok(pods)
        };
        until("the controllers have made the pods", listed).await.unwrap()
    }

    /// As a kubelet would. A rollout then stalls at its first new pod.
    async fn make_ready(&self, pods: &[Value]) {
        let status = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        for name in names(pods) {
            self.cluster.send("PATCH", &format!("{PODS}/{name}/status"), &status).await.unwrap();
        }
    }
}

fn names(pods: &[Value]) -> BTreeSet<String> {
    pods.iter().map(|pod| text(&pod["metadata"]["name"]).into()).collect()
}

fn of<'a>(pods: &'a [Value], app: &'a str) -> impl Iterator<Item = &'a Value> {
    pods.iter().filter(move |pod| pod["metadata"]["labels"]["app"] == app)
}

fn reported(report: &Value) -> BTreeSet<String> {
    items(&report["incomplete"])
        .iter()
        .flat_map(|it| items(&it["pods"]))
        .map(|it| text(it).into())
        .collect()
}

#[tokio::test]
async fn it_finds_the_pods_of_an_outage_and_no_other_also_in_a_rollout() {
    let planted = Planted::start().await;
    let Planted { cluster, server, is_down } = &planted;
    let bare = |name: &str| {
        json!({
            "metadata": {"name": name, "annotations": {"proxy": "yes"}},
            "spec": {"containers": [{"name": "a", "image": "a"}]},
        })
    };
    cluster.apply(workloads("shop", "yes") + &workloads("plain", "no")).await.unwrap();
    cluster.send("POST", PODS, &bare("whole")).await.unwrap();
    let before = planted.pods_when(|pods| pods.len() == 25).await;
    let (code, report) = evenkeel(cluster, &["audit"]).await;
    assert_eq!((code, &report["podsChecked"]), (0, &json!(25)), "{report:#}");

    is_down.store(true, Ordering::SeqCst);
    for kind in KINDS {
        let first =
            of(&before, &format!("shop-{kind}")).next().unwrap()["metadata"]["name"].clone();
        cluster.send("DELETE", &format!("{PODS}/{}", text(&first)), &json!({})).await.unwrap();
    }
    cluster.send("POST", PODS, &bare("slipped")).await.unwrap();
    let is_new =
        |pod: &&Value| before.iter().all(|old| old["metadata"]["uid"] != pod["metadata"]["uid"]);
    let after = planted.pods_when(|pods| pods.iter().filter(is_new).count() == 5).await;
    let slipped = names(&Vec::from_iter(after.iter().filter(is_new).cloned()));

    // A new pod would lack the same, which must not read as all being well.
    let (code, printed) = evenkeel_text(cluster, &["audit"]).await;
    assert!(code == 2 && printed.contains("not seen: proxy.example.com: it is failing open now"));
    is_down.store(false, Ordering::SeqCst);
    let (_, printed) = evenkeel_text(cluster, &["doctor"]).await;
    assert!(printed.contains("failed open: proxy.example.com. Once calls succeed, evenkeel audit"));

    // The old pods of these never asked for a proxy, and the old pods of those lack a new variable.
    planted.make_ready(&after).await;
    let asks = r#"--patch={"spec":{"template":{"metadata":{"annotations":{"proxy":"yes"}}}}}"#;
    for kind in &KINDS[..3] {
        cluster.kubectl(&["patch", &format!("{kind}/plain-{kind}"), asks]).await.unwrap();
    }
    cluster
        .kubectl(&[
            "set",
            "env",
            "deployment/shop-deployment",
            "statefulset/shop-statefulset",
            "NEW=1",
        ])
        .await
        .unwrap();
    let is_newer =
        |pod: &&Value| after.iter().all(|old| old["metadata"]["uid"] != pod["metadata"]["uid"]);
    let rolling = planted.pods_when(|pods| pods.iter().filter(is_newer).count() == 5).await;
    assert_eq!(
        slipped
            .difference(&names(&Vec::from_iter(rolling.iter().filter(|it| !is_newer(it)).cloned())))
            .count(),
        0
    );

    server.take_calls();
    let (code, report) = evenkeel(cluster, &["audit"]).await;
    assert_eq!(
        (code, reported(&report), &report["notSeen"]),
        (1, slipped.clone(), &json!([])),
        "{report:#}"
    );
    assert!(server.take_calls().iter().all(|call| !call.is_ours && call.request["dryRun"] == true));
    assert_eq!(names(&planted.pods_when(|_| true).await), names(&rolling));
    let (_, printed) =
        evenkeel_text(cluster, &["audit", "-n=default", "-l=app=shop-deployment"]).await;
    assert!(
        printed
            .contains("proxy\n  lack:    volume certificates\n  lack:    variable TOKEN in app\n")
    );
    assert!(printed.contains(
        "restart: kubectl rollout restart --namespace=default deployment/shop-deployment\n"
    ));
    assert!(printed.contains("checked 4 pods and 0 other objects: 1 incomplete"));
    assert_eq!(evenkeel(cluster, &["audit", "-n=kube-system"]).await.0, 0);

    cluster.helm(&["install", "monitor", CHART, "--set=image=a,auditEvery=1h"]).await.unwrap();
    let kubeconfig = cluster.kubeconfig_of("default", "monitor").await.unwrap();
    let monitor = Monitor::of(cluster, kubeconfig, &["--audit-every=1h"]).await;
    let metrics = monitor
        .shows(
            r#"evenkeel_audit_incomplete_pods{owner_namespace="default",owner="job/shop-job"} 1"#,
        )
        .await;
    assert!(metrics.contains("evenkeel_audit_blind_spots 0"), "{metrics}");

    for command in
        items(&report["incomplete"]).iter().filter_map(|it| it["restart"]["command"].as_str())
    {
        cluster.paste(command).await.unwrap();
    }
    let reads = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
    let (code, printed) =
        evenkeel_text(cluster, &["audit", &as_limited(cluster, reads).await]).await;
    assert!(code == 2 && printed.contains("a dry run takes the right to create pods"));
}

#[tokio::test]
async fn it_finds_stored_objects_that_would_be_refused_and_spares_a_webhook_that_fails() {
    let cluster = ControlPlane::start().await.unwrap();
    for name in ["good", "bad"] {
        cluster.kubectl(&["create", "configmap", name]).await.unwrap();
        cluster.kubectl(&["create", "service", "nodeport", name, "--tcp=80"]).await.unwrap();
        cluster.kubectl(&["create", "job", name, "--image=a"]).await.unwrap();
        cluster.kubectl(&["create", "secret", "generic", name]).await.unwrap();
        cluster.kubectl(&["run", name, "--image=a"]).await.unwrap();
    }
    for name in ["a", "b", "c", "d", "e"] {
        cluster.kubectl(&["create", "serviceaccount", name]).await.unwrap();
    }
    let script = |call: &Call| {
        let is_bad = text(&call.request["object"]["metadata"]["name"]).starts_with("bad");
        let is_checked =
            call.request["operation"] == "CREATE" || call.request["kind"]["kind"] == "ConfigMap";
        match call.webhook.as_str() {
            "fails" => Value::Null,
            _ if is_bad && is_checked => deny("it is bad"),
            _ => allow(),
        }
    };
    let server = Scripted::start(script).await.unwrap();
    let validators = vec![
        server.webhook("check", &["configmaps", "services", "jobs", "secrets", "pods"], json!({})),
        server.webhook("fails", &["serviceaccounts"], json!({})),
    ];
    server.register(&cluster, "Validating", "v", validators).await.unwrap();
    let (code, report) = evenkeel(&cluster, &["audit", "-n=default"]).await;
    let refused = items(&report["refused"])
        .iter()
        .map(|it| format!("{} {}", text(&it["write"]), text(&it["object"])));
    let expected =
        ["new-pod pod/bad", "update configmap/bad", "create service/bad", "create job/bad"];
    assert_eq!(
        (code, Vec::from_iter(refused)),
        (1, expected.map(String::from).into()),
        "{report:#}"
    );
    assert_eq!(
        report["notTested"],
        json!([{"reason": "audit reads no Secret", "objects": ["secrets"]}])
    );
    let calls = server.take_calls();
    assert_eq!(calls.iter().filter(|call| call.webhook == "fails").count(), 3);
    assert!(calls.iter().all(|call| call.request["kind"]["kind"] != "Secret"));
}

#[tokio::test]
async fn it_advises_no_restart_that_would_lose_a_pod_and_is_not_fooled_by_a_chain() {
    let mut cluster = ControlPlane::start().await.unwrap();
    cluster.start_controllers(&["statefulset"]).await.unwrap();
    let is_down = Arc::new(AtomicBool::new(true));
    let switch = is_down.clone();
    let script = move |call: &Call| {
        let pod = &call.request["object"];
        match call.webhook.as_str() {
            "label" => patch(call, |pod| pod["metadata"]["labels"]["mesh"] = "on".into()),
            "mesh" if switch.load(Ordering::SeqCst) => Value::Null,
            "mesh" => patch(call, |pod| add(&mut pod["spec"]["volumes"], json!({"name": "mesh"}))),
            _ if pod["spec"]["containers"][0]["image"] == "banned" => deny("it is banned"),
            _ if pod["metadata"]["labels"]["app"] == "picky"
                && pod["metadata"]["name"] != "picky-0" =>
            {
                deny("wrong name")
            }
            _ => allow(),
        }
    };
    let server = Scripted::start(script).await.unwrap();
    let meshed =
        json!({"failurePolicy": "Ignore", "objectSelector": {"matchLabels": {"mesh": "on"}}});
    let mutators = vec![
        server.webhook("label", &["pods"], json!({})),
        server.webhook("mesh", &["pods"], meshed),
    ];
    server.register(&cluster, "Mutating", "m", mutators).await.unwrap();
    server
        .register(&cluster, "Validating", "v", vec![server.webhook("check", &["pods"], json!({}))])
        .await
        .unwrap();
    for name in ["db", "picky"] {
        let set = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: NAME}, spec: {updateStrategy: {type: OnDelete},
            selector: {matchLabels: {app: NAME}}, template: {metadata: {labels: {app: NAME}}, spec: {containers: [{name: a, image: a}]}}}}";
        cluster.apply(format!("---\n{}", set.replace("NAME", name))).await.unwrap();
        let path = format!("{PODS}/{name}-0");
        until("it has its pod", || cluster.get(&path)).await.unwrap();
    }
    let (code, printed) = evenkeel_text(&cluster, &["audit", "-l=app=db"]).await;
    assert!(code == 2 && printed.contains("mesh.example.com: it is failing open now"));
    let all_but_metrics = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    let limited = as_limited(&cluster, all_but_metrics).await;
    assert_eq!(evenkeel_text(&cluster, &["audit", "-l=app=db", &limited]).await.0, 2);
    assert_eq!(evenkeel_text(&cluster, &["audit", "-n=misspelt"]).await.0, 2);

    is_down.store(false, Ordering::SeqCst);
    let (code, report) = evenkeel(&cluster, &["audit", "-l=app=picky"]).await;
    assert_eq!((code, &report["refused"]), (2, &json!([])), "{report:#}");
    for (image, is_advised) in [("newer", true), ("banned", false)] {
        cluster.kubectl(&["set", "image", "statefulset/db", &format!("a={image}")]).await.unwrap();
        let (_, report) = evenkeel(&cluster, &["audit", "-l=app=db"]).await;
        let restart = &report["incomplete"][0]["restart"];
        assert_eq!(
            [restart["command"].is_string(), items(&report["refused"]).is_empty()],
            [is_advised; 2],
            "{report:#}"
        );
        assert!(restart["cautions"].to_string().contains("template"), "{restart}");
    }
}
