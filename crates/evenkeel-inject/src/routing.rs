//! Sends the Service's calls to the sidecar, while the pods that have none still get theirs.
//!
//! A named target port is looked up in each pod. So the name of the application's port moves to
//! the sidecar's, and the Service goes by that name.

use evenkeel_core::registration::waivers;
use evenkeel_diagnose::{Code, Command};
use evenkeel_objects::{Inventory, NetworkPolicy, Object, PortRef, ServicePort, items};
use serde_json::{Value, json};

use crate::draft::{Draft, push, set};
use crate::links::{Link, ports_in};
use crate::mode::Mode;
use crate::sidecar::Sidecar;
use crate::site::{Application, Site};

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
    for route in site.routes.iter().filter(|route| route.entry.target() != PortRef::Name(&name)) {
        let service = draft.change(route.service.object, format!("its target port is now {name}"));
        retarget(service, route.entry, name.as_str().into());
    }
    for application in &site.applications {
        if shared_name(site).is_none() && may_be_live {
            let mode = if sidecar.config.follows_application() { Mode::Follow } else { Mode::Own };
            let workload = application.object().reference();
            draft.warn(format!("{workload}: {}", two_steps(site, application, mode)));
        }
        keep_other_ports(site, application, !sidecar.mounts.is_empty(), draft);
        for policy in &site.inventory.policies_on(&application.workload, site.namespace()) {
            open_policy(application, sidecar.ports.webhook, policy, draft);
            if !site.other_ways_to(application).is_empty() {
                keep_open(application, policy, draft);
            }
        }
        warn_of_other_policies(site, application.port, sidecar.ports.webhook, draft);
    }
}

/// No mode can make up for a Service that sends calls to pods before they are Ready.
pub(crate) fn warn_of_unready_pods(inventory: &Inventory, draft: &mut Draft<'_>) {
    let waives =
        |it: &Object| waivers(&it.value).any(|word| word.parse() == Ok(Code::PublishesUnready));
    for webhook in inventory.webhooks.iter().filter(|webhook| !waives(&webhook.object)) {
        let service = inventory.service_of(webhook);
        if let Some(service) = service.filter(|it| it.publishes_unready && !waives(it.object)) {
            draft.warn(format!(
                "{}: it publishes pods that are not ready, so in a rollout calls go to pods that do \
                 not listen yet: turn publishNotReadyAddresses off",
                service.object.reference()
            ));
        }
    }
}

fn retarget(service: &mut Value, entry: ServicePort<'_>, target: Value) {
    set(service, &format!("/spec/ports/{}", entry.index), "targetPort", target);
}

/// The name that every old pod has for the application's port.
pub(crate) fn shared_name<'a>(site: &Site<'a>) -> Option<&'a str> {
    let name = site.applications.first()?.port_name;
    name.filter(|_| site.applications.iter().all(|application| application.port_name == name))
}

/// How to get a sidecar in `mode` in front of a port that has no [`shared_name`].
pub(crate) fn two_steps(site: &Site<'_>, application: &Application<'_>, mode: Mode) -> String {
    if site.is_of_olm() {
        return format!(
            "a Service reaches old and new pods together only by a port's name, so in an upgrade \
             from pods that lack it, calls would fail until the first sidecar is Ready: release the \
             output of mode pod first, which names the port, and inject the next with --mode {mode}"
        );
    }
    let workload = application.object().reference();
    let status = Command::kubectl(["rollout", "status", "-n", site.namespace(), &workload]);
    // kubectl can wait only for a built-in kind.
    let wait = if application.workload.kind.is_built_in() {
        format!("with `{status}`")
    } else {
        "until that has rolled out".into()
    };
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
         (2) wait {wait}; (3) inject the original with --mode {mode}"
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
        if entry.target().is_name() {
            let what = format!("its port {} now leads to {}", entry.port, application.port);
            retarget(draft.change(service, what), entry, application.port.into());
        }
        if loses_certificate {
            draft.warn(format!(
                "port {} of {} leads to the application itself, whose new certificate no client trusts",
                entry.port,
                service.reference()
            ));
        }
    }
}

fn open_policy(
    application: &Application<'_>,
    port: u16,
    policy: &NetworkPolicy<'_>,
    draft: &mut Draft<'_>,
) {
    // A rule that goes by the name follows the name to the sidecar.
    let old = PortRef::Number(application.port);
    admit(port, old, None, policy, &format!("admits the port {port} too"), draft);
    draft.warn(format!(
        "{} covers the pods: see that it lets them reach the API server, and each other on port {port}",
        policy.object.reference()
    ));
}

/// A rule that goes by the name would no longer admit what still leads to the application.
fn keep_open(application: &Application<'_>, policy: &NetworkPolicy<'_>, draft: &mut Draft<'_>) {
    if let Application { port, port_name: Some(name), .. } = *application {
        let what = format!("admits the port {port} by its number");
        admit(port, PortRef::Name(name), None, policy, &what, draft);
    }
}

/// For policies that were added since the `sidecar` took the place of the application `behind` it.
pub(crate) fn open_added_policies(
    site: &Site<'_>,
    sidecar: &Application<'_>,
    behind: u16,
    draft: &mut Draft<'_>,
) {
    let what = format!("admits the port {} too", sidecar.port);
    for policy in &site.inventory.policies_on(&sidecar.workload, site.namespace()) {
        admit(sidecar.port, PortRef::Number(behind), sidecar.port_name, policy, &what, draft);
    }
}

/// Adds `port` to each ingress rule of `policy` that admits `old`, and has neither that port nor its `name`.
fn admit(
    port: u16,
    old: PortRef<'_>,
    name: Option<&str>,
    policy: &NetworkPolicy<'_>,
    what: &str,
    draft: &mut Draft<'_>,
) {
    let new = json!({"port": port, "protocol": "TCP"});
    for (at, rule) in policy.ingress.iter().enumerate() {
        if rule.covers(old)
            && !rule.covers(PortRef::Number(port))
            && !name.is_some_and(|name| rule.covers(PortRef::Name(name)))
            && let Some(rule) =
                draft.change(policy.object, what).pointer_mut(&format!("/spec/ingress/{at}"))
            && !items(&rule["ports"]).contains(&new)
        {
            push(rule, "ports", new.clone());
        }
    }
}

fn warn_of_other_policies(site: &Site<'_>, old: u16, new: u16, draft: &mut Draft<'_>) {
    for policy in other_policies(site, old, new) {
        draft.warn(format!(
            "{} names port {old}, and stays as it is: if it covers the webhook's pods, add port \
             {new} first",
            policy.reference()
        ));
    }
}

/// The policies of network plugins and meshes that name the `old` port and not the `new`. Each has
/// a shape of its own, so none is edited.
pub(crate) fn other_policies<'a>(site: &Site<'a>, old: u16, new: u16) -> Vec<&'a Object> {
    let mut policies = site.links.objects(site.namespace(), Link::Port(old));
    policies.retain(|it| it.kind().ends_with("Policy") && !ports_in(it.at("/spec")).contains(&new));
    policies
}
