//! `evenkeel doctor`: each finding on a cluster that is really broken, and each fix as it is
//! printed.

use anyhow::{Context, ensure};
use base64::prelude::*;
use evenkeel_e2e::issuer::{HOST, Layout, named};
use evenkeel_e2e::stage::{CRD, MUTATING, Stage, TARGETS, VALIDATING};
use evenkeel_e2e::traffic::{widget, widgets};
use evenkeel_e2e::{stage, traffic};
use evenkeel_testkit::until;
use serde_json::{Value, json};

use crate::probe::configuration;
use crate::readiness::with_objects_stored_in_the_old_version;
use crate::{PROGRAM, evenkeel, installed, revisions, serving};

const SERVICE: &str = "/api/v1/namespaces/widgets/services/widget-operator";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/widgets/deployments/widget-operator";

async fn findings(stage: &Stage, code: &str) -> Vec<Value> {
    let (_, report) = evenkeel(stage, &["doctor", "--observe=1ms", "--review"]).await;
    let all = report["findings"].as_array().unwrap_or_else(|| panic!("{report}"));
    all.iter().filter(|finding| finding["code"] == code).cloned().collect()
}

async fn found(stage: &Stage, code: &str) -> Vec<Value> {
    let found = findings(stage, code).await;
    assert!(
        !found.is_empty(),
        "no {code} in {:#}",
        evenkeel(stage, &["doctor"]).await.1["findings"]
    );
    found
}

/// Scripts depend on them. `surface/json.txt` has what the doctor shares with lint.
async fn assert_json_keys_are_as_they_were(stage: &Stage) {
    let keys = |object: &Value| {
        let mut keys = Vec::from_iter(object.as_object().unwrap().keys().map(String::as_str));
        keys.sort_unstable();
        keys.join(" ")
    };
    let (_, doctor) = evenkeel(stage, &["doctor", "--observe=1ms"]).await;
    let (_, probe) = evenkeel(stage, &["probe"]).await;
    assert_eq!(
        keys(&doctor),
        "earlierFailures failedOpen findings notSeen notTested results undecided webhooks"
    );
    assert_eq!(keys(&probe), "results");
    for report in [doctor, probe] {
        assert_eq!(
            keys(&report["results"][0]),
            "cause endpoint expires failedLayer note ok route seconds target webhook"
        );
    }
}

/// Pastes the `which` line of each finding that has one, in its fix or else its last resort.
async fn paste(stage: &Stage, findings: &[Value], which: &str) {
    let fixes = findings.iter().map(|finding| &finding["fix"]);
    let lines = Vec::from_iter(
        fixes.filter_map(|it| it[which].as_str().or(it["lastResort"][which].as_str())),
    );
    assert!(!lines.is_empty(), "{findings:?}");
    for line in lines {
        stage.paste(line).await.unwrap_or_else(|error| panic!("{line}: {error}"));
    }
}

/// The fix makes the finding go, and its undo brings it back. It is left fixed.
async fn assert_fix_clears(stage: &Stage, code: &str) {
    let before = found(stage, code).await;
    for (which, remains) in [("command", false), ("undo", true), ("command", false)] {
        paste(stage, &before, which).await;
        assert_eq!(!findings(stage, code).await.is_empty(), remains, "{code} after its {which}");
    }
}

/// A create at `path` is refused until the fix is pasted, and again after its undo.
async fn assert_fix_unblocks(stage: &Stage, code: &str, (path, object): (&str, &Value)) {
    let is = async |admitted: bool| {
        let dry_run = || async {
            let created = stage.send("POST", &format!("{path}?dryRun=All"), object).await;
            ensure!(created.is_ok() == admitted, "{code}: {created:?}");
            Ok(())
        };
        until("the change takes effect", dry_run).await.unwrap();
    };
    is(false).await;
    let before = found(stage, code).await;
    paste(stage, &before, "command").await;
    is(true).await;
    paste(stage, &before, "undo").await;
    is(false).await;
}

async fn set(stage: &Stage, path: &str, field: &str, value: Value) {
    stage
        .send("PATCH", path, &json!([{"op": "add", "path": field, "value": value}]))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_healthy_example_gives_none_and_its_manifests_lint_clean() {
    let stage = serving().await;
    stage
        .send("POST", &widgets("v1"), &widget("v1", "stored", json!({"replicas": 1})))
        .await
        .unwrap();
    let before = revisions(&stage).await;
    let manifests =
        stage.write_file("manifests.yaml", stage::manifests(&[]).unwrap().to_string()).unwrap();
    for args in [&["doctor", "--review"][..], &["lint", manifests.to_str().unwrap()]] {
        let (code, report) = evenkeel(&stage, args).await;
        assert_eq!((code, &report["findings"], &report["undecided"]), (0, &json!([]), &json!([])));
        assert_eq!(report["webhooks"].as_array().unwrap().len(), 4);
    }
    assert_eq!(revisions(&stage).await, before);
    assert_json_keys_are_as_they_were(&stage).await;

    // With the right to list one kind and no more, it still judges that kind.
    stage
        .paste(
            "kubectl create clusterrole few --verb=list --resource=validatingwebhookconfigurations",
        )
        .await
        .unwrap();
    stage
        .paste(
            "kubectl create sa few && kubectl create clusterrolebinding few --clusterrole=few \
             --serviceaccount=default:few",
        )
        .await
        .unwrap();
    set(&stage, VALIDATING, "/webhooks/0/rules", json!([])).await;
    let kubeconfig = stage.kubeconfig_of("default", "few").await.unwrap();
    let (code, report) =
        evenkeel(&stage, &["doctor", "--kubeconfig", kubeconfig.to_str().unwrap()]).await;
    let codes: Value = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["code"].clone())
        .collect();
    assert_eq!((code, codes), (1, json!(["empty-rules"])));
    assert!(
        report["notSeen"].to_string().contains("cannot list services in widgets"),
        "{report:#}"
    );
}

#[tokio::test]
async fn a_broken_link_is_named_with_what_it_blocks_and_its_fix_lets_writes_through() {
    let stage = installed(&[]).await;
    stage.serve(&stage.example().env("EVENKEEL_CONNECTION_AGE", "0s"), 1).await.unwrap();
    let (path, object) = (widgets("v1"), widget("v1", "new", json!({"replicas": 1})));
    set(&stage, VALIDATING, "/webhooks/0/clientConfig/service/port", 9.into()).await;
    assert_eq!(
        found(&stage, "port-mismatch").await[0]["blocks"],
        "these are refused: CREATE/UPDATE of widgets"
    );
    assert_fix_unblocks(&stage, "port-mismatch", (&path, &object)).await;
    stage.apply(stage::manifests(&[]).unwrap()).await.unwrap();

    stage
        .apply(configuration("dead", json!({"url": "https://127.0.0.1:1/"}), "configmaps"))
        .await
        .unwrap();
    let config_map = ("/api/v1/namespaces/default/configmaps", &json!({"metadata": {"name": "a"}}));
    assert_fix_unblocks(&stage, "unreachable", config_map).await;

    stage.pods.pods()[0].kill();
    stage.pods.stop().await.unwrap();
    until("no pod is published", || async {
        findings(&stage, "no-endpoints").await.pop().context("one is")
    })
    .await
    .unwrap();
    assert_fix_unblocks(&stage, "no-endpoints", (&path, &object)).await;
    stage.send("DELETE", SERVICE, &json!({})).await.unwrap();
    assert_fix_unblocks(&stage, "no-service", (&path, &object)).await;

    let spec = json!({"clusterIP": "None", "ports": [{"port": 9443}]});
    let headless = json!({"metadata": {"name": "widget-operator"}, "spec": spec});
    stage.send("POST", "/api/v1/namespaces/widgets/services", &headless).await.unwrap();
    found(&stage, "headless-service").await;
    let refused = || async {
        let answer = format!("{:?}", stage.send("POST", &path, &object).await);
        ensure!(answer.contains("cannot route to service"), "{answer}");
        Ok(())
    };
    until("the API server refuses a headless Service", refused).await.unwrap();
}

#[tokio::test]
async fn faults_in_certificates_and_replies_are_found() {
    let stage = installed(&["--no-guard"]).await;
    let serve = async |name: &str, pem: String| {
        let template = stage
            .naive()
            .args(["--serve".as_ref(), stage.write_file(name, pem).unwrap().as_os_str()]);
        stage.pods.start_ready(&template, 1).await.unwrap();
    };
    let dated = |from: i64, to: i64| {
        let (mut params, key) =
            (named("dated", &[HOST]).unwrap(), rcgen::KeyPair::generate().unwrap());
        let day = |days: i64| {
            rcgen::date_time_ymd(1970, 1, 1)
                + std::time::Duration::from_secs(
                    (jiff::Timestamp::now().as_second() + days * 86_400) as u64,
                )
        };
        (params.not_before, params.not_after) = (day(from), day(to));
        (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
    };
    let ((ending, key), (expired, _), other) =
        (dated(-90, 3), dated(-90, -1), Layout::Olm.issue().unwrap());
    serve("ending.pem", format!("{ending}{key}")).await;
    for target in TARGETS {
        stage::set_bundles(&stage, target, &ending, "issuer").await.unwrap();
    }
    found(&stage, "certificate-expiring").await;

    let (path, object) = (widgets("v1"), widget("v1", "new", json!({"replicas": 1})));
    for (pem, code) in [
        ("\n", "placeholder-ca-bundle"),
        (&expired, "expired-ca-bundle"),
        (&other.bundle, "untrusted-certificate"),
    ] {
        stage::set_bundles(&stage, VALIDATING, pem, "issuer").await.unwrap();
        assert_fix_unblocks(&stage, code, (&path, &object)).await;
    }
    // A validating webhook that answers with a patch.
    stage::set_bundles(&stage, VALIDATING, &ending, "issuer").await.unwrap();
    stage.send("DELETE", MUTATING, &json!({})).await.unwrap();
    set(&stage, VALIDATING, "/webhooks/0/clientConfig/service/path", "/mutate/by-mistake".into())
        .await;
    assert_fix_unblocks(&stage, "bad-reply", (&path, &object)).await;

    serve("other.pem", other.served.0 + &other.served.1).await;
    found(&stage, "chains-differ").await;
    let fight = async {
        for (pem, writer) in
            [(&other.bundle, "one-injector"), (&ending, "another")].into_iter().cycle().take(10_000)
        {
            stage::set_bundles(&stage, VALIDATING, pem, writer).await.unwrap();
        }
    };
    let report = tokio::select! {
        () = fight => unreachable!(),
        (_, report) = evenkeel(&stage, &["doctor"]) => report,
    };
    let contested = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["code"] == "contested-ca-bundle");
    assert!(
        contested.unwrap()["message"].as_str().unwrap().contains("by another and one-injector")
    );
}

#[tokio::test]
async fn the_conversion_deadlock_is_found_and_its_fix_breaks_it() {
    let stage = with_objects_stored_in_the_old_version().await;
    let pod = stage.pods.start(&stage.variant(&["--stubborn"]), 1).await.unwrap().remove(0);
    let deadlocked =
        || async { findings(&stage, "conversion-deadlock").await.pop().context("not yet") };
    let finding = [until("the doctor sees it", deadlocked).await.unwrap()];
    assert!(pod.get("/readyz").await.is_err());
    assert_eq!(evenkeel(&stage, &["doctor"]).await.1["findings"][0]["code"], "conversion-deadlock");
    paste(&stage, &finding, "command").await;
    pod.shows("/readyz", "ok").await.unwrap();
    paste(&stage, &finding, "undo").await;
    traffic::await_serving(&stage).await.unwrap();

    set(&stage, CRD, "/spec/versions/1/served", false.into()).await;
    assert_fix_clears(&stage, "unserved-stored-version").await;
}

#[tokio::test]
async fn risks_in_the_workload_are_found_and_their_fixes_clear_them() {
    let stage = serving().await;
    set(&stage, DEPLOYMENT, "/spec/strategy", json!({"type": "Recreate"})).await;
    assert_fix_clears(&stage, "unsafe-rollout").await;
    set(&stage, DEPLOYMENT, "/spec/replicas", 1.into()).await;
    assert_fix_clears(&stage, "single-replica").await;
    set(&stage, SERVICE, "/spec/publishNotReadyAddresses", true.into()).await;
    assert_fix_clears(&stage, "publishes-unready").await;
    let closed = json!({"metadata": {"name": "closed"}, "spec": {"podSelector": {}}});
    stage
        .send("POST", "/apis/networking.k8s.io/v1/namespaces/widgets/networkpolicies", &closed)
        .await
        .unwrap();
    assert_fix_clears(&stage, "network-policy-blocks").await;

    set(&stage, DEPLOYMENT, "/spec/template/spec/containers/0/readinessProbe", Value::Null).await;
    stage.paste("kubectl delete pdb -n widgets widget-operator").await.unwrap();
    let service = json!({"namespace": "widgets", "name": "widget-operator", "port": 9443});
    let bundle = BASE64_STANDARD.encode(stage.bundles().await.unwrap()[0].to_pem());
    let mut rendered =
        configuration("rendered", json!({"service": service, "caBundle": bundle}), "limitranges");
    rendered["metadata"]["annotations"] =
        json!({"cert-manager.io/inject-ca-from": "widgets/serving"});
    stage.apply(rendered).await.unwrap();
    for code in ["no-readiness-probe", "no-disruption-budget", "rendered-ca-bundle"] {
        found(&stage, code).await;
    }
}

#[tokio::test]
async fn webhooks_that_block_pods_are_found_and_their_fixes_let_pods_start() {
    let stage = installed(&[]).await;
    let on_pods = |name: &str, namespace: &str| {
        configuration(
            name,
            json!({"service": {"namespace": namespace, "name": "widget-operator", "port": 9443}}),
            "pods",
        )
    };
    let pod = json!({
        "metadata": {"generateName": "widget-operator-"},
        "spec": stage.get(DEPLOYMENT).await.unwrap()["spec"]["template"]["spec"],
    });
    let pods_in = |namespace: &str| format!("/api/v1/namespaces/{namespace}/pods");
    stage.apply(on_pods("first", "widgets")).await.unwrap();
    assert_fix_unblocks(&stage, "blocks-system", (&pods_in("kube-system"), &pod)).await;
    assert_fix_unblocks(&stage, "blocks-own-pods", (&pods_in("widgets"), &pod)).await;

    let both =
        [found(&stage, "blocks-own-pods").await, found(&stage, "blocks-system").await].concat();
    paste(&stage, &both, "command").await;
    assert_eq!(
        [findings(&stage, "blocks-own-pods").await, findings(&stage, "blocks-system").await]
            .concat(),
        [] as [Value; 0]
    );

    let install = widget_operator::install("default", "image");
    let twin = widget_operator::webhooks::webhooks().manifests(install).unwrap();
    for object in twin.objects().iter().filter(|object| object.metadata.namespace.is_some()) {
        stage.apply(json!(object)).await.unwrap();
    }
    stage.apply(on_pods("second", "default")).await.unwrap();
    assert_fix_unblocks(&stage, "admission-cycle", (&pods_in("widgets"), &pod)).await;
}

#[tokio::test]
async fn text_from_the_cluster_reaches_neither_the_terminal_nor_the_shell() {
    let stage = installed(&[]).await;
    let canary = stage.kubeconfig().with_file_name("canary");
    let hostile = format!("'; echo > {0}; $(echo > {0}) \x1b[2J\u{9b}\n", canary.display());
    let service = json!({"service": {"namespace": "widgets", "name": hostile}});
    stage.apply(configuration("hostile", service, "configmaps")).await.unwrap();
    let kubeconfig =
        stage.write_file("it's $(a) name", std::fs::read(stage.kubeconfig()).unwrap()).unwrap();
    let output = stage
        .command(PROGRAM)
        .args(["evenkeel", "doctor", "--kubeconfig"])
        .arg(kubeconfig)
        .output()
        .await
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(printed.contains("canary") && !printed.contains(['\x1b', '\u{9b}']), "{printed}");
    for command in printed.lines().filter_map(|line| line.strip_prefix("  run:")) {
        stage.paste(command).await.unwrap();
    }
    let path = VALIDATING.replace("widget-operator", "hostile");
    assert!(stage.get(&path).await.is_err());
    for command in printed.lines().filter_map(|line| line.strip_prefix("  undo:")) {
        stage.paste(command).await.unwrap();
    }
    let restored = stage.get(&path).await.unwrap()["webhooks"][0]["clientConfig"].take();
    assert!(restored["service"]["name"] == hostile && !canary.exists());
}
