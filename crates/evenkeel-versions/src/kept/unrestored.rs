//! Finds what an annotation keeps and a conversion does not put back, which a rewrite would lose for good.

use serde_json::{Map, Value};

use super::notes::Notes;
use super::record::is_same;
use crate::definition::Version;
use crate::schema::Schema;

/// The paths of the values that are kept on `old`, and are not in `converted` although no client has edited
/// them. That is the same object in `version`.
pub fn unrestored(old: &Value, converted: &Value, version: &Version) -> Vec<String> {
    let (notes, mut found) = (Notes::take(&mut old.clone()), Vec::new());
    // A version that keeps something itself is not the hub.
    let is_hub = Notes::take(&mut converted.clone()).kept.is_none();
    let records = notes.kept.iter().filter(|_| is_hub).chain(notes.by_version.get(&version.name));
    for record in records {
        collect(&version.schema, "", converted, Some(&record.left), &record.whole, &mut found);
    }
    found
}

fn collect(
    schema: &Schema,
    path: &str,
    now: &Value,
    left: Option<&Map<String, Value>>,
    whole: &Map<String, Value>,
    found: &mut Vec<String>,
) {
    for (key, whole) in whole {
        let Some(field) = schema.member(key) else { continue };
        let (now, left, path) =
            (&now[key], left.and_then(|it| it.get(key)), schema.path_to(path, key));
        match whole.as_object().filter(|_| now.is_object()) {
            Some(whole) => {
                collect(field, &path, now, left.and_then(Value::as_object), whole, found)
            }
            None if is_same(now, left.unwrap_or_default()) && !is_same(now, whole) => {
                found.push(path)
            }
            None => {}
        }
    }
}
