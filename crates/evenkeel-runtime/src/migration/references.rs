//! Looks through the cluster for what names a version, and would break in silence without it.

use evenkeel_versions::removal::Removal;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::core::Request;
use kube::{Client, Resource};
use serde_json::Value;

use super::objects::{code_of, name_of, patiently};
use super::report::{Outcome, Phase, Progress};
use crate::api::describe;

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
    for (resource, is_namespaced) in resources(client, outcome).await {
        // Only an object in a namespace can have an owner in one.
        let may_depend = is_namespaced || !removal.definition.namespaced;
        if resource.group != ADMISSION_GROUP && !may_depend {
            continue;
        }
        let mut params = Some(ListParams::default().limit(PAGE));
        while let Some(asked) = params.take() {
            let (objects, rest) = match page(client, &resource, &asked).await {
                Ok(page) => page,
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
            params =
                rest.filter(|token| !token.is_empty()).map(|token| asked.continue_token(&token));
        }
    }
}

/// Of most kinds it reads only the metadata.
async fn page(
    client: &Client,
    resource: &ApiResource,
    params: &ListParams,
) -> kube::Result<(Vec<Value>, Option<String>)> {
    let request = Request::new(DynamicObject::url_path(resource, None));
    let is_whole = resource.group == ADMISSION_GROUP;
    let list = || async {
        let request = if is_whole { request.list(params) } else { request.list_metadata(params) };
        client.request::<Value>(request.map_err(kube::Error::BuildRequest)?).await
    };
    let page = patiently(list).await?;
    // Kubernetes 1.30 leaves `items` out of an empty list of policies, which kube's `Api` cannot read.
    let objects = page["items"].as_array().cloned().unwrap_or_default();
    Ok((objects, page["metadata"]["continue"].as_str().map(Into::into)))
}

/// Each resource that the garbage collector looks after, in the first version that has it, and whether
/// it is namespaced.
async fn resources(client: &Client, outcome: &mut Outcome) -> Vec<(ApiResource, bool)> {
    let mut versions = vec![(String::new(), "v1".to_owned())];
    match patiently(|| client.list_api_groups()).await {
        Ok(listed) => versions.extend(listed.groups.into_iter().flat_map(|group| {
            group.versions.into_iter().map(move |it| (group.name.clone(), it.version))
        })),
        Err(error) => outcome.note_unseen("the API groups", &error),
    }
    let mut found = Vec::<(ApiResource, bool)>::new();
    for (group, version) in versions {
        let api_version = format!("{group}/{version}");
        let listed = if group.is_empty() {
            patiently(|| client.list_core_api_resources(&version)).await
        } else {
            patiently(|| client.list_api_group_resources(&api_version)).await
        };
        let listed = listed.inspect_err(|error| outcome.note_unseen(&api_version, error));
        for listed in listed.unwrap_or_default().resources.into_iter().filter(is_collected) {
            if !found.iter().any(|(other, _)| other.group == group && other.plural == listed.name) {
                let kind = GroupVersionKind::gvk(&group, &version, &listed.kind);
                found.push((
                    ApiResource::from_gvk_with_plural(&kind, &listed.name),
                    listed.namespaced,
                ));
            }
        }
    }
    found
}

fn is_collected(resource: &APIResource) -> bool {
    let has = |verb: &str| resource.verbs.iter().any(|it| it == verb);
    has("list") && has("delete") && resource.kind != "Event"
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
