//! The example's bundle on a real API server, with the test making OLM's writes. The tests on pods run
//! OLM itself.

use anyhow::{Result, ensure};
use evenkeel_core::pki::Root;
use evenkeel_core::trust::secret::data;
use evenkeel_e2e::olm::{SECRET, SERVICE, bundles};
use evenkeel_e2e::stage::{self, CRD, NAME, NAMESPACE};
use evenkeel_e2e::traffic::{self, during, steady, widget, widgets};
use evenkeel_objects::{Object, manifest, olm};
use evenkeel_testkit::lab::{ControlPlane, StandIn, until};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{PROGRAM, assert_lossless};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const CONFIGURATIONS: [&str; 3] = [
    "mutatingwebhookconfigurations/default.widgets.example.com",
    "mutatingwebhookconfigurations/crd-guard.evenkeel.dev",
    "validatingwebhookconfigurations/validate.widgets.example.com",
];

fn bundle() -> Vec<Object> {
    let parent = tempfile::tempdir().unwrap();
    let folder = bundles::example(PROGRAM.as_ref(), parent.path(), 0, 1).unwrap();
    let files = std::fs::read_dir(folder.join("manifests")).unwrap();
    let texts = files.map(|file| std::fs::read(file.unwrap().path()).unwrap());
    texts.flat_map(|text| manifest::read("bundle", &text).unwrap()).collect()
}

async fn apply(plane: &ControlPlane, objects: &[Object], wanted: impl Fn(&str) -> bool) {
    let mut items =
        Vec::from_iter(objects.iter().filter(|it| wanted(it.kind())).map(Object::as_new));
    for service in items.iter_mut().filter(|it| it["kind"] == "Service") {
        let csv = json!({"apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion", "name": "v0", "uid": "0"});
        service["metadata"]["ownerReferences"] = json!([csv]);
    }
    plane.apply(json!({"apiVersion": "v1", "kind": "List", "items": items})).await.unwrap();
}

/// With 100 of its 730 days left, so that a renewal is due.
async fn issue(plane: &ControlPlane) {
    let (then, life) = (Timestamp::now() - DAY * 630, DAY.unsigned_abs() * 730);
    let root = Root::generate("olm", then, life).unwrap();
    let chain = root.issue(&[format!("{SERVICE}.{NAMESPACE}.svc")], then, life).unwrap();
    let data = [
        ("tls.crt", chain.leaf().to_pem()),
        ("tls.key", chain.key().expose_pem()),
        ("olmCAKey", root.certificate().to_pem()),
    ];
    stage::put_secret(plane, &format!("{SERVICE}-cert"), &data).await.unwrap();
}

async fn copy_authorities(plane: &ControlPlane, pem: &[u8]) -> Result<()> {
    let paths = CONFIGURATIONS.map(|it| format!("/apis/admissionregistration.k8s.io/v1/{it}"));
    for target in paths.iter().map(String::as_str).chain([CRD]) {
        stage::set_bundles(plane, target, str::from_utf8(pem)?, "olm").await?;
    }
    Ok(())
}

async fn await_secret(
    plane: &ControlPlane,
    what: &str,
    holds: impl Fn(&Value) -> bool,
) -> Result<Value> {
    let seen = || async {
        let secret = plane.get(SECRET).await?;
        ensure!(holds(&secret), "not yet");
        Ok(secret)
    };
    until(what, seen).await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_install_is_closed_the_secret_is_kept_and_renewed_and_the_crd_is_guarded() {
    let plane = ControlPlane::start().await.unwrap();
    stage::create_namespace(&plane).await.unwrap();
    let bundle = bundle();
    let mut copy =
        bundle.iter().find(|it| it.kind() == "CustomResourceDefinition").unwrap().value.clone();
    let installed = olm::installed(bundle, Some(NAMESPACE)).unwrap();
    let comes_first =
        |kind: &str| kind != "ClusterServiceVersion" && !kind.ends_with("Configuration");
    apply(&plane, &installed, comes_first).await;
    issue(&plane).await;
    let first = plane.get(SECRET).await.unwrap();
    let pods = StandIn::new(&plane, NAMESPACE, SERVICE).await.unwrap();
    let template =
        stage::template(PROGRAM.as_ref(), &[NAME, "run"]).env("EVENKEEL_OLM_SERVICE", SERVICE);
    let pod = pods.start(&template, 1).await.unwrap().remove(0);

    pod.shows("/readyz?verbose", "[-]olm failed: nothing that points at our Service trusts us")
        .await
        .unwrap();
    let is_owned = |secret: &Value| secret["metadata"]["ownerReferences"][0]["name"] == SERVICE;
    await_secret(&plane, "the Service owns the Secret", is_owned).await.unwrap();
    let bad = widget("v1", "bad", json!({"replicas": 11}));
    let refusal = plane.send("POST", &widgets("v1"), &bad).await.unwrap_err().to_string();
    assert!(refusal.contains("the operator is being installed"), "{refusal}");

    apply(&plane, &installed, |kind| kind.ends_with("Configuration")).await;
    copy_authorities(&plane, &data(&first)["olmCAKey"]).await.unwrap();
    pod.ready().await.unwrap();
    traffic::await_serving(&plane).await.unwrap();

    let events = async {
        let live = plane.get(CRD).await?;
        copy["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        let written = plane.send("PUT", CRD, &copy).await?;
        assert_eq!(written["metadata"]["generation"], live["metadata"]["generation"]);

        let differs = |key: &'static str| {
            let old = first["data"][key].clone();
            move |secret: &Value| secret["data"][key] != old
        };
        let staged = await_secret(&plane, "a new CA is staged", differs("olmCAKey")).await?;
        assert!(!differs("tls.crt")(&staged));
        copy_authorities(&plane, &data(&staged)["olmCAKey"]).await?;
        await_secret(&plane, "the pair is swapped", differs("tls.crt")).await?;
        let serves_it = || async {
            ensure!(pod.log().matches("serving a new certificate").count() == 2, "not yet");
            Ok(())
        };
        until("the replica serves the new certificate", serves_it).await
    };
    assert_lossless(during(&[&plane], steady(), events).await);
}
