use std::collections::BTreeSet;

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::ChainsDiffer,
    topic: Topic::Doctor,
    severity: Warning,
    found_when: "Replicas serve under different CAs. Different leaves under one CA are fine.",
    effect: "A bundle with one CA fails the other replicas.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let called = case.evidence()?.probes.iter().filter(|probe| !probe.unready);
    let served = Vec::from_iter(called.filter_map(|probe| Some((probe, probe.chain.first()?))));
    // Replicas may each have a leaf of their own. It is the issuer that they must share.
    let issuers = BTreeSet::from_iter(served.iter().map(|(probe, leaf)| {
        (leaf.issuer(), leaf.is_self_issued().then(|| leaf.id()), probe.expires.is_some())
    }));
    let each = served.iter().take(5).map(|(probe, leaf)| {
        let endpoint = probe.endpoint.as_deref().unwrap_or_default();
        format!("{endpoint} serves {} from {}", leaf.id(), leaf.issuer())
    });
    let message = format!(
        "its replicas serve under different CAs, so a bundle with one fails the others: {}",
        Vec::from_iter(each).join("; ")
    );
    let fix = Fix::advice("give the replicas one CA, unless a rotation is under way");
    (issuers.len() > 1).then(|| case.fault("", message, fix))
}

#[test]
fn two_cas_are_found() {
    let one = || crate::scene::Scene::new().serving(1, 365);
    one().is_clean();
    one().serving(1, 365).finds_only(RULE.code);
}
