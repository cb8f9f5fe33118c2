//! `inject` on each kind of workload, and on fields of the wrong type.

use serde_json::{Value, json};

use crate::injecting::*;
use crate::{Ran, objects};

const DEPLOYMENT: &str = "kind: Deployment\napiVersion: apps/v1";

fn as_rollout() -> String {
    edited(DEPLOYMENT, "kind: Rollout\napiVersion: argoproj.io/v1alpha1")
}

fn variable(workload: &Value, name: &str) -> Value {
    let sidecar = sidecars_in(&workload["spec"]["template"]["spec"]).remove(0);
    let all = sidecar["env"].as_array().unwrap();
    all.iter().find(|it| it["name"] == name).map_or(Value::Null, |it| it["value"].clone())
}

fn count(ran: &Ran, kind: &str) -> usize {
    objects(&ran.stdout).iter().filter(|object| object["kind"] == kind).count()
}

/// An application that registers its own webhooks, and no configuration.
fn self_registering() -> String {
    let (install, _) = INSTALL.rsplit_once("---\n").unwrap();
    let version = "rbac.authorization.k8s.io/v1";
    let rules = json!([{"resources": ["validatingwebhookconfigurations"], "verbs": ["create"]}]);
    let metadata = json!({"name": "register"});
    let role =
        json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules});
    let binding = json!({
        "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
        "roleRef": {"kind": "ClusterRole", "name": "register"},
        "subjects": [{"kind": "ServiceAccount", "name": "manager", "namespace": "shop"}],
    });
    format!("{install}---\n{role}\n---\n{binding}\n")
}

#[test]
fn a_rollout_gets_what_a_deployment_gets_but_reads_no_scale() {
    for flags in [FOLLOW, OWN, &["--mode=pod"]] {
        let ran = inject(&as_rollout(), flags);
        let usual = inject(INSTALL, flags);
        let expected =
            find(&usual, "Deployment")["spec"].to_string().replace("deployment/hook", "other");
        assert_eq!(find(&ran, "Rollout")["spec"].to_string(), expected);
        for kind in ["Service", "PodDisruptionBudget"] {
            assert_eq!(find(&ran, kind), find(&usual, kind));
        }
        assert!(!ran.stdout.contains("deployments/scale"));
    }
}

#[test]
fn the_advice_for_a_rollout_has_no_command_that_kubectl_refuses() {
    let unnamed =
        as_rollout().replace("- name: webhook-server\n          containerPort", "- containerPort");
    let ran = inject(&unnamed, FOLLOW);
    assert_says(&ran, "wait until that has rolled out");
    assert!(!ran.stderr.contains("rollout status"), "{}", ran.stderr);
}

/// A strategic merge would replace a CRD's lists whole.
#[test]
fn a_rollouts_patch_is_a_json_patch_that_gives_the_same_object() {
    let input = as_rollout();
    let printed = run(&input, &["--emit=patches"]).stdout;
    let component = objects(&printed).remove(0);
    let mut patches = component["patches"].as_array().unwrap().iter();
    let patch = patches.find(|patch| patch["target"]["kind"] == "Rollout").unwrap();
    assert_eq!(patch["target"]["group"], r"argoproj\.io");
    let mut operations: Vec<Value> =
        serde_json::from_str(patch["patch"].as_str().unwrap()).unwrap();
    // Only kustomize takes these tests, of an absent field and of a list's last item.
    operations.retain(|operation| operation["op"] != "test");
    let operations: json_patch::Patch = serde_json::from_value(operations.into()).unwrap();
    let mut rollout = objects(&input).into_iter().find(|it| it["kind"] == "Rollout").unwrap();
    json_patch::patch(&mut rollout, &operations).unwrap();
    assert_eq!(rollout, find(&inject(&input, &[]), "Rollout"));
}

#[test]
fn as_a_function_it_follows_a_rollouts_renamed_account() {
    let mut items = objects(&as_rollout());
    items[0]["metadata"]["name"] = "a-manager".into();
    items[0]["metadata"]["annotations"] =
        json!({"internal.config.kubernetes.io/previousNames": "manager"});
    let list =
        json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": items});
    let ran = inject(&list.to_string(), &[]);
    let pod = &find(&ran, "Rollout")["spec"]["template"]["spec"];
    assert_eq!(sidecars_in(pod)[0]["name"], "evenkeel");
    assert_eq!(pod["containers"][0]["image"], "example.com/hook:1");
    assert_eq!(find(&ran, "RoleBinding")["subjects"][0]["name"], "a-manager");
}

#[test]
fn a_rollout_with_a_workload_ref_is_injected_through_the_template_that_it_runs() {
    let rollout = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout",
        "metadata": {"name": "canary", "namespace": "shop"},
        "spec": {"replicas": 3, "workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "hook"}},
    });
    let input = with(rollout.clone()).replace("replicas: 2", "replicas: 0");
    let ran = inject(&input, &[]);
    assert_eq!(find(&ran, "Rollout"), rollout);
    // The Deployment's count of 0 would tell each replica that no successor is coming.
    assert_eq!(variable(&find(&ran, "Deployment"), "EVENKEEL_WORKLOAD"), "other");
    assert_eq!(count(&ran, "PodDisruptionBudget"), 1);

    let mut opting_out = rollout.clone();
    opting_out["metadata"]["annotations"] = json!({"evenkeel.dev/mode": "none"});
    assert_eq!(inject(&with(opting_out.clone()), &[]).stdout, with(opting_out));

    let mut alone = objects(&input);
    alone.retain(|object| object["kind"] != "Deployment");
    assert_refused(
        &json!(alone).to_string(),
        &[],
        "it selects the pods of no workload in the input",
    );
}

#[test]
fn a_bare_replica_set_is_refused_and_a_deployments_own_is_left_alone() {
    let bare = edited("kind: Deployment", "kind: ReplicaSet");
    for flags in [&[][..], FOLLOW, &["--mode=pod"]] {
        assert_refused(&bare, flags, "replicaset/hook: no change to it reaches the pods that run");
    }
    assert_eq!(inject(&bare, &["--mode=none"]).stdout, bare);

    let mut owned = objects(&bare).into_iter().find(|it| it["kind"] == "ReplicaSet").unwrap();
    owned["metadata"]["ownerReferences"] =
        json!([{"kind": "Deployment", "name": "hook", "controller": true}]);
    let ran = inject(&with(owned.clone()), OWN);
    assert_eq!(find(&ran, "ReplicaSet"), owned);
    assert_eq!(count(&ran, "PodDisruptionBudget"), 1);
}

#[test]
fn a_field_of_the_wrong_type_is_named_however_its_service_is_found() {
    let by_evidence = self_registering();
    let by_flag = by_evidence.replace("create", "get");
    for (input, flags) in [(INSTALL, &[][..]), (&by_evidence, &[]), (&by_flag, &["--service=hook"])]
    {
        inject(input, flags);
        for (old, new, says) in [
            ("port: 443 #", "port: '443' #", "stdin:13: spec.ports.0.port in service/hook"),
            ("replicas: 2", "replicas: n/a", "stdin:25: spec.replicas in deployment/hook"),
            ("containerPort: 9443", "containerPort: 99999", "containerPort in deployment/hook"),
            (ARGS, "env: [{name: PORT, value: 1}]", "env.0.value in deployment/hook"),
        ] {
            assert_refused(&input.replace(old, new), flags, says);
        }
    }
}

#[test]
fn a_field_of_the_wrong_type_in_an_unrelated_object_stops_nothing() {
    let labels = json!({"app": "other"});
    let metadata = json!({"name": "other-webhook", "namespace": "shop"});
    let spec = json!({"selector": labels, "ports": [{"port": "443"}]});
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec});
    let spec = json!({"replicas": "n/a", "template": {"metadata": {"labels": labels}}});
    let workload =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec});
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
        "metadata": metadata, "subjects": "${SUBJECTS}",
    });
    let others = format!("---\n{service}\n---\n{workload}\n---\n{binding}\n");
    for input in [INSTALL, &self_registering()] {
        assert_eq!(
            inject(&format!("{input}{others}"), &[]).stdout,
            inject(input, &[]).stdout + &others
        );
    }
}

#[test]
fn a_field_of_the_wrong_type_does_not_hide_that_a_workload_relies_on_the_secret() {
    let secret = json!({"name": "tls", "secret": {"secretName": "webhook-server-cert"}});
    let pod =
        json!({"containers": [{"ports": [{"containerPort": "${PORT}"}]}], "volumes": [secret]});
    let other = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "other", "namespace": "shop"},
        "spec": {"replicas": "${REPLICAS}", "template": {"spec": pod}},
    });
    assert_refused(&with(other), &["--mode=own"], "deployment/other: it relies on secret/");
}

#[test]
fn a_service_that_publishes_unready_pods_gets_a_warning_unless_that_is_waived() {
    let input =
        edited("  selector:\n    app", "  publishNotReadyAddresses: true\n  selector:\n    app");
    let says = "warning: service/hook: it publishes pods that are not ready";
    assert_says(&inject(&input, &[]), says);
    let waived = input.replace(ANNOTATION, "evenkeel.dev/waive: publishes-unready");
    assert!(!inject(&waived, &[]).stderr.contains(says));
}

#[test]
fn on_a_nodes_network_a_second_sidecar_still_chains_the_hold_of_the_first() {
    let input = in_pod(INSTALL, "hostNetwork: true")
        .replace(
            "    targetPort: 9443\n",
            "    targetPort: 9443\n  - {port: 444, targetPort: second}\n",
        )
        .replace(
            "        livenessProbe:",
            "        - {name: second, containerPort: 9444}\n        livenessProbe:",
        );
    let ran = inject(&input, &["--mode=follow", "--service=hook:444"]);
    let pod = pod(&ran);
    assert_eq!(pod["containers"][0]["lifecycle"]["preStop"]["httpGet"]["host"], "127.0.0.1");
    let first = &sidecars_in(&pod)[0]["ports"][0]["containerPort"];
    let args = sidecars_in(&pod)[1]["args"].to_string();
    assert!(args.contains(&format!("http://localhost:{first}/")), "{args}");
}

#[test]
fn an_empty_protocol_is_tcp() {
    let mut install = objects(INSTALL);
    let service = install.iter_mut().find(|it| it["kind"] == "Service").unwrap();
    service["spec"]["ports"][0]["protocol"] = "".into();
    assert_eq!(sidecar(&inject(&as_documents(&install), &[]))["name"], "evenkeel");
}

#[test]
fn a_field_of_the_wrong_type_is_written_over_only_if_it_is_empty() {
    let sizer = json!({
        "apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler",
        "metadata": {"name": "hook", "namespace": "shop"},
        "spec": {"targetRef": {"kind": "Deployment", "name": "hook"}},
    });
    let (with_a_dash, with_none) = (json!([{"a": "b"}]), json!({"name": "theirs"}));
    for (kind, parent, field, wrong, expected) in [
        ("Deployment", "/spec/template/metadata", "annotations", &with_a_dash, "a map"),
        ("Deployment", "/spec/template/metadata", "annotations", &json!("a=b"), "a map"),
        ("Deployment", "/spec/template/spec/containers/0", "lifecycle", &with_a_dash, "a map"),
        ("Deployment", "/spec/template/spec", "imagePullSecrets", &with_none, "a list"),
        ("VerticalPodAutoscaler", "/spec", "resourcePolicy", &with_a_dash, "a map"),
    ] {
        let install_with = |value: &Value| {
            let mut install = [objects(INSTALL), vec![sizer.clone()]].concat();
            let object = install.iter_mut().find(|it| it["kind"] == kind).unwrap();
            object.pointer_mut(parent).unwrap()[field] = value.clone();
            as_documents(&install)
        };
        let flags = &["--mode=own", "--pull-secret=ours"];
        assert_refused(&install_with(wrong), flags, &format!(".{field} must be {expected}"));
        for empty in [json!([]), json!({}), Value::Null] {
            inject(&install_with(&empty), flags);
        }
    }
}
