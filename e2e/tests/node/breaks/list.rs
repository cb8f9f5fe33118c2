//! Every break.

use evenkeel_e2e::cases::{self, Authority};
use evenkeel_objects::manifest;
use serde_json::{Value, json};

use self::Change::{Add, Delete, Firewall, Pods, Set, Told};
use super::stories::Story;
use crate::install::{CHECK, CRD, DEPLOYMENT, MARK, SERVICE};

pub enum Change {
    /// A field of an object.
    Set(&'static str, &'static str, Value),
    /// A field of the pods' spec, for every pod.
    Pods(&'static str, Value),
    Delete(&'static str),
    /// An object, and with `true` the pods are then lost.
    Add(Value, bool),
    Firewall,
    Told(Story),
}

/// A change, and the code and some words of the finding that must come first.
pub type Break = (Change, &'static str, &'static str);

fn of_the_registration() -> Vec<Break> {
    let service = |field, value: Value| Set(CHECK, field, value);
    let bundle = |value: String| Set(CHECK, "/webhooks/0/clientConfig/caBundle", value.into());
    let path = |value: &str| Set(CHECK, "/webhooks/0/clientConfig/service/path", value.into());
    let conversion =
        |to: &str| Set(CRD, "/spec/conversion/webhook/clientConfig/service/path", to.into());
    let condition =
        json!([{"name": "team", "expression": "object.metadata.labels['team'] != 'a'"}]);
    let on_the_namespace =
        json!([{"name": "team", "expression": "namespaceObject.metadata.name != 'a'"}]);
    let ca = |year| Authority::until(year).unwrap().bundle();
    vec![
        (
            service("/webhooks/0/clientConfig/service/name", json!("hook-webhook")),
            "no-service",
            "there is hooks/hook",
        ),
        (
            service("/webhooks/0/clientConfig/service/namespace", json!("default")),
            "no-service",
            "there is hooks/hook",
        ),
        (
            service("/webhooks/0/clientConfig/service/port", json!(8443)),
            "port-mismatch",
            "port 8443",
        ),
        (bundle(String::new()), "no-ca-bundle", "nothing is asked"),
        (bundle("Cg==".into()), "placeholder-ca-bundle", "no certificate"),
        (bundle(ca(2100)), "untrusted-certificate", "another key"),
        (bundle(ca(2001)), "expired-ca-bundle", "expired by 2001"),
        (path("/typo"), "bad-reply", "no handler at that path"),
        (path("/no-kind"), "bad-reply", "apiVersion is null"),
        (path("/wrong-uid"), "bad-reply", "uid"),
        (path("/error"), "bad-reply", "got 500"),
        (path("/hang"), "unreachable", "never answers"),
        (path("/mark"), "bad-reply", "must send no patch"),
        (
            Set(MARK, "/webhooks/0/clientConfig/service/path", json!("/bad-patch")),
            "bad-reply",
            "Ignore does not help",
        ),
        (conversion("/typo"), "bad-reply", "no handler at that path"),
        (conversion("/lacks-version"), "bad-reply", "this path or version"),
        (
            Set(CHECK, "/webhooks/0/rules/0/resources", json!(["configmap"])),
            "rule-matches-nothing",
            "configmaps",
        ),
        (
            Set(CHECK, "/webhooks/0/rules/0/apiVersions", json!(["v1beta1"])),
            "rule-matches-nothing",
            "v1beta1",
        ),
        (
            Set(CHECK, "/webhooks/0/rules/0/apiGroups", json!(["core"])),
            "rule-matches-nothing",
            "core/v1",
        ),
        (
            Set(MARK, "/webhooks/0/rules/0/scope", json!("Cluster")),
            "rule-matches-nothing",
            "scope Cluster",
        ),
        (Set(CHECK, "/webhooks/0/rules", json!([])), "empty-rules", "no rules"),
        (Set(CHECK, "/webhooks/0/matchConditions", condition), "bad-match-condition", "has()"),
        (
            Set(CHECK, "/webhooks/0/matchConditions", on_the_namespace),
            "bad-match-condition",
            "always null",
        ),
        (
            Set(CHECK, "/webhooks/0/rules/0/operations", json!(["CONNECT"])),
            "impossible-operation",
            "never sends",
        ),
    ]
}

fn behind_it(install: &[Value]) -> Vec<Break> {
    let flag = |flag: &str| Pods("/containers/0/args/-", flag.into());
    let beside = |container: Value| {
        let mut deployment = extra(install[1].clone());
        deployment["spec"]["selector"]["matchLabels"]["role"] = "other".into();
        deployment["spec"]["template"]["metadata"]["labels"]["role"] = "other".into();
        deployment["spec"]["template"]["spec"]["containers"][0] = container;
        Add(deployment, false)
    };
    let mut old_release = install[1]["spec"]["template"]["spec"]["containers"][0].clone();
    old_release["args"] = json!(["--listen=0.0.0.0:9443", "--only=/typo"]);
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"pods": 0}}});
    let mut gate = extra(install[3].clone());
    gate["webhooks"][0]["name"] = "gate.example.com".into();
    gate["webhooks"][0]["failurePolicy"] = "Fail".into();
    gate["webhooks"][0]["rules"][0]["resources"] = json!(["pods"]);
    gate["webhooks"][0]["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"] =
        "hooks".into();
    let secret =
        json!([{"name": "absent", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "a"}}}]);
    vec![
        (Delete(SERVICE), "no-service", "deployment/hook is still there"),
        (Delete(DEPLOYMENT), "no-endpoints", "no workload is behind"),
        (Set(SERVICE, "/spec/ports/0/targetPort", json!(8443)), "port-mismatch", "port 8443"),
        (Set(SERVICE, "/spec/ports/0/targetPort", json!("typo")), "port-mismatch", "names no port"),
        (Set(SERVICE, "/spec/selector/app", json!("typo")), "no-endpoints", "matches no pod"),
        (Set(DEPLOYMENT, "/spec/replicas", json!(0)), "no-endpoints", "scaled to zero"),
        (flag("--crash"), "no-endpoints", "keeps crashing"),
        (
            Pods("/containers/0/image", json!("example.com/absent:1")),
            "no-endpoints",
            "cannot get its image",
        ),
        (Pods("/nodeSelector", json!({"absent": "true"})), "no-endpoints", "cannot be scheduled"),
        (Pods("/containers/0/env", secret), "no-endpoints", "secret \\\"absent\\\" not found"),
        (
            Pods("/containers/0/readinessProbe/tcpSocket/port", json!(1)),
            "no-endpoints",
            "runs and is not Ready",
        ),
        (Add(extra(quota), true), "no-endpoints", "exceeded quota"),
        (Add(gate, true), "blocks-own-pods", "That has happened"),
        (flag("--pem=/certs/early.pem"), "untrusted-certificate", "not valid yet"),
        (flag("--pem=/certs/other-name.pem"), "untrusted-certificate", "not for hook.hooks.svc"),
        (flag("--plain"), "untrusted-certificate", "serves TLS"),
        (flag("--only=/typo"), "bad-reply", "rolled back"),
        (beside(old_release), "bad-reply", "on the replicas that fail"),
        (
            beside(json!({"name": "worker", "image": "example.com/hook:1"})),
            "selects-strangers",
            "deployment/extra",
        ),
        (Firewall, "unreachable", "firewalls"),
    ]
}

/// `install` is the sound one that fails closed.
pub fn all(install: &[Value]) -> Vec<Break> {
    [of_the_registration(), behind_it(install), beside_it(install), stories()]
        .into_iter()
        .flatten()
        .collect()
}

fn extra(mut object: Value) -> Value {
    object["metadata"] =
        json!({"name": "extra", "namespace": "hooks", "labels": {"extra": "true"}});
    object
}

/// Another configuration or CRD is at fault.
fn beside_it(install: &[Value]) -> Vec<Break> {
    let like_check = |edit: &dyn Fn(&mut Value)| {
        let mut configuration = extra(install[3].clone());
        edit(&mut configuration["webhooks"][0]);
        Add(configuration, false)
    };
    let through_the_proxy = |host: &str| {
        like_check(&|it| {
            it["name"] = "far.example.com".into();
            it["clientConfig"] = json!({"url": format!("https://{host}.invalid/")});
        })
    };
    let on_leases = like_check(&|it| {
        (it["name"], it["failurePolicy"]) = ("leases.example.com".into(), "Ignore".into());
        (it["timeoutSeconds"], it["namespaceSelector"]) = (10.into(), json!({}));
        it["clientConfig"]["service"]["path"] = "/hang".into();
        it["rules"] = json!([{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["leases"]}]);
    });
    let urns = std::fs::read(cases::path("versions-differ-with-no-conversion")).unwrap();
    let urns = manifest::read("urns", &urns).unwrap().remove(0).value;
    vec![
        (through_the_proxy("overlay"), "unreachable", "hostNetwork"),
        (through_the_proxy("konnectivity"), "unreachable", "no Konnectivity agent"),
        (through_the_proxy("mystery"), "unreachable", "the cause is unknown"),
        (
            like_check(&|it| it["clientConfig"]["service"]["name"] = "gone".into()),
            "stale-twin",
            "configuration/check",
        ),
        (on_leases, "blocks-system", "leases time out"),
        (Add(urns, false), "unconverted-versions", "spec.replicas"),
    ]
}

fn stories() -> Vec<Break> {
    vec![
        (Told(Story::UnconvertibleObject), "bad-reply", "the object apps/unconvertible"),
        (Told(Story::StoredInAGoneVersion), "unreadable-objects", "stored in v0"),
        (Told(Story::ManagedInAGoneVersion), "stale-managed-fields", "apps/kept"),
        (Told(Story::CrashingDeadlock), "conversion-deadlock", "garbage collection can stall"),
        (Told(Story::OldCertificate), "untrusted-certificate", "may hold an old certificate"),
        (Told(Story::CertificateForTheOldName), "untrusted-certificate", "certgen create"),
    ]
}
