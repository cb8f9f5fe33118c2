//! The resources that a cluster serves, as far as is known.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use evenkeel_core::registration::Rule;

use crate::kinds::KINDS;
use crate::object::{Object, text};

/// The groups of kube-apiserver's own that have no kind in the table.
const OTHER_GROUPS: [&str; 4] = [
    "admissionregistration.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "resource.k8s.io",
];

/// A resource or subresource, in one version.
#[derive(Debug, Clone, PartialEq, Eq)]
#[expect(missing_docs, reason = "named as in Kubernetes")]
pub struct Resource {
    pub group: String,
    pub version: String,
    /// The plural, with any subresource after a slash.
    pub name: String,
    pub kind: String,
    pub namespaced: bool,
    /// A CRD can define a version and not serve it.
    pub is_served: bool,
    /// Whether kube-apiserver itself stores it. An aggregated API need not honour a dry run.
    pub is_local: bool,
}

/// The known resources.
#[derive(Debug, Clone, Default)]
pub struct Catalog {
    /// The built-in ones come first.
    pub resources: Vec<Resource>,
    /// The minor version of Kubernetes.
    pub minor: Option<u32>,
    is_from_discovery: bool,
    /// The groups of aggregated APIs that did not answer.
    stale: BTreeSet<String>,
    /// By a resource's group and name.
    details: BTreeMap<[String; 2], Details>,
}

/// What discovery says of a resource in its group's preferred version.
#[derive(Debug, Clone, Default)]
pub struct Details {
    /// That version.
    pub version: String,
    /// Such as `deploy`.
    pub short_names: Vec<String>,
    /// Whether its objects can be listed and patched, unlike a review's.
    pub is_stored: bool,
}

/// What a cluster's discovery says.
#[derive(Debug, Default)]
pub struct Discovered {
    /// Each resource, with the names of its subresources. The catalog decides which are local.
    pub resources: Vec<(Resource, Vec<String>)>,
    /// By a resource's group and name.
    pub details: BTreeMap<[String; 2], Details>,
    /// The groups of aggregated APIs that did not answer, which may have more.
    pub stale_groups: BTreeSet<String>,
    /// The minor version of Kubernetes.
    pub minor: Option<u32>,
}

impl Catalog {
    /// The built-in resources, and those that `crds` define.
    pub fn of(crds: &[Arc<Object>]) -> Self {
        let defined = crds.iter().flat_map(|crd| defined_by(crd));
        Self { resources: built_in().chain(defined).collect(), ..Self::default() }
    }

    /// Adds what a cluster says that it serves.
    pub fn add_discovered(&mut self, discovered: &Discovered) {
        let known = BTreeSet::from_iter(self.resources.iter().map(Resource::key));
        for (resource, subresources) in &discovered.resources {
            let resource =
                Resource { is_local: known.contains(&resource.key()), ..resource.clone() };
            self.resources.extend(subresources.iter().map(|name| resource.part(name)));
            self.resources.extend((!resource.is_local).then_some(resource));
        }
        self.minor = discovered.minor;
        self.details.clone_from(&discovered.details);
        self.stale.clone_from(&discovered.stale_groups);
        self.is_from_discovery = true;
    }

    /// Adds what `other` has discovered, as far as it `stays`.
    pub fn add_known(&mut self, other: &Self, stays: impl Fn(&Resource) -> bool) {
        let known = BTreeSet::from_iter(self.resources.iter().map(Resource::key));
        let more = other.resources.iter().filter(|it| !known.contains(&it.key()) && stays(it));
        self.resources.extend(more.cloned());
        self.minor = other.minor;
        self.stale.clone_from(&other.stale);
        self.is_from_discovery = other.is_from_discovery;
    }

    /// Whether a resource of `group` that is not here does not exist. The group may be `*`.
    pub fn is_complete(&self, group: &str) -> bool {
        self.is_from_discovery
            && !self.stale.contains(group)
            && (group != "*" || self.stale.is_empty())
    }

    /// The resource that holds objects of this kind.
    pub fn find(&self, api_version: &str, kind: &str) -> Option<&Resource> {
        let mut served = self.resources.iter().filter(|it| it.is_served && !it.name.contains('/'));
        served.find(|resource| resource.kind == kind && resource.api_version() == api_version)
    }

    /// The resource that kubectl would take `word` for, as in `deploy`, `Deployment` or `deployments.apps`.
    pub fn called(&self, word: &str) -> Option<&Resource> {
        let word = word.to_lowercase();
        let (name, group) =
            word.split_once('.').map_or((&word[..], None), |(name, group)| (name, Some(group)));
        self.resources.iter().find(|resource| {
            let Some(details) = self.details_of(resource) else { return false };
            let is_named = resource.name == name
                || resource.kind.to_lowercase() == name
                || details.short_names.iter().any(|it| it == name);
            is_named
                && details.version == resource.version
                && group.is_none_or(|it| it == resource.group)
        })
    }

    /// Whether `resource` has objects that can be listed and patched.
    pub fn is_stored(&self, resource: &Resource) -> bool {
        self.details_of(resource).map_or(!self.is_from_discovery, |details| details.is_stored)
    }

    /// Whether kube-apiserver itself serves `resource`. An aggregated API need not honour a dry run.
    pub fn honours_dry_runs(&self, resource: &Resource) -> bool {
        let is_kubernetes_own = |group: &str| {
            KINDS.iter().any(|kind| kind.is_built_in() && kind.group() == group)
                || OTHER_GROUPS.contains(&group)
        };
        resource.is_local || is_kubernetes_own(&resource.group)
    }

    fn details_of(&self, resource: &Resource) -> Option<&Details> {
        self.details.get(&[resource.group.clone(), resource.name.clone()])
    }

    /// Every version of `resource`.
    pub fn versions_of(&self, resource: &Resource) -> Vec<&str> {
        let is_same = |it: &&Resource| it.name == resource.plural() && it.group == resource.group;
        self.resources.iter().filter(is_same).map(|it| it.version.as_str()).collect()
    }
}

impl Resource {
    /// As in an object.
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version).trim_start_matches('/').into()
    }

    /// Its name, without any subresource.
    pub fn plural(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    /// Whether `rule` takes its version and its scope.
    pub fn is_within(&self, rule: &Rule) -> bool {
        rule.takes(&self.version, self.namespaced)
    }

    fn key(&self) -> [String; 3] {
        [&self.group, &self.version, &self.name].map(String::clone)
    }

    fn part(&self, subresource: &str) -> Self {
        Self { name: format!("{}/{subresource}", self.name), ..self.clone() }
    }
}

fn built_in() -> impl Iterator<Item = Resource> {
    KINDS.iter().filter(|kind| kind.is_built_in()).map(|kind| Resource {
        group: kind.group().into(),
        version: kind.version().into(),
        name: kind.plural(),
        kind: kind.name.into(),
        namespaced: kind.is_namespaced,
        is_served: true,
        is_local: true,
    })
}

/// A CRD's resource in each of its versions.
pub fn defined_by(crd: &Object) -> impl Iterator<Item = Resource> {
    crd.items("/spec/versions").iter().map(|version| Resource {
        group: crd.text("/spec/group").into(),
        version: text(&version["name"]).into(),
        name: crd.text("/spec/names/plural").into(),
        kind: crd.text("/spec/names/kind").into(),
        namespaced: crd.text("/spec/scope") != "Cluster",
        is_served: version["served"] != false,
        is_local: true,
    })
}

#[test]
fn a_stale_group_stays_unknown() {
    let mut catalog = Catalog::of(&[]);
    assert!(!catalog.is_complete("apps"));
    let stale_groups = ["metrics.k8s.io".to_owned()].into();
    catalog.add_discovered(&Discovered { stale_groups, ..Discovered::default() });
    assert_eq!(
        ["apps", "metrics.k8s.io", "*"].map(|it| catalog.is_complete(it)),
        [true, false, false]
    );
}
