//! The changes so far, and what the user is told of them.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;

use evenkeel_objects::{BadInput, Object, manifest::Edits};
use serde_json::{Value, json};

#[derive(Default)]
pub(crate) struct Draft<'a> {
    /// The whole input, by kind and name.
    named: HashMap<(&'a str, &'a str), Vec<&'a Object>>,
    indexes: HashMap<*const Object, usize>,
    edits: Edits,
    explanations: Vec<String>,
    changes: Vec<String>,
    summaries: Vec<String>,
    warnings: Vec<String>,
}

/// What to do to the input.
#[derive(Debug)]
pub struct Injection {
    /// The changes.
    pub edits: Edits,
    /// What was decided, and then a line about each change.
    pub notes: Vec<String>,
    /// For each workload, its mode and its sidecars' Secrets and ports.
    pub summaries: Vec<String>,
    /// What the user has to see to.
    pub warnings: Vec<String>,
}

/// One reason why the input cannot be injected. It names an object and the way forward.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{place}{cause}")]
pub struct Refusal {
    /// The file and line, with what parts them from the cause.
    place: String,
    cause: String,
}

/// Every such reason.
#[derive(Debug)]
pub struct Refusals(pub Vec<Refusal>);

impl<'a> Draft<'a> {
    pub fn new(objects: &'a [Arc<Object>]) -> Self {
        let mut this = Self::default();
        for (at, object) in objects.iter().enumerate() {
            this.named.entry((object.kind(), object.name())).or_default().push(object);
            this.indexes.insert(Arc::as_ptr(object), at);
        }
        this
    }

    /// The value of an object of the input, to change as `what` says.
    pub fn change(&mut self, object: &Object, what: impl Display) -> &mut Value {
        self.changes.push(format!("{}: {what}", object.reference()));
        self.edits.changed.entry(self.index(object)).or_insert_with(|| object.value.clone())
    }

    /// Adds `new` ahead of an object of the input, unless the input has one of that name.
    pub fn add(&mut self, ahead_of: &Object, new: Value) -> Result<(), Refusal> {
        let new = Object::live(new);
        let mut namesakes = self.named.get(&(new.kind(), new.name())).into_iter().flatten();
        if let Some(old) = namesakes.find(|old| ["", new.namespace()].contains(&old.namespace())) {
            return Err(refusal(old, "", "the sidecar needs this name: rename or remove it"));
        }
        self.changes.push(format!("{}: added", new.reference()));
        self.edits.before.entry(self.index(ahead_of)).or_default().push(new.value);
        Ok(())
    }

    /// Says what was decided about an object.
    pub fn explain(&mut self, object: &Object, what: impl Display) {
        self.explanations.push(format!("{}: {what}", object.reference()));
    }

    /// What is at `pointer` in an object of the input, after the changes so far.
    pub fn current<'o>(&'o self, object: &'o Object, pointer: &str) -> &'o Value {
        let value = self.edits.changed.get(&self.index(object)).unwrap_or(&object.value);
        value.pointer(pointer).unwrap_or(&Value::Null)
    }

    pub fn summarize(&mut self, object: &Object, summary: impl Display) {
        self.summaries.push(format!("{}: {summary}", object.reference()));
    }

    pub fn warn(&mut self, warning: impl Display) {
        self.warnings.push(warning.to_string());
    }

    pub fn finish(self) -> Injection {
        let notes = distinct([self.explanations, self.changes].concat());
        Injection {
            edits: self.edits,
            notes,
            summaries: distinct(self.summaries),
            warnings: distinct(self.warnings),
        }
    }

    fn index(&self, object: &Object) -> usize {
        self.indexes[&std::ptr::from_ref(object)]
    }
}

impl Refusal {
    /// One that is about no single object.
    pub(crate) fn of_input(cause: String) -> Self {
        Self { place: String::new(), cause }
    }
}

impl Refusals {
    /// The successes among `results`. The others are added to `refusals`.
    pub(crate) fn sift<T>(
        results: impl IntoIterator<Item = Result<T, Refusal>>,
        refusals: &mut Vec<Refusal>,
    ) -> Vec<T> {
        results.into_iter().filter_map(|it| it.map_err(|why| refusals.push(why)).ok()).collect()
    }

    pub(crate) fn first_cause(&self) -> &str {
        self.0.first().map_or("", |refusal| &refusal.cause)
    }

    /// The first cause, without the way forward that ends it.
    pub(crate) fn first_obstacle(&self) -> &str {
        let cause = self.first_cause();
        cause.rsplit_once(": ").map_or(cause, |(obstacle, _)| obstacle)
    }

    pub(crate) fn unless_empty(refusals: impl IntoIterator<Item = Refusal>) -> Result<(), Self> {
        let refusals = distinct(refusals);
        if refusals.is_empty() { Ok(()) } else { Err(Self(refusals)) }
    }
}

impl From<BadInput> for Refusal {
    fn from(mut input: BadInput) -> Self {
        let cause = std::mem::take(&mut input.cause);
        Self { place: input.to_string(), cause }
    }
}

impl From<Refusal> for Refusals {
    fn from(refusal: Refusal) -> Self {
        Self(vec![refusal])
    }
}

/// A refusal over the field at `pointer`, with its file and line.
pub(crate) fn refusal(object: &Object, pointer: &str, cause: impl Display) -> Refusal {
    let place = object.refuse(pointer, "").to_string();
    Refusal { place, cause: format!("{}: {cause}", object.reference()) }
}

/// The member `key`, which is made a map if it is anything else. A plan that loses something so is refused.
pub(crate) fn map<'v>(value: &'v mut Value, key: &str) -> &'v mut Value {
    if !value[key].is_object() {
        value[key] = Value::Object(Default::default());
    }
    &mut value[key]
}

/// Appends to the list `key` of a map.
pub(crate) fn push(value: &mut Value, key: &str, item: Value) {
    match &mut value[key] {
        Value::Array(items) => items.push(item),
        other => *other = vec![item].into(),
    }
}

/// Gives `container` the volume with this `name`, at `folder`.
pub(crate) fn mount_read_only(container: &mut Value, name: &str, folder: &str) {
    push(container, "volumeMounts", json!({"name": name, "mountPath": folder, "readOnly": true}));
}

/// The maps in the list at `pointer`.
pub(crate) fn maps<'v>(value: &'v mut Value, pointer: &str) -> impl Iterator<Item = &'v mut Value> {
    let list = value.pointer_mut(pointer).and_then(Value::as_array_mut);
    list.into_iter().flatten().filter(|item| item.is_object())
}

/// Sets the member `key` of the map at `pointer`.
pub(crate) fn set(value: &mut Value, pointer: &str, key: &str, new: impl Into<Value>) {
    if let Some(members) = value.pointer_mut(pointer).and_then(Value::as_object_mut) {
        members.insert(key.into(), new.into());
    }
}

/// Takes `key` out of the map at `pointer`.
pub(crate) fn remove(value: &mut Value, pointer: &str, key: &str) {
    value.pointer_mut(pointer).and_then(Value::as_object_mut).map(|members| members.remove(key));
}

/// Each of `items` once, where it first came.
pub(crate) fn distinct<T: Clone + Eq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}
