//! `evenkeel inject`, as a filter. That its output works is shown on real pods.

use serde_json::{Value, json};

use crate::injecting::*;
use crate::{evenkeel, lint, objects};

#[test]
fn the_port_name_and_the_mount_move_to_the_sidecar() {
    let ran = inject(INSTALL, OWN);
    let (pod, service) = (pod(&ran), find(&ran, "Service"));
    let application = &pod["containers"][0];
    assert_eq!(service["spec"]["ports"][0]["targetPort"], "webhook-server");
    let ports =
        json!([{"containerPort": 9443}, {"containerPort": 10250, "name": "webhook-server"}]);
    assert_eq!(application["ports"], ports);
    assert_eq!(application["livenessProbe"]["tcpSocket"]["port"], 9443);
    let mounted = [0, 1].map(|at| &application["volumeMounts"][at]["name"]);
    assert_eq!(mounted, ["metrics-certs", "evenkeel-certificate"]);
    assert!(sidecar_has(&ran, "--adopt=webhook-server-cert"));
    assert!(!ran.stdout.contains("webhook-certs") && !ran.stdout.contains("cert-manager.io"));
    // Of the port's move, the certificate's volume and the budget.
    assert_eq!(ran.stderr.matches("warning").count(), 3, "{}", ran.stderr);
    assert_eq!(lint(&ran.stdout)["findings"], json!([]));
}

#[test]
fn untouched_documents_keep_their_bytes_and_changed_ones_their_comments() {
    let first = INSTALL.split("---").next().unwrap();
    let output = inject(INSTALL, &[]).stdout;
    assert!(output.starts_with(first));
    for kept in ["443 # the API", "deployment.yaml\nkind: Deployment\napi", "# The manager.", ARGS]
    {
        assert!(output.contains(kept), "{kept} is lost:\n{output}");
    }
    let windows = format!("\u{feff}{}", INSTALL.replace('\n', "\r\n"));
    assert_eq!(inject(&windows, &[]).stdout, format!("\u{feff}{}", output.replace('\n', "\r\n")));
}

#[test]
fn every_form_of_the_input_gives_the_same_objects() {
    let sorted = |text: &str| {
        let mut objects = objects(&inject(text, &[]).stdout);
        objects.sort_by_key(|object| object["kind"].to_string());
        objects
    };
    let values = objects(INSTALL);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": values});
    let anchored = INSTALL.replacen("matchLabels:", "matchLabels: &own", 1);
    let mut parts = Vec::from_iter(INSTALL.split("---\n"));
    parts.swap(0, 2);
    for form in [
        format!("{list:#}"),
        format!("# In flow style.\n{list}"),
        values.iter().map(|value| format!("{value:#}")).collect(),
        anchored.replace("  labels:\n        app: hook", "  labels: *own"),
        format!("%YAML 1.1\n---\n{}", parts.join("...\n--- # next\n")),
        parts.join("---\n---\n").trim_end().to_owned(),
        INSTALL.replace('\n', "\r"),
    ] {
        assert_eq!(sorted(&form), sorted(INSTALL), "{form}");
    }
}

#[test]
fn the_default_account_is_left_and_its_bindings_follow() {
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"name": "reader", "namespace": "shop"},
        "subjects": [{"kind": "ServiceAccount", "name": "default"}],
    });
    let ran = inject(&with(binding).replace("serviceAccountName: manager", "hostname: a"), &[]);
    assert_eq!(pod(&ran)["serviceAccountName"], "hook-evenkeel");
    assert_eq!(find(&ran, "ServiceAccount")["metadata"]["name"], "hook-evenkeel");
    assert_eq!(find(&ran, "RoleBinding")["subjects"][1]["name"], "hook-evenkeel");
}

#[test]
fn the_application_finds_the_files_under_the_names_that_it_knows() {
    let input = edited(ARGS, &format!("args: [--cert={FOLDER}/cert, --key={FOLDER}/key]"));
    let items = "secretName: webhook-server-cert\n          items: [{key: ca.crt, path: t.pem}]";
    let ran = inject(&input.replace("secretName: webhook-server-cert", items), OWN);
    for alias in ["cert=tls.crt", "key=tls.key", "t.pem=ca.crt"] {
        assert!(sidecar_has(&ran, &format!("--alias={alias}")), "{}", ran.stdout);
    }
}

#[test]
fn a_move_that_one_apply_cannot_make_gets_the_steps_that_can() {
    let unnamed = inject(&edited("- name: webhook-server\n          con", "- con"), OWN);
    assert!(unnamed.stderr.contains("declare {name: webhook, containerPort: 9443}"));
    assert!(inject(INSTALL, &["--plain-http"]).stderr.contains("no Secret to adopt"));
    let placeholder =
        inject(&edited("  clientConfig:\n", "  clientConfig:\n    caBundle: Cg==\n"), OWN);
    assert!(
        placeholder.stderr.contains("set-last-applied") && !placeholder.stdout.contains("Cg==")
    );
}

#[test]
fn a_network_policy_admits_the_new_port() {
    let policy = json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "hook", "namespace": "shop"},
        "spec": {"ingress": [{"ports": [{"port": 9443}]}]},
    });
    let added_later = format!("{}---\n{policy}\n", inject(INSTALL, &[]).stdout);
    for input in [with(policy), added_later] {
        let policy = find(&inject(&input, &[]), "NetworkPolicy");
        assert_eq!(policy["spec"]["ingress"][0]["ports"][1]["port"], 10250);
    }
}

#[test]
fn a_second_run_changes_only_the_image() {
    let once = inject(INSTALL, OWN).stdout;
    let again = evenkeel(&["inject", "-", "--image=example.com/evenkeel:2"], &once);
    assert_eq!(again.stdout, once.replace("evenkeel:1", "evenkeel:2"));
    for flag in ["--keep-issuer", "--plain-http", "--port=20000"] {
        assert!(run(&once, &[flag]).stderr.contains("on the original manifests"), "{flag}");
    }
    let asking_again = once
        .replace("  name: shop\n", &format!("  name: shop\n  annotations:\n    {ANNOTATION}\n"));
    assert_eq!(run(asking_again, &[]).stdout, once);
}

#[test]
fn what_is_not_safe_is_refused_with_a_way_forward_and_no_output() {
    let empty =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "webhook-server-cert"}});
    let rotating = with(empty).replace(ANNOTATION, "a: b");
    let api = json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": "v1.example.com"},
        "spec": {"service": {"namespace": "shop", "name": "hook"}},
    });
    let on_secrets = edited("[orders]", "[secrets]").replace("[example.com]", "['']");
    let reading = |file| edited(ARGS, &format!("args: [--file={FOLDER}/{file}]"));
    let taken = json!({"kind": "Role", "metadata": {"name": "hook-evenkeel"}});
    for (input, flags, says) in [
        (String::new(), &[][..], "no webhook that is called through a Service"),
        (edited("kind: Service\n", "kind: Other\n"), &[], "service shop/hook is not in the input"),
        (edited("kind: Deployment", "kind: Job"), &[], "service/hook: it selects the pods of no"),
        (INSTALL.into(), &["--port=9443"], "deployment/hook: it uses the port 9443: give"),
        (edited("- name: manager", "- name: evenkeel"), &[], "needs the name evenkeel"),
        (rotating.clone(), &[], "deployment/hook: it seems to rotate its own certificate"),
        (edited("metrics", "spare").replace("webhook-", "other-"), &[], "--cert-volume"),
        (edited(ARGS, "lifecycle: {preStop: {tcpSocket: {port: 1}}}"), &[], "is no command"),
        (reading("client-ca.pem"), &[], "it may read \"client-ca.pem\""),
        (reading("keycloak.crt"), &[], "it may read \"keycloak.crt\""),
        (
            edited("secret:\n          secretName: webhook", "projected:\n          a: "),
            &[],
            "projected volume",
        ),
        (with(api), &[], "apiservice/v1.example.com: it shares"),
        (on_secrets, &["--plain-http"], "from writing its root Secret"),
        (with(taken), &[], "role/hook-evenkeel: the sidecar needs this name"),
        (edited("  name: shop\n", "  name: $(HOME)\n"), &[], "give it a valid name"),
    ] {
        assert_refused(&input, &[flags, &["--mode=own"]].concat(), says);
    }
    assert_says(&inject(&rotating, &["--rotation-off"]), "mode own");
}

#[test]
fn the_sidecar_gets_limits_and_the_default_accounts_annotations_where_the_pod_has_them() {
    let metadata = json!({"name": "default", "annotations": {"example.com/role": "reader"}});
    let input = with(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
    let input = input.replace(ARGS, "resources: {limits: {memory: 1Gi}}");
    let ran = inject(&input.replace("serviceAccountName: manager", "hostname: a"), &[]);
    assert_eq!(sidecar(&ran)["resources"]["limits"], json!({"memory": "256Mi"}));
    assert_eq!(ran.stdout.matches("example.com/role").count(), 2);
}

#[test]
fn a_field_of_the_wrong_type_never_causes_a_crash() {
    fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
        let members =
            value.as_object().into_iter().flatten().map(|(key, v)| (key.replace('/', "~1"), v));
        let items =
            value.as_array().into_iter().flatten().enumerate().map(|(i, v)| (i.to_string(), v));
        members.chain(items).for_each(|(step, child)| pointers(child, format!("{at}/{step}"), all));
        all.push(at);
    }
    let (whole, mut all) = (Value::from(objects(INSTALL)), Vec::new());
    pointers(&whole, String::new(), &mut all);
    for pointer in all {
        for wrong in [json!("a"), json!(-1), json!([7]), json!({"a": []})] {
            let mut input = whole.clone();
            *input.pointer_mut(&pointer).unwrap() = wrong;
            let ran = run(input.to_string(), &[]);
            assert!(
                ran.code == 0 || (ran.code, &*ran.stdout) == (2, ""),
                "{pointer}: {}",
                ran.stderr
            );
        }
    }
}
