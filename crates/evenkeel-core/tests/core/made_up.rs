//! What is made of the replies to made-up reviews.

use base64::prelude::*;
use evenkeel_core::canary::Canary;
use evenkeel_core::registration::TargetKind::{self, Mutating, Validating};
use evenkeel_core::registration::{Crd, Harmless, Reviews};
use evenkeel_core::review::made_up::{Subject, admission_review, check};
use serde_json::{Value, json};

#[test]
fn a_reply_is_checked_as_the_api_server_checks_it() {
    let review = admission_review("v1", &Subject::default());
    let [good, bad] = ["/spec/a", "/spec/a/b"]
        .map(|path| json!([{"op": "add", "path": path, "value": 1}]).to_string());
    let patched = |patch: Value| json!({"patch": patch, "patchType": "JSONPatch"});
    for (kind, change, says) in [
        (Validating, json!({"allowed": false}), ""),
        (Mutating, patched(BASE64_STANDARD.encode(&good).into()), ""),
        (Mutating, patched(good.as_bytes().into()), ""),
        (Mutating, patched(BASE64_STANDARD.encode("null").into()), ""),
        (Mutating, json!({"uid": ""}), "uid"),
        (Mutating, json!({"patchType": "JSONPatch"}), "both patch and patchType"),
        (Mutating, patched(good.as_str().into()), "not base64"),
        (Mutating, patched(BASE64_STANDARD.encode(&bad).into()), "does not apply"),
        (Validating, patched(BASE64_STANDARD.encode(&good).into()), "must send no patch"),
    ] {
        let response = json!({"uid": review["request"]["uid"], "allowed": true});
        let mut reply = json!({
            "apiVersion": review["apiVersion"],
            "kind": review["kind"],
            "response": response,
        });
        json_patch::merge(&mut reply["response"], &change);
        let problem = check(kind, &review, reply.to_string().as_bytes())
            .err()
            .map(|bad| bad.to_string())
            .unwrap_or_default();
        assert!(
            problem.contains(says) && problem.is_empty() == says.is_empty(),
            "{change}: {problem}"
        );
    }
    let bare = br#"{"response": {"allowed": true}}"#;
    assert!(check(Mutating, &review, bare).unwrap_err().to_string().contains("apiVersion"));
    assert_eq!(check(Mutating, &admission_review("v1beta1", &Subject::default()), bare), Ok(None));
}

#[test]
fn a_sidecar_injector_passes() {
    let review = admission_review("v1beta1", &Subject { kind: "Pod".into(), ..Subject::default() });
    let patch =
        BASE64_STANDARD.encode(r#"[{"op": "add", "path": "/spec/containers/-", "value": {}}]"#);
    let reply = json!({"response": {"allowed": true, "patch": patch}});
    let patched = check(Mutating, &review, reply.to_string().as_bytes()).unwrap().unwrap();
    assert_eq!(patched["spec"]["containers"][1], json!({}));
}

fn entry(kind: TargetKind, reviews: Reviews) -> Harmless {
    Harmless { path: "/".into(), kind, review_version: "v1".into(), reviews }
}

#[test]
fn a_dislike_of_the_canary_is_no_flaw_but_nonsense_is() {
    let entry = entry(Validating, Reviews::Requests(Default::default()));
    let canary = Canary::of_path(&entry, &Subject::default());
    let review = |response: Value| {
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
            .to_string()
    };
    let uid = &canary.review["request"]["uid"];
    for (status, body, flaw) in [
        (200, review(json!({"uid": uid, "allowed": true})), ""),
        (200, review(json!({"uid": uid, "allowed": false})), ""),
        // As kube-rs refuses what it cannot decode.
        (200, review(json!({"uid": "", "allowed": false})), ""),
        (400, "no such object".into(), ""),
        (500, "panic".into(), ""),
        (200, review(json!({"allowed": true})), "uid"),
        (200, "<html>".into(), "no review"),
        (200, "{}".into(), "no review"),
        (301, String::new(), "301"),
        (404, "not found".into(), "404: not found"),
        (502, String::new(), "502"),
    ] {
        let found = canary.flaw_in(status, body.as_bytes()).unwrap_or_default();
        assert!(found.contains(flaw) && found.is_empty() == flaw.is_empty(), "{body}: {found}");
    }
}

#[test]
fn a_version_is_unknown_if_it_is_refused_in_the_words_for_one_that_does_not_exist() {
    let versions = vec!["v1".into(), "v2".into()];
    let crd = Crd { name: "as.b.c".into(), group: "b.c".into(), kind: "A".into(), versions };
    let entry = entry(TargetKind::Crd, Reviews::Objects(crd.clone()));
    let flaw = |refusal: fn(&str) -> String| {
        let refuse = |canary: &Canary| {
            let version = canary.review["request"]["objects"][0]["apiVersion"].as_str().unwrap();
            json!({"response": {"result": {"status": "Failure", "message": refusal(version)}}})
        };
        let mut canary = Canary::of_version(&entry, &crd, "v1").unwrap();
        canary.learn_from_control(refuse(&canary.control().unwrap()).to_string().as_bytes());
        canary.flaw_in(200, refuse(&canary).to_string().as_bytes())
    };
    assert!(flaw(|version| format!("no kind is registered for {version}")).is_some());
    assert_eq!(flaw(|_| "the object has no size".into()), None);
    let picky = |version: &str| match version {
        "b.c/v1" => format!("{version} needs a size"),
        _ => format!("{version} is unknown"),
    };
    assert_eq!(flaw(picky), None);
}
