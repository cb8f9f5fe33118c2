//! Programs that conda-forge lacks, built from their Go modules.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA256, digest};

use super::cache;

/// A Go module that only pins others.
struct Pins {
    go_mod: &'static str,
    go_sum: &'static str,
}

const KUBERNETES: Pins = Pins {
    go_mod: include_str!("../../kubernetes-1.37/go.mod"),
    go_sum: include_str!("../../kubernetes-1.37/go.sum"),
};
const KONNECTIVITY: Pins = Pins {
    go_mod: include_str!("../../konnectivity/go.mod"),
    go_sum: include_str!("../../konnectivity/go.sum"),
};

/// The folder with the newest API server, controller manager and etcd. Building them takes about
/// 20 minutes of CPU, once.
pub(super) fn kubernetes() -> Result<PathBuf> {
    let version = KUBERNETES.version_of("k8s.io/kubernetes")?;
    // The server turns its features on by the version that it is told here.
    let set = "-X k8s.io/component-base/version";
    let minor = version.split('.').nth(1).unwrap_or_default();
    let linker_flags =
        format!("{set}.gitVersion={version} {set}.gitMajor=1 {set}.gitMinor={minor}");
    let programs = [
        ("kube-apiserver", "k8s.io/kubernetes/cmd/kube-apiserver"),
        ("kube-controller-manager", "k8s.io/kubernetes/cmd/kube-controller-manager"),
        ("etcd", "go.etcd.io/etcd/server/v3"),
    ];
    KUBERNETES.build(&format!("kubernetes-{version}"), &programs, &linker_flags)
}

/// The folder with Konnectivity's server and agent.
pub(super) fn konnectivity() -> Result<PathBuf> {
    let version = KONNECTIVITY.version_of("sigs.k8s.io/apiserver-network-proxy")?;
    let programs = [
        ("server", "sigs.k8s.io/apiserver-network-proxy/cmd/server"),
        ("agent", "sigs.k8s.io/apiserver-network-proxy/cmd/agent"),
    ];
    KONNECTIVITY.build(&format!("konnectivity-{version}"), &programs, "")
}

impl Pins {
    fn version_of(&self, module: &str) -> Result<&'static str> {
        let mut words = self.go_mod.split_whitespace().skip_while(|word| *word != module);
        words.nth(1).with_context(|| format!("go.mod does not require {module}"))
    }

    /// Builds each program from its package, unless the cache has them from the same pins.
    fn build(&self, name: &str, programs: &[(&str, &str)], linker_flags: &str) -> Result<PathBuf> {
        let pins = digest(&SHA256, [self.go_mod, self.go_sum].concat().as_bytes());
        cache::folder(&format!("{name}-{}", hex::encode(&pins.as_ref()[..4])), |into| {
            fs::write(into.join("go.mod"), self.go_mod)?;
            fs::write(into.join("go.sum"), self.go_sum)?;
            let flags = format!("-ldflags=-s -w {linker_flags}");
            for (program, package) in programs {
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
}
