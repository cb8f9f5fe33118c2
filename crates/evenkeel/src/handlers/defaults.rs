//! A mutator's type may give a field a default that is not Kubernetes'.
//!
//! The patch is the difference that the handler made. So it misses a field that the type leaves out at its
//! default, and one that the handler sets to what the type had filled in.

use std::sync::atomic::{AtomicU32, Ordering};

use evenkeel_core::patch::{self, Edit, member_path};
use evenkeel_core::text::listed;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Only a webhook's first calls are looked at, since that parses each twice more.
const CALLS_LOOKED_AT: u32 = 32;

/// Parsed, a review takes many times its size in memory.
const LARGEST_LOOKED_AT: usize = 32 << 10;

/// A struct with `#[serde(flatten)]` does not tell its fields, so it is tried with those of pods and
/// workloads that mean something else when they are absent than at `false` or 0.
const SWITCHES: [&str; 4] =
    ["allowPrivilegeEscalation", "automountServiceAccountToken", "enableServiceLinks", "hostUsers"];
const NUMBERS: [&str; 7] = [
    "backoffLimit",
    "fsGroup",
    "replicas",
    "revisionHistoryLimit",
    "runAsGroup",
    "runAsUser",
    "terminationGracePeriodSeconds",
];

/// Why a handler that takes a built-in kind as a `T` could set a field, and make no patch. `objects` are
/// some that it may be sent.
pub(super) fn problem_of_type<T: DeserializeOwned + Serialize>(
    webhook: &str,
    objects: &[Value],
) -> Option<String> {
    let hidden = patch::hidden::<T>();
    if !hidden.is_empty() {
        return Some(problem_of_hiding(webhook, &listed(hidden, 5)));
    }
    objects.iter().find_map(|object| problem_with::<T>(webhook, object))
}

fn problem_of_hiding(webhook: &str, fields: &str) -> String {
    format!(
        "the type of {webhook} leaves out {fields} at its default, so setting that would make no patch \
         where an object lacks the field: make it an Option"
    )
}

fn problem_with<T: DeserializeOwned + Serialize>(webhook: &str, object: &Value) -> Option<String> {
    let filled_in = patch::filled_in(object, &as_seen_by::<T>(object)?);
    if !filled_in.is_empty() {
        return Some(problem(webhook, &filled_in));
    }
    let switches = SWITCHES.map(|key| (key, [json!(false), json!(true)]));
    let numbers = NUMBERS.map(|key| (key, [json!(0), json!(1)]));
    let parents = objects_in(object, "");
    for (key, candidates) in switches.iter().chain(&numbers) {
        let left_out = |parent: &String| left_out::<T>(object.clone(), parent, key, candidates);
        if parents.iter().filter_map(left_out).any(|value| value == candidates[0]) {
            return Some(problem_of_hiding(webhook, key));
        }
    }
    None
}

/// The pointers to the objects in `value`, which is at `pointer`.
fn objects_in(value: &Value, pointer: &str) -> Vec<String> {
    match value {
        Value::Object(members) => {
            let within =
                |(key, member): (&String, _)| objects_in(member, &member_path(pointer, key));
            members.iter().flat_map(within).chain([pointer.into()]).collect()
        }
        Value::Array(items) if !items.is_empty() => objects_in(&items[0], &format!("{pointer}/0")),
        _ => Vec::new(),
    }
}

/// Says what is wrong with a type that fills in these `fields`.
fn problem(webhook: &str, fields: &[String]) -> String {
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
        if self.0.load(Ordering::Relaxed) >= CALLS_LOOKED_AT || review.len() > LARGEST_LOOKED_AT {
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

/// The bool or number that `T` leaves out at `path`.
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
    left_out::<T>(serde_json::from_str(after).ok()?, parent, key, &candidates)
}

/// Of two values for the member `key` of `parent`, the one that `T` leaves out while it writes the other.
fn left_out<T: DeserializeOwned + Serialize>(
    mut object: Value,
    parent: &str,
    key: &str,
    candidates: &[Value; 2],
) -> Option<Value> {
    let mut skipped = Vec::new();
    for candidate in candidates {
        object.pointer_mut(parent)?.as_object_mut()?.insert(key.into(), candidate.clone());
        if as_seen_by::<T>(&object)?.pointer(&format!("{parent}/{key}")).is_none() {
            skipped.push(candidate.clone());
        }
    }
    <[Value; 1]>::try_from(skipped).ok().map(|[value]| value)
}

fn as_seen_by<T: DeserializeOwned + Serialize>(object: &Value) -> Option<Value> {
    serde_json::to_value(T::deserialize(object).ok()?).ok()
}

#[test]
fn a_large_review_is_not_looked_at() {
    let lookout = Lookout::default();
    for (size, looked_at) in [(LARGEST_LOOKED_AT + 1, 0), (LARGEST_LOOKED_AT, 1)] {
        lookout.look("a", &" ".repeat(size), "{}");
        assert_eq!(lookout.0.load(Ordering::Relaxed), looked_at);
    }
}
