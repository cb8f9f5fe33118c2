//! A process under measure.

use std::time::Duration;

use anyhow::{Context, Result};
use evenkeel_core::pki::Bundle;
use evenkeel_e2e::direct::Dialer;
use evenkeel_testkit::lab::Pod;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Ours,
    /// With the C library's allocator.
    OursOnMalloc,
    Peer,
    Floor,
}

pub struct Server {
    pub side: Side,
    pub pod: Pod,
    pub dialer: Dialer,
    /// What it is trusted by.
    pub roots: Bundle,
}

impl Server {
    pub fn new(side: Side, pod: Pod, roots: &Bundle) -> Result<Self> {
        Ok(Self { side, dialer: Dialer::new(pod.address(), roots)?, pod, roots: roots.clone() })
    }

    /// The user and system time of all its threads so far.
    pub fn cpu(&self) -> Result<Duration> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pod.pid()))?;
        let after_name = stat.rsplit_once(')').context("cannot read its stat")?.1;
        let ticks = after_name.split_whitespace().skip(11).take(2).map(str::parse::<u32>);
        let ticks: u32 = ticks.sum::<Result<_, _>>()?;
        Ok(Duration::from_secs(ticks.into())
            / u32::try_from(rustix::param::clock_ticks_per_second())?)
    }

    /// The time that its present threads have run, which is finer than [`cpu`](Self::cpu).
    pub fn run_time(&self) -> Result<Duration> {
        let mut total = Duration::ZERO;
        for thread in std::fs::read_dir(format!("/proc/{}/task", self.pod.pid()))? {
            let stat = std::fs::read_to_string(thread?.path().join("schedstat"))?;
            total += Duration::from_nanos(stat.split(' ').next().unwrap_or_default().parse()?);
        }
        Ok(total)
    }

    /// The most that it has had resident, in MiB.
    pub fn peak_rss(&self) -> Result<f64> {
        peak_rss(&self.pod)
    }

    /// What it has resident now that no file backs, and that the kernel so cannot drop, in MiB.
    pub fn anonymous_rss(&self) -> Result<f64> {
        memory(&self.pod, "RssAnon:")
    }
}

/// The most that a pod has had resident, in MiB.
pub fn peak_rss(pod: &Pod) -> Result<f64> {
    memory(pod, "VmHWM:")
}

fn memory(pod: &Pod, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", pod.pid()))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let kib = line.and_then(|line| line.split_whitespace().next());
    let kib = kib.with_context(|| format!("its status lacks {field}"))?;
    Ok(kib.parse::<f64>()? / 1024.0)
}
