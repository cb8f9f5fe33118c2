//! The parts of an object that server-side apply tells apart.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::fields::Path;
use crate::pointer::escaped;
use crate::schema::Schema;

/// Something that can be owned.
pub(crate) struct Member<'a> {
    /// Where it is in the object.
    pub pointer: String,
    pub schema: Option<&'a Schema>,
    /// Whether it is owned whole, and not part by part.
    pub is_leaf: bool,
    /// Whether it is a list's item or a map's entry, which is owned besides its parts.
    pub is_entry: bool,
}

/// All that can be owned in `object`. Of its metadata, a conversion can move only two maps.
pub(crate) fn members<'a>(schema: &'a Schema, object: &Value) -> BTreeMap<Path, Member<'a>> {
    let mut found = BTreeMap::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        if key == "metadata" {
            for map in ["labels", "annotations"].into_iter().filter(|map| value[map].is_object()) {
                let path = vec!["f:metadata".into(), format!("f:{map}")];
                collect(None, &value[map], path, format!("/metadata/{map}"), &mut found);
            }
        } else if key != "apiVersion" && key != "kind" {
            collect(
                schema.member(key),
                value,
                vec![format!("f:{key}")],
                format!("/{}", escaped(key)),
                &mut found,
            );
        }
    }
    found
}

fn collect<'a>(
    schema: Option<&'a Schema>,
    value: &Value,
    path: Path,
    pointer: String,
    found: &mut BTreeMap<Path, Member<'a>>,
) {
    let mut parts = Vec::new();
    match (value, schema) {
        (Value::Object(members), _) if schema.is_none_or(|it| it.map_type != "atomic") => {
            for (key, member) in members {
                parts.push((
                    format!("f:{key}"),
                    escaped(key),
                    schema.and_then(|it| it.member(key)),
                    member,
                ));
            }
        }
        (Value::Array(items), Some(list)) => {
            let prefix = if list.list_type == "map" { "k" } else { "v" };
            for (index, item) in items.iter().enumerate() {
                let step = list.identity_of(item).map(|identity| format!("{prefix}:{identity}"));
                parts.extend(
                    step.map(|step| (step, index.to_string(), list.items.as_deref(), item)),
                );
            }
        }
        _ => {}
    }
    let parent = path.split_last().and_then(|(step, rest)| Some((step, found.get(rest)?)));
    let is_entry = parent.is_some_and(|(step, parent)| {
        !parent
            .schema
            .zip(step.strip_prefix("f:"))
            .is_some_and(|(it, key)| it.properties.contains_key(key))
    });
    found.insert(
        path.clone(),
        Member { pointer: pointer.clone(), schema, is_leaf: parts.is_empty(), is_entry },
    );
    for (step, token, schema, part) in parts {
        collect(schema, part, [&path[..], &[step]].concat(), format!("{pointer}/{token}"), found);
    }
}
