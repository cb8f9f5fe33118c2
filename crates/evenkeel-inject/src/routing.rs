//! Sends the Service's calls to the sidecar, while the pods that have none still get theirs.
//!
//! A named target port is looked up in each pod. So the name of the application's port moves to
//! the sidecar's, and the Service goes by that name.

use std::sync::Arc;

use evenkeel_objects::{Object, Workload, target_port};
use serde_json::{Value, json};

use crate::draft::{Draft, maps, push};
use crate::options::Mode;
use crate::sidecar::Sidecar;
use crate::site::{Application, Site};
use evenkeel_diagnose::Command;

/// The name that the site's routes lead to.
pub(crate) fn port_name(site: &Site<'_>, sidecar: &Sidecar) -> String {
    shared_name(site).map_or_else(|| sidecar.ordinal.name(), str::to_owned)
}

pub(crate) fn point_at_sidecar(
    site: &Site<'_>,
    sidecar: &Sidecar,
    may_be_live: bool,
    draft: &mut Draft<'_>,
) {
    let name = port_name(site, sidecar);
    for route in site.routes.iter().filter(|route| *target_port(route.entry) != name) {
        let service = draft.change(route.service, format!("its target port is now {name}"));
        retarget(service, route.entry, name.as_str().into());
    }
    for application in &site.applications {
        if shared_name(site).is_none() && may_be_live {
            let mode = if sidecar.config.follows_application() { Mode::Follow } else { Mode::Own };
            let workload = application.object().reference();
            draft.warn(format!("{workload}: {}", two_steps(site, application, mode)));
        }
        keep_other_ports(site, application, !sidecar.mounts.is_empty(), draft);
        let selects = |policy: &&Object| application.workload.is_isolated_by(policy);
        for policy in site.inventory.all("NetworkPolicy", site.namespace()).filter(selects) {
            open_policy(application, sidecar.ports.webhook, policy, draft);
            if !site.other_ways_to(application).is_empty() {
                keep_open(application, policy, draft);
            }
        }
        warn_of_other_policies(site, application.port, sidecar.ports.webhook, draft);
    }
}

fn retarget(service: &mut Value, entry: &Value, target: Value) {
    if let Some(entry) = maps(service, "/spec/ports").find(|each| **each == *entry) {
        entry["targetPort"] = target;
    }
}

/// The name that every old pod has for the application's port.
pub(crate) fn shared_name<'a>(site: &Site<'a>) -> Option<&'a str> {
    let name = site.applications.first()?.port_name;
    name.filter(|_| site.applications.iter().all(|application| application.port_name == name))
}

/// How to get a sidecar in `mode` in front of a port that has no [`shared_name`].
pub(crate) fn two_steps(site: &Site<'_>, application: &Application<'_>, mode: Mode) -> String {
    let workload = application.object().reference();
    let status = Command::kubectl(["rollout", "status", "-n", site.namespace(), &workload]);
    let naming = if site.applications.iter().any(|it| it.port_name.is_some()) {
        "give the port one name in every workload behind the Service,".into()
    } else {
        format!(
            "take the output of mode pod, which names the port, or in the original declare \
             {{name: webhook, containerPort: {}}},",
            application.port
        )
    };
    format!(
        "a Service reaches old and new pods together only by a port's name, so over live pods that \
         lack it, calls would fail until the first sidecar is Ready: (1) {naming} and apply that; \
         (2) wait with `{status}`; (3) inject the original with --mode {mode}"
    )
}

/// Whatever else leads to the application's port goes on leading there.
fn keep_other_ports(
    site: &Site<'_>,
    application: &Application<'_>,
    loses_certificate: bool,
    draft: &mut Draft<'_>,
) {
    for (service, entry) in site.other_ways_to(application) {
        if target_port(entry).is_string() {
            let what = format!("its port {} now leads to {}", entry["port"], application.port);
            retarget(draft.change(service, what), entry, application.port.into());
        }
        if loses_certificate {
            draft.warn(format!(
                "port {} of {} leads to the application itself, whose new certificate no client trusts",
                entry["port"],
                service.reference()
            ));
        }
    }
}

fn open_policy(application: &Application<'_>, port: u16, policy: &Object, draft: &mut Draft<'_>) {
    let lacks = |rule: &Value| {
        // A rule that goes by the name follows the name to the sidecar.
        Workload::admits(rule, Some(application.port.into()), None)
            && !Workload::admits(rule, Some(port.into()), None)
    };
    admit(port, lacks, policy, &format!("admits the port {port} too"), draft);
    draft.warn(format!(
        "{} covers the pods: see that it lets them reach the API server, and each other on port {port}",
        policy.reference()
    ));
}

/// A rule that goes by the name would no longer admit what still leads to the application.
fn keep_open(application: &Application<'_>, policy: &Object, draft: &mut Draft<'_>) {
    let port = application.port;
    let lacks = |rule: &Value| {
        Workload::admits(rule, None, application.port_name)
            && !Workload::admits(rule, Some(port.into()), None)
    };
    admit(port, lacks, policy, &format!("admits the port {port} by its number"), draft);
}

/// Adds `port` to each ingress rule of `policy` that `lacks` it.
fn admit(
    port: u16,
    lacks: impl Fn(&Value) -> bool,
    policy: &Object,
    what: &str,
    draft: &mut Draft<'_>,
) {
    if policy.items("/spec/ingress").iter().any(&lacks) {
        maps(draft.change(policy, what), "/spec/ingress")
            .filter(|rule| lacks(rule))
            .for_each(|rule| push(rule, "ports", json!({"port": port, "protocol": "TCP"})));
    }
}

fn warn_of_other_policies(site: &Site<'_>, old: u16, new: u16, draft: &mut Draft<'_>) {
    for policy in other_policies(site, old, new, draft.objects) {
        draft.warn(format!(
            "{} names port {old}, and stays as it is: if it covers the webhook's pods, add port \
             {new} first",
            policy.reference()
        ));
    }
}

/// The policies of network plugins and meshes that name the `old` port and not the `new`. Each has
/// a shape of its own, so none is edited.
pub(crate) fn other_policies<'o>(
    site: &Site<'_>,
    old: u16,
    new: u16,
    objects: &'o [Arc<Object>],
) -> Vec<&'o Object> {
    let is_one = |policy: &&Object| {
        policy.kind().ends_with("Policy")
            && (policy.group(), policy.kind()) != ("networking.k8s.io", "NetworkPolicy")
            && site.is_near(policy)
            && names_port(policy.at("/spec"), old)
            && !names_port(policy.at("/spec"), new)
    };
    objects.iter().map(Arc::as_ref).filter(is_one).collect()
}

/// A port under `egress` is some other server's.
fn names_port(value: &Value, port: u16) -> bool {
    match value {
        Value::Object(members) => {
            members.iter().any(|(key, it)| !key.starts_with("egress") && names_port(it, port))
        }
        Value::Array(items) => items.iter().any(|item| names_port(item, port)),
        Value::String(text) => text.parse() == Ok(port),
        other => *other == port,
    }
}
