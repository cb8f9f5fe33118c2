//! What `doctor` and `monitor` learn from the API server itself, and what only a cluster shows.

use std::net::SocketAddr;

use anyhow::{Context, ensure};
use evenkeel_e2e::cases::{Authority, Diagnosis};
use evenkeel_e2e::programs::mock;
use evenkeel_e2e::programs::naive::acceptor;
use evenkeel_objects::{Catalog, items};
use evenkeel_testkit::lab::{Cluster, ControlPlane, until};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

use crate::PROGRAM;
use crate::monitor::Monitor;
use crate::probe::configuration;

const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

/// The mock, in this process.
pub struct Server {
    ca: Authority,
    address: SocketAddr,
}

impl Server {
    pub async fn start() -> Self {
        let ca = Authority::until(2100).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let tls = acceptor(ca.sound().unwrap().as_bytes()).unwrap();
        tokio::spawn(mock::serve(listener, Some(tls), None));
        Self { ca, address }
    }

    /// A webhook on the creation of a core resource, that calls this path.
    pub fn webhook(&self, name: &str, path: &str, resource: &str, policy: &str) -> Value {
        let url = format!("https://{}{path}", self.address);
        let mut made =
            configuration(name, json!({"url": url, "caBundle": self.ca.bundle()}), resource);
        made["webhooks"][0]["failurePolicy"] = policy.into();
        made
    }

    /// Only the API server's own call shows this fault, and only in its counts.
    fn with_faulty_condition(&self) -> Value {
        let mut made = self.webhook("open", "/allow", "configmaps", "Ignore");
        made["webhooks"][0]["matchConditions"] =
            json!([{"name": "a", "expression": "object.absent == 1"}]);
        made
    }
}

async fn await_condition_error(cluster: &Cluster) {
    let has_failed = || async {
        write(cluster).await?;
        let errors =
            cluster.metric("apiserver_admission_match_condition_evaluation_errors_total", "");
        ensure!(errors.await? > 0.0);
        Ok(())
    };
    until("the API server knows the webhook", has_failed).await.unwrap();
}

async fn doctor(cluster: &Cluster, flags: &[&str]) -> Diagnosis {
    Diagnosis::by(cluster.command(PROGRAM), &[&["doctor"], flags].concat()).await.unwrap()
}

pub async fn glance(cluster: &Cluster) -> Diagnosis {
    doctor(cluster, &["--observe=1ms"]).await
}

async fn write(cluster: &Cluster) -> anyhow::Result<Value> {
    let object = json!({"metadata": {"generateName": "a"}});
    cluster.send("POST", "/api/v1/namespaces/default/configmaps", &object).await
}

/// Waits until the API server has called the webhook of this name.
async fn await_call(cluster: &Cluster, name: &str) {
    let called = || async {
        _ = write(cluster).await;
        ensure!(cluster.metric("apiserver_admission_webhook_request_total", name).await? > 0.0);
        Ok(())
    };
    until("the webhook is called", called).await.unwrap();
}

/// The kubeconfig of a user who can read everything, and write only Events.
async fn reader(cluster: &Cluster) -> String {
    let lines = [
        "create sa reader",
        "create clusterrole reader --verb=get,list,watch '--resource=*.*'",
        "create clusterrolebinding reader --clusterrole=reader --serviceaccount=default:reader",
        "create clusterrole events --verb=create --resource=events",
        "create clusterrolebinding events --clusterrole=events --serviceaccount=default:reader",
        "create clusterrolebinding counts --clusterrole=system:monitoring --serviceaccount=default:reader",
    ];
    cluster.paste(&lines.map(|line| format!("kubectl {line}")).join(" && ")).await.unwrap();
    cluster.kubeconfig_of("default", "reader").await.unwrap().display().to_string()
}

#[tokio::test]
async fn with_only_read_access_the_counts_tell_an_outage_from_an_old_one() {
    let (plane, server) = (ControlPlane::start().await.unwrap(), Server::start().await);
    let reader = reader(&plane).await;
    plane.apply(server.with_faulty_condition()).await.unwrap();
    await_condition_error(&plane).await;
    let quiet = doctor(&plane, &["--observe=1ms", "--kubeconfig", &reader]).await;
    assert!(quiet.code == 0 && quiet.to_string().contains("may not make the dry run"), "{quiet}");
    assert_eq!(quiet.report["earlierFailures"][0]["webhook"], "open.example.com");

    let writes = async {
        for _ in 0..100_000 {
            write(&plane).await.unwrap();
        }
    };
    let flags = ["--kubeconfig", &reader];
    let busy = tokio::select! {
        () = writes => unreachable!(),
        busy = doctor(&plane, &flags) => busy,
    };
    busy.find("error bad-match-condition", &["admitted unchecked"]).unwrap();
}

#[tokio::test]
async fn a_call_from_an_outage_that_is_over_is_no_fault_when_it_ends_in_the_run() {
    let (plane, server) = (ControlPlane::start().await.unwrap(), Server::start().await);
    let (mut webhook, silent) = (
        server.webhook("slow", "/allow", "configmaps", "Fail"),
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    webhook["webhooks"][0]["timeoutSeconds"] = 4.into();
    plane.apply(&webhook).await.unwrap();
    await_call(&plane, "slow").await;
    let broken = webhook
        .to_string()
        .replace(&server.address.to_string(), &silent.local_addr().unwrap().to_string());
    plane.apply(broken).await.unwrap();
    let old_call =
        until("a call fails", || async { write(&plane).await.err().context("it passed") });
    let mend = async {
        let _held = silent.accept().await.unwrap();
        plane.apply(&webhook).await.unwrap();
        doctor(&plane, &["--observe=4s"]).await
    };
    let (_, diagnosis) = tokio::join!(old_call, mend);
    assert_eq!(
        (diagnosis.code, &diagnosis.report["earlierFailures"][0]["calls"]),
        (0, &json!(1)),
        "{diagnosis}"
    );
}

#[tokio::test]
async fn the_monitor_goes_by_the_counts_and_says_what_it_cannot_find() {
    let (plane, server) = (ControlPlane::start().await.unwrap(), Server::start().await);
    let reader = reader(&plane).await;
    plane.apply(server.webhook("open", "/typo", "configmaps", "Ignore")).await.unwrap();
    let monitor = Monitor::of(&plane, reader.into(), &["validating/open", "typo"]).await;
    let labels = r#"{target="validatingwebhookconfiguration/open",webhook="open.example.com",type="validating"}"#;
    let metrics = monitor.shows(&format!("evenkeel_webhook_up{labels} 1")).await;
    assert!(metrics.contains(&format!("evenkeel_webhook_route_tested{labels} 0")), "{metrics}");
    assert!(metrics.contains("evenkeel_monitor_blind_spots 1"), "{metrics}");

    // One call is all that it has to go by.
    await_call(&plane, "open").await;
    assert!(monitor.event("WebhookDown").await.contains("got a 404"));
    plane.apply(server.webhook("open", "/allow", "configmaps", "Ignore")).await.unwrap();
    let is_up = || async {
        write(&plane).await?;
        let events = plane.get("/api/v1/namespaces/default/events").await?;
        events.to_string().contains("WebhookUp").then_some(()).context("it is down")
    };
    until("a call gets through", is_up).await.unwrap();

    // With the right to make dry runs, it needs no one else's calls.
    plane.apply(server.webhook("quiet", "/typo", "secrets", "Ignore")).await.unwrap();
    Monitor::of(&plane, plane.kubeconfig(), &["quiet"]).await.shows("layer=\"review\"} 1").await;
    plane.kubectl(&["delete", "validatingwebhookconfiguration", "open"]).await.unwrap();
    monitor.shows("evenkeel_monitor_blind_spots 2").await;
}

#[tokio::test]
async fn behind_a_load_balancer_a_webhook_that_fails_open_is_still_caught() {
    let (mut plane, server) = (ControlPlane::start().await.unwrap(), Server::start().await);
    let (first, other) = (plane.address(), plane.add_api_server().await.unwrap());
    plane.apply(server.with_faulty_condition()).await.unwrap();
    await_condition_error(&plane).await;
    await_condition_error(&other).await;

    // The connection that reads the counts comes after the three that list the targets.
    let balancer = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let kubeconfig = std::fs::read_to_string(plane.kubeconfig()).unwrap();
    let kubeconfig =
        kubeconfig.replace(&first.to_string(), &balancer.local_addr().unwrap().to_string());
    tokio::spawn(async move {
        for count in 1.. {
            let (mut client, _) = balancer.accept().await.unwrap();
            let mut server =
                TcpStream::connect(if count == 4 { other.address() } else { first }).await.unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut client, &mut server).await },
            );
        }
    });
    let kubeconfig = plane.write_file("balanced.conf", kubeconfig).unwrap();
    let diagnosis =
        doctor(&plane, &["--observe=1ms", "--kubeconfig", kubeconfig.to_str().unwrap()]).await;
    diagnosis.find("error bad-match-condition", &["admitted unchecked"]).unwrap();
}

#[tokio::test]
async fn every_made_up_object_gets_to_a_validator_and_none_is_stored() {
    let (plane, server) = (ControlPlane::start().await.unwrap(), Server::start().await);
    plane
        .paste("kubectl label ns default pod-security.kubernetes.io/enforce=restricted")
        .await
        .unwrap();
    let mut webhook = server.webhook("each", "/allow", "configmaps", "Ignore");
    let (entry, mut entries) = (webhook["webhooks"][0].take(), Vec::new());
    let catalog = Catalog::of(&[]);
    for resource in &catalog.resources {
        let path = format!(
            "/{}/{}",
            if resource.group.is_empty() { "api" } else { "apis" },
            resource.api_version()
        );
        let served = plane.get(&path).await.unwrap();
        let is_it = |it: &Value| {
            it["name"] == resource.name
                && it["kind"] == resource.kind
                && it["namespaced"] == resource.namespaced
        };
        assert!(items(&served["resources"]).iter().any(is_it), "{resource:?}");
        let mut entry = entry.clone();
        entry["name"] = format!("{}.{}.example.com", resource.name, resource.version).into();
        entry["rules"] = json!([{"apiGroups": [resource.group], "apiVersions": [resource.version], "resources": [resource.name], "operations": ["CREATE"]}]);
        entries.push(entry);
    }
    webhook["webhooks"] = entries.into();
    plane.apply(webhook).await.unwrap();
    await_call(&plane, "configmaps").await;

    let diagnosis = glance(&plane).await;
    let untested = items(&diagnosis.report["notTested"]).iter();
    let untested =
        untested.filter(|it| it["what"].to_string().contains("the API server's own call"));
    let untested = untested.flat_map(|it| items(&it["webhooks"]));
    let mut untested = Vec::from_iter(untested.filter_map(|name| name.as_str()?.split('.').next()));
    untested.sort_unstable();
    // There is no made-up object of these, and none in the cluster.
    let rest = "bindings certificatesigningrequests controllerrevisions csidrivers csinodes \
        customresourcedefinitions endpointslices events ingressclasses persistentvolumes podtemplates \
        replicationcontrollers runtimeclasses storageclasses volumeattachments";
    untested.retain(|name| !rest.split_whitespace().any(|known| known == *name));
    assert_eq!((diagnosis.code, untested), (0, vec![]), "{diagnosis}");
    let stored = plane
        .kubectl(&["get", "all,cm,secrets,ns,nodes,pvc", "-A", "-l", "evenkeel.dev/probe"])
        .await;
    assert_eq!(stored.unwrap(), "");
}

#[tokio::test]
async fn a_service_that_is_gone_is_one_finding_however_many_webhooks_call_it() {
    let (plane, server) = (ControlPlane::start().await.unwrap(), Server::start().await);
    let service = json!({"service": {"namespace": "gone", "name": "gone"}});
    let mut shared = configuration("shared", service.clone(), "limitranges");
    let kept = server.webhook("kept", "/allow", "limitranges", "Fail")["webhooks"][0].take();
    shared["webhooks"] = json!([shared["webhooks"][0], kept]);
    plane.send("POST", VALIDATING, &shared).await.unwrap();
    for index in 0..150 {
        let one = configuration(&format!("n{index}"), service.clone(), "limitranges");
        plane.send("POST", VALIDATING, &one).await.unwrap();
    }
    let diagnosis = glance(&plane).await;
    assert_eq!(diagnosis.errors(), ["no-service"], "{diagnosis}");
    let finding = &diagnosis.findings()[0];
    assert_eq!(
        [&finding["webhooks"], &finding["registrations"]].map(|all| items(all).len()),
        [151; 2]
    );
    plane.paste(finding["fix"]["command"].as_str().unwrap()).await.unwrap();
    let left = plane
        .kubectl(&["get", "validatingwebhookconfigurations", "-o", "jsonpath={..webhooks[*].name}"])
        .await;
    assert_eq!(left.unwrap(), "kept.example.com");
}

#[tokio::test]
async fn what_an_installer_rbac_and_other_namespaces_show_is_found_live() {
    let (plane, ca) = (
        ControlPlane::start().await.unwrap(),
        evenkeel_core::pki::Root::generate(
            "a",
            jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1),
            std::time::Duration::from_secs(86_400),
        )
        .unwrap(),
    );
    let bundle =
        base64::Engine::encode(&base64::prelude::BASE64_STANDARD, ca.certificate().to_pem());
    let install = std::fs::read_to_string(evenkeel_e2e::cases::path("healthy")).unwrap();
    let install = (install.replace("CA_BUNDLE", &bundle).replace("POLICY", "Fail"))
        .replace("{name: check}", "{name: check, labels: {helm.sh/chart: a}}")
        .replace("[configmaps]", "[pods]");
    let network = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: cni, namespace: apps},
        spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
        spec: {priorityClassName: system-node-critical, containers: [{name: a, image: a}]}}}}";
    plane.paste("kubectl create ns hooks && kubectl create ns apps").await.unwrap();
    let apply = ["apply", "--server-side", "--field-manager=helm", "-f", "-"];
    plane.kubectl_with(&apply, &format!("{install}---\n{network}")).await.unwrap();
    let grant = async |account: &str| {
        let binding = format!(
            "kubectl create clusterrolebinding {account} --clusterrole=writer --serviceaccount={account}:default"
        );
        plane.paste(&binding).await.unwrap();
        glance(&plane).await
    };
    plane.paste("kubectl create clusterrole writer --verb=patch --resource=validatingwebhookconfigurations").await.unwrap();

    let diagnosis = grant("apps").await;
    diagnosis.find("warning generated-ca", &["configuration/check"]).unwrap();
    assert!(!diagnosis.has("rendered-ca-bundle"), "that account is another namespace's");
    let critical =
        diagnosis.find("error blocks-critical-pods", &["daemonset/cni in apps"]).unwrap();
    plane.paste(critical["fix"]["command"].as_str().unwrap()).await.unwrap();

    let diagnosis = grant("hooks").await;
    diagnosis.find("warning rendered-ca-bundle", &["deployment/hook (by its RBAC)"]).unwrap();
    assert!(
        diagnosis
            .find("error blocks-critical-pods", &[critical["object"].as_str().unwrap()])
            .is_err()
    );
}

#[tokio::test]
async fn operations_that_no_dry_run_covers_are_reviewed_and_their_conditions_read() {
    let (plane, server) = (ControlPlane::start().await.unwrap(), Server::start().await);
    let on = |path: &str, operations: Value, conditions: Value| {
        let mut made = server.webhook("late", path, "configmaps", "Fail");
        made["webhooks"][0]["rules"][0]["operations"] = operations;
        made["webhooks"][0]["matchConditions"] = conditions;
        made["webhooks"][0]["timeoutSeconds"] = 3.into();
        made
    };
    let name = write(&plane).await.unwrap()["metadata"]["name"].take();
    let path = format!("/api/v1/namespaces/default/configmaps/{}", name.as_str().unwrap());
    let await_refusal = async |words: &str| {
        let refused = || async {
            let answer =
                format!("{:?}", plane.send("DELETE", &path, &json!({"dryRun": ["All"]})).await);
            ensure!(answer.contains(words), "{answer}");
            Ok(())
        };
        until("deletes fail", refused).await.unwrap();
    };
    plane.apply(on("/error", json!(["DELETE"]), json!([]))).await.unwrap();
    glance(&plane)
        .await
        .find("warning bad-reply", &["on DELETE of a made-up object, a review got 500."])
        .unwrap();
    await_refusal("failed calling").await;
    glance(&plane).await.find("error bad-reply", &["these are refused: DELETE"]).unwrap();

    let unguarded = json!([{"name": "a", "expression": "object.metadata.name != 'a'"}]);
    plane.apply(on("/allow", json!(["CREATE", "DELETE"]), unguarded)).await.unwrap();
    await_refusal("resulted in error").await;
    let diagnosis = glance(&plane).await;
    diagnosis.find("error bad-match-condition", &["deletes are refused"]).unwrap();
    assert!(diagnosis.to_string().contains("a dry run of DELETE"), "{diagnosis}");
}

#[tokio::test]
async fn commands_keep_each_others_rules_and_leave_a_neighbour_alone() {
    let (plane, server) = (ControlPlane::start().await.unwrap(), Server::start().await);
    let mut slips = server.webhook("slips", "/allow", "configmaps", "Fail");
    slips["webhooks"][0]["rules"][0]["resources"] = json!(["configmaps", "deployments", "jobs"]);
    plane.apply(slips).await.unwrap();
    let orphan = json!({"service": {"namespace": "default", "name": "acme-policy"}});
    plane.apply(configuration("orphan", orphan, "limitranges")).await.unwrap();
    let others = "kubectl create service clusterip acme-policy --tcp=443:8443 && \
                  kubectl create deployment acme-shop --image=a --port=8443";
    plane.paste(others).await.unwrap();
    let diagnosis = glance(&plane).await;
    assert_eq!(
        diagnosis.errors(),
        ["no-endpoints", "rule-matches-nothing", "rule-matches-nothing"]
    );
    assert!(!diagnosis.report["findings"].to_string().contains("acme-shop"), "{diagnosis}");
    for finding in &diagnosis.findings()[..3] {
        plane.paste(finding["fix"]["command"].as_str().unwrap()).await.unwrap();
    }
    assert_eq!(glance(&plane).await.errors(), [""; 0]);
}
