//! Findings that need a cluster: what probes saw, and what others are writing.

use std::collections::BTreeSet;

use evenkeel_core::pki::Certificate;
use evenkeel_core::registration::TargetKind;
use jiff::{SignedDuration, Timestamp};

use super::case::Case;
use super::examine::examine;
use super::owners;
use crate::finding::Severity::{Error, Warning};
use crate::finding::{Code, Finding, Report, waives};
use crate::fix::Fix;
use crate::inventory::Inventory;
use crate::object::Object;
use crate::probed::{Layer, Probed, Route};

/// A certificate is near expiry with less than this left, and less than a fifth of its life. Tools
/// renew with a third or more left, so a short-lived leaf is no finding.
const EXPIRY_HORIZON: SignedDuration = SignedDuration::from_hours(30 * 24);

/// What was seen of one webhook.
#[derive(Debug, Clone, Default)]
pub struct Evidence {
    /// Its probes.
    pub probes: Vec<Probed>,
    /// The changes to its bundle while it was watched.
    pub writes: Vec<BundleWrite>,
}

/// One change to a bundle.
#[derive(Debug, Clone)]
pub struct BundleWrite {
    /// The field manager that made it.
    pub writer: String,
    /// Whether it took away a certificate that had been there.
    pub displaces: bool,
}

/// Every finding on a cluster. `evidence` has one item for each of the inventory's webhooks.
pub fn diagnose(inventory: &Inventory, evidence: &[Evidence], now: Timestamp) -> Report {
    let mut report = examine(inventory, now, |case| {
        owners::check(case);
        let Some(evidence) = evidence.get(case.index) else { return };
        check_links(case, &evidence.probes);
        check_certificates(case, &evidence.probes);
        check_writers(case, &evidence.writes);
    });
    report.findings.extend(inventory.crds.iter().flat_map(|crd| unserved_versions(crd)));
    report.tidy();
    report
}

/// Marks the first broken link. A static finding may already name it, and better than a probe can.
fn check_links(case: &mut Case<'_>, probes: &[Probed]) {
    let Some((failed, layer)) =
        Probed::first_failure(probes).and_then(|p| Some((p, p.failed_layer?)))
    else {
        // These two turn on how the cluster is set up, and a call that got through settles that.
        if probes.iter().any(|probe| probe.ok && probe.route == Route::ApiServer) {
            case.report.findings.retain(|finding| {
                ![Code::NetworkPolicyBlocks, Code::HeadlessService].contains(&finding.code)
            });
        }
        return;
    };
    let explains: &[Code] = match layer {
        Layer::Config => &[Code::InvalidUrl, Code::PlaceholderCaBundle],
        Layer::Endpoints => &[Code::NoService, Code::HeadlessService, Code::PortMismatch],
        // No policy stands in the way of a port-forward.
        Layer::Tcp if failed.route != Route::PortForward => &[Code::NetworkPolicyBlocks],
        Layer::Tls => &[Code::ExpiredCaBundle],
        Layer::Dns | Layer::Tcp | Layer::Http | Layer::Review => &[],
    };
    let known = case.report.findings.iter().position(|finding| explains.contains(&finding.code));
    let at = known.unwrap_or(case.report.findings.len());
    if known.is_none() {
        let place =
            failed.endpoint.as_ref().map(|endpoint| format!(" at {endpoint}")).unwrap_or_default();
        let cause = failed.cause.as_deref().unwrap_or_default();
        let (code, fix) = remedy(case, layer, probes);
        let message = format!("{layer} fails{place} ({} route): {cause}", failed.route);
        case.flag(Error, code, "", message, fix);
    }
    let some_work =
        probes.iter().any(|probe| probe.ok && !probe.unready && probe.route == failed.route);
    if let Some(finding) = case.report.findings.get_mut(at) {
        let share = if some_work { "on the replicas that fail, " } else { "" };
        finding.severity = Error;
        finding.blocks = Some(format!("{share}{}", case.webhook.at_stake()));
    }
}

fn remedy(case: &Case<'_>, layer: Layer, probes: &[Probed]) -> (Code, Fix) {
    let (code, advice) = match layer {
        Layer::Endpoints => return without_endpoints(case, probes),
        Layer::Config => (Code::InvalidUrl, "correct the clientConfig"),
        Layer::Dns => (Code::Unreachable, "use a host that the API server's own resolver knows"),
        Layer::Tcp | Layer::Http => (
            Code::Unreachable,
            "check that the server runs on that port, and that the network lets calls through",
        ),
        Layer::Tls => (
            Code::UntrustedCertificate,
            "serve a current certificate for that name, and put its CA in caBundle",
        ),
        Layer::Review => (Code::BadReply, "correct the webhook's reply"),
    };
    (code, case.or_fail_open(advice))
}

fn without_endpoints(case: &Case<'_>, probes: &[Probed]) -> (Code, Fix) {
    let fallback = || {
        (Code::NoEndpoints, case.or_fail_open("find out why no pod behind the Service is ready"))
    };
    let Some(hosting) = case.hosting else { return fallback() };
    // Pods that would answer, if only they were called.
    let willing = probes.iter().any(|probe| probe.unready && probe.ok);
    if willing && case.webhook.kind == TargetKind::Crd {
        let advice = "its pods serve but are not Ready, as when readiness waits for a cache that \
                      needs this conversion. This command sends calls to them anyway. Undo it \
                      once they are Ready";
        return (
            Code::ConversionDeadlock,
            Fix::advice(advice).setting(
                hosting.service,
                "/spec/publishNotReadyAddresses",
                true.into(),
            ),
        );
    }
    match hosting.workloads.iter().find(|workload| workload.object.at("/spec/replicas") == 0) {
        Some(stopped) => {
            let fix = Fix::advice(format!("scale {} up from zero", stopped.object.reference()));
            (Code::NoEndpoints, fix.setting(stopped.object, "/spec/replicas", 2.into()))
        }
        None => fallback(),
    }
}

fn check_certificates(case: &mut Case<'_>, probes: &[Probed]) {
    let served = || {
        probes
            .iter()
            .filter(|probe| !probe.unready)
            .filter_map(|probe| Some((probe, probe.chain.first()?)))
    };
    // Replicas may each have a leaf of their own. It is the issuer that they must share.
    let issuers: BTreeSet<_> = served()
        .map(|(probe, leaf)| {
            (leaf.issuer(), leaf.is_self_issued().then(|| leaf.id()), probe.expires.is_some())
        })
        .collect();
    if issuers.len() > 1 {
        let each = served().map(|(probe, leaf)| {
            format!(
                "{} serves {} from {}",
                probe.endpoint.as_deref().unwrap_or_default(),
                leaf.id(),
                leaf.issuer()
            )
        });
        let message = format!(
            "its replicas serve under different CAs, so a bundle with one fails the others: {}",
            each.take(5).collect::<Vec<_>>().join("; ")
        );
        case.flag(
            Warning,
            Code::ChainsDiffer,
            "",
            message,
            Fix::advice("give the replicas one CA, unless a rotation is under way"),
        );
    }
    let bundle = case.webhook.bundle().unwrap_or_default();
    let is_near = |certificate: &&Certificate| {
        let left = certificate.not_after().duration_since(case.now);
        let life = certificate.not_after().duration_since(certificate.not_before());
        left.is_positive() && left < EXPIRY_HORIZON.min(life / 5)
    };
    let decisive =
        |probe: &Probed, certificate: &Certificate| Some(certificate.not_after()) == probe.expires;
    let ending = served().flat_map(|(probe, _)| {
        probe.chain.iter().chain(bundle.iter()).filter(move |c| decisive(probe, c))
    });
    if let Some(certificate) =
        ending.filter(is_near).min_by_key(|certificate| certificate.not_after())
    {
        let message = format!(
            "{} expires at {}, and after that no call can succeed",
            certificate.subject(),
            certificate.not_after()
        );
        case.flag(
            Warning,
            Code::CertificateExpiring,
            "",
            message,
            Fix::advice("renew it, and find out why its issuer has not"),
        );
    }
}

fn check_writers(case: &mut Case<'_>, writes: &[BundleWrite]) {
    // One displacement is a change of CA. Two, with a write between them, is a fight.
    if writes.iter().filter(|write| write.displaces).count() >= 2 {
        let writers = Vec::from_iter(
            writes.iter().map(|write| write.writer.as_str()).collect::<BTreeSet<_>>(),
        );
        let message = format!(
            "its caBundle was rewritten {} times while it was watched, by {}, and calls fail \
             whenever the wrong one wins",
            writes.len(),
            writers.join(" and ")
        );
        case.flag(
            Error,
            Code::ContestedCaBundle,
            "",
            message,
            Fix::advice("leave caBundle to one writer, with one CA"),
        );
    }
}

fn unserved_versions(crd: &Object) -> impl Iterator<Item = Finding> {
    let versions = crd.items("/spec/versions").iter().enumerate();
    let stranded = versions.filter(|(_, v)| {
        v["served"] == false && crd.items("/status/storedVersions").contains(&v["name"])
    });
    stranded.filter(|_| !waives(crd, Code::UnservedStoredVersion)).map(|(index, version)| {
        let (name, field) = (&version["name"], format!("/spec/versions/{index}/served"));
        let message = format!(
            "objects may still be stored as {name}, which is no longer served, so an upgrade that \
             drops it is refused or strands them"
        );
        let advice = "rewrite every object and take the version out of status.storedVersions. \
                      Until then, this command serves it again";
        let fix = Fix::advice(advice).setting(crd, &field, true.into());
        Finding::at(crd, &field, Warning, Code::UnservedStoredVersion, message, fix)
    })
}
