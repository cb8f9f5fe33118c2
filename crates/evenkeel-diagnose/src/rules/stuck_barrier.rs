use evenkeel_core::olm::{GUARD_LABEL, barrier};
use evenkeel_core::text::listed;
use evenkeel_objects::{Inventory, Object, Service, olm};

use super::shared::inject::INTO_A_BUNDLE;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::StuckBarrier,
    topic: Topic::WhatIsSent,
    severity: Error,
    found_when: "In files: a CRD in an OLM bundle has a [barrier](olm.md#the-barrier) that no replica \
        will lift, as after the CSV was generated again.",
    effect: "No object of that kind can be created.",
    reads: &[],
    check: Check::Whole(check),
};

fn check(whole: &Whole<'_>) -> Vec<Note> {
    let mut notes = Vec::new();
    if !whole.applied.iter().any(|object| olm::is_a_csv(object)) {
        return notes;
    }
    for crd in &whole.inventory.crds {
        if let Some(cause) = why_it_stays(crd, whole.inventory) {
            let message = format!("its barrier will never be lifted, since {cause}");
            let fix = Fix::advice(format!("run again: {INTO_A_BUNDLE}"));
            notes.push(Fault::at(crd, "/metadata", message, fix).into());
        }
    }
    notes
}

fn why_it_stays(crd: &Object, inventory: &Inventory) -> Option<String> {
    if !barrier::stands(&crd.value) {
        return barrier::refuses(&crd.value)
            .then(|| format!("it lacks the annotation {}", barrier::AWAITS));
    }
    let name = crd.at("/metadata/labels")[GUARD_LABEL].as_str().unwrap_or_default();
    let has_a_replica = |object: &&Object| {
        let service = Service::read(object).into_iter();
        let mut workloads =
            service.flat_map(|it| inventory.workloads_behind(&it, object.namespace()));
        workloads.any(|it| it.runs_the_library() || it.sidecars().next().is_some())
    };
    let Some(service) = inventory.named("Service", name).find(has_a_replica) else {
        return Some(format!("its label {GUARD_LABEL} names no Service with evenkeel behind it"));
    };
    let registered = Vec::from_iter(inventory.webhooks.iter().map(|it| it.entry.clone()));
    let awaited = barrier::still_awaited(&crd.value, &registered, service.namespace());
    (!awaited.is_empty()).then(|| format!("it awaits {}, which the CSV lacks", listed(awaited, 3)))
}
