use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::PublishesUnready,
    topic: Topic::StayingUp,
    severity: Warning,
    found_when: "The Service has `publishNotReadyAddresses`.",
    effect: "New pods get calls too early.",
    reads: &[SERVICES],
    check: Check::One(check),
};

const FIELD: &str = "/spec/publishNotReadyAddresses";

fn check(case: &Case<'_>) -> Option<Fault> {
    let service = case.backend.filter(|it| it.service.publishes_unready)?.service.object;
    let message = "it publishes pods that are not ready, so in a rollout calls go to pods that do not \
                   listen yet";
    let fix =
        Fix::advice("turn publishNotReadyAddresses off").setting(service, FIELD, false.into());
    Some(Fault::at(service, FIELD, message, fix))
}
