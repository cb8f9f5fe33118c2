//! Finds what else relies on the certificate that mode `own` would stop serving.

use evenkeel_core::registration::Selector;
use evenkeel_objects::{Object, PortRef};
use serde_json::Value;

use crate::draft::{Refusal, refusal};
use crate::links::Link;
use crate::obstacles::api_at;
use crate::site::Site;

const WAY_OUT: &str = "say --mode follow, or --keep-issuer";

/// `secret` holds that certificate.
pub(crate) fn check(site: &Site<'_>, secret: &str) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    let users = site.links.runners(site.namespace(), &[Link::Secret(secret)]);
    for user in users.into_iter().filter(|user| !site.runs_in(user.object)) {
        let cause = format!(
            "it relies on secret/{secret}, which the sidecar would no longer serve: {WAY_OUT}"
        );
        refusals.push(refusal(user.object, "", cause));
    }
    let ways = site.applications.iter().flat_map(|it| site.other_ways_into(it));
    for api in ways.filter_map(|way| api_at(site, way)) {
        let cause = "it may be served with the same certificate, which would give way to one that \
                     only the sidecar accepts: say --mode follow";
        refusals.push(refusal(api, "", cause));
    }
    let looks_here = |monitor: &Object| {
        ["", site.namespace()].contains(&monitor.namespace())
            || *monitor.at("/spec/namespaceSelector/any") == true
            || monitor
                .items("/spec/namespaceSelector/matchNames")
                .contains(&site.namespace().into())
    };
    let of_services =
        site.routes.iter().map(|route| route.service.object.labels("/metadata/labels"));
    let labels = of_services.chain(site.applications.iter().map(|it| it.workload.labels.clone()));
    let scrapers = labels.flat_map(|labels| site.links.scrapers.candidates(&labels)).copied();
    let monitors = site.links.objects("", Link::Ca(secret)).into_iter().chain(scrapers);
    for monitor in monitors.filter(|it| looks_here(it) && verifies(it, site, secret)) {
        let cause = format!(
            "it scrapes the webhooks' port, and would not trust the sidecar's root: {WAY_OUT}"
        );
        refusals.push(refusal(monitor, "", cause));
    }
    refusals
}

/// Whether `monitor` takes its CA from `secret`, or checks the certificate on the site's port.
fn verifies(monitor: &Object, site: &Site<'_>, secret: &str) -> bool {
    let selector = monitor.at("/spec/selector");
    let is_at_ours = |port: &Value| {
        PortRef::of(port).is_some_and(|port| site.applications.iter().any(|it| it.is_at(port)))
    };
    let of_services = monitor.items("/spec/endpoints").iter().map(|endpoint| {
        let is_ours = site.routes.iter().any(|route| {
            let is_named = !route.entry.name.is_empty() && endpoint["port"] == route.entry.name;
            (is_named || is_at_ours(&endpoint["targetPort"]))
                && Selector::in_json_selects(
                    selector,
                    &route.service.object.labels("/metadata/labels"),
                )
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
