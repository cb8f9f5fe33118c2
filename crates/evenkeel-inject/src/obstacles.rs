//! What no sidecar can stand in front of, whoever keeps the trust.

use evenkeel_core::registration::ServiceRef;
use evenkeel_objects::{Inventory, Object};
use serde_json::Value;

use crate::arguments::Words;
use crate::client_auth;
use crate::draft::{Refusal, refusal};
use crate::hook::Hook;
use crate::site::{Application, Site};

const WAY_OUT: &str = "serve that on another port, or say --mode pod";

pub(crate) fn check(site: &Site<'_>) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    let mut ways = Vec::from_iter(site.routes.iter().map(|route| (route.service, route.entry)));
    for application in &site.applications {
        refusals.extend(grpc(site, application));
        refusals
            .extend(Hook::of(application.container()).err().map(|cause| application.refuse(cause)));
        ways.extend(site.other_ways_to(application));
    }
    let cause = format!(
        "it shares the webhooks' port, and needs the client certificate that the sidecar does not \
         pass on: {WAY_OUT}"
    );
    let apis = ways.into_iter().filter_map(|(service, entry)| api_at(site, service, entry));
    refusals.extend(apis.map(|api| refusal(api, "", &cause)));
    refusals
}

/// The APIService that is served through this `entry` of a Service in the site's namespace.
pub(crate) fn api_at<'a>(site: &Site<'a>, service: &Object, entry: &Value) -> Option<&'a Object> {
    let port = entry["port"].as_u64()?.try_into().ok()?;
    aggregated_api(site.inventory, &ServiceRef::new(site.namespace(), service.name(), port, ""))
}

/// The APIService that is served at `reference`, whose namespace is empty if it is not known.
pub(crate) fn aggregated_api<'a>(
    inventory: &'a Inventory,
    reference: &ServiceRef,
) -> Option<&'a Object> {
    inventory.everywhere("APIService").find(|api| {
        api.text("/spec/service/name") == reference.name
            && ["", api.text("/spec/service/namespace")].contains(&&*reference.namespace)
            && api.at("/spec/service/port").as_u64().unwrap_or(443) == u64::from(reference.port())
    })
}

/// The sidecar speaks HTTP/1.1 alone.
fn grpc(site: &Site<'_>, application: &Application<'_>) -> Option<Refusal> {
    let others = site.other_ways_to(application).into_iter().map(|(_, entry)| entry);
    let entries = site.routes.iter().map(|route| route.entry).chain(others);
    let names = entries.flat_map(|entry| [&entry["name"], &entry["appProtocol"]]);
    let mut names = names.filter_map(Value::as_str).chain(application.port_name);
    let probes = ["livenessProbe", "readinessProbe", "startupProbe"];
    let is_probed = |probe| application.is_at(&application.container()[probe]["grpc"]["port"]);
    (names.any(|name| Words::of(name).has_any(&["grpc", "h2c", "http2"]))
        || probes.into_iter().any(is_probed))
    .then(|| {
        application.refuse(format!(
            "its port {} carries gRPC too, which the sidecar does not forward: {WAY_OUT}",
            application.port
        ))
    })
}

/// A flag may be about another port, so a mode that the user asks for overrules this. If that was
/// wrong, the application refuses the sidecar's calls, and the rollout stalls.
pub(crate) fn client_certificate(application: &Application<'_>) -> Option<Refusal> {
    let name = client_auth::demand(application)?;
    Some(application.refuse(format!(
        "its {name} asks for a client certificate: say --client-auth if the API server must present \
         one, and --mode follow or --mode own if that is for another port"
    )))
}
