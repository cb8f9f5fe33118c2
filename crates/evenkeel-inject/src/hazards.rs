//! What would make it unsafe for the sidecar to take over the trust.

use evenkeel_core::registration::TargetKind;
use evenkeel_core::spec::root_secret_of;
use evenkeel_core::text::is_dns_subdomain;
use evenkeel_objects::{
    ApiRequest, Inventory, Match, Object, Webhook, account_of, injector_annotation, items,
};
use serde_json::Value;

use crate::draft::{Refusal, refusal};
use crate::mount::is_issued_for;
use crate::options::Options;
use crate::site::{POD, Site};

/// Each kind that runs pods, and where it keeps their spec.
const RUNNERS: [(&str, &str); 5] = [
    ("Deployment", POD),
    ("StatefulSet", POD),
    ("DaemonSet", POD),
    ("Job", POD),
    ("CronJob", "/spec/jobTemplate/spec/template/spec"),
];

/// `secret` holds the application's certificate so far, and `unowned` get no bundle from any sidecar.
pub(crate) fn check(
    options: &Options,
    site: &Site<'_>,
    secret: Option<&str>,
    unowned: &[&Webhook],
) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    for route in site.routes.iter().filter(|route| route.webhooks.is_empty()) {
        let cause =
            "its webhooks are registered at run time, with the application's CA: say --mode follow";
        refusals.push(refusal(route.service, "", cause));
    }
    if !options.rotation_off {
        refusals.extend(rivals(site, secret));
    }
    for application in &site.applications {
        if options.keep_issuer && secret.is_none() {
            refusals
                .push(application.refuse("it mounts no Secret to follow: leave out --keep-issuer"));
        }
        if !secret.is_none_or(is_dns_subdomain) {
            refusals.push(
                application.refuse("its certificate's Secret has no valid name: give it one"),
            );
        }
    }
    let root = root_secret_of(&site.name);
    let taken = site.inventory.all("Secret", site.namespace()).find(|other| other.name() == root);
    refusals.extend(taken.map(|it| refusal(it, "", "the sidecar keeps its root there: rename it")));
    refusals.extend(shared_injector(site, unowned));
    refusals.extend(self_blocking(site, secret.is_some()));
    refusals
}

/// Everything that runs pods, with their spec.
pub(crate) fn runners(inventory: &Inventory) -> Vec<(&Object, &Value)> {
    let of_kind =
        |(kind, pod)| inventory.everywhere(kind).map(move |runner| (runner, runner.at(pod)));
    RUNNERS.into_iter().flat_map(of_kind).collect()
}

/// The workloads that make the certificate or write the bundles. Two writers would fight.
fn rivals(site: &Site<'_>, secret: Option<&str>) -> Vec<Refusal> {
    let inventory = site.inventory;
    if site.webhooks().any(|webhook| injector_annotation(&webhook.object).is_some()) {
        return Vec::new();
    }
    let is_empty =
        |secret: &Object| secret.at("/data").is_null() && secret.at("/stringData").is_null();
    let unfilled = (inventory.all("Secret", site.namespace()))
        .find(|each| Some(each.name()) == secret && is_empty(each))
        .filter(|each| !is_issued_for(site, each.name()));
    let runners = runners(inventory);
    let is_job = |runner: &Object| runner.kind().ends_with("Job");
    // Where a Job shares the account, the right is most likely the Job's.
    let of_jobs = runners.iter().filter(|(runner, _)| is_job(runner));
    let of_jobs = Vec::from_iter(of_jobs.map(|(_, pod)| account_of(pod)));
    let mut refusals = Vec::new();
    for (runner, pod) in runners.into_iter().filter(|(_, pod)| !has_rotation_off(pod)) {
        let serves = site.runs_in(runner);
        let may_write = |target: &&Object| inventory.rbac.may_write(account_of(pod), None, target);
        let written = site.webhooks().map(|webhook| &*webhook.object).find(may_write);
        let written = written.filter(|_| is_job(runner) || !of_jobs.contains(&account_of(pod)));
        let sign = match (written, unfilled.filter(|_| serves)) {
            (Some(target), _) => format!("its RBAC lets it write {}", target.reference()),
            (None, Some(secret)) => format!("it mounts the empty {}", secret.reference()),
            (None, None) => continue,
        };
        let cause = match is_job(runner) {
            true => format!(
                "it seems to write the caBundle, since {sign}, and would replace the sidecar's at \
                 each run: take it out of the manifests, or if it writes none, say --rotation-off"
            ),
            false if serves => format!(
                "it seems to rotate its own certificate, since {sign}, and would fight the \
                 sidecar: turn that off, have it read the certificate from a volume, and say \
                 --rotation-off"
            ),
            // An operator may write CRDs for many reasons.
            false if written.is_some_and(|it| it.kind() == TargetKind::Crd.row().name) => continue,
            false => format!(
                "it may write the caBundle, since {sign}, and would then fight the sidecar: see \
                 that it does not, and say --rotation-off"
            ),
        };
        refusals.push(refusal(runner, "", cause));
    }
    refusals
}

/// The flag that the users of cert-controller have for it.
fn has_rotation_off(pod: &Value) -> bool {
    let mut args = items(&pod["containers"]).iter().flat_map(|container| items(&container["args"]));
    args.any(|arg| arg == "--disable-cert-rotation" || arg == "--disable-cert-rotation=true")
}

/// An injector writes every entry of a configuration, so one that is not ours would be left with none.
fn shared_injector(site: &Site<'_>, unowned: &[&Webhook]) -> Option<Refusal> {
    let is_ours = |other: &Webhook| site.webhooks().any(|ours| std::ptr::eq(ours, other));
    let stranded = unowned.iter().filter(|other| !is_ours(other)).find(|other| {
        injector_annotation(&other.object).is_some()
            && site.webhooks().any(|ours| ours.object.is(&other.object))
    })?;
    let cause = format!(
        "{} needs the injector that the sidecar replaces: move it to a configuration of its own",
        stranded.name
    );
    Some(refusal(&stranded.object, &stranded.pointer, cause))
}

/// A fail-closed webhook on a write that the sidecar needs before it can be Ready.
fn self_blocking(site: &Site<'_>, has_certificate: bool) -> Vec<Refusal> {
    let (none, labels) = (Default::default(), site.inventory.labels_of(site.namespace()));
    let root = ApiRequest {
        operation: "CREATE",
        version: "v1",
        resource: "secrets",
        namespace: site.namespace(),
        namespace_labels: labels.as_ref(),
        objects: vec![&none],
        ..ApiRequest::default()
    };
    let bundle = ApiRequest {
        operation: "UPDATE",
        group: TargetKind::Crd.row().group,
        resource: "customresourcedefinitions",
        namespace: "",
        ..root.clone()
    };
    let converts = site.webhooks().any(|webhook| webhook.kind == TargetKind::Crd);
    let needed = [
        (!has_certificate, root, "its root Secret", "skip its namespace with a namespaceSelector"),
        (converts, bundle, "the CRD's caBundle", "skip its CRDs with a matchCondition"),
    ];
    let mut refusals = Vec::new();
    for (_, call, what, way) in needed.into_iter().filter(|(applies, ..)| *applies) {
        let blocking = site.webhooks().filter(|w| w.fails_closed);
        for webhook in blocking.filter(|webhook| webhook.matches(&call) == Match::Yes) {
            let cause = format!(
                "on a fresh install, {} would keep the sidecar from writing {what}: {way}",
                webhook.name
            );
            refusals.push(refusal(&webhook.object, &webhook.pointer, cause));
        }
    }
    refusals
}
