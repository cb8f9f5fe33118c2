//! How an object that has come back differs from the one that was sent.

use std::collections::BTreeSet;

use evenkeel_core::patch::origins;
use serde_json::{Map, Value};

use crate::kept::{SEAL, is_bookkeeping};
use crate::schema::Schema;

/// What happened to a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// It is gone.
    Lost,
    /// It has another value.
    Changed,
    /// It was not there.
    Added,
    /// It held `0`, `false` or `""`, and is gone. Go's `omitempty` does that.
    Emptied,
}

/// One field that differs.
#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    /// How.
    pub change: Change,
    /// As in `spec.ports[*].name`. Of the object's own it holds only a label's or an annotation's key.
    pub path: String,
    /// What was sent, or null.
    pub before: Value,
    /// What came back, or null.
    pub after: Value,
}

/// What a trip has done that a client could care about. A conversion may add annotations in order to
/// keep something, and writes those afresh on each trip.
pub fn differences(schema: &Schema, before: &Value, after: &Value) -> Vec<Difference> {
    let is_json = |text: &Value| {
        text.as_str().and_then(|it| it.parse::<Value>().ok()).is_some_and(|it| it.is_object())
    };
    let is_conversions_own = |it: &Difference| {
        it.path.starts_with("metadata.annotations")
            && (it.change == Change::Added || (is_json(&it.before) && is_json(&it.after)))
    };
    let [before, after] = [before, after].map(without_bookkeeping);
    let found = all_differences(schema, &before, &after);
    found.into_iter().filter(|it| !is_conversions_own(it)).collect()
}

/// As [`differences`], where no conversion has come between: so all of the metadata that a client or a
/// mutating webhook can write counts.
pub fn every_difference(schema: &Schema, before: &Value, after: &Value) -> Vec<Difference> {
    let mut found = all_differences(schema, before, after);
    for field in ["finalizers", "ownerReferences"] {
        let [before, after] = [before, after].map(|object| &object["metadata"][field]);
        compare(&Schema::open(), &format!("metadata.{field}"), before, after, &mut found);
    }
    found
}

fn without_bookkeeping(object: &Value) -> Value {
    let mut object = object.clone();
    for map in ["/metadata/annotations", "/metadata/labels"] {
        if let Some(Value::Object(entries)) = object.pointer_mut(map) {
            entries.retain(|key, _| !is_bookkeeping(key));
        }
    }
    crate::pointer::remove(&mut object, &format!("/status/{SEAL}"));
    object
}

/// Of the metadata, only labels and annotations can differ.
pub(crate) fn all_differences(schema: &Schema, before: &Value, after: &Value) -> Vec<Difference> {
    let (open, mut found) = (Schema::open(), Vec::new());
    compare(schema, "", before, after, &mut found);
    for field in ["labels", "annotations"] {
        let [before, after] = [before, after].map(|object| &object["metadata"][field]);
        for key in keys_of(before, after) {
            compare(
                &open,
                &format!("metadata.{field}.{key}"),
                &before[key],
                &after[key],
                &mut found,
            );
        }
    }
    found
}

/// Whether `path` is one of `waived`, or within one. A waiver may leave out `[*]`.
pub fn is_waived(path: &str, waived: &[String]) -> bool {
    let plain = |path: &str| {
        format!("{}.", path.trim_start_matches('.').replace("[*]", "").replace("[]", ""))
    };
    waived.iter().any(|waiver| plain(path).starts_with(&plain(waiver)))
}

fn compare(
    schema: &Schema,
    path: &str,
    before: &Value,
    after: &Value,
    found: &mut Vec<Difference>,
) {
    let (open, none) = (Schema::open(), Vec::new());
    // No type leaves a zero out of a map.
    let is_entry = path.ends_with('*') || path.starts_with("metadata.");
    let change = match (before, after) {
        _ if before == after => return,
        // That `selfSigned: {}` or a selector is there is all that it means. A map is not so.
        (Value::Object(members), Value::Null)
            if members.is_empty()
                && schema.kind == "object"
                && schema.values.is_none()
                && !path.starts_with("status") =>
        {
            Change::Lost
        }
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
            for key in keys_of(before, after) {
                if path.is_empty() && key == "metadata" {
                    continue;
                }
                let path = schema.path_to(path, key);
                let change = match (before.get(key), after.get(key)) {
                    (Some(Value::Null), None) => Some(Change::Lost),
                    (None, Some(Value::Null)) => Some(Change::Added),
                    _ => None,
                };
                match change.filter(|_| schema.means_its_null(key)) {
                    Some(change) => {
                        found.push(Difference {
                            change,
                            path,
                            before: Value::Null,
                            after: Value::Null,
                        });
                    }
                    None => {
                        let member = schema.member(key).unwrap_or(&open);
                        compare(member, &path, &before[key], &after[key], found);
                    }
                }
            }
            return;
        }
        (Value::Array(_), Value::Array(_) | Value::Null) | (Value::Null, Value::Array(_)) => {
            let [old, new] = [before, after].map(|list| list.as_array().unwrap_or(&none));
            if old.len() == new.len() {
                return compare_items(schema, path, old, new, found);
            }
            match old.len() {
                0 => Change::Added,
                sent if sent > new.len() => Change::Lost,
                _ => Change::Changed,
            }
        }
        (Value::Null, _) if is_zero(after) && !is_entry => return,
        (Value::Null, _) => Change::Added,
        (_, Value::Null) if is_zero(before) && !is_entry => Change::Emptied,
        (_, Value::Null) => Change::Lost,
        _ if means_the_same(schema, before, after) => return,
        _ => Change::Changed,
    };
    found.push(Difference {
        change,
        path: path.into(),
        before: before.clone(),
        after: after.clone(),
    });
}

/// The order counts, except in a set or a map.
fn compare_items(
    schema: &Schema,
    path: &str,
    old: &[Value],
    new: &[Value],
    found: &mut Vec<Difference>,
) {
    let (open, moved) = (Schema::open(), origins(old, new));
    let is_reordered = moved.iter().enumerate().any(|(at, origin)| *origin != Some(at))
        && moved.iter().zip(new).all(|(origin, item)| origin.is_some_and(|at| old[at] == *item));
    let is_unordered = ["set", "map"].contains(&schema.list_type.as_str());
    if is_reordered && !is_unordered {
        return found.push(Difference {
            change: Change::Changed,
            path: path.into(),
            before: old.into(),
            after: new.into(),
        });
    }
    for (at, item) in new.iter().enumerate() {
        let before = &old[moved[at].filter(|_| is_unordered).unwrap_or(at)];
        compare(
            schema.items.as_deref().unwrap_or(&open),
            &format!("{path}[*]"),
            before,
            item,
            found,
        );
    }
}

fn keys_of<'a>(one: &'a Value, other: &'a Value) -> BTreeSet<&'a String> {
    [one, other].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect()
}

fn is_zero(value: &Value) -> bool {
    *value == "" || *value == false || value.as_f64() == Some(0.0)
}

/// Types spell numbers, times, durations and quantities in their own way.
fn means_the_same(schema: &Schema, before: &Value, after: &Value) -> bool {
    let time = |value: &Value| value.as_str()?.parse::<jiff::Timestamp>().ok();
    let duration = |value: &Value| value.as_str()?.parse::<jiff::SignedDuration>().ok();
    // k8s-openapi's `Quantity` has no pattern, and reads a number as text.
    if schema.is_quantity() || schema.is_int_or_string {
        return quantity(before)
            .zip(quantity(after))
            .is_some_and(|(a, b)| (a - b).abs() <= a.abs() * 1e-12);
    }
    (schema.format == "date-time" && time(before).is_some() && time(before) == time(after))
        || (duration(before).is_some() && duration(before) == duration(after))
        || (before.is_f64() != after.is_f64()
            && before.as_f64().is_some_and(|it| it.abs() < 1e15 && Some(it) == after.as_f64()))
}

/// The amount that a Kubernetes quantity stands for, such as `500m` or `1Gi`.
pub fn quantity(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    let number = text.trim_end_matches(char::is_alphabetic);
    let power = |letters: &str, suffix: &str| {
        letters.find(suffix).filter(|_| suffix.len() == 1).map(|at| at as i32)
    };
    let factor = match &text[number.len()..] {
        "" => 1.0,
        suffix => match suffix.strip_suffix('i') {
            Some(binary) => 1024_f64.powi(power(" KMGTPE", binary)?),
            None => 1000_f64.powi(power("num kMGTPE", suffix)? - 3),
        },
    };
    Some(number.parse::<f64>().ok()? * factor)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn changes(schema: Value, before: Value, after: Value) -> Vec<Change> {
        let schema = serde_json::from_value(json!({"properties": {"a": schema}})).unwrap();
        let found = differences(&schema, &json!({"a": before}), &json!({"a": after}));
        found.into_iter().map(|it| it.change).collect()
    }

    #[test]
    fn another_spelling_is_no_change_and_another_value_is() {
        let set = json!({"x-kubernetes-list-type": "set"});
        let (time, quantity) = (json!({"format": "date-time"}), json!({"pattern": "[KMGTPE]i"}));
        for (schema, value, same, other) in [
            (
                time,
                json!("2020-01-01T01:00:00+01:00"),
                json!("2020-01-01T00:00:00Z"),
                json!("2020-01-01T01:00:00Z"),
            ),
            (quantity.clone(), json!("1024Mi"), json!("1Gi"), json!("1G")),
            (quantity, json!("0.5"), json!("500m"), json!(5)),
            (json!({"x-kubernetes-int-or-string": true}), json!(1), json!("1"), json!("2")),
            (json!({}), json!("90m"), json!("1h30m0s"), json!("1h")),
            (json!({}), json!(2), json!(2.0), json!(2.5)),
            (set, json!([1, 2]), json!([2, 1]), json!([1, 3])),
        ] {
            assert_eq!(changes(schema.clone(), value.clone(), same), [], "{value}");
            assert_eq!(changes(schema, value.clone(), other), [Change::Changed], "{value}");
        }
    }

    #[test]
    fn a_conversions_own_annotations_may_change_and_a_users_may_not() {
        let changes = |before: Value, after: Value| {
            let [before, after] =
                [before, after].map(|it| json!({"metadata": {"annotations": it}}));
            differences(&Schema::open(), &before, &after).len()
        };
        assert_eq!(
            changes(json!({"evenkeel.dev/kept-unknown": "x"}), json!({"evenkeel.dev/kept": "{}"})),
            0
        );
        assert_eq!(changes(json!({"data": r#"{"a":1}"#}), json!({"data": r#"{"a":2}"#})), 0);
        assert_eq!(changes(json!({"data": r#"{"a":1}"#}), json!({})), 1);
        assert_eq!(changes(json!({"owner": "a"}), json!({"owner": "b"})), 1);
    }

    #[test]
    fn what_is_empty_may_go_only_where_types_leave_it_out() {
        let (fields, map) =
            (json!({"type": "object"}), json!({"type": "object", "additionalProperties": true}));
        assert_eq!(changes(fields, json!({}), Value::Null), [Change::Lost]);
        assert_eq!(changes(map.clone(), json!({}), Value::Null), []);
        assert_eq!(changes(map, json!({"gpu": ""}), json!({})), [Change::Lost]);
        assert_eq!(changes(json!({}), json!(""), Value::Null), [Change::Emptied]);
        assert_eq!(changes(json!({}), json!(["a b"]), json!(["a", "b"])), [Change::Changed]);
    }

    #[test]
    fn a_waiver_covers_what_is_within_its_field_and_no_namesake() {
        let waived = ["spec.ports".to_owned()];
        assert!(is_waived("spec.ports[*].name", &waived) && !is_waived("spec.portsToo", &waived));
    }
}
