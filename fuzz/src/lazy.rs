//! The target for `Lazy`, with the typed form as the judge.

use std::sync::Arc;

use evenkeel_core::lazy::{self, Lazy};
use evenkeel_core::patch::{self, Edit};
use evenkeel_core::review::{Denial, admission, decode};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

/// A review's object reads the same in both forms. Edited into the old object, it gets a patch with the
/// same result.
pub fn edits(input: &[u8]) {
    let Ok(body) = String::from_utf8(input.to_vec()).map(Arc::new) else { return };
    let (lazily, typed) = (lazy::parse(&body), admission::Request::parse::<Value>(&body));
    if let Ok((_, Ok(object))) = &lazily {
        look_into(object, 8);
    }
    let Ok((request, Ok(object @ Value::Object(_)))) = typed else { return };
    let mut lazy = lazily.unwrap().1.unwrap();
    assert_reads_as(&lazy, &object);

    let wanted = request.old_object.and_then(|old| decode::<Value>(&old).ok());
    let Some(wanted @ Value::Object(_)) = wanted else { return };
    let [before, after] = [&object, &wanted].map(|value| to_raw_value(value).unwrap());
    let Ok(expected) = patch::diff(&body, &admission::Request::OBJECT, &before, &after) else {
        return;
    };
    edit(&mut lazy, &object, &wanted).unwrap();
    assert_eq!(applied(&object, &lazy::patch(&body, &lazy).unwrap()), applied(&object, &expected));
}

/// It may be no JSON at all, which must not make it panic.
fn look_into(lazy: &Lazy, depth: u8) {
    _ = lazy.get::<bool>();
    let members = lazy.members().into_iter().flatten().map(|(_, member)| member);
    for inner in members.chain(lazy.items().unwrap_or_default()).filter(|_| depth > 0) {
        look_into(inner, depth - 1);
    }
}

fn assert_reads_as(lazy: &Lazy, value: &Value) {
    match value {
        Value::Object(members) => {
            let set = members.values().filter(|member| !member.is_null());
            assert_eq!(lazy.members().unwrap().count(), set.count());
            members.iter().for_each(|(key, member)| assert_reads_as(&lazy[key], member));
        }
        Value::Array(items) => {
            assert_eq!(lazy.items().unwrap().len(), items.len());
            for (lazy_item, item) in lazy.items().unwrap().iter().zip(items) {
                assert_reads_as(lazy_item, item);
            }
        }
        scalar => assert_eq!(lazy.get::<Value>().unwrap().unwrap_or_default(), *scalar),
    }
}

/// Makes `wanted` of `lazy`, which now reads as `present`, in the smallest steps.
fn edit(lazy: &mut Lazy, present: &Value, wanted: &Value) -> Result<(), Denial> {
    match (present, wanted) {
        _ if present == wanted => Ok(()),
        (Value::Object(old), Value::Object(new)) => {
            old.keys()
                .filter(|key| !new.contains_key(*key))
                .try_for_each(|key| lazy.remove(key))?;
            new.iter().try_for_each(|(key, member)| match old.get(key) {
                Some(present) => edit(&mut lazy[key], present, member),
                None => lazy[key].set(member),
            })
        }
        (Value::Array(old), Value::Array(new)) => {
            // From the front, so that the items that stay change their index.
            let surplus = old.len().saturating_sub(new.len());
            let mut index = 0..;
            lazy.retain(|_| Ok(index.next() >= Some(surplus)))?;
            for ((item, old), new) in lazy.items_mut()?.iter_mut().zip(&old[surplus..]).zip(new) {
                edit(item, old, new)?;
            }
            new.iter().skip(old.len()).try_for_each(|item| lazy.push(item))
        }
        _ => lazy.set(wanted),
    }
}

fn applied(object: &Value, operations: &[Edit]) -> Value {
    let operations: json_patch::Patch = serde_json::from_value(json!(operations)).unwrap();
    let mut result = object.clone();
    json_patch::patch(&mut result, &operations).unwrap();
    result
}
