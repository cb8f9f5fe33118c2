//! How one object differs from another.

use std::collections::BTreeSet;

use evenkeel_objects::{items, text};
use evenkeel_versions::quantity;
use serde::Serialize;
use serde_json::Value;

use super::applied::SERVER_FIELDS;

/// How the paths end of what the API server adds once the mutators are done.
const ADDED_LAST: [&str; 10] = [
    "controller-uid",
    "job-name",
    "metadata.name",
    ".nodePort",
    "spec.clusterIP",
    "spec.clusterIPs[]",
    "spec.finalizers[]",
    "spec.healthCheckNodePort",
    "spec.ipFamilies[]",
    "spec.ipFamilyPolicy",
];

/// One field, or one item of a list.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Change {
    /// As in `spec.containers[proxy].image`. An item with no name has its index, or else `[]`.
    pub path: String,
    /// Null if it is added.
    pub before: Value,
    /// Null if it is removed.
    pub after: Value,
}

/// Everything that differs.
pub(super) fn changes(before: &Value, after: &Value) -> Vec<Change> {
    let mut found = Vec::new();
    compare("", before, after, &mut found);
    found
}

/// What the API server has `stored` that the replay's `result` does not account for.
pub(super) fn unexplained(result: &Value, stored: &Value) -> Vec<Change> {
    let mut found = changes(result, stored);
    found.retain(|change| !change.is_the_servers_own() && !change.is_only_in_the_spelling());
    found
}

impl Change {
    /// Whether it is between two ways of saying nothing, which Go does not tell apart.
    pub(super) fn is_of_nothing(&self) -> bool {
        let is_blank =
            |it: &Value| it.is_null() || it == "" || it.as_object().is_some_and(|it| it.is_empty());
        is_blank(&self.before) && is_blank(&self.after)
    }

    fn is_the_servers_own(&self) -> bool {
        let path = self.path.trim_end_matches("\"]");
        let mut steps = path.split(['.', '[']);
        let (first, second) = (steps.next(), steps.next().unwrap_or_default());
        let is_added_last = ADDED_LAST.iter().any(|end| path.ends_with(end));
        first == Some("status")
            || (first == Some("metadata") && SERVER_FIELDS.contains(&second))
            || (is_added_last && self.before.is_null())
            || path.ends_with("daemonset.template.generation")
    }

    /// Go leaves out most zeros, and writes `0.5` of a resource as `500m`.
    fn is_only_in_the_spelling(&self) -> bool {
        let Self { path, before, after } = self;
        let is_a_dropped_zero = after.is_null() && (*before == false || *before == 0);
        let is_an_amount =
            ["resources.", "sizeLimit", "divisor"].iter().any(|it| path.contains(it));
        let thousandths = |value| quantity(value).map(|it| (it * 1000.0).round());
        let is_the_same_amount =
            thousandths(before).is_some_and(|it| Some(it) == thousandths(after));
        self.is_of_nothing() || is_a_dropped_zero || (is_an_amount && is_the_same_amount)
    }
}

fn compare(path: &str, before: &Value, after: &Value, found: &mut Vec<Change>) {
    let keys = BTreeSet::from_iter(
        [before, after].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()),
    );
    match (before, after) {
        _ if before == after => {}
        (Value::Object(_) | Value::Null, Value::Object(_) | Value::Null) if !keys.is_empty() => {
            for key in keys {
                let path = match path {
                    _ if key.contains('.') => format!("{path}[{key:?}]"),
                    "" => key.clone(),
                    _ => format!("{path}.{key}"),
                };
                compare(&path, &before[key], &after[key], found);
            }
        }
        (Value::Array(_) | Value::Null, Value::Array(_) | Value::Null) => {
            compare_lists(path, items(before), items(after), found);
        }
        _ => found.push(change(path.into(), before, after)),
    }
}

fn compare_lists(path: &str, before: &[Value], after: &[Value], found: &mut Vec<Change>) {
    if let (Some(old_names), Some(new_names)) = (names(before), names(after)) {
        for (name, item) in old_names.iter().zip(before).filter(|(it, _)| !new_names.contains(it)) {
            found.push(change(format!("{path}[{name}]"), item, &Value::Null));
        }
        for (name, item) in new_names.iter().zip(after) {
            let path = format!("{path}[{name}]");
            match old_names.iter().position(|it| it == name) {
                Some(at) => compare(&path, &before[at], item, found),
                None => found.push(change(path, &Value::Null, item)),
            }
        }
        let shared = |names: &[&str], others: &[&str]| {
            Value::from_iter(names.iter().filter(|it| others.contains(it)).copied())
        };
        let (old_order, new_order) =
            (shared(&old_names, &new_names), shared(&new_names, &old_names));
        if old_order != new_order {
            found.push(change(format!("the order of {path}"), &old_order, &new_order));
        }
    } else if before.len() == after.len() {
        for (at, (old, new)) in before.iter().zip(after).enumerate() {
            compare(&format!("{path}[{at}]"), old, new, found);
        }
    } else {
        let mut added = Vec::from_iter(after);
        for item in before {
            match added.iter().position(|it| *it == item) {
                Some(at) => _ = added.remove(at),
                None => found.push(change(format!("{path}[]"), item, &Value::Null)),
            }
        }
        found.extend(added.into_iter().map(|it| change(format!("{path}[]"), &Value::Null, it)));
    }
}

/// The items' names, if each has one of its own.
fn names(list: &[Value]) -> Option<Vec<&str>> {
    let names = Vec::from_iter(list.iter().map(|item| text(&item["name"])));
    let distinct = BTreeSet::from_iter(names.iter().filter(|name| !name.is_empty())).len();
    (distinct == names.len()).then_some(names)
}

fn change(path: String, before: &Value, after: &Value) -> Change {
    Change { path, before: before.clone(), after: after.clone() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn paths(changes: Vec<Change>) -> Vec<String> {
        changes.into_iter().map(|change| change.path).collect()
    }

    #[test]
    fn an_item_that_is_put_first_does_not_change_its_neighbours() {
        let before = json!({"a": [{"name": "x", "n": 1}, {"name": "y"}], "args": ["-v"]});
        let after = json!({"a": [{"name": "new"}, {"name": "x", "n": 2}, {"name": "y"}], "args": ["-v", "-v"]});
        assert_eq!(paths(changes(&before, &after)), ["a[new]", "a[x].n", "args[]"]);
        let swapped = json!({"a": [{"name": "y"}, {"name": "x", "n": 1}], "args": ["-v"]});
        assert_eq!(paths(changes(&before, &swapped)), ["the order of a"]);
    }

    #[test]
    fn a_zero_that_the_server_has_and_the_replay_lacks_is_a_difference() {
        let replayed = json!({"resources": {"cpu": "0.5"}, "tty": false, "n": "1000m"});
        let stored =
            json!({"resources": {"cpu": "500m"}, "runAsUser": 0, "n": "1", "status": {"a": 1}});
        assert_eq!(paths(unexplained(&replayed, &stored)), ["n", "runAsUser"]);
    }
}
