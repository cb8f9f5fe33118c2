//! The example's webhooks on controller-runtime, installed as its users install theirs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use evenkeel_testkit::lab::{SecretVolume, Template};
use serde_json::json;
use tokio::process::Command;

use crate::stage;
use crate::stage::{NAMESPACE, Stage};

/// The image in its manifests.
pub const IMAGE: &str = "evenkeel.invalid/peer:1";
/// The Secret that holds its certificate.
pub const SECRET: &str = "theirs";
/// The flags of the variant that has its paths.
pub const AS_VARIANT: [&str; 2] = ["--kubebuilder-paths", "--no-guard"];
/// A Job that makes its certificate, with the Job's RBAC.
pub const JOB: &str = include_str!("job.yaml");

/// cert-controller's empty Secret, and its RBAC.
const ROTATION: &str = include_str!("rotation.yaml");
/// The end of the Deployment.
const VOLUME: &str = "        volumeMounts:
        - mountPath: /tmp/k8s-webhook-server/serving-certs
          name: webhook-certs
          readOnly: true
      volumes:
      - name: webhook-certs
        secret:
          secretName: theirs
";
/// What takes its place.
const IN_MEMORY: &str =
    "        env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
        lifecycle: {preStop: {httpGet: {port: 8082, path: /quit}}}
";

/// Who makes its certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Issuer {
    /// Its own pods.
    CertController,
    /// Whoever plays cert-manager's part.
    CertManager,
    /// A Job, which leaves the bundles to the test. Its pods have no right to anything.
    Job,
    /// Its own pods, which keep only a CA in the Secret, and leave the bundles to the test. They listen
    /// on the pod's address alone, and have a `preStop` hook that ends them at once.
    InMemory,
}

/// Builds it into the folder of `neighbour`.
pub async fn build(neighbour: &Path) -> Result<PathBuf> {
    build_package(".", neighbour.with_file_name("peer")).await
}

/// Builds the program that applies its stdin with Flux's engine, which is in the same Go module.
pub async fn build_flux(neighbour: &Path) -> Result<PathBuf> {
    build_package("./flux", neighbour.with_file_name("flux-apply")).await
}

async fn build_package(package: &str, program: PathBuf) -> Result<PathBuf> {
    let mut go = Command::new("go");
    go.args(["build", "-C", concat!(env!("CARGO_MANIFEST_DIR"), "/../bench/peer"), "-o"]);
    let status = go.arg(&program).arg(package).status().await.context("install Go")?;
    ensure!(status.success(), "cannot build {}", program.display());
    Ok(program)
}

/// Its manifests, in the shape that kubebuilder scaffolds, with two replicas.
pub fn manifests(issuer: Issuer) -> Result<String> {
    let mut yaml = include_str!("install.yaml").to_owned();
    for object in stage::manifests(&AS_VARIANT)?.objects() {
        let mut object = json!(object);
        let kind = object["kind"].as_str().unwrap_or_default();
        if !kind.ends_with("Configuration") && kind != "CustomResourceDefinition" {
            continue;
        }
        if issuer == Issuer::CertManager {
            object["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] =
                format!("{NAMESPACE}/serving-cert").into();
        }
        yaml += &format!("---\n{object}\n");
    }
    let mut flags = vec![format!("-namespace={NAMESPACE}")];
    match issuer {
        Issuer::CertManager => return Ok(yaml),
        Issuer::CertController => {
            flags.push(format!("-secret={SECRET}"));
            yaml += ROTATION;
        }
        Issuer::Job => {
            flags.extend(["-cert-name=cert".into(), "-key-name=key".into()]);
            yaml += JOB;
        }
        Issuer::InMemory => {
            flags.extend([format!("-ca-secret={SECRET}"), "-quit-on=:8082".into()]);
            yaml = yaml.replace(VOLUME, IN_MEMORY) + include_str!("ca.yaml");
        }
    }
    Ok(yaml.replace("args: []", &format!("args: {}", json!(flags))))
}

/// Its pods on `stage`, with cert-controller. They need the volume for as long as they run.
pub async fn template(stage: &Stage, program: &Path) -> Result<(Template, SecretVolume)> {
    stage.kubectl(&["create", "serviceaccount", "-n", NAMESPACE, "peer"]).await?;
    stage.apply(ROTATION.replace("name: manager", "name: peer")).await?;
    let volume = SecretVolume::mount(stage, NAMESPACE, SECRET)?;
    let args = ["-namespace", NAMESPACE, "-secret", SECRET, "-cert-dir"];
    Ok((Template::new(program, "peer").args(args).args([volume.path()]), volume))
}
