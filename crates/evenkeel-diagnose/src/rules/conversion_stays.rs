use evenkeel_versions::removal::apply_leaves_webhook;

use super::shared::stored::{APPLY_REFUSED, turning_conversion_off};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::ConversionStays,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "The release takes a conversion out of a CRD that is installed by server-side apply, \
        and another manager owns its `caBundle`.",
    effect: "The CRD is refused, and goes on calling pods that no longer convert.",
    reads: &[],
    check: Check::Release(check),
};

fn check(upgrade: &Upgrade) -> Vec<Note> {
    let mut notes = Vec::new();
    for (live, next) in upgrade.changed_crds() {
        if next.converts_by_webhook() || !apply_leaves_webhook(&live.value) {
            continue;
        }
        let message = format!(
            "it takes the conversion out, but another manager owns the caBundle, so {APPLY_REFUSED}"
        );
        let advice = "turn conversion off with this patch just before the apply, since other versions \
                      are served unconverted in between";
        notes.push(Fault::at(next, "/spec", message, turning_conversion_off(live, advice)).into());
    }
    notes
}
