//! Makes up a canary for each registered call of which a true review can be made.

use std::collections::BTreeMap;
use std::time::Duration;

use evenkeel_core::canary::Canary;
use evenkeel_core::guard;
use evenkeel_core::registration::{CallId, Harmless, Requests, Reviews, Rule, TargetKind};
use evenkeel_core::review::made_up::{OPERATIONS, Review};
use evenkeel_core::review::specimen::{Specimen, Subject};
use evenkeel_core::text::{is_dns_subdomain, one_line};
use evenkeel_runtime::api::{is_refusal, target_resource};
use evenkeel_versions::{Definition, Example, conditions_hold};
use kube::api::DynamicObject;
use kube::{Api, Client};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};

/// For reading all the CRDs that the canaries need.
const READING_TIME: Duration = Duration::from_secs(10);

const READ_AGAIN_AFTER: Duration = Duration::from_millis(500);

/// An object of each version, by the name of the CRD.
type Specimens = BTreeMap<String, Vec<Specimen>>;

/// The canaries for a registration.
#[derive(Default)]
pub(super) struct MadeUp {
    /// One for each call, with those for mutators first.
    pub canaries: Vec<(CallId, Canary)>,
    /// Whether a CRD could not be read in time, so that another try may give more.
    pub is_partial: bool,
    /// Those of the CRDs that were read, for that try.
    specimens: Specimens,
}

/// Goes on from where an `earlier` try for the same `entries` ran out of time.
pub(super) async fn canaries_for(entries: &[Harmless], client: &Client, earlier: MadeUp) -> MadeUp {
    let mut crds = Crds::new(client, earlier.specimens);
    let mut canaries = Vec::<(CallId, Canary)>::new();
    for entry in entries.iter().filter(|entry| entry.path != guard::PATH) {
        for (call, review) in reviews_for(entry, &mut crds).await {
            if canaries.iter().all(|(known, _)| *known != call) {
                canaries.push((call, Canary { path: entry.path.clone(), review }));
            }
        }
    }
    for Harmless { path, .. } in entries.iter().filter(|entry| entry.path != guard::PATH) {
        if canaries.iter().all(|(_, canary)| canary.path != *path) {
            tracing::info!(
                path = %one_line(path, 200),
                "no canary is sent, since no valid object can be made up for it: real calls decide"
            );
        }
    }
    canaries.sort_by_key(|(_, canary)| canary.review.kind);
    MadeUp { canaries, is_partial: crds.has_timed_out, specimens: crds.specimens }
}

async fn reviews_for(entry: &Harmless, crds: &mut Crds<'_>) -> Vec<(CallId, Review)> {
    match &entry.reviews {
        Reviews::Requests(requests) => {
            let review = admission(entry, requests, crds).await;
            Vec::from_iter(review.map(|review| (CallId::Path(entry.path.clone()), review)))
        }
        Reviews::Objects(crd) => {
            let conversion = |specimen: &Specimen| {
                let from = &specimen.subject.version;
                let to = format!("{}/{}", crd.group, crd.versions.iter().find(|it| *it != from)?);
                let review = Review::conversion_of(&entry.review_version, &to, specimen);
                Some((CallId::Version(format!("{}/{from}", crd.name)), review))
            };
            crds.specimens(&crd.name).await.iter().filter_map(conversion).collect()
        }
    }
}

async fn admission(entry: &Harmless, requests: &Requests, crds: &mut Crds<'_>) -> Option<Review> {
    for rule in &requests.rules {
        let review = |specimen: Specimen| review_of(entry, requests, rule, specimen);
        if let Some(review) = Specimen::built_in().find_map(review) {
            return Some(review);
        }
        for name in crds.names_in(rule).await {
            if let Some(review) = crds.specimens(&name).await.into_iter().find_map(review) {
                return Some(review);
            }
        }
    }
    None
}

/// A review of `specimen` that the API server would send by `rule`.
fn review_of(
    entry: &Harmless,
    requests: &Requests,
    rule: &Rule,
    specimen: Specimen,
) -> Option<Review> {
    let specimen = specimen.selected_by(&requests.namespace_selector, &requests.object_selector)?;
    let Subject { group, version, resource, is_namespaced, .. } = &specimen.subject;
    let is_covered = |operation: &&str| {
        rule.takes(version, *is_namespaced) && rule.lists(operation, group, resource)
    };
    let review = |operation| {
        Review::admission(entry.kind, &entry.review_version, operation, specimen.clone())
    };
    let mut reviews = OPERATIONS.into_iter().filter(is_covered).map(review);
    reviews.find(|review| conditions_hold(&requests.match_conditions, review))
}

/// Reads each CRD once, and keeps only an object of each version.
struct Crds<'a> {
    client: &'a Client,
    deadline: Instant,
    has_timed_out: bool,
    specimens: Specimens,
}

impl<'a> Crds<'a> {
    fn new(client: &'a Client, specimens: Specimens) -> Self {
        let deadline = Instant::now() + READING_TIME;
        Self { client, deadline, has_timed_out: false, specimens }
    }

    /// What the CRDs that `rule` covers would be called. A wildcard stands for one of its group.
    async fn names_in(&self, rule: &Rule) -> Vec<String> {
        let mut names = Vec::new();
        for group in rule.api_groups.iter().filter(|group| group.contains('.')) {
            for resource in &rule.resources {
                let resource = match resource.trim_end_matches("/*") {
                    "*" => timeout_at(self.deadline, self.first_in(group)).await.ok().flatten(),
                    named => Some(named.to_owned()),
                };
                names.extend(resource.map(|resource| format!("{resource}.{group}")));
            }
        }
        // A name becomes part of a path, and a subresource is no CRD.
        names.retain(|name| is_dns_subdomain(name));
        names
    }

    async fn first_in(&self, group: &str) -> Option<String> {
        let group = kube::discovery::group(self.client, group).await.ok()?;
        let (first, _) = group.recommended_resources().into_iter().next()?;
        Some(first.plural)
    }

    async fn specimens(&mut self, name: &str) -> Vec<Specimen> {
        if !self.specimens.contains_key(name) {
            let Ok(read) = timeout_at(self.deadline, self.read(name)).await else {
                self.has_timed_out = true;
                return Vec::new();
            };
            self.specimens.insert(name.into(), read.as_ref().map(specimens_of).unwrap_or_default());
        }
        self.specimens[name].clone()
    }

    /// Keeps asking until the API server gives the CRD, or says that it will not.
    async fn read(&self, name: &str) -> Option<Definition> {
        let resource = target_resource(TargetKind::Crd);
        let crds = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        loop {
            match crds.get_opt(name).await {
                Ok(crd) => return Definition::read(&json!(crd?)).ok(),
                Err(error) if is_refusal(&error) => return None,
                Err(_) => sleep(READ_AGAIN_AFTER).await,
            }
        }
    }
}

fn specimens_of(crd: &Definition) -> Vec<Specimen> {
    let specimens = crd.versions.iter().filter_map(|version| {
        let example = Example::of(crd, version).filter(|example| example.is_valid)?;
        let subject = Subject {
            group: crd.group.clone(),
            version: version.name.clone(),
            resource: crd.plural.clone(),
            kind: crd.kind.clone(),
            is_namespaced: crd.namespaced,
        };
        Some(Specimen::new(subject, example.members))
    });
    specimens.collect()
}
