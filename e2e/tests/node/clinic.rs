//! A node that runs the mock webhook, and the doctor beside it.

use std::time::Duration;

use anyhow::{Result, ensure};
use evenkeel_e2e::cases::{Authority, Diagnosis};
use evenkeel_objects::items;
use evenkeel_testkit::lab::{Node, Plan, Tool, until};
use serde_json::{Value, json};
use tokio::process::Child;

use crate::PROGRAM;

/// The pods ask for no CPU themselves, and would starve beside those of other tests.
const NAMESPACES: &str = "---
{apiVersion: v1, kind: Namespace, metadata: {name: hooks}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: apps}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: cpu, namespace: hooks},
 spec: {limits: [{type: Container, defaultRequest: {cpu: 50m}}]}}";

/// Drops what comes to a pod's port by way of a Service, which a port-forward does not.
const FIREWALL: &str =
    "OUTPUT --protocol tcp --dport 9443 --match conntrack --ctorigdstport 443 --jump DROP";

pub struct Clinic {
    pub node: Node,
    pub ca: Authority,
}

impl Clinic {
    pub async fn open() -> Self {
        Self::on(Node::start().await.unwrap()).await
    }

    pub async fn on(node: Node) -> Self {
        let ca = Authority::until(2100).unwrap();
        let certificates = tempfile::tempdir().unwrap();
        for (name, pem) in [
            ("sound", ca.sound()),
            ("no-names", ca.issue(&[], 2000)),
            ("other-name", ca.issue(&["other.example.com"], 2000)),
            ("early", ca.issue(&["*.hooks.svc"], 2099)),
            ("other-ca", Authority::until(2100).unwrap().sound()),
        ] {
            std::fs::write(certificates.path().join(format!("{name}.pem")), pem.unwrap()).unwrap();
        }
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        std::fs::set_permissions(&certificates, readable).unwrap();
        let folders = [(certificates.path(), "/certs")];
        node.load_image_with("example.com/hook:1", PROGRAM.as_ref(), &["mock"], &folders)
            .await
            .unwrap();
        node.apply(NAMESPACES).await.unwrap();
        for namespace in ["apps", "hooks"] {
            let account = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default");
            until("pods can be made", || node.get(&account)).await.unwrap();
        }
        Self { node, ca }
    }

    pub async fn doctor(&self, flags: &[&str]) -> Diagnosis {
        Diagnosis::by(self.node.inside(PROGRAM), &[&["doctor"], flags].concat()).await.unwrap()
    }

    pub async fn kubectl(&self, command: &str) -> String {
        self.node.paste(&format!("kubectl {command}")).await.unwrap()
    }

    /// Pastes the `which` line of a fix.
    pub async fn paste(&self, fix: &Value, which: &str) {
        let line = fix[which].as_str().unwrap_or_else(|| panic!("there is no {which} in {fix}"));
        self.run(line).await.unwrap_or_else(|error| panic!("{line}: {error}"));
    }

    /// Runs a line in a shell that has `kubectl` and `evenkeel`, and says yes to each question. An
    /// error holds all that it printed.
    pub async fn run(&self, line: &str) -> Result<String> {
        let kubectl = Tool::Kubectl.path().await?;
        let script = format!(
            "kubectl() {{ '{}' \"$@\"; }}; evenkeel() {{ echo y | '{PROGRAM}' evenkeel \"$@\"; }}; exec 2>&1; {line}",
            kubectl.display()
        );
        let output = self.node.inside("sh").args(["-c", &script]).output().await?;
        let printed = String::from_utf8(output.stdout)?;
        ensure!(output.status.success(), printed);
        Ok(printed)
    }

    /// Has certgen make `hook-tls` for `host`, and write the bundles of the sound install.
    pub async fn certgen_for(&self, host: &str) {
        let place = "--namespace=hooks --secret-name=hook-tls";
        let line = format!(
            "evenkeel certgen create {place} --host={host} && \
             evenkeel certgen patch {place} --webhook-name=mark --patch-validating=false --crd-name=crates.example.com && \
             evenkeel certgen patch {place} --webhook-name=check --patch-mutating=false"
        );
        self.run(&line).await.unwrap();
    }

    /// Opens one whose API server sends each call but those to `direct` through a proxy, which refuses
    /// them as a managed control plane does. The proxy ends with the second value.
    pub async fn behind_a_proxy(direct: &str) -> (Self, Child) {
        let no_proxy = format!("{},{direct}", Node::ADDRESS);
        let env = [("HTTPS_PROXY", "http://127.0.0.1:3128"), ("NO_PROXY", &no_proxy)];
        let this =
            Self::on(Node::start_planned(Plan { api_env: &env, ..Plan::default() }).await.unwrap())
                .await;
        let proxy =
            this.node.inside(PROGRAM).args(["mock", "--plain", "--listen=127.0.0.1:3128"]).spawn();
        (this, proxy.unwrap())
    }

    /// A write of a lease in `kube-system`, with the patience of a leader.
    pub async fn renew_a_lease(&self) -> Result<()> {
        let path = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases";
        if self.node.get(&format!("{path}/leader")).await.is_err() {
            self.node.send("POST", path, &json!({"metadata": {"name": "leader"}})).await?;
        }
        let renewal = json!({"spec": {"holderIdentity": format!("{:x}", fastrand::u64(..))}});
        let path = format!("{path}/leader");
        tokio::time::timeout(Duration::from_secs(5), self.node.send("PATCH", &path, &renewal))
            .await??;
        Ok(())
    }

    pub async fn firewall(&self, is_on: bool) {
        let mut iptables = self.node.inside("iptables");
        iptables.args(["--wait", if is_on { "--insert" } else { "--delete" }]);
        assert!(iptables.args(FIREWALL.split(' ')).status().await.unwrap().success());
    }

    /// A real write of a ConfigMap in `apps`.
    pub async fn write(&self, prefix: &str) -> Result<Value> {
        let object = json!({"metadata": {"name": format!("{prefix}-{:x}", fastrand::u64(..))}});
        self.node.send("POST", "/api/v1/namespaces/apps/configmaps", &object).await
    }

    /// Waits until the Service has just `count` endpoints, all ready, and kube-proxy routes it.
    pub async fn await_endpoints(&self, service: &str, count: usize) {
        let slices = "/apis/discovery.k8s.io/v1/namespaces/hooks/endpointslices";
        let path = format!("{slices}?labelSelector=kubernetes.io/service-name%3D{service}");
        let ready = || async {
            let slices = self.node.get(&path).await?;
            // Pods that lack a named port are in a slice with none.
            let all = items(&slices["items"]).iter().filter(|it| !items(&it["ports"]).is_empty());
            let all = Vec::from_iter(all.flat_map(|slice| items(&slice["endpoints"])));
            let are_ready = all.iter().all(|endpoint| endpoint["conditions"]["ready"] != false);
            ensure!(all.len() == count && are_ready, "{all:?}");
            Ok(())
        };
        until(&format!("service {service} has its endpoints"), ready).await.unwrap();
        self.node.await_route("hooks", service).await.unwrap();
    }
}
