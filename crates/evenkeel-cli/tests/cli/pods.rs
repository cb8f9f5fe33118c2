//! `evenkeel inject` on the pods that people really run: their ports, hooks, meshes and kinds.

use serde_json::{Value, json};

use crate::Ran;
use crate::injecting::*;

fn hook_after(own: &str) -> (Ran, Value) {
    let ran = inject(&edited(ARGS, &format!("lifecycle: {{preStop: {own}}}")), &[]);
    let hook = pod(&ran)["containers"][0]["lifecycle"]["preStop"].take();
    (ran, hook)
}

#[test]
fn the_webhook_never_moves_to_a_port_that_fewer_control_planes_reach() {
    let on = |port: u16| edited("9443", &port.to_string());
    let on_node = |port| in_pod(&on(port), "hostNetwork: true");
    for (input, new) in
        [(on(9443), 10250), (on(443), 10250), (on(10250), 443), (on_node(9443), 4443)]
    {
        for flags in [&[], FOLLOW] {
            let ran = inject(&input, flags);
            assert_eq!(port_of(&ran), new);
            assert_says(&ran, &format!("will call port {new}, and not "));
            assert_says(&ran, &format!("/pods/POD:{new}/proxy/"));
            assert_eq!(pod(&ran)["securityContext"]["sysctls"].is_array(), new == 443);
        }
    }
    assert_eq!(port_of(&inject(&on(7000), &[])), 19443);
    assert_eq!(port_of(&inject(&edited(ARGS, "args: ['--listen=:10250']"), &[])), 4443);
    assert_says(
        &inject(INSTALL, &["--port=19443"]),
        "reach port 9443 of deployment/hook and not port 19443",
    );
    let bound = |port: u16| on(10250).replace(ARGS, &format!("args: ['--metrics=:{port}']"));
    assert_refused(&bound(443), FOLLOW, "none like it is free");
    assert_refused(&bound(8443), &["--mode=follow", "--port=8443"], "it uses the port 8443");
    assert_refused(&on_node(443), FOLLOW, "none like it is free");
    assert_says(&inject(&on_node(443), &[]), "mode pod");
}

#[test]
fn an_applications_own_hook_follows_the_drain_and_a_sleep_keeps_its_time() {
    let (_, command) = hook_after("{exec: {command: [sh, -c, sleep 5;/bin/flush]}}");
    let command = command["exec"]["command"].as_array().unwrap();
    assert_eq!(command[0], "/evenkeel-hook/evenkeel");
    assert_eq!(
        json!(command[1..]),
        json!(["sidecar-hold", "--port=18081", "--", "sh", "-c", "sleep 5;/bin/flush"])
    );

    let hold = json!({"httpGet": {"path": "/evenkeel/hold", "port": 18081}});
    let (ran, request) = hook_after("{httpGet: {port: webhook-server, path: quit, scheme: HTTPS}}");
    assert_eq!(request, hold);
    assert!(sidecar_has(&ran, "--after-hold=https://localhost:9443/quit"));
    for sleep in ["{sleep: {seconds: 5}}", "{exec: {command: [/bin/sh, -c, sleep 5]}}"] {
        assert_eq!(hook_after(sleep).1["httpGet"]["path"], "/evenkeel/hold?at-least=5");
    }
}

#[test]
fn a_sleep_keeps_its_time_where_there_is_other_traffic_and_other_containers_stay_up() {
    let input = edited(ARGS, "lifecycle: {preStop: {exec: {command: [sleep, 2m]}}}")
        .replace("  selector:\n    app", "  - {name: web, port: 80}\n  selector:\n    app")
        .replace("      volumes:", "      - {name: backend}\n      volumes:");
    let pod = pod(&inject(&input, &[]));
    let path = |at: usize| &pod["containers"][at]["lifecycle"]["preStop"]["httpGet"]["path"];
    assert_eq!(path(0), "/evenkeel/hold?at-least=120");
    assert_eq!(path(1), "/evenkeel/hold?at-least=0");
}

#[test]
fn a_policy_goes_on_admitting_the_applications_port_and_one_of_another_kind_is_named() {
    let policy = |version: &str, kind: &str, spec: Value| {
        let metadata = json!({"name": "hook", "namespace": "shop"});
        with(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}))
    };
    let by_name = json!({"podSelector": {}, "ingress": [{"ports": [{"port": "webhook-server"}]}]});
    let metrics = "  - {name: metrics, port: 80, targetPort: 9443}\n  selector:\n    app";
    let input = policy("networking.k8s.io/v1", "NetworkPolicy", by_name);
    let ran = inject(&input.replace("  selector:\n    app", metrics), &[]);
    assert_eq!(find(&ran, "NetworkPolicy")["spec"]["ingress"][0]["ports"][1]["port"], 9443);

    let spec = json!({"ingress": [{"toPorts": [{"ports": [{"port": "9443"}]}]}]});
    let ran = inject(&policy("cilium.io/v2", "CiliumNetworkPolicy", spec), FOLLOW);
    assert_says(&ran, "ciliumnetworkpolicy/hook names port 9443");
}

#[test]
fn a_move_that_takes_more_than_one_apply_says_what_it_takes() {
    let mut other = crate::objects(INSTALL).remove(2);
    other["metadata"]["name"] = "other".into();
    other["spec"]["template"]["spec"]["containers"][0]["ports"][0]["name"] = "https".into();
    assert_says(&inject(&with(other), FOLLOW), "give the port one name in every workload");
    let on_delete = edited("  replicas: 2\n", "  updateStrategy: {type: OnDelete}\n");
    assert_says(&inject(&on_delete.replace("Deployment", "DaemonSet"), &[]), "delete them one");
}

#[test]
fn every_kind_of_workload_is_taken_and_a_grace_period_of_0_gets_time_to_drain() {
    for (kind, grace) in [("Deployment", 150), ("StatefulSet", 30), ("DaemonSet", 30)] {
        let input = in_pod(&edited("Deployment", kind), "terminationGracePeriodSeconds: 0");
        let pod = find(&inject(&input, FOLLOW), kind)["spec"]["template"]["spec"].take();
        assert_eq!(sidecars_in(&pod)[0]["name"], "evenkeel");
        assert_eq!(pod["terminationGracePeriodSeconds"], grace);
    }
}

#[test]
fn a_port_with_no_name_gets_one_from_pod_that_the_sidecar_then_takes() {
    let unnamed = edited("- name: webhook-server\n          con", "- con");
    let first = pod(&inject(&unnamed, &["--mode=pod"]));
    assert_eq!(
        first["containers"][0]["ports"],
        json!([{"containerPort": 9443, "name": "evenkeel"}])
    );
    let second = inject(&unnamed, FOLLOW);
    assert_eq!(find(&second, "Service")["spec"]["ports"][0]["targetPort"], "evenkeel");
}

#[test]
fn other_traffic_on_the_webhooks_port_still_goes_to_the_application_and_its_certificate() {
    let metrics =
        "  - {name: metrics, port: 8443, targetPort: webhook-server}\n  selector:\n    app";
    let ran = inject(&edited("  selector:\n    app", metrics), &[]);
    assert_says(&ran, "mode follow");
    assert_eq!(find(&ran, "Service")["spec"]["ports"][1]["targetPort"], 9443);
}

#[test]
fn a_mesh_exempts_the_new_ports_where_it_did_the_old_and_no_startup_probe_goes_through_it() {
    let annotations = json!({
        "traffic.sidecar.istio.io/excludeInboundPorts": "80,9443",
        "config.linkerd.io/skip-inbound-ports": "9000-9999",
        "config.linkerd.io/opaque-ports": "80",
        "traffic.sidecar.istio.io/excludeOutboundPorts": "9443",
    });
    let policy = json!({
        "apiVersion": "security.istio.io/v1",
        "kind": "PeerAuthentication",
        "metadata": {"name": "hook", "namespace": "shop"},
        "spec": {"selector": {"matchLabels": {"app": "hook"}}, "portLevelMtls": {"9443": {"mode": "DISABLE"}}},
    });
    let meshed = format!("      annotations: {annotations}\n      labels:\n");
    let ran = inject(&with(policy).replace("      labels:\n", &meshed), FOLLOW);
    let mut expected = annotations;
    expected["traffic.sidecar.istio.io/excludeInboundPorts"] = "80,9443,10250,18081".into();
    expected["proxy.istio.io/config"] = r#"{"terminationDrainDuration":"30s"}"#.into();
    expected["config.linkerd.io/skip-inbound-ports"] = "9000-9999,10250,18081".into();
    assert_eq!(find(&ran, "Deployment")["spec"]["template"]["metadata"]["annotations"], expected);
    assert_eq!(
        find(&ran, "PeerAuthentication")["spec"]["portLevelMtls"]["10250"]["mode"],
        "DISABLE"
    );
    assert!(sidecar(&inject(INSTALL, OWN))["startupProbe"]["exec"].is_object());
}

/// As knative's webhooks ship, whose application fills the rules in.
fn without_rules(input: &str) -> String {
    let mut install = crate::objects(input);
    for webhook in install.iter_mut().filter_map(|it| it.pointer_mut("/webhooks/0")) {
        webhook["rules"].take();
    }
    as_documents(&install)
}

#[test]
fn the_application_waits_for_the_sidecar_only_if_it_needs_a_file_or_would_register_rules() {
    let with_a_hook = edited(ARGS, "lifecycle: {preStop: {exec: {command: [/flush]}}}");
    for (input, flags, place, is_native) in [
        (INSTALL, FOLLOW, "/containers/1", false),
        (INSTALL, OWN, "/initContainers/0", true),
        (&with_a_hook, FOLLOW, "/initContainers/0", true),
        (&without_rules(INSTALL), FOLLOW, "/initContainers/0", true),
    ] {
        let ran = inject(input, flags);
        let sidecar = sidecar(&ran);
        assert_eq!(pod(&ran).pointer(place), Some(&sidecar));
        assert_eq!(sidecar["restartPolicy"] == "Always", is_native);
        assert_eq!(sidecar["lifecycle"]["preStop"]["exec"]["command"][3] == "--wait", !is_native);

        let older = ran.stdout.replace("example.com/evenkeel:1", "example.com/evenkeel:0");
        assert_eq!(inject(&older, flags).stdout, ran.stdout);
    }
}

#[test]
fn the_sidecar_does_not_turn_ready_while_the_applications_probe_is_still_delayed() {
    let probe = "readinessProbe: {tcpSocket: {port: 9443}, initialDelaySeconds: 5}";
    let delayed = edited(ARGS, probe);
    let ran = inject(&delayed, FOLLOW);
    assert!(sidecar_has(&ran, "--ready-after=5"));
    // The kubelet would apply that after each restart of the sidecar too.
    assert_eq!(sidecar(&ran)["readinessProbe"]["initialDelaySeconds"], Value::Null);
    assert!(sidecar_has(&inject(&without_rules(&delayed), FOLLOW), "--ready-after=7"));
    let long = edited(ARGS, &probe.replace(": 5", ": 120"));
    for (input, flags) in [(INSTALL, FOLLOW), (&long, FOLLOW), (&delayed, OWN)] {
        assert!(!inject(input, flags).stdout.contains("--ready-after"));
    }
}

#[test]
fn an_application_that_insists_on_tls_13_has_a_sidecar_that_does() {
    for (flag, insists) in [
        ("--tls-min-version=1.3", true),
        ("--web.tls-min-version=VersionTLS13", true),
        ("--tls-min-version=VersionTLS12", false),
        ("--metrics-tls-min-version=1.3", false),
    ] {
        let ran = inject(&edited(ARGS, &format!("args: [{flag}]")), &[]);
        assert_eq!(ran.stdout.contains("EVENKEEL_TLS_MIN_VERSION"), insists, "{flag}");
    }
}

#[test]
fn a_subpath_that_is_a_folder_is_no_file() {
    let input = edited("serving-certs\n", "serving-certs\n          subPath: serving\n");
    let input = input.replace("secret:\n          secretName: webhook-server-cert", "emptyDir: {}");
    let ran = inject(&input, &["--cert-volume=webhook-certs"]);
    let mount = json!({"name": "evenkeel-certificate", "mountPath": FOLDER});
    assert_eq!(pod(&ran)["containers"][0]["volumeMounts"][1], mount);
}
