use evenkeel_core::pki::Certificate;
use jiff::SignedDuration;

use crate::command::Command;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::CertificateExpiring,
    topic: Topic::Doctor,
    severity: Warning,
    found_when: "Trust ends within 30 days, and within the last fifth of that certificate's life.",
    effect: "After that, no call succeeds.",
    reads: &[],
    check: Check::One(check),
};

/// A certificate is near expiry with less than this left, and less than a fifth of its life. Tools
/// renew with a third or more left, so a short-lived leaf is no finding.
const EXPIRY_HORIZON: SignedDuration = SignedDuration::from_hours(30 * 24);

fn check(case: &Case<'_>) -> Option<Fault> {
    let bundle = case.webhook.bundle().unwrap_or_default();
    let is_near = |certificate: &&Certificate| {
        let left = certificate.not_after().duration_since(case.whole.now);
        let life = certificate.not_after().duration_since(certificate.not_before());
        left.is_positive() && left < EXPIRY_HORIZON.min(life / 5)
    };
    let served = case.evidence()?.probes.iter().filter(|it| !it.unready && !it.chain.is_empty());
    let ending = served.flat_map(|probe| {
        probe.chain.iter().chain(bundle.iter()).filter(|it| Some(it.not_after()) == probe.expires)
    });
    let certificate = ending.filter(is_near).min_by_key(|certificate| certificate.not_after())?;
    let message = format!(
        "{} expires at {}, and after that no call can succeed",
        certificate.subject(),
        certificate.not_after()
    );
    let mut fix = Fix::advice("renew it, and find out why its issuer has not");
    if let Some((namespace, secret)) = certificate.owner().and_then(|owner| owner.split_once('/')) {
        let namespace = format!("--namespace={namespace}");
        fix = fix.running(Command::evenkeel([
            "rotate",
            &namespace,
            &format!("secret/{secret}"),
            "--wait",
        ]));
    }
    Some(case.fault("", message, fix))
}

#[test]
fn a_short_life_is_no_fault_and_its_last_fifth_is() {
    crate::scene::Scene::new().serving(2, 4).is_clean();
    crate::scene::Scene::new().serving(360, 365).finds_only(RULE.code);
}
