//! The object of a review, and the patch for it.

use std::sync::Arc;

use serde::de::IgnoredAny;

use super::edits;
use super::text::Text;
use super::value::{Lazy, encode};
use crate::patch::{Edit, diff_encoded};
use crate::review::admission::Request;
use crate::review::{Denial, NotAReview};
use crate::scan::{Node, place_in};

/// As [`Request::parse`], but the new object is only found, and not read. The API server sends nothing
/// but JSON, and what a handler decodes of it is checked then.
pub fn parse(body: &Arc<String>) -> Result<(Request, Result<Lazy, Denial>), NotAReview> {
    if let Some(object) = Node::find(body, &Request::OBJECT)
        && object.is_map()
        && !object.is_too_deep()
    {
        let place = place_in(body, object.text());
        // serde refuses a review with a second `request` or `object`.
        let rest = [&body[..place.start], "null", &body[place.end..]].concat();
        if let Ok((request, _)) = Request::parse_borrowing::<IgnoredAny>(&rest) {
            return Ok((request, Ok(Lazy::new(Some(Text::at(body.clone(), place))))));
        }
    }
    Request::parse(body)
}

/// The patch that makes `edited` of the new object in `body`.
pub fn patch(body: &Arc<String>, edited: &Lazy) -> Result<Vec<Edit>, Denial> {
    if edited.text.as_ref().is_some_and(|text| text.is_root_of(body)) {
        let mut patch = Vec::new();
        return edits::collect(&mut patch, "", edited).map(|()| patch);
    }
    // It is another value than the one in the review, so the two are compared.
    let Some(object) = Node::find(body, &Request::OBJECT) else { return Ok(Vec::new()) };
    diff_encoded(object.text(), &[], object.text(), &encode(edited)?).map_err(Denial::failed)
}
