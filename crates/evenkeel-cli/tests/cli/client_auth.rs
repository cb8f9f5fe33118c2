//! `evenkeel inject` in front of an application that checks its callers, or limits its ciphers.

use serde_json::{Value, json};

use crate::injecting::*;

const OURS: &str = "/run/evenkeel/client/ca.crt";

/// With `settings` in place of its arguments, and a CA mounted at `/callers`.
fn input(settings: &str) -> String {
    let mount = "        volumeMounts:\n        - {name: callers, mountPath: /callers/}\n";
    let volume = "      volumes:\n      - {name: callers, configMap: {name: callers}}\n";
    edited(ARGS, settings)
        .replace("        volumeMounts:\n", mount)
        .replace("      volumes:\n", volume)
}

fn variable<'a>(container: &'a Value, name: &str) -> &'a Value {
    let found = container["env"].as_array().unwrap().iter().find(|it| it["name"] == name);
    found.map_or(&Value::Null, |variable| &variable["value"])
}

#[test]
fn the_sidecar_gets_the_callers_ca_and_the_application_the_sidecars_however_it_is_named() {
    for settings in [
        "args: [--client-ca-file=/callers/ca.pem, --metrics-client-ca=/other]",
        "args: [--client-ca-file, /callers/ca.pem, --other, /other]",
        "command: [sh, -c, 'exec hook  --client-ca-path  /callers/ca.pem --other /other']",
        "env: [{name: KUBEWARDEN_CLIENT_CA_FILE, value: /callers/ca.pem}]",
    ] {
        let ran = inject(&input(settings), &["--client-auth", "--mode=own"]);
        let (pod, expected) = (
            pod(&ran),
            inject(&input(&settings.replace("/callers/ca.pem", OURS)), &["--mode=own"]),
        );
        for field in ["command", "args", "env"] {
            assert_eq!(pod["containers"][0][field], self::pod(&expected)["containers"][0][field]);
        }
        let sidecar = &pod["initContainers"][0];
        assert_eq!(variable(sidecar, "EVENKEEL_CLIENT_CA"), "/run/evenkeel/callers/ca.pem");
        let mount =
            json!({"name": "callers", "mountPath": "/run/evenkeel/callers", "readOnly": true});
        assert!(sidecar["volumeMounts"].as_array().unwrap().contains(&mount));
        assert!(sidecar_has(&ran, "--client-dir=/run/evenkeel/client"));
        assert_says(&ran, "mode own");
        assert_says(&ran, "any certificate from the callers' CA is accepted");
    }
}

#[test]
fn a_ca_beside_the_certificate_means_follow_and_names_carry_over() {
    let input = input("args: [--client-ca-name=callers.crt, --client-cn-name=api]");
    let ran = inject(&input, &["--client-auth"]);
    assert_says(&ran, "mode follow");
    let (sidecar, application) = (&pod(&ran)["initContainers"][0], &pod(&ran)["containers"][0]);
    assert_eq!(application["args"][0], format!("--client-ca-name=../../..{OURS}"));
    assert_eq!(variable(sidecar, "EVENKEEL_CLIENT_CA"), "/run/evenkeel/callers/callers.crt");
    assert_eq!(variable(sidecar, "EVENKEEL_CLIENT_NAMES"), "api");
    let ran = inject(&input, &["--client-auth", "--client-name=a", "--client-name=b"]);
    assert_eq!(variable(&pod(&ran)["initContainers"][0], "EVENKEEL_CLIENT_NAMES"), "a,b");
}

#[test]
fn a_ca_that_the_sidecar_cannot_take_over_is_refused() {
    for (settings, says) in [
        ("args: [--client-ca-file=/etc/ca.pem]", "in none of its volumes"),
        ("args: ['--client-ca-file=/callers/a,/callers/b']", "just one file"),
        ("args: [--require-client-cert]", "just one file"),
        (ARGS, "leave out --client-auth"),
    ] {
        assert_refused(&input(settings), &["--client-auth", "--mode=follow"], says);
    }
}

#[test]
fn the_applications_ciphers_are_the_sidecars_if_it_can_read_them() {
    let list = "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,TLS_RSA_WITH_AES_128_CBC_SHA";
    for (value, expected) in [(list, json!(list)), ("HIGH:!aNULL", Value::Null)] {
        let ran = inject(&input(&format!("args: ['--tls-cipher-suites={value}']")), &[]);
        assert_eq!(*variable(&sidecar(&ran), "EVENKEEL_TLS_CIPHERS"), expected);
    }
}
