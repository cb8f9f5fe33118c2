//! `evenkeel migrate`, and the library's `Migration`.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, ensure};
use evenkeel_e2e::gadgets::{self, CRD, TARGET, apply, gadget, stored_versions};
use evenkeel_e2e::programs::gadget::Release;
use evenkeel_e2e::repeats;
use evenkeel_e2e::stage::{self, IMAGE, MUTATING, NAME, NAMESPACE, Stage};
use evenkeel_e2e::traffic::{widget, widgets};
use evenkeel_testkit::until;
use kube::config::Kubeconfig;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;

use crate::{PROGRAM, evenkeel, installed};

const MIGRATE: [&str; 4] = ["migrate", TARGET, "--direct", "--yes"];
const DROP: [&str; 5] = ["migrate", TARGET, "--direct", "--yes", "--drop=v1alpha1"];
const BOTH: [&str; 2] = ["v1alpha1", "v1"];

async fn with_old_objects(count: usize) -> Stage {
    gadgets::stored_in_the_old_version(Path::new(PROGRAM), count).await.unwrap()
}

async fn list(stage: &Stage) -> Vec<Value> {
    let path = gadgets::path("v1") + "?limit=500";
    serde_json::from_value(stage.get(&path).await.unwrap()["items"].take()).unwrap()
}

fn specs(objects: &[Value]) -> Vec<&Value> {
    objects.iter().map(|object| &object["spec"]).collect()
}

/// With the old version gone, an object that is still stored in it can be neither read nor applied.
async fn assert_the_old_version_can_go(stage: &Stage, before: &[Value]) {
    stage.apply(gadgets::manifests(Release::Last).unwrap()).await.unwrap();
    let is_gone = || async {
        ensure!(stage.get(&(gadgets::path("v1alpha1") + "/g0")).await.is_err(), "it is served");
        Ok(())
    };
    until("v1alpha1 has gone", is_gone).await.unwrap();
    let after = list(stage).await;
    assert_eq!(specs(&after), specs(before));
    let owned = json!({"f:spec": {
        "f:replicas": {},
        "f:contact": {"f:team": {}},
        "f:listeners": {r#"k:{"name":"web"}"#: {".": {}, "f:name": {}, "f:number": {}}},
    }});
    for object in &after {
        let entries = object["metadata"]["managedFields"].as_array().unwrap();
        let helm = entries.iter().find(|entry| entry["manager"] == "helm").unwrap();
        assert_eq!((&helm["apiVersion"], &helm["fieldsV1"]), (&json!("example.com/v1"), &owned));
    }
    apply(stage, "painter", &gadget("v1", "g0", json!({"color": "red"}))).await.unwrap();
}

/// How many writes the operator has admitted, dry runs included.
async fn admitted(stage: &Stage) -> anyhow::Result<usize> {
    let metrics = stage.pods.pods()[0].get("/metrics").await?;
    let series =
        metrics.lines().find(|it| it.contains("validate.gadgets") && it.contains("allowed"));
    Ok(series.and_then(|line| line.rsplit(' ').next()).unwrap_or("0").parse()?)
}

/// Starts a migration, and returns once it has made its check and asks whether to go on.
async fn asking(stage: &Stage) -> Child {
    let mut command = stage.command(PROGRAM);
    command.args(["evenkeel", "migrate", TARGET]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut said = Vec::new();
    BufReader::new(child.stderr.as_mut().unwrap()).read_until(b']', &mut said).await.unwrap();
    let said = String::from_utf8(said).unwrap();
    assert!(said.contains("take v1alpha1 out of storedVersions\nGo on? [y/N]"), "{said}");
    child
}

async fn answer(mut child: Child, text: &str) -> (i32, String) {
    child.stdin.take().unwrap().write_all(text.as_bytes()).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[tokio::test]
async fn killed_at_random_points_it_loses_nothing() {
    const COUNT: usize = 120;
    let (stage, mut rng) = (with_old_objects(COUNT).await, fastrand::Rng::with_seed(1));
    let (before, mut left, mut kills_while_writing) = (list(&stage).await, COUNT, 0);
    for _ in 0..repeats(4, 12) {
        // Each run makes two dry runs of every object, and then another before each write.
        let goal = admitted(&stage).await.unwrap() + rng.usize(COUNT * 7 / 4..COUNT * 3);
        let mut command = stage.command(PROGRAM);
        let mut run = command
            .arg("evenkeel")
            .args(DROP)
            .arg("--rate=200")
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let is_there = || async {
            ensure!(admitted(&stage).await? >= goal, "it is not");
            Ok(())
        };
        until("it is far enough", is_there).await.unwrap();
        run.kill().await.unwrap();
        let now = list(&stage).await;
        assert_eq!(specs(&now), specs(&before));
        let was_left = left;
        left = now
            .iter()
            .filter(|it| it["metadata"]["managedFields"].to_string().contains("v1alpha1"))
            .count();
        kills_while_writing += usize::from(0 < left && left < was_left);
        assert_eq!(stored_versions(&stage).await.unwrap(), BOTH);
    }
    assert!(kills_while_writing > 0);
    let (code, report) = evenkeel(&stage, &DROP).await;
    assert_eq!((code, &report["outcome"]["moved"]), (0, &json!(left)), "{report:#}");
    assert_the_old_version_can_go(&stage, &before).await;
}

#[tokio::test]
async fn a_no_a_new_storage_version_and_a_denied_object_each_leave_stored_versions_alone() {
    let stage = with_old_objects(3).await;
    let before = list(&stage).await;
    let (code, said) = answer(asking(&stage).await, "\n").await;
    assert!(code == 2 && said.contains("nothing was changed"), "{said}");
    assert_eq!(list(&stage).await, before);

    // It is changed and changed back, and an object may have been stored in between.
    let run = asking(&stage).await;
    for release in [Release::Third, Release::Fourth] {
        stage.apply(gadgets::manifests(release).unwrap()).await.unwrap();
    }
    let (code, said) = answer(run, "y\n").await;
    assert!(code == 1 && said.contains("the CRD has changed meanwhile"), "{said}");
    assert_eq!(stored_versions(&stage).await.unwrap(), BOTH);

    let g1 = gadgets::path("v1") + "/g1";
    let label = |value: Value| json!({"metadata": {"labels": {"obsolete": value}}});
    stage.send("PATCH", &g1, &label("yes".into())).await.unwrap();
    stage.pods.roll(&gadgets::template(&stage, Release::Fourth)).await.unwrap();
    let (code, report) = evenkeel(&stage, &MIGRATE).await;
    let (outcome, blocked) = (&report["outcome"], &report["outcome"]["blocked"]["first"][0]);
    assert_eq!(
        (code, &blocked["object"], &outcome["rewritten"]),
        (1, &json!("default/g1"), &json!(2)),
        "{report:#}"
    );
    assert!(blocked["cause"].to_string().contains("takes no obsolete gadget"), "{blocked}");
    assert_eq!(stored_versions(&stage).await.unwrap(), BOTH);

    stage.send("PATCH", &g1, &label(Value::Null)).await.unwrap();
    for _ in 0..2 {
        assert_eq!(evenkeel(&stage, &MIGRATE).await.0, 0);
        assert_eq!(stored_versions(&stage).await.unwrap(), ["v1"]);
    }
    for (flag, says) in [
        ("--namespace=default", "of every namespace"),
        ("--drop=v1", "is its storage version"),
        ("--drop=v1aplha1", "names a version v1aplha1"),
    ] {
        let (code, said) = evenkeel(&stage, &["migrate", TARGET, flag]).await;
        assert!(code == 2 && said.to_string().contains(says), "{said}");
    }
}

#[tokio::test]
async fn it_frees_objects_whose_managers_name_a_version_that_has_already_gone() {
    let stage = with_old_objects(1).await;
    assert_eq!(evenkeel(&stage, &MIGRATE).await.0, 0);
    stage.apply(gadgets::manifests(Release::Last).unwrap()).await.unwrap();
    stage.pods.roll(&gadgets::template(&stage, Release::Last)).await.unwrap();
    let before = list(&stage).await;
    let (code, report) = evenkeel(&stage, &DROP).await;
    assert_eq!((code, &report["outcome"]["moved"]), (0, &json!(1)), "{report:#}");
    assert_eq!(specs(&list(&stage).await), specs(&before));
    apply(&stage, "helm", &gadget("v1", "g0", json!({"replicas": 9}))).await.unwrap();
    apply(&stage, "painter", &gadget("v1", "g0", json!({"color": "red"}))).await.unwrap();
}

#[tokio::test]
async fn the_library_migrates_with_only_its_own_rules() {
    let stage = with_old_objects(5).await;
    let before = list(&stage).await;
    let migration = evenkeel::Migration::of(Release::Fourth.conversion()).dropping("v1alpha1");
    let kubeconfig =
        Kubeconfig::read_from(stage.kubeconfig_of(NAMESPACE, NAME).await.unwrap()).unwrap();
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await;
    let client = kube::Client::try_from(config.unwrap()).unwrap();
    let refusal = migration.run(client.clone()).await.unwrap_err().to_string();
    assert!(refusal.contains("cannot list gadgets"), "{refusal}");

    let install = evenkeel::Install::in_cluster(NAMESPACE, IMAGE);
    let install = migration.rules().into_iter().fold(install, evenkeel::Install::cluster_rule);
    stage.apply(Release::Fourth.webhooks().manifests(install).unwrap()).await.unwrap();
    // As two replicas would.
    let (one, other) = tokio::join!(migration.run(client.clone()), migration.run(client));
    assert_eq!(
        (one.map_err(|it| it.to_string()), other.map_err(|it| it.to_string())),
        (Ok(()), Ok(()))
    );
    assert_eq!(stage.get(CRD).await.unwrap()["status"]["storedVersions"], json!(["v1"]));
    assert_the_old_version_can_go(&stage, &before).await;
}

/// Kubernetes 1.37 has a controller for this, whose writes nobody checks.
#[tokio::test]
async fn the_rewrite_is_never_handed_to_the_cluster() {
    let stage = with_old_objects(2).await;
    let handed_over = || async {
        let creates = r#"storageversionmigrations",scope="resource",subresource="",verb="POST"#;
        let count = stage.metric("apiserver_request_total", creates).await?;
        (count > 0.0).then_some(()).context("no StorageVersionMigration was made")
    };
    tokio::select! {
        (code, report) = evenkeel(&stage, &MIGRATE) => assert_eq!(code, 0, "{report:#}"),
        Ok(()) = until("it is handed over", handed_over) => {}
    }
    handed_over().await.unwrap_err();
    assert_eq!(stored_versions(&stage).await.unwrap(), ["v1"]);
}

#[tokio::test]
async fn the_library_writes_nothing_that_would_be_altered_unless_that_is_waived() {
    let stage = installed(&["--stored-as=v1alpha1"]).await;
    stage.serve(&stage.example(), 1).await.unwrap();
    stage.send("DELETE", MUTATING, &json!({})).await.unwrap();
    let (path, bare) = (widgets("v1alpha1"), widget("v1alpha1", "sample", json!({"size": 1})));
    let has_color = || async {
        let tried = stage.send("POST", &format!("{path}?dryRun=All"), &bare).await?;
        anyhow::Ok(tried["metadata"].get("annotations").is_some())
    };
    let await_color = async |wanted: bool| {
        let is_so = || async { has_color().await?.eq(&wanted).then_some(()).context("it is not") };
        until("the mutator has come or gone", is_so).await.unwrap();
    };
    await_color(false).await;
    stage.send("POST", &path, &widget("v1alpha1", "a", json!({"size": 1}))).await.unwrap();
    stage.apply(stage::manifests(&[]).unwrap()).await.unwrap();
    await_color(true).await;

    let color = async || stage.get(&(widgets("v1") + "/a")).await.unwrap()["spec"]["color"].take();
    let migration = evenkeel::Migration::of(widget_operator::webhooks::versions());
    let refusal = migration.run(stage.client()).await.unwrap_err().to_string();
    assert!(refusal.contains("spec.color would gain a value"), "{refusal}");
    assert_eq!(color().await, Value::Null);
    migration.waive("spec.color").run(stage.client()).await.unwrap();
    assert_eq!(color().await, "blue");
}
