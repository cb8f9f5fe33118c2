//! `evenkeel certgen`, as a chart's account runs it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use evenkeel_core::pki::Bundle;
use evenkeel_core::trust::secret::{Data, data};
use evenkeel_e2e::cases::Authority;
use evenkeel_e2e::programs::{mock, naive};
use evenkeel_e2e::stage::{bundles_in, create_namespace, put_secret};
use evenkeel_testkit::lab::{ControlPlane, until};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{PROGRAM, api_services};

const SECRET: &str = "/api/v1/namespaces/widgets/secrets/tls";
const CONFIGURATION: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/hook";
const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/parts.example.com";

/// A cluster, and an account with what charts grant.
struct Job {
    cluster: ControlPlane,
    kubeconfig: PathBuf,
}

impl Job {
    async fn new() -> Self {
        let cluster = ControlPlane::start().await.unwrap();
        create_namespace(&cluster).await.unwrap();
        cluster.paste("kubectl create serviceaccount -n widgets job").await.unwrap();
        let this =
            Self { kubeconfig: cluster.kubeconfig_of("widgets", "job").await.unwrap(), cluster };
        this.grant("get,create", "secrets").await;
        this.grant("get,update", "validatingwebhookconfigurations").await;
        this
    }

    /// With all that a renewal can use.
    async fn with_every_right() -> Self {
        let this = Self::new().await;
        this.grant("update", "secrets").await;
        this.grant("list", "validatingwebhookconfigurations").await;
        this
    }

    /// Puts a certificate of the user's own into the Secret.
    async fn supply(&self, authority: &Authority, hosts: &[&str]) -> Data {
        let pair = authority.issue(hosts, 2000).unwrap();
        let (certificate, key) = pair.split_at(pair.find("-----BEGIN PRIVATE").unwrap());
        let data = [("ca", authority.pem()), ("cert", certificate.into()), ("key", key.into())];
        put_secret(&self.cluster, "tls", &data).await.unwrap();
        self.secret().await
    }

    /// Registers a configuration for a Service in the namespace, and returns its revision.
    async fn register(&self, name: &str, service: &str, ca: &str) -> Value {
        let service = json!({"namespace": "widgets", "name": service});
        let config = json!({"service": service, "caBundle": k8s_openapi::ByteString(ca.into())});
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": name},
            "webhooks": [{"name": "a.example.com", "clientConfig": config, "sideEffects": "None", "admissionReviewVersions": ["v1"]}],
        });
        self.cluster.apply(configuration).await.unwrap();
        self.revision(&CONFIGURATION.replace("/hook", &format!("/{name}"))).await
    }

    async fn grant(&self, verbs: &str, resource: &str) {
        let (name, user) =
            (format!("job-{}", fastrand::u64(..)), "system:serviceaccount:widgets:job");
        let line = format!(
            "kubectl create clusterrole {name} --verb={verbs} --resource={resource} && \
             kubectl create clusterrolebinding {name} --clusterrole={name} --user={user}"
        );
        self.cluster.paste(&line).await.unwrap();
        let verb = verbs.rsplit(',').next().unwrap();
        let line = format!("kubectl auth can-i {verb} {resource} --as={user}");
        until("RBAC has it", || self.cluster.paste(&line)).await.unwrap();
    }

    /// Runs a `line` that must end with `code`, and returns its log.
    async fn run(&self, line: &str, code: i32) -> String {
        let mut evenkeel = self.cluster.command(Path::new(PROGRAM).with_file_name("evenkeel"));
        evenkeel.arg("--kubeconfig").arg(&self.kubeconfig).args(line.split(' '));
        let output =
            evenkeel.args(["--namespace", "widgets", "--secret-name=tls"]).output().await.unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    async fn secret(&self) -> Data {
        data(&self.cluster.get(SECRET).await.unwrap())
    }

    async fn revision(&self, path: &str) -> Value {
        self.cluster.get(path).await.unwrap()["metadata"]["resourceVersion"].take()
    }

    /// Starts a server with the certificate that the Secret has now.
    async fn serve(&self) -> SocketAddr {
        let (secret, listener) =
            (self.secret().await, TcpListener::bind("127.0.0.1:0").await.unwrap());
        let tls = naive::acceptor(&[&secret["cert"][..], &secret["key"]].concat()).unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(mock::serve(listener, Some(tls), None));
        address
    }

    /// Registers a webhook that denies ConfigMaps, or moves it. Any bundle stays.
    async fn point_at(&self, server: SocketAddr) {
        let configuration = format!(
            "---
            {{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
              metadata: {{name: hook}}, webhooks: [{{name: deny.example.com, failurePolicy: Ignore,
              admissionReviewVersions: [v1], sideEffects: None, clientConfig: {{url: 'https://{server}/deny'}},
              namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: widgets}}}},
              rules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}}]}}]}}"
        );
        self.cluster.apply(configuration).await.unwrap();
    }

    async fn await_denial(&self) {
        let map = json!({"metadata": {"name": "a"}});
        let denied = || async {
            let path = "/api/v1/namespaces/widgets/configmaps?dryRun=All";
            let answer = self.cluster.send("POST", path, &map).await;
            ensure!(
                answer.as_ref().is_err_and(|it| it.to_string().contains(mock::DENIAL)),
                "{answer:?}"
            );
            Ok(())
        };
        until("the API server trusts the webhook", denied).await.unwrap();
    }

    async fn bundle(&self) -> Bundle {
        bundles_in(&self.cluster.get(CONFIGURATION).await.unwrap()).unwrap().remove(0)
    }

    async fn webhook(&self) -> Value {
        self.cluster.get(CONFIGURATION).await.unwrap()["webhooks"][0].take()
    }
}

const PATCH: &str = "patch --webhook-name=hook --patch-mutating=false";

#[tokio::test(flavor = "multi_thread")]
async fn it_does_what_kube_webhook_certgen_does_and_renews_where_it_may() {
    let job = Job::new().await;
    let line: Value = serde_json::from_str(&job.run(PATCH, 1).await).unwrap();
    assert_eq!(line["level"], "fatal");
    assert_eq!(line["msg"], "there is no secret widgets/tls: run create first");

    job.run("create --host=hook.widgets.svc,127.0.0.1", 0).await;
    let first = job.secret().await;
    assert_eq!(Vec::from_iter(first.keys()), ["ca", "cert", "key"]);
    assert!(job.run(PATCH, 1).await.contains("not found"));
    job.point_at(job.serve().await).await;
    job.run(&format!("{PATCH} --patch-failure-policy=Ignore"), 0).await;
    job.await_denial().await;
    job.run(&format!("{PATCH} --patch-failure-policy=Fail"), 0).await;
    assert_eq!(job.webhook().await["failurePolicy"], "Fail");
    let revision = job.revision(CONFIGURATION).await;
    for policy in ["", "Fail"] {
        job.run(&format!("{PATCH} --patch-failure-policy={policy}"), 0).await;
    }
    assert_eq!(job.revision(CONFIGURATION).await, revision);
    assert!(job.run("patch --webhook-name=hook", 1).await.contains("forbidden"));

    assert_eq!(job.run("--log-level warn certgen create --host=127.0.0.1", 0).await, "");
    let renew = "create --host=other,hook.widgets.svc --log-format=text";
    let log = job.run(renew, 0).await;
    assert!(log.contains("level=warning msg=\"secret widgets/tls needs renewing"), "{log}");
    assert!(log.contains("still takes it") && log.contains("restart the webhook's pods"), "{log}");
    assert_eq!(job.secret().await, first);

    // The new certificate is trusted before any patch, and the old one after it.
    job.grant("update", "secrets").await;
    assert!(job.run(renew, 0).await.contains("Let this Job list"));
    assert_eq!(job.secret().await, first);
    job.grant("list", "validatingwebhookconfigurations").await;
    assert!(job.run(renew, 0).await.contains("renewed"));
    let (old, new) = (Bundle::from_pem(&first["ca"]), Bundle::from_pem(&job.secret().await["ca"]));
    assert!(new.len() == 2 && new[1] == old[0]);
    assert_eq!(job.bundle().await, new);
    job.run(PATCH, 0).await;
    assert_eq!(job.bundle().await, new);

    let expired = Authority::until(2020).unwrap();
    let theirs =
        [("ca", expired.pem()), ("cert", expired.sound().unwrap()), ("note", "kept".into())];
    put_secret(&job.cluster, "tls", &theirs).await.unwrap();
    assert!(job.run("create --host=127.0.0.1", 0).await.contains("expired at 2020"));
    assert_eq!(job.secret().await["note"], b"kept");
    job.point_at(job.serve().await).await;
    job.run(PATCH, 0).await;
    job.await_denial().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_certificate_in_use_stays_until_every_target_can_take_the_next() {
    let job = Job::new().await;
    job.run("create --host=things.widgets.svc,127.0.0.1", 0).await;
    let (first, server) = (job.secret().await, job.serve().await);
    job.point_at(server).await;
    job.run(&format!("{PATCH} --patch-mode=patch"), 0).await;
    api_services::register(&job.cluster, "widgets", server).await;
    let trusting = json!({"spec": {"caBundle": k8s_openapi::ByteString(first["ca"].clone())}});
    job.cluster.send("PATCH", api_services::OBJECT, &trusting).await.unwrap();
    job.grant("update", "secrets").await;
    job.grant("list", "validatingwebhookconfigurations").await;
    job.grant("get,list", "apiservices").await;

    let renew = "create --host=other,things.widgets.svc";
    let log = job.run(renew, 0).await;
    assert!(log.contains("hook trusts the new CA too") && log.contains("cannot update"), "{log}");
    assert_eq!(job.secret().await, first);

    job.grant("patch", "apiservices").await;
    assert!(job.run(renew, 0).await.contains("renewed"));
    let new = Bundle::from_pem(&job.secret().await["ca"]);
    let api = job.cluster.get(api_services::OBJECT).await.unwrap()["spec"]["caBundle"].take();
    let api: k8s_openapi::ByteString = serde_json::from_value(api).unwrap();
    for bundle in [job.bundle().await, Bundle::from_pem(&api.0)] {
        assert!(new.iter().all(|ca| bundle.contains(ca)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn it_patches_crds_and_api_services_and_waits_for_the_api_servers_own_calls() {
    let job = Job::new().await;
    job.run("create --host=things.widgets.svc,127.0.0.1", 0).await;
    let server = job.serve().await;
    let version = |name, storage| json!({"name": name, "served": true, "storage": storage, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": format!("https://{server}/convert")}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "parts.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Cluster",
            "names": {"plural": "parts", "kind": "Part"},
            "versions": [version("v1", true), version("v2", false)],
            "conversion": {"strategy": "Webhook", "webhook": webhook},
        },
    });
    job.cluster.apply(crd).await.unwrap();
    api_services::register(&job.cluster, "widgets", server).await;
    let skipping = json!({"spec": {"insecureSkipTLSVerify": true}});
    job.cluster.send("PATCH", api_services::OBJECT, &skipping).await.unwrap();
    job.grant("get,patch", "customresourcedefinitions").await;
    job.grant("get,patch", "apiservices").await;
    job.grant("get,list", "parts.example.com").await;

    let name = api_services::NAME;
    let line = format!(
        "patch --patch-mode=patch --crd-name=parts.example.com --apiservice-name={name} --wait=60s"
    );
    // With no object to read and no leave to create one, it has nothing to wait for.
    job.cluster
        .paste("kubectl wait --for=condition=Established crd/parts.example.com")
        .await
        .unwrap();
    assert!(job.run(&line, 0).await.contains("no dry run got to it"));
    let part = json!({"apiVersion": "example.com/v1", "kind": "Part", "metadata": {"name": "a"}});
    until("a Part is stored", || job.cluster.send("POST", "/apis/example.com/v1/parts", &part))
        .await
        .unwrap();
    let log = job.run(&line, 0).await;
    assert_eq!(log.matches("the API server gets through").count(), 2, "{log}");
    job.cluster.get("/apis/example.com/v2/parts/a").await.unwrap();
    job.cluster.get(api_services::DISCOVERY).await.unwrap();
    let spec = job.cluster.get(api_services::OBJECT).await.unwrap()["spec"].take();
    assert!(spec["caBundle"].is_string() && spec["insecureSkipTLSVerify"].is_null(), "{spec}");
    let generation = async || job.cluster.get(CRD).await.unwrap()["metadata"]["generation"].take();
    let before = generation().await;
    job.run(&line, 0).await;
    assert_eq!(generation().await, before);

    job.point_at(([127, 0, 0, 1], 9).into()).await;
    let log = job.run(&format!("{PATCH} --wait=1s"), 1).await;
    assert!(
        log.contains("gave up waiting for deny.example.com") && log.contains("refused"),
        "{log}"
    );
    job.point_at(server).await;
    let line = format!("{PATCH} --wait=60s");
    assert!(job.run(&line, 0).await.contains("no call of the API server's was seen"));
    job.grant("list", "namespaces").await;
    job.grant("create", "configmaps").await;
    job.await_denial().await;
    let log = job.run(&line, 0).await;
    assert!(log.contains("the API server gets through to deny.example.com"), "{log}");
}

#[tokio::test(flavor = "multi_thread")]
async fn ignore_makes_the_webhooks_fail_open() {
    let job = Job::new().await;
    job.run("create --host=127.0.0.1", 0).await;
    job.point_at(job.serve().await).await;
    for (flag, policy) in [("Fail", "Fail"), ("", "Fail"), ("Ignore", "Ignore"), ("", "Ignore")] {
        job.run(&format!("{PATCH} --patch-failure-policy={flag}"), 0).await;
        assert_eq!(job.webhook().await["failurePolicy"], policy, "after {flag:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_users_key_stays_while_it_works() {
    let job = Job::with_every_right().await;
    let company = Authority::until(2100).unwrap();
    let theirs = job.supply(&company, &["hook.widgets.svc"]).await;
    let revision = job.register("hook", "hook", &company.pem()).await;
    for hosts in ["hook,hook.widgets.svc", "more.widgets.svc,hook.widgets.svc"] {
        let log = job.run(&format!("create --host={hosts}"), 0).await;
        assert_eq!(job.secret().await, theirs, "{log}");
        assert!(log.contains("warning") && log.contains("certgen did not make"), "{log}");
    }
    assert_eq!(job.revision(CONFIGURATION).await, revision);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_renewal_writes_no_webhook_of_another_host_though_it_has_the_same_ca() {
    let job = Job::with_every_right().await;
    let others = CONFIGURATION.replace("/hook", "/others");
    let company = Authority::until(2100).unwrap();
    job.supply(&company, &["other.widgets.svc"]).await;
    let mut ca = company.pem();
    // First the user's certificate is for none of the hosts. Then certgen's own lacks one.
    for (hosts, service) in [("hook.widgets.svc", "other"), ("hook,hook.widgets.svc", "third")] {
        job.register("hook", "hook", &ca).await;
        let revision = job.register("others", service, &ca).await;
        assert!(job.run(&format!("create --host={hosts}"), 0).await.contains("renewed"));
        assert_eq!(job.revision(&others).await, revision, "{hosts}");
        ca = String::from_utf8(job.secret().await["ca"].clone()).unwrap();
        assert!(job.bundle().await.contains(&Bundle::from_pem(ca.as_bytes())[0]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn create_fails_when_no_call_can_succeed_and_it_cannot_renew() {
    let job = Job::new().await;
    job.run("create --host=old,old.widgets.svc", 0).await;
    let (first, renamed) = (job.secret().await, "create --host=hook,hook.widgets.svc");
    let log = job.run(renamed, 1).await;
    assert!(
        log.contains("not for hook.widgets.svc") && log.contains("Let this Job update"),
        "{log}"
    );
    assert_eq!(job.secret().await, first);

    job.supply(&Authority::until(2020).unwrap(), &["hook.widgets.svc"]).await;
    assert!(job.run(renamed, 1).await.contains("expired at 2020"));

    // The key may work under a bundle from elsewhere, which `patch` would overwrite.
    job.grant("update", "secrets").await;
    let leaf = Authority::until(2100).unwrap().issue(&["hook.widgets.svc"], 2000).unwrap();
    let mismatched = [("ca", Authority::until(2100).unwrap().pem()), ("cert", leaf)];
    put_secret(&job.cluster, "tls", &mismatched).await.unwrap();
    let theirs = job.secret().await;
    assert!(job.run(renamed, 1).await.contains("another key"));
    assert_eq!(job.secret().await, theirs);

    job.supply(&Authority::until(2100).unwrap(), &["old.widgets.svc"]).await;
    job.cluster.send("PATCH", SECRET, &json!({"immutable": true})).await.unwrap();
    assert!(job.run(renamed, 1).await.contains("immutable"));
}
