//! The example's webhooks on controller-runtime, installed as its users install theirs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use evenkeel_testkit::{Cluster, SecretVolume, Template};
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

/// Who makes its certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Issuer {
    /// Its own pods.
    CertController,
    /// Whoever plays cert-manager's part.
    CertManager,
}

/// Builds it into the folder of `neighbour`.
pub async fn build(neighbour: &Path) -> Result<PathBuf> {
    let program = neighbour.with_file_name("peer");
    let mut go = Command::new("go");
    go.args(["build", "-C", concat!(env!("CARGO_MANIFEST_DIR"), "/../bench/peer"), "-o"]);
    let status = go.arg(&program).status().await.context("install Go")?;
    ensure!(status.success(), "cannot build the Go peer");
    Ok(program)
}

/// Its manifests, in the shape that kubebuilder scaffolds, with two replicas.
pub fn manifests(issuer: Issuer) -> Result<String> {
    let mut yaml = include_str!("peer.yaml").to_owned();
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
    Ok(match issuer {
        Issuer::CertManager => yaml,
        Issuer::CertController => {
            let args = format!("args: [-namespace={NAMESPACE}, -secret={SECRET}]");
            yaml.replace("args: []", &args)
        }
    })
}

/// Gives cert-controller its empty Secret, and the run of the cluster.
pub async fn allow_rotation(cluster: &Cluster, account: &str) -> Result<()> {
    stage::put_secret(cluster, SECRET, &[]).await?;
    let account = format!("--serviceaccount={NAMESPACE}:{account}");
    let grant = ["create", "clusterrolebinding", "peer", "--clusterrole=cluster-admin", &account];
    cluster.kubectl(&grant).await.map(drop)
}

/// Its pods on `stage`, with cert-controller. They need the volume for as long as they run.
pub async fn template(stage: &Stage, program: &Path) -> Result<(Template, SecretVolume)> {
    stage.kubectl(&["create", "serviceaccount", "-n", NAMESPACE, "peer"]).await?;
    allow_rotation(stage, "peer").await?;
    let volume = SecretVolume::mount(stage, NAMESPACE, SECRET)?;
    let args = ["-namespace", NAMESPACE, "-secret", SECRET, "-cert-dir"];
    Ok((Template::new(program, "peer").args(args).args([volume.path()]), volume))
}
