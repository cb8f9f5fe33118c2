//! Outages whose cause is easy to misread, each cured by the command that it prints.

use anyhow::{Context, ensure};
use evenkeel_e2e::cases::Authority;
use evenkeel_objects::manifest;
use evenkeel_testkit::until;
use serde_json::{Value, json};

use crate::clinic::Clinic;
use crate::install::secret;

async fn await_finding(clinic: &Clinic, kind: &str, words: &[&str]) -> Value {
    let found = || async { clinic.doctor(&[]).await.find(kind, words).cloned() };
    until("the doctor names it", found).await.unwrap()
}

async fn await_refusal(clinic: &Clinic, words: &str) {
    let is_refused = || async {
        let answer = format!("{:?}", clinic.write("a").await);
        ensure!(answer.contains(words), answer);
        Ok(())
    };
    until("writes are refused", is_refused).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn pods_that_hold_an_old_certificate_are_restarted() {
    let (clinic, old) = (Clinic::open().await, Authority::until(2100).unwrap());
    clinic.node.apply(secret(&old.sound().unwrap(), &old.pem())).await.unwrap();
    clinic.node.apply(clinic.ca.case("pod-holds-old-certificate").unwrap()).await.unwrap();
    clinic.await_endpoints("hook", 1).await;
    clinic.node.apply(secret(&clinic.ca.sound().unwrap(), &clinic.ca.pem())).await.unwrap();
    await_refusal(&clinic, "x509").await;

    let diagnosis = clinic.doctor(&[]).await;
    let words =
        ["may hold an old certificate", "secret/hook-tls", "rollout restart deployment/hook"];
    let finding = diagnosis.find("error untrusted-certificate", &words).unwrap();
    assert!(!diagnosis.report.to_string().contains("LS0tLS1CRUdJTiBQUklWQVRF"), "a key is shown");
    clinic.paste(&finding["fix"], "command").await;
    until("writes pass", || clinic.write("a")).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn after_a_service_is_renamed_certgen_stops_and_the_doctor_prints_the_renewal() {
    let clinic = Clinic::open().await;
    let place = "--namespace=hooks --secret-name=hook-tls";
    clinic.run(&format!("evenkeel certgen create --host=old.hooks.svc {place}")).await.unwrap();
    clinic.await_the_next_second().await;
    clinic.node.apply(clinic.ca.case("certgen-service-renamed").unwrap()).await.unwrap();
    let patch =
        format!("evenkeel certgen patch --webhook-name=hook --patch-mutating=false {place}");
    clinic.run(&patch).await.unwrap();
    clinic.await_endpoints("hook", 1).await;
    await_refusal(&clinic, "not hook.hooks.svc").await;

    let of_the_job = clinic.node.kubeconfig_inside("hooks", "default").await.unwrap();
    let job = format!(
        "evenkeel certgen create --host=hook,hook.hooks.svc {place} --kubeconfig={}",
        of_the_job.display()
    );
    assert!(clinic.run(&job).await.unwrap_err().to_string().contains("needs renewing"));
    let diagnosis = clinic.doctor(&[]).await;
    let finding = diagnosis
        .find("error untrusted-certificate", &["secret/hook-tls", "certgen create"])
        .unwrap();
    clinic.paste(&finding["fix"], "command").await;
    until("writes pass", || clinic.write("a")).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_deadlock_that_crashes_is_named_whenever_the_doctor_looks() {
    let clinic = Clinic::open().await;
    let case = clinic.ca.case("deadlock-that-crashes").unwrap();
    let mut crd = manifest::read("case", case.as_bytes()).unwrap().remove(2).value;
    crd["spec"]["conversion"] = json!({"strategy": "None"});
    crd["spec"]["versions"][0]["storage"] = true.into();
    crd["spec"]["versions"][1]["storage"] = false.into();
    clinic.node.apply(crd).await.unwrap();
    let object = json!({"apiVersion": "example.com/v1", "kind": "Box", "metadata": {"name": "a"}});
    let boxes = |version| format!("/apis/example.com/{version}/namespaces/apps/boxes");
    let (old, new) = (boxes("v1"), boxes("v2"));
    until("it is stored", || clinic.node.send("POST", &old, &object)).await.unwrap();
    clinic.node.apply(&case).await.unwrap();

    let words = ["likely", "publishNotReadyAddresses", "garbage collection can stall"];
    await_finding(&clinic, "error conversion-deadlock", &words).await;
    let mut states = std::collections::BTreeSet::new();
    let seen_in_both_states = async {
        for _ in 0..100 {
            let pods = clinic.node.get("/api/v1/namespaces/hooks/pods").await.unwrap();
            let status = &pods["items"][0]["status"]["containerStatuses"][0];
            let diagnosis = clinic.doctor(&["--observe=1s"]).await;
            assert_eq!(diagnosis.errors(), ["conversion-deadlock"], "{status}: {diagnosis}");
            states.extend(
                (status["restartCount"] != 0).then(|| status["state"]["running"].is_object()),
            );
            if states.len() == 2 {
                return Some(diagnosis.findings()[0].clone());
            }
        }
        None
    };
    clinic.paste(&seen_in_both_states.await.unwrap()["fix"], "command").await;
    clinic.kubectl("rollout status -n hooks deployment/hook --timeout=120s").await;
    assert_eq!(
        until("it lists", || clinic.node.get(&new)).await.unwrap()["items"][0]["metadata"]["name"],
        "a"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_blocked_replica_set_is_let_through_and_nothing_else_is() {
    let clinic = Clinic::open().await;
    let case = clinic.ca.case("blocked-replicaset").unwrap();
    let create = async |namespace: &str| {
        let spec = json!({"containers": [{"name": "a", "image": "example.com/hook:1"}]});
        let path = format!("/api/v1/namespaces/{namespace}/pods?dryRun=All");
        clinic.node.send("POST", &path, &json!({"metadata": {"name": "other"}, "spec": spec})).await
    };
    clinic.node.apply(case.rsplit_once("---").unwrap().0).await.unwrap();
    until("the gate stands", || async { create("hooks").await.err().context("it is open") })
        .await
        .unwrap();
    clinic.node.apply(&case).await.unwrap();
    await_finding(
        &clinic,
        "error blocks-own-pods",
        &["replicaset/gate-5d9f cannot create its pods"],
    )
    .await;

    let diagnosis = clinic.doctor(&["--waive=blocks-own-pods"]).await;
    assert_eq!((diagnosis.code, diagnosis.errors()), (1, vec!["blocks-own-pods"]), "{diagnosis}");
    clinic.paste(&diagnosis.findings()[0]["fix"], "command").await;
    clinic.await_endpoints("gate", 2).await;
    until("pods are checked again", || create("apps")).await.unwrap();
    let diagnosis = clinic.doctor(&[]).await;
    assert_eq!(diagnosis.code, 0, "{diagnosis}");
    diagnosis.find("warning still-exempt", &["evenkeel.dev/exempt-own-pods"]).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_hang_that_holds_leases_is_shown_in_full_with_its_command() {
    let clinic = Clinic::open().await;
    let case = clinic.ca.case("fail-open-holds-leases").unwrap();
    clinic.node.apply(case.rsplit_once("---").unwrap().0).await.unwrap();
    clinic.await_endpoints("hook", 1).await;
    clinic.renew_a_lease().await.unwrap();
    clinic.node.apply(&case).await.unwrap();
    until("renewals fail", || async { clinic.renew_a_lease().await.err().context("they pass") })
        .await
        .unwrap();

    let printed = clinic.run("evenkeel doctor").await.unwrap_err().to_string();
    let finding =
        printed.split("\n\n").find(|it| it.contains("error blocks-system")).expect(&printed);
    let command = finding.lines().find_map(|line| line.strip_prefix("  run:")).expect(&printed);
    clinic.run(command).await.unwrap();
    until("renewals pass", || clinic.renew_a_lease()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn pods_that_are_deleted_while_the_doctor_looks_are_not_taken_for_a_firewall() {
    let clinic = Clinic::open().await;
    for object in
        clinic.healthy("Fail").iter().filter(|it| it["kind"] != "CustomResourceDefinition")
    {
        clinic.node.apply(object).await.unwrap();
    }
    clinic.await_pods().await;
    // It holds the doctor's dry runs, which begin once the pods have been listed.
    clinic.firewall(true).await;
    let scale_to_zero = async {
        let has_dropped =
            "iptables --wait --list OUTPUT 1 --verbose --numeric --exact | grep '^ *[1-9]'";
        until("a dry run is held", || clinic.run(has_dropped)).await.unwrap();
        clinic.kubectl("scale -n hooks deployment/hook --replicas=0").await;
    };
    let (diagnosis, ()) = tokio::join!(clinic.doctor(&[]), scale_to_zero);
    assert_eq!(diagnosis.errors(), ["no-endpoints"], "{diagnosis}");
    diagnosis.find("error no-endpoints", &["scaled to zero"]).unwrap();
}
