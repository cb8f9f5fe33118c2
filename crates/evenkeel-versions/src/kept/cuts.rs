//! Tells what server-side apply has cut out of an object, from what it merely lacks.
//!
//! An object that has been cut must come back without those fields, or they are never removed. One that
//! has not may be on its way to a validator, which counts on every required or defaulted field.

use std::collections::BTreeSet;

use evenkeel_core::patch::is_zero;
use serde_json::Value;

use super::provenance::applied_in;
use crate::definition::Version;
use crate::fields::Path;
use crate::members::{Member, members};
use crate::pointer;
use crate::schema::Schema;

/// Whether `object` lacks what every object in `version` has, or what its own `managedFields` list.
pub(super) fn is_cut(object: &Value, version: &Version) -> bool {
    let present = members(&version.schema, object);
    // A null that was applied is owned, though it is not there.
    let is_missed = |path: &Path| {
        !present.contains_key(path)
            && schema_at(&version.schema, path).is_some_and(|it| !it.nullable)
    };
    let lacks_a_field = |(schema, value): (&Schema, &Value)| {
        let mut certain = schema.properties.keys().filter(|key| is_certain(schema, key));
        value.is_object() && certain.any(|key| value.get(key).is_none())
    };
    let mut objects = present.values().filter_map(|it| it.schema.zip(object.pointer(&it.pointer)));
    object["metadata"].get("uid").is_none()
        || lacks_a_field((&version.schema, object))
        || objects.any(lacks_a_field)
        || applied_in(object, version).iter().any(is_missed)
}

/// Whether a field that was `applied` in `version` has a value there only once the object is `filled`.
/// Then it has been cut in some other version, or else it was applied as empty.
pub(super) fn lacks_applied(
    applied: &BTreeSet<Path>,
    version: &Version,
    plain: &Value,
    filled: &Value,
) -> bool {
    let [plain_members, filled_members] = [plain, filled].map(|it| members(&version.schema, it));
    let is_set = |object: &Value, member: Option<&Member<'_>>| {
        member.and_then(|it| object.pointer(&it.pointer)).is_some_and(|value| !is_zero(value))
    };
    // A list is not owned itself if its items are.
    let mut paths = applied.iter().flat_map(|path| (1..=path.len()).map(|end| &path[..end]));
    paths.any(|path| {
        is_set(filled, filled_members.get(path)) && !is_set(plain, plain_members.get(path))
    })
}

/// Takes out of `whole` the optional fields that `reduced` lacks. Those with a default stay, unless the
/// object `seems_cut`.
pub(super) fn remove_optional(
    whole: &mut Value,
    reduced: &Value,
    version: &Version,
    seems_cut: bool,
) {
    let left = members(&version.schema, reduced);
    for (path, member) in members(&version.schema, whole) {
        let Some((step, parent)) = path.split_last().filter(|_| !left.contains_key(&path)) else {
            continue;
        };
        let Some((parent, key)) = schema_at(&version.schema, parent).zip(step.strip_prefix("f:"))
        else {
            continue;
        };
        let is_required = parent.required.iter().any(|it| it == key);
        if !is_certain(parent, key) || (seems_cut && !is_required) {
            pointer::remove(whole, &member.pointer);
        }
    }
}

/// Takes out of `restored` each list that is owned whole, is not in `plain`, and has items in `filled`.
pub(super) fn remove_cut_lists(
    schema: &Schema,
    restored: &mut Value,
    plain: &Value,
    filled: &Value,
) {
    let (plain_members, filled_members) = (members(schema, plain), members(schema, filled));
    for (path, member) in members(schema, restored) {
        let made_up =
            filled_members.get(&path).and_then(|it| filled.pointer(&it.pointer)?.as_array());
        let is_cut =
            made_up.is_some_and(|items| !items.is_empty()) && !plain_members.contains_key(&path);
        if member.is_leaf && is_cut {
            pointer::remove(restored, &member.pointer);
        }
    }
}

/// Whether an object that has been validated is sure to have the field `key`.
fn is_certain(schema: &Schema, key: &str) -> bool {
    schema.required.iter().any(|it| it == key)
        || schema.properties.get(key).is_some_and(|it| it.default.is_some())
}

fn schema_at<'a>(root: &'a Schema, path: &[String]) -> Option<&'a Schema> {
    path.iter().try_fold(root, |schema, step| match step.strip_prefix("f:") {
        Some(key) => schema.member(key),
        None => schema.items.as_deref(),
    })
}
