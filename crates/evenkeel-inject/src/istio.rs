//! Keeps Istio's proxy from cutting a drain short.
//!
//! A classic proxy leaves 5 s after SIGTERM, and takes with it the calls and the HTTP `preStop` hooks
//! that go through it. A label on the namespace is enough to get one, so the input need show no sign
//! of it. Without Istio these annotations do nothing.

use std::time::Duration;

use evenkeel_core::text::parse_duration;
use evenkeel_objects::Workload;
use serde_json::{Map, Value};

use crate::draft::Draft;
use crate::mesh::lists_port;
use crate::template::{annotate, annotation_so_far};

const INJECT: &str = "sidecar.istio.io/inject";
const EXEMPT_PORTS: &str = "traffic.sidecar.istio.io/excludeInboundPorts";
const PROXY_CONFIG: &str = "proxy.istio.io/config";
const DRAIN: &str = "terminationDrainDuration";

/// A classic proxy always stays for as long as it is told to. Any longer, and every pod would linger.
pub(crate) const LONGEST_STAY: u64 = 30;

/// Has the kubelet call the hold on `health_port` directly.
pub(crate) fn bypass_proxy(workload: &Workload<'_>, health_port: u16, draft: &mut Draft<'_>) {
    let listed = annotation_so_far(workload, EXEMPT_PORTS, draft);
    if !may_get_a_proxy(workload) || lists_port(&listed, health_port) {
        return;
    }
    let comma = if listed.is_empty() { "" } else { "," };
    let what = format!("under Istio, port {health_port} bypasses the proxy");
    annotate(workload, EXEMPT_PORTS, format!("{listed}{comma}{health_port}"), &what, draft);
}

/// Has the proxy stay for at least `seconds`, since the application may call or be called through it.
pub(crate) fn keep_proxy(workload: &Workload<'_>, seconds: u64, draft: &mut Draft<'_>) {
    let text = annotation_so_far(workload, PROXY_CONFIG, draft);
    let config = if text.is_empty() { Ok(Map::new()) } else { serde_saphyr::from_str(&text) };
    // Istio refuses the pod if it cannot read that either.
    let Ok(mut config) = config else { return };
    let so_far = config.get(DRAIN).and_then(Value::as_str).and_then(|it| parse_duration(it).ok());
    if may_get_a_proxy(workload) && so_far < Some(Duration::from_secs(seconds)) {
        config.insert(DRAIN.into(), format!("{seconds}s").into());
        let what = format!("under Istio, the proxy stays for {seconds} s");
        annotate(workload, PROXY_CONFIG, Value::from(config).to_string(), &what, draft);
    }
}

/// The label overrules the annotation.
fn may_get_a_proxy(workload: &Workload<'_>) -> bool {
    let annotations = workload.object.labels(&workload.annotations_pointer());
    let asked = workload.labels.get(INJECT).or(annotations.get(INJECT));
    !workload.spec.host_network && asked.is_none_or(|asked| asked != "false")
}
