//! What `evenkeel explain` says, and whom it leaves alone.

use evenkeel_e2e::scripted::{Call, Scripted, add, allow, deny, patch};
use evenkeel_objects::{items, text};
use evenkeel_testkit::lab::{Cluster, ControlPlane, until};
use serde_json::{Value, json};

use crate::{as_limited, evenkeel, evenkeel_text};

const DEPLOYMENT: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {
  selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: 'app:1'}]}}}}";

pub const POLICY: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-forbidden}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  validations: [{expression: \"object.metadata.name != 'forbidden'\"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: everywhere}
spec: {policyName: no-forbidden, validationActions: [Deny]}
";

pub async fn enforce_policy(cluster: &Cluster) {
    cluster.apply(POLICY).await.unwrap();
    let denies = || async {
        let made = cluster.kubectl(&["create", "configmap", "forbidden", "--dry-run=server"]).await;
        anyhow::ensure!(made.is_err_and(|error| error.to_string().contains("no-forbidden")));
        Ok(())
    };
    until("the policy is in force", denies).await.unwrap();
}

fn save(cluster: &Cluster, yaml: &str) -> String {
    cluster
        .write_file(&format!("{:x}.yaml", fastrand::u64(..)), yaml)
        .unwrap()
        .display()
        .to_string()
}

/// The steps that are not skipped, as `name outcome`.
fn steps_of(write: &Value) -> Vec<String> {
    let met = items(&write["steps"]).iter().filter(|step| step["outcome"] != "skipped");
    met.map(|it| {
        format!("{} {}", text(&it["name"]).trim_end_matches(".example.com"), text(&it["outcome"]))
    })
    .collect()
}

fn ours(server: &Scripted) -> Vec<String> {
    server.take_calls().into_iter().filter(|call| call.is_ours).map(|call| call.webhook).collect()
}

fn script(call: &Call) -> Value {
    let object = &call.request["object"];
    let name = text(&object["metadata"]["name"]);
    match call.webhook.as_str() {
        "inject" => patch(call, |it| {
            add(&mut it["spec"]["containers"], json!({"name": "proxy", "image": "proxy:1"}))
        }),
        "whoami" => patch(call, |it| {
            it["metadata"]["annotations"]["by"] = call.request["userInfo"]["username"].clone()
        }),
        "stamp" if name == "random" => {
            patch(call, |it| it["data"]["stamp"] = fastrand::u64(..).to_string().into())
        }
        "stamp" if name == "stopped" => deny("stopped\u{1b}[2J\nadmitted"),
        "stamp" if name == "crashes" => Value::Null,
        "stamp" if name == "mistyped" => patch(call, |it| it["data"]["n"] = 1.into()),
        "later" if name == "unchecked" && !call.is_ours => Value::Null,
        "check" if name == "fickle" && call.is_ours => deny("not for you"),
        "check" => json!({"allowed": true, "warnings": ["mind the gap"]}),
        _ => allow(),
    }
}

#[tokio::test]
async fn it_follows_a_workload_to_its_pod_as_any_user_and_stores_nothing() {
    let cluster = ControlPlane::start().await.unwrap();
    let server = Scripted::start(script).await.unwrap();
    let elsewhere = json!({"namespaceSelector": {"matchLabels": {"mesh": "on"}}});
    let mutators = vec![
        server.webhook("whoami", &["deployments"], json!({})),
        server.webhook("inject", &["pods"], json!({})),
        server.webhook("mesh", &["pods"], elsewhere),
    ];
    server.register(&cluster, "Mutating", "m", mutators).await.unwrap();
    server
        .register(&cluster, "Validating", "v", vec![server.webhook("check", &["pods"], json!({}))])
        .await
        .unwrap();
    let file = save(&cluster, DEPLOYMENT);
    let (code, printed) = evenkeel_text(&cluster, &["explain", &file]).await;
    assert_eq!(code, 0);
    for words in [
        "CREATE of deployment/web in default, as admin",
        "CREATE of a pod of deployment/web",
        "    + spec.containers[proxy]:\n    +   image: proxy:1\n",
        "skipped mesh.example.com: its namespaceSelector wants mesh=on, which default does not meet",
        "    warning: mind the gap",
    ] {
        assert!(printed.contains(words), "{words}");
    }
    assert_eq!(printed.matches("mind the gap").count(), 1);
    assert_eq!(cluster.kubectl(&["get", "deployments,pods", "-o=name"]).await.unwrap(), "");

    // RBAC comes before admission, so someone who may not write gets no webhook called.
    server.take_calls();
    let (code, report) = evenkeel(&cluster, &["explain", &file, "--as=jo"]).await;
    assert_eq!((code, &report["writes"][0]["verdict"]), (2, &json!("unknown")), "{report}");
    assert!(server.take_calls().is_empty());
    let (code, report) =
        evenkeel(&cluster, &["explain", &file, "--as=jo", "--as-group=system:masters"]).await;
    assert_eq!(
        (code, &report["writes"][0]["steps"][0]["changes"][0]["after"]),
        (0, &json!("jo")),
        "{report}"
    );

    cluster.apply(DEPLOYMENT).await.unwrap();
    let next = save(&cluster, &DEPLOYMENT.replace("app:1", "app:2"));
    for (subject, image) in
        [("deploy/web", "app:1"), ("Deployments.apps/web", "app:1"), (&next, "app:2")]
    {
        let (code, report) = evenkeel(&cluster, &["explain", subject]).await;
        let [update, pod] = items(&report["writes"]) else { panic!("{report}") };
        assert_eq!(
            (code, &update["operation"], &update["disagreement"]),
            (0, &json!("UPDATE"), &Value::Null),
            "{report}"
        );
        assert_eq!(steps_of(update), ["whoami allowed"]);
        assert_eq!(pod["result"]["spec"]["containers"][0]["image"], image);
    }
    let (code, printed) = evenkeel_text(&cluster, &["explain", "deploy/none"]).await;
    assert!(code == 2 && printed.contains("there is no deploy/none in default"));

    // With no right to see the chain, it must not pass for an empty one.
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["deployments", "pods"], "verbs": ["*"]},
        {"apiGroups": ["*"], "resources": ["customresourcedefinitions"], "verbs": ["list"]},
    ]);
    let (_, printed) =
        evenkeel_text(&cluster, &["explain", &file, &as_limited(&cluster, rules).await]).await;
    assert!(printed.contains("not seen: cannot list mutatingwebhookconfigurations"));
}

#[tokio::test]
async fn the_api_server_is_the_judge_and_no_webhook_is_called_that_it_did_not_get_to() {
    let cluster = ControlPlane::start().await.unwrap();
    let server = Scripted::start(script).await.unwrap();
    let asks = "object.metadata.name != 'authorized' ? false : authorizer.path('/').check('get').allowed()";
    let mutators = vec![
        server.webhook("stamp", &["configmaps"], json!({})),
        server.webhook("later", &["configmaps"], json!({"failurePolicy": "Ignore"})),
        server.webhook(
            "asks",
            &["configmaps"],
            json!({"matchConditions": [{"name": "asks", "expression": asks}]}),
        ),
    ];
    server.register(&cluster, "Mutating", "m", mutators).await.unwrap();
    server
        .register(
            &cluster,
            "Validating",
            "v",
            vec![server.webhook("check", &["configmaps"], json!({}))],
        )
        .await
        .unwrap();
    enforce_policy(&cluster).await;
    cluster.kubectl(&["create", "configmap", "stored"]).await.unwrap();
    let (all, mutators) = (&["stamp", "later", "check"][..], &["stamp", "later"][..]);
    for (name, more, code, called, last_step, differs) in [
        ("plain", "", 0, all, "check allowed", false),
        ("random", "", 0, all, "check allowed", true),
        ("fickle", "", 0, all, "check denied", true),
        ("authorized", "", 0, all, "asks not-replayed", false),
        ("stopped", "", 1, &["stamp"], "later not-reached", false),
        ("crashes", "", 1, &[], "stamp failed", false),
        ("unchecked", "", 0, &["stamp", "check"], "later failed-open", false),
        ("mistyped", "", 1, &["stamp"], "later not-replayed", false),
        ("stored", ", date: {}", 1, &[], "stamp not-reached", false),
        ("forbidden", "", 1, mutators, "no-forbidden denied", false),
        ("invalid", ", data: {'no spaces': a}", 1, mutators, "check not-reached", false),
        ("misspelt", ", date: {}", 1, &[], "stamp not-reached", false),
    ] {
        let file = save(
            &cluster,
            &format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}{more}}}"),
        );
        server.take_calls();
        let (exit, report) = evenkeel(&cluster, &["explain", &file]).await;
        let write = &report["writes"][0];
        assert_eq!(
            (exit, ours(&server)),
            (code, Vec::from_iter(called.iter().map(|it| it.to_string()))),
            "{report:#}"
        );
        assert!(steps_of(write).iter().any(|it| it == last_step), "{name}: {:?}", steps_of(write));
        assert_eq!(write["disagreement"].is_string(), differs, "{write:#}");
        if name == "random" {
            assert_eq!(write["differences"][0]["after"], write["result"]["data"]["stamp"]);
        }
        let (_, printed) = evenkeel_text(&cluster, &["explain", &file]).await;
        assert!(!printed.contains('\u{1b}') && printed.contains("\nadmitted") == (code == 0));
    }
}

#[tokio::test]
async fn a_secrets_values_are_hidden_and_go_only_where_the_api_server_sends_them() {
    const FORMS: [&str; 4] = [
        "hunter2-hunter2",
        "aHVudGVyMi1odW50ZXIy",
        "made-by-a-mutator",
        "bWFkZS1ieS1hLW11dGF0b3I=",
    ];
    let cluster = ControlPlane::start().await.unwrap();
    let script = |call: &Call| match call.webhook.as_str() {
        // It answers the API server otherwise than us.
        "labels" if !call.is_ours => allow(),
        "labels" => patch(call, |it| it["metadata"]["labels"]["export"] = "yes".into()),
        "copies" => patch(call, |it| {
            it["metadata"]["annotations"]["copy"] = format!("it is {}", FORMS[0]).into();
            it["data"]["more"] = FORMS[3].into();
        }),
        "quotes" => {
            json!({"allowed": true, "warnings": [format!("weak: {} {}", FORMS[0], call.request["object"]["data"])]})
        }
        _ => allow(),
    };
    let server = Scripted::start(script).await.unwrap();
    let exports = || {
        server.webhook(
            "exports",
            &["secrets"],
            json!({"objectSelector": {"matchLabels": {"export": "yes"}}}),
        )
    };
    let mutators = vec![
        server.webhook("copies", &["secrets"], json!({})),
        server.webhook("labels", &["secrets"], json!({"failurePolicy": "Ignore"})),
        exports(),
    ];
    server.register(&cluster, "Mutating", "m", mutators).await.unwrap();
    let validators = vec![server.webhook("quotes", &["secrets"], json!({})), exports()];
    server.register(&cluster, "Validating", "v", validators).await.unwrap();
    let secret = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: key}}, stringData: {{password: {}}}}}",
        FORMS[0]
    );
    let file = save(&cluster, &secret);
    for subject in [&file, "secret/key", &file] {
        for format in ["-o=text", "-o=json"] {
            let (code, printed) = evenkeel_text(&cluster, &["explain", subject, format]).await;
            assert!(
                code == 0
                    && printed.contains("(hidden)")
                    && !FORMS.iter().any(|it| printed.contains(it))
            );
        }
        assert_eq!(ours(&server)[..3], ["copies", "labels", "quotes"]);
        cluster.apply(&secret).await.unwrap();
    }
    // The API server quotes an update that it cannot decode, with all that the Secret has held.
    let typo = "{apiVersion: v1, kind: Secret, metadata: {name: key}, immutible: true, stringdata: {a: 'Tr0ub&dor'}}";
    let (code, printed) = evenkeel_text(&cluster, &["explain", &save(&cluster, typo)]).await;
    assert!(
        code == 1
            && printed.contains("unknown field")
            && !printed.contains("Tr0ub")
            && !printed.contains(FORMS[0])
    );
    assert!(ours(&server).is_empty());
    let (_, printed) = evenkeel_text(&cluster, &["explain", &file, "--show-secrets"]).await;
    assert!(printed.contains(FORMS[0]));
}

#[tokio::test]
async fn an_update_is_the_one_that_kubectl_would_make() {
    let cluster = ControlPlane::start().await.unwrap();
    let with = |more: &str| {
        DEPLOYMENT.replace("spec: {containers", &format!("spec: {{{more}, containers"))
    };
    let binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: a},
        roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}, subjects: [{kind: User, name: jo}]}";
    cluster
        .kubectl(&["create", "rolebinding", "a", "--clusterrole=view", "--user=jo", "--user=al"])
        .await
        .unwrap();
    cluster.apply(with("hostname: a, volumes: [{name: a}]")).await.unwrap();
    cluster.kubectl(&["set", "env", "deployment/web", "BY=another"]).await.unwrap();
    for (file, field) in [
        (binding.into(), "subjects"),
        (DEPLOYMENT.replace("selector:", "strategy: {type: Recreate}, selector:"), "spec"),
        (with("volumes: [{name: a, secret: {secretName: a}}]"), "spec"),
    ] {
        let file = save(&cluster, &file);
        let theirs =
            cluster.kubectl(&["apply", "--dry-run=server", "-o=json", "-f", &file]).await.unwrap();
        let (_, report) = evenkeel(&cluster, &["explain", &file]).await;
        assert_eq!(
            report["writes"][0]["result"][field],
            theirs.parse::<Value>().unwrap()[field],
            "{report:#}"
        );
    }
    let (code, _) =
        evenkeel(&cluster, &["explain", &save(&cluster, &with("priorityClassName: later"))]).await;
    assert_eq!(code, 2, "what the same apply may bring is no refusal");
}
