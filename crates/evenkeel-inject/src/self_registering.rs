//! Finds the routes of webhooks that are in no manifest, since their application registers them.

use std::collections::HashSet;
use std::ptr::from_ref;

use evenkeel_core::registration::ServiceRef;
use evenkeel_core::text::is_dns_label;
use evenkeel_objects::{Inventory, Kind, Object, PortRef, Service, ServicePort, Workload};

use crate::arguments::Words;
use crate::draft::{Refusal, refusal};
use crate::links::Links;
use crate::obstacles::aggregated_api;
use crate::options::{NamedService, Options};
use crate::route::Route;

/// Those that `--service` names, and those that there is evidence of. None is among `declared`.
pub(crate) fn routes<'a>(
    options: &Options,
    links: &Links<'a>,
    declared: &[Route<'a>],
) -> Vec<Result<Route<'a>, Refusal>> {
    let inventory = links.inventory;
    let mut found = Vec::from_iter(options.services.iter().map(|it| named(options, inventory, it)));
    let known = declared.iter().chain(found.iter().flatten());
    let known = known.flat_map(|route| &route.workloads);
    let known: HashSet<_> = known.map(|it| from_ref(it.object)).collect();
    let registers = |workload: &Object| {
        !known.contains(&from_ref(workload))
            && !workload.belongs_to_a_workload()
            && Workload::of(workload)
                .is_some_and(|it| inventory.rbac.may_register(it.spec.account()))
    };
    for service in inventory.everywhere("Service").filter(|it| !is_for_metrics(it)) {
        // The evidence is read with no regard to types, so that a wrong one is named and not passed over.
        let namespace = namespace_of(options, service);
        let selector = service.labels("/spec/selector");
        let behind = |kind: &Kind| inventory.with_pod_labels(kind.name, namespace, &selector);
        if !Kind::workloads().flat_map(behind).any(registers) {
            continue;
        }
        match Service::read(service).map(|service| likely_port(&service)) {
            Ok(Some(port)) if aggregated_api(links, namespace, service, port).is_none() => {
                found.push(route(options, inventory, service, port));
            }
            Ok(_) => {}
            Err(wrong_type) => found.push(Err(wrong_type.into())),
        }
    }
    let id = |route: &Route<'_>| (from_ref(route.service.object), route.entry.index);
    let declared: HashSet<_> = declared.iter().map(id).collect();
    found.retain(|route| !route.as_ref().is_ok_and(|route| declared.contains(&id(route))));
    found
}

/// For an input that has no route at all.
pub(crate) fn none_found(inventory: &Inventory) -> Refusal {
    Refusal::of_input(format!(
        "the input has no webhook that is called through a Service, and no workload whose RBAC shows \
         that it registers one: add the configurations or CRDs, or if they are made at run time, say \
         --service NAME --secret NAME. {}",
        services_in(inventory)
    ))
}

fn named<'a>(
    options: &Options,
    inventory: &'a Inventory,
    named: &NamedService,
) -> Result<Route<'a>, Refusal> {
    let NamedService { name, port } = named;
    let mut services = Vec::from_iter(inventory.named("Service", name));
    if let (Some(namespace), [_, _, ..]) = (&options.namespace, &services[..]) {
        services.retain(|service| service.namespace() == namespace);
    }
    let [service] = services[..] else {
        let (count, all) = (services.len(), services_in(inventory));
        let cause = format!(
            "{count} Services in the input are called {name}: check --service and -n. {all}"
        );
        return Err(Refusal::of_input(cause));
    };
    let typed = Service::read(service)?;
    let only = if let [entry] = typed.ports[..] { Some(entry.port) } else { None };
    let port = port.or(only).or_else(|| likely_port(&typed)).ok_or_else(|| {
        let cause = format!("any of its ports may be the webhooks': say --service {name}:PORT");
        refusal(service, "/spec/ports", cause)
    })?;
    route(options, inventory, service, port)
}

fn route<'a>(
    options: &Options,
    inventory: &'a Inventory,
    service: &'a Object,
    port: u16,
) -> Result<Route<'a>, Refusal> {
    let namespace = namespace_of(options, service);
    if !is_dns_label(namespace) {
        let cause = "webhooks are registered for it at run time, and the sidecar's RBAC needs its \
                     namespace: say -n NAMESPACE";
        return Err(refusal(service, "", cause));
    }
    Route::new(inventory, ServiceRef::new(namespace, service.name(), port, ""), service)
}

fn namespace_of<'a>(options: &'a Options, service: &'a Object) -> &'a str {
    match service.namespace() {
        "" => options.namespace.as_deref().unwrap_or_default(),
        namespace => namespace,
    }
}

/// The port of `service` that looks like a webhook's.
fn likely_port(service: &Service<'_>) -> Option<u16> {
    const WEBHOOK: [&str; 3] = ["webhook", "webhooks", "admission"];
    let says = |entry: &ServicePort<'_>, words: &[&str]| {
        Words::of(entry.name).has_any(words)
            || matches!(entry.target(), PortRef::Name(name) if Words::of(name).has_any(words))
    };
    let mut entries = service.ports.clone();
    entries.retain(|entry| !says(entry, &["metrics"]) && !is_for_metrics(service.object));
    let by_name = entries.iter().find(|entry| says(entry, &WEBHOOK));
    let by_number = entries.iter().find(|entry| entry.port == 443);
    let is_named = Words::of(service.object.name()).has_any(&WEBHOOK);
    let by_service = entries.first().filter(|_| entries.len() == 1 && is_named);
    Some(by_name.or(by_number).or(by_service)?.port)
}

fn is_for_metrics(service: &Object) -> bool {
    Words::of(service.name()).has_any(&["metrics"])
}

fn services_in(inventory: &Inventory) -> String {
    let names = Vec::from_iter(inventory.everywhere("Service").map(Object::name));
    if names.is_empty() {
        return "It has no Service".into();
    }
    format!("Its Services are {}", names.join(", "))
}
