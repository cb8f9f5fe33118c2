//! Turns a mutator's edit of a typed object into a JSON patch for the raw one.
//!
//! Three values take part: the `raw` object as the API server sent it, and the typed object
//! `before` and `after` the edit. Diffing `raw` against `after` would drop every field that the
//! type doesn't know. Diffing `before` against `after` by position would hand an unknown field to
//! the wrong list item. So the edit is found between `before` and `after`, list items are followed
//! through it, and it is replayed on `raw`.

mod align;
mod filled_in;
mod hidden;
mod item;
mod leaves;
mod narrow;
mod nulls;
mod replay;

use serde_json::value::RawValue;

pub use self::align::{follow, origins};
pub use self::filled_in::filled_in;
pub use self::hidden::hidden;
pub use self::item::Editor;
pub use self::leaves::{Leaves, is_zero};
pub(crate) use self::nulls::is_none;
pub use self::nulls::{encode, settle_nulls, without_nulls};
pub use self::replay::Edit;
pub(crate) use self::replay::Survivors;
pub use self::replay::member_path;
use crate::scan::Node;

/// The operations that make the edit from `before` to `after` on the raw object, which the `keys`
/// lead to in `document`. That must be valid JSON. Where there is no such object, there are none.
/// A null is a value like any other, so [`encode`] the typed object.
pub fn diff(
    document: &str,
    keys: &[&str],
    before: &RawValue,
    after: &RawValue,
) -> serde_json::Result<Vec<Edit>> {
    diff_encoded(document, keys, before.get(), after.get())
}

/// As [`diff`], for texts that serde has just written. Making a `RawValue` would read them again.
pub fn diff_encoded(
    document: &str,
    keys: &[&str],
    before: &str,
    after: &str,
) -> serde_json::Result<Vec<Edit>> {
    let mut patch = Vec::new();
    if before != after
        && let Some(raw) = Node::find(document, keys).filter(|raw| raw.text() != "null")
    {
        narrow::diff_texts(&mut patch, "", [raw, Node::of(before), Node::of(after)])?;
    }
    Ok(patch)
}
