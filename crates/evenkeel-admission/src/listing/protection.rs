//! Whether evenkeel is in a webhook's pods. The pods that run say so, and not their template.

use std::fmt;

use evenkeel_objects::{Inventory, ServiceBackend, Webhook, Workload, args, items, text};
use serde::Serialize;

/// What mode `pod` makes a container wait for at least, in seconds.
const DELAY: u64 = 10;

/// What evenkeel does for one webhook.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Protection {
    /// The most that any of its pods has.
    pub mode: Mode,
    /// How many of them have that.
    pub pods_in_mode: usize,
    /// How many there are.
    pub pods: usize,
    /// The version that a replica says it has.
    pub version: Option<String>,
    /// The sidecar's image.
    pub image: Option<String>,
}

/// How a pod is protected.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Not at all.
    No,
    /// By a delay before SIGTERM. Mode `pod` adds that and leaves no mark, so a chart's own looks the same.
    Delay,
    /// By a sidecar that serves the application's certificate.
    Follow,
    /// By a sidecar with evenkeel's root.
    Own,
    /// By the library.
    Library,
}

impl Protection {
    /// `None` if `webhook` has no pods that are known.
    pub fn of(webhook: &Webhook, inventory: &Inventory) -> Option<Self> {
        let backend = ServiceBackend::of(webhook, inventory)?;
        let pods = backend.pods(inventory);
        let each = Vec::from_iter(pods.iter().map(|pod| mode_of(pod, &backend.reference.name)));
        let (mode, image) = each.iter().max().copied()?;
        Some(Self {
            mode,
            pods_in_mode: each.iter().filter(|(it, _)| *it == mode).count(),
            pods: pods.len(),
            version: None,
            image: image.map(Into::into),
        })
    }

    /// Whether each of its pods is a replica of ours, and so can be asked for its version.
    pub fn has_only_replicas(&self) -> bool {
        self.mode >= Mode::Follow && self.pods_in_mode == self.pods
    }
}

/// With the image of its sidecar for `service`.
fn mode_of<'a>(pod: &Workload<'a>, service: &str) -> (Mode, Option<&'a str>) {
    let flag = format!("--service={service}");
    if let Some((_, sidecar)) = pod.sidecars().find(|(_, it)| args(it).contains(&flag.as_str())) {
        let follows = args(sidecar).iter().any(|arg| arg.starts_with("--tls-secret="));
        return (if follows { Mode::Follow } else { Mode::Own }, Some(text(&sidecar["image"])));
    }
    let mut delays = items(&pod.pod()["containers"])
        .iter()
        .map(|it| it["lifecycle"]["preStop"]["sleep"]["seconds"].as_u64());
    if pod.runs_the_library() {
        (Mode::Library, None)
    } else if delays.any(|seconds| seconds >= Some(DELAY)) {
        (Mode::Delay, None)
    } else {
        (Mode::No, None)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
