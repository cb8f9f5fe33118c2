use base64::prelude::*;
use evenkeel_core::guard;
use evenkeel_core::install::olm_bundle::entrust;
use evenkeel_core::olm::barrier;
use evenkeel_core::olm::secret::{Step, owning, reinstalling, renewal};
use evenkeel_core::pki::{self, Bundle, Root};
use evenkeel_core::registration::{Entry, FailurePolicy, Rule, ServiceRef, Slot};
use evenkeel_core::trust::Issued;
use evenkeel_core::trust::secret::data;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{DAY, EPOCH, HOST};

fn base64(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

/// As OLM makes it.
fn secret() -> Value {
    let root = Root::generate("olm", EPOCH, DAY * 730).unwrap();
    let chain = root.issue(&[HOST.into()], EPOCH, DAY * 730).unwrap();
    json!({
        "metadata": {"resourceVersion": "1", "ownerReferences": [{"kind": "ClusterServiceVersion", "uid": "csv"}]},
        "data": {
            "tls.crt": base64(&chain.leaf().to_pem()),
            "tls.key": base64(&chain.key().expose_pem()),
            "olmCAKey": base64(&root.certificate().to_pem()),
        },
    })
}

fn authorities(secret: &Value) -> Bundle {
    Bundle::from_pem(&data(secret)["olmCAKey"])
}

fn step(secret: &Value, bundles: &[&Bundle], now: Timestamp) -> Step {
    let slot = |(at, bundle): (usize, &&Bundle)| Slot {
        name: at.to_string(),
        host: HOST.into(),
        bundle: (*bundle).clone(),
    };
    renewal(secret, &Vec::from_iter(bundles.iter().enumerate().map(slot)), now).unwrap()
}

#[test]
fn a_renewal_keeps_the_secret_valid_for_olm_and_trusted_by_the_bundles_at_every_step() {
    let mut secret = secret();
    let mut bundle = authorities(&secret);
    let mut taken = Vec::new();
    for day in (0..1200).step_by(10) {
        let now = EPOCH + DAY * day;
        loop {
            match step(&secret, &[&bundle], now) {
                Step::Rest | Step::Await(_) => break,
                Step::Reinstall => bundle = authorities(&secret),
                Step::Stage(patch) | Step::Swap(patch) => json_patch::merge(&mut secret, &patch),
            }
            taken.push(day);
            let chain = Issued::read(&data(&secret)).unwrap().chain.unwrap();
            assert_eq!(chain.leaf().to_pem().into_bytes(), data(&secret)["tls.crt"]);
            pki::verify(chain.certificates(), &authorities(&secret)[..1], HOST, now + DAY).unwrap();
            pki::verify(chain.certificates(), &bundle, HOST, now).unwrap();
        }
    }
    assert_eq!(taken, [490, 490, 490, 490, 980, 980, 980, 980]);
    assert_eq!((bundle.len(), data(&secret).len()), (2, 3));
}

#[test]
fn a_renewal_is_asked_for_once_and_waits_for_a_bundle_that_olm_does_not_write() {
    let mut secret = secret();
    let old = authorities(&secret);
    secret["metadata"]["annotations"]["evenkeel.dev/renew"] = "".into();
    assert!(step(&secret, &[], EPOCH) == Step::Rest);
    let Step::Stage(patch) = step(&secret, &[&old], EPOCH) else { panic!("nothing is staged") };
    json_patch::merge(&mut secret, &patch);
    assert!(secret["metadata"]["annotations"].get("evenkeel.dev/renew").is_none());
    let new = authorities(&secret);
    assert!(step(&secret, &[&new, &old], EPOCH) == Step::Await("1".into()));
    assert!(matches!(step(&secret, &[&new, &new], EPOCH), Step::Swap(_)));
}

#[test]
fn olm_is_disturbed_only_for_a_renewal_and_only_at_rest() {
    assert!(step(&secret(), &[&authorities(&secret())], EPOCH) == Step::Rest);
    for (phase, is_asked) in [("Succeeded", true), ("Installing", false), ("Replacing", false)] {
        assert_eq!(reinstalling(&json!({"status": {"phase": phase}})).is_some(), is_asked);
    }
}

#[test]
fn the_service_joins_the_owners_once() {
    let mut secret = secret();
    let service = json!({"metadata": {"name": "hook", "uid": "service"}});
    let patch = owning(&secret, &service).unwrap();
    json_patch::merge(&mut secret, &patch);
    let owners = secret["metadata"]["ownerReferences"].as_array().unwrap();
    assert_eq!(Vec::from_iter(owners.iter().map(|it| &it["uid"])), ["csv", "service"]);
    assert_eq!(owning(&secret, &service), None);
}

fn webhook(name: &str, operation: &str) -> Entry {
    let rule = Rule::for_resource("example.com", "v1", "widgets");
    let rules = vec![Rule { operations: vec![operation.into()], ..rule }];
    let mut entry = Entry { rules, ..Entry::new(name.into()) };
    entry.client_config.service = Some(ServiceRef::new("ns", "hook", 443, "/"));
    entry
}

fn crd(config: &Value) -> Value {
    json!({
        "metadata": {"name": "widgets.example.com", "resourceVersion": "1", "annotations": {"a": "b"}},
        "spec": {
            "group": "example.com",
            "names": {"plural": "widgets"},
            "conversion": {"strategy": "Webhook", "webhook": {"clientConfig": config}},
            "versions": [
                {"schema": {"openAPIV3Schema": {"x-kubernetes-validations": [{"rule": "theirs"}]}}},
                {"name": "v1", "schema": {"openAPIV3Schema": {}}},
            ],
        },
    })
}

#[test]
fn a_barrier_awaits_the_closed_webhooks_on_new_objects_and_leaves_no_trace() {
    let open = Entry { failure_policy: Some(FailurePolicy::Ignore), ..webhook("open", "CREATE") };
    let (closed, late) = (webhook("closed", "CREATE"), webhook("late", "DELETE"));
    let original = crd(&json!({}));
    let mut barred = original.clone();
    let mut stray = webhook("stray", "CREATE");
    stray.rules[0].api_versions = vec!["v9".into()];
    barrier::put_up(&mut barred, &[&open, &late, &stray]);
    assert_eq!(barred, original);

    barrier::put_up(&mut barred, &[&open, &closed, &late]);
    assert_eq!(barrier::still_awaited(&barred, &[open], "ns"), ["closed"]);
    let twice = [closed.clone(), closed];
    assert_eq!(barrier::still_awaited(&barred, &twice, "other"), ["closed"]);
    assert_eq!(barrier::still_awaited(&barred, &twice[..1], "ns"), [""; 0]);
    assert!(!barrier::is_of_an_upgrade(&barred, &twice[..1], "ns"));
    assert!(barrier::is_of_an_upgrade(&barred, &twice, "ns"));
    barrier::take_down(&mut barred);
    assert_eq!(barred, original);
}

#[test]
fn the_guard_keeps_the_whole_client_config_only_of_a_bundles_crd() {
    let trusted = |namespace: &str| {
        let bundle = base64(&authorities(&secret()).to_pem());
        json!({"service": {"namespace": namespace, "name": "hook"}, "caBundle": bundle})
    };
    let live = trusted("ns");
    let placeholder = json!({"service": {"namespace": "system", "name": "other"}});
    let mended = |config: &Value, is_in_a_bundle: bool| {
        let mut new = crd(config);
        if is_in_a_bundle {
            entrust(&mut new, "hook", &[&webhook("closed", "CREATE")]);
        }
        guard::mend(&crd(&live), &mut new);
        assert_eq!(new["spec"]["versions"], crd(&live)["spec"]["versions"]);
        new["spec"]["conversion"]["webhook"]["clientConfig"].take()
    };
    assert_eq!(mended(&placeholder, true), live);
    assert_eq!(mended(&placeholder, false), placeholder);
    for deliberate in [trusted("moved"), json!({"url": "https://example.com"})] {
        assert_eq!(mended(&deliberate, true), deliberate);
    }
}

#[test]
fn the_guard_leaves_a_barrier_that_has_yet_to_be_lifted() {
    let mut barred = crd(&json!({}));
    entrust(&mut barred, "hook", &[&webhook("closed", "CREATE")]);
    let mut new = barred.clone();
    guard::mend(&barred, &mut new);
    assert_eq!(new, barred);
}
