//! How the API server prunes and defaults an object.

use evenkeel_core::scan::Node;
use serde_json::Value;
use serde_json::value::RawValue;

use super::node::{RESOURCE_FIELDS, Schema};

/// The fields of any resource's metadata, also of one that is embedded in another.
const METADATA: &str = "name namespace uid resourceVersion generation labels annotations managedFields \
    creationTimestamp deletionTimestamp deletionGracePeriodSeconds ownerReferences finalizers generateName \
    selfLink";

impl Schema {
    /// Takes out of `value` the fields that it has no place for, and the nulls that it neither allows
    /// nor has a default for.
    pub fn prune(&self, value: &mut Value) {
        match value {
            Value::Object(members) => members.retain(|key, member| match self.member(key) {
                Some(schema) => {
                    schema.prune(member);
                    !member.is_null() || schema.nullable || schema.default.is_some()
                }
                None => {
                    if let Some(metadata) =
                        member.as_object_mut().filter(|_| self.is_resource && key == "metadata")
                    {
                        metadata.retain(|key, it| {
                            !it.is_null() && METADATA.split_whitespace().any(|known| known == key)
                        });
                    }
                    self.leaves_alone(key)
                }
            }),
            Value::Array(items) => match &self.items {
                Some(schema) => items.iter_mut().for_each(|item| schema.prune(item)),
                None if self.is_open => {}
                None => items.iter_mut().for_each(|item| Self::default().prune(item)),
            },
            _ => {}
        }
    }

    /// Fills in the defaults.
    pub fn default_all(&self, value: &mut Value) {
        if let Some(default) = self.default.as_ref().filter(|_| value.is_null() && !self.nullable) {
            value.clone_from(default);
        }
        match value {
            Value::Object(members) => {
                for (key, schema) in &self.properties {
                    if let Some(default) = &schema.default {
                        members.entry(key).or_insert_with(|| default.clone());
                    }
                }
                for (key, member) in members {
                    self.member(key).into_iter().for_each(|schema| schema.default_all(member));
                }
            }
            Value::Array(items) => {
                self.items
                    .iter()
                    .for_each(|schema| items.iter_mut().for_each(|it| schema.default_all(it)));
            }
            _ => {}
        }
    }

    /// Takes out the nulls that mean the same as no member, which is how serde writes a `None`. A null
    /// is data in a map, in a free-form field, and where its absence would be refused or defaulted.
    pub fn remove_idle_nulls(&self, value: &mut Value) {
        match value {
            Value::Object(members) => members.retain(|key, member| {
                let Some(schema) = self.member(key) else { return true };
                schema.remove_idle_nulls(member);
                !member.is_null() || self.means_its_null(key)
            }),
            Value::Array(items) => {
                self.items.iter().for_each(|schema| {
                    items.iter_mut().for_each(|it| schema.remove_idle_nulls(it))
                });
            }
            _ => {}
        }
    }

    /// Gives `value` the free-form content of `other`, which is the same object in another spelling.
    pub fn take_free_content(&self, value: &mut Value, other: &Value) {
        match value {
            Value::Object(members) => members.retain(|key, member| {
                let field = self.member(key);
                match field {
                    Some(field) => field.take_free_content(member, &other[key]),
                    None => member.clone_from(&other[key]),
                }
                other.get(key).is_some() || field.is_some_and(|it| !it.is_open)
            }),
            Value::Array(items) => {
                let each = self.items.as_deref().unwrap_or(self);
                items
                    .iter_mut()
                    .enumerate()
                    .for_each(|(at, it)| each.take_free_content(it, &other[at]));
            }
            _ => {}
        }
    }

    /// Whether it has a free-form field.
    pub fn has_free_content(&self) -> bool {
        let parts = self.items.iter().chain(&self.values).map(Box::as_ref);
        self.is_open || parts.chain(self.properties.values()).any(Self::has_free_content)
    }

    /// Takes out of `value` what is there only because unknown fields are preserved.
    pub(crate) fn remove_free_content(&self, value: &mut Value) {
        match value {
            Value::Object(members) => members.retain(|key, member| match self.member(key) {
                Some(schema) => {
                    schema.remove_free_content(member);
                    !(schema.is_open && schema.kind.is_empty())
                }
                None => self.is_resource && RESOURCE_FIELDS.contains(&key.as_str()),
            }),
            Value::Array(items) => {
                let Some(schema) = &self.items else { return };
                items.retain(|_| !(schema.is_open && schema.kind.is_empty()));
                items.iter_mut().for_each(|item| schema.remove_free_content(item));
            }
            _ => {}
        }
    }

    /// Whether [`prune`](Self::prune) would take out a field of `value`. It parses only what it must.
    pub fn has_unknown_fields(&self, value: &RawValue) -> bool {
        self.is_exceeded_by(Node::of(value.get()))
    }

    /// Whether a null in the member `key` is more than its absence.
    pub(crate) fn means_its_null(&self, key: &str) -> bool {
        match self.properties.get(key) {
            Some(field) => {
                let is_needed = field.default.is_some() || self.required.iter().any(|it| it == key);
                field.nullable && (is_needed || field.is_open)
            }
            None => self.values.as_ref().map_or(self.is_open, |values| values.nullable),
        }
    }

    fn is_exceeded_by(&self, value: Node<'_>) -> bool {
        if let Some(schema) = &self.items {
            return value.is_list() && value.children().any(|item| schema.is_exceeded_by(item));
        }
        let is_unknown = |member: Node<'_>| {
            let key = member.key();
            match self.member(&key) {
                Some(schema) => schema.is_exceeded_by(member),
                None => !self.leaves_alone(&key),
            }
        };
        value.is_map() && value.children().any(is_unknown)
    }
}
