//! Tells a null that is data from one that stands for nothing.

use serde::Serialize;
use serde_json::Value;
use serde_value::Value as Shape;

use super::replay::Edit;

/// `value` as JSON, in which a `None` is no member and a `Value::Null` is a null one. serde_json writes
/// the two alike, and only the second may reach a free-form field.
pub fn encode(value: &impl Serialize, likely_size: usize) -> serde_json::Result<String> {
    let mut json = Vec::with_capacity(likely_size);
    serde_json::to_writer(&mut json, value)?;
    if memchr::memmem::find(&json, b"\":null").is_some()
        && let Ok(shape) = serde_value::to_value(value)
    {
        let mut parsed = serde_json::from_slice(&json)?;
        remove_nones(&mut parsed, &shape);
        return Ok(parsed.to_string());
    }
    String::from_utf8(json).map_err(serde::ser::Error::custom)
}

/// Has a null mean "remove this" wherever it cannot be data: in the metadata, and in all of an object
/// whose kind has no free-form field. Go would read a null label as an empty one.
pub fn settle_nulls(patch: Vec<Edit>, has_free_form_fields: bool) -> Vec<Edit> {
    let is_typed =
        |path: &str| !has_free_form_fields || path == "/metadata" || path.starts_with("/metadata/");
    let settle = |edit| match edit {
        Edit::Add { path, value } if is_typed(&path) => {
            let is_item = path.rsplit('/').next().is_some_and(|it| it.parse::<usize>().is_ok());
            (is_item || !value.is_null()).then(|| Edit::Add { path, value: without_nulls(&value) })
        }
        Edit::Replace { path, value } if is_typed(&path) => Some(match value {
            Value::Null => Edit::Remove { path },
            value => Edit::Replace { path, value: without_nulls(&value) },
        }),
        edit => Some(edit),
    };
    patch.into_iter().filter_map(settle).collect()
}

/// `value` with no null member at any depth.
pub fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let set = members.iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key.clone(), without_nulls(value))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        scalar => scalar.clone(),
    }
}

/// Whether `value` is a `None`, which serde_json writes as null.
pub(crate) fn is_none(value: &impl Serialize) -> bool {
    serde_value::to_value(value).is_ok_and(|shape| shape == Shape::Option(None))
}

fn remove_nones(value: &mut Value, shape: &Shape) {
    match (value, shape) {
        (value, Shape::Option(Some(inner)) | Shape::Newtype(inner)) => remove_nones(value, inner),
        (Value::Array(items), Shape::Seq(shapes)) => {
            items.iter_mut().zip(shapes).for_each(|(item, shape)| remove_nones(item, shape));
        }
        (Value::Object(members), Shape::Map(shapes)) => members.retain(|key, member| {
            let shape = shapes.get(&Shape::String(key.clone()));
            shape.into_iter().for_each(|shape| remove_nones(member, shape));
            shape != Some(&Shape::Option(None))
        }),
        _ => {}
    }
}
