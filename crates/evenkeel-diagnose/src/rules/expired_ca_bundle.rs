use super::shared::bundles::{FIELD, claim, replacing};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::ExpiredCaBundle,
    topic: Topic::Trust,
    severity: Error,
    found_when: "Every certificate in it has expired.",
    effect: "No call succeeds until it is replaced.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let bundle = case.webhook.bundle()?;
    let last =
        bundle.iter().map(|root| root.not_after()).max().filter(|last| *last < case.whole.now)?;
    let message = format!(
        "every certificate in its caBundle had expired by {last}, so no call can succeed until that is \
         replaced"
    );
    Some(
        case.fault(FIELD, message, replacing(case))
            .claiming(case.shows(Symptom::Distrusted).then(|| claim(case))),
    )
}
