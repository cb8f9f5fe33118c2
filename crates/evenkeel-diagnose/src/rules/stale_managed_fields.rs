use evenkeel_core::text::listed;
use evenkeel_objects::{Object, maturity};

use super::shared::stored::{dropping, putting_back, with_objects};
use crate::evidence::{Managed, Stored};
use crate::fix::Consent;
use crate::outage::{Impact, Outage};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::StaleManagedFields,
    topic: Topic::Doctor,
    severity: Error,
    found_when: "The `managedFields` of an object name a version that its CRD has lost. A warning if \
        they name one that is older than the storage version, or not served.",
    effect: "Once the version has gone, every server-side apply of that object fails.",
    reads: &[],
    check: Check::Whole(check),
};

fn check(whole: &Whole<'_>) -> Vec<Note> {
    let mut notes = Vec::new();
    for (crd, stored) in with_objects(whole.inventory, whole.stored) {
        let faults =
            stored.managed.iter().filter_map(|(version, it)| fault(crd, stored, version, it));
        notes.extend(faults.map(Note::from));
    }
    notes
}

fn fault(crd: &Object, stored: &Stored, version: &str, managed: &Managed) -> Option<Fault> {
    let sign = format!(
        "the managedFields of {} name {version}, for {}",
        managed.named(),
        listed(&managed.managers, 3)
    );
    if crd.version(version).is_none() {
        let message = format!("{sign}, and the CRD no longer has that version");
        let impact = Impact::plain("every server-side apply of those objects fails");
        // A webhook may no longer know the version. And objects that are stored in it need more care.
        let can_come_back = !crd.converts_by_webhook() && stored.count.is_some();
        let fix = if can_come_back { putting_back(crd, version) } else { rewriting(crd, version) };
        let outage = Outage { impact, stuck: Vec::new() };
        return Some(Fault::at(crd, "/spec/versions", message, fix).explaining(Some(outage)));
    }
    let message =
        format!("{sign}, so once that version goes, every server-side apply of them fails");
    let fix = Fix::advice(
        "before it goes, move those clients to the storage version, and then the entries",
    );
    let is_old =
        maturity(version) < maturity(crd.storage_version()?) || !crd.version(version)?.is_served;
    let fault = Fault::at(crd, "/spec/versions", message, fix.running(dropping(crd, version)));
    is_old.then(|| fault.rated(Warning))
}

fn rewriting(crd: &Object, version: &str) -> Fix {
    let advice = "move those entries to the storage version. This command rewrites every object, and so \
                  drops for good any stored field that the CRD's schema no longer has. If the CRD is \
                  to be rolled back, do that instead";
    Fix::advice(advice).running(dropping(crd, version)).needing(Consent::LastResort)
}

#[test]
fn a_version_that_has_gone_is_an_outage_an_old_one_a_warning_and_a_newer_one_nothing() {
    let naming = |version: &str| {
        let mut stored = crate::Stored::default();
        stored.note("a/b", [(version, "helm")].into_iter());
        crate::scene::Scene::converting()
            .edited("[v1alpha1, v1]", "[v1]")
            .edited("{name: v1alpha1},", "{name: v1alpha1}, {name: v2},")
            .storing(stored)
    };
    let gone = naming("shop.example/v0").finds_only(RULE.code);
    assert_eq!(gone.fix.consent, Some(Consent::LastResort));
    assert!(gone.blocks.is_some() && gone.message.contains("a/b name v0, for helm"));
    assert_eq!(
        gone.fix.command.unwrap().to_string(),
        "evenkeel migrate crd/orders.shop.example --drop=v0"
    );
    assert_eq!(naming("shop.example/v1alpha1").finds_only(RULE.code).severity, Warning);
    naming("shop.example/v2").is_clean();
}
