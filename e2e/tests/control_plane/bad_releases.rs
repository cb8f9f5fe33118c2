//! No replica takes the place of one that can answer a call which it cannot.

use anyhow::Result;
use evenkeel_cluster::load::Tally;
use evenkeel_e2e::application::{Application, Behaviour, samples};
use evenkeel_e2e::issuer::Layout;
use evenkeel_e2e::programs::variant::NEXT_WEBHOOK;
use evenkeel_e2e::stage;
use evenkeel_e2e::stage::{CRD, IMAGE, NAMESPACE, Stage, TARGETS, VALIDATING};
use evenkeel_e2e::traffic::{during, during_with, steady, widget, widgets};
use evenkeel_testkit::lab::{Pod, Template, until};
use serde_json::json;

use crate::{add_endpoint, assert_lossless, event_from, installed, serving};

pub const CHECKS: &str = "/readyz?verbose";
pub const ALL: [&str; 3] =
    ["mutating/widget-operator", "validating/widget-operator", "crd/widgets.example.com"];

async fn start(stage: &Stage, template: &Template) -> Pod {
    stage.pods.start(template, 1).await.unwrap().remove(0)
}

/// Waits until `pod` says that it yields to a peer, and why, in `/readyz` and in an Event.
async fn assert_held(stage: &Stage, pod: &Pod, why: &str) {
    event_from(stage, pod, "NotReady", why).await;
    let checks = pod.shows(CHECKS, why).await.unwrap();
    assert!(checks.contains("serves meanwhile") && checks.ends_with("not ready\n"), "{checks}");
}

fn sidecar(stage: &Stage, application: &Application) -> Template {
    stage.sidecar(&ALL).args([application.upstream()]).env("EVENKEEL_CONNECTION_AGE", "0s")
}

async fn await_serving(stage: &Stage) {
    let client = stage.client();
    for sample in samples() {
        let passes =
            || async { sample.send(&client).await.map_err(|it| anyhow::anyhow!("{it:?}")) };
        until("the application is asked", passes).await.unwrap();
    }
}

async fn under_load<T>(stage: &Stage, event: impl Future<Output = Result<T>>) -> Result<Tally> {
    during_with(&[stage], samples(), steady(), event).await
}

#[tokio::test]
async fn a_rollback_past_a_webhook_or_a_stored_version_stalls_until_those_are_removed() {
    let next = ["--next-release", "--stored-as=v2"];
    let stage = installed(&next).await;
    stage.serve(&stage.variant(&next), 1).await.unwrap();
    let pod = start(&stage, &stage.example()).await;
    let rollback = async {
        assert_held(&stage, &pod, "the path /validate/color.widgets.example.com").await;
        let refusal = stage.apply(stage::manifests(&[])?).await.unwrap_err().to_string();
        assert!(refusal.contains("storedVersions"), "{refusal}");
        assert_held(&stage, &pod, "cannot answer the version widgets.example.com/v2").await;

        let storage = |at, is| json!({"op": "add", "path": format!("/spec/versions/{at}/storage"), "value": is});
        let versions = stage.get(CRD).await?["spec"]["versions"].take();
        let each = versions.as_array().unwrap().iter().enumerate();
        stage
            .send("PATCH", CRD, &each.map(|(at, it)| storage(at, it["name"] == "v1")).collect())
            .await?;
        let migrated = json!({"status": {"storedVersions": ["v1"]}});
        stage.send("PATCH", &format!("{CRD}/status"), &migrated).await?;
        stage.apply(stage::manifests(&[])?).await?;
        pod.ready().await
    };
    assert_lossless(during(&[&stage], steady(), rollback).await);
}

#[tokio::test]
async fn a_rollback_past_the_first_webhook_of_a_kind_stalls_until_its_configuration_goes() {
    let stage = serving().await;
    let pod = start(&stage, &stage.variant(&["--no-validation"])).await;
    let held = async {
        assert_held(&stage, &pod, "the path /validate/validate.widgets.example.com").await;
        Ok(())
    };
    assert_lossless(during(&[&stage], steady(), held).await);
    stage.send("DELETE", VALIDATING, &json!({})).await.unwrap();
    pod.ready().await.unwrap();
}

#[tokio::test]
async fn a_dormant_webhook_holds_no_release_back_and_fails_no_check() {
    let stage = installed(&["--next-release"]).await;
    let dormant = widget_operator::install(NAMESPACE, IMAGE).dormant(NEXT_WEBHOOK);
    let next = stage::variant(&["--next-release"]).unwrap().webhooks().manifests(dormant).unwrap();
    stage.apply(next).await.unwrap();
    stage
        .apply(
            stage::manifests(&[])
                .unwrap()
                .to_string()
                .split("\n---\n")
                .find(|it| it.contains("kind: CustomResourceDefinition"))
                .unwrap(),
        )
        .await
        .unwrap();
    assert_eq!(stage.get(VALIDATING).await.unwrap()["webhooks"][1]["name"], NEXT_WEBHOOK);
    for template in [stage.variant(&["--next-release"]), stage.example()] {
        let pod = stage.pods.start_ready(&template, 1).await.unwrap().remove(0);
        pod.shows(CHECKS, "[+]registration ok\n[+]calls ok").await.unwrap();
    }
}

#[tokio::test]
async fn a_sidecar_with_a_broken_application_stalls() {
    let stage = installed(&["--no-guard"]).await;
    let sound = Application::plain(Behaviour::Sound).await.unwrap();
    let old = stage.pods.start_ready(&sidecar(&stage, &sound), 1).await.unwrap().remove(0);
    await_serving(&stage).await;
    // An alert needs the series to be there before its first failure.
    old.shows("/metrics", r#"outcome="failed"} 0"#).await.unwrap();
    let releases = async {
        for (application, why) in [
            (Application::plain(Behaviour::NotFound).await?, "a review gets 404"),
            (Application::plain(Behaviour::Failing).await?, "a review gets 500: no database"),
            (Application::plain(Behaviour::NoUid).await?, "the reply's uid is null"),
            (Application::plain(Behaviour::BadPatch).await?, "the patch does not apply"),
            (Application::plain(Behaviour::Nonsense).await?, "is no review: <h1>"),
            (
                Application::plain(Behaviour::DroppedVersion).await?,
                "version widgets.example.com/v1alpha1",
            ),
            (Application::secure(Behaviour::Sound).await?, "leave out --plain-http"),
        ] {
            let pod = start(&stage, &sidecar(&stage, &application)).await;
            assert_held(&stage, &pod, why).await;
            pod.terminate();
            pod.gone().await?;
        }
        Ok(())
    };
    assert_lossless(under_load(&stage, releases).await);
}

#[tokio::test]
async fn an_application_that_dislikes_the_canary_starts_and_rolls_and_still_holds_a_404_back() {
    let stage = installed(&["--no-guard"]).await;
    let broken = Application::plain(Behaviour::NotFound).await.unwrap();
    for dislike in [Behaviour::Picky, Behaviour::Sloppy] {
        let application = Application::plain(dislike).await.unwrap();
        stage.pods.start_ready(&sidecar(&stage, &application), 2).await.unwrap();
        await_serving(&stage).await;
        let releases = async {
            let pod = start(&stage, &sidecar(&stage, &broken)).await;
            assert_held(&stage, &pod, "a review gets 404").await;
            pod.terminate();
            pod.gone().await?;
            stage.pods.roll(&sidecar(&stage, &application)).await
        };
        assert_lossless(under_load(&stage, releases).await);
        stage.pods.stop().await.unwrap();
    }
}

#[tokio::test]
async fn a_replica_whose_real_replies_are_unusable_hands_them_on_and_steps_back_until_it_is_mended()
{
    let stage = installed(&["--no-guard"]).await;
    let sound = Application::plain(Behaviour::Sound).await.unwrap();
    let careless = Application::plain(Behaviour::DenialsLackUid).await.unwrap();
    let old = stage.pods.start_ready(&sidecar(&stage, &sound), 2).await.unwrap();
    await_serving(&stage).await;
    let release = async {
        let pod = start(&stage, &sidecar(&stage, &careless)).await;
        assert_held(&stage, &pod, "in a real call, the reply's uid is null").await;
        careless.behaviour.send_replace(Behaviour::Sound);
        pod.shows(CHECKS, "[+]calls ok").await?;
        pod.ready().await
    };
    assert_lossless(under_load(&stage, release).await);

    // A fault that all share leaves them Ready, and the API server gets the 500 and not a 503.
    for application in [&sound, &careless] {
        application.behaviour.send_replace(Behaviour::Failing);
    }
    let (client, sample) = (stage.client(), samples().remove(0));
    let all_fail = || async {
        let fault = format!("{:?}", sample.send(&client).await);
        anyhow::ensure!(fault.contains("an error on the server"), "{fault}");
        for pod in &old {
            let checks = pod.get(CHECKS).await?;
            anyhow::ensure!(checks.contains("[!]calls") && checks.ends_with("\nok\n"), "{checks}");
        }
        Ok(())
    };
    until("all fail, and stay Ready", all_fail).await.unwrap();
}

#[tokio::test]
async fn a_sole_replica_that_fails_all_but_dry_runs_soon_passes_its_own_error_on() {
    let stage = installed(&["--no-guard"]).await;
    let application = Application::plain(Behaviour::FailingForReal).await.unwrap();
    let pod = stage.pods.start_ready(&sidecar(&stage, &application), 1).await.unwrap().remove(0);
    await_serving(&stage).await;
    let (path, object) = (widgets("v1"), widget("v1", "real", json!({"replicas": 1})));
    let is_passed_on = || async {
        let fault = format!("{:?}", stage.send("POST", &path, &object).await);
        anyhow::ensure!(fault.contains("an error on the server"), "{fault}");
        Ok(())
    };
    until("the API server gets the 500", is_passed_on).await.unwrap();
    let checks = pod.shows(CHECKS, "its real calls get unusable replies").await.unwrap();
    assert!(checks.ends_with("\nok\n"), "{checks}");
}

#[tokio::test]
async fn a_first_sidecar_is_held_only_by_what_the_pods_before_it_really_answer() {
    let stage = installed(&["--no-guard"]).await;
    let broken = Application::plain(Behaviour::NotFound).await.unwrap();
    let cold = stage.pods.start_ready(&sidecar(&stage, &broken), 1).await.unwrap().remove(0);
    cold.shows(CHECKS, "[!]calls waived: cannot answer the path /convert").await.unwrap();
    stage.settled().await.unwrap();
    cold.kill();
    cold.gone().await.unwrap();

    let stranger = Application::secure(Behaviour::Sound).await.unwrap();
    let port = json!([{"name": "webhook", "port": stranger.address.port()}]);
    add_endpoint(&stage, "stranger", port).await;
    let pod = start(&stage, &sidecar(&stage, &broken)).await;
    assert_held(&stage, &pod, "replica stranger serves meanwhile").await;

    // A registration that has long led nowhere is no reason to stall.
    stranger.behaviour.send_replace(Behaviour::NotFound);
    stage.pods.start_ready(&sidecar(&stage, &broken), 1).await.unwrap();
}

#[tokio::test]
async fn a_pod_whose_calls_hang_steps_back_unless_all_of_them_hang() {
    let stage = installed(&["--no-guard"]).await;
    let quick = json!([{"op": "add", "path": "/webhooks/0/timeoutSeconds", "value": 2}]);
    stage.send("PATCH", TARGETS[0], &quick).await.unwrap();
    let mut pods = Vec::new();
    for _ in 0..2 {
        let application = Application::plain(Behaviour::Sound).await.unwrap();
        let pod =
            stage.pods.start_ready(&sidecar(&stage, &application), 1).await.unwrap().remove(0);
        pods.push((pod, application));
    }
    await_serving(&stage).await;
    let [(first, its_application), (second, the_other)] = &pods[..] else { unreachable!() };
    let only_v1 = || samples().into_iter().take(1).collect();

    its_application.behaviour.send_replace(Behaviour::HangingOnRealCalls);
    let steps_back = async {
        assert_held(&stage, first, "its calls time out").await;
        anyhow::Ok(())
    };
    let lost = during_with(&[&stage], only_v1(), steady(), steps_back).await.unwrap();
    println!("until it stepped back: {lost}");
    assert!(lost.failed() > 0 && lost.failed() < lost.sent / 2, "{lost}");

    the_other.behaviour.send_replace(Behaviour::HangingOnRealCalls);
    let (client, sample) = (stage.client(), samples().remove(0));
    let all_hang = || async {
        futures::future::join_all((0..8).map(|_| sample.send(&client))).await;
        for pod in [first, second] {
            let checks = pod.get(CHECKS).await?;
            anyhow::ensure!(
                checks.contains("[!]calls waived") && checks.ends_with("\nok\n"),
                "{checks}"
            );
        }
        Ok(())
    };
    until("both hang, and both are Ready", all_hang).await.unwrap();

    for (_, application) in &pods {
        application.behaviour.send_replace(Behaviour::Sound);
    }
    await_serving(&stage).await;
    for pod in [first, second] {
        pod.shows(CHECKS, "[+]calls ok").await.unwrap();
    }
}

#[tokio::test]
async fn a_release_whose_handlers_hang_stalls() {
    let stage = installed(&["--no-guard"]).await;
    let [sound, hanging] = [Behaviour::Sound, Behaviour::Hanging].map(Application::plain);
    let (sound, hanging) = (sound.await.unwrap(), hanging.await.unwrap());
    stage.pods.start_ready(&sidecar(&stage, &sound), 1).await.unwrap();
    await_serving(&stage).await;
    let release = async {
        let pod = start(&stage, &sidecar(&stage, &hanging)).await;
        assert_held(&stage, &pod, "a review gets no reply in time").await;
        hanging.behaviour.send_replace(Behaviour::Sound);
        pod.ready().await
    };
    assert_lossless(under_load(&stage, release).await);
}

#[tokio::test]
async fn a_sidecar_keeps_the_certificate_that_an_undeclared_crd_needs_and_names_it() {
    let stage = installed(&["--no-guard", "--adopt=theirs"]).await;
    let search = "kubectl create clusterrole search --verb=get,list \
                  --resource=crd,mutatingwebhookconfigurations,validatingwebhookconfigurations && \
                  kubectl create clusterrolebinding search --clusterrole=search \
                  --serviceaccount=widgets:widget-operator";
    stage.paste(search).await.unwrap();
    let issue = Layout::CertManager.issue().unwrap();
    stage::put_secret(&stage, "theirs", &issue.secret).await.unwrap();
    for target in TARGETS {
        stage::set_bundles(&stage, target, &issue.bundle, "cainjector").await.unwrap();
    }
    let application = Application::plain(Behaviour::Sound).await.unwrap();
    let unaware = stage.sidecar(&ALL[..2]).args([application.upstream()]);
    let unaware = unaware.env("EVENKEEL_CONNECTION_AGE", "0s");
    let adopting = unaware.clone().args(["--adopt=theirs"]);
    stage.pods.start_ready(&adopting, 1).await.unwrap();
    await_serving(&stage).await;

    let crd = "customresourcedefinition/widgets.example.com";
    let life = async {
        stage.rotate(&[]).await?;
        let pod = stage.pods.roll(&adopting).await?.remove(0);
        event_from(&stage, &pod, "UndeclaredTarget", crd).await;
        pod.shows(CHECKS, &format!("{crd} points at our Service")).await?;

        let without_the_old_key = start(&stage, &unaware).await;
        assert_held(&stage, &without_the_old_key, crd).await;
        without_the_old_key.terminate();
        without_the_old_key.gone().await?;
        let declared = sidecar(&stage, &application).args(["--adopt=theirs"]);
        let pod = stage.pods.roll(&declared).await?.remove(0);
        pod.shows("/metrics", r#"expiry_timestamp_seconds{certificate="root"}"#).await
    };
    assert_lossless(under_load(&stage, life).await);
}
