//! Cuts `managedFields` out of a text. They are half the time of decoding a Pod.

use super::admission::Request;
use crate::scan::{Node, place_in};

/// Leaves an empty list in their place, in both objects of an admission `review`.
pub fn empty_in_review(review: &mut String) {
    let [request, object] = Request::OBJECT;
    for object in [object, "oldObject"] {
        empty_at(review, &[request, object, "metadata", "managedFields"]);
    }
}

/// The same in an `object`.
pub fn empty_in_object(object: &mut String) {
    empty_at(object, &["metadata", "managedFields"]);
}

fn empty_at(json: &mut String, keys: &[&str]) {
    if let Some(list) = Node::find(json, keys).filter(|node| node.is_list()) {
        json.replace_range(place_in(json, list.text()), "[]");
    }
}
