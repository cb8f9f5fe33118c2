//! With no flag, `evenkeel inject` grants no right to write, and takes nothing away.

use serde_json::{Value, json};

use crate::injecting::*;
use crate::{Ran, objects};

const ACCOUNT: &str = "      serviceAccountName: manager\n";
const CLIENT_CONFIG: &str = "  clientConfig:\n";
const EVERY_MODE: [&[&str]; 4] = [&[], OWN, FOLLOW, &["--mode=pod"]];

fn unnamed() -> String {
    edited("- name: webhook-server\n          con", "- con")
}

fn other(version: &str, kind: &str, spec: Value) -> String {
    let metadata = json!({"name": "other", "namespace": "shop"});
    with(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}))
}

fn pod_annotations(ran: &Ran) -> Value {
    find(ran, "Deployment")["spec"]["template"]["metadata"]["annotations"].take()
}

#[test]
fn whatever_issues_the_certificate_no_right_to_write_is_granted() {
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "webhook-server-cert"},
        "stringData": {"tls.crt": "a", "tls.key": "b"},
    });
    let asked = json!({"secretName": "webhook-server-cert", "dnsNames": ["hook.shop.svc"]});
    let certificate = other("cert-manager.io/v1", "Certificate", asked);
    let [secret, certificate] =
        [with(secret), certificate].map(|it| it.replace(ANNOTATION, "a: b"));
    for input in [INSTALL.to_owned(), secret, certificate] {
        let ran = inject(&input, &[]);
        for role in ["Role", "ClusterRole"] {
            for rule in find(&ran, role)["rules"].as_array().unwrap() {
                let mut verbs = rule["verbs"].as_array().unwrap().iter();
                assert!(verbs.all(|it| it == "get" || it == "list" || it == "watch"), "{rule}");
            }
        }
        assert!(sidecar_has(&ran, "--tls-secret=webhook-server-cert"));
    }
}

#[test]
fn with_no_issuer_the_mode_is_own_and_its_right_is_named() {
    let ran = inject(&edited(ANNOTATION, "a: b"), &[]);
    assert_says(&ran, "mode own, since nothing in the input issues");
    assert_says(&ran, "warning: deployment/hook: mode own lets its account patch");
}

#[test]
fn follow_keeps_the_port_and_the_bundle_that_live_sidecars_in_mode_own_need() {
    let input = edited("9443", "7000")
        .replace(CLIENT_CONFIG, &format!("{CLIENT_CONFIG}    caBundle: Cg==\n"));
    let (following, owning) = (inject(&input, &[]), inject(&input, OWN));
    assert_says(&following, "mode follow");
    assert_eq!(pod(&following)["containers"][0]["ports"], pod(&owning)["containers"][0]["ports"]);
    assert!(!following.stdout.contains("caBundle") && following.stdout.contains(ANNOTATION));
}

#[test]
fn a_port_with_no_name_gets_no_sidecar_until_a_mode_is_named() {
    // These pods may have sidecars in mode own, which no output without one is safe to replace.
    for flags in [&[][..], &["--secret=theirs"], &["--keep-issuer"]] {
        assert_refused(&unnamed(), flags, "take the output of mode pod, which names the port");
    }
    let ran = inject(&unnamed(), &["--post-render"]);
    assert_says(&ran, "warning: deployment/hook: mode pod, since");
    assert_eq!(find(&ran, "Service"), objects(INSTALL)[1]);
    assert_eq!(pod(&ran)["containers"][0]["ports"][0]["name"], "evenkeel");

    let second = inject(&ran.stdout, FOLLOW);
    assert_eq!(find(&second, "Service")["spec"]["ports"][0]["targetPort"], "evenkeel");
}

#[test]
fn a_port_with_two_names_gets_no_sidecar_either() {
    let mut second = objects(INSTALL).remove(2);
    second["metadata"]["name"] = "other".into();
    second["spec"]["template"]["spec"]["containers"][0]["ports"][0]["name"] = "https".into();
    assert_refused(&with(second), &[], "give the port one name in every workload");
}

#[test]
fn no_sidecar_goes_behind_a_policy_that_may_admit_only_the_old_port() {
    let policy = |direction: &str, ports: Value| {
        let spec = json!({direction: [{"toPorts": [{"ports": ports}]}]});
        other("cilium.io/v2", "CiliumNetworkPolicy", spec)
    };
    let (old, both) = (json!([{"port": "9443"}]), json!([{"port": "9443"}, {"port": "10250"}]));
    assert_refused(&policy("ingress", old.clone()), &[], "add port 10250");
    for input in [policy("ingress", both), policy("egress", old)] {
        assert_says(&inject(&input, &[]), "added the sidecar");
    }
}

#[test]
fn every_mode_keeps_a_strategy_that_runs_one_pod_at_a_time_and_says_what_it_costs() {
    let one_by_one = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
    for strategy in [json!({"type": "Recreate"}), one_by_one] {
        let input = edited("  replicas: 2\n", &format!("  strategy: {strategy}\n"));
        for flags in EVERY_MODE.into_iter().rev() {
            let ran = inject(&input, flags);
            assert_eq!(find(&ran, "Deployment")["spec"]["strategy"], strategy);
            assert_says(&ran, "and that stays, so every rollout fails calls");
        }
    }
}

#[test]
fn a_budget_never_blocks_the_drain_of_a_node() {
    let budget = find(&inject(INSTALL, &["--mode=pod"]), "PodDisruptionBudget");
    assert_eq!(budget["spec"]["unhealthyPodEvictionPolicy"], "AlwaysAllow");
    // Only these pods lack the label by which the budget leaves out a Job's.
    let job =
        json!({"manualSelector": true, "template": {"metadata": {"labels": {"app": "hook"}}}});
    for (kind, spec) in [("Job", job.clone()), ("CronJob", json!({"jobTemplate": {"spec": job}}))] {
        let ran = inject(&other("batch/v1", kind, spec), &["--mode=pod"]);
        assert!(!ran.stdout.contains("PodDisruptionBudget"), "{kind}");
    }
}

#[test]
fn a_guaranteed_pod_stays_guaranteed() {
    let resources = |theirs: &str| {
        let input =
            edited(ARGS, &format!("resources: {{limits: {{cpu: 1, memory: 1Gi}}{theirs}}}"));
        sidecar(&inject(&input, &[]))["resources"].take()
    };
    let guaranteed = resources(", requests: {memory: 1Gi}");
    assert_eq!(guaranteed["requests"], guaranteed["limits"]);
    assert_eq!(resources(", requests: {cpu: 100m}")["requests"]["cpu"], "100m");
}

#[test]
fn the_sidecar_names_a_user_only_in_a_pod_that_would_make_it_root() {
    for (context, user) in
        [("{}", json!(null)), ("{runAsUser: 1000}", json!(null)), ("{runAsUser: 0}", json!(65532))]
    {
        let input = edited(ACCOUNT, &format!("{ACCOUNT}      securityContext: {context}\n"));
        for flags in [&[][..], &["--openshift"]] {
            let context = sidecar(&inject(&input, flags))["securityContext"].take();
            assert_eq!((&context["runAsUser"], &context["runAsNonRoot"]), (&user, &json!(true)));
        }
    }
}

#[test]
fn the_hold_bypasses_istios_proxy_and_that_outlasts_the_drain() {
    const PORTS: &str = "traffic.sidecar.istio.io/excludeInboundPorts";
    const CONFIG: &str = "proxy.istio.io/config";
    let after = |annotations: &Value| {
        let annotated = format!("      annotations: {annotations}\n      labels:\n");
        pod_annotations(&inject(&edited("      labels:\n", &annotated), &[]))
    };
    let stays = r#"{"terminationDrainDuration":"30s"}"#;
    assert_eq!(pod_annotations(&inject(INSTALL, &[])), json!({PORTS: "18081", CONFIG: stays}));

    let theirs =
        after(&json!({PORTS: "80", CONFIG: "concurrency: 2\nterminationDrainDuration: 5s"}));
    assert_eq!(theirs[PORTS], "80,18081");
    let config: Value = serde_json::from_str(theirs[CONFIG].as_str().unwrap()).unwrap();
    assert_eq!(config, json!({"concurrency": 2, "terminationDrainDuration": "30s"}));

    let enough = json!({PORTS: "18081", CONFIG: "terminationDrainDuration: 2m"});
    for kept in [enough, json!({"sidecar.istio.io/inject": "false"})] {
        assert_eq!(after(&kept), kept);
    }
}

#[test]
fn the_sidecar_is_told_its_memory_limit_whoever_sets_that() {
    let variables = sidecar(&inject(INSTALL, &[]))["env"].take();
    let limit =
        variables.as_array().unwrap().iter().find(|it| it["name"] == "EVENKEEL_MEMORY_LIMIT");
    assert_eq!(limit.unwrap()["valueFrom"]["resourceFieldRef"]["resource"], "limits.memory");
}

#[test]
fn explicit_nulls_stay_in_a_document_that_is_printed_afresh() {
    let mut items = objects(INSTALL);
    items[2]["spec"]["strategy"] = json!({"type": "Recreate", "rollingUpdate": null});
    items[2]["spec"]["template"]["spec"]["containers"][0]["ports"][0]["hostPort"] = json!(null);
    items[2]["spec"]["template"]["spec"]["containers"][0]["lifecycle"] = json!(null);
    items[3]["metadata"]["annotations"]["retired"] = json!(null);
    items.push(json!({"apiVersion": "example.com/v1", "kind": "Order", "spec": {"note": null}}));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    let in_flow_style = String::from_iter(items.iter().map(|it| format!("---\n{it}\n")));
    for form in [list.to_string(), format!("# As YAML.\n{list}"), in_flow_style] {
        for flags in EVERY_MODE {
            let output = inject(&form, flags).stdout.replace(['"', ' '], "");
            for key in ["rollingUpdate", "hostPort", "retired", "note"] {
                assert_eq!(output.matches(&format!("{key}:null")).count(), 1, "{key}:\n{output}");
            }
            assert!(output.contains("preStop") && !output.contains("lifecycle:null"));
        }
    }
}
