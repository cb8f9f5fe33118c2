//! Starting, restarting and uninstalling.

use std::net::TcpListener;

use anyhow::ensure;
use evenkeel::{Denial, Hook, Install, Options, Webhooks};
use evenkeel_cluster::load::{Bursts, Expectation, Pace, Sample};
use evenkeel_e2e::stage::{CRD, NAME, NAMESPACE, SECRET, VALIDATING, create_namespace};
use evenkeel_e2e::traffic::{during, during_with, steady, widget, widgets};
use evenkeel_e2e::{stage, traffic};
use evenkeel_testkit::lab::{ControlPlane, until};
use serde_json::{Value, json};

use crate::probe::configuration;
use crate::readiness::with_objects_stored_in_the_old_version;
use crate::{PROGRAM, assert_lossless, installed, revisions, serving};

#[tokio::test]
async fn ten_racing_replicas_make_one_root_and_a_restart_writes_nothing() {
    let stage = installed(&[]).await;
    let pods = stage.serve(&stage.example(), 10).await.unwrap();
    let root = stage.settled().await.unwrap().root.certificate().clone();
    assert!(stage.bundles().await.unwrap().iter().all(|bundle| bundle[..] == [root.clone()]));
    for pod in &pods {
        pod.shows("/evenkeel/report", &root.id().to_string()).await.unwrap();
    }
    assert_eq!(pods.iter().filter(|pod| pod.log().contains("RootCreated")).count(), 1);
    assert_eq!(stage.pods.pods().len(), 10);

    let before = revisions(&stage).await;
    stage.pods.stop().await.unwrap();
    stage.serve(&stage.example(), 10).await.unwrap();
    stage.pods.stop().await.unwrap();
    assert_eq!(revisions(&stage).await, before);
}

#[tokio::test]
async fn the_generated_rbac_is_enough_and_reaches_nothing_else() {
    let stage = serving().await;
    stage.send("POST", &widgets("v1"), &widget("v1", "one", json!({"replicas": 2}))).await.unwrap();
    let wait = ["wait", "widget/one", "--for=jsonpath={.status.summary}=2 blue", "--timeout=60s"];
    stage.kubectl(&wait).await.unwrap();
    for pod in stage.pods.pods() {
        pod.shows("/readyz?verbose", "[+]api ok\n[+]registration ok").await.unwrap();
        assert!(!pod.log().contains("forbidden"), "{}", pod.log());
    }
    let account = format!("--as=system:serviceaccount:{NAMESPACE}:{NAME}");
    for action in [
        "get secrets",
        "create secret generic other",
        "delete secret widget-operator-root",
        "get crd",
        "get validatingwebhookconfiguration other",
    ] {
        let args: Vec<_> = action.split(' ').chain([account.as_str(), "-n", NAMESPACE]).collect();
        assert!(
            stage.kubectl(&args).await.unwrap_err().to_string().contains("forbidden"),
            "{action}"
        );
    }
}

#[tokio::test]
async fn replicas_serve_through_a_restart_of_their_api_server() {
    let mut stage = serving().await;
    let other = stage.plane.add_api_server().await.unwrap();
    traffic::await_serving(&other).await.unwrap();
    let pods = stage.pods.pods();
    let outage = async {
        stage.plane.stop_api_server().await?;
        for pod in &pods {
            let checks = pod.shows("/readyz?verbose", "[!]api waived: cannot").await?;
            ensure!(checks.ends_with("\nok\n"), "{checks}");
        }
        stage.plane.restart_api_server().await
    };
    assert_lossless(during(&[&other], steady(), outage).await);
    traffic::await_serving(&stage).await.unwrap();
    // The watches are back too.
    stage::set_bundles(&stage, VALIDATING, "", "installer").await.unwrap();
    stage.settled().await.unwrap();
    pods[0].shows("/readyz?verbose", "[+]api ok").await.unwrap();
}

#[tokio::test]
async fn leaves_are_renewed_under_load_with_no_write() {
    let stage = installed(&[]).await;
    let short_lived =
        stage.example().env("EVENKEEL_LEAF_LIFETIME", "10s").env("EVENKEEL_CONNECTION_AGE", "0s");
    let pod = stage.serve(&short_lived, 1).await.unwrap().remove(0);
    let before = revisions(&stage).await;
    let first_leaf_has_expired = || async {
        ensure!(pod.log().matches("serving a new certificate").count() >= 4, "not yet");
        Ok(())
    };
    assert_lossless(
        during(&[&stage], steady(), until("three renewals", first_leaf_has_expired)).await,
    );
    assert_eq!(revisions(&stage).await, before);
}

/// With no wait for quiet, old replicas leave while the API server's pools still hold idle
/// connections to them, and the next burst is on its way.
#[tokio::test]
async fn parting_from_pooled_connections_loses_no_call() {
    let stage = serving().await;
    stage
        .send("POST", &widgets("v1"), &widget("v1", "stored", json!({"replicas": 1})))
        .await
        .unwrap();
    let read = Sample::get(
        &format!("{}/stored", widgets("v1alpha1")),
        Expectation::field("/spec/size", 1),
    );
    let samples = [traffic::samples(), vec![read]].concat();
    let impatient = stage.example().env("EVENKEEL_DRAIN_QUIET", "0s");
    let rollouts = async {
        stage.pods.roll(&impatient).await?;
        stage.pods.roll(&impatient).await
    };
    let bursts = Some(Bursts {
        on: std::time::Duration::from_millis(50),
        off: std::time::Duration::from_millis(400),
    });
    assert_lossless(
        during_with(&[&stage], samples, Pace { bursts, ..Pace::flat_out(24) }, rollouts).await,
    );
}

#[tokio::test]
async fn the_example_runs_outside_the_cluster_through_a_url() {
    let plane = ControlPlane::start().await.unwrap();
    create_namespace(&plane).await.unwrap();
    let address = TcpListener::bind("[::1]:0").unwrap().local_addr().unwrap();
    let install = Install::at_url(NAMESPACE, format!("https://{address}"));
    plane.apply(widget_operator::webhooks::webhooks().manifests(install).unwrap()).await.unwrap();
    let mut laptop = plane.command(PROGRAM);
    laptop.args(["widget-operator", "run"]).stderr(std::process::Stdio::null());
    laptop.env("EVENKEEL_NAMESPACE", NAMESPACE).env("EVENKEEL_LISTEN", address.to_string());
    let _laptop = laptop.env("EVENKEEL_HEALTH_LISTEN", "[::1]:0").spawn().unwrap();
    traffic::await_serving(&plane).await.unwrap();
    let mut rotate = plane.command(PROGRAM);
    rotate.args([
        "evenkeel",
        "rotate",
        "-n",
        NAMESPACE,
        "widget-operator-root",
        "--revoke",
        "--wait",
    ]);
    let rotation = async {
        ensure!(rotate.output().await?.status.success(), "the rotation failed");
        Ok(())
    };
    assert_lossless(during(&[&plane], steady(), rotation).await);
}

#[tokio::test]
async fn the_documented_uninstall_leaves_nothing_behind_or_blocked() {
    let stage = with_objects_stored_in_the_old_version().await;
    stage.serve(&stage.example(), 2).await.unwrap();

    stage::uninstall(&stage).await.unwrap();
    stage.pods.stop().await.unwrap();

    let manifests = stage::manifests(&[]).unwrap().to_string();
    for path in [SECRET, CRD, VALIDATING] {
        assert!(stage.get(path).await.unwrap_err().to_string().contains("not found"), "{path}");
    }
    assert_eq!(
        stage.kubectl_with(&["get", "--ignore-not-found", "-f", "-"], &manifests).await.unwrap(),
        ""
    );
}

#[tokio::test]
async fn the_users_own_objects_can_be_named() {
    let plane = ControlPlane::start().await.unwrap();
    let any_port = ([127, 0, 0, 1], 0).into();
    let deny = || async |_: Value, _| Err(Denial::forbidden("as declared"));
    let server = Webhooks::new("test")
        .secret("my-root")
        .validating_configuration("first")
        .validating_configuration("second")
        .validate_as(Hook::new("first.example.com").path("/first"), deny())
        .validate_as(Hook::new("second.example.com").path("/second"), deny())
        .bind_with(plane.client(), Options::default().listen(any_port).health_listen(any_port));
    let server = server.await.unwrap();
    let address = server.address();
    tokio::spawn(server.run(std::future::pending()));
    for (name, resource) in [("first", "configmaps"), ("second", "limitranges")] {
        plane
            .apply(configuration(
                name,
                json!({"url": format!("https://{address}/{name}")}),
                resource,
            ))
            .await
            .unwrap();
        let denied = || async {
            let path = format!("/api/v1/namespaces/default/{resource}?dryRun=All");
            let answer = format!(
                "{:?}",
                plane.send("POST", &path, &json!({"metadata": {"name": "a"}})).await
            );
            ensure!(answer.contains("as declared"), "{answer}");
            Ok(())
        };
        until("the webhook denies", denied).await.unwrap();
    }
    plane.get("/api/v1/namespaces/default/secrets/my-root").await.unwrap();
}
