//! Reads aggregated discovery, which answers for every group even while an aggregated API is down.

use anyhow::{Result, ensure};
use evenkeel_objects::{Details, Discovered, Resource};
use kube::Client;

use crate::api::{api_error, in_time};

/// `kube::Discovery` is no use here, since it does not say which groups are stale.
pub(super) async fn discover(client: &Client) -> Result<Discovered> {
    let answers = tokio::try_join!(
        in_time(client.list_core_api_versions_aggregated()),
        in_time(client.list_api_groups_aggregated()),
        in_time(client.apiserver_version()),
    );
    let (core, groups, release) = answers.map_err(api_error)?;
    // An answer in the older form reads as an empty list.
    ensure!(!core.items.is_empty(), "the API server has no aggregated discovery");
    let minor = release.minor.trim_end_matches('+').parse().ok();
    let mut found = Discovered { minor, ..Discovered::default() };
    for group in core.items.into_iter().chain(groups.items) {
        let name = group.metadata.and_then(|it| it.name).unwrap_or_default();
        for version in group.versions {
            if version.freshness.as_deref() == Some("Stale") {
                found.stale_groups.insert(name.clone());
            }
            for listed in version.resources {
                let resource = Resource {
                    group: name.clone(),
                    version: version.version.clone().unwrap_or_default(),
                    name: listed.resource.unwrap_or_default(),
                    kind: listed.response_kind.and_then(|it| it.kind).unwrap_or_default(),
                    namespaced: listed.scope.as_deref() == Some("Namespaced"),
                    is_served: true,
                    is_local: false,
                };
                // The preferred version comes first.
                found.details.entry([name.clone(), resource.name.clone()]).or_insert(Details {
                    version: resource.version.clone(),
                    short_names: listed.short_names,
                    is_stored: ["list", "patch"]
                        .iter()
                        .all(|verb| listed.verbs.iter().any(|it| it == verb)),
                });
                let parts = listed.subresources.into_iter().filter_map(|it| it.subresource);
                found.resources.push((resource, parts.collect()));
            }
        }
    }
    Ok(found)
}
