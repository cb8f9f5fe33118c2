//! `inject --config` and `inject --check`.

use tempfile::NamedTempFile;

use crate::injecting::{INSTALL, edited, run, sidecar, sidecar_has};
use crate::{Ran, evenkeel, objects};

const POLICY: &str = "\
image: example.com/evenkeel:2
defaults:
  requests: {cpu: 0.2, memory: 32Mi}
  env: {EVENKEEL_CALL_LIMIT: '50'}
workloads:
  - match: {namespace: elsewhere}
    set: {mode: none}
  - match: {namespace: sh*, name: hook, kind: Deployment}
    set:
      requests: {memory: 48Mi}
      secrets: [named]
";

fn saved(text: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn with_policy(policy: impl AsRef<[u8]>, input: &str, flags: &[&str]) -> Ran {
    let file = saved(policy);
    evenkeel(&[&["inject", "-", "--config", file.path().to_str().unwrap()], flags].concat(), input)
}

#[test]
fn a_policy_gives_what_the_flags_would() {
    let flags =
        ["--requests=cpu=0.2,memory=48Mi", "--env=EVENKEEL_CALL_LIMIT=50", "--secret=named"];
    let expected = run(INSTALL, &flags).stdout.replace("evenkeel:1", "evenkeel:2");
    let ran = with_policy(POLICY, INSTALL, &[]);
    assert!(sidecar_has(&ran, "--tls-secret=named"), "{}", ran.stderr);
    assert_eq!(ran.stdout, expected);
    let from_windows = format!("\u{feff}---\n{POLICY}").replace('\n', "\r\n");
    assert_eq!(with_policy(from_windows, INSTALL, &[]).stdout, expected);
}

#[test]
fn a_flag_overrules_a_default_an_entry_a_flag_and_an_annotation_an_entry() {
    let flags = ["--image=mine", "--requests=cpu=300m,memory=40Mi"];
    let chosen = sidecar(&with_policy(POLICY, INSTALL, &flags));
    let requests = &chosen["resources"]["requests"];
    assert_eq!([&chosen["image"], &requests["cpu"], &requests["memory"]], ["mine", "300m", "48Mi"]);
    let canary = POLICY.replace("secrets: [named]", "image: next");
    assert_eq!(sidecar(&with_policy(canary, INSTALL, &flags))["image"], "next");

    let opted_out = POLICY.replace("elsewhere", "shop");
    assert_eq!(
        objects(&with_policy(&opted_out, INSTALL, &["--mode=follow"]).stdout),
        objects(INSTALL)
    );
    let told = with_policy(&opted_out, INSTALL, &["--post-render", "--secret=named"]);
    assert!(told.code == 0 && told.stderr.contains("chose: deployment/hook: mode none"));
    let start = "apiVersion: apps/v1\nmetadata:\n";
    let annotated =
        edited(start, &format!("{start}  annotations: {{evenkeel.dev/mode: follow}}\n"));
    assert!(sidecar_has(&with_policy(&opted_out, &annotated, &[]), "sidecar"));
}

#[test]
fn a_mistake_in_a_policy_is_named_with_its_line() {
    for (old, new, says) in [
        ("defaults:", "default:", ":2: default: unknown field"),
        ("      secrets:", "      secret:", ":11: workloads.1.set.secret: unknown field"),
        ("mode: none", "mode: off", ":7: workloads.0.set.mode"),
        ("48Mi", "48m", ":10: workloads.1.set.requests.memory: expected an amount"),
        ("'50'", "010", ":4: defaults.env.EVENKEEL_CALL_LIMIT: invalid type"),
        ("mode: none", "mode:none", ":7: workloads.0.set.mode:none: it has no value"),
        ("name: hook", "name: ", ":8: workloads.1.match.name: it has no value"),
        ("name: hook", "labels: {a: b*}", ":8: workloads.1.match: no label can be"),
        ("{namespace: elsewhere}", "{}", ":6: workloads.0.match: give a name"),
        ("name: hook", "name: deployment/hook", ":8: workloads.1.match: nothing can be called"),
        (
            "kind: Deployment",
            "kind: deployment",
            ":8: workloads.1.match: \"deployment\" is none of",
        ),
        (
            "  - match: {namespace: sh",
            "workloads:\n  - match: {namespace: sh",
            ":8: this key stands twice",
        ),
        ("image: example.com/evenkeel:2\n", "", "the policy names no image"),
        ("workloads:", "---\nworkloads:", "it must hold one YAML document"),
    ] {
        let Ran { code, stdout, stderr } = with_policy(POLICY.replace(old, new), INSTALL, &[]);
        assert!(code == 2 && stdout.is_empty() && stderr.contains(says), "{says}: {stderr}");
    }
}

#[test]
fn a_stored_component_is_stale_once_the_chart_or_a_flag_changes() {
    let component = run(INSTALL, &["--emit=patches"]).stdout;
    let stored = saved(format!("# Ours.\n{component}").replace('\n', "\r\n"));
    let check = format!("--check={}", stored.path().display());
    let fresh = run(INSTALL, &[&check]);
    assert_eq!((fresh.code, &*fresh.stdout), (0, ""), "{}", fresh.stderr);
    for (input, flags, shows) in [
        (INSTALL.replace("9443", "9444"), &[&check[..]][..], "9444"),
        (INSTALL.into(), &[&check, "--env=A=b"], r#""name":"A""#),
    ] {
        let Ran { code, stdout, .. } = run(input, flags);
        let mut added = stdout.lines().filter(|line| line.starts_with('+'));
        assert!(code == 1 && added.any(|line| line.contains(shows)), "{stdout}");
    }
    assert_eq!(run(INSTALL, &["--check=missing.yaml"]).code, 2);
}
