//! The doctor on each install in `e2e/cases`, and each fix as it is printed.

use anyhow::{Result, ensure};
use evenkeel_e2e::cases::Diagnosis;
use evenkeel_e2e::programs::mock::DENIAL;
use evenkeel_testkit::lab::{Node, until};
use serde_json::{Value, json};

use crate::clinic::Clinic;

const PODS: &str = "/api/v1/namespaces/apps/pods";

impl Clinic {
    /// With the servers behind the cases' hand-made EndpointSlices.
    async fn with_servers() -> Self {
        let this = Self::open().await;
        let containers =
            [(9001, "sound"), (9002, "no-names"), (9004, "other-ca")].map(|(port, pem)| {
                json!({
                    "name": pem,
                    "image": "example.com/hook:1",
                    "args": [format!("--listen=0.0.0.0:{port}"), format!("--pem=/certs/{pem}.pem")],
                    "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1},
                })
            });
        let pod = json!({"metadata": {"name": "servers"}, "spec": {"hostNetwork": true, "containers": containers}});
        this.node.send("POST", "/api/v1/namespaces/hooks/pods", &pod).await.unwrap();
        this.kubectl("wait -n hooks pod/servers --for=condition=Ready --timeout=90s").await;
        this
    }

    fn case(&self, name: &str) -> String {
        self.ca.case(name).unwrap().replace("NODE_IP", &Node::ADDRESS.to_string())
    }

    /// Applies a case, runs `test` once its Service has that many endpoints, and deletes it.
    async fn with(
        &self,
        name: &str,
        (service, endpoints): (&str, usize),
        test: impl AsyncFnOnce(),
    ) {
        println!("{name}");
        let case = self.case(name);
        self.node.kubectl_with(&["apply", "--server-side", "-f", "-"], &case).await.unwrap();
        if endpoints > 0 {
            self.await_endpoints(service, endpoints).await;
        }
        test().await;
        self.node.kubectl_with(&["delete", "--ignore-not-found", "-f", "-"], &case).await.unwrap();
    }

    /// The doctor's report, once it has a finding of this kind with these words.
    async fn finding(&self, kind: &str, words: &[&str]) -> (Diagnosis, Value) {
        let diagnosis = self.doctor(&[]).await;
        let finding = diagnosis.find(kind, words).unwrap().clone();
        (diagnosis, finding)
    }

    async fn await_denial(&self, path: &str, object: Value) {
        let denied = || async {
            is_denied(self.node.send("POST", &format!("{path}?dryRun=All"), &object).await)
        };
        until("the webhook denies it", denied).await.unwrap();
    }
}

fn is_denied(answer: Result<Value>) -> Result<()> {
    ensure!(format!("{answer:?}").contains(DENIAL), "{answer:?}");
    Ok(())
}

fn pod(name: &str) -> Value {
    let container = json!({"name": "app", "image": "example.com/hook:1"});
    json!({"metadata": {"name": name}, "spec": {"containers": [container]}})
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn faults_of_certificates_rules_and_owners_are_named_and_their_fixes_cure_them() {
    let clinic = &Clinic::with_servers().await;
    for (name, service, words) in [
        ("certificate-without-names", "cn", ["no subjectAltName", "Common Name does not count"]),
        ("same-name-other-ca", "twins", ["CN=example CA, but another key", "SHA-256"]),
    ] {
        let test = async || {
            let (diagnosis, finding) = clinic.finding("error untrusted-certificate", &words).await;
            assert_eq!((diagnosis.code, &finding["fix"]["command"]), (1, &Value::Null));
            assert_eq!(finding["blocks"], "these are refused: CREATE of configmaps, in apps");
            last_resort_lets_writes_through_and_is_remembered(clinic, &finding).await;
        };
        clinic.with(name, (service, 1), test).await;
    }
    clinic
        .with("rule-matches-nothing", ("typo", 1), async || rules_that_match_nothing(clinic).await)
        .await;
    clinic.with("timeouts-add-up", ("stall", 1), async || timeouts_that_add_up(clinic).await).await;
    clinic
        .with("selector-apply-conflict", ("owned", 1), async || a_taken_selector(clinic).await)
        .await;
    clinic.with("selector-fight", ("fight", 1), async || a_fight(clinic).await).await;

    clinic.node.send("POST", PODS, &pod("old")).await.unwrap();
    let debug = || {
        let added = json!({"spec": {"ephemeralContainers": pod("")["spec"]["containers"].to_string().replace("app", "debug").parse::<Value>().unwrap()}});
        async move {
            clinic
                .node
                .send("PATCH", &format!("{PODS}/old/ephemeralcontainers?dryRun=All"), &added)
                .await
        }
    };
    let test = async || {
        clinic.await_denial(PODS, pod("new")).await;
        debug().await.unwrap();
        let (diagnosis, finding) = clinic.finding("warning ephemeral-containers", &[]).await;
        assert_eq!(diagnosis.code, 0, "{diagnosis}");
        clinic.paste(&finding["fix"], "command").await;
        until("it sees kubectl debug", || async { is_denied(debug().await) }).await.unwrap();
    };
    clinic.with("ephemeral-containers", ("images", 1), test).await;

    let label =
        || clinic.node.kubectl(&["label", "--dry-run=server", "-n", "apps", "pod/old", "a=b"]);
    let test = async || {
        let refused = || async {
            label()
                .await
                .err()
                .filter(|it| it.to_string().contains("may not add"))
                .ok_or(anyhow::anyhow!("not yet"))
        };
        until("the pod cannot be labelled", refused).await.unwrap();
        let (_, finding) = clinic.finding("warning mutates-pod-updates", &[]).await;
        clinic.paste(&finding["fix"], "command").await;
        until("the pod can be labelled", label).await.unwrap();
    };
    clinic.with("injector-on-update", ("inject", 1), test).await;

    let test = async || {
        let paths = ["spec.initContainers[helper].restartPolicy, spec.schedulingGates"];
        clinic.finding("warning drops-fields", &paths).await;
    };
    clinic.with("mutator-drops-fields", ("strip", 1), test).await;
}

async fn last_resort_lets_writes_through_and_is_remembered(clinic: &Clinic, finding: &Value) {
    clinic.paste(&finding["fix"]["lastResort"], "command").await;
    until("writes get through", || clinic.write("a")).await.unwrap();
    let (diagnosis, reminder) = clinic.finding("warning still-failing-open", &[]).await;
    diagnosis.find("error untrusted-certificate", &["admitted unchecked"]).unwrap();
    clinic.paste(&reminder["fix"], "command").await;
    assert!(!clinic.doctor(&["--observe=1ms"]).await.has("still-failing-open"));
}

async fn rules_that_match_nothing(clinic: &Clinic) {
    let policy = json!({"apiVersion": "example.com/v1", "kind": "Policy", "metadata": {"name": "a", "namespace": "apps"}});
    let backend = json!({"service": {"name": "a", "port": {"number": 80}}});
    let ingress = json!({"metadata": {"name": "a"}, "spec": {"defaultBackend": backend}});
    let file = clinic.node.write_file("policy.json", policy.to_string()).unwrap();
    let diagnosis = clinic.doctor(&["--sample", file.to_str().unwrap()]).await;
    assert_eq!((diagnosis.code, diagnosis.errors()), (1, vec!["rule-matches-nothing"; 3]));
    let policies = ("/apis/example.com/v1/namespaces/apps/policies", &policy);
    for (named, (path, object)) in [
        ("policys in example.com/v1,", policies),
        ("policies in example.com/v1alpha1,", policies),
        (
            "ingresses in networking.k8s.io/v1beta1,",
            ("/apis/networking.k8s.io/v1/namespaces/apps/ingresses", &ingress),
        ),
    ] {
        let dry_run = format!("{path}?dryRun=All");
        until("it goes unchecked", || clinic.node.send("POST", &dry_run, object)).await.unwrap();
        let fix = &diagnosis.find("error rule-matches-nothing", &[named]).unwrap()["fix"];
        clinic.paste(fix, "command").await;
        clinic.await_denial(path, object.clone()).await;
        clinic.paste(fix, "undo").await;
    }
}

async fn timeouts_that_add_up(clinic: &Clinic) {
    let ((diagnosis, finding), refused) = tokio::join!(
        clinic.finding("error timeouts-add-up", &["these are refused"]),
        clinic.write("a")
    );
    assert!(refused.unwrap_err().to_string().contains("Timeout"));
    assert_eq!(diagnosis.errors(), ["unreachable", "timeouts-add-up"], "{diagnosis}");
    assert!(!diagnosis.report["findings"].to_string().contains("unchecked"), "{diagnosis}");
    clinic.paste(&finding["fix"], "command").await;
    clinic.write("a").await.unwrap();
}

/// One pass of AKS's controller, which heeds its annotation.
async fn enforce(clinic: &Clinic, path: &str) {
    let term = json!({"key": "control-plane", "operator": "DoesNotExist"});
    let mut configuration = clinic.node.get(path).await.unwrap();
    if configuration["metadata"]["annotations"]["admissions.enforcer/disabled"] != "true" {
        let terms = &mut configuration["webhooks"][0]["namespaceSelector"]["matchExpressions"];
        let terms = Value::from_iter(evenkeel_objects::items(terms).iter().cloned().chain([term]));
        let patch = json!([{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions", "value": terms}]);
        clinic
            .node
            .send("PATCH", &format!("{path}?fieldManager=admissionsenforcer"), &patch)
            .await
            .unwrap();
    }
}

async fn a_taken_selector(clinic: &Clinic) {
    let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/owned";
    let case = clinic.case("selector-apply-conflict");
    let apply = || clinic.node.kubectl_with(&["apply", "--server-side", "-f", "-"], &case);
    enforce(clinic, path).await;
    assert!(apply().await.unwrap_err().to_string().contains("conflict"));
    let words = ["admissionsenforcer has taken namespaceSelector", "admissions.enforcer/disabled"];
    let (_, finding) = clinic.finding("warning taken-field", &words).await;
    clinic.paste(&finding["fix"], "command").await;
    enforce(clinic, path).await;
    apply().await.unwrap();
    assert!(!clinic.doctor(&["--observe=1ms"]).await.has("taken-field"));
}

async fn a_fight(clinic: &Clinic) {
    let path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/fight";
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "apps"}});
    let restore =
        json!([{"op": "add", "path": "/webhooks/0/namespaceSelector", "value": selector}]);
    let fight = async {
        for _ in 0..10_000 {
            enforce(clinic, path).await;
            clinic
                .node
                .send("PATCH", &format!("{path}?fieldManager=operator"), &restore)
                .await
                .unwrap();
        }
    };
    let cure = async {
        let words = ["its namespaceSelector was rewritten", "by admissionsenforcer and operator"];
        let (_, finding) = clinic.finding("warning contested-field", &words).await;
        clinic.paste(&finding["fix"], "command").await;
        assert!(!clinic.doctor(&[]).await.has("contested-field"));
    };
    tokio::select! {
        () = fight => unreachable!(),
        () = cure => {}
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn faults_of_pods_routes_and_uninstalls_are_named_and_their_fixes_lose_nothing() {
    let clinic = &Clinic::with_servers().await;
    let config_map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: apps}}";
    let sample = clinic.node.write_file("sample.yaml", config_map).unwrap();
    let sample = ["--sample", sample.to_str().unwrap()];

    let test = async || {
        until("writes get through", || clinic.write("a")).await.unwrap();
        for flags in [&[][..], &sample] {
            let diagnosis = clinic.doctor(flags).await;
            assert_eq!(diagnosis.code, 0, "{diagnosis}");
            assert!(diagnosis.to_string().contains("a port-forward cannot tell"), "{diagnosis}");
        }
    };
    clinic.with("listens-on-pod-ip", ("podip", 2), test).await;

    let test = async || {
        clinic
            .await_denial("/api/v1/namespaces/apps/configmaps", json!({"metadata": {"name": "a"}}))
            .await;
        clinic.finding("warning network-policy-blocks", &["not enforced"]).await;
        clinic.firewall(true).await;
        let diagnosis = clinic.doctor(&sample).await;
        assert_eq!(
            (diagnosis.code, diagnosis.errors()),
            (1, vec!["network-policy-blocks"]),
            "{diagnosis}"
        );
        clinic
            .paste(
                &diagnosis.find("error network-policy-blocks", &["unchecked"]).unwrap()["fix"],
                "command",
            )
            .await;
        let ports = clinic.kubectl("get -n hooks netpol/guard -o jsonpath={..port}").await;
        assert_eq!(ports, "443 9443");
        clinic.firewall(false).await;
    };
    clinic.with("policy-fail-open", ("guard", 2), test).await;

    let test = async || {
        let words =
            ["takes in deployment/worker", "narrow the selector", "on the replicas that fail"];
        let (diagnosis, finding) = clinic.finding("error selects-strangers", &words).await;
        assert_eq!(diagnosis.errors(), ["selects-strangers"], "{diagnosis}");
        assert!(!diagnosis.has("no-readiness-probe") && finding["fix"]["lastResort"].is_null());
        clinic.paste(&finding["fix"], "command").await;
        clinic.await_endpoints("wide", 2).await;
        assert!(!clinic.doctor(&["--observe=1ms"]).await.has("selects-strangers"));
    };
    clinic.with("selector-too-wide", ("wide", 4), test).await;

    let test = async || {
        let create =
            || async { clinic.node.send("POST", &format!("{PODS}?dryRun=All"), &pod("a")).await };
        let words = [
            "no workload is behind service hooks/left",
            "in every namespace but hooks, kube-system",
        ];
        let (_, finding) = clinic.finding("error no-endpoints", &words).await;
        for (which, is_admitted) in [("command", true), ("undo", false)] {
            clinic.paste(&finding["fix"], which).await;
            let follows = || async {
                anyhow::Context::context(
                    (create().await.is_ok() == is_admitted).then_some(()),
                    which,
                )
            };
            until("the API server follows", follows).await.unwrap();
            assert_eq!(clinic.doctor(&["--observe=1ms"]).await.code == 0, is_admitted);
        }
    };
    clinic.with("orphan-service-left", ("left", 0), test).await;

    a_webhook_that_gates_its_own_pods(clinic).await;
    a_conversion_that_is_gone(clinic).await;
    an_api_service_that_is_gone(clinic).await;
    an_old_stored_version(clinic).await;
}

async fn a_webhook_that_gates_its_own_pods(clinic: &Clinic) {
    let case = clinic.case("self-block-first-fix");
    // The gate must be there before the pods.
    let gate = case.rsplit("---").next().unwrap();
    clinic.node.kubectl_with(&["apply", "--server-side", "-f", "-"], gate).await.unwrap();
    let test = async || {
        let (diagnosis, finding) =
            clinic.finding("error blocks-own-pods", &["That has happened"]).await;
        assert_eq!(diagnosis.errors(), ["blocks-own-pods", "blocks-system"], "{diagnosis}");
        let commands = diagnosis.findings().iter().map(|it| &it["fix"]);
        for fix in commands.filter(|fix| fix["command"].is_string()) {
            assert!(fix["lastResort"].is_null());
            clinic.paste(fix, "command").await;
        }
        assert!(finding["fix"]["command"].to_string().contains("exempt-own-pods"));
        clinic.await_endpoints("self", 2).await;
        assert_eq!(clinic.doctor(&[]).await.code, 0);
    };
    clinic.with("self-block-first-fix", ("self", 0), test).await;
}

/// Applies the CRD of a case with `v1alpha1` as its storage version, and stores an object.
async fn store_in_the_old_version(clinic: &Clinic, case: &str, kind: &str, namespace: &str) {
    let mut objects =
        evenkeel_objects::manifest::read("case", clinic.case(case).as_bytes()).unwrap();
    let mut crd = objects.pop().unwrap().value;
    crd["spec"]["conversion"] = json!({"strategy": "None"});
    crd["spec"]["versions"][0]["storage"] = true.into();
    crd["spec"]["versions"][1]["storage"] = false.into();
    clinic
        .node
        .kubectl_with(&["apply", "--server-side", "-f", "-"], &crd.to_string())
        .await
        .unwrap();
    let object = json!({"apiVersion": "example.com/v1alpha1", "kind": kind, "metadata": {"name": "a"}, "kept": 1});
    let path =
        format!("/apis/example.com/v1alpha1/namespaces/{namespace}/{}s", kind.to_lowercase());
    until("it is stored", || clinic.node.send("POST", &path, &object)).await.unwrap();
}

/// Deletes a namespace, and returns the doctor's finding once that names it as stuck.
async fn finding_on_a_stuck_namespace(
    clinic: &Clinic,
    namespace: &str,
    kind: &str,
    words: &str,
) -> Value {
    clinic.kubectl(&format!("delete namespace {namespace} --wait=false")).await;
    let tried = || async {
        let conditions = clinic.node.get(&format!("/api/v1/namespaces/{namespace}")).await?;
        ensure!(conditions["status"]["conditions"].is_array(), "the controller has not tried");
        Ok(())
    };
    until("the deletion is stuck", tried).await.unwrap();
    println!(
        "{}",
        clinic.kubectl(&format!("get namespace {namespace} -o jsonpath={{.status}}")).await
    );
    let stuck = format!("namespace/{namespace} cannot finish deleting");
    let (diagnosis, finding) = clinic.finding(kind, &[&stuck, words]).await;
    assert_eq!((diagnosis.code, &diagnosis.findings()[0]), (1, &finding));
    finding
}

async fn a_conversion_that_is_gone(clinic: &Clinic) {
    clinic.kubectl("create namespace doomed").await;
    for namespace in ["doomed", "apps"] {
        store_in_the_old_version(clinic, "conversion-gone", "Crate", namespace).await;
    }
    let test = async || {
        let warning = "Do not delete the CRD unless you mean to delete all its objects";
        let finding =
            finding_on_a_stuck_namespace(clinic, "doomed", "error no-service", warning).await;
        assert!(finding["fix"]["advice"].to_string().contains("converts nothing"));
        clinic.paste(&finding["fix"], "command").await;
        clinic.kubectl("wait namespace/doomed --for=delete --timeout=90s").await;
        let kept = clinic.node.get("/apis/example.com/v1/namespaces/apps/crates/a").await.unwrap();
        assert_eq!(kept["kept"], 1);
    };
    clinic.with("conversion-gone", ("gone", 0), test).await;
}

async fn an_api_service_that_is_gone(clinic: &Clinic) {
    let test = async || {
        clinic
            .kubectl("wait apiservice/v1.admission.example.com --for=condition=Available=False")
            .await;
        clinic.kubectl("create namespace held").await;
        let kind = "error unavailable-api-service";
        let finding =
            finding_on_a_stuck_namespace(clinic, "held", kind, "v1.admission.example.com").await;
        clinic.paste(&finding["fix"], "command").await;
        clinic.kubectl("wait namespace/held --for=delete --timeout=90s").await;
        clinic.paste(&finding["fix"], "undo").await;
    };
    clinic.with("apiservice-gone", ("removed", 0), test).await;
}

async fn an_old_stored_version(clinic: &Clinic) {
    store_in_the_old_version(clinic, "stored-version-still-served", "Pallet", "apps").await;
    let test = async || {
        let read = || clinic.node.get("/apis/example.com/v1/namespaces/apps/pallets/a");
        until("it converts", read).await.unwrap();
        let words = ["stored as \\\"v1alpha1\\\"", "storedVersions"];
        let (diagnosis, found) = clinic.finding("warning old-stored-version", &words).await;
        assert_eq!(diagnosis.code, 0, "{diagnosis}");
        let (before, mut cure) = (read().await.unwrap(), clinic.node.inside(crate::PROGRAM));
        cure.args(found["fix"]["command"].as_str().unwrap().split(' ')).arg("--yes");
        let output = cure.output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        assert!(!clinic.doctor(&[]).await.has("old-stored-version"));
        assert_eq!(read().await.unwrap()["spec"], before["spec"]);
        // While its conversion still works.
        clinic.kubectl("delete crd pallets.example.com").await;
    };
    clinic.with("stored-version-still-served", ("conv", 1), test).await;
}
