use serde_json::json;

use super::shared::workloads::{AUTOSCALERS, least_replicas, on_each, with_second_pod};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::UnsafeRollout,
    topic: Topic::StayingUp,
    severity: Error,
    found_when: "The strategy is `Recreate`, or `maxUnavailable` covers every replica. A warning if \
        the webhook fails open.",
    effect: "Every rollout has an outage.",
    reads: &[SERVICES, WORKLOADS, AUTOSCALERS],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    on_each(case, |workload| {
        let problem = workload.rollout_gap(least_replicas(case, workload)?)?;
        let safe =
            json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}});
        let fix = with_second_pod(
            "use RollingUpdate with maxUnavailable: 0",
            workload,
            "/spec/strategy",
            safe,
        );
        let message = format!("{problem}, so every rollout has a time with no pod to call");
        let severity = if case.webhook.fails_closed { Error } else { Warning };
        Some(Fault::at(workload.object, "/spec/strategy", message, fix).rated(severity))
    })
}
