//! Finds what else relies on the certificate that mode `own` would stop serving.

use std::sync::Arc;

use evenkeel_core::registration::Selector;
use evenkeel_objects::{Object, items};
use serde_json::Value;

use crate::draft::{Refusal, refusal};
use crate::hazards::runners;
use crate::obstacles::api_at;
use crate::secrets::{in_variables, in_volume};
use crate::site::Site;

const WAY_OUT: &str = "say --mode follow, or --keep-issuer";

/// `secret` holds that certificate, and `objects` are the whole input.
pub(crate) fn check(site: &Site<'_>, secret: &str, objects: &[Arc<Object>]) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    let of_kind = |kind| objects.iter().map(Arc::as_ref).filter(move |it| it.kind() == kind);
    let bare_pods = of_kind("Pod").map(|pod| (pod, pod.at("/spec")));
    for (runner, pod) in runners(site.inventory).into_iter().chain(bare_pods) {
        if site.is_near(runner) && !site.runs_in(runner) && uses(pod, secret) {
            let cause = format!(
                "it relies on secret/{secret}, which the sidecar would no longer serve: {WAY_OUT}"
            );
            refusals.push(refusal(runner, "", cause));
        }
    }
    let ways = site.applications.iter().flat_map(|it| site.other_ways_into(&it.workload));
    for api in ways.filter_map(|(service, entry)| api_at(site, service, entry)) {
        let cause = "it may be served with the same certificate, which would give way to one that \
                     only the sidecar accepts: say --mode follow";
        refusals.push(refusal(api, "", cause));
    }
    let looks_here = |monitor: &Object| {
        site.is_near(monitor)
            || *monitor.at("/spec/namespaceSelector/any") == true
            || monitor
                .items("/spec/namespaceSelector/matchNames")
                .contains(&site.namespace().into())
    };
    let monitors = of_kind("ServiceMonitor").chain(of_kind("PodMonitor"));
    for monitor in monitors.filter(|it| looks_here(it) && verifies(it, site, secret)) {
        let cause = format!(
            "it scrapes the webhooks' port, and would not trust the sidecar's root: {WAY_OUT}"
        );
        refusals.push(refusal(monitor, "", cause));
    }
    refusals
}

fn uses(pod: &Value, secret: &str) -> bool {
    let containers = items(&pod["containers"]).iter().chain(items(&pod["initContainers"]));
    let mounted = items(&pod["volumes"]).iter().flat_map(in_volume).map(|(name, _)| name);
    let read = containers.clone().flat_map(in_variables).map(|(name, _)| name);
    let mut sources = containers.flat_map(|container| items(&container["envFrom"]));
    mounted.chain(read).any(|name| name == secret)
        || sources.any(|source| source["secretRef"]["name"] == secret)
}

/// Whether `monitor` takes its CA from `secret`, or checks the certificate on the site's port.
fn verifies(monitor: &Object, site: &Site<'_>, secret: &str) -> bool {
    let selector = monitor.at("/spec/selector");
    let is_at_ours = |port: &Value| site.applications.iter().any(|it| it.is_at(port));
    let of_services = monitor.items("/spec/endpoints").iter().map(|endpoint| {
        let is_ours = site.routes.iter().any(|route| {
            let is_named = endpoint["port"].is_string() && route.entry["name"] == endpoint["port"];
            (is_named || is_at_ours(&endpoint["targetPort"]))
                && Selector::in_json_selects(selector, &route.service.labels("/metadata/labels"))
        });
        (endpoint, is_ours)
    });
    let of_pods = monitor.items("/spec/podMetricsEndpoints").iter().map(|endpoint| {
        let is_ours =
            ["port", "portNumber", "targetPort"].iter().any(|key| is_at_ours(&endpoint[key]))
                && site.applications.iter().any(|it| it.workload.is_selected_by(selector));
        (endpoint, is_ours)
    });
    of_services.chain(of_pods).any(|(endpoint, is_ours)| {
        let tls = &endpoint["tlsConfig"];
        tls["insecureSkipVerify"] != true
            && (tls["ca"]["secret"]["name"] == secret || (is_ours && endpoint["scheme"] == "https"))
    })
}
