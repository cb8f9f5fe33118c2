use evenkeel_core::registration::ServiceRef;
use evenkeel_objects::{
    Binding, Inventory, ServiceBackend, Webhook, Workload, added_name, args, port_of,
};
use serde_json::Value;

use crate::reads::Scope;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::RenamedObjects,
    topic: Topic::TheWay,
    severity: Error,
    found_when: "The sidecar's arguments, or the library's Role, name another Service than the \
        webhook does, as after a `namePrefix`, or the sidecar's RoleBinding misses its pods.",
    effect: "The pods are not trusted, or never Ready.",
    reads: &[
        SERVICES,
        WORKLOADS,
        Read::near("Role").when(runs_the_library),
        Read::near("RoleBinding").only_in_files(),
        Read::of("RoleBinding", Scope::Namesakes).only_in_files(),
    ],
    check: Check::Many(check),
};

fn runs_the_library(webhook: &Webhook, inventory: &Inventory) -> bool {
    ServiceBackend::of(webhook, inventory)
        .is_some_and(|it| it.workloads.iter().any(Workload::runs_the_library))
}

fn check(case: &Case<'_>) -> Vec<Note> {
    let Some(backend) = case.backend else { return Vec::new() };
    let service = backend.reference;
    let mut notes = Vec::new();
    for workload in &backend.workloads {
        let port = backend.target_port().and_then(|target| workload.spec.port(target));
        let sidecar = workload.sidecars().map(|(_, sidecar)| sidecar).find(|sidecar| {
            port.is_some_and(|port| *port_of(sidecar, "readinessProbe") == port.number)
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
        notes.push(
            Fault::at(workload.object, &workload.pod_pointer(), message, Fix::advice(advice))
                .into(),
        );
    }
    notes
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
    let name = added_name(&service.name);
    let reaches_them = |binding: &Binding| {
        binding.object.name() == name
            && ["", &service.namespace].contains(&binding.object.namespace())
            && binding.account_namespace == service.namespace
    };
    // In a cluster, a binding of that name elsewhere is another install's.
    inventory.named("RoleBinding", &name).any(|binding| binding.file.is_some())
        && !inventory.rbac.bindings_of(workload.spec.account()).iter().any(reaches_them)
}

/// The names are inside the program, but the generated Role shows the Service's.
fn has_misled_library(
    workload: &Workload<'_>,
    service: &ServiceRef,
    inventory: &Inventory,
) -> bool {
    let roles = inventory.rbac.roles(&service.namespace, workload.spec.account());
    let rules = roles.flat_map(|role| &role.rules);
    let on_services =
        rules.filter(|rule| rule.resources.first().is_some_and(|it| it == "services"));
    let names = Vec::from_iter(on_services.flat_map(|rule| &rule.resource_names));
    workload.runs_the_library() && !names.is_empty() && !names.contains(&&service.name)
}

#[test]
fn the_doctor_reads_the_role_of_a_renamed_library() {
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: default, namespace: shop},
        rules: [{resources: [services], resourceNames: [old-name]}]}";
    let library = crate::scene::Scene::new()
        .edited("name: app,", "name: app, env: [{name: EVENKEEL_LISTEN}],");
    library.with(role).finds_only(RULE.code);
}
