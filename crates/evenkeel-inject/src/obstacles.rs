//! What no sidecar can stand in front of, whoever keeps the trust.

use evenkeel_objects::Object;

use crate::arguments::Words;
use crate::client_auth;
use crate::draft::{Refusal, refusal};
use crate::hook::Hook;
use crate::links::{Link, Links};
use crate::site::{Application, Site, Way};

const WAY_OUT: &str = "serve that on another port, or say --mode pod";

pub(crate) fn check(site: &Site<'_>) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    let mut ways =
        Vec::from_iter(site.routes.iter().map(|route| (route.service.object, route.entry)));
    for application in &site.applications {
        refusals.extend(grpc(site, application));
        refusals.extend(Hook::in_input(application).err().map(|cause| application.refuse(cause)));
        ways.extend(site.other_ways_to(application));
    }
    let cause = format!(
        "it shares the webhooks' port, and needs the client certificate that the sidecar does not \
         pass on: {WAY_OUT}"
    );
    let apis = ways.into_iter().filter_map(|way| api_at(site, way));
    refusals.extend(apis.map(|api| refusal(api, "", &cause)));
    refusals
}

/// The APIService that is served through an entry of a Service in the site's namespace.
pub(crate) fn api_at<'a>(site: &Site<'a>, (service, entry): Way<'_>) -> Option<&'a Object> {
    aggregated_api(site.links, site.namespace(), service, entry.port)
}

/// The APIService that is served at a Service's `port`. The `namespace` is empty if it is not known.
pub(crate) fn aggregated_api<'a>(
    links: &Links<'a>,
    namespace: &str,
    service: &Object,
    port: u16,
) -> Option<&'a Object> {
    links.objects("", Link::Service(service.name())).into_iter().find(|api| {
        ["", api.text("/spec/service/namespace")].contains(&namespace)
            && api.at("/spec/service/port").as_u64().unwrap_or(443) == u64::from(port)
    })
}

/// The sidecar speaks HTTP/1.1 alone.
fn grpc(site: &Site<'_>, application: &Application<'_>) -> Option<Refusal> {
    let others = site.other_ways_to(application).into_iter().map(|(_, entry)| entry);
    let entries = site.routes.iter().map(|route| route.entry).chain(others);
    let mut names = entries.flat_map(|it| [it.name, it.app_protocol]).chain(application.port_name);
    (names.any(|name| Words::of(name).has_any(&["grpc", "h2c", "http2"]))
        || application.container().ports_of_grpc_probes().any(|port| application.is_at(port)))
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
