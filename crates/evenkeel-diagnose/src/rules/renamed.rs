//! Objects that were renamed after evenkeel was told their names, as by kustomize's `namePrefix`.

use evenkeel_core::registration::ServiceRef;
use evenkeel_objects::{Inventory, Object, Workload, account_of, added_name, args, items, port_of};
use serde_json::Value;

use super::case::Case;
use crate::finding::Code;
use crate::finding::Severity::Error;
use crate::fix::Fix;

pub(super) fn check(case: &mut Case<'_>) {
    let Some(hosting) = case.hosting else { return };
    let service = hosting.reference;
    for workload in &hosting.workloads {
        let port = hosting.target_port().and_then(|target| workload.port(target));
        let sidecar = workload.sidecars().map(|(_, sidecar)| sidecar).find(|sidecar| {
            port.is_some_and(|port| *port_of(sidecar, "readinessProbe") == port["containerPort"])
        });
        let after = "run inject again, after whatever renames or moves the objects";
        let (fault, advice) = if sidecar.is_some_and(|it| !names(it, service)) {
            (format!("its sidecar's arguments and RBAC name another Service than {service}"), after)
        } else if sidecar.is_some() && is_bound_elsewhere(workload, service, case.inventory) {
            ("its sidecar's RoleBinding is for another account or namespace".into(), after)
        } else if has_misled_library(workload, service, case.inventory) {
            (
                format!("its program and its RBAC name another Service than {service}"),
                "take out what renames the objects, and give the name to Webhooks::new",
            )
        } else {
            continue;
        };
        let message = format!("{fault}, so its pods will not be trusted, or not be Ready");
        let place = (workload.object, "/spec/template/spec");
        case.flag_at(place, Error, Code::RenamedObjects, message, Fix::advice(advice));
    }
}

fn names(sidecar: &Value, service: &ServiceRef) -> bool {
    args(sidecar).iter().any(|arg| arg.strip_prefix("--service=").unwrap_or(arg) == service.name)
}

/// Whether the binding that `inject` made is there, and does not reach the pods.
fn is_bound_elsewhere(
    workload: &Workload<'_>,
    service: &ServiceRef,
    inventory: &Inventory,
) -> bool {
    let (name, account) = (added_name(&service.name), account_of(workload.pod()));
    let is_ours =
        |subject: &Value| subject["name"] == account && subject["namespace"] == service.namespace;
    let mut nearby =
        inventory.all("RoleBinding", &service.namespace).filter(|it| it.name() == name);
    // In a cluster, a binding of that name elsewhere is another install's.
    let exists = |binding: &Object| binding.name() == name && binding.file.is_some();
    inventory.everywhere("RoleBinding").any(exists)
        && !nearby.any(|binding| binding.items("/subjects").iter().any(is_ours))
}

/// The names are inside the program, but the generated Role shows the Service's.
fn has_misled_library(
    workload: &Workload<'_>,
    service: &ServiceRef,
    inventory: &Inventory,
) -> bool {
    let roles = inventory.all("Role", &service.namespace);
    let own = roles.filter(|role| role.name() == account_of(workload.pod()));
    let rules =
        own.flat_map(|role| role.items("/rules")).filter(|it| it["resources"][0] == "services");
    let names = Vec::from_iter(rules.flat_map(|rule| items(&rule["resourceNames"])));
    workload.runs_the_library()
        && !names.is_empty()
        && !names.iter().any(|name| **name == service.name)
}
