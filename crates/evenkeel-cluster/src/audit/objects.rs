//! Puts stored objects before the validating webhooks again.

use std::collections::BTreeSet;

use anyhow::Result;
use evenkeel_admission::audit::{Gap, Refused, Report};
use evenkeel_core::registration::TargetKind;
use evenkeel_diagnose::Request;
use evenkeel_objects::{Inventory, Object, Resource};
use kube::api::{DynamicObject, PartialObjectMeta};

use super::census::{Selection, Tick};
use super::tester::{Miss, Tester};
use crate::api::get_object;
use crate::snapshot::path_of;

/// Many validators pass an update that changes nothing, and some see only creations.
const OPERATIONS: [&str; 2] = ["UPDATE", "CREATE"];

/// These are many, and are written afresh all the time.
const FLEETING: [&str; 4] = ["endpoints", "endpointslices", "events", "leases"];

pub(super) async fn audit(selection: &Selection<'_>, tester: &mut Tester<'_>, report: &mut Report) {
    let inventory = tester.inventory;
    if !inventory.catalog.is_complete("") {
        Gap::note(
            &mut report.not_seen,
            "discovery failed, so only the commonest kinds were checked",
            None,
        );
    }
    for resource in validated(inventory).filter(|it| it.namespaced || selection.namespace.is_none())
    {
        let name = [&resource.name, &resource.group].map(String::as_str).join(".");
        let name = name.trim_end_matches('.').to_owned();
        if let Some(why) = why_left_out(resource, inventory) {
            Gap::note(&mut report.not_tested, why, Some(name));
        } else if let Err(error) = audit_resource(selection, resource, tester, report).await {
            Gap::note(&mut report.not_seen, format!("{error:#}"), None);
        }
    }
}

/// The resources in the validators' rules, each in one version. Pods have an audit of their own.
fn validated(inventory: &Inventory) -> impl Iterator<Item = &Resource> {
    let validators = inventory.webhooks.iter().filter(|it| it.kind == TargetKind::Validating);
    let rules = Vec::from_iter(validators.flat_map(|it| &it.entry.rules));
    let mut seen = BTreeSet::from([("", "pods")]);
    let catalog = &inventory.catalog;
    catalog.resources.iter().filter(move |resource| {
        let Resource { group, name, .. } = resource;
        let is_covered = rules.iter().any(|rule| {
            resource.is_within(rule) && OPERATIONS.iter().any(|it| rule.lists(it, group, name))
        });
        let is_exempt = group == "admissionregistration.k8s.io";
        resource.is_served
            && catalog.is_stored(resource)
            && is_covered
            && !is_exempt
            && seen.insert((group, name))
    })
}

fn why_left_out(resource: &Resource, inventory: &Inventory) -> Option<&'static str> {
    if resource.group.is_empty() && resource.name == "secrets" {
        Some("audit reads no Secret")
    } else if FLEETING.contains(&resource.name.as_str()) {
        Some("these are written afresh all the time")
    } else if !inventory.catalog.honours_dry_runs(resource) {
        Some("an aggregated API need not honour a dry run")
    } else {
        None
    }
}

async fn audit_resource(
    selection: &Selection<'_>,
    resource: &Resource,
    tester: &mut Tester<'_>,
    report: &mut Report,
) -> Result<()> {
    let mut names = Vec::new();
    let keep = |object: Object| {
        // What a workload has made stands or falls with the workload.
        let is_own = !object.belongs_to_a_workload()
            || !object
                .row()
                .is_some_and(|kind| kind.pods.is_some() || kind.name == "ControllerRevision");
        let is_staying = object.at("/metadata/deletionTimestamp").is_null();
        if is_own && is_staying && !requests_for(resource, &object, tester).is_empty() {
            names.push([object.namespace(), object.name()].map(String::from));
        }
    };
    selection.read::<PartialObjectMeta<DynamicObject>>(resource, keep).await?;
    for (done, [namespace, name]) in names.iter().enumerate() {
        (selection.tick)(Tick { what: &resource.name, done, total: Some(names.len()) });
        if let Some(object) =
            get_object(selection.client, &path_of(resource, namespace, Some(name))).await?
        {
            audit_object(resource, &object, tester, report).await;
        }
    }
    Ok(())
}

/// Those of the dry runs of `object` that a validator may see.
fn requests_for(resource: &Resource, object: &Object, tester: &Tester<'_>) -> Vec<Request> {
    let requests =
        OPERATIONS.into_iter().map(|operation| Request::again(resource, operation, object));
    let is_validated = |it: &Request| {
        tester.reached_by(it).iter().any(|(_, it)| it.kind == TargetKind::Validating)
    };
    requests.filter(is_validated).collect()
}

async fn audit_object(
    resource: &Resource,
    object: &Object,
    tester: &mut Tester<'_>,
    report: &mut Report,
) {
    let namespace = Some(object.namespace().to_owned()).filter(|it| !it.is_empty());
    let place = namespace.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
    let name = Some(format!("{}{place}", object.reference()));
    let mut was_checked = false;
    for mut request in requests_for(resource, object, tester) {
        let is_new = request.operation == "CREATE";
        if is_new {
            request.object.value = evenkeel_admission::to_create_again(object);
        }
        match tester.test(&request).await {
            Ok(_) | Err(Miss::Exists) => was_checked = true,
            Err(Miss::Denied(message)) => {
                let write = if is_new { "create" } else { "update" };
                report.refused.push(Refused {
                    namespace,
                    object: object.reference(),
                    write,
                    message,
                });
                was_checked = true;
                break;
            }
            Err(Miss::Refused(_) | Miss::DeniedEarlier(_)) => {
                let operation = request.operation;
                let why = format!(
                    "{operation} of these ends before the validators. evenkeel explain shows where"
                );
                Gap::note(&mut report.not_tested, why, name.clone());
            }
            Err(Miss::Unseen(why)) => {
                Gap::note(&mut report.not_seen, why, name);
                break;
            }
        }
    }
    report.objects_checked += usize::from(was_checked);
}
