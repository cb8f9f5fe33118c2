//! The changes so far, and what the user is told of them.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use evenkeel_core::audit::Object;
use evenkeel_core::audit::manifest::Edits;
use serde_json::Value;

pub(super) struct Draft<'a> {
    /// The whole input.
    pub objects: &'a [Arc<Object>],
    indexes: HashMap<*const Object, usize>,
    edits: Edits,
    changes: Vec<String>,
    warnings: Vec<String>,
}

/// Why the input cannot be injected. Each names an object and the way forward.
pub(super) struct Refusals(pub Vec<String>);

impl<'a> Draft<'a> {
    pub fn new(objects: &'a [Arc<Object>]) -> Self {
        let indexes = objects.iter().enumerate().map(|(at, object)| (Arc::as_ptr(object), at));
        Self {
            objects,
            indexes: indexes.collect(),
            edits: Edits::default(),
            changes: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// The value of an object of the input, to change as `what` says.
    pub fn change(&mut self, object: &Object, what: impl Display) -> &mut Value {
        note(&mut self.changes, format!("{}: {what}", object.reference()));
        self.edits.changed.entry(self.index(object)).or_insert_with(|| object.value.clone())
    }

    /// Adds `new` ahead of an object of the input, unless the input has one of that name.
    pub fn add(&mut self, ahead_of: &Object, new: Value) -> Result<(), String> {
        let new = Object::live(new);
        let is_it = |old: &&Arc<Object>| {
            (old.kind(), old.name()) == (new.kind(), new.name())
                && ["", new.namespace()].contains(&old.namespace())
        };
        if let Some(old) = self.objects.iter().find(is_it) {
            return Err(refusal(old, "", "the sidecar needs this name: rename or remove it"));
        }
        note(&mut self.changes, format!("{}: added", new.reference()));
        self.edits.before.entry(self.index(ahead_of)).or_default().push(new.value);
        Ok(())
    }

    pub fn warn(&mut self, warning: impl Display) {
        note(&mut self.warnings, format!("warning: {warning}"));
    }

    /// The edits, and the lines for stderr.
    pub fn finish(self) -> (Edits, Vec<String>) {
        (self.edits, [self.changes, self.warnings].concat())
    }

    fn index(&self, object: &Object) -> usize {
        self.indexes[&std::ptr::from_ref(object)]
    }
}

impl Refusals {
    pub fn unless_empty(refusals: Vec<String>) -> Result<(), Self> {
        let mut distinct = Vec::new();
        refusals.into_iter().for_each(|refusal| note(&mut distinct, refusal));
        if distinct.is_empty() { Ok(()) } else { Err(Self(distinct)) }
    }
}

impl From<String> for Refusals {
    fn from(refusal: String) -> Self {
        Self(vec![refusal])
    }
}

/// A refusal over the field at `pointer`, with its file and line.
pub(super) fn refusal(object: &Object, pointer: &str, cause: impl Display) -> String {
    object.refuse(pointer, format!("{}: {cause}", object.reference())).to_string()
}

/// The member `key`, which is made a map if it is anything else.
pub(super) fn map<'v>(value: &'v mut Value, key: &str) -> &'v mut Value {
    if !value[key].is_object() {
        value[key] = Value::Object(Default::default());
    }
    &mut value[key]
}

/// Appends to the list `key` of a map.
pub(super) fn push(value: &mut Value, key: &str, item: Value) {
    match &mut value[key] {
        Value::Array(items) => items.push(item),
        other => *other = vec![item].into(),
    }
}

/// The maps in the list at `pointer`.
pub(super) fn maps<'v>(value: &'v mut Value, pointer: &str) -> impl Iterator<Item = &'v mut Value> {
    let list = value.pointer_mut(pointer).and_then(Value::as_array_mut);
    list.into_iter().flatten().filter(|item| item.is_object())
}

/// Sets the member `key` of the map at `pointer`.
pub(super) fn set(value: &mut Value, pointer: &str, key: &str, new: impl Into<Value>) {
    if let Some(members) = value.pointer_mut(pointer).and_then(Value::as_object_mut) {
        members.insert(key.into(), new.into());
    }
}

/// Takes `key` out of the map at `pointer`.
pub(super) fn remove(value: &mut Value, pointer: &str, key: &str) {
    value.pointer_mut(pointer).and_then(Value::as_object_mut).map(|members| members.remove(key));
}

fn note(notes: &mut Vec<String>, note: String) {
    if !notes.contains(&note) {
        notes.push(note);
    }
}
