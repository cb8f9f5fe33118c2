//! Finds what has been edited in a value.

use std::ops::Range;

use serde_json::Value;

use super::text::Text;
use super::value::{Lazy, NO_MAP, Parts};
use crate::patch::{Edit, member_path, without_nulls};
use crate::review::Denial;

/// Adds the edits inside `value`, which stands where it was read from.
pub(super) fn collect(patch: &mut Vec<Edit>, path: &str, value: &Lazy) -> Result<(), Denial> {
    let Some(text) = value.text.as_ref().filter(|_| value.is_touched) else { return Ok(()) };
    // An assignment cannot fail, as `set` would have.
    if value.no_member.get().is_some_and(|member| !member.is_impossible) {
        return Err(value.misfit("", NO_MAP.into()));
    }
    match value.parts.get() {
        Some(Parts::Map(members)) => {
            for (key, member) in members {
                let (new, path) = (&member.value, || member_path(path, key));
                let stands = member.place.as_ref().is_some_and(|place| stands_at(new, place, text));
                if stands && new.has_content() {
                    if new.is_touched {
                        collect(patch, &path(), new)?;
                    }
                } else if !new.is_absent() {
                    // In a map, this replaces too.
                    patch.push(Edit::Add { path: path(), value: whole(new)? });
                } else if member.place.is_some() && !stands {
                    patch.push(Edit::Remove { path: path() });
                }
            }
            Ok(())
        }
        Some(Parts::List { places, items }) => collect_in_list(patch, path, text, places, items),
        Some(Parts::Scalar) | None => Ok(()),
    }
}

/// The items that are still in their old order stay. Any other is taken out, and added whole.
fn collect_in_list(
    patch: &mut Vec<Edit>,
    path: &str,
    list: &Text,
    places: &[Range<usize>],
    items: &[Lazy],
) -> Result<(), Denial> {
    let (mut stays, mut is_kept, mut next) = (Vec::new(), vec![false; places.len()], 0);
    for item in items {
        let start = item.text.as_ref().map_or(0, |text| text.place.start);
        let origin = next + places[next..].partition_point(|place| place.start < start);
        let is_it = places.get(origin).is_some_and(|place| stands_at(item, place, list));
        stays.push(is_it && item.has_content());
        if is_it && item.has_content() {
            (is_kept[origin], next) = (true, origin + 1);
        }
    }
    let at = |index: usize| format!("{path}/{index}");
    let gone = (0..places.len()).rev().filter(|&index| !is_kept[index]);
    patch.extend(gone.map(|index| Edit::Remove { path: at(index) }));
    for (index, (item, stays)) in items.iter().zip(stays).enumerate() {
        if !stays {
            patch.push(Edit::Add { path: at(index), value: whole(item)? });
        } else if item.is_touched {
            collect(patch, &at(index), item)?;
        }
    }
    Ok(())
}

fn stands_at(value: &Lazy, place: &Range<usize>, parent: &Text) -> bool {
    !value.is_impossible && value.text.as_ref().is_some_and(|text| text.is_at(place, parent))
}

fn whole(value: &Lazy) -> Result<Value, Denial> {
    Ok(without_nulls(&value.get()?.unwrap_or_default()))
}
