//! The user's objects as JSON.

use serde::Serialize;
use serde_json::Value;

pub(super) fn to_json(object: &impl Serialize) -> Value {
    serde_json::to_value(object).unwrap_or_else(|error| panic!("cannot encode the object: {error}"))
}
