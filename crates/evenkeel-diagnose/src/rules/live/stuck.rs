//! What waits for a webhook to come back.

use evenkeel_objects::{Inventory, Object, text};

/// The namespaces that cannot finish deleting, for a reason of which `is_the_cause` holds.
pub(super) fn namespaces(
    inventory: &Inventory,
    is_the_cause: impl Fn(&str) -> bool,
) -> Vec<String> {
    let is_stuck = |namespace: &&Object| {
        let mut conditions = namespace.items("/status/conditions").iter();
        conditions.any(|it| it["status"] == "True" && is_the_cause(text(&it["message"])))
    };
    let stuck = inventory.all("Namespace", "").filter(is_stuck);
    stuck.map(|namespace| format!("{} cannot finish deleting", namespace.reference())).collect()
}
