//! Finds the Secrets in which an application may keep its certificate.
//!
//! It need not be sure: the sidecar compares them with the application's handshake.

use evenkeel_core::olm::secret_of;
use evenkeel_core::text::is_dns_subdomain;
use evenkeel_objects::{Container, EnvVar, Object};

use crate::arguments::{Setting, Words, settings};
use crate::draft::{Refusal, refusal};
use crate::group::Group;
use crate::mount::{OTHER_USES, USUAL_FOLDER, is_issued_for};
use crate::options::{NamedSecret, Options};
use crate::sidecar::Sidecar;
use crate::site::{Application, Site};
use crate::tuning::annotation;

/// The annotation by which a workload names them, with commas between.
pub(crate) const SECRET: &str = "evenkeel.dev/secret";

const CERTIFICATE: [&str; 8] =
    ["ca", "cert", "certificate", "certificates", "certs", "pki", "ssl", "tls"];
const WEBHOOK: [&str; 4] = ["admission", "serving", "webhook", "webhooks"];

pub(crate) fn find(options: &Options, site: &Site<'_>) -> Result<Vec<String>, Refusal> {
    if site.is_of_olm() {
        return Ok(vec![secret_of(&site.routes[0].reference.name)]);
    }
    let first = &site.applications[0];
    let mut found = named(options, site);
    if let Some(name) = found.iter().find(|name| !is_dns_subdomain(name)) {
        return Err(first.refuse(format!("no Secret can be called {name:?}: check its {SECRET}")));
    }
    if found.is_empty() {
        for application in &site.applications {
            found.extend(mounted(options, site, application).into_iter().map(str::to_owned));
            found.extend(in_settings(application.container()).into_iter().map(str::to_owned));
        }
    }
    if found.is_empty() {
        found.extend(site.webhooks().filter_map(|webhook| injected_from(site, &webhook.object)));
    }
    found.retain(|name| is_dns_subdomain(name));
    found.sort();
    found.dedup();
    if found.is_empty() {
        return Err(first.refuse(format!(
            "it mounts or names no Secret that must hold its certificate: if one does, say --secret \
             {}=NAME. If it reads the key from another volume, say --cert-volume NAME, if it speaks HTTP, \
             --plain-http, and if the key is only in memory, --mode pod",
            site.routes[0].reference.name
        )));
    }
    Ok(found)
}

/// Those that the user has named.
pub(crate) fn named(options: &Options, site: &Site<'_>) -> Vec<String> {
    let lists = site.applications.iter().filter_map(|it| annotation(&it.workload, SECRET));
    if let Some(lists) = lists.reduce(|one, other| format!("{one},{other}")) {
        return lists.split(',').map(|name| name.trim().into()).collect();
    }
    if let Some(chosen) = site.applications.iter().find(|it| !it.tuning.secrets.is_empty()) {
        return chosen.tuning.secrets.clone();
    }
    let is_ours =
        |secret: &&NamedSecret| secret.service.as_ref().is_none_or(|it| site.has_service(it));
    options.secrets.iter().filter(is_ours).map(|secret| secret.name.clone()).collect()
}

/// Refuses a `--secret` or `--cert-volume` that fits nothing, or that could be meant for several sites.
pub(crate) fn check_flags(
    options: &Options,
    groups: &[Group<'_>],
    is_a_rerun: bool,
) -> Vec<Refusal> {
    let sites = Vec::from_iter(groups.iter().flat_map(|group| &group.sites));
    let services = sites.iter().flat_map(|site| &site.routes).map(|route| &*route.reference.name);
    let services = Vec::from_iter(services).join(", ");
    let mut refusals = Vec::new();
    for NamedSecret { service, name } in &options.secrets {
        let is_clear = match service {
            Some(service) => sites.iter().any(|site| site.has_service(service)),
            None => sites.len() == 1,
        };
        // With no site, every workload has opted out.
        if !is_clear && !sites.is_empty() {
            refusals.push(Refusal::of_input(format!(
                "say whose certificate is in {name}, with --secret SERVICE={name} and one of: {services}"
            )));
        }
    }
    // An earlier run has replaced the volume.
    if let (Some(name), Some(site)) = (&options.cert_volume, sites.first())
        && !is_a_rerun
        && !groups
            .iter()
            .flat_map(Group::applications)
            .any(|it| !it.container().mounts_of(name).is_empty())
    {
        let cause = format!("it mounts no volume called {name}: check --cert-volume");
        refusals.push(refusal(site.applications[0].object(), "", cause));
    }
    refusals
}

/// A Secret that the sidecar is to read, and whose name kustomize will change after its functions
/// have run.
pub(crate) fn hashed_later(site: &Site<'_>, Sidecar { config, .. }: &Sidecar) -> Option<Refusal> {
    let names = config.tls_secrets.iter().chain(&config.adopt).chain(&config.follow);
    let secret = names.filter_map(|name| site.find("Secret", name)).find(|secret| {
        secret.annotation("internal.config.kubernetes.io/needsHashSuffix") == Some("enabled")
    })?;
    let cause = "kustomize adds a hash to its name only after this function, so the sidecar would \
                 look for it in vain: give its generator disableNameSuffixHash";
    Some(refusal(secret, "", cause))
}

fn mounted<'a>(options: &Options, site: &Site<'_>, application: &Application<'a>) -> Vec<&'a str> {
    let mut sure = Vec::new();
    let mut possible = Vec::new();
    for volume in &application.workload.spec.volumes {
        let name = volume.name;
        let mounts = application.container().mounts_of(name);
        let paths = Vec::from_iter(mounts.iter().map(|mount| mount.mount_path)).join(" ");
        if paths.is_empty() {
            continue;
        }
        if options.cert_volume.as_deref() == Some(name) {
            return volume.secrets().filter_map(|source| source.name()).collect();
        }
        for source in volume.secrets() {
            let Some(secret) = source.name() else { continue };
            let words = Words::of(&format!("{name} {secret} {paths}"));
            let is_a_certificate = words.has_any(&CERTIFICATE) && !words.has_any(&OTHER_USES);
            if paths.contains(USUAL_FOLDER)
                || is_issued_for(site, secret)
                || (is_a_certificate && words.has_any(&WEBHOOK))
            {
                sure.push(secret);
            } else if is_a_certificate && !source.optional {
                // An optional one is mostly for a feature that is off, and never comes to exist.
                possible.push(secret);
            }
        }
    }
    if sure.is_empty() { possible } else { sure }
}

fn in_settings<'a>(container: &Container<'a>) -> Vec<&'a str> {
    const OTHER: [&str; 7] =
        ["client", "field", "key", "label", "metrics", "namespace", "selector"];
    let names_one = |Setting { name, value }: &Setting<'_>| {
        let words = Words::of(name);
        words.has_any(&["secret"])
            && (words.has_any(&CERTIFICATE)
                || (words.has_any(&WEBHOOK) && words.has_any(&["name"])))
            && !words.has_any(&OTHER)
            && !["true", "false"].contains(value)
    };
    let keys = container.env.iter().filter(|it| Words::of(it.name).has_pair("tls", &["key"]));
    let named = settings(container).into_iter().filter(names_one).map(|setting| setting.value);
    named.chain(keys.filter_map(EnvVar::secret)).collect()
}

/// The Secret whose CA an injector is asked to put into `target`.
fn injected_from(site: &Site<'_>, target: &Object) -> Option<String> {
    let annotations = target.labels("/metadata/annotations");
    let named_by = |key: &str| {
        let (namespace, name) = annotations.get(key)?.split_once('/')?;
        (namespace == site.namespace()).then_some(name)
    };
    let of_certificate = |name| Some(site.find("Certificate", name)?.text("/spec/secretName"));
    let secret = named_by("cert-manager.io/inject-ca-from-secret");
    secret
        .or_else(|| of_certificate(named_by("cert-manager.io/inject-ca-from")?))
        .map(str::to_owned)
}
