//! Parses only the parts of an object that an edit touched.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// Each level reads its text once more, so past this depth the rest is parsed whole.
const MAX_DEPTH: usize = 4;

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

type Members<'a> = BTreeMap<Key<'a>, &'a RawValue>;

/// The raw object and its typed view before and after, as values that lack every member whose text
/// is the same before and after.
pub(super) fn changed_parts(texts: [&RawValue; 3], depth: usize) -> serde_json::Result<[Value; 3]> {
    if depth == MAX_DEPTH || !texts.iter().all(|text| text.get().starts_with('{')) {
        let [raw, before, after] = texts.map(parse);
        return Ok([raw?, before?, after?]);
    }
    let [raw, before, after] = texts.map(parse::<Members<'_>>);
    let all = [raw?, before?, after?];
    let mut parts = [Map::new(), Map::new(), Map::new()];
    let added = all[2].keys().filter(|key| !all[1].contains_key(key));
    for key in all[1].keys().chain(added) {
        let values = match all.each_ref().map(|members| members.get(key).copied()) {
            [_, Some(before), Some(after)] if before.get() == after.get() => continue,
            [Some(raw), Some(before), Some(after)] => {
                changed_parts([raw, before, after], depth + 1)?.map(Some)
            }
            some => {
                let [raw, before, after] = some.map(|text| text.map(parse).transpose());
                [raw?, before?, after?]
            }
        };
        for (part, value) in parts.iter_mut().zip(values) {
            part.extend(value.map(|value| (key.0.to_string(), value)));
        }
    }
    Ok(parts.map(Value::Object))
}

fn parse<'a, T: Deserialize<'a>>(text: &'a RawValue) -> serde_json::Result<T> {
    serde_json::from_str(text.get())
}
