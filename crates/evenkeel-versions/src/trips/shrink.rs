//! Makes an object as small as it can be while it still shows a fault.

use serde_json::Value;

use super::fault::{Fault, Unreachable};
use super::trip::Trip;
use crate::schema::Schema;

/// How many trips one object may take.
const TRIPS: usize = 400;

/// What an object is known by. A real one's other metadata goes.
const IDENTITY: [&str; 5] =
    ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace", "/metadata/uid"];

/// The object, and the fault as it shows on that.
pub(super) async fn shrink(
    trip: Trip<'_>,
    mut object: Value,
    mut fault: Fault,
) -> Result<(Value, Fault), Unreachable> {
    let (schema, mut trips_left) = (&trip.from.schema, TRIPS);
    // From the top down, and a list from its end, so that no pointer moves while it waits.
    let mut waiting = parts(&object, "");
    while let Some(pointer) = waiting.pop().filter(|_| trips_left > 0) {
        for mut smaller in smaller(&object, &pointer) {
            schema.default_all(&mut smaller);
            if smaller == object || !schema.violations(&smaller).is_empty() {
                continue;
            }
            trips_left = trips_left.saturating_sub(1);
            if let Some(again) =
                trip.faults_of(&smaller).await?.into_iter().find(|it| it.is_like(&fault))
            {
                (object, fault) = (smaller, again);
                break;
            }
        }
        waiting.extend(object.pointer(&pointer).into_iter().flat_map(|it| parts(it, &pointer)));
    }
    Ok((object, fault))
}

/// The path of the first value that shrinking could neither take out nor make plain. It is empty if
/// there is none, and so any object will do.
pub(super) fn culprit(schema: &Schema, value: &Value, path: &str) -> Option<String> {
    let open = Schema::open();
    match value {
        Value::Object(members) => members.iter().find_map(|(key, member)| {
            let (field, path) = (schema.member(key)?, schema.path_to(path, key));
            let is_needed = schema.required.contains(key) || field.default.as_ref() == Some(member);
            culprit(field, member, &path).or((!is_needed).then_some(path))
        }),
        Value::Array(items) => {
            let (each, path) = (schema.items.as_deref().unwrap_or(&open), format!("{path}[*]"));
            let within = items.iter().find_map(|item| culprit(each, item, &path));
            within.or((items.len() > schema.fewest).then_some(path))
        }
        _ => {
            let could_be_plain =
                plain(value).is_some_and(|it| it != *value && schema.flaw(&it).is_none());
            (could_be_plain && schema.default.as_ref() != Some(value)).then(|| path.into())
        }
    }
}

fn parts(value: &Value, pointer: &str) -> Vec<String> {
    let pointers = crate::pointer::within(value, pointer).into_iter();
    pointers.filter(|pointer| !IDENTITY.contains(&pointer.as_str())).collect()
}

/// `object` without what is at `pointer`, and then with a plain value there.
fn smaller(object: &Value, pointer: &str) -> Vec<Value> {
    let (mut without, mut plainer) = (object.clone(), object.clone());
    if pointer != "/metadata" {
        crate::pointer::remove(&mut without, pointer);
    }
    if let Some(value) = plainer.pointer_mut(pointer).filter(|_| !pointer.starts_with("/metadata"))
    {
        *value = plain(value).unwrap_or(value.take());
    }
    vec![without, plainer]
}

fn plain(value: &Value) -> Option<Value> {
    match value {
        Value::Number(_) => Some(1.into()),
        Value::String(_) => Some("a".into()),
        Value::Bool(_) => Some(true.into()),
        _ => None,
    }
}
