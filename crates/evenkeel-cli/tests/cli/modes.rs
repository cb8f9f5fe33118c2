//! Which mode `evenkeel inject` gives a workload, and what the modes leave alone.

use serde_json::{Value, json};

use crate::injecting::*;
use crate::objects;

const MOUNT: &str = "        - name: webhook-certs
          mountPath: /tmp/k8s-webhook-server/serving-certs
";

fn annotated(input: &str, annotation: &str) -> String {
    let head = "apiVersion: apps/v1\nmetadata:\n";
    input.replace(head, &format!("{head}  annotations: {{{annotation}}}\n"))
}

/// With no certificate mounted, no injector, and these arguments.
fn in_memory(args: &str) -> String {
    edited(MOUNT, "").replace(ANNOTATION, "a: b").replace(ARGS, &format!("args: [{args}]"))
}

/// The RBAC of an account that writes webhook configurations.
fn may_register(account: &str) -> String {
    let (group, metadata) = ("rbac.authorization.k8s.io", json!({"name": "writer"}));
    let rule = json!({
        "apiGroups": ["admissionregistration.k8s.io"],
        "resources": ["validatingwebhookconfigurations"],
        "verbs": ["create", "update"],
    });
    let version = format!("{group}/v1");
    let role = json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": [rule]});
    let binding = json!({
        "apiVersion": version,
        "kind": "ClusterRoleBinding",
        "metadata": metadata,
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "writer"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "shop", "name": account}],
    });
    format!("---\n{role}\n---\n{binding}\n")
}

fn job(pod: Value) -> Value {
    let metadata = json!({"name": "check", "namespace": "shop"});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}})
}

fn without_configuration() -> &'static str {
    INSTALL.rsplit_once("---\n").unwrap().0
}

#[test]
fn follow_changes_only_the_route_and_the_pod_and_adds_no_right_to_write() {
    let original = edited("  clientConfig:\n", "  clientConfig:\n    caBundle: Cg==\n");
    let ran = inject(&original, &["--mode=follow"]);
    assert!(ran.stdout.ends_with(original.rsplit_once("---\n").unwrap().1));
    assert!(sidecar_has(&ran, "--tls-secret=webhook-server-cert"));
    let before = objects(&original).remove(2)["spec"]["template"]["spec"].take();
    let after = pod(&ran);
    assert_eq!(after["containers"][0]["volumeMounts"], before["containers"][0]["volumeMounts"]);
    assert!(
        after["volumes"].as_array().unwrap().starts_with(before["volumes"].as_array().unwrap())
    );
    for role in ["Role", "ClusterRole"] {
        for rule in find(&ran, role)["rules"].as_array().unwrap() {
            let mut verbs = rule["verbs"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
            assert!(verbs.all(|verb| ["get", "list", "watch"].contains(&verb)), "{rule}");
            if rule["resources"] == json!(["secrets"]) {
                assert_eq!(rule["resourceNames"], json!(["webhook-server-cert"]));
            }
        }
    }
}

#[test]
fn own_is_refused_where_the_certificate_is_needed_or_rotated_and_auto_follows() {
    let mounting =
        json!({"volumes": [{"name": "a", "secret": {"secretName": "webhook-server-cert"}}]});
    let tls = json!({"ca": {"secret": {"name": "webhook-server-cert"}}});
    let scraper = json!({
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "ServiceMonitor",
        "metadata": {"name": "hook", "namespace": "shop"},
        "spec": {"endpoints": [{"scheme": "https", "tlsConfig": tls}]},
    });
    let object = |kind: &str, namespace: &str, spec: Value| {
        let version = match kind {
            "Pod" => "v1",
            "APIService" => "apiregistration.k8s.io/v1",
            _ => "monitoring.coreos.com/v1",
        };
        let metadata = json!({"name": "other", "namespace": namespace});
        with(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}))
    };
    let from_afar = json!({
        "selector": {},
        "namespaceSelector": {"matchNames": ["shop"]},
        "endpoints": [{"scheme": "https", "targetPort": 9443}],
    });
    let by_number =
        json!({"selector": {}, "podMetricsEndpoints": [{"scheme": "https", "portNumber": 9443}]});
    let reading =
        json!({"containers": [{"envFrom": [{"secretRef": {"name": "webhook-server-cert"}}]}]});
    let api = json!({"service": {"namespace": "shop", "name": "hook", "port": 6443}});
    let with_api = object("APIService", "", api)
        .replace("  selector:\n    app", "  - {name: api, port: 6443}\n  selector:\n    app");
    let no_injector = edited(ANNOTATION, "a: b");
    let patching = job(json!({"serviceAccountName": "patcher"}));
    for (input, why) in [
        (object("Pod", "shop", mounting.clone()), "pod/other: it relies on secret/"),
        (object("ServiceMonitor", "monitoring", from_afar), "servicemonitor/other: it scrapes"),
        (object("PodMonitor", "shop", by_number), "podmonitor/other: it scrapes"),
        (with_api, "apiservice/other: it may be served with the same certificate"),
        (with(job(reading)), "job/check: it relies on secret/"),
        (with(job(mounting)), "job/check: it relies on secret/webhook-server-cert"),
        (with(scraper), "servicemonitor/hook: it scrapes the webhooks' port"),
        (no_injector.clone() + &may_register("manager"), "it seems to rotate its own certificate"),
        (
            format!("{no_injector}---\n{patching}\n{}", may_register("patcher")),
            "job/check: it seems to write",
        ),
    ] {
        assert_refused(&input, &["--mode=own"], why);
        let ran = inject(&input, &[]);
        assert_says(&ran, "deployment/hook: mode follow, since");
    }
}

#[test]
fn a_secret_that_is_not_mounted_is_found_by_a_flag_a_variable_or_the_injector() {
    let variable = "env: [{name: TLS_SECRET_NAME, value: theirs}]";
    let from_secret = "cert-manager.io/inject-ca-from-secret: shop/theirs";
    for input in [
        in_memory("--serving-ca-secret-name=theirs, --metrics-tls-secret=other"),
        in_memory("--tlsSecretName, theirs"),
        in_memory("").replace("args: []", variable),
        in_memory("").replace("a: b", from_secret),
        annotated(&in_memory(""), "evenkeel.dev/secret: theirs"),
    ] {
        let ran = inject(&input, &[]);
        assert!(sidecar_has(&ran, "--tls-secret=theirs"), "{}", ran.stderr);
        assert_eq!(ran.stdout.matches("--tls-secret").count(), 1);
    }
    for flag in ["--secret=theirs", "--secret=hook=theirs"] {
        assert!(sidecar_has(&inject(&in_memory(""), &[flag]), "--tls-secret=theirs"));
    }
}

#[test]
fn what_no_sidecar_can_serve_gets_pod_and_is_told_what_that_is_worth() {
    for (input, why) in [
        (in_memory(""), "--secret hook=NAME"),
        (edited("- port: 443 #", "- name: grpc\n    port: 443 #"), "carries gRPC too"),
    ] {
        assert_refused(&input, &["--mode=follow"], why);
        let ran = inject(&input, &[]);
        for says in ["mode pod, since", why, "fewer calls, and not none"] {
            assert_says(&ran, says);
        }
        let pod = pod(&ran);
        assert_eq!(pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"], 10);
        assert_eq!(
            (&pod["terminationGracePeriodSeconds"], sidecars_in(&pod).len()),
            (&json!(40), 0)
        );
        assert_eq!(find(&ran, "PodDisruptionBudget")["spec"]["maxUnavailable"], 1);
    }
}

#[test]
fn a_flag_for_client_certificates_means_pod_unless_a_mode_is_asked_for() {
    for flag in ["client-ca-file=/ca", "require-client-cert", "client-cert-auth=true", "mtls=true"]
    {
        let input = edited(ARGS, &format!("args: [--{flag}]"));
        assert_says(&inject(&input, &[]), "mode pod, since");
        assert_says(&inject(&input, &[]), "asks for a client certificate");
        assert_says(&inject(&input, &["--mode=follow"]), "added the sidecar");
    }
    assert_says(&inject(&edited(ARGS, "args: [--mtls=false]"), &[]), "mode follow");
}

#[test]
fn pod_gives_every_container_its_delay_and_the_time_for_it() {
    let hooked = |seconds: u64, grace: u64| {
        let hook = format!("lifecycle: {{preStop: {{exec: {{command: [sleep, '{seconds}']}}}}}}");
        let more =
            format!("      - {{name: backend}}\n      terminationGracePeriodSeconds: {grace}");
        let input =
            edited(ARGS, &hook).replace("      volumes:", &format!("{more}\n      volumes:"));
        pod(&inject(&input, &["--mode=pod"]))
    };
    let short = hooked(1, 30);
    for container in short["containers"].as_array().unwrap() {
        assert_eq!(container["lifecycle"]["preStop"], json!({"sleep": {"seconds": 10}}));
    }
    assert_eq!(hooked(15, 0)["terminationGracePeriodSeconds"], 15);
}

#[test]
fn pod_adds_no_budget_that_would_take_the_pods_of_another_workload() {
    let mut canary = objects(INSTALL).remove(2);
    canary["metadata"]["name"] = "canary".into();
    canary["spec"]["selector"]["matchLabels"]["track"] = "canary".into();
    canary["spec"]["template"]["metadata"]["labels"]["track"] = "canary".into();
    let ran = inject(&with(canary), &["--mode=pod"]);
    assert_eq!(ran.stdout.matches("PodDisruptionBudget").count(), 1);
    assert_says(&ran, "deployment/hook gets no disruption budget");
}

#[test]
fn an_annotation_chooses_the_mode_over_the_flag_or_leaves_the_workload_out() {
    let mode = |mode| annotated(INSTALL, &format!("evenkeel.dev/mode: {mode}"));
    assert_says(&inject(&mode("follow"), &["--mode=pod"]), "mode follow");
    assert_eq!(inject(&mode("none"), &[]).stdout, mode("none"));
    assert_refused(&mode("folow"), &[], "make it auto, own, follow, pod or none");
}

#[test]
fn a_webhook_that_is_registered_at_run_time_is_found_by_its_rbac_or_by_flags() {
    let input = without_configuration().to_owned() + &may_register("manager");
    let ran = inject(&input, &[]);
    assert!(sidecar_has(&ran, "--service=hook") && !ran.stdout.contains("--target"));
    assert_refused(&input, &["--mode=own"], "registered at run time");
    assert_refused(
        without_configuration(),
        &[],
        "--service NAME --secret NAME. Its Services are hook",
    );
    let named = inject(without_configuration(), &["--service=hook", "--secret=theirs"]);
    // It must not get to register while its sidecar cannot start.
    assert_eq!(pod(&named)["initContainers"][0]["name"], "evenkeel");
    assert!(sidecar_has(&named, "--tls-secret=theirs"));
    assert_refused(
        without_configuration(),
        &["--service=hok"],
        "0 Services in the input are called hok",
    );
    assert_refused(INSTALL, &["--secret=hok=theirs"], "--secret SERVICE=theirs and one of: hook");
}

#[test]
fn two_services_on_one_port_share_a_sidecar_and_two_ports_get_one_each() {
    let [_, service, _, configuration] =
        <[&str; 4]>::try_from(Vec::from_iter(INSTALL.split("---\n"))).unwrap();
    let second = format!("---\n{service}---\n{configuration}")
        .replace("name: hook", "name: other")
        .replace("name: shop", "name: other");
    let shared = inject(&format!("{INSTALL}{second}"), &[]);
    assert!(sidecar_has(&shared, "--service=hook") && sidecar_has(&shared, "--service=other"));
    assert_eq!(sidecars_in(&pod(&shared)).len(), 1);

    let two_ports = edited(
        "        livenessProbe:",
        "        - {name: second, containerPort: 9444}\n        livenessProbe:",
    );
    let pod = pod(&inject(&(two_ports + &second.replace("9443", "9444")), &[]));
    let of = |at: usize, pointer| sidecars_in(&pod)[at].pointer(pointer).unwrap().clone();
    assert_eq!([0, 1].map(|at| of(at, "/name")), ["evenkeel", "evenkeel-2"]);
    assert_eq!([0, 1].map(|at| of(at, "/readinessProbe/httpGet/port")), [10250, 4443]);
    // The kubelet is sent from the second sidecar's hold to the first's.
    assert_eq!(pod["containers"][0]["lifecycle"]["preStop"]["httpGet"]["port"], 18082);
    assert!(
        of(1, "/args").to_string().contains("--after-hold=http://localhost:18081/evenkeel/hold")
    );
}
