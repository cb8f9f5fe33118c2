//! Webhooks that check the API server's client certificate.

use std::fs;
use std::path::Path;

use anyhow::ensure;
use evenkeel_core::pki::Bundle;
use evenkeel_e2e::application::{Application, samples};
use evenkeel_e2e::caller::{Caller, NAME};
use evenkeel_e2e::direct::Dialer;
use evenkeel_e2e::stage::{IMAGE, NAMESPACE, Stage};
use evenkeel_e2e::{stage, traffic};
use evenkeel_testkit::lab::{ControlPlane, until};

use crate::{PROGRAM, assert_lossless, evenkeel};

#[tokio::test(flavor = "multi_thread")]
async fn rollouts_lose_nothing_while_every_other_caller_is_refused_and_the_doctor_knows() {
    let caller = Caller::new().unwrap();
    let plane = ControlPlane::start_with_flags(&[&caller.flag()]).await.unwrap();
    let install = widget_operator::install(NAMESPACE, IMAGE).service_port(8443);
    let manifests = stage::variant(&[]).unwrap().webhooks().manifests(install).unwrap();
    let stage = Stage::on(plane, Path::new(PROGRAM), manifests).await.unwrap();
    stage.serve(&stage.example(), 2).await.unwrap();
    let file = stage.write_file("callers.crt", fs::read(caller.ca()).unwrap()).unwrap();
    let checking =
        stage.example().env("EVENKEEL_CLIENT_CA", &file).env("EVENKEEL_CLIENT_NAMES", NAME);
    let rollouts = async {
        stage.pods.roll(&checking).await?;
        stage.pods.roll(&checking).await
    };
    assert_lossless(traffic::during(&[&stage], traffic::steady(), rollouts).await);

    let pod = &stage.pods.pods()[0];
    pod.shows("/readyz?verbose", "[+]client-ca ok").await.unwrap();
    let dialer = Dialer::new(pod.address(), &stage.bundles().await.unwrap()[0]).unwrap();
    let path = "/validate/validate.widgets.example.com";
    assert_eq!(dialer.connect().await.unwrap().post(path, "{}").await.unwrap().status(), 403);

    let identity = format!("--client-cert={}", caller.identity().display());
    for (args, code, says) in [
        (&["doctor", "--review"][..], 0, "it wants a client certificate"),
        (&["probe"], 0, "\"ok\":true"),
        (&["probe", "--review"], 2, "give one with --client-cert"),
        (&["probe", "--review", &identity], 0, "\"ok\":true"),
        (&["roundtrip", "crd/widgets.example.com", "--count=5"], 0, ""),
    ] {
        let (exit, printed) = evenkeel(&stage, args).await;
        assert!(exit == code && printed.to_string().contains(says), "{args:?}: {exit} {printed:#}");
    }

    // The control: under another CA the API server is refused too, and the doctor says why.
    fs::copy(Caller::new().unwrap().ca(), &file).unwrap();
    stage.pods.roll(&checking).await.unwrap();
    let refused = || async {
        let faults = format!("{:?}", traffic::faults(&stage).await);
        ensure!(faults.contains("needs a client certificate"), "{faults}");
        Ok(())
    };
    until("the API server is refused", refused).await.unwrap();
    let (exit, printed) = evenkeel(&stage, &["doctor"]).await;
    assert!(exit == 1 && printed.to_string().contains("kubeConfigFile"), "{printed:#}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sidecar_checks_the_callers_and_has_its_own_certificate_for_the_application() {
    let caller = Caller::new().unwrap();
    let plane = ControlPlane::start_with_flags(&[&caller.flag()]).await.unwrap();
    let manifests = stage::manifests(&["--no-guard"]).unwrap();
    let stage = Stage::on(plane, Path::new(PROGRAM), manifests).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (client_dir, late_ca) = (folder.path().join("client"), folder.path().join("late.crt"));
    let sidecar = |upstream: String| {
        let targets =
            ["mutating/widget-operator", "validating/widget-operator", "crd/widgets.example.com"];
        stage.sidecar(&targets).args([format!("--upstream=https://{upstream}")])
    };
    let with_identity =
        |upstream| sidecar(upstream).args(["--client-dir".as_ref(), client_dir.as_os_str()]);
    let start = async |template| stage.pods.start(&template, 1).await.unwrap().remove(0);

    let unchecked = start(with_identity(stage.address().to_string())).await;
    unchecked.gone().await.unwrap();
    assert!(unchecked.log().contains("set EVENKEEL_CLIENT_CA"), "{}", unchecked.log());

    // It starts before the application does, which may be what makes the callers' CA.
    let first =
        start(with_identity(stage.address().to_string()).env("EVENKEEL_CLIENT_CA", &late_ca)).await;
    first.shows("/readyz?verbose", "[-]client-ca failed: cannot use").await.unwrap();
    first.kill();
    fs::copy(caller.ca(), &late_ca).unwrap();
    let ca = Bundle::from_pem(&fs::read(client_dir.join("ca.crt")).unwrap());
    let application = Application::demanding(&ca[0]).await.unwrap();
    let upstream = || application.address.to_string();

    let without = start(sidecar(upstream())).await;
    without.shows("/readyz?verbose", "give evenkeel inject --client-auth").await.unwrap();
    without.kill();

    let checking = with_identity(upstream()).env("EVENKEEL_CLIENT_CA", &late_ca);
    let pod = stage.pods.start_ready(&checking, 1).await.unwrap().remove(0);
    traffic::await_passing(&stage, &samples()).await.unwrap();
    let dialer = Dialer::new(pod.address(), &stage.bundles().await.unwrap()[0]).unwrap();
    for (path, status) in [
        ("/any", 403),
        ("/validate/validate.widgets.example.com", 403),
        ("/convert/widgets.example.com/../../any", 403),
        // The API server has no certificate for these.
        ("/convert/widgets.example.com", 200),
    ] {
        assert_eq!(
            dialer.connect().await.unwrap().post(path, "{}").await.unwrap().status(),
            status
        );
    }
    let rollout = stage.pods.roll(&checking);
    assert_lossless(traffic::during_with(&[&stage], samples(), traffic::steady(), rollout).await);
}
