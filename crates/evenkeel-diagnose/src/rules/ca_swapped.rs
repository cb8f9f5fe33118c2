use base64::prelude::*;
use evenkeel_core::pki::{self, Bundle, Certificate};
use evenkeel_objects::{Object, text};

use super::shared::bundles::FIELD;
use super::shared::certificates::flaw_in_itself;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::CaSwapped,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "The release's `caBundle` does not trust what the pods serve now. Or its Secret has a \
        certificate that the bundle does not trust.",
    effect: "Calls fail until every pod has the new certificate, or from then on.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::Transition(check),
};

fn check(change: &Transition<'_>) -> Option<Note> {
    let bundle = change.new.bundle().filter(|bundle| !bundle.is_empty())?;
    of_the_bundle(change, &bundle).or_else(|| of_the_secret(change, &bundle)).map(Note::from)
}

fn of_the_bundle(change: &Transition<'_>, new: &Bundle) -> Option<Fault> {
    let old = change.old.bundle().filter(|old| !old.is_empty() && old != new)?;
    let host = change.old.entry.client_config.host()?;
    let trusts = |bundle: &Bundle, chain: &[Certificate]| {
        pki::verify(chain, bundle, &host, change.upgrade.now).is_ok()
    };
    // Pods that are replaced whole take their certificate with them.
    if change.old.server() != change.new.server() && change.running.is_empty() {
        return None;
    }
    let sign = match change.chains() {
        [] if old.iter().any(|ca| new.contains(ca)) => return None,
        [] => "has none of the present CAs",
        chains if chains.iter().any(|it| trusts(&old, it) && !trusts(new, it)) => {
            "does not trust the certificate that the pods serve now"
        }
        _ => return None,
    };
    let message = format!(
        "the release's caBundle {sign}. The bundle changes at once and the pods later, so in between {}",
        change.fate()
    );
    let advice = "first apply a release with both CAs in the bundle, and drop the old one once every pod \
                  has moved. If the chart reuses its Secret by lookup, render it with --dry-run=server";
    Some(
        change
            .fault(FIELD, message, Fix::advice(advice))
            .caused_by(format!("the CA of {}", change.new.server())),
    )
}

fn of_the_secret(change: &Transition<'_>, bundle: &Bundle) -> Option<Fault> {
    let backend = change.new_backend.as_ref()?;
    let (host, now) = (backend.reference.host(), change.upgrade.now);
    let mounted = backend.servers().into_iter().flat_map(|server| server.spec.mounted_secrets());
    let mut secrets = mounted
        .flat_map(|name| change.upgrade.next.find("Secret", &backend.reference.namespace, name));
    let (secret, flaw) = secrets.find_map(|secret| {
        let is_for_the_host = |chain: &Bundle| {
            chain.first().is_some_and(|leaf| flaw_in_itself(leaf, &host, now).is_none())
        };
        let chain = chains_in(secret).find(is_for_the_host)?;
        Some((secret, pki::verify(&chain, bundle, &host, now).err()?))
    })?;
    let message = format!(
        "it has a certificate that the caBundle of {} does not trust ({flaw}), so once the pods load it, {}",
        change.new.object.reference(),
        change.fate()
    );
    let fix = Fix::advice("first add its CA to that bundle, beside the present one");
    Some(Fault::at(secret, "", message, fix))
}

fn chains_in(secret: &Object) -> impl Iterator<Item = Bundle> {
    let values = |field| secret.at(field).as_object().into_iter().flatten().map(|(_, it)| text(it));
    let encoded =
        values("/data").filter_map(|it| BASE64_STANDARD.decode(it.replace(['\r', '\n'], "")).ok());
    encoded.chain(values("/stringData").map(Vec::from)).map(|pem| Bundle::from_pem(&pem))
}
