//! Tells the webhook configurations of the CSV that is being replaced from those of its successor.
//!
//! OLM deletes the old ones only once the new pods are Ready. A new pod that waited for them, because
//! it has dropped a webhook, would therefore wait for ever.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::registration::TargetId;

/// The CSV for which OLM made a configuration, and when.
#[derive(Debug, Clone, PartialEq)]
#[expect(missing_docs, reason = "the struct says it")]
pub struct Release {
    pub csv: String,
    pub created: Timestamp,
}

/// Those of `configurations` whose CSV has a successor among them.
pub fn superseded(configurations: &BTreeMap<TargetId, Release>) -> Vec<&TargetId> {
    let mut first_made = BTreeMap::<&str, Timestamp>::new();
    for Release { csv, created } in configurations.values() {
        let first = first_made.entry(csv).or_insert(*created);
        *first = (*first).min(*created);
    }
    let latest = first_made.values().max();
    let mut superseded = Vec::new();
    for (id, release) in configurations {
        if first_made.get(release.csv.as_str()) < latest {
            superseded.push(id);
        }
    }
    superseded
}

#[test]
fn only_an_earlier_csv_is_superseded_even_if_one_of_its_configurations_was_made_again() {
    let made = |name: &str, csv: &str, second| {
        let id = TargetId { kind: crate::registration::TargetKind::Mutating, name: name.into() };
        (id, Release { csv: csv.into(), created: Timestamp::constant(second, 0) })
    };
    let mut all = BTreeMap::from([made("a", "v1", 10), made("b", "v1", 30)]);
    assert!(superseded(&all).is_empty());
    all.extend([made("c", "v2", 20), made("d", "v2", 21)]);
    assert_eq!(Vec::from_iter(superseded(&all).iter().map(|id| &id.name)), ["a", "b"]);
}
