//! A mutator's type may give a field a default that is not Kubernetes'.
//!
//! The patch is the difference that the handler made. So it misses a field that the type leaves out at its
//! default, and one that the handler sets to what the type had filled in.

use std::sync::atomic::{AtomicU32, Ordering};

use evenkeel_core::patch::{self, Edit};
use evenkeel_core::text::listed;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Only a webhook's first calls are looked at, since that parses each twice more.
const CALLS_LOOKED_AT: u32 = 32;

/// The fields that `T` fills in where `object` has none.
pub(super) fn filled_in<T: DeserializeOwned + Serialize>(object: &Value) -> Vec<String> {
    as_seen_by::<T>(object).map_or(Vec::new(), |seen| patch::filled_in(object, &seen))
}

/// Says what is wrong with a type that fills in these `fields`.
pub(crate) fn problem(webhook: &str, fields: &[String]) -> String {
    format!(
        "the type of {webhook} fills in {} where an object has none, so setting that same value would \
         make no patch: make the field an Option, or if it is only read, add #[serde(skip_serializing)]",
        listed(fields, 5)
    )
}

/// Logs that problem once, for the objects that no manifest could be checked against.
#[derive(Default)]
pub(super) struct Lookout(AtomicU32);

impl Lookout {
    /// `seen` is the object of `review`, as the handler's type encodes it.
    pub fn look(&self, webhook: &str, review: &str, seen: &str) {
        if self.0.load(Ordering::Relaxed) >= CALLS_LOOKED_AT {
            return;
        }
        self.0.fetch_add(1, Ordering::Relaxed);
        let [review, seen] =
            [review, seen].map(|it| serde_json::from_str(it).unwrap_or(Value::Null));
        let object = &review["request"]["object"];
        let fields = patch::filled_in(object, &seen);
        if object.is_object() && !fields.is_empty() {
            self.0.store(CALLS_LOOKED_AT, Ordering::Relaxed);
            tracing::warn!("{}", problem(webhook, &fields));
        }
    }
}

/// Sets each bool or number that `patch` removes only because `T` leaves it out at its default. Kubernetes
/// would give the removed field its own default. `before` and `after` are the object as `T` encodes it.
pub(super) fn restore_skipped<T: DeserializeOwned + Serialize>(
    patch: &mut [Edit],
    before: &str,
    after: &str,
) {
    for edit in patch {
        if let Edit::Remove { path } = edit
            && let Some(value) = skipped_at::<T>(path, before, after)
        {
            *edit = Edit::Replace { path: std::mem::take(path), value };
        }
    }
}

/// Of two values, the one that `T` leaves out at `path` while it writes the other.
fn skipped_at<T: DeserializeOwned + Serialize>(
    path: &str,
    before: &str,
    after: &str,
) -> Option<Value> {
    let (parent, key) = path.rsplit_once('/')?;
    let member = format!("\"{key}\":");
    let mut starts = before.split(&member).skip(1).filter_map(|value| value.chars().next());
    let candidates = starts.find_map(|start| match start {
        't' | 'f' => Some([json!(false), json!(true)]),
        '-' | '0'..='9' => Some([json!(0), json!(1)]),
        _ => None,
    })?;
    let mut object: Value = serde_json::from_str(after).ok()?;
    let mut skipped = Vec::new();
    for candidate in candidates {
        object.pointer_mut(parent)?.as_object_mut()?.insert(key.into(), candidate.clone());
        if as_seen_by::<T>(&object)?.pointer(path).is_none() {
            skipped.push(candidate);
        }
    }
    <[Value; 1]>::try_from(skipped).ok().map(|[value]| value)
}

fn as_seen_by<T: DeserializeOwned + Serialize>(object: &Value) -> Option<Value> {
    serde_json::to_value(T::deserialize(object).ok()?).ok()
}
