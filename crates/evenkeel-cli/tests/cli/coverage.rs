//! What a webhook's rules, timeouts and Service take in, on one change to a healthy install.

use crate::HEALTHY;
use crate::rules::{assert_finds, changed};

const CRD: &str = "---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: tcproutes.example.com},
 spec: {group: example.com, scope: Namespaced, names: {plural: tcproutes, kind: TCPRoute},
        versions: [{name: v1, served: true}, {name: v1beta1, served: false}]}}";

fn with_rules(rules: &[[&str; 3]]) -> String {
    let rule = |[groups, versions, resources]: &[&str; 3]| {
        format!(
            "\n      - {{apiGroups: [{groups}], apiVersions: [{versions}], resources: [{resources}], operations: [CREATE, UPDATE]}}"
        )
    };
    changed(&[("    rules:", &format!("    rules:{}", String::from_iter(rules.iter().map(rule))))])
        + CRD
}

#[test]
fn a_rule_is_an_error_only_if_what_it_surely_means_goes_unchecked() {
    for wrong in [
        ["''", "v1", "deployments"],
        ["app", "v1", "deployments"],
        ["apps", "v1", "Deployment"],
        ["apps", "v1", "statefulsets, deploymnets"],
        ["networking", "v1", "ingresses"],
        ["extensions", "v1beta1", "ingresses"],
        ["batch", "v1beta1", "cronjobs"],
        ["example.com", "v2", "tcproutes/status"],
        ["exmaple.com", "v1", "tcproutes"],
    ] {
        assert_finds(&with_rules(&[wrong]), &["error rule-matches-nothing"]);
    }
    for sound in [
        &[["'', apps", "v1", "secrets, deployments"]][..],
        &[["extensions", "v1beta1", "ingresses"], ["networking.k8s.io", "v1", "ingresses"]],
        &[["batch.volcano.sh", "v1alpha1", "jobs"]],
        &[["example.com", "v1", "tlsroutes"]],
        &[["example.com", "v1beta1", "tcproutes"]],
        &[["example.com", "v2", "'*'"]],
        &[["'*'", "v1alpha1", "jobs"]],
        &[["apps", "'*'", "'*/scale', deployments/*"]],
    ] {
        assert_finds(&with_rules(sound), &[]);
    }
    let unserved = with_rules(&[["example.com", "v1beta1", "tcproutes"]]);
    assert_finds(
        &unserved.replace("sideEffects: None", "matchPolicy: Exact"),
        &["error rule-matches-nothing"],
    );
}

#[test]
fn what_the_api_server_exempts() {
    let configurations =
        [["admissionregistration.k8s.io", "v1", "validatingwebhookconfigurations"]];
    assert_finds(&with_rules(&configurations), &["warning exempt-rule"]);
    let reviews = with_rules(&[["authentication.k8s.io", "v1", "tokenreviews"]]);
    assert_finds(&reviews, &["warning blocks-system"]);
    assert_finds(
        &reviews.replace("sideEffects: None", "failurePolicy: Ignore"),
        &["warning exempt-rule"],
    );
}

#[test]
fn timeouts_add_up_only_on_one_request() {
    let mutators = |resources: [&str; 2], labels: [&str; 2]| {
        let entry = |index: usize| {
            format!(
                "{{name: m{index}, failurePolicy: Ignore, timeoutSeconds: 17, clientConfig: {{url: 'https://a/'}},
                  objectSelector: {{matchLabels: {{{}}}}},
                  rules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [{}]}}]}}",
                labels[index], resources[index]
            )
        };
        format!(
            "---\n{{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, webhooks: [{}, {}]}}",
            entry(0),
            entry(1)
        )
    };
    assert_finds(&mutators(["'*'", "secrets"], ["", "a: b"]), &["warning timeouts-add-up"]);
    assert_finds(&mutators(["secrets", "configmaps"], ["", ""]), &[]);
    assert_finds(&mutators(["secrets", "secrets"], ["a: b", "a: c"]), &[]);
    assert_finds(&mutators(["secrets", "secrets"], ["", ""]).replacen("17", "16", 1), &[]);
}

#[test]
fn strangers_behind_the_service_and_critical_pods_in_front() {
    let beside = |kind: &str, namespace: &str, pod: &str| {
        let group = if kind == "Job" { "batch" } else { "apps" };
        format!(
            "{HEALTHY}---\n{{apiVersion: {group}/v1, kind: {kind}, metadata: {{name: other, namespace: {namespace}}},
             spec: {{template: {{metadata: {{labels: {{app: hook}}}}, spec: {{{pod}}}}}}}}}"
        )
    };
    let by_number = |yaml: String| yaml.replace("targetPort: https", "targetPort: 9443");
    let (other, same) = ("containers: [{image: a}]", "containers: [{image: 'example.com/hook:1'}]");
    assert_finds(&beside("DaemonSet", "policy", other), &[]);
    assert_finds(&by_number(beside("DaemonSet", "policy", other)), &["error selects-strangers"]);
    assert_finds(&by_number(beside("DaemonSet", "policy", same)), &["warning selects-strangers"]);
    assert_finds(&by_number(beside("Job", "policy", other)), &["warning selects-strangers"]);

    let critical = "priorityClassName: system-node-critical";
    assert_finds(&beside("DaemonSet", "network", critical), &["warning blocks-critical-pods"]);
    assert_finds(
        &beside("DaemonSet", "network", critical).replace(", policy]", ", policy, network]"),
        &[],
    );
}

#[test]
fn how_it_is_installed_and_how_it_stops() {
    let hook = |events: &str| {
        changed(&[(
            "  name: policy\n",
            &format!("  name: policy\n  annotations: {{helm.sh/hook: '{events}'}}\n"),
        )])
    };
    assert_finds(&hook("post-install,post-upgrade"), &["warning helm-hook"]);
    assert_finds(&hook("test"), &[]);
    assert_finds(&changed(&[("preStop", "postStart")]), &["warning no-drain"]);
    assert_finds(&changed(&[("verbs: [patch]", "verbs: [get]")]), &["warning no-ca-bundle"]);
}
