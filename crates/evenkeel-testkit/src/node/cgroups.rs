//! The cgroups of a cluster's containers, which no namespace takes with it when it ends.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

use crate::process;
use crate::sandbox::Sandbox;

/// Removes the root `$1` and what containerd has made elsewhere, once our end of the pipe closes. A
/// cgroup is busy until its last process has ended.
const SWEEPER: &str = r#"read -r _
for task in */containerd/io.containerd.runtime.v2.task/k8s.io/*; do
  if [ -d "$task" ]; then set -- "$@" "k8s.io/${task##*/}"; fi
done
for group; do
  for folder in /sys/fs/cgroup/"$group" /sys/fs/cgroup/*/"$group"; do
    for _ in $(seq 100); do
      if [ ! -d "$folder" ] || find "$folder" -depth -type d -delete; then break; fi
      sleep 0.1
    done
  done
done"#;

/// Makes the root `$1`, which weighs as much as ten processes. The first branch is for cgroup v2.
const CREATE: &str = r#"cd /sys/fs/cgroup
if [ -e cgroup.controllers ]; then
  echo +cpu +cpuset >cgroup.subtree_control
  mkdir "$1"
  echo 1000 >"$1/cpu.weight"
else
  for controller in */; do mkdir -p "$controller$1"; done
  for file in cpuset.cpus cpuset.mems; do cat "cpuset/$file" >"cpuset/$1/$file"; done
  echo 10240 >"cpu/$1/cpu.shares"
fi"#;

/// Keeps the root `$1` on the core `$2`. In cgroup v1 a child must be narrowed before its parent.
const CONFINE: &str = r#"cd /sys/fs/cgroup
if [ -e cgroup.controllers ]; then
  echo "$2" >"$1/cpuset.cpus"
else
  for group in $(find "cpuset/$1" -depth -type d); do echo "$2" >"$group/cpuset.cpus"; done
fi"#;

/// Dropping it removes them.
pub(super) struct Cgroups {
    /// The name of the cluster's own root, whether or not it has been made.
    pub root: String,
    sweeper: Child,
}

impl Cgroups {
    pub fn watch(sandbox: &Sandbox) -> Result<Self> {
        let root = format!("evenkeel-{:x}", fastrand::u64(..));
        let mut sweeper = Command::new("sh");
        sweeper.args(["-c", SWEEPER, "sh", &root]).current_dir(sandbox.path("")).process_group(0);
        sweeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { root, sweeper: sweeper.spawn()? })
    }

    pub async fn create_root(&self) -> Result<()> {
        self.run(CREATE, "").await.context("cannot make a cgroup for the pods")
    }

    /// Keeps all pods on one `core`. The kubelet must have started, since it first claims them all.
    pub async fn confine(&self, core: usize) -> Result<()> {
        self.run(CONFINE, &core.to_string()).await.context("cannot keep the pods on one core")
    }

    async fn run(&self, script: &str, argument: &str) -> Result<()> {
        let mut shell = tokio::process::Command::new("sh");
        process::run(shell.args(["-ec", script, "sh", &self.root, argument]), b"").await.map(drop)
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        _ = self.sweeper.wait();
    }
}
