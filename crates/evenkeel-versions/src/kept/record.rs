//! What a trip to another version loses of an object.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::schema::RESOURCE_FIELDS;

/// The parts of an object that a trip changes. A list that has lost anything is here whole, so that
/// its items can be told apart after an edit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    /// As they were.
    pub whole: Map<String, Value>,
    /// What was left of them.
    pub left: Map<String, Value>,
}

impl Record {
    /// Where `whole` and `left` differ, apart from the metadata. Nothing, if they are the same.
    pub fn between(whole: &Value, left: &Value) -> Option<Self> {
        let (whole, left) = (whole.as_object()?, left.as_object()?);
        let mut record = Self { whole: differing(whole, left), left: differing(left, whole) };
        record.forget(&RESOURCE_FIELDS);
        (!record.is_empty()).then_some(record)
    }

    pub fn forget(&mut self, fields: &[&str]) {
        for field in fields {
            self.whole.remove(*field);
            self.left.remove(*field);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.whole.is_empty() && self.left.is_empty()
    }
}

/// Whether the API server would take them for one value. It writes `1.0` as `1`.
pub(super) fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len()
                && one
                    .iter()
                    .all(|(key, it)| other.get(key).is_some_and(|other| is_same(it, other)))
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len()
                && one.iter().zip(other).all(|(one, other)| is_same(one, other))
        }
        _ if one.is_f64() != other.is_f64() => {
            one.as_f64().is_some_and(|it| it.abs() < 9e15 && Some(it) == other.as_f64())
        }
        _ => one == other,
    }
}

/// The members of `one` that are not the same in `other`.
fn differing(one: &Map<String, Value>, other: &Map<String, Value>) -> Map<String, Value> {
    let mut found = Map::new();
    for (key, member) in one {
        let part = match (member, other.get(key)) {
            (_, Some(other)) if is_same(member, other) => continue,
            (Value::Object(member), Some(Value::Object(other))) => differing(member, other).into(),
            _ => member.clone(),
        };
        found.insert(key.clone(), part);
    }
    found
}
