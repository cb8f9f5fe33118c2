//! What each command reads beside the webhooks themselves.

use std::collections::BTreeSet;

use evenkeel_core::registration::Selector;
use evenkeel_core::text::is_dns_label;
use evenkeel_diagnose::{Code, WantedList, queries};
use evenkeel_objects::{Inventory, Object, Webhook};
use k8s_openapi::api::core::v1::{Namespace, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{ApiResource, GroupVersionKind, ListParams};

use super::read::Query;

/// The rules about a webhook's pods, by which the drill explains a failure or refuses a scenario.
const ON_PODS: [Code; 5] = [
    Code::AdmissionCycle,
    Code::NoReadinessProbe,
    Code::PublishesUnready,
    Code::SingleReplica,
    Code::UnsafeRollout,
];

/// What it takes to find each Service's pods.
pub fn for_probes(inventory: &Inventory) -> Vec<Query> {
    let services = inventory.webhooks.iter().filter_map(Webhook::service);
    let namespaces = BTreeSet::from_iter(services.map(|service| &service.namespace));
    // The API server takes any text as a Service's namespace. Only a real name goes in a path.
    let real = namespaces.into_iter().filter(|namespace| is_dns_label(namespace));
    real.flat_map(|it| [Query::of::<Service>().within(it), Query::of::<EndpointSlice>().within(it)])
        .collect()
}

/// The pods that each Service selects, once [`for_probes`] has found the Services.
pub fn for_pods(inventory: &Inventory) -> Vec<Query> {
    let services = inventory.webhooks.iter().filter_map(|it| inventory.service_of(it));
    let selecting = services.filter(|service| !service.selector.is_empty());
    let selections =
        selecting.map(|it| (it.object.namespace(), Selector::from(it.selector).to_string()));
    let list = |(namespace, labels): (&str, String)| Query {
        params: ListParams::default().labels(&labels),
        ..Query::of::<Pod>().within(namespace)
    };
    BTreeSet::from_iter(selections).into_iter().map(list).collect()
}

/// For their labels.
pub fn namespaces() -> Vec<Query> {
    vec![Query::of::<Namespace>()]
}

/// What stands behind each webhook, which includes all that probes need.
pub fn for_backends(inventory: &Inventory) -> Vec<Query> {
    lists(queries(inventory, |code| ON_PODS.contains(&code)), inventory)
}

/// What any rule looks at. Some of that follows from what [`for_backends`] has found.
pub fn for_doctor(inventory: &Inventory) -> Vec<Query> {
    lists(queries(inventory, |_| true), inventory)
}

/// What any rule looks at, in the cluster as it is and as it will be.
pub fn for_preflight(live: &Inventory, next: &Inventory) -> Vec<Query> {
    let mut wanted = queries(live, |_| true);
    wanted.extend(queries(next, |_| true));
    // No rule that compares them goes by these.
    wanted.retain(|list| !["Event", "Secret", "APIService"].contains(&list.kind.name));
    lists(wanted, live)
}

/// Those of `wanted` whose answer is not known yet.
fn lists(wanted: BTreeSet<WantedList>, inventory: &Inventory) -> Vec<Query> {
    let mut lists = Vec::new();
    for WantedList { kind, namespace, labels, fields, only_critical } in wanted {
        if inventory.is_complete(kind.name, namespace.as_deref().unwrap_or_default()) {
            continue;
        }
        let version_kind = GroupVersionKind::gvk(kind.group(), kind.version(), kind.name);
        let mut list = Query::new(ApiResource::from_gvk_with_plural(&version_kind, &kind.plural()));
        list.namespace = namespace;
        list.params.label_selector = labels;
        list.params.field_selector = fields;
        list.keep = only_critical.then_some(Object::is_critical);
        lists.push(list);
    }
    lists
}
