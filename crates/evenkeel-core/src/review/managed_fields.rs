//! Cuts `managedFields` out of a text. They are half the time of decoding a Pod.

use serde_json::{Value, json};

use super::admission::Request;
use crate::patch::Edit;
use crate::scan::{Node, place_in};

/// Leaves an empty list in their place, in both objects of an admission `review`. Returns the new object's.
pub fn take_from_review(review: &mut String) -> Option<String> {
    let [request, object] = Request::OBJECT;
    take_at(review, &[request, "oldObject", "metadata", "managedFields"]);
    take_at(review, &[request, object, "metadata", "managedFields"])
}

/// The same in an `object`.
pub fn take_from_object(object: &mut String) -> Option<String> {
    take_at(object, &["metadata", "managedFields"])
}

/// Puts what was `taken` into each edit that writes all the metadata, which would otherwise erase it.
pub fn put_back(patch: &mut [Edit], taken: &str) {
    for edit in patch {
        let (Edit::Add { path, value } | Edit::Replace { path, value }) = edit else { continue };
        let rest = "/metadata/managedFields".strip_prefix(path.as_str());
        if let Some(list) = rest.and_then(|rest| value.pointer_mut(rest))
            && *list == json!([])
            && let Ok(whole) = serde_json::from_str::<Value>(taken)
        {
            *list = whole;
        }
    }
}

fn take_at(json: &mut String, keys: &[&str]) -> Option<String> {
    let list = Node::find(json, keys).filter(|node| node.is_list())?.text();
    let (taken, place) = (list.to_owned(), place_in(json, list));
    json.replace_range(place, "[]");
    Some(taken)
}
