//! An install of the [ordinary application](crate::programs::ordinary), under the example's names. It
//! has a certificate in a Secret, and one webhook, on ConfigMaps.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use base64::prelude::*;
use evenkeel_cluster::load::{Expectation, Sample};
use evenkeel_testkit::lab::Cluster;
use serde_json::{Value, json};

use crate::issuer::Layout;
use crate::names::{NAME, NAMESPACE};
use crate::programs::mock::DENIAL;
use crate::programs::ordinary::{HEALTH_PORT, PORT};

/// The image in its manifests, whose entrypoint must take the application's flags.
pub const IMAGE: &str = "evenkeel.invalid/ordinary:1";
/// The Secret that holds its certificate.
pub const SECRET: &str = "theirs";

/// How it is installed.
#[derive(Debug, Clone, Copy)]
pub struct Install {
    /// How many pods.
    pub replicas: u16,
    /// How long each takes before it listens.
    pub start_time: Duration,
    /// Whether it drains by itself, for most of a minute if calls keep coming.
    pub drains: bool,
    /// Whether its strategy is `Recreate`.
    pub recreates: bool,
    /// Whether it has a required anti-affinity. It matches no pod, but a sidecar then reads no scale.
    pub keeps_apart: bool,
    /// Whether it uses all the CPU that it can get.
    pub busy: bool,
    /// What it requests.
    pub millicores: u32,
    /// The webhook's `timeoutSeconds`.
    pub timeout_seconds: u32,
}

impl Default for Install {
    fn default() -> Self {
        Self {
            replicas: 1,
            start_time: Duration::ZERO,
            drains: false,
            recreates: false,
            keeps_apart: false,
            busy: false,
            millicores: 100,
            timeout_seconds: 10,
        }
    }
}

impl Install {
    /// Its manifests, with a new certificate.
    pub fn manifests(&self) -> Result<String> {
        let issue = Layout::CertManager.issue()?;
        let data = Value::from_iter(
            issue.secret.iter().map(|(key, pem)| (*key, BASE64_STANDARD.encode(pem))),
        );
        let metadata = |name| json!({"name": name, "namespace": NAMESPACE});
        let objects = [
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata(NAME)}),
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata(SECRET), "data": data}),
            json!({
                "apiVersion": "v1",
                "kind": "Service",
                "metadata": metadata(NAME),
                "spec": {"selector": {"app": NAME}, "ports": [{"port": 443, "targetPort": "https"}]},
            }),
            json!({
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": metadata(NAME),
                "spec": {
                    "replicas": self.replicas,
                    "strategy": {"type": if self.recreates { "Recreate" } else { "RollingUpdate" }},
                    "selector": {"matchLabels": {"app": NAME}},
                    "template": {"metadata": {"labels": {"app": NAME}}, "spec": self.pod()},
                },
            }),
            self.configuration(&issue.bundle),
        ];
        Ok(objects.map(|object| format!("---\n{object}\n")).concat())
    }

    fn pod(&self) -> Value {
        let start_time = format!("--start-time={}s", self.start_time.as_secs());
        let mut args = vec!["--certificates=/certs", &start_time];
        args.extend(self.drains.then_some("--quiet-time=5s"));
        args.extend(self.busy.then_some("--busy"));
        let container = json!({
            "name": "manager",
            "image": IMAGE,
            "args": args,
            "ports": [{"name": "https", "containerPort": PORT}],
            "readinessProbe": {
                "httpGet": {"port": HEALTH_PORT},
                "periodSeconds": 1,
                "timeoutSeconds": 5,
                // kube-proxy falls back to a terminating pod until this many probes have failed.
                "failureThreshold": if self.drains { 50 } else { 3 },
            },
            "resources": {"requests": {"cpu": format!("{}m", self.millicores)}},
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": "certs", "mountPath": "/certs", "readOnly": true}],
        });
        let mut pod = json!({
            "serviceAccountName": NAME,
            "terminationGracePeriodSeconds": if self.drains { 60 } else { 30 },
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
            "volumes": [{"name": "certs", "secret": {"secretName": SECRET}}],
        });
        if self.keeps_apart {
            pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = json!([{
                "labelSelector": {"matchLabels": {"app": "absent"}},
                "topologyKey": "kubernetes.io/hostname",
            }]);
        }
        pod
    }

    fn configuration(&self, bundle: &str) -> Value {
        let webhook = json!({
            "name": "check.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": self.timeout_seconds,
            "clientConfig": {
                "service": {"namespace": NAMESPACE, "name": NAME, "path": "/check"},
                "caBundle": BASE64_STANDARD.encode(bundle),
            },
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}},
            "rules": [{
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["configmaps"],
                "operations": ["CREATE"],
            }],
        });
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": NAME},
            "webhooks": [webhook],
        })
    }

    /// Its manifests after `inject` with no flag but the image. `evenkeel` is the command.
    pub async fn injected(&self, cluster: &Cluster, evenkeel: &Path) -> Result<String> {
        let file = cluster.write_file("ordinary.yaml", self.manifests()?)?;
        let mut inject = cluster.command(evenkeel);
        let output =
            inject.args(["inject", "--image", evenkeel_image::NAME]).arg(file).output().await?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let injected = String::from_utf8(output.stdout)?;
        ensure!(injected.contains("--tls-secret=theirs"), "it is not followed:\n{injected}");
        Ok(injected)
    }
}

/// An object that it denies.
pub fn denied() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "bad", "namespace": "default"}})
}

/// A write that shows that it was asked.
pub fn samples() -> Vec<Sample> {
    let maps = "/api/v1/namespaces/default/configmaps";
    vec![Sample::create(maps, &denied(), Expectation::Denial(DENIAL.into()))]
}
