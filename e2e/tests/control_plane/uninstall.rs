//! The Job that a chart runs before an uninstall, as a process. Real pods run it with its own RBAC.

use anyhow::Context;
use evenkeel_e2e::cases::Authority;
use evenkeel_e2e::charts::{Helm, Printed, finish};
use evenkeel_e2e::stage::{CRD, IMAGE, NAME, NAMESPACE, VALIDATING, create_namespace};
use evenkeel_e2e::traffic::{widget, widgets};
use evenkeel_e2e::{gadgets, stage, traffic};
use evenkeel_testkit::lab::{Cluster, ControlPlane, StandIn, Tool, until};
use serde_json::json;

use crate::evidence::Server;
use crate::readiness::with_objects_stored_in_the_old_version;
use crate::{PROGRAM, chart_replica, planted};

async fn run_job(cluster: &Cluster) -> anyhow::Result<Printed> {
    run_job_of(cluster, &["widget-operator", "run"]).await
}

/// As Helm does, it first makes the Job. A control plane starts no pod for it.
async fn run_job_of(cluster: &Cluster, args: &[&str]) -> anyhow::Result<Printed> {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "job", "image": IMAGE}]});
    let metadata = json!({"name": format!("{NAME}-uninstall"), "namespace": NAMESPACE});
    let spec = json!({"template": {"spec": pod}});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec});
    cluster.apply(job).await?;
    run_with_the_variable(cluster, args).await
}

async fn run_with_the_variable(cluster: &Cluster, args: &[&str]) -> anyhow::Result<Printed> {
    let mut job = cluster.command(PROGRAM);
    job.args(args).env("EVENKEEL_CHART_ROLE", "uninstall").env("EVENKEEL_NAMESPACE", NAMESPACE);
    finish(job.env("EVENKEEL_LISTEN", "127.0.0.1:0").env("EVENKEEL_HEALTH_LISTEN", "127.0.0.1:0"))
        .await
}

#[tokio::test]
async fn a_stray_variable_uninstalls_nothing_with_no_job_or_with_one_that_has_failed() {
    let plane = ControlPlane::start().await.unwrap();
    create_namespace(&plane).await.unwrap();
    plane.apply(stage::manifests(&[]).unwrap()).await.unwrap();
    let is_refused = async || {
        let ran = run_with_the_variable(&plane, &["widget-operator", "run"]).await;
        let failure = ran.unwrap_err().to_string();
        assert!(failure.contains("is not running, so nothing was changed"), "{failure}");
        assert_eq!(plane.get(CRD).await.unwrap()["spec"]["conversion"]["strategy"], "Webhook");
        plane.get(VALIDATING).await.expect("the webhooks are still registered");
    };
    is_refused().await;

    // The control.
    run_job(&plane).await.unwrap();
    assert!(plane.get(VALIDATING).await.is_err());

    // Helm leaves a Job that has failed.
    plane.send("DELETE", CRD, &json!({})).await.unwrap();
    until("the CRD is gone", || async { plane.get(CRD).await.err().context("no") }).await.unwrap();
    plane.apply(stage::manifests(&[]).unwrap()).await.unwrap();
    let conditions = ["FailureTarget", "Failed"].map(|it| json!({"type": it, "status": "True"}));
    let status = json!({"status": {"startTime": "2020-01-01T00:00:00Z", "conditions": conditions}});
    let job = format!("/apis/batch/v1/namespaces/{NAMESPACE}/jobs/{NAME}-uninstall/status");
    plane.send("PATCH", &job, &status).await.unwrap();
    is_refused().await;
}

#[tokio::test]
async fn with_no_pod_to_convert_them_old_objects_are_stuck_and_the_job_says_so() {
    let stage = with_objects_stored_in_the_old_version().await;
    let failure = run_job(&stage).await.unwrap_err().to_string();
    assert!(
        failure.contains("Error: cannot list widgets") && failure.contains("uninstall again"),
        "{failure}"
    );
    assert_eq!(stage.get(CRD).await.unwrap()["spec"]["conversion"]["strategy"], "Webhook");
    stage.get(VALIDATING).await.expect("the webhooks are still registered");
    let stuck = stage.send("PATCH", &format!("{}/old-1", widgets("v1")), &json!({})).await;
    assert!(stuck.unwrap_err().to_string().contains("conversion webhook"));
}

#[tokio::test]
async fn old_objects_outlive_the_operator_whole_and_a_new_install_converts_again() {
    for tool in [Tool::Helm, Tool::Helm3] {
        let plane = ControlPlane::start().await.unwrap();
        create_namespace(&plane).await.unwrap();
        let helm = Helm::on(&plane, tool).unwrap();
        let lenient = |namespace: &str| {
            widget_operator::install(namespace, IMAGE).dormant("validate.widgets.example.com")
        };
        let old = stage::variant(&["--stored-as=v1alpha1"]).unwrap().webhooks();
        old.chart("1.0.0", lenient).unwrap().write_to(helm.path("old")).unwrap();
        helm.generate("chart", &[]).unwrap();
        helm.run("install widgets old").await.unwrap();
        let pods = StandIn::new(&plane, NAMESPACE, NAME).await.unwrap();
        pods.start_ready(&chart_replica(), 1).await.unwrap();
        traffic::await_passing(&plane, &traffic::samples()[..2]).await.unwrap();
        // They fill more than a page, and the next release would deny most of them.
        for size in 1..=110 {
            let old = widget("v1alpha1", &format!("old-{size:03}"), json!({"size": size}));
            plane.send("POST", &widgets("v1alpha1"), &old).await.unwrap();
        }
        helm.run("upgrade widgets chart").await.unwrap();
        traffic::await_serving(&plane).await.unwrap();

        run_job(&plane).await.unwrap();
        run_job(&plane).await.expect("it can run twice");
        helm.run("uninstall widgets --no-hooks").await.unwrap();
        drop(pods);
        assert!(plane.get(VALIDATING).await.is_err());
        let last = format!("{}/old-110", widgets("v1"));
        let patch = json!({"metadata": {"labels": {"a": "b"}}});
        let changed =
            until("it can be changed", || plane.send("PATCH", &last, &patch)).await.unwrap();
        assert_eq!(changed["spec"], json!({"replicas": 110, "color": "blue"}));
        assert!(plane.get(&widgets("v1alpha1")).await.is_err(), "it shows the wrong schema");

        helm.run("install widgets chart").await.unwrap();
        let pods = StandIn::new(&plane, NAMESPACE, NAME).await.unwrap();
        pods.start_ready(&chart_replica(), 1).await.unwrap();
        traffic::await_serving(&plane).await.unwrap();
        // As kubectl lists. With no limit, 1.37 answers 429 until this version's cache has refilled.
        let old = plane.get(&format!("{}?limit=500", widgets("v1alpha1"))).await.unwrap();
        let sizes = old["items"].as_array().unwrap().iter().map(|it| it["spec"]["size"].as_u64());
        assert!(sizes.eq((1..=110).map(Some)), "{tool:?}: {old}");
    }
}

#[tokio::test]
async fn the_job_changes_nothing_while_the_conversion_would_lose_a_field() {
    let stage = gadgets::stored_in_the_old_version(PROGRAM.as_ref(), 3).await.unwrap();
    stage.pods.stop().await.unwrap();
    let authority = Authority::until(2100).unwrap();
    let server = planted::start_with(&authority.sound().unwrap(), None, |_, object| {
        let is_up = object["apiVersion"] == "example.com/v1alpha1";
        object["apiVersion"] = if is_up { "example.com/v1" } else { "example.com/v1alpha1" }.into();
        object["spec"] = if is_up { json!({"replicas": 0}) } else { json!({"size": 0}) };
    })
    .await;
    let config = json!({"url": format!("https://{server}"), "caBundle": authority.bundle()});
    let patch = json!([{"op": "replace", "path": "/spec/conversion/webhook/clientConfig", "value": config}]);
    stage.send("PATCH", gadgets::CRD, &patch).await.unwrap();
    // With no pod, the validator would refuse every dry run.
    stage
        .send("PATCH", VALIDATING, &json!([{"op": "remove", "path": "/webhooks/0/rules"}]))
        .await
        .unwrap();
    let (dry_run, nothing) = (gadgets::path("v1") + "/g2?dryRun=All", json!({}));
    until("it converts", || stage.send("PATCH", &dry_run, &nothing)).await.unwrap();

    let failure = run_job_of(&stage, &["gadget", "fourth"]).await.unwrap_err().to_string();
    assert!(failure.contains("g0: it would lose or change spec.ports, spec.team"), "{failure}");
    stage.get(VALIDATING).await.expect("the webhooks are still registered");
    let old = stage.get(&(gadgets::path("v1alpha1") + "/g2")).await.unwrap();
    assert_eq!(old["spec"]["size"], 2);
}

#[tokio::test]
async fn the_job_leaves_the_webhooks_in_place_if_another_would_refuse_the_rewrite() {
    let stage = gadgets::stored_in_the_old_version(PROGRAM.as_ref(), 1).await.unwrap();
    let mock = Server::start().await;
    let mut theirs = mock.webhook("theirs", "/deny", "gadgets", "Fail");
    let rule = &mut theirs["webhooks"][0]["rules"][0];
    (rule["apiGroups"], rule["operations"]) = (json!(["example.com"]), json!(["UPDATE"]));
    stage.apply(theirs).await.unwrap();
    let (dry_run, nothing) = (gadgets::path("v1") + "/g0?dryRun=All", json!({}));
    let is_refused = || async { stage.send("PATCH", &dry_run, &nothing).await.err().context("no") };
    until("their webhook is called", is_refused).await.unwrap();

    let failure = run_job_of(&stage, &["gadget", "fourth"]).await.unwrap_err().to_string();
    assert!(failure.contains("theirs.example.com"), "{failure}");
    stage.get(VALIDATING).await.expect("the webhooks are still registered");
}
