//! The answer that shows that the webhooks ran.

use std::collections::BTreeMap;

use serde_json::Value;

/// What the API server fills in afresh each time.
const ITS_OWN: [&str; 5] = [
    "/metadata/creationTimestamp",
    "/metadata/generation",
    "/metadata/managedFields",
    "/metadata/resourceVersion",
    "/metadata/uid",
];

/// How a request went wrong.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fault {
    /// It was refused, with this message.
    Failed(String),
    /// It succeeded without a default or a denial that it should have met.
    Unchecked(String),
}

/// The API server's message, for a request that it did not carry out.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Refused(pub String);

/// What only a webhook that ran can have caused.
#[derive(Debug, Clone)]
pub enum Expectation {
    /// The object comes back with each of these JSON pointers as it is wanted.
    Fields(Vec<(String, Wanted)>),
    /// A webhook denies it, in words that include these.
    Denial(String),
}

/// What one field must be.
#[derive(Debug, Clone, PartialEq)]
pub enum Wanted {
    /// This value.
    Value(Value),
    /// Any value.
    Present,
    /// Left out.
    Absent,
}

impl Expectation {
    /// The object comes back with `value` at `pointer`.
    pub fn field(pointer: &str, value: impl Into<Value>) -> Self {
        Self::Fields(vec![(pointer.into(), Wanted::Value(value.into()))])
    }

    /// What the healthy `answers` to `sent` all have in common. What they only repeat from the
    /// `stored` object is left out, since others may change that.
    pub(crate) fn learn(sent: &Value, stored: &Value, answers: &[Value]) -> Self {
        let mut fields = Vec::new();
        let every = |pointer: &str, holds: &dyn Fn(Option<&Value>) -> bool| {
            answers.iter().all(|answer| holds(answer.pointer(pointer)))
        };
        for (pointer, value) in answers.first().map(leaves).unwrap_or_default() {
            if sent.pointer(&pointer).is_none() && stored.pointer(&pointer) == Some(value) {
                continue;
            }
            // An added annotation often tells which replica ran, or on which day.
            let is_a_stamp = pointer.contains("/annotations/") && sent.pointer(&pointer).is_none();
            if every(&pointer, &|other| other == Some(value)) && !is_a_stamp {
                fields.push((pointer, Wanted::Value(value.clone())));
            } else if every(&pointer, &|other| other.is_some()) {
                fields.push((pointer, Wanted::Present));
            }
        }
        let removed = leaves(sent).into_keys().filter(|at| every(at, &|other| other.is_none()));
        fields.extend(removed.map(|pointer| (pointer, Wanted::Absent)));
        // An object that exists has a status, and its controller may change that at any time.
        let is_ours = |at: &str| {
            !at.starts_with("/status/") && !ITS_OWN.iter().any(|own| at.starts_with(own))
        };
        fields.retain(|(pointer, _)| is_ours(pointer));
        Self::Fields(fields)
    }

    pub(super) fn judge(&self, answer: Result<Value, Refused>) -> Result<(), Fault> {
        match (self, answer) {
            (Self::Fields(fields), Ok(object)) => {
                fields.iter().try_for_each(|(pointer, wanted)| {
                    // The value is not quoted, since the sample may be a Secret.
                    let problem = match (wanted, object.pointer(pointer)) {
                        (Wanted::Absent, Some(_)) => "was not removed",
                        (Wanted::Present | Wanted::Value(_), None) => "is missing",
                        (Wanted::Value(wanted), Some(found)) if wanted != found => {
                            "has another value"
                        }
                        _ => return Ok(()),
                    };
                    Err(Fault::Unchecked(format!("{pointer} {problem}")))
                })
            }
            (Self::Denial(words), Ok(_)) => {
                Err(Fault::Unchecked(format!("not denied with: {words}")))
            }
            (Self::Denial(words), Err(Refused(message))) if message.contains(words) => Ok(()),
            (_, Err(Refused(message))) => Err(Fault::Failed(message)),
        }
    }
}

fn leaves(value: &Value) -> BTreeMap<String, &Value> {
    let mut leaves = BTreeMap::new();
    let mut open = vec![(String::new(), value)];
    while let Some((pointer, value)) = open.pop() {
        let child =
            |step: &str| format!("{pointer}/{}", step.replace('~', "~0").replace('/', "~1"));
        match value {
            Value::Object(members) if !members.is_empty() => {
                open.extend(members.iter().map(|(key, value)| (child(key), value)));
            }
            Value::Array(items) if !items.is_empty() => {
                open.extend(items.iter().enumerate().map(|(at, v)| (child(&at.to_string()), v)));
            }
            leaf => _ = leaves.insert(pointer, leaf),
        }
    }
    leaves
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_expected_answer_passes() {
        let blue = Expectation::field("/color", "blue");
        let denial = Expectation::Denial("too many".into());
        assert_eq!(blue.judge(Ok(json!({"color": "blue"}))), Ok(()));
        assert_eq!(denial.judge(Err(Refused("denied the request: too many".into()))), Ok(()));
        for expectation in [blue, denial] {
            assert!(matches!(expectation.judge(Ok(json!({}))), Err(Fault::Unchecked(_))));
            assert!(matches!(expectation.judge(Err(Refused("EOF".into()))), Err(Fault::Failed(_))));
        }
    }

    #[test]
    fn a_skipped_change_fails_and_a_value_that_varies_does_not() {
        let answer = |token: u8, replica: &str| {
            let metadata = json!({"uid": token, "annotations": {"a/by": replica}});
            let scaled = replica.len() - 2;
            json!({"metadata": metadata, "size": 2, "token": token, "scaled": scaled})
        };
        let sent = json!({"size": 1, "debug": true});
        let learnt =
            Expectation::learn(&sent, &json!({"scaled": 1}), &[answer(1, "one"), answer(2, "one")]);
        assert_eq!(learnt.judge(Ok(answer(3, "three"))), Ok(()));
        for (key, value) in [("size", json!(1)), ("debug", json!(true)), ("metadata", json!({}))] {
            let mut skipped = answer(3, "three");
            skipped[key] = value;
            assert!(matches!(learnt.judge(Ok(skipped)), Err(Fault::Unchecked(_))), "{key}");
        }
    }
}
