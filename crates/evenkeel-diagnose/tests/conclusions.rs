//! What a probe concludes. The rules are tested through `evenkeel lint` and `evenkeel doctor`.

use evenkeel_diagnose::*;
use evenkeel_objects::{Inventory, Source, manifest};
use serde_json::json;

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
        let refused = |route| {
            Probed { route, ..Probed::default() }.ended(Err(Broken::at(Layer::Tcp, "no".into())))
        };
        let probes = vec![refused(route), refused(Route::ApiServer)];
        let first = diagnose(
            &inventory,
            &[Evidence { probes, ..Evidence::default() }],
            &[],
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
fn a_waived_finding_is_kept_apart_for_whoever_would_set_it_off() {
    let install = "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
 metadata: {annotations: {evenkeel.dev/waive: empty-rules}}, webhooks: [{clientConfig: {url: 'https://a'}}]}";
    let objects = manifest::read("test", format!("---\n{install}").as_bytes()).unwrap();
    let inventory = Inventory::new(objects.into_iter().map(Into::into), Source::Files).unwrap();
    let report = lint(&inventory, jiff::Timestamp::UNIX_EPOCH);
    let has = |findings: &[Finding]| findings.iter().any(|it| it.code == Code::EmptyRules);
    assert!(has(&report.waived) && !has(&report.findings));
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

#[test]
fn only_the_primary_ip_family_of_a_service_is_probed() {
    let install = "
{apiVersion: v1, kind: Service, metadata: {name: b, namespace: a}, spec: {ipFamilies: [IPv6, IPv4]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
 metadata: {name: b4, namespace: a, labels: {kubernetes.io/service-name: b}}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv6,
 metadata: {name: b6, namespace: a, labels: {kubernetes.io/service-name: b}}}";
    let objects = manifest::read("file", install.as_bytes()).unwrap();
    let inventory = Inventory::new(objects.into_iter().map(Into::into), Source::Files).unwrap();
    let service = evenkeel_core::registration::ServiceRef::new("a", "b", 443, "/");
    assert_eq!(Vec::from_iter(inventory.slices_of(&service).iter().map(|it| it.name())), ["b6"]);
}
