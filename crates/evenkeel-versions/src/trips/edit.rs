//! The edits that a client makes between the two conversions of a trip.

use serde_json::Value;

use crate::kept::SEAL;
use crate::schema::Schema;

/// One way to edit an object. It is made everywhere that the schema allows it, so that the same edit of
/// a smaller object shows the same fault.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Edit {
    RemoveFirst,
    Reverse,
    Append,
    RemoveFirstAndAppend,
    ChangeValues,
    RemoveValues,
}

impl Edit {
    pub const ALL: [Self; 6] = [
        Self::RemoveFirst,
        Self::Reverse,
        Self::Append,
        Self::RemoveFirstAndAppend,
        Self::ChangeValues,
        Self::RemoveValues,
    ];

    /// As in "after a client has ...".
    pub fn words(self) -> &'static str {
        match self {
            Self::RemoveFirst => "removed a list's first item",
            Self::Reverse => "reversed a list",
            Self::Append => "added an item to a list",
            Self::RemoveFirstAndAppend => "removed a list's first item and added another",
            Self::ChangeValues => "changed a value",
            Self::RemoveValues => "removed a value",
        }
    }

    /// Whether each item that stays in a list is as it was, but for the lists within it.
    pub fn keeps_items(self) -> bool {
        ![Self::ChangeValues, Self::RemoveValues].contains(&self)
    }

    /// `object` with this edit. Nothing, if that changes nothing or the schema would refuse it.
    pub fn of(self, object: &Value, schema: &Schema) -> Option<Value> {
        let mut edited = object.clone();
        for (key, member) in edited.as_object_mut()?.iter_mut().filter(|(key, _)| *key != "status")
        {
            schema.member(key).into_iter().for_each(|field| self.make(field, member));
        }
        schema.default_all(&mut edited);
        (edited != *object && schema.violations(&edited).is_empty()).then_some(edited)
    }

    fn make(self, schema: &Schema, value: &mut Value) {
        let before = value.clone();
        match value {
            Value::Object(members) => members.retain(|key, member| {
                let Some(field) = schema.member(key).filter(|_| key != SEAL) else { return true };
                self.make(field, member);
                let is_value = !member.is_object() && !member.is_array();
                self != Self::RemoveValues || !is_value || schema.required.contains(key)
            }),
            Value::Array(items) => {
                let Some(each) = &schema.items else { return };
                items.iter_mut().for_each(|item| self.make(each, item));
                self.make_in_list(each, items);
            }
            _ if self == Self::ChangeValues => {
                *value = another(schema, value).unwrap_or(value.take())
            }
            _ => {}
        }
        if schema.flaw(value).is_some() {
            *value = before;
        }
    }

    fn make_in_list(self, each: &Schema, items: &mut Vec<Value>) {
        let Some(mut new) = items.first().cloned() else { return };
        Self::ChangeValues.make(each, &mut new);
        if [Self::Append, Self::RemoveFirstAndAppend].contains(&self) && !items.contains(&new) {
            items.push(new);
        }
        match self {
            Self::RemoveFirst | Self::RemoveFirstAndAppend => _ = items.remove(0),
            Self::Reverse => items.reverse(),
            _ => {}
        }
    }
}

/// Another value that the schema allows.
fn another(schema: &Schema, value: &Value) -> Option<Value> {
    let near = match value {
        Value::Bool(it) => vec![(!it).into()],
        Value::Number(number) => {
            let steps = [1, -1].into_iter().filter_map(|step| number.as_i64()?.checked_add(step));
            steps.map(Value::from).collect()
        }
        // Only the webhook may know what a text with a format can be.
        Value::String(text) if schema.format.is_empty() && !schema.is_int_or_string => {
            vec![format!("{text}x").into()]
        }
        _ => Vec::new(),
    };
    let mut others = schema.choices.iter().cloned().chain(near);
    others.find(|other| other != value && schema.flaw(other).is_none())
}
