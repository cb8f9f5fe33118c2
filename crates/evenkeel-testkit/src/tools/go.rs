//! The newest API server, controller manager and etcd, which conda-forge lacks, built from their Go modules.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};

use super::cache;

const GO_MOD: &str = include_str!("../../kubernetes-1.37/go.mod");
const GO_SUM: &str = include_str!("../../kubernetes-1.37/go.sum");

/// The folder with them. Building them takes about 20 minutes of CPU, once.
pub(super) fn build() -> Result<PathBuf> {
    let mut words = GO_MOD.split_whitespace().skip_while(|word| *word != "k8s.io/kubernetes");
    let version = words.nth(1).context("go.mod does not require Kubernetes")?;
    let pins = hex::encode(&digest(&SHA256, [GO_MOD, GO_SUM].concat().as_bytes()).as_ref()[..4]);
    cache::folder(&format!("kubernetes-{version}-{pins}"), |into| {
        fs::write(into.join("go.mod"), GO_MOD)?;
        fs::write(into.join("go.sum"), GO_SUM)?;
        // The server turns its features on by the version that it is told here.
        let set = "-X k8s.io/component-base/version";
        let minor = version.split('.').nth(1).unwrap_or_default();
        let flags = format!(
            "-ldflags=-s -w {set}.gitVersion={version} {set}.gitMajor=1 {set}.gitMinor={minor}"
        );
        for (program, package) in [
            ("kube-apiserver", "k8s.io/kubernetes/cmd/kube-apiserver"),
            ("kube-controller-manager", "k8s.io/kubernetes/cmd/kube-controller-manager"),
            ("etcd", "go.etcd.io/etcd/server/v3"),
        ] {
            let mut go = Command::new("go");
            go.args(["build", "-mod=readonly", "-buildvcs=false", &flags]);
            // No debug info, and less collecting of garbage in the compiler, for a quicker build.
            go.args(["-gcflags=all=-dwarf=false", "-o", program, package]).env("GOGC", "400");
            let status =
                go.current_dir(into).env("GOWORK", "off").status().context("install Go")?;
            ensure!(status.success(), "cannot build {program}");
        }
        Ok(())
    })
}
