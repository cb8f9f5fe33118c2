//! Looks through the cluster for what names a version, and would break in silence without it.

use evenkeel_versions::removal::Removal;
use kube::api::{ApiResource, DynamicObject, ListParams, ObjectList};
use kube::core::{GroupVersion, Request};
use kube::discovery::{Scope, pinned_group, verbs};
use kube::{Client, Resource};
use serde_json::{Map, Value};

use super::objects::{code_of, name_of, patiently};
use super::report::{Outcome, Phase, Progress};
use crate::api::{Pager, describe};

const PAGE: u32 = 500;

/// The group of the kinds that hold admission rules.
pub const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";

/// Adds to `outcome` each object that names the version, and each kind that could not be read.
pub(super) async fn find(
    client: &Client,
    removal: &Removal<'_>,
    outcome: &mut Outcome,
    progress: Progress<'_>,
) {
    let mut count = 0;
    for (resource, scope) in resources(client, outcome).await {
        // Only an object in a namespace can have an owner in one.
        let may_depend = scope == Scope::Namespaced || !removal.definition.namespaced;
        if resource.group != ADMISSION_GROUP && !may_depend {
            continue;
        }
        let mut pager = Pager::new(ListParams::default(), PAGE);
        loop {
            let objects = match pager.next(|params| page(client, &resource, params)).await {
                Ok(Some(page)) => page.items,
                Ok(None) => break,
                // Its CRD has just been deleted.
                Err(error) if code_of(&error) == 404 => break,
                Err(error) => {
                    outcome.note_unseen(&qualified(&resource), &error);
                    break;
                }
            };
            for object in &objects {
                for cause in removal.references_in(object) {
                    outcome
                        .named_by
                        .add(format!("{} {}", qualified(&resource), name_of(object)), cause);
                }
            }
            count += objects.len() as u64;
            progress(Phase::Searching, count);
        }
    }
}

/// Of most kinds it reads only the metadata.
async fn page(
    client: &Client,
    resource: &ApiResource,
    params: ListParams,
) -> kube::Result<ObjectList<Value>> {
    let request = Request::new(DynamicObject::url_path(resource, None));
    let is_whole = resource.group == ADMISSION_GROUP;
    let list = || async {
        let request = if is_whole { request.list(&params) } else { request.list_metadata(&params) };
        client.request::<Map<_, _>>(request.map_err(kube::Error::BuildRequest)?).await
    };
    let mut page = patiently(list).await?;
    // Kubernetes 1.30 leaves `items` out of an empty list of policies, which kube's `Api` cannot read.
    page.entry("items").or_insert(Value::Null);
    serde_json::from_value(page.into()).map_err(kube::Error::SerdeError)
}

/// Each resource that the garbage collector looks after, in the first version that has it.
///
/// kube's `Discovery` either fails on an aggregated API that is down, or passes over it in silence.
async fn resources(client: &Client, outcome: &mut Outcome) -> Vec<(ApiResource, Scope)> {
    let mut versions = vec![GroupVersion::gv("", "v1")];
    match patiently(|| client.list_api_groups()).await {
        Ok(listed) => versions.extend(listed.groups.iter().flat_map(|group| {
            group.versions.iter().map(|it| GroupVersion::gv(&group.name, &it.version))
        })),
        Err(error) => outcome.note_unseen("the API groups", &error),
    }
    let mut found = Vec::<(ApiResource, Scope)>::new();
    for version in versions {
        let group = patiently(|| pinned_group(client, &version)).await;
        let group = group.inspect_err(|error| outcome.note_unseen(&version.api_version(), error));
        for (resource, can) in group.map(|it| it.recommended_resources()).unwrap_or_default() {
            let is_collected = can.supports_operation(verbs::LIST)
                && can.supports_operation(verbs::DELETE)
                && resource.kind != "Event";
            let is_known = found
                .iter()
                .any(|(it, _)| it.group == resource.group && it.plural == resource.plural);
            if is_collected && !is_known {
                found.push((resource, can.scope));
            }
        }
    }
    found
}

fn qualified(resource: &ApiResource) -> String {
    format!("{}.{}", resource.plural, resource.group).trim_end_matches('.').into()
}

impl Outcome {
    fn note_unseen(&mut self, what: &str, error: &kube::Error) {
        let cause = if code_of(error) == 403 { "forbidden".into() } else { describe(error) };
        self.not_seen.push(format!("{what} ({cause})"));
    }
}
