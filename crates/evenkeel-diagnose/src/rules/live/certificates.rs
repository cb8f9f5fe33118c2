//! What the served certificates will come to.

use std::collections::BTreeSet;

use evenkeel_core::pki::Certificate;
use jiff::SignedDuration;

use crate::finding::Code;
use crate::finding::Severity::Warning;
use crate::fix::Fix;
use crate::probed::Probed;
use crate::rules::case::Case;

/// A certificate is near expiry with less than this left, and less than a fifth of its life. Tools
/// renew with a third or more left, so a short-lived leaf is no finding.
const EXPIRY_HORIZON: SignedDuration = SignedDuration::from_hours(30 * 24);

pub(super) fn check(case: &mut Case<'_>, probes: &[Probed]) {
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
