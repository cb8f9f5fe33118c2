//! Has a service mesh treat the sidecar's ports as it treats the application's.
//!
//! The API server is outside the mesh, so a webhook's port is exempted from it, by number.

use evenkeel_objects::items;
use serde_json::Value;

use crate::arguments::Words;
use crate::draft::{Draft, set};
use crate::links::Link;
use crate::routing::port_name;
use crate::sidecar::Sidecar;
use crate::site::{Application, Site};

pub(crate) fn exempt(
    site: &Site<'_>,
    application: &Application<'_>,
    sidecar: &Sidecar,
    draft: &mut Draft<'_>,
) {
    // The application's preStop hook comes to the health port from outside the mesh too.
    let new = [sidecar.ports.webhook, sidecar.ports.health];
    let old = application.port;
    for list in port_lists(application).into_iter().filter(|list| list.has(old)) {
        let what = format!("its {} lists the sidecar's ports too", list.name);
        let value = draft.change(application.object(), what);
        if let Some(text) = value.pointer_mut(&list.pointer) {
            *text = format!("{},{},{}", text.as_str().unwrap_or_default(), new[0], new[1]).into();
        }
    }
    for policy in site.links.objects(site.namespace(), Link::Port(old)) {
        let selects = |at: &str| application.workload.is_selected_by(policy.at(at));
        let of_port = policy.at(&format!("/spec/portLevelMtls/{old}"));
        if policy.kind() == "PeerAuthentication" && !of_port.is_null() && selects("/spec/selector")
        {
            let value = draft.change(policy, "covers the sidecar's ports too");
            for port in new {
                set(value, "/spec/portLevelMtls", &port.to_string(), of_port.clone());
            }
        }
        // It takes one port, and the name is that of the right one in old pods and new.
        if policy.kind() == "Server"
            && *policy.at("/spec/port") == old
            && selects("/spec/podSelector")
        {
            let name = port_name(site, sidecar);
            set(draft.change(policy, format!("its port is now {name}")), "/spec", "port", name);
        }
    }
}

/// Ports with commas between, which a mesh reads.
struct PortList<'a> {
    name: &'a str,
    text: &'a str,
    /// Where the text is in the workload.
    pointer: String,
}

impl PortList<'_> {
    fn has(&self, port: u16) -> bool {
        let words = Words::of(self.name);
        (words.has_pair("inbound", &["ports"]) || words.has_pair("opaque", &["ports"]))
            && lists_port(self.text, port)
    }
}

/// Whether `port` is among the ports and ranges in `text`.
pub(crate) fn lists_port(text: &str, port: u16) -> bool {
    text.split(',').any(|item| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        matches!((first.trim().parse(), last.trim().parse()), (Ok(first), Ok(last)) if (first..=last).contains(&port))
    })
}

/// The pod's annotations, and the settings of a proxy that is in the template already.
fn port_lists<'a>(application: &Application<'a>) -> Vec<PortList<'a>> {
    let workload = application.object();
    let pod = application.workload.pod_pointer();
    let annotations = application.workload.annotations_pointer();
    let mut lists = Vec::new();
    let mut add = |name: &'a Value, text: &'a Value, pointer| {
        if let (Some(name), Some(text)) = (name.as_str(), text.as_str()) {
            lists.push(PortList { name, text, pointer });
        }
    };
    for kind in ["initContainers", "containers"] {
        for (index, container) in workload.items(&format!("{pod}/{kind}")).iter().enumerate() {
            let place = format!("{pod}/{kind}/{index}");
            for (at, variable) in items(&container["env"]).iter().enumerate() {
                add(&variable["name"], &variable["value"], format!("{place}/env/{at}/value"));
            }
            for (at, pair) in items(&container["args"]).windows(2).enumerate() {
                add(&pair[0], &pair[1], format!("{place}/args/{}", at + 1));
            }
        }
    }
    for (name, text) in workload.at(&annotations).as_object().into_iter().flatten() {
        let pointer = format!("{annotations}/{}", name.replace('~', "~0").replace('/', "~1"));
        lists.extend(text.as_str().map(|text| PortList { name, text, pointer }));
    }
    lists
}
