//! What would make it unsafe for the sidecar to take over the trust.

use std::collections::HashMap;
use std::sync::Arc;

use evenkeel_core::registration::TargetKind;
use evenkeel_core::spec::root_secret_of;
use evenkeel_core::text::is_dns_subdomain;
use evenkeel_objects::{ApiRequest, Match, Object, Webhook, Workload, injector_annotation};

use crate::draft::{Refusal, refusal};
use crate::links::Link;
use crate::mount::is_issued_for;
use crate::options::Options;
use crate::site::Site;

/// The webhooks that get no bundle from any sidecar, by the object that they are in.
pub(crate) type Unowned<'a> = HashMap<*const Object, Vec<&'a Webhook>>;

/// `secret` holds the application's certificate so far.
pub(crate) fn check(
    options: &Options,
    site: &Site<'_>,
    secret: Option<&str>,
    unowned: &Unowned<'_>,
) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    for route in site.routes.iter().filter(|route| route.webhooks.is_empty()) {
        let cause =
            "its webhooks are registered at run time, with the application's CA: say --mode follow";
        refusals.push(refusal(route.service.object, "", cause));
    }
    if !options.rotation_off {
        refusals.extend(rivals(site, secret));
    }
    for application in &site.applications {
        if options.keep_issuer && secret.is_none() {
            let cause = "it mounts no Secret to follow: leave out --keep-issuer";
            refusals.push(application.refuse(cause));
        }
        if !secret.is_none_or(is_dns_subdomain) {
            let cause = "its certificate's Secret has no valid name: give it one";
            refusals.push(application.refuse(cause));
        }
    }
    let taken = site.find("Secret", &root_secret_of(&site.name));
    refusals.extend(taken.map(|it| refusal(it, "", "the sidecar keeps its root there: rename it")));
    refusals.extend(shared_injector(site, unowned));
    refusals.extend(self_blocking(site, secret.is_some()));
    refusals
}

/// Whether the RBAC in the input shows that something else writes the site's bundles.
pub(crate) fn has_a_rival(site: &Site<'_>) -> bool {
    rivals(site, None).next().is_some()
}

/// The workloads that make the certificate or write the bundles. Two writers would fight.
fn rivals(site: &Site<'_>, secret: Option<&str>) -> impl Iterator<Item = Refusal> {
    let is_empty =
        |secret: &Object| secret.at("/data").is_null() && secret.at("/stringData").is_null();
    let secret = secret.and_then(|name| site.find("Secret", name));
    let unfilled = secret.filter(|it| is_empty(it) && !is_issued_for(site, it.name()));
    let writes = site.webhooks().flat_map(|it| {
        [None, Some(it.object.name())].map(|name| Link::Writes(it.kind.row().resource, name))
    });
    let own = site.applications.iter().map(|application| &application.workload);
    let mut suspects = site.links.runners("", &Vec::from_iter(writes));
    suspects.extend(own);
    if site.webhooks().any(|webhook| injector_annotation(&webhook.object).is_some()) {
        suspects.clear();
    }
    let suspects = suspects.into_iter().filter(|runner| !has_rotation_off(runner));
    suspects.filter_map(move |runner| as_a_rival(site, runner, unfilled))
}

/// `empty` is the application's Secret, if the input leaves it empty.
fn as_a_rival(site: &Site<'_>, runner: &Workload<'_>, empty: Option<&Object>) -> Option<Refusal> {
    let account = runner.spec.account();
    let serves = site.runs_in(runner.object);
    // Where a Job shares the account, the right is most likely the Job's.
    let has_the_right = runner.is_a_job() || !site.links.of_jobs.contains(account);
    let may_write =
        |it: &&Webhook| has_the_right && site.inventory.rbac.may_write(account, None, &it.object);
    let written = site.webhooks().find(may_write);
    let sign = match written {
        Some(webhook) => format!("its RBAC lets it write {}", webhook.object.reference()),
        None => format!("it mounts the empty {}", empty.filter(|_| serves)?.reference()),
    };
    let cause = if runner.is_a_job() {
        format!(
            "it seems to write the caBundle, since {sign}, and would replace the sidecar's at each \
             run: take it out of the manifests, or if it writes none, say --rotation-off"
        )
    } else if serves {
        format!(
            "it seems to rotate its own certificate, since {sign}, and would fight the sidecar: \
             turn that off, have it read the certificate from a volume, and say --rotation-off"
        )
    } else if written?.kind == TargetKind::Crd {
        // An operator may write CRDs for many reasons.
        return None;
    } else {
        format!(
            "it may write the caBundle, since {sign}, and would then fight the sidecar: see that it \
             does not, and say --rotation-off"
        )
    };
    Some(refusal(runner.object, "", cause))
}

/// The flag that the users of cert-controller have for it.
fn has_rotation_off(runner: &Workload<'_>) -> bool {
    let mut args = runner.spec.containers.iter().flat_map(|container| container.command_line());
    args.any(|arg| arg == "--disable-cert-rotation" || arg == "--disable-cert-rotation=true")
}

/// An injector writes every entry of a configuration, so one that is not ours would be left with none.
fn shared_injector(site: &Site<'_>, unowned: &Unowned<'_>) -> Option<Refusal> {
    let is_ours = |other: &Webhook| site.webhooks().any(|ours| std::ptr::eq(ours, other));
    let injected = site.webhooks().filter(|ours| injector_annotation(&ours.object).is_some());
    let beside = injected.filter_map(|ours| unowned.get(&Arc::as_ptr(&ours.object)));
    let stranded = beside.flatten().find(|other| !is_ours(other))?;
    let cause = format!(
        "{} needs the injector that the sidecar replaces: move it to a configuration of its own",
        stranded.name
    );
    Some(refusal(&stranded.object, &stranded.pointer, cause))
}

/// A fail-closed webhook on a write that the sidecar needs before it can be Ready.
fn self_blocking(site: &Site<'_>, has_certificate: bool) -> Vec<Refusal> {
    let none = Default::default();
    let labels = site.inventory.labels_of(site.namespace());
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
