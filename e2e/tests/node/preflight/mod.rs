//! Bad upgrades. For each, `preflight` exits with 1, the apply does break requests, and with the advice
//! followed first it breaks none.

mod release;
mod trial;

use evenkeel_e2e::cases::Authority;
use evenkeel_e2e::on_node::{await_count, restart, roll_out};
use evenkeel_e2e::ordinary::Install;
use evenkeel_e2e::programs::mock::DENIAL;
use evenkeel_e2e::traffic::{during_with, steady};
use evenkeel_testkit::lab::{Node, until};
use serde_json::{Value, json};

use self::release::{CHECK, CRD, DEPLOYMENT, Release, SECRET, SERVICE, push, remove};
use self::trial::{Trial, apply, failures_during, preflight, upgrade};
use crate::assert_lossless_with;
use crate::clinic::Clinic;
use crate::install::{self, a_crate, crates};
use crate::webhook::Webhook;

async fn store_kept_in_the_old_version(clinic: &Clinic) {
    clinic.await_pods().await;
    clinic.store_as_it_is(&a_crate("v1alpha1", "kept")).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_version_is_dropped_while_objects_are_stored_in_it() {
    let clinic = &Clinic::open().await;
    let from = Release::sound(clinic);
    let bad = from.without_the_old_version().with_flag("--without=/convert");
    let follow = async |fix: &Value| {
        clinic.paste(fix, "command").await;
        upgrade(clinic, &bad).await;
    };
    let trial = Trial { clinic, from, bad: bad.clone(), code: "version-dropped" };
    trial.run(async || store_kept_in_the_old_version(clinic).await, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_version_is_dropped_while_managed_fields_name_it() {
    let clinic = &Clinic::open().await;
    let from = Release::sound(clinic);
    let bad = from.without_the_old_version();
    let prepare = async || {
        clinic.await_pods().await;
        clinic.node.send("POST", &crates("v1"), &a_crate("v1", "kept")).await.unwrap();
        clinic.manage_kept_in("v1alpha1").await;
    };
    let follow = async |fix: &Value| {
        clinic.paste(fix, "command").await;
        upgrade(clinic, &bad).await;
    };
    Trial { clinic, from, bad: bad.clone(), code: "version-dropped" }.run(prepare, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_version_is_dropped_while_a_rule_names_only_it() {
    let clinic = &Clinic::open().await;
    let naming = |release: &Release, version: &str| {
        let rule = json!({"apiGroups": ["example.com"], "apiVersions": [version], "operations": ["CREATE"], "resources": ["crates"]});
        release.with(CHECK, |it| push(&mut it["webhooks"][0]["rules"], rule))
    };
    let sound = Release::sound(clinic);
    let (from, bad) =
        (naming(&sound, "v1alpha1"), naming(&sound, "v1alpha1").without_the_old_version());
    let (path, object) = (crates("v1") + "?dryRun=All", a_crate("v1", "bad"));
    let create = || clinic.node.send("POST", &path, &object);
    let follow = async |_: &Value| {
        upgrade(clinic, &naming(&naming(&sound, "v1alpha1"), "v1")).await;
        upgrade(clinic, &naming(&sound, "v1").without_the_old_version()).await;
        assert!(format!("{:?}", create().await).contains(DENIAL));
    };
    let trial = Trial { clinic, from, bad, code: "rule-matches-nothing" };
    trial.install(&async || {}).await;
    let diagnosis = preflight(&clinic.node, &trial.bad.text()).await;
    assert_eq!((diagnosis.code, diagnosis.errors()), (1, vec![trial.code]), "{diagnosis}");
    assert_eq!(failures_during(clinic, follow(&Value::Null)).await, [""; 0]);
    apply(clinic, &trial.bad).await.unwrap();
    until("a bad object is admitted", create).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_conversion_cannot_be_applied_away() {
    let clinic = &Clinic::open().await;
    let from = Release::sound(clinic).with(CRD, |it| {
        remove(&mut it["spec"]["conversion"]["webhook"]["clientConfig"], "caBundle")
    });
    let bad =
        from.with(CRD, |it| remove(&mut it["spec"], "conversion")).with_flag("--without=/convert");
    let prepare = async || {
        let config = json!({"clientConfig": {"caBundle": clinic.ca.bundle()}});
        let patch = json!({"spec": {"conversion": {"webhook": config}}});
        clinic
            .node
            .send("PATCH", &format!("{}?fieldManager=injector", install::CRD), &patch)
            .await
            .unwrap();
        store_kept_in_the_old_version(clinic).await;
    };
    let follow = async |fix: &Value| {
        clinic.paste(fix, "command").await;
        upgrade(clinic, &bad).await;
    };
    Trial { clinic, from, bad: bad.clone(), code: "conversion-stays" }.run(prepare, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_conversion_is_dropped_while_the_versions_differ() {
    let clinic = &Clinic::open().await;
    let from = Release::sound(clinic).with(CRD, |it| {
        let old = &mut it["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        old["properties"]["spec"]["properties"] = json!({"count": {"type": "integer"}});
        it["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["path"] = "/rename".into();
    });
    let bad = from.with(CRD, |it| it["spec"]["conversion"] = json!({"strategy": "None"}));
    let prepare = async || {
        let mut old = a_crate("v1alpha1", "kept");
        old["spec"] = json!({"count": install::SIZE});
        clinic.await_pods().await;
        clinic.store_as_it_is(&old).await;
    };
    let follow = async |fix: &Value| {
        let (_, command) = fix["advice"].as_str().unwrap().split_once("run: ").unwrap();
        clinic.run(command).await.unwrap();
        upgrade(clinic, &bad.without_the_old_version()).await;
    };
    Trial { clinic, from, bad: bad.clone(), code: "conversion-dropped" }.run(prepare, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_bundle_is_left_out_before_its_injector_has_written_it() {
    let clinic = &Clinic::open().await;
    let from = Release::sound(clinic);
    let bad = from.with(CHECK, |it| remove(&mut it["webhooks"][0]["clientConfig"], "caBundle"));
    let follow = async |_: &Value| {
        let mut injected = from.0[CHECK].clone();
        injected["webhooks"] = json!([{"name": "check.example.com", "clientConfig": {"caBundle": clinic.ca.bundle()}}]);
        let args = ["apply", "--server-side", "--field-manager=injector", "-f", "-"];
        clinic.node.kubectl_with(&args, &injected.to_string()).await.unwrap();
        upgrade(clinic, &bad).await;
    };
    Trial { clinic, from: from.clone(), bad: bad.clone(), code: "bundle-wiped" }
        .run(async || {}, follow)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_render_makes_a_new_ca() {
    let (clinic, ca) = (&Clinic::open().await, &Authority::until(2100).unwrap());
    let from = Release::sound(clinic);
    let bad = from.serving_under(ca).trusting(&[ca]);
    let follow = async |_: &Value| {
        upgrade(clinic, &from.trusting(&[&clinic.ca, ca])).await;
        upgrade(clinic, &bad.trusting(&[&clinic.ca, ca])).await;
        upgrade(clinic, &bad).await;
    };
    Trial { clinic, from: from.clone(), bad: bad.clone(), code: "ca-swapped" }
        .run(async || {}, follow)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_secret_gets_a_certificate_that_the_bundle_does_not_trust() {
    let (clinic, ca) = (&Clinic::open().await, &Authority::until(2100).unwrap());
    let from = Release::sound(clinic);
    let bad = from.serving_under(ca);
    let follow = async |_: &Value| {
        upgrade(clinic, &from.trusting(&[&clinic.ca, ca])).await;
        upgrade(clinic, &bad.trusting(&[&clinic.ca, ca])).await;
    };
    Trial { clinic, from: from.clone(), bad: bad.clone(), code: "ca-swapped" }
        .run(async || {}, follow)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_service_is_renamed_and_its_certificate_stays() {
    let clinic = &Clinic::open().await;
    let create =
        json!({"name": "create", "image": "certgen", "args": ["create", "--secret-name=hook-tls"]});
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [create]}});
    let job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "create", "namespace": "hooks"},
        "spec": {"suspend": true, "template": template},
    });
    let from = Release::sound(clinic).without_bundles().with(SECRET, |it| *it = job);
    let mut with_both = from.clone();
    with_both
        .0
        .push(from.with(SERVICE, |it| it["metadata"]["name"] = "renamed".into()).0.remove(SERVICE));
    let bad = with_both.with_client_configs(|it| it["service"]["name"] = "renamed".into());
    let follow = async |fix: &Value| {
        clinic.paste(fix, "command").await;
        upgrade(clinic, &with_both).await;
        clinic.await_endpoints("renamed", 2).await;
        upgrade(clinic, &bad).await;
    };
    let trial = Trial { clinic, from, bad: bad.clone(), code: "certificate-lacks-name" };
    trial.run(async || clinic.certgen_for("hook.hooks.svc").await, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_webhook_is_added_in_one_step() {
    let clinic = &Clinic::open().await;
    let sound = Release::sound(clinic);
    let bad = sound.with(CHECK, |it| {
        let mut added = it["webhooks"][0].clone();
        added["name"] = "added.example.com".into();
        added["clientConfig"]["service"]["path"] = "/allow".into();
        push(&mut it["webhooks"], added);
    });
    let follow = async |_: &Value| {
        upgrade(clinic, &bad.with(CHECK, |it| it["webhooks"][1]["rules"] = json!([]))).await;
        upgrade(clinic, &bad).await;
    };
    let from = sound.with_flag("--without=/allow");
    Trial { clinic, from, bad: bad.clone(), code: "added-in-one-step" }
        .run(async || {}, follow)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_version_is_added_and_stored_in_one_step() {
    let clinic = &Clinic::open().await;
    let sound = Release::sound(clinic);
    let storing = |version: &'static str| {
        sound.with(CRD, |it| {
            it["spec"]["versions"][0]["name"] = "v2".into();
            let versions = it["spec"]["versions"].as_array_mut().unwrap();
            versions.iter_mut().for_each(|it| it["storage"] = (it["name"] == version).into());
        })
    };
    let from =
        sound.without_the_old_version().with(CRD, |it| remove(&mut it["spec"], "conversion"));
    let follow = async |_: &Value| {
        upgrade(clinic, &storing("v1")).await;
        upgrade(clinic, &storing("v2")).await;
    };
    let from = from.with_flag("--without=/convert");
    Trial { clinic, from, bad: storing("v2"), code: "added-in-one-step" }
        .run(async || {}, follow)
        .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_service_selects_a_label_that_only_the_new_pods_have() {
    let clinic = &Clinic::open().await;
    let from = Release::sound(clinic);
    let labelled = from.with(DEPLOYMENT, |it| {
        it["spec"]["template"]["metadata"]["labels"]["part"] = "webhook".into();
        it["spec"]["template"]["spec"]["containers"][0]["readinessProbe"]["initialDelaySeconds"] =
            4.into();
    });
    let bad = labelled.with(SERVICE, |it| it["spec"]["selector"]["part"] = "webhook".into());
    let follow = async |_: &Value| {
        upgrade(clinic, &labelled).await;
        upgrade(clinic, &bad).await;
    };
    Trial { clinic, from, bad: bad.clone(), code: "selector-moves" }.run(async || {}, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_numbered_target_port_changes() {
    let clinic = &Clinic::open().await;
    let from = Release::sound(clinic);
    let bad = from.on_port(8443).with_target_port(8443.into());
    let follow = async |_: &Value| upgrade(clinic, &bad.with_target_port("https".into())).await;
    Trial { clinic, from, bad: bad.clone(), code: "port-moves" }.run(async || {}, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_port_moves_behind_a_firewall() {
    let clinic = &Clinic::open().await;
    // The kubelet shares the API server's network here, so its probe needs a port that stays open.
    let bad = Release::sound(clinic)
        .with_target_port("https".into())
        .on_port(8443)
        .with_flag("--sync=/version");
    let bad = bad
        .with_pods(|pod| pod["containers"][0]["readinessProbe"]["tcpSocket"]["port"] = 8081.into());
    let from = Release::sound(clinic).with_target_port("https".into());
    let firewall = async |verb: &str| {
        let rule = format!("iptables --wait {verb} OUTPUT --protocol tcp --dport 8443 --jump DROP");
        clinic.run(&rule).await.unwrap();
    };
    let follow = async |_: &Value| {
        firewall("--delete").await;
        upgrade(clinic, &bad).await;
    };
    let trial = Trial { clinic, from, bad: bad.clone(), code: "port-out-of-reach" };
    trial.run(async || firewall("--insert").await, follow).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_sidecar_goes_in_silence() {
    let install = Install { replicas: 2, ..Install::default() };
    let plain = install.manifests().unwrap();
    let Webhook { node, manifests, samples } =
        Webhook::with_sidecar(Node::start().await.unwrap(), install).await;
    let diagnosis = preflight(&node, &plain).await;
    diagnosis.find("error sidecar-removed", &["evenkeel inject"]).unwrap();
    assert_eq!([diagnosis.code, preflight(&node, &manifests).await.code], [1, 0]);

    let rollouts = async |release: &str| {
        roll_out(&node, release).await?;
        for _ in 0..3 {
            restart(&node).await?;
        }
        await_count(&node, 2).await
    };
    assert_lossless_with(&node, &samples, steady(), rollouts(&manifests)).await;
    let tally = during_with(&[&node], samples.clone(), steady(), rollouts(&plain)).await.unwrap();
    assert!(tally.failed() > 0, "{tally}");
}
