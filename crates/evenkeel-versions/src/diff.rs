//! How an object that has come back differs from the one that was sent.

use evenkeel_core::patch::origins;
use serde_json::Value;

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
    /// As in `spec.ports[*].name`. It holds nothing of the object's own.
    pub path: String,
    /// What was sent, or null.
    pub before: Value,
    /// What came back, or null.
    pub after: Value,
}

/// The differences that a client could care about. Of the metadata, only labels and annotations can
/// change, and a conversion may add annotations in order to keep something.
pub fn differences(schema: &Schema, before: &Value, after: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    compare(schema, "", before, after, &mut found);
    let open = Schema::open();
    for field in ["labels", "annotations"] {
        let [before, after] = [before, after].map(|object| &object["metadata"][field]);
        compare(&open, &format!("metadata.{field}"), before, after, &mut found);
    }
    found.retain(|it| !(it.change == Change::Added && it.path.starts_with("metadata.annotations")));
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
    let change = match (before, after) {
        _ if before == after => return,
        (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
            let keys =
                [before, after].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys());
            for key in std::collections::BTreeSet::from_iter(keys) {
                if !(path.is_empty() && key == "metadata") {
                    let member = schema.member(key).unwrap_or(&open);
                    compare(member, &schema.path_to(path, key), &before[key], &after[key], found);
                }
            }
            return;
        }
        (Value::Array(_), Value::Array(_) | Value::Null) | (Value::Null, Value::Array(_)) => {
            let [old, new] = [before, after].map(|list| list.as_array().unwrap_or(&none));
            if old.len() == new.len() {
                return compare_items(schema, path, old, new, found);
            }
            if old.len() > new.len() { Change::Lost } else { Change::Added }
        }
        (Value::Null, _) if is_zero(after) => return,
        (Value::Null, _) => Change::Added,
        (_, Value::Null) if is_zero(before) => Change::Emptied,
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

fn is_zero(value: &Value) -> bool {
    *value == "" || *value == false || value.as_f64() == Some(0.0)
}

/// Types spell numbers, times and quantities in their own way.
fn means_the_same(schema: &Schema, before: &Value, after: &Value) -> bool {
    let time = |value: &Value| value.as_str()?.parse::<jiff::Timestamp>().ok();
    if schema.is_quantity() {
        return quantity(before)
            .zip(quantity(after))
            .is_some_and(|(a, b)| (a - b).abs() <= a.abs() * 1e-12);
    }
    (schema.format == "date-time" && time(before).is_some() && time(before) == time(after))
        || (before.is_f64() != after.is_f64()
            && before.as_f64().is_some_and(|it| it.abs() < 1e15 && Some(it) == after.as_f64()))
}

fn quantity(value: &Value) -> Option<f64> {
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
