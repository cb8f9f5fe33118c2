//! A CPU limit on a process, as the kubelet sets it on a container.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use evenkeel_testkit::lab::Pod;

const ROOT: &str = "/sys/fs/cgroup";

/// The kubelet's, in microseconds.
const PERIOD: u32 = 100_000;

/// Dropping it lifts the limit.
pub struct CpuLimit {
    group: PathBuf,
    pid: String,
}

impl CpuLimit {
    pub fn on(pod: &Pod, millicores: u32) -> Result<Self> {
        Self::create(pod, millicores * PERIOD / 1000).context("a CPU limit needs root")
    }

    fn create(pod: &Pod, quota: u32) -> Result<Self> {
        let root = Path::new(ROOT);
        let is_v2 = root.join("cgroup.controllers").exists();
        let parent = if is_v2 { root.into() } else { root.join("cpu") };
        let pid = pod.pid().to_string();
        let this = Self { group: parent.join(format!("evenkeel-limit-{pid}")), pid };
        fs::create_dir(&this.group)?;
        if is_v2 {
            fs::write(root.join("cgroup.subtree_control"), "+cpu")?;
            fs::write(this.group.join("cpu.max"), format!("{quota} {PERIOD}"))?;
        } else {
            fs::write(this.group.join("cpu.cfs_period_us"), PERIOD.to_string())?;
            fs::write(this.group.join("cpu.cfs_quota_us"), quota.to_string())?;
        }
        fs::write(this.group.join("cgroup.procs"), &this.pid)?;
        Ok(this)
    }
}

impl Drop for CpuLimit {
    fn drop(&mut self) {
        // Only an empty cgroup can be removed.
        _ = fs::write(self.group.with_file_name("cgroup.procs"), &self.pid);
        _ = fs::remove_dir(&self.group);
    }
}
