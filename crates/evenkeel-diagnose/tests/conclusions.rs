//! What a probe concludes. The rules are tested through `evenkeel lint` and `evenkeel doctor`.

use base64::prelude::*;
use evenkeel_core::registration::TargetKind::{Mutating, Validating};
use evenkeel_diagnose::reply::{Subject, admission_review, check};
use evenkeel_diagnose::*;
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
            .unwrap_or_default()
            .to_string();
        assert!(
            problem.contains(says) && problem.is_empty() == says.is_empty(),
            "{change}: {problem}"
        );
    }
    let bare = br#"{"response": {"allowed": true}}"#;
    assert!(check(Mutating, &review, bare).unwrap_err().to_string().contains("apiVersion"));
    assert_eq!(check(Mutating, &admission_review("v1beta1", &Subject::default()), bare), Ok(()));
}

#[test]
fn lost_probes_change_nothing_until_enough_agree() {
    let mut steadiness = Steadiness::default();
    let news = "+-+--+----+-+++"
        .chars()
        .map(|probe| if steadiness.observe(probe == '+', 3) { '!' } else { '.' });
    assert_eq!(news.collect::<String>(), "........!.....!");
}

#[test]
fn damaged_manifests_never_panic() {
    let sound = "a: &x {b: [1, 0x1f, no]}\nkind: List\nitems:\n- <<: *x\n  kind: é\n  ? k\n  : |\n    text\n---\n[{\"kind\": 1}]\n";
    let (mut rng, mut read) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..5000 {
        let mut damaged = sound.as_bytes().to_vec();
        for _ in 0..3 {
            damaged[rng.usize(..sound.len())] =
                rng.choice(*b"&*:-[]{}\"'|>!#\n\t \0\xff1x").unwrap();
        }
        read += usize::from(manifest::read("file", &damaged).is_ok());
    }
    assert!(read > 0);
}

#[test]
fn a_sidecar_injector_passes() {
    let review = admission_review("v1beta1", &Subject { kind: "Pod".into(), ..Subject::default() });
    let patch =
        BASE64_STANDARD.encode(r#"[{"op": "add", "path": "/spec/containers/-", "value": {}}]"#);
    let reply = json!({"response": {"allowed": true, "patch": patch}});
    assert_eq!(check(Mutating, &review, reply.to_string().as_bytes()), Ok(()));
}

#[test]
fn a_network_policy_explains_a_failure_only_on_a_route_that_it_is_on() {
    let policy = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {ingress: [{from: [{podSelector: {}}]}]}}";
    let install = "
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
 webhooks: [{clientConfig: {service: {namespace: a, name: b}}, rules: [{}]}]}
---
{apiVersion: v1, kind: Service, metadata: {name: b}, spec: {selector: {c: d}, ports: [{port: 443}]}}
---
{apiVersion: apps/v1, kind: DaemonSet, spec: {template: {metadata: {labels: {c: d}}}}}";
    let objects = manifest::read("test", format!("{policy}\n---{install}").as_bytes()).unwrap();
    let inventory = Inventory::new(objects.into_iter().map(Into::into), Source::Files).unwrap();
    for (route, code) in
        [(Route::PortForward, Code::Unreachable), (Route::ApiServer, Code::NetworkPolicyBlocks)]
    {
        let probes = vec![
            Probed { route, ..Probed::default() }.ended(Err(Broken::at(Layer::Tcp, "no".into()))),
        ];
        let first = diagnose(
            &inventory,
            &[Evidence { probes, writes: Vec::new() }],
            jiff::Timestamp::UNIX_EPOCH,
        )
        .findings
        .remove(0);
        assert_eq!(
            (first.code, first.severity, first.blocks.is_some()),
            (code, Severity::Error, true)
        );
    }
}

#[test]
fn values_are_read_as_kubectl_reads_them() {
    for (yaml, json) in [
        ("[no, On, y, '1', !!str 1, ~]", json!([false, true, true, "1", "1", null])),
        ("[0644, -012, 0x1F, 0b11, 1_000, 443.0, 1.5]", json!([420, -10, 31, 3, 1000, 443, 1.5])),
        (
            "[é, &a 5e81234, *a, {<<: {b: 1e999}}]",
            json!(["é", "5e81234", "5e81234", {"b": "1e999"}]),
        ),
        ("{a: 1, a: 2, on: 3, 4: null}", json!({"a": 2, "on": 3})),
        ("{<<: [{a: 1}, {a: 2, b: 3, c: 4}], b: 5}", json!({"a": 1, "b": 5, "c": 4})),
    ] {
        let objects = manifest::read("test", format!("kind: A\nv: {yaml}").as_bytes()).unwrap();
        assert_eq!(objects[0].value["v"], json, "{yaml}");
    }
}

#[test]
fn aliases_of_one_long_text_meet_a_limit() {
    let yaml = format!("kind: A\na: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(1000));
    let error = manifest::read("test", yaml.as_bytes()).unwrap_err();
    assert!(error.cause.contains("aliases expand past the limit"), "{error}");
}
