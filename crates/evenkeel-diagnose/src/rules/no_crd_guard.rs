use evenkeel_core::guard;
use evenkeel_core::olm::GUARD_LABEL;
use evenkeel_core::registration::TargetKind;
use evenkeel_objects::Source;

use super::shared::inject::INTO_A_BUNDLE;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::NoCrdGuard,
    topic: Topic::Trust,
    severity: Warning,
    found_when: "OLM registers a conversion, and no [CRD guard](olm.md) selects that CRD.",
    effect: "Each upgrade overwrites the conversion's Service and CA for seconds.",
    reads: &[],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let Case { webhook, inventory, .. } = case;
    let is_known = inventory.source == Source::Files || inventory.has_all_webhooks;
    let is_never_called = webhook.object.items("/spec/versions").len() == 1;
    if webhook.kind != TargetKind::Crd || !webhook.is_of_olm() || !is_known || is_never_called {
        return None;
    }
    let labels = webhook.object.labels("/metadata/labels");
    let mut guards = inventory.webhooks.iter().filter(|other| other.name == guard::NAME);
    if labels.contains_key(GUARD_LABEL)
        && guards.any(|it| it.entry.object_selector.selects(&labels))
    {
        return None;
    }
    let message = "nothing guards its conversion, so in each upgrade OLM overwrites that with the \
                   bundle's copy, and nothing is converted until OLM mends it";
    let advice = format!("add the guard, which mode follow does: {INTO_A_BUNDLE}");
    Some(case.fault("", message, Fix::advice(advice)))
}
