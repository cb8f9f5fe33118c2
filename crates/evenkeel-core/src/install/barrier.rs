//! The barrier: refuses a new CRD's objects until the webhooks that check them are registered.
//!
//! Helm creates CRDs early and webhook configurations last. So a chart puts up a barrier first, as
//! a hook: a configuration that fails every create. A replica lifts it once Helm has got to the real
//! ones. Those cannot be hooks themselves, since Helm would delete them at each upgrade.

use serde_json::{Value, json};

use crate::registration::{Entry, Rule, ServiceRef, TargetId, TargetKind};

/// On a CRD, the name of its barrier.
pub const ANNOTATION: &str = "evenkeel.dev/barrier";

/// The name of a barrier's one webhook.
pub const WEBHOOK: &str = "barrier.evenkeel.dev";

/// On a barrier, the configurations that it stands in for, separated by commas.
const AWAITS: &str = "evenkeel.dev/awaits";

/// A Service that does not exist. The API server names it to whoever is refused.
const NO_SERVICE: &str = "install-in-progress";

/// The barrier of the CRD with this name.
pub fn id(crd: &str) -> TargetId {
    TargetId { kind: TargetKind::Validating, name: format!("{crd}.{WEBHOOK}") }
}

/// The barrier itself. It lets updates through, so one that is left behind holds up no finalizer.
pub fn configuration(crd: &str, namespace: &str, awaited: &[TargetId]) -> Value {
    let (resource, group) = crd.split_once('.').unwrap_or_default();
    let TargetId { kind, name } = id(crd);
    let rule =
        Rule { operations: vec!["CREATE".into()], ..Rule::for_resource(group, "*", resource) };
    let mut entry = Entry { rules: vec![rule], ..Entry::new(WEBHOOK.into()) };
    entry.client_config.service = Some(ServiceRef::new(namespace, NO_SERVICE, 443, "/"));
    entry.timeout_seconds = Some(1);
    let awaited = Vec::from_iter(awaited.iter().map(TargetId::to_string));
    json!({
        "apiVersion": kind.api_version(),
        "kind": kind.row().name,
        "metadata": {"name": name, "annotations": {AWAITS: awaited.join(",")}},
        "webhooks": [entry],
    })
}

/// The configurations that `barrier` stands in for.
pub fn awaited(barrier: &Value) -> Vec<TargetId> {
    let names = barrier["metadata"]["annotations"][AWAITS].as_str().unwrap_or_default();
    names.split(',').filter_map(|name| name.parse().ok()).collect()
}

/// Whether a webhook in `configuration` has a rule for new objects of `crd`.
pub fn is_checked_by(crd: &str, kind: TargetKind, configuration: &Value) -> bool {
    let (resource, group) = crd.split_once('.').unwrap_or_default();
    let entries = Entry::all_in(kind, configuration).unwrap_or_default();
    let mut rules = entries.iter().flat_map(|placed| &placed.entry.rules);
    rules.any(|rule| rule.lists("CREATE", group, resource))
}

#[test]
fn a_barrier_covers_its_own_crd_and_says_what_it_awaits() {
    let configurations = [TargetKind::Mutating, TargetKind::Validating]
        .map(|kind| TargetId { kind, name: "a.b".into() });
    let barrier = configuration("widgets.example.com", "widgets", &configurations);
    assert_eq!(awaited(&barrier), configurations);
    assert!(is_checked_by("widgets.example.com", TargetKind::Validating, &barrier));
    for other in ["gadgets.example.com", "widgets.example.org"] {
        assert!(!is_checked_by(other, TargetKind::Validating, &barrier));
    }
}
