//! A healthy install is broken in a random way. Real writes are the judge of the doctor.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use evenkeel_e2e::cases::{Authority, Diagnosis};
use evenkeel_e2e::programs::mock::DENIAL;
use evenkeel_e2e::repeats;
use evenkeel_objects::manifest;
use evenkeel_testkit::until;
use serde_json::{Value, json};

use self::Change::{Add, Delete, Firewall, Pods, Set};
use crate::clinic::Clinic;

const SERVICE: &str = "/api/v1/namespaces/hooks/services/hook";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/hooks/deployments/hook";
const MARK: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/mark";
const CHECK: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/check";
const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/crates.example.com";

/// In the order of the file.
const INSTALL: [&str; 5] = [SERVICE, DEPLOYMENT, MARK, CHECK, CRD];

const READER: &str = "---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: reader, namespace: default}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader},
 rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader},
 roleRef: {kind: ClusterRole, name: reader}, subjects: [{kind: ServiceAccount, name: reader, namespace: default}]}";

enum Change {
    /// A field of an object.
    Set(&'static str, &'static str, Value),
    /// A field of the pods' spec, for every pod.
    Pods(&'static str, Value),
    Delete(&'static str),
    /// An object, and with `true` the pods are then lost.
    Add(Value, bool),
    Firewall,
}

/// A change, and the code and some words of the finding that must come first.
type Break = (Change, &'static str, &'static str);

fn breaks_of_the_registration() -> Vec<Break> {
    let service = |field, value: Value| Set(CHECK, field, value);
    let bundle = |value: String| Set(CHECK, "/webhooks/0/clientConfig/caBundle", value.into());
    let path = |value: &str| Set(CHECK, "/webhooks/0/clientConfig/service/path", value.into());
    let conversion =
        |to: &str| Set(CRD, "/spec/conversion/webhook/clientConfig/service/path", to.into());
    let condition =
        json!([{"name": "team", "expression": "object.metadata.labels['team'] != 'a'"}]);
    let ca = |year| Authority::until(year).unwrap().bundle();
    vec![
        (
            service("/webhooks/0/clientConfig/service/name", json!("hook-webhook")),
            "no-service",
            "there is hooks/hook",
        ),
        (
            service("/webhooks/0/clientConfig/service/namespace", json!("default")),
            "no-service",
            "there is hooks/hook",
        ),
        (
            service("/webhooks/0/clientConfig/service/port", json!(8443)),
            "port-mismatch",
            "port 8443",
        ),
        (bundle(String::new()), "no-ca-bundle", "nothing is asked"),
        (bundle("Cg==".into()), "placeholder-ca-bundle", "no certificate"),
        (bundle(ca(2100)), "untrusted-certificate", "another key"),
        (bundle(ca(2001)), "expired-ca-bundle", "expired by 2001"),
        (path("/typo"), "bad-reply", "no handler at that path"),
        (path("/no-kind"), "bad-reply", "apiVersion is null"),
        (path("/wrong-uid"), "bad-reply", "uid"),
        (path("/error"), "bad-reply", "got 500"),
        (path("/hang"), "unreachable", "never answers"),
        (path("/mark"), "bad-reply", "must send no patch"),
        (
            Set(MARK, "/webhooks/0/clientConfig/service/path", json!("/bad-patch")),
            "bad-reply",
            "Ignore does not help",
        ),
        (conversion("/typo"), "bad-reply", "no handler at that path"),
        (conversion("/lacks-version"), "bad-reply", "this path or version"),
        (
            Set(CHECK, "/webhooks/0/rules/0/resources", json!(["configmap"])),
            "rule-matches-nothing",
            "configmaps",
        ),
        (
            Set(CHECK, "/webhooks/0/rules/0/apiVersions", json!(["v1beta1"])),
            "rule-matches-nothing",
            "v1beta1",
        ),
        (
            Set(CHECK, "/webhooks/0/rules/0/apiGroups", json!(["core"])),
            "rule-matches-nothing",
            "core/v1",
        ),
        (
            Set(MARK, "/webhooks/0/rules/0/scope", json!("Cluster")),
            "rule-matches-nothing",
            "scope Cluster",
        ),
        (Set(CHECK, "/webhooks/0/rules", json!([])), "empty-rules", "no rules"),
        (Set(CHECK, "/webhooks/0/matchConditions", condition), "bad-match-condition", "has()"),
    ]
}

fn breaks_behind_it(install: &[Value]) -> Vec<Break> {
    let flag = |flag: &str| Pods("/containers/0/args/-", flag.into());
    let extra = |mut object: Value| {
        object["metadata"] =
            json!({"name": "extra", "namespace": "hooks", "labels": {"extra": "true"}});
        object
    };
    let beside = |container: Value| {
        let mut deployment = extra(install[1].clone());
        deployment["spec"]["selector"]["matchLabels"]["role"] = "other".into();
        deployment["spec"]["template"]["metadata"]["labels"]["role"] = "other".into();
        deployment["spec"]["template"]["spec"]["containers"][0] = container;
        Add(deployment, false)
    };
    let mut old_release = install[1]["spec"]["template"]["spec"]["containers"][0].clone();
    old_release["args"] = json!(["--listen=0.0.0.0:9443", "--only=/typo"]);
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"pods": 0}}});
    let mut gate = extra(install[3].clone());
    gate["webhooks"][0]["name"] = "gate.example.com".into();
    gate["webhooks"][0]["failurePolicy"] = "Fail".into();
    gate["webhooks"][0]["rules"][0]["resources"] = json!(["pods"]);
    gate["webhooks"][0]["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"] =
        "hooks".into();
    let secret =
        json!([{"name": "absent", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "a"}}}]);
    vec![
        (Delete(SERVICE), "no-service", "deployment/hook is still there"),
        (Delete(DEPLOYMENT), "no-endpoints", "no workload is behind"),
        (Set(SERVICE, "/spec/ports/0/targetPort", json!(8443)), "port-mismatch", "port 8443"),
        (Set(SERVICE, "/spec/ports/0/targetPort", json!("typo")), "port-mismatch", "names no port"),
        (Set(SERVICE, "/spec/selector/app", json!("typo")), "no-endpoints", "matches no pod"),
        (Set(DEPLOYMENT, "/spec/replicas", json!(0)), "no-endpoints", "scaled to zero"),
        (flag("--crash"), "no-endpoints", "keeps crashing"),
        (
            Pods("/containers/0/image", json!("example.com/absent:1")),
            "no-endpoints",
            "cannot get its image",
        ),
        (Pods("/nodeSelector", json!({"absent": "true"})), "no-endpoints", "cannot be scheduled"),
        (Pods("/containers/0/env", secret), "no-endpoints", "secret \\\"absent\\\" not found"),
        (
            Pods("/containers/0/readinessProbe/tcpSocket/port", json!(1)),
            "no-endpoints",
            "runs and is not Ready",
        ),
        (Add(extra(quota), true), "no-endpoints", "exceeded quota"),
        (Add(gate, true), "blocks-own-pods", "That has happened"),
        (flag("--pem=/certs/early.pem"), "untrusted-certificate", "not valid yet"),
        (flag("--pem=/certs/other-name.pem"), "untrusted-certificate", "not for hook.hooks.svc"),
        (flag("--plain"), "untrusted-certificate", "serves TLS"),
        (flag("--only=/typo"), "bad-reply", "rolled back"),
        (beside(old_release), "bad-reply", "on the replicas that fail"),
        (
            beside(json!({"name": "worker", "image": "example.com/hook:1"})),
            "selects-strangers",
            "deployment/extra",
        ),
        (Firewall, "unreachable", "firewalls"),
    ]
}

impl Clinic {
    /// Whether writes succeed, and each webhook sees them. Calls go to pods at random.
    async fn check_writes(&self, rounds: usize) -> Result<()> {
        for _ in 0..rounds {
            ensure!(
                self.write("good").await?["metadata"]["annotations"]["seen"] == "yes",
                "unmarked"
            );
            let bad = self.write("bad").await;
            ensure!(format!("{bad:?}").contains(DENIAL), "{bad:?}");
            let (name, path) = (
                format!("a{:x}", fastrand::u64(..)),
                "/apis/example.com/v1alpha1/namespaces/apps/crates",
            );
            let object = json!({"apiVersion": "example.com/v1alpha1", "kind": "Crate", "metadata": {"name": name}});
            self.node.send("POST", path, &object).await?;
        }
        Ok(())
    }

    async fn make(&self, change: &Change) {
        let set = async |path: &str, field: &str, value: &Value| {
            let patch = json!([{"op": "add", "path": field, "value": value}]);
            self.node.send("PATCH", path, &patch).await.unwrap();
        };
        match change {
            Set(path, field, value) => set(path, field, value).await,
            Pods(field, value) => {
                set(DEPLOYMENT, &format!("/spec/template/spec{field}"), value).await
            }
            Delete(path) => _ = self.node.send("DELETE", path, &json!({})).await.unwrap(),
            Add(object, _) => _ = self.node.apply(object).await.unwrap(),
            Firewall => self.firewall(true).await,
        }
        match change {
            Pods(..) => _ = self.kubectl("delete -n hooks replicasets --all").await,
            Add(_, true) => self.start_from_no_pod().await,
            _ => {}
        }
    }

    /// An old pod that still served would admit a new one, and so end a deadlock before it began.
    async fn start_from_no_pod(&self) {
        self.kubectl("scale -n hooks deployment/hook --replicas=0").await;
        let are_gone = || async {
            let pods = self.node.get("/api/v1/namespaces/hooks/pods").await?;
            ensure!(pods["items"][0].is_null(), "some are left");
            Ok(())
        };
        until("every pod has gone", are_gone).await.unwrap();
        self.kubectl("scale -n hooks deployment/hook --replicas=2").await;
    }

    async fn restore(&self, install: &[Value], change: Option<&Change>) {
        match change {
            Some(Add(object, _)) => {
                _ = self
                    .node
                    .kubectl_with(&["delete", "-f", "-"], &object.to_string())
                    .await
                    .unwrap()
            }
            Some(Firewall) => self.firewall(false).await,
            _ => {}
        }
        for (path, object) in INSTALL.into_iter().zip(install) {
            // The Deployment's controller writes it too.
            let put = || async {
                let Ok(live) = self.node.get(path).await else {
                    return self.node.send("POST", path.rsplit_once('/').unwrap().0, object).await;
                };
                let mut object = object.clone();
                object["metadata"] = live["metadata"].clone();
                self.node.send("PUT", path, &object).await
            };
            until("it is as it was", put).await.unwrap();
        }
        if matches!(change, Some(Pods(..) | Add(_, true))) {
            self.kubectl("delete -n hooks replicasets --all").await;
        }
        self.await_health().await;
    }

    async fn await_health(&self) {
        let are_gone = || async {
            let pods = self.node.get("/api/v1/namespaces/hooks/pods").await?["items"].take();
            let is_ready = |pod: &Value| {
                pod["status"]["containerStatuses"][0]["ready"] == true
                    && pod["metadata"]["deletionTimestamp"].is_null()
            };
            ensure!(
                pods.as_array().is_some_and(|pods| pods.len() == 2 && pods.iter().all(is_ready))
            );
            Ok(())
        };
        until("there are just two pods", are_gone).await.unwrap();
        self.await_endpoints("hook", 2).await;
        until("writes succeed", || self.check_writes(4)).await.unwrap();
    }

    /// The doctor's report while writes fail. It must never be clean. New pods take a moment to show
    /// what is wrong with them, so for those it is asked until it knows.
    async fn diagnose(&self, (change, code, words): &Break) -> Diagnosis {
        let fail = || async { self.check_writes(1).await.err().context("they succeed") };
        until("writes fail or skip a webhook", fail).await.unwrap();
        let names_it = || async {
            let diagnosis = self.doctor(&[]).await;
            assert_eq!(diagnosis.code, 1, "{diagnosis}");
            let first = diagnosis.find(&format!("error {code}"), &[words])?;
            ensure!(
                *first == diagnosis.findings()[0] && diagnosis.errors().len() == 1,
                "{diagnosis}"
            );
            Ok(diagnosis)
        };
        match change {
            Pods(..) | Add(..) => until("the doctor names the cause", names_it).await.unwrap(),
            _ => names_it().await.unwrap(),
        }
    }
}

/// `EVENKEEL_SEED`, or else a number from the last commit's files, so that a run can be repeated even
/// after the commit is reworded. Outside a repository it is 1.
fn seed() -> u64 {
    if let Ok(seed) = std::env::var("EVENKEEL_SEED") {
        return seed.parse().expect("EVENKEEL_SEED must be a number");
    }
    let tree = Command::new("git").args(["rev-parse", "HEAD^{tree}"]).output().ok();
    let start = tree.as_ref().and_then(|tree| str::from_utf8(tree.stdout.get(..8)?).ok());
    start.and_then(|hex| u64::from_str_radix(hex, 16).ok()).unwrap_or(1)
}

/// The [`seed`] picks a few breaks, and `EVENKEEL_THOROUGH` makes each under both policies.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn the_doctor_exits_with_1_whenever_writes_fail_and_names_the_cause_first() {
    let clinic = Clinic::open().await;
    let installs = ["Fail", "Ignore"].map(|policy| {
        let yaml = clinic.ca.case("healthy").unwrap().replace("POLICY", policy);
        let objects = manifest::read("healthy", yaml.as_bytes()).unwrap();
        Vec::from_iter(objects.into_iter().map(|object| object.value))
    });
    let mut breaks = breaks_of_the_registration();
    breaks.extend(breaks_behind_it(&installs[0]));
    let mut turns =
        Vec::from_iter(breaks.iter().flat_map(|it| [(it, &installs[0]), (it, &installs[1])]));
    let seed = seed();
    fastrand::Rng::with_seed(seed).shuffle(&mut turns);
    turns.truncate(repeats(8, usize::MAX));

    clinic.node.apply(READER).await.unwrap();
    let reader = clinic.node.kubeconfig_inside("default", "reader").await.unwrap();
    for (each @ (change, code, words), install) in turns {
        println!(
            "EVENKEEL_SEED={seed}: {code}, {words}, under {}",
            install[3]["webhooks"][0]["failurePolicy"]
        );
        clinic.restore(install, None).await;
        clinic.make(change).await;
        let fix = clinic.diagnose(each).await.findings()[0]["fix"].clone();
        // The command for an uninstall takes the webhooks away.
        if fix["command"].is_string() && !matches!(change, Delete(_)) {
            clinic.paste(&fix, "command").await;
            until("the fix cures it", || clinic.check_writes(4)).await.unwrap();
        }
        clinic.restore(install, Some(change)).await;
        let as_reader = ["--kubeconfig", reader.to_str().unwrap()];
        let (admin, reader) = tokio::join!(clinic.doctor(&[]), clinic.doctor(&as_reader));
        assert!(admin.code == 0 && admin.report["notTested"][1].is_null(), "{admin}");
        assert!(
            reader.code == 0 && reader.to_string().contains("may not make the dry run"),
            "{reader}"
        );
    }
}
