//! Sends the Service's calls to the sidecar, while the pods that have none still get theirs.
//!
//! A named target port is looked up in each pod. So the name of the application's port moves to
//! the sidecar's, and the Service goes by that name.

use serde_json::{Value, json};

use super::draft::{Draft, maps, push};
use super::options::Options;
use super::site::{Application, SIDECAR, Site};
use crate::fix::Command;
use crate::hosting::Workload;
use crate::object::Object;

/// The name that the Service's port leads to.
pub(super) fn port_name<'a>(site: &Site<'a>) -> &'a str {
    shared_name(site).unwrap_or(SIDECAR)
}

pub(super) fn point_at_sidecar(options: &Options, site: &Site<'_>, draft: &mut Draft<'_>) {
    let (name, ours) = (port_name(site), site.service.service_port(site.reference.port()));
    if *site.target_port != name {
        let service = draft.change(site.service, format!("its target port is now {name}"));
        maps(service, "/spec/ports")
            .filter(|port| Some(&**port) == ours)
            .for_each(|port| port["targetPort"] = name.into());
    }
    for application in &site.applications {
        if shared_name(site).is_none() && site.may_be_live(options) {
            draft.warn(two_steps(site, application));
        }
        keep_other_ports(options, site, application, ours, draft);
        let selects = |policy: &&Object| application.workload.is_isolated_by(policy);
        for policy in site.inventory.all("NetworkPolicy", site.namespace()).filter(selects) {
            open_policy(options, application, policy, draft);
        }
    }
}

/// The name that every old pod has for the application's port.
fn shared_name<'a>(site: &Site<'a>) -> Option<&'a str> {
    let name = site.applications.first()?.port_name;
    name.filter(|_| site.applications.iter().all(|application| application.port_name == name))
}

fn two_steps(site: &Site<'_>, application: &Application<'_>) -> String {
    let workload = application.object().reference();
    let status = Command::kubectl(["rollout", "status", "-n", site.namespace(), &workload]);
    format!(
        "over a live install, this apply fails calls until the first sidecar is Ready, because \
         the Service can reach old and new pods together only by a port's name. To lose none: \
         (1) in the original {workload}, declare {{name: webhook, containerPort: {}}}, and apply \
         that; (2) wait with `{status}`; (3) inject that manifest, and apply the result",
        application.port
    )
}

/// Whatever else leads to the application's port goes on leading there.
fn keep_other_ports(
    options: &Options,
    site: &Site<'_>,
    application: &Application<'_>,
    ours: Option<&Value>,
    draft: &mut Draft<'_>,
) {
    let selects = |service: &&Object| {
        let selector = service.at("/spec/selector");
        selector.as_object().is_some_and(|labels| !labels.is_empty())
            && application.workload.is_selected_by(&json!({"matchLabels": selector}))
    };
    for service in site.inventory.all("Service", site.namespace()).filter(selects) {
        let others = service.items("/spec/ports").iter();
        for port in others.filter(|port| !ours.is_some_and(|ours| std::ptr::eq(ours, *port))) {
            let target = port.get("targetPort").unwrap_or(&port["port"]);
            let by_name = target.is_string() && target.as_str() == application.port_name;
            if by_name {
                let what = format!("its port {} now leads to {}", port["port"], application.port);
                maps(draft.change(service, what), "/spec/ports")
                    .filter(|each| **each == *port)
                    .for_each(|each| each["targetPort"] = application.port.into());
            }
            if (by_name || *target == application.port) && !options.plain_http {
                draft.warn(format!(
                    "port {} of {} leads to the application itself, whose new certificate no \
                     client trusts",
                    port["port"],
                    service.reference()
                ));
            }
        }
    }
}

fn open_policy(
    options: &Options,
    application: &Application<'_>,
    policy: &Object,
    draft: &mut Draft<'_>,
) {
    let lacks = |rule: &Value| {
        // A rule that goes by the name follows the name to the sidecar.
        Workload::admits(rule, Some(application.port), None)
            && !Workload::admits(rule, Some(options.ports.webhook.into()), None)
    };
    if policy.items("/spec/ingress").iter().any(lacks) {
        let value = draft.change(policy, format!("admits the port {} too", options.ports.webhook));
        maps(value, "/spec/ingress").filter(|rule| lacks(rule)).for_each(|rule| {
            push(rule, "ports", json!({"port": options.ports.webhook, "protocol": "TCP"}))
        });
    }
    draft.warn(format!(
        "{} covers the pods: see that it lets them reach the API server, and each other on port {}",
        policy.reference(),
        options.ports.webhook
    ));
}
