//! What `evenkeel inject` does so that a node can be drained and shared as before.

use serde_json::{Value, json};

use crate::injecting::*;
use crate::{Ran, objects};

const DISPOSABLE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const MOVE: &str = "warning: deployment/hook: calls move from port 9443 to 10250";

fn all(ran: &Ran, kind: &str) -> Vec<Value> {
    objects(&ran.stdout).into_iter().filter(|object| object["kind"] == kind).collect()
}

fn granting(resource: &str, verb: &str) -> String {
    let (version, metadata) =
        ("rbac.authorization.k8s.io/v1", json!({"name": "own", "namespace": "shop"}));
    let rules = json!([{"apiGroups": [""], "resources": [resource], "verbs": [verb]}]);
    let binding = json!({
        "apiVersion": version, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"kind": "Role", "name": "own"},
        "subjects": [{"kind": "ServiceAccount", "name": "manager"}],
    });
    let role = json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules});
    format!("{}---\n{binding}\n", with(role))
}

#[test]
fn several_replicas_get_a_budget_in_every_mode_unless_they_have_one() {
    let budgets = |input: &str, flags: &[&str]| all(&inject(input, flags), "PodDisruptionBudget");
    for flags in [FOLLOW, OWN, &["--mode=pod"]] {
        let [budget] = &budgets(INSTALL, flags)[..] else { panic!("{flags:?}") };
        assert_eq!(budget["spec"]["unhealthyPodEvictionPolicy"], "AlwaysAllow");
        let no_job = json!([{"key": "batch.kubernetes.io/job-name", "operator": "DoesNotExist"}]);
        assert_eq!(budget["spec"]["selector"]["matchExpressions"], no_job);
        let mut theirs = budget.clone();
        theirs["metadata"]["name"] = "theirs".into();
        assert_eq!(budgets(&with(theirs), flags).len(), 1);
        assert!(budgets(INSTALL, &[flags, &["--budget=false"]].concat()).is_empty());
    }
    assert_says(
        &inject(INSTALL, &["--post-render"]),
        "warning: deployment/hook gets a disruption budget",
    );
    let sole = edited("replicas: 2", "replicas: 1");
    assert!(budgets(&sole, &[]).is_empty());
    let scaler = json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "hook"},
        "spec": {"scaleTargetRef": {"kind": "Deployment", "name": "hook"}, "maxReplicas": 5},
    });
    assert_eq!(budgets(&format!("{sole}---\n{scaler}"), &[]).len(), 1);
}

#[test]
fn no_budget_is_added_beside_one_that_selects_by_a_label_from_the_controller() {
    let beside = |selector: Value| {
        with(json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "theirs"},
            "spec": {"selector": selector},
        }))
    };
    let term = |key| json!({"matchExpressions": [{"key": key, "operator": "Exists"}]});
    let by_name = json!({"matchLabels": {"statefulset.kubernetes.io/pod-name": "hook-0"}});
    for (kind, selector, budgets) in [
        ("StatefulSet", by_name.clone(), 1),
        ("Deployment", by_name, 2),
        ("Deployment", term("pod-template-hash"), 1),
        ("Deployment", term("another-label"), 2),
    ] {
        let input = beside(selector).replace("Deployment", kind);
        assert_eq!(all(&inject(&input, &[]), "PodDisruptionBudget").len(), budgets, "{input}");
    }
    let flawed = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": "hook"}]});
    assert_refused(&beside(flawed), &[], "values in poddisruptionbudget/theirs");
}

#[test]
fn no_budget_is_made_from_a_selector_that_would_take_the_whole_namespace() {
    for (selector, says) in [
        (Value::Null, "its selector has no terms"),
        (json!({"app": "hook"}), "its selector has no terms"),
        (json!("app=hook"), "spec.selector in deployment/hook"),
    ] {
        let mut install = objects(INSTALL);
        let deployment = deployment_in(&mut install);
        deployment["spec"]["selector"] = selector;
        assert_refused(&json!(install).to_string(), &[], says);
    }
}

#[test]
fn follow_needs_no_empty_dir_and_one_that_is_needed_is_declared() {
    let listed = |ran: &Ran| {
        find(ran, "Deployment")["spec"]["template"]["metadata"]["annotations"][DISPOSABLE].take()
    };
    let plain = inject(INSTALL, &[]);
    assert!(!plain.stdout.contains("emptyDir") && !plain.stderr.contains("emptyDir"));
    assert_eq!((listed(&plain), &sidecar(&plain)["startupProbe"]), (Value::Null, &Value::Null));
    for (input, flags, volume) in [
        (INSTALL.to_owned(), OWN, "evenkeel-certificate"),
        (in_pod(INSTALL, "hostIPC: true"), FOLLOW, "evenkeel-control"),
        (
            edited(ARGS, "lifecycle: {preStop: {exec: {command: [/flush]}}}"),
            FOLLOW,
            "evenkeel-hook",
        ),
    ] {
        let ran = inject(&input, flags);
        assert_eq!(listed(&ran), volume);
        assert_says(&ran, &format!("warning: deployment/hook gets its first emptyDir ({volume})"));
    }
}

#[test]
fn the_drain_covers_a_slow_successor_and_a_hung_application_is_restarted_as_soon_as_before() {
    let ran = inject(&edited(ARGS, "livenessProbe: {tcpSocket: {port: 8081}}"), &[]);
    let (pod, variables) = (pod(&ran), sidecar(&ran)["env"].take());
    let own_grace = pod["terminationGracePeriodSeconds"].as_u64().unwrap() - 150;
    assert_eq!(
        pod["containers"][0]["livenessProbe"]["terminationGracePeriodSeconds"],
        own_grace + 10
    );
    for (name, value) in [("EVENKEEL_GRACE", "150s"), ("EVENKEEL_WORKLOAD", "deployment/hook")] {
        assert!(variables.as_array().unwrap().contains(&json!({"name": name, "value": value})));
    }
}

#[test]
fn a_pod_does_not_wait_for_a_successor_that_may_be_waiting_for_it() {
    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: a}]}}";
    for input in [
        in_pod(INSTALL, "hostNetwork: true"),
        in_pod(INSTALL, apart),
        edited(
            "      volumes:\n",
            "      volumes:\n      - {name: data, persistentVolumeClaim: {claimName: data}}\n",
        ),
        edited("Deployment", "StatefulSet"),
    ] {
        let output = inject(&input, &[]).stdout;
        assert!(
            output.contains("value: other") && !output.contains("deployments/scale"),
            "{output}"
        );
    }
}

#[test]
fn a_pod_that_holds_up_its_successor_is_told_so_and_gets_little_more_grace() {
    let with = |kind, strategy: &str| {
        edited("Deployment", kind).replacen(
            "  template:\n",
            &format!("  {strategy}\n  template:\n"),
            1,
        )
    };
    for (input, recreates) in [
        (with("Deployment", "strategy: {type: Recreate}"), true),
        (with("StatefulSet", ""), true),
        (with("DaemonSet", ""), true),
        (with("DaemonSet", "updateStrategy: {rollingUpdate: {maxSurge: 1}}"), false),
        (with("Deployment", ""), false),
    ] {
        let output = inject(&input, &[]).stdout;
        let grace = format!("terminationGracePeriodSeconds: {}", if recreates { 60 } else { 180 });
        assert_eq!(output.contains("EVENKEEL_RECREATE"), recreates, "{output}");
        assert!(output.contains(&grace), "{output}");
    }
    // Without its Deployment's count, an eviction would look like a rollout.
    let exclusive = in_pod(&with("Deployment", "strategy: {type: Recreate}"), "hostNetwork: true");
    assert!(inject(&exclusive, &[]).stdout.contains("value: deployment/hook"));
}

#[test]
fn webhooks_that_could_share_a_nodes_network_still_can() {
    let mut taken = vec![9443, 8443, 9876, 8000, 8001, 10260];
    for port in taken.clone() {
        let ran = inject(&in_pod(&edited("9443", &port.to_string()), "hostNetwork: true"), &[]);
        assert_eq!(
            pod(&ran)["containers"][0]["lifecycle"]["preStop"]["httpGet"]["host"],
            "127.0.0.1"
        );
        for ours in [port_of(&ran), sidecar(&ran)["ports"][0]["containerPort"].take()] {
            let ours = ours.as_u64().unwrap();
            assert!(
                !taken.contains(&ours) && ours < 30000,
                "{port} gives {ours}, beside {taken:?}"
            );
            taken.push(ours);
        }
    }
}

#[test]
fn the_sidecar_is_told_if_the_account_may_hold_a_lease() {
    let may_lead =
        |resource, verb| sidecar_has(&inject(&granting(resource, verb), &[]), "--may-lead");
    assert!(may_lead("leases", "update"));
    assert!(!may_lead("leases", "get") && !may_lead("pods", "update"));

    let mut install = crate::objects(&granting("leases", "update"));
    let [.., part, binding] = &mut install[..] else { panic!() };
    binding["roleRef"] = json!({"kind": "ClusterRole", "name": "whole"});
    (part["kind"], part["metadata"]) =
        ("ClusterRole".into(), json!({"name": "part", "labels": {"of": "whole"}}));
    install.push(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "whole"},
        "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"of": "whole"}}]},
    }));
    assert!(sidecar_has(&inject(&as_documents(&install), &[]), "--may-lead"));
}

#[test]
fn a_moved_port_is_checked_where_the_account_may_and_else_every_installer_is_told() {
    for flags in [&[][..], &["--post-render"]] {
        let ran = inject(INSTALL, flags);
        assert_says(&ran, MOVE);
        assert!(!sidecar_has(&ran, "--check-route") && !ran.stdout.contains("pods/proxy"));
    }
    for flags in [&["--emit=patches"][..], &["--emit=patches", "--helm-release=hook"]] {
        assert!(run(INSTALL, flags).stdout.contains(&format!("# {MOVE}")));
    }
    for (input, flags) in
        [(INSTALL.to_owned(), &["--check-route"][..]), (granting("pods/proxy", "get"), &[])]
    {
        let ran = inject(&input, flags);
        assert!(sidecar_has(&ran, "--check-route") && !ran.stderr.contains(MOVE));
        assert_eq!(ran.stdout.matches("pods/proxy").count(), 1);
    }
    let recreated = edited("  replicas: 2\n", "  strategy: {type: Recreate}\n");
    assert_says(&inject(&recreated, &["--check-route"]), MOVE);
    assert!(!sidecar_has(&inject(&granting("*", "*"), &["--check-route=false"]), "--check-route"));
}

#[test]
fn only_steer_grants_its_rights_and_its_policy_takes_none_away() {
    assert!(!inject(INSTALL, &[]).stdout.contains("pods/status"));
    let restrains_pods = |input: &str| {
        let ran = inject(input, &["--steer"]);
        assert!(find(&ran, "Role").to_string().contains("pods/status"));
        assert_eq!(
            find(&ran, "Deployment")["spec"]["template"]["metadata"]["labels"]["evenkeel.dev/steers"],
            "true"
        );
        // Another webhook may have the same account, and other labels.
        assert!(!find(&ran, "ValidatingAdmissionPolicy").to_string().contains("\\\"app\\\""));
        find(&ran, "ValidatingAdmissionPolicy").to_string().contains("pods/status")
    };
    assert!(restrains_pods(INSTALL) && !restrains_pods(&granting("pods/status", "patch")));
    assert_says(&inject(INSTALL, &["--steer", "--mode=pod"]), "has no sidecar, so --steer");
}
