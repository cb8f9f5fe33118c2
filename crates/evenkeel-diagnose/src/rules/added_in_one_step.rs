use evenkeel_core::registration::TargetKind;
use evenkeel_objects::{Webhook, Workload};

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::AddedInOneStep,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "The release changes the pods' program, and calls a path or stores a version that they \
        are not called for now. A warning for a version that is only served, and for a new webhook \
        that has yet to get its `caBundle`.",
    effect: "Until the rollout has ended, those calls go to pods that may not know them.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::Transition(check),
};

fn check(change: &Transition<'_>) -> Option<Note> {
    change.new.object.file.as_ref()?;
    let changing = change.running.iter().find(|old| gets_another_program(change, old));
    let fault = match (changing, change.new.kind) {
        (Some(workload), TargetKind::Crd) => of_a_version(change, workload),
        (Some(workload), _) => of_a_path(change, workload),
        (None, _) if !change.running.is_empty() && is_a_new_path(change) => {
            let question = "whether the pods, which stay as they are, serve its new path";
            return Some(
                of_a_bundle(change).map_or_else(|| change.undecided(question), Note::from),
            );
        }
        (None, _) => None,
    };
    fault.or_else(|| of_a_bundle(change)).map(Note::from)
}

fn gets_another_program(change: &Transition<'_>, old: &Workload<'_>) -> bool {
    change.successor_of(old).is_some_and(|new| {
        new.own_containers().any(|new| !old.own_containers().any(|old| old.runs_the_same_as(new)))
    })
}

fn is_a_new_path(change: &Transition<'_>) -> bool {
    let Some(new) = change.new.service() else { return false };
    let mut on_its_server =
        change.upgrade.live.webhooks.iter().filter(|it| it.server() == change.old.server());
    !on_its_server.any(|other: &Webhook| other.service().is_some_and(|it| it.path() == new.path()))
}

fn of_a_path(change: &Transition<'_>, workload: &Workload<'_>) -> Option<Fault> {
    if !is_a_new_path(change) {
        return None;
    }
    let message = format!(
        "it is called at once, on a path that the running pods of {} are not called on now. Unless they \
         serve that already, {} until the rollout has ended",
        workload.object.reference(),
        change.fate()
    );
    let advice = if change.is_added {
        "first apply the release with no rules for this webhook, and wait for the rollout. With the \
         library, Install::phase_in does that in one apply"
    } else {
        "first roll out pods that serve both paths, and then change the path"
    };
    Some(change.fault("/clientConfig/service", message, Fix::advice(advice)))
}

fn of_a_version(change: &Transition<'_>, workload: &Workload<'_>) -> Option<Fault> {
    let next = &change.new.object;
    let live = change.upgrade.live.named("CustomResourceDefinition", next.name()).next()?;
    let added = next
        .versions()
        .filter(|it| live.version(it.name).is_none() && (it.is_served || it.is_storage));
    let Some(version) = added.max_by_key(|version| version.is_storage) else {
        return of_a_path(change, workload);
    };
    let (severity, requests, advice) = if version.is_storage {
        (
            Error,
            "every request",
            format!(
                "first apply the release with {} as the storage version, and wait for the rollout",
                live.storage_version()?
            ),
        )
    } else {
        (
            Warning,
            "requests in that version, such as kubectl's,",
            "first roll out the new pods, and then the CRD".into(),
        )
    };
    let message = format!(
        "it adds {}, to which the running pods of {} have not had to convert. Unless they can already, \
         {requests} can fail until the rollout has ended",
        version.name,
        workload.object.reference()
    );
    Some(Fault::at(next, "/spec/versions", message, Fix::advice(advice)).rated(severity))
}

fn of_a_bundle(change: &Transition<'_>) -> Option<Fault> {
    let new = change.new;
    let waits =
        change.is_added && new.service().is_some() && new.bundle().is_none() && !new.is_of_olm();
    let message =
        format!("it is new and has no caBundle, so {} until something writes one", change.fate());
    let fix = Fix::advice("first apply it with no rules, so that it gets its bundle");
    (waits && new.kind != TargetKind::Crd)
        .then(|| change.fault("/clientConfig", message, fix).rated(Warning))
}
