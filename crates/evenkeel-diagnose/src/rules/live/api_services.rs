//! Aggregated APIs that do not answer. Some admission servers are one, and leave it behind.

use evenkeel_core::text::one_line;
use evenkeel_objects::{Inventory, Object, text};

use super::stuck;
use crate::finding::Severity::Error;
use crate::finding::{Code, Finding, waives};
use crate::fix::Fix;

pub(super) fn check(inventory: &Inventory) -> impl Iterator<Item = Finding> {
    let is_down = |api: &&Object| api.condition("Available")["status"] == "False";
    inventory.all("APIService", "").filter(is_down).map(|api| finding(api, inventory))
}

fn finding(api: &Object, inventory: &Inventory) -> Finding {
    let (condition, code) = (api.condition("Available"), Code::UnavailableApiService);
    let service =
        format!("{}/{}", api.text("/spec/service/namespace"), api.text("/spec/service/name"));
    let served = format!("{}/{}", api.text("/spec/group"), api.text("/spec/version"));
    let fix = match condition["reason"] == "ServiceNotFound" {
        true => Fix::advice(format!(
            "install what runs service {service} again. If it is gone for good, this command deletes \
             the APIService, which holds no objects"
        ))
        .deleting(api),
        false => Fix::advice(format!("bring back the pods behind service {service}")),
    };
    let message = format!("it is not available: {}", one_line(text(&condition["message"]), 500));
    let stake = format!("requests for {served} fail, and no namespace can finish deleting");
    Finding {
        stuck: stuck::namespaces(inventory, |message| message.contains(&served)),
        stakes: [stake].into(),
        is_waived: waives(api, code),
        cause: Some(format!("APIServices of {service}")),
        ..Finding::at(api, "", Error, code, message, fix)
    }
}
