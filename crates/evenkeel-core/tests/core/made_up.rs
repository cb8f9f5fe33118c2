//! Made-up reviews, and what is made of the replies.

use base64::prelude::*;
use evenkeel_core::canary::{Canary, Scope};
use evenkeel_core::registration::TargetKind::{self, Mutating, Validating};
use evenkeel_core::review::made_up::{Mutations, Review};
use evenkeel_core::review::reply::Decision;
use evenkeel_core::review::specimen::Specimen;
use serde_json::{Value, json};

fn pod() -> Specimen {
    Specimen::built_in().find(|specimen| specimen.subject.kind == "Pod").unwrap()
}

fn review(kind: TargetKind) -> Review {
    Review::admission(kind, "v1", "CREATE", pod())
}

fn request_in(review: &Review) -> Value {
    serde_json::from_str::<Value>(&review.text).unwrap()["request"].take()
}

/// An approval, with this `change` to its response.
fn reply(change: Value) -> Vec<u8> {
    let mut response = json!({"uid": request_in(&review(Mutating))["uid"], "allowed": true});
    json_patch::merge(&mut response, &change);
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
        .to_string()
        .into()
}

fn patching(op: &str, path: &str) -> Value {
    let patch = json!([{"op": op, "path": path, "value": "a"}]).to_string();
    json!({"patch": BASE64_STANDARD.encode(patch), "patchType": "JSONPatch"})
}

#[test]
fn a_reply_is_checked_as_the_api_server_checks_it() {
    let patched = |patch: Value| json!({"patch": patch, "patchType": "JSONPatch"});
    let number_label = r#"[{"op": "add", "path": "/metadata/labels/a", "value": 1}]"#;
    for (kind, change, says) in [
        (Validating, json!({"allowed": false}), ""),
        (Mutating, patching("add", "/spec/containers/-"), ""),
        (Mutating, patching("replace", "/spec/hostname"), ""),
        (Mutating, patched(b"[]".as_slice().into()), ""),
        (Mutating, patched(BASE64_STANDARD.encode("null").into()), ""),
        (Mutating, patching("add", "spec/hostname"), ""),
        (Mutating, json!({"status": {"code": "200"}}), "response.status.code"),
        (Mutating, patched(BASE64_STANDARD.encode(number_label).into()), "in its labels"),
        (Mutating, json!({"uid": ""}), "uid"),
        (Mutating, json!({"patchType": "JSONPatch"}), "both patch and patchType"),
        (Mutating, patched("[]".into()), "not base64"),
        (Mutating, patching("add", "/spec/a/b"), "does not apply"),
        (Validating, patching("add", "/spec/a"), "must send no patch"),
    ] {
        let problem = review(kind).check(&reply(change.clone())).err();
        let problem = problem.map(|bad| bad.to_string()).unwrap_or_default();
        assert!(
            problem.contains(says) && problem.is_empty() == says.is_empty(),
            "{change}: {problem}"
        );
    }
    let bare = br#"{"response": {"allowed": true}}"#;
    assert!(review(Mutating).check(bare).unwrap_err().to_string().contains("apiVersion"));
    let twice = br#"{"response": {"allowed": false, "allowed": true}}"#;
    let old_protocol = Review::admission(Mutating, "v1beta1", "CREATE", pod());
    assert_eq!(old_protocol.check(bare), Ok(Decision::Allowed));
    assert_eq!(old_protocol.check(twice), Ok(Decision::Allowed));
}

#[test]
fn only_a_failure_that_no_object_could_explain_is_held_against_every_call() {
    let canary = Canary { path: "/".into(), review: review(Mutating) };
    for (status, body, scope) in [
        (200, reply(json!({"allowed": false})), None),
        // As kube-rs refuses what it cannot decode.
        (200, reply(json!({"uid": "", "allowed": false})), Some(Scope::ThisObject)),
        (200, reply(patching("remove", "/absent")), Some(Scope::ThisObject)),
        (400, "no such object".into(), Some(Scope::ThisObject)),
        (500, "panic".into(), Some(Scope::ThisObject)),
        (200, reply(json!({"uid": null})), Some(Scope::EveryObject)),
        (200, "<html>".into(), Some(Scope::EveryObject)),
        (200, "{}".into(), Some(Scope::EveryObject)),
        (301, Vec::new(), Some(Scope::EveryObject)),
        (404, Vec::new(), Some(Scope::EveryObject)),
        (502, Vec::new(), Some(Scope::EveryObject)),
    ] {
        let found = canary.judge(status, &body).err();
        assert_eq!(found.as_ref().map(|flaw| flaw.scope), scope, "{status}: {found:?}");
    }
}

#[test]
fn a_validator_is_shown_only_what_its_mutator_leaves_whole() {
    let after = |change: Value| {
        let mut mutations = Mutations::default();
        let mutator = review(Mutating);
        mutations.note(&mutator, mutator.check(&reply(change)).ok().as_ref());
        mutations.applied_to(&review(Validating)).map(|it| request_in(&it)["object"].take())
    };
    assert_eq!(
        after(patching("add", "/metadata/labels/b")).unwrap()["metadata"]["labels"]["b"],
        "a"
    );
    assert_eq!(after(patching("add", "/spec/containers/-")), None, "it would lack its defaults");
    assert_eq!(after(json!({"allowed": false})), None);
}

#[test]
fn a_made_up_object_is_one_that_the_selectors_take() {
    let selector = |value| serde_json::from_value(value).unwrap();
    let not = |key, value| json!({"matchExpressions": [{"key": key, "operator": "NotIn", "values": [value]}]});
    let namespaces = selector(not("kubernetes.io/metadata.name", "default"));
    let taken = pod().selected_by(&namespaces, &selector(json!({"matchLabels": {"a": "b"}})));
    let metadata = taken.unwrap().to_create()["metadata"].take();
    assert!(metadata["namespace"] == "kube-public" && metadata["labels"]["a"] == "b", "{metadata}");
    assert_eq!(pod().selected_by(&namespaces, &selector(not("evenkeel.dev/probe", "true"))), None);
}

#[test]
fn a_real_review_is_repeated_as_a_dry_run_and_its_object_is_left_alone() {
    let real = r#"{"request":{"object":{"a":1,"dryRun":false},"dryRun":false,"options":{"apiVersion":"meta.k8s.io/v1"}}}"#;
    let expected = json!({
        "object": {"a": 1, "dryRun": false},
        "dryRun": true,
        "options": {"apiVersion": "meta.k8s.io/v1", "dryRun": ["All"]},
    });
    let once = Review::again(Mutating, real);
    assert_eq!(request_in(&once), expected);
    assert_eq!(request_in(&Review::again(Mutating, &once.text)), expected);
}
