//! Finds the routes of webhooks that are in no manifest, since their application registers them.

use evenkeel_core::registration::ServiceRef;
use evenkeel_core::text::is_dns_label;
use evenkeel_objects::{Inventory, Object, Workload, account_of};
use serde_json::Value;

use crate::arguments::Words;
use crate::draft::{Refusal, refusal};
use crate::obstacles::aggregated_api;
use crate::options::{NamedService, Options};
use crate::route::Route;

/// Those that `--service` names, and those that there is evidence of. None is among `declared`.
pub(crate) fn routes<'a>(
    options: &Options,
    inventory: &'a Inventory,
    declared: &[Route<'a>],
) -> Vec<Result<Route<'a>, Refusal>> {
    let mut found = Vec::from_iter(options.services.iter().map(|it| named(options, inventory, it)));
    let known = declared.iter().chain(found.iter().flatten());
    let known = Vec::from_iter(known.flat_map(|route| &route.workloads).map(|it| it.object));
    let registers = |workload: Workload<'_>| {
        !known.iter().any(|each| each.is(workload.object))
            && inventory.rbac.may_register(account_of(workload.pod()))
    };
    for service in inventory.everywhere("Service") {
        let namespace = namespace_of(options, service);
        if let Some(port) = likely_port(service)
            && inventory
                .workloads_behind(&evenkeel_objects::Service::read(service).unwrap(), namespace)
                .into_iter()
                .any(registers)
            && aggregated_api(inventory, &ServiceRef::new(namespace, service.name(), port, ""))
                .is_none()
        {
            found.push(route(options, inventory, service, port));
        }
    }
    let is_declared =
        |route: &Route<'_>| declared.iter().any(|it| std::ptr::eq(it.entry, route.entry));
    found.retain(|route| !route.as_ref().is_ok_and(is_declared));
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
    let mut services =
        Vec::from_iter(inventory.everywhere("Service").filter(|it| it.name() == name));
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
    let only = match service.items("/spec/ports") {
        [entry] => number(entry),
        _ => None,
    };
    let port = port.or(only).or_else(|| likely_port(service)).ok_or_else(|| {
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
fn likely_port(service: &Object) -> Option<u16> {
    const WEBHOOK: [&str; 3] = ["webhook", "webhooks", "admission"];
    let says = |entry: &Value, words: &[&str]| {
        let names = [&entry["name"], &entry["targetPort"]].into_iter().filter_map(Value::as_str);
        names.map(Words::of).any(|name| name.has_any(words))
    };
    let name = Words::of(service.name());
    let mut entries = Vec::from_iter(service.items("/spec/ports"));
    entries.retain(|entry| !says(entry, &["metrics"]) && !name.has_any(&["metrics"]));
    let by_name = entries.iter().find(|entry| says(entry, &WEBHOOK));
    let by_number = entries.iter().find(|entry| entry["port"] == 443);
    let by_service = entries.first().filter(|_| entries.len() == 1 && name.has_any(&WEBHOOK));
    number(by_name.or(by_number).or(by_service)?)
}

fn number(entry: &Value) -> Option<u16> {
    entry["port"].as_u64()?.try_into().ok()
}

fn services_in(inventory: &Inventory) -> String {
    let names = Vec::from_iter(inventory.everywhere("Service").map(Object::name));
    match names.is_empty() {
        true => "It has no Service".into(),
        false => format!("Its Services are {}", names.join(", ")),
    }
}
