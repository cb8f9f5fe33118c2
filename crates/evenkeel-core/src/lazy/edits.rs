//! Finds what has been edited in a value.

use std::ops::Range;

use serde_json::Value;

use super::text::Text;
use super::value::{Lazy, Parts};
use crate::patch::{Edit, Survivors, member_path};
use crate::review::Denial;

/// Adds the edits inside `value`, which stands where it was read from.
pub(super) fn collect(patch: &mut Vec<Edit>, path: &str, value: &Lazy) -> Result<(), Denial> {
    let Some(text) = value.text.as_ref().filter(|_| value.is_touched) else { return Ok(()) };
    value.check()?;
    match value.parts.get() {
        Some(Parts::Map(members)) => {
            for (key, member) in members {
                let (new, path) = (&member.value, || member_path(path, key));
                let stands = member.place.as_ref().is_some_and(|place| stands_at(new, place, text));
                if stands && new.has_content() {
                    if new.is_touched {
                        collect(patch, &path(), new)?;
                    }
                } else if !new.is_nothing() {
                    // In a map, this replaces too.
                    patch.push(Edit::Add { path: path(), value: whole(new)? });
                } else if !stands {
                    match (member.place.is_some(), new.is_null()) {
                        (true, true) => {
                            patch.push(Edit::Replace { path: path(), value: Value::Null })
                        }
                        (true, false) => patch.push(Edit::Remove { path: path() }),
                        (false, true) => patch.push(Edit::Add { path: path(), value: Value::Null }),
                        (false, false) => {}
                    }
                }
            }
            Ok(())
        }
        Some(Parts::List { places, items }) => collect_in_list(patch, path, text, places, items),
        Some(Parts::Scalar) | None => Ok(()),
    }
}

fn collect_in_list(
    patch: &mut Vec<Edit>,
    path: &str,
    list: &Text,
    places: &[Range<usize>],
    items: &[Lazy],
) -> Result<(), Denial> {
    let mut is_taken = vec![false; places.len()];
    let mut origin_of = |item: &Lazy| {
        let start = item.text.as_ref()?.place.start;
        let origin = places.binary_search_by_key(&start, |place| place.start).ok()?;
        // A null that has been given members is a new item, and so is a second copy.
        let is_it = stands_at(item, &places[origin], list)
            && (item.has_content() || item.is_nothing())
            && !std::mem::replace(&mut is_taken[origin], true);
        is_it.then_some(origin)
    };
    let origins = Vec::from_iter(items.iter().map(&mut origin_of));
    let mut survivors = Survivors::of(patch, path, places.len(), &origins);
    for (index, (item, origin)) in items.iter().zip(origins).enumerate() {
        let Some(origin) = origin else {
            patch.push(Edit::Add { path: format!("{path}/{index}"), value: whole(item)? });
            continue;
        };
        patch.extend(survivors.bring(path, origin, index));
        if item.is_touched {
            collect(patch, &format!("{path}/{index}"), item)?;
        }
    }
    Ok(())
}

fn stands_at(value: &Lazy, place: &Range<usize>, parent: &Text) -> bool {
    !value.is_impossible && value.text.as_ref().is_some_and(|text| text.is_at(place, parent))
}

fn whole(value: &Lazy) -> Result<Value, Denial> {
    Ok(value.get()?.unwrap_or_default())
}
