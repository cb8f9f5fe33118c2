use super::shared::bundles::{FIELD, claim, replacing};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::PlaceholderCaBundle,
    topic: Topic::Trust,
    severity: Error,
    found_when: "`caBundle` is set and holds no certificate, such as `Cg==`.",
    effect: "Each apply breaks the webhook until something repairs it.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    case.webhook.bundle().filter(|bundle| bundle.is_empty())?;
    let message = "its caBundle holds no certificate, so no call can succeed until that is replaced, \
                   and each apply puts it back";
    Some(
        case.fault(FIELD, message, replacing(case))
            .claiming(case.fails_at(Layer::Config).then(|| claim(case))),
    )
}
