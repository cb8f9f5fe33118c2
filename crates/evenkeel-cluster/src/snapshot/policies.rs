//! Reads the admission policies, and their bindings.

use evenkeel_admission::Policy;
use evenkeel_objects::Catalog;
use futures::future::join_all;
use kube::Client;

use super::read::{Query, api_resource};

/// Those of each kind that is served, and why some could not be read.
pub async fn policies(client: &Client, catalog: &Catalog) -> (Vec<Policy>, Vec<String>) {
    let read = async |kind: &str| {
        let mut objects = Vec::new();
        for kind in [kind.into(), format!("{kind}Binding")] {
            let mut served = catalog.resources.iter().filter(|it| !it.name.contains('/'));
            let is_it =
                |group: &str, name: &str| group == "admissionregistration.k8s.io" && name == kind;
            if let Some(resource) = served.find(|it| is_it(&it.group, &it.kind)) {
                objects.extend(Query::new(api_resource(resource)).list(client).await?.objects);
            }
        }
        anyhow::Ok(Policy::all_in(&objects))
    };
    let (mut policies, mut not_seen) = (Vec::new(), Vec::new());
    for of_a_kind in join_all(Policy::KINDS.map(read)).await {
        match of_a_kind {
            Ok(found) => policies.extend(found),
            Err(error) => not_seen.push(format!("{error:#}")),
        }
    }
    (policies, not_seen)
}
