use evenkeel_core::text::one_line;
use evenkeel_objects::Object;

use super::shared::stored::{putting_back, with_objects};
use crate::evidence::ListFailure;
use crate::fix::Consent;
use crate::outage::{Impact, Outage, stalled_collection, stuck_namespaces};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::UnreadableObjects,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "A list of a CRD's objects fails, as when one is stored in a version that the CRD has \
        lost. A conversion that fails has its webhook's code.",
    effect: "No controller can watch that kind, and no namespace that has such an object can be deleted.",
    reads: &[NAMESPACES],
    check: Check::Whole(check),
};

fn check(whole: &Whole<'_>) -> Vec<Note> {
    let mut notes = Vec::new();
    for (crd, stored) in with_objects(whole.inventory, whole.stored) {
        let Some(failure) = stored.failures.iter().find(|it| !it.is_of_conversion()) else {
            continue;
        };
        let group = format!("{}/", crd.text("/spec/group"));
        let mut stuck = stuck_namespaces(whole.inventory, |message| message.contains(&group));
        stuck.extend(stalled_collection(crd, whole.stored));
        let impact = Impact::plain(format!("lists and watches of {} fail", crd.name()));
        notes.push(fault(crd, failure).explaining(Some(Outage { impact, stuck })).into());
    }
    notes
}

fn fault(crd: &Object, failure: &ListFailure) -> Fault {
    let object = failure.culprit.as_ref().map_or("an object".into(), ToString::to_string);
    let Some(version) = failure.gone_version() else {
        let said = one_line(&failure.message, 500);
        let message = format!("a list in {} stops at {object}: {said}", failure.version);
        return Fault::at(
            crd,
            "",
            message,
            Fix::advice("the cause is unknown, so go by the error above"),
        );
    };
    let message = format!(
        "{object} is stored in {version}, which the CRD no longer has, and others may be too"
    );
    let mut fix = putting_back(crd, version);
    if !crd.converts_by_webhook() {
        fix.advice += &format!(
            ". No webhook converts it, so if its fields had other names, the next write of such an \
             object loses them: in that case put the conversion back with {version}"
        );
        fix = fix.needing(Consent::LastResort);
    }
    Fault::at(crd, "/spec/versions", message, fix)
}

#[test]
fn the_version_is_put_back_and_with_no_conversion_that_takes_consent() {
    let failure = ListFailure {
        version: "v1".into(),
        message: "request to convert CR from an invalid group/version: shop.example/v0".into(),
        culprit: Some(crate::Culprit::After("a/b".into())),
    };
    let stored = || crate::Stored { failures: vec![failure.clone()], ..Default::default() };
    let finding = crate::scene::Scene::converting().storing(stored()).finds(RULE.code);
    assert!(finding.message.contains("after a/b by name is stored in v0"), "{finding:?}");
    assert!(finding.stuck[0].starts_with("garbage collection can stall"));
    assert_eq!(finding.fix.consent, None);
    let plain = crate::scene::Scene::converting().edited("strategy: Webhook", "strategy: None");
    assert_eq!(plain.storing(stored()).finds(RULE.code).fix.consent, Some(Consent::LastResort));
}
