//! The sidecar's resources, settings and pull secrets, by flag and by annotation.

use serde_json::{Value, json};

use crate::injecting::*;
use crate::objects;

fn annotated(annotations: Value) -> String {
    let mut all = objects(INSTALL);
    let deployment = deployment_in(&mut all);
    deployment["metadata"]["annotations"] = annotations;
    as_documents(&all)
}

#[test]
fn what_is_asked_for_wins_and_the_rest_stays_valid() {
    let limited = edited(ARGS, "resources: {requests: {cpu: 1m}, limits: {cpu: 1, memory: 1Gi}}");
    let guaranteed = edited(ARGS, "resources: {limits: {cpu: 1, memory: 1Gi}}");
    for (input, flags, request, limit) in [
        (INSTALL, &[][..], "100m", None),
        (INSTALL, &["--requests=cpu=250m,memory=64Mi"], "250m", None),
        (INSTALL, &["--limits=cpu=50m"], "50m", Some("50m")),
        (&limited, &["--requests=cpu=200m"], "200m", Some("500m")),
        (&limited, &["--requests=cpu=2"], "2", Some("2")),
        (&guaranteed, &["--requests=cpu=200m"], "200m", Some("200m")),
        (&guaranteed, &["--limits=cpu=1"], "1", Some("1")),
    ] {
        let resources = sidecar(&inject(input, flags))["resources"].take();
        let cpu = |of: &str| resources[of]["cpu"].as_str();
        assert_eq!((cpu("requests"), cpu("limits")), (Some(request), limit), "{flags:?}");
    }
}

#[test]
fn an_annotation_overrules_its_flag_and_a_deadline_sets_the_grace_period() {
    let input = annotated(json!({
        "evenkeel.dev/requests": "cpu = 300m, memory=1Gi\n",
        "evenkeel.dev/env": "EVENKEEL_DRAIN_DEADLINE=5m\nRUST_LOG=info,hyper=$(X)\n",
        "evenkeel.dev/pull-secret": "ours",
        "evenkeel.dev/steer": "False",
    }));
    let ran = inject(&input, &["--requests=cpu=1", "--env=RUST_LOG=debug", "--steer"]);
    let (sidecar, usual) = (sidecar(&ran), pod(&inject(INSTALL, &[])));
    assert_eq!(sidecar["resources"]["requests"], json!({"cpu": "300m", "memory": "1Gi"}));
    let logs = sidecar["env"].as_array().unwrap().iter().filter(|it| it["name"] == "RUST_LOG");
    assert_eq!(Vec::from_iter(logs.map(|it| &it["value"])), ["info,hyper=$$(X)"]);
    let grace = |pod: &Value| pod["terminationGracePeriodSeconds"].as_u64().unwrap();
    assert_eq!(grace(&pod(&ran)) - 305, grace(&usual) - 150);
    assert_eq!(pod(&ran)["imagePullSecrets"], json!([{"name": "ours"}]));
    assert!(!ran.stdout.contains("EVENKEEL_STEER"));
}

#[test]
fn a_pull_secret_does_not_cost_the_pod_those_of_its_account() {
    let account = json!({
        "apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "manager", "namespace": "shop"},
        "imagePullSecrets": [{"name": "theirs"}],
    });
    for input in [
        format!("{account}\n---\n{INSTALL}"),
        in_pod(INSTALL, "imagePullSecrets: [{name: theirs}]"),
    ] {
        let secrets = pod(&inject(&input, &["--pull-secret=ours"]))["imagePullSecrets"].take();
        assert_eq!(secrets, json!([{"name": "theirs"}, {"name": "ours"}]));
    }
}

#[test]
fn what_would_not_work_or_would_be_ignored_is_refused() {
    for (flags, says) in [
        (&["--requests=cpu=lots"][..], "as in cpu=200m"),
        (&["--requests=cpu=-1"], "as in cpu=200m"),
        (&["--limits=memory=64m"], "at least 16Mi"),
        (&["--requests=gpu=1"], "expected cpu, memory"),
        (&["--requests=cpu=2", "--limits=cpu=1"], "raise the limit"),
        (&["--env=EVENKEEL_DRAIN_DEADLNE=1m"], "expected one of"),
        (&["--env=EVENKEEL_LISTEN=:1"], "inject sets the others itself"),
        (&["--env=EVENKEEL_DRAIN_DEADLINE=60"], "a duration such as"),
        (&["--env=EVENKEEL_DRAIN_DEADLINE=5s"], "would not start"),
        (&["--env=EVENKEEL_LEAF_LIFETIME=1s"], "would not start"),
        (&["--env=EVENKEEL_TLS_CIPHERS=bogus"], "is no cipher suite"),
        (&["--env=RUST_LOG=debug,EVENKEEL_DRAIN_DEADLINE=25s"], "no comma"),
        (&["--pull-secret=a/b"], "a Secret's name"),
    ] {
        assert_refused(INSTALL, flags, says);
    }
    assert_refused(
        &annotated(json!({"evenkeel.dev/steer": "maybe"})),
        &[],
        "its evenkeel.dev/steer has",
    );
    let misspelt = inject(&annotated(json!({"evenkeel.dev/steering": "true"})), &[]);
    assert_says(&misspelt, "ignores its annotation evenkeel.dev/steering");
    let injected = inject(INSTALL, &[]).stdout;
    for flag in [
        "--steer",
        "--requests=cpu=1",
        "--env=A=b",
        "--pull-secret=a",
        "--check-route",
        "--budget=false",
    ] {
        assert_refused(&injected, &[flag], "run inject on the original");
    }
}
