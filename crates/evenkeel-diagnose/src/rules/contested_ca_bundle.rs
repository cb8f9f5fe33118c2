use evenkeel_core::pki::Bundle;
use evenkeel_core::registration::ClientConfig;
use evenkeel_objects::text;
use serde_json::Value;

use super::shared::rewrites::{BUNDLE, histories};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::ContestedCaBundle,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "Certificates were taken out of a bundle twice while it was watched. The writers are \
        named.",
    effect: "Calls fail whenever the wrong bundle wins.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let history = histories(case).remove(BUNDLE)?;
    // One displacement is a change of CA. Two are a fight.
    history.values.windows(2).filter(|pair| displaces(pair[0], pair[1])).nth(1)?;
    let message =
        format!("its caBundle {}, and calls fail whenever the wrong one wins", history.summary());
    Some(case.fault("", message, Fix::advice("leave caBundle to one writer, with one CA")))
}

/// Whether a certificate of the `old` bundle is gone from the `new`.
fn displaces(old: &Value, new: &Value) -> bool {
    let [old, new]: [Bundle; 2] = [old, new].map(|encoded| {
        let config = ClientConfig { ca_bundle: text(encoded).into(), ..ClientConfig::default() };
        config.bundle().unwrap_or_default()
    });
    old.iter().any(|root| !new.contains(root))
}

#[test]
fn one_new_ca_is_no_fight_and_two_are() {
    let once = || crate::scene::Scene::new().rewritten("BUNDLE", &crate::scene::new_bundle());
    once().is_clean();
    once().rewritten("BUNDLE", "BUNDLE").finds_only(RULE.code);
}
