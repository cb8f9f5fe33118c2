use super::shared::probes::describing;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::InvalidUrl,
    topic: Topic::TheWay,
    severity: Error,
    found_when: "The URL is not plain `https://HOST/PATH`, or the Service reference is malformed.",
    effect: "The API server refuses the object.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let fix = Fix::advice("correct the clientConfig");
    let Err(problem) = case.webhook.destination() else {
        return describing(case, Fit::ByLayer, fix).filter(|_| case.fails_at(Layer::Config));
    };
    let message = format!("{problem}, so the API server refuses this object");
    let claim = case.fails_at(Layer::Config).then(|| Claim::of(Fit::Certain));
    Some(case.fault("/clientConfig", message, fix).claiming(claim))
}
