//! Reads what the API server consults beside the object itself.

use evenkeel_admission::explain::Surroundings;
use evenkeel_objects::{Catalog, Object, Resource, Workload};
use evenkeel_versions::Definition;
use kube::Client;

use crate::api::get_object;
use crate::snapshot::escape;

pub(super) async fn surroundings(
    client: &Client,
    catalog: &Catalog,
    resource: &Resource,
    object: &Object,
    not_seen: &mut Vec<String>,
) -> Surroundings {
    let mut get = async |path: String| {
        get_object(client, &path).await.unwrap_or_else(|error| {
            let cause = format!("{error:#}");
            not_seen.extend((!not_seen.contains(&cause)).then_some(cause));
            None
        })
    };
    let versions = catalog.versions_of(resource).into_iter().map(Into::into).collect();
    let mut found = Surroundings { versions, ..Surroundings::default() };
    let namespace = format!("/api/v1/namespaces/{}", escape(object.namespace()));
    if resource.namespaced {
        found.namespace_labels =
            get(namespace.clone()).await.map(|it| it.labels("/metadata/labels"));
    }
    if resource.group.contains('.') {
        let name = escape(&format!("{}.{}", resource.name, resource.group));
        let crd =
            get(format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")).await;
        let definition = crd.and_then(|crd| Definition::read(&crd.value).ok());
        let mut versions = definition.into_iter().flat_map(|it| it.versions);
        found.schema = versions.find(|it| it.name == resource.version).map(|it| it.schema);
    }
    if let Some(pod) = Workload::of(object).filter(Workload::is_a_bare_pod) {
        let account =
            get(format!("{namespace}/serviceaccounts/{}", escape(pod.spec.account()))).await;
        found.account = account.unwrap_or_default().value;
        let ranges = get(format!("{namespace}/limitranges")).await;
        found.limit_ranges = ranges.unwrap_or_default().items("/items").to_vec();
    }
    found
}
