//! What each command reads beside the webhooks themselves.

use std::collections::BTreeSet;

use evenkeel_core::registration::{Selector, ServiceRef};
use evenkeel_core::text::is_dns_label;
use evenkeel_diagnose::is_critical;
use evenkeel_objects::{Inventory, Object, Webhook};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::autoscaling::v1::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{Event, Namespace, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;

use super::read::Query;

/// What it takes to find each Service's pods.
pub fn for_probes(inventory: &Inventory) -> Vec<Query> {
    beside_services(inventory, &[Query::of::<Service>(), Query::of::<EndpointSlice>()])
}

/// For their labels.
pub fn namespaces() -> Vec<Query> {
    vec![Query::of::<Namespace>()]
}

/// What the rules of `lint` look at, which includes all that probes need.
pub fn for_rules(inventory: &Inventory) -> Vec<Query> {
    let more = [
        Query::of::<HorizontalPodAutoscaler>(),
        Query::of::<NetworkPolicy>(),
        Query::of::<PodDisruptionBudget>(),
    ];
    let near = beside_services(inventory, &[workloads(), more].concat());
    [for_probes(inventory), near, namespaces()].concat()
}

/// What only the doctor looks at. `inventory` holds what [`for_rules`] found.
pub fn for_doctor(inventory: &Inventory) -> Vec<Query> {
    let mut queries = vec![Query::of::<APIService>()];
    if inventory.webhooks.iter().any(|webhook| webhook.service().is_some()) {
        queries.extend([Query::of::<ClusterRole>(), Query::of::<ClusterRoleBinding>()]);
    }
    if inventory.webhooks.iter().any(Webhook::may_gate_pods) {
        queries.extend(workloads().map(|query| Query { keep: Some(is_critical), ..query }));
    }
    let mut seen = BTreeSet::new();
    for webhook in &inventory.webhooks {
        if let Some(service) = real_service(webhook).filter(|it| seen.insert(it.to_string())) {
            queries.extend(behind(
                service,
                inventory.service_of(webhook).map(|it| it.object),
                inventory,
            ));
        }
    }
    queries
}

/// A Service's pods and, if none is ready, their Events. Or its namesakes, if it does not exist.
fn behind(service: &ServiceRef, object: Option<&Object>, inventory: &Inventory) -> Vec<Query> {
    let Some(object) = object else {
        let is_missing = inventory.is_complete("Service", &service.namespace);
        let namesakes =
            Query::of::<Service>().with_fields(&format!("metadata.name={}", service.name));
        return Vec::from_iter((is_missing && is_dns_label(&service.name)).then_some(namesakes));
    };
    let selector = Selector::from(object.labels("/spec/selector"));
    if selector.is_empty() {
        return Vec::new();
    }
    let slices = inventory.slices_of(service);
    let mut endpoints = slices.iter().flat_map(|slice| slice.items("/endpoints"));
    let mut queries = vec![Query::of::<Pod>().labelled(&selector.to_string())];
    if endpoints.all(|endpoint| endpoint["conditions"]["ready"] == false) {
        queries.push(Query::of::<Event>().with_fields("type=Warning"));
    }
    queries.into_iter().map(|query| query.within(&service.namespace)).collect()
}

fn workloads() -> [Query; 3] {
    [Query::of::<Deployment>(), Query::of::<StatefulSet>(), Query::of::<DaemonSet>()]
}

/// Each of `queries`, in each namespace that has a webhook's Service.
fn beside_services(inventory: &Inventory, queries: &[Query]) -> Vec<Query> {
    let services = inventory.webhooks.iter().filter_map(real_service);
    let namespaces = BTreeSet::from_iter(services.map(|service| &service.namespace));
    let within =
        |namespace: &&String| Vec::from_iter(queries.iter().map(|it| it.clone().within(namespace)));
    namespaces.iter().flat_map(within).collect()
}

/// The API server takes any text as a Service's namespace. Only a real name goes in a path.
fn real_service(webhook: &Webhook) -> Option<&ServiceRef> {
    webhook.service().filter(|service| is_dns_label(&service.namespace))
}
