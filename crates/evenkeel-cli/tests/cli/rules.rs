//! Each lint rule, on one change to a healthy install.

use std::time::Duration;

use base64::prelude::*;
use evenkeel_core::pki::Root;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::injecting::{INSTALL, inject};
use crate::{HEALTHY, evenkeel, lint};

const SKIPPED: &str = "[kube-node-lease, kube-system, policy]";
pub const SERVICE: &str = "service: {namespace: policy, name: hook, port: 443, path: /validate}";

pub fn changed(changes: &[(&str, &str)]) -> String {
    changes.iter().fold(HEALTHY.to_owned(), |yaml, (old, new)| {
        assert!(yaml.contains(old), "{old}");
        yaml.replace(old, new)
    })
}

/// The findings as `severity code`, then the undecided as `? code`.
#[track_caller]
pub fn assert_finds(yaml: &str, expected: &[&str]) {
    let report = lint(yaml);
    let describe = |item: &Value| {
        format!("{} {}", item["severity"].as_str().unwrap_or("?"), item["code"].as_str().unwrap())
    };
    let all =
        ["findings", "undecided"].into_iter().flat_map(|list| report[list].as_array().unwrap());
    assert_eq!(all.map(describe).collect::<Vec<_>>(), expected, "{report:#}");
}

fn with_bundle(bundle: &str) -> String {
    changed(&[(SERVICE, &format!("{SERVICE}\n      caBundle: {bundle}"))])
}

fn bundle_made_at(time: Timestamp) -> String {
    BASE64_STANDARD.encode(
        Root::generate("test", time, Duration::from_secs(3600)).unwrap().certificate().to_pem(),
    )
}

#[test]
fn a_healthy_install_has_no_findings() {
    assert_finds(HEALTHY, &[]);
    assert_eq!(lint(HEALTHY)["webhooks"][0]["line"], 6);
}

#[test]
fn faults_in_the_registration() {
    assert_finds(&changed(&[("    rules:", "    unknownField:")]), &["error empty-rules"]);
    for url in [
        "http://host/",
        "https://user:pass@host/",
        "https://host/?a=b",
        "https:///path",
        "host:443",
    ] {
        assert_finds(&changed(&[(SERVICE, &format!("url: {url}"))]), &["error invalid-url"]);
    }
    assert_finds(&changed(&[(SERVICE, "url: https://host:8443/a/b")]), &[]);
    assert_finds(&changed(&[("/validate", "/Validate")]), &["error invalid-url"]);
    let typo = changed(&[("name: hook, port", "name: typo, port")]);
    assert_finds(&typo, &["warning no-service"]);
    assert_finds(
        &format!("{typo}---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: policy}}}}"),
        &["error no-service"],
    );
    assert_finds(
        &changed(&[("{namespace: policy, name", "{namespace: kube-system, name")]),
        &["error no-service"],
    );
    assert_finds(
        &changed(&[("  selector: {app", "  clusterIP: None\n  selector: {app")]),
        &["warning headless-service"],
    );
    assert!(
        !lint(changed(&[(SERVICE, "url: https://user:hunter2@host/")]))
            .to_string()
            .contains("hunter2")
    );
    assert_finds(HEALTHY.split("---").next().unwrap(), &["? no-service"]);
    assert_finds(&changed(&[("port: 443, path", "port: 8443, path")]), &["error port-mismatch"]);
    assert_finds(&changed(&[("targetPort: https", "targetPort: typo")]), &["error port-mismatch"]);
    assert_finds(
        &changed(&[("targetPort: https", "targetPort: 8443")]),
        &["warning port-mismatch"],
    );
}

#[test]
fn faults_in_the_bundle() {
    for placeholder in ["Cg==", "${CA_BUNDLE}"] {
        assert_finds(&with_bundle(placeholder), &["error placeholder-ca-bundle"]);
    }
    assert_finds(
        &with_bundle(&bundle_made_at(Timestamp::UNIX_EPOCH)),
        &["error expired-ca-bundle"],
    );
    let rendered = with_bundle(&bundle_made_at(Timestamp::now()));
    assert_finds(&rendered, &[]);
    let injected = rendered.replace(
        "  name: policy\n",
        "  name: policy\n  annotations: {cert-manager.io/inject-ca-from: a/b}\n",
    );
    assert_finds(&injected, &["warning rendered-ca-bundle"]);

    let root = Root::generate("test", Timestamp::now(), Duration::from_secs(3600)).unwrap();
    let chain = root.issue(&["hook.policy.svc".into()], Timestamp::now(), Duration::from_secs(60));
    let [ca, leaf] = [root.certificate(), &chain.unwrap().certificates()[0].clone()]
        .map(|it| BASE64_STANDARD.encode(it.to_pem()));
    let secret = format!("---\n{{apiVersion: v1, kind: Secret, data: {{tls.crt: {leaf}}}}}");
    assert_finds(&(with_bundle(&ca) + &secret), &["warning generated-ca"]);
    assert_finds(&(rendered + &secret), &[]);
}

#[test]
fn webhooks_that_block_what_they_need() {
    let (own, system) = ((SKIPPED, "[kube-node-lease, kube-system]"), (SKIPPED, "[policy]"));
    let ignore = ("sideEffects: None", "failurePolicy: Ignore");
    assert_finds(&changed(&[own]), &["error blocks-own-pods"]);
    assert_finds(&changed(&[own, ignore]), &[]);
    assert_finds(&changed(&[system]), &["error blocks-system"]);
    assert_finds(
        &changed(&[
            own,
            ("sideEffects: None", "matchConditions: [{name: a, expression: object.b}]"),
        ]),
        &["? blocks-own-pods"],
    );
    assert_finds(
        &changed(&[("kubernetes.io/metadata.name", "team")]),
        &["error blocks-system", "? blocks-own-pods"],
    );
    assert_finds(&changed(&[("[pods]", "[nodes]")]), &["error blocks-system"]);

    // A pod's labels can exempt it, but not its Binding, which has none.
    let exempt = (
        "sideEffects: None",
        "objectSelector: {matchExpressions: [{key: app, operator: NotIn, values: [hook]}]}",
    );
    assert_finds(&changed(&[own, exempt]), &[]);
    assert_finds(
        &changed(&[own, exempt, ("[pods]", "[pods/binding]")]),
        &["error blocks-own-pods"],
    );

    let on_slices = changed(&[
        own,
        exempt,
        ("[\"\"]", "['*']"),
        ("[pods]", "[endpointslices]"),
        ("[CREATE]", "[UPDATE]"),
    ]);
    assert_finds(&on_slices, &["error blocks-own-pods"]);
    assert_finds(
        &on_slices.replace(
            "  name: hook\n  namespace",
            "  name: hook\n  labels: {app: hook}\n  namespace",
        ),
        &[],
    );

    let leases =
        [system, ignore, ("[\"\"]", "['*']"), ("[pods]", "[leases]"), ("[CREATE]", "[UPDATE]")];
    assert_finds(&changed(&leases), &["warning blocks-system"]);
    assert_finds(&changed(&leases).replace("Ignore", "Ignore\n    timeoutSeconds: 3"), &[]);

    let second = HEALTHY
        .replace("policy\n", "other\n")
        .replace("policy,", "other,")
        .replace("policy]", "other]");
    assert_finds(&format!("{HEALTHY}---\n{second}"), &["error admission-cycle"; 2]);
    let conditional =
        second.replace("sideEffects: None", "matchConditions: [{name: a, expression: object.b}]");
    assert_finds(&format!("{HEALTHY}---\n{conditional}"), &["? admission-cycle"; 2]);
    assert_finds(&format!("{HEALTHY}---\n{}", second.replace("other]", "other, policy]")), &[]);
}

#[test]
fn network_policies() {
    let with = |ingress: Value| {
        let spec = json!({"podSelector": {}, "policyTypes": ["Ingress"], "ingress": ingress});
        let metadata = json!({"name": "closed", "namespace": "policy"});
        format!(
            "{HEALTHY}---\n{}",
            json!({
                "apiVersion": "networking.k8s.io/v1",
                "kind": "NetworkPolicy",
                "metadata": metadata,
                "spec": spec,
            })
        )
    };
    assert_finds(&with(json!([])), &["error network-policy-blocks"]);
    assert_finds(&with(json!([{"ports": [{"port": 443}]}])), &["error network-policy-blocks"]);
    assert_finds(
        &with(json!([{"from": [{"namespaceSelector": {}}]}])),
        &["warning network-policy-blocks"],
    );
    assert_finds(
        &with(json!([{"from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}])),
        &["? network-policy-blocks"],
    );
    for port in
        [json!({"port": 9443}), json!({"port": "https"}), json!({"port": 9000, "endPort": 9999})]
    {
        assert_finds(&with(json!([{"ports": [port]}])), &[]);
    }
}

#[test]
fn faults_in_the_workload() {
    assert_finds(&changed(&[("readinessProbe", "livenessProbe")]), &["warning no-readiness-probe"]);
    assert_finds(
        &changed(&[("  selector: {app", "  publishNotReadyAddresses: yes\n  selector: {app")]),
        &["warning publishes-unready"],
    );
    assert_finds(&changed(&[("  replicas: 2\n", "")]), &["warning single-replica"]);
    assert_finds(&changed(&[("PodDisruptionBudget", "Other")]), &["warning no-disruption-budget"]);
    assert_finds(&changed(&[("replicas: 2", "replicas: 0")]), &["warning single-replica"]);
    let no_surge = ("replicas: 2", "strategy: {rollingUpdate: {maxSurge: 0}}");
    assert_finds(&changed(&[no_surge]), &["error unsafe-rollout", "warning single-replica"]);
    assert_finds(
        &changed(&[(
            "          readinessProbe",
            "        - name: sidecar\n          readinessProbe",
        )]),
        &["warning no-readiness-probe"],
    );
    for (strategy, expected) in [
        ("{type: Recreate}", &["error unsafe-rollout"][..]),
        ("{rollingUpdate: {maxUnavailable: 100%}}", &["error unsafe-rollout"]),
        ("{rollingUpdate: {maxUnavailable: 99%}}", &[]),
    ] {
        assert_finds(
            &changed(&[("replicas: 2", &format!("replicas: 2\n  strategy: {strategy}"))]),
            expected,
        );
    }
}

#[test]
fn replica_sets_and_rollouts_are_workloads() {
    for kind in ["apps/v1\nkind: ReplicaSet", "argoproj.io/v1alpha1\nkind: Rollout"] {
        let sole = changed(&[("apps/v1\nkind: Deployment", kind), ("replicas: 2", "replicas: 1")]);
        assert_finds(&sole, &["warning single-replica"]);
    }
    let lent = changed(&[("replicas: 2", "replicas: 0\n  strategy: {type: Recreate}")]);
    let rollout = "---\n{apiVersion: argoproj.io/v1alpha1, kind: Rollout,
        spec: {replicas: 3, workloadRef: {kind: Deployment, name: hook}}}";
    assert_finds(&(lent + rollout), &[]);
}

#[test]
fn a_cluster_role_counts_whatever_namespace_it_carries() {
    assert_finds(&changed(&[("  name: issuer\n", "  name: issuer\n  namespace: other\n")]), &[]);
    assert_finds(&changed(&[("verbs: [patch]", "verbs: [get]")]), &["warning no-ca-bundle"]);
}

#[test]
fn a_field_of_the_wrong_type_is_named_and_a_null_item_is_an_empty_one() {
    let bound = "verbs: patch}\n---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding,
        roleRef: {kind: ClusterRole, name: issuer}, subjects: [{kind: ServiceAccount, name: default}]}";
    for (old, new, field) in [
        ("{port: 443,", "{port: '443',", "spec.ports.0.port in service/hook"),
        ("replicas: 2", "replicas: n/a", "spec.replicas in deployment/hook"),
        ("verbs: [patch]}", bound, "rules.0.verbs in clusterrole/issuer"),
    ] {
        let ran = evenkeel(&["lint", "-"], changed(&[(old, new)]));
        assert!(ran.code == 2 && ran.stderr.contains(field), "{}", ran.stderr);
    }
    let open =
        "---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {ingress: [null]}}";
    assert_finds(&(changed(&[("apiGroups: ['*']", "apiGroups: [null]")]) + open), &[]);
}

#[test]
fn the_exit_code_follows_the_severity_and_the_waivers() {
    let (warning, error) = (changed(&[("replicas: 2", "replicas: 1")]), with_bundle("Cg=="));
    let annotated = error.replace(
        "  name: policy\n",
        "  name: policy\n  annotations: {evenkeel.dev/waive: 'empty-rules, \
         placeholder-ca-bundle'}\n",
    );
    for (flags, input, code) in [
        ("", &warning, 0),
        ("--fail-on warning", &warning, 1),
        ("", &error, 1),
        ("--fail-on never", &error, 0),
        ("--waive empty-rules,placeholder-ca-bundle", &error, 0),
        ("", &annotated, 0),
        ("--waive typo", &error, 2),
    ] {
        let args: Vec<_> = ["lint", "-"].into_iter().chain(flags.split_whitespace()).collect();
        assert_eq!(evenkeel(&args, input).code, code, "{flags}");
    }
    let printed = evenkeel(&["lint", "-"], &error).stdout;
    assert!(
        printed.starts_with(
            "error placeholder-ca-bundle stdin:11 validatingwebhookconfiguration/policy\n"
        ),
        "{printed}"
    );
}

#[test]
fn text_from_a_file_cannot_drive_the_terminal() {
    let hostile =
        with_bundle("Cg==").replace("pods.example.com", r#""a\e[2J\x9b\u202e\nerror forged""#);
    for format in ["text", "json"] {
        let printed = evenkeel(&["lint", "-", "-o", format], &hostile).stdout;
        assert!(printed.contains("forged") && !printed.contains("\nerror forged"), "{printed}");
        assert!(!printed.contains(['\x1b', '\u{9b}', '\u{202e}']), "{printed:?}");
    }
}

#[test]
fn a_sidecar_whose_binding_no_longer_reaches_its_pods() {
    let injected = inject(INSTALL, &[]).stdout;
    let is_found = |yaml: &str| lint(yaml)["findings"].to_string().contains("renamed-objects");
    assert!(!is_found(&injected));
    assert!(is_found(
        &injected.replace("serviceAccountName: manager", "serviceAccountName: other")
    ));
}
