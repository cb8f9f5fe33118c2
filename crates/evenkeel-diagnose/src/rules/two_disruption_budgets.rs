use std::collections::BTreeSet;

use evenkeel_core::text::listed;

use super::shared::workloads::on_each;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::TwoDisruptionBudgets,
    topic: Topic::StayingUp,
    severity: Warning,
    found_when: "Two budgets cover its pods, as when `inject` has added one and another is applied \
        apart from it.",
    effect: "The API server refuses to evict those pods, so a drain of their node never ends.",
    reads: &[SERVICES, WORKLOADS, Read::near("PodDisruptionBudget")],
    check: Check::Many(check),
};

fn check(case: &Case<'_>) -> Vec<Note> {
    on_each(case, |workload| {
        let budgets = case.inventory.all("PodDisruptionBudget", &case.webhook.service()?.namespace);
        let covering = budgets.filter(|it| workload.is_selected_by(it.at("/spec/selector")));
        // Files may hold two versions of one budget.
        let names = BTreeSet::from_iter(covering.map(|budget| budget.name()));
        let message = format!(
            "the budgets {} all cover its pods, so none of those can be evicted, and a drain of their \
             node never ends",
            listed(&names, 3)
        );
        let fix = Fix::advice("keep one budget. If inject added one of them, say --budget=false");
        (names.len() > 1).then(|| Fault::at(workload.object, "", message, fix))
    })
}

#[test]
fn a_second_budget_on_the_same_pods_is_found() {
    let other = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: all, namespace: shop}, spec: {selector: {}}}";
    crate::scene::Scene::new().with(other).finds_only(RULE.code);
}
