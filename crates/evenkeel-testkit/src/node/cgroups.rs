//! The cgroups of a cluster's containers, which no namespace takes with it when it ends.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::Result;

use crate::sandbox::Sandbox;

/// Removes them once our end of the pipe closes. A cgroup is busy until its last process has ended.
const SWEEPER: &str = r#"read -r _
set --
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

/// Dropping it removes them.
pub(super) struct Cgroups {
    sweeper: Child,
}

impl Cgroups {
    pub fn watch(sandbox: &Sandbox) -> Result<Self> {
        let mut sweeper = Command::new("sh");
        sweeper.args(["-c", SWEEPER]).current_dir(sandbox.path("")).process_group(0);
        sweeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self { sweeper: sweeper.spawn()? })
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        _ = self.sweeper.wait();
    }
}
