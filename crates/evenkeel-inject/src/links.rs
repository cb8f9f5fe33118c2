//! What refers to what in the input. It is worked out once, so that no site searches all of the input.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use evenkeel_objects::{Inventory, KINDS, Object, Selectors, Workload, text};
use serde_json::Value;

/// Something that an object refers to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Link<'a> {
    /// A Secret that it mounts, reads or fills.
    Secret(&'a str),
    /// A Secret from which a scraper takes its CA.
    Ca(&'a str),
    /// The Service behind an APIService.
    Service(&'a str),
    /// The workload whose pods a VerticalPodAutoscaler sizes, by its kind and name.
    Sizes(&'a str, &'a str),
    /// A port in a policy of a mesh or a network plugin.
    Port(u16),
    /// A resource that it may write, with the one object's name or else with none.
    Writes(&'a str, Option<&'a str>),
}

/// Places in a list, by namespace and link. The empty namespace is near every other.
type Places<'a> = HashMap<(&'a str, Link<'a>), Vec<usize>>;

pub(crate) struct Links<'a> {
    pub inventory: &'a Inventory,
    objects: &'a [Arc<Object>],
    of_objects: Places<'a>,
    /// Everything that runs pods, with the bare pods last.
    runners: Vec<Workload<'a>>,
    of_runners: Places<'a>,
    /// The ServiceAccounts that Jobs run as.
    pub of_jobs: HashSet<&'a str>,
    /// The ServiceMonitors and PodMonitors that scrape over TLS.
    pub scrapers: Selectors<&'a Object>,
}

impl<'a> Links<'a> {
    pub fn new(objects: &'a [Arc<Object>], inventory: &'a Inventory) -> Self {
        let mut of_objects = Places::new();
        let mut scrapers = Selectors::default();
        for (at, object) in objects.iter().enumerate() {
            for key in links_of(object) {
                of_objects.entry(key).or_default().push(at);
            }
            if endpoints(object).any(|endpoint| endpoint["scheme"] == "https") {
                scrapers.add(object.labels("/spec/selector/matchLabels"), &**object);
            }
        }
        let kinds = KINDS.iter().filter(|kind| kind.pods.is_some());
        let runners = kinds.flat_map(|kind| inventory.everywhere(kind.name));
        let mut runners = Vec::from_iter(runners.filter_map(Workload::of));
        runners.retain(|runner| !runner.object.belongs_to_a_workload());
        runners.sort_by_key(Workload::is_a_bare_pod);
        let jobs = runners.iter().filter(|runner| runner.is_a_job());
        let of_jobs = jobs.map(|job| job.spec.account()).collect();
        let mut of_runners = Places::new();
        for (at, runner) in runners.iter().enumerate() {
            let secrets =
                runner.spec.secrets().map(|it| (runner.object.namespace(), Link::Secret(it)));
            let writes = writes(runner, inventory).into_iter().map(|link| ("", link));
            secrets.chain(writes).for_each(|key| of_runners.entry(key).or_default().push(at));
        }
        Self { inventory, objects, of_objects, runners, of_runners, of_jobs, scrapers }
    }

    /// The objects near `namespace` that have `link`, in the order of the input.
    pub fn objects(&self, namespace: &str, link: Link<'_>) -> Vec<&'a Object> {
        places(&self.of_objects, namespace, &[link]).map(|at| &*self.objects[at]).collect()
    }

    /// Whatever runs pods near `namespace`, and has one of the `links`.
    pub fn runners(&self, namespace: &str, links: &[Link<'_>]) -> Vec<&Workload<'a>> {
        places(&self.of_runners, namespace, links).map(|at| &self.runners[at]).collect()
    }
}

/// What `object` scrapes, if it is a ServiceMonitor or a PodMonitor.
fn endpoints(object: &Object) -> impl Iterator<Item = &Value> {
    let is_a_monitor = ["ServiceMonitor", "PodMonitor"].contains(&object.kind());
    let lists = ["/spec/endpoints", "/spec/podMetricsEndpoints"].into_iter();
    lists.filter(move |_| is_a_monitor).flat_map(|list| object.items(list))
}

fn places(all: &Places<'_>, namespace: &str, links: &[Link<'_>]) -> impl Iterator<Item = usize> {
    let keys = links.iter().flat_map(|link| [(namespace, *link), ("", *link)]);
    BTreeSet::from_iter(keys.filter_map(|key| all.get(&key)).flatten().copied()).into_iter()
}

fn links_of(object: &Object) -> Vec<(&str, Link<'_>)> {
    let here = |link| (object.namespace(), link);
    match object.kind() {
        "Certificate" => vec![here(Link::Secret(object.text("/spec/secretName")))],
        "APIService" => vec![("", Link::Service(object.text("/spec/service/name")))],
        "VerticalPodAutoscaler" => {
            let target = object.at("/spec/targetRef");
            vec![here(Link::Sizes(text(&target["kind"]), text(&target["name"])))]
        }
        "PeerAuthentication" => {
            let ports = object.labels("/spec/portLevelMtls").into_keys().flat_map(|it| it.parse());
            ports.map(Link::Port).map(here).collect()
        }
        kind if object.row().is_none() && (kind.ends_with("Policy") || kind == "Server") => {
            ports_in(object.at("/spec")).into_iter().map(Link::Port).map(here).collect()
        }
        _ => {
            let cas = endpoints(object).map(|it| text(&it["tlsConfig"]["ca"]["secret"]["name"]));
            cas.map(|secret| ("", Link::Ca(secret))).collect()
        }
    }
}

/// An operator may write CRDs for many reasons, so only a Job is linked to those.
fn writes<'a>(runner: &Workload<'_>, inventory: &'a Inventory) -> Vec<Link<'a>> {
    let mut links = Vec::new();
    let rules = inventory.rbac.cluster_rules(runner.spec.account(), None);
    for rule in rules.filter(|rule| rule.writes_targets() && !runner.is_a_bare_pod()) {
        let counts = |it: &&String| it.ends_with("webhookconfigurations") || runner.is_a_job();
        for resource in rule.resources.iter().filter(counts) {
            links.extend(rule.resource_names.iter().map(|it| Link::Writes(resource, Some(it))));
            links.extend(rule.resource_names.is_empty().then_some(Link::Writes(resource, None)));
        }
    }
    links
}

/// Whatever may be a port in a policy. One under `egress` is some other server's.
pub(crate) fn ports_in(value: &Value) -> Vec<u16> {
    match value {
        Value::Object(members) => {
            let inbound = members.iter().filter(|(key, _)| !key.starts_with("egress"));
            inbound.flat_map(|(_, member)| ports_in(member)).collect()
        }
        Value::Array(items) => items.iter().flat_map(ports_in).collect(),
        Value::String(text) => Vec::from_iter(text.parse()),
        other => Vec::from_iter(other.as_u64().and_then(|it| it.try_into().ok())),
    }
}
