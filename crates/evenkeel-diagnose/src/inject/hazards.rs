//! What would make an injection unsafe.

use evenkeel_core::registration::TargetKind;
use evenkeel_core::spec::root_secret_of;
use evenkeel_core::text::is_dns_subdomain;
use serde_json::Value;

use super::draft::{Refusal, refusal};
use super::mount::is_issued_for;
use super::options::Options;
use super::pod::{HEALTH_PORT_NAME, VOLUMES};
use super::site::{Application, POD, SIDECAR, Site};
use crate::hosting::account_of;
use crate::injector::injector_annotation;
use crate::matching::{ApiRequest, Match};
use crate::object::{Object, items};

/// Each kind that runs pods, and where it keeps their spec.
const RUNNERS: [(&str, &str); 5] = [
    ("Deployment", POD),
    ("StatefulSet", POD),
    ("DaemonSet", POD),
    ("Job", POD),
    ("CronJob", "/spec/jobTemplate/spec/template/spec"),
];

/// `secret` holds the application's certificate so far.
pub(super) fn check(options: &Options, site: &Site<'_>, secret: Option<&str>) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    if !options.rotation_off {
        refusals.extend(rivals(site, secret));
    }
    for application in &site.applications {
        refusals.extend(clash(options, site, application));
        refusals.extend(own_hook(application));
        let refuse = |cause| refusal(application.object(), &application.pointer(), cause);
        if options.keep_issuer && secret.is_none() {
            refusals.push(refuse("it mounts no Secret to follow: leave out --keep-issuer"));
        }
        if !secret.is_none_or(is_dns_subdomain) {
            refusals.push(refuse("its certificate's Secret has no valid name: give it one"));
        }
    }
    let root = root_secret_of(&site.reference.name);
    let taken = site.inventory.all("Secret", site.namespace()).find(|other| other.name() == root);
    refusals.extend(taken.map(|it| refusal(it, "", "the sidecar keeps its root there: rename it")));
    refusals.extend(aggregated_api(site));
    refusals.extend(shared_injector(site));
    refusals.extend(self_blocking(site, secret.is_some()));
    refusals
}

/// The workloads that make the certificate or write the bundles. Two writers would fight.
fn rivals(site: &Site<'_>, secret: Option<&str>) -> Vec<Refusal> {
    let inventory = site.inventory;
    if site.webhooks.iter().any(|webhook| injector_annotation(&webhook.object).is_some()) {
        return Vec::new();
    }
    let is_empty =
        |secret: &Object| secret.at("/data").is_null() && secret.at("/stringData").is_null();
    let unfilled = (inventory.all("Secret", site.namespace()))
        .find(|each| Some(each.name()) == secret && is_empty(each))
        .filter(|each| !is_issued_for(site, each.name()));
    let runners = Vec::from_iter(RUNNERS.into_iter().flat_map(|(kind, pod)| {
        inventory.everywhere(kind).map(move |runner| (runner, runner.at(pod)))
    }));
    let is_job = |runner: &Object| runner.kind().ends_with("Job");
    // Where a Job shares the account, the right is most likely the Job's.
    let of_jobs = runners.iter().filter(|(runner, _)| is_job(runner));
    let of_jobs = Vec::from_iter(of_jobs.map(|(_, pod)| account_of(pod)));
    let mut refusals = Vec::new();
    for (runner, pod) in runners.into_iter().filter(|(_, pod)| !has_rotation_off(pod)) {
        let serves = site.applications.iter().any(|each| std::ptr::eq(each.object(), runner));
        let may_write = |target: &&Object| inventory.may_write(account_of(pod), target);
        let written = site.webhooks.iter().map(|webhook| &*webhook.object).find(may_write);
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

fn clash(options: &Options, site: &Site<'_>, application: &Application<'_>) -> Vec<Refusal> {
    let (workload, mut causes) = (&application.workload, Vec::new());
    let probed = workload.containers().flat_map(|container| {
        let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|key| &container[key]);
        probes.into_iter().flat_map(|p| ["httpGet", "tcpSocket", "grpc"].map(|by| &p[by]["port"]))
    });
    let served = site.service.items("/spec/ports").iter();
    let served = served.map(|port| port.get("targetPort").unwrap_or(&port["port"]));
    let declared = workload.ports().map(|port| &port["containerPort"]);
    let used = Vec::from_iter(declared.chain(probed).chain(served));
    for (port, flag) in [(options.ports.webhook, "--port"), (options.ports.health, "--health-port")]
    {
        if used.contains(&&port.into()) {
            causes.push(format!("it uses the port {port}: give the sidecar another with {flag}"));
        }
    }
    let pod = workload.pod();
    let containers = items(&pod["containers"]).iter().chain(items(&pod["initContainers"]));
    let named = containers.chain(items(&pod["volumes"])).chain(workload.ports());
    let ours = [&[SIDECAR, HEALTH_PORT_NAME], &VOLUMES[..]].concat();
    for name in named.filter_map(|each| each["name"].as_str()).filter(|name| ours.contains(name)) {
        causes.push(format!("the sidecar needs the name {name}: rename what has it"));
    }
    causes.into_iter().map(|cause| refusal(workload.object, POD, cause)).collect()
}

/// A container has one `preStop` hook. One that only sleeps stood in for a drain, and can go.
fn own_hook(application: &Application<'_>) -> Option<Refusal> {
    let hook = application.container()["lifecycle"].get("preStop")?;
    let words = items(&hook["exec"]["command"]).iter().filter_map(Value::as_str);
    let words = Vec::from_iter(words.flat_map(str::split_whitespace));
    let is = |word: &str, program| {
        word.trim_start_matches("/usr").trim_start_matches("/bin/") == program
    };
    let sleeps = match &words[..] {
        [shell, "-c", rest @ ..] if is(shell, "sh") || is(shell, "bash") => rest,
        all => all,
    };
    let is_a_time = |word: &str| word.trim_end_matches(['s', 'm']).parse::<f64>().is_ok();
    let sleeps = matches!(sleeps, [program, time] if is(program, "sleep") && is_a_time(time));
    (!sleeps && hook["sleep"].is_null()).then(|| {
        refusal(
            application.object(),
            &format!("{}/lifecycle", application.pointer()),
            "it has a preStop hook of its own, and the sidecar needs that hook to keep it up \
             during the drain: remove the hook, and do its work on SIGTERM",
        )
    })
}

fn aggregated_api(site: &Site<'_>) -> Option<Refusal> {
    let is_ours = |api: &&Object| {
        api.text("/spec/service/name") == site.reference.name
            && api.text("/spec/service/namespace") == site.namespace()
            && api.at("/spec/service/port").as_u64().unwrap_or(443)
                == u64::from(site.reference.port())
    };
    let cause = "it shares the webhooks' port, and needs the client certificate that the sidecar \
                 does not pass on: serve it on another port";
    site.inventory.everywhere("APIService").find(is_ours).map(|api| refusal(api, "", cause))
}

/// An injector writes every entry of a configuration, so a URL in it would be left with none.
fn shared_injector(site: &Site<'_>) -> Option<Refusal> {
    let mut others = site.inventory.webhooks.iter().filter(|other| other.service().is_none());
    let stranded = others.find(|other| {
        injector_annotation(&other.object).is_some()
            && site.webhooks.iter().any(|ours| std::sync::Arc::ptr_eq(&ours.object, &other.object))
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
    let converts = site.webhooks.iter().any(|webhook| webhook.kind == TargetKind::Crd);
    let needed = [
        (!has_certificate, root, "its root Secret", "skip its namespace with a namespaceSelector"),
        (converts, bundle, "the CRD's caBundle", "skip its CRDs with a matchCondition"),
    ];
    let mut refusals = Vec::new();
    for (_, call, what, way) in needed.into_iter().filter(|(applies, ..)| *applies) {
        let blocking = site.webhooks.iter().filter(|w| w.fails_closed);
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
