//! What the two protocols share: the envelope, and decoding the objects in it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::text::one_line;

/// A body that is not the expected review.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the body is not {expected}: {cause}")]
pub struct NotAReview {
    expected: &'static str,
    cause: String,
}

/// An object that does not fit a type.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {cause}")]
pub struct Misfit {
    /// The field, such as `spec.containers[0].name`.
    pub path: String,
    /// What is wrong with it.
    pub cause: String,
}

/// Decodes an object, naming the field that does not fit.
pub fn decode<T: DeserializeOwned>(object: &RawValue) -> Result<T, Misfit> {
    decode_text(object.get())
}

pub(crate) fn decode_text<T: DeserializeOwned>(text: &str) -> Result<T, Misfit> {
    serde_json::from_str(text).map_err(|error| {
        // Tracking the path is slow, so it is done only once there is an error to explain.
        let mut json = serde_json::Deserializer::from_str(text);
        // It finds none if the type takes only the start of the text, as a `u128` does of `1.5`.
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut json).err();
        let path = tracked.map_or(".".into(), |tracked| tracked.path().to_string());
        let message = error.to_string();
        // A line and column in a review mean nothing to whoever wrote the YAML.
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        Misfit { path: one_line(&path, 500), cause: one_line(cause, 500) }
    })
}

/// A reply under an empty uid would show the user an internal error, and not our verdict.
pub(super) fn uid<'de, D: serde::Deserializer<'de>>(json: D) -> Result<String, D::Error> {
    let uid = Some(String::deserialize(json)?).filter(|uid| !uid.is_empty());
    uid.ok_or_else(|| serde::de::Error::custom("its request has no uid"))
}

/// One of the two protocols.
pub(super) struct Protocol {
    pub described: &'static str,
    pub kind: &'static str,
    pub versions: [&'static str; 2],
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Incoming<R> {
    api_version: String,
    kind: String,
    request: R,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outgoing<R> {
    api_version: &'static str,
    kind: &'static str,
    response: R,
}

impl Protocol {
    /// The request in `body`, and the version to reply in.
    pub fn open<'a, R: Deserialize<'a>>(
        &self,
        body: &'a str,
    ) -> Result<(R, &'static str), NotAReview> {
        let review: Incoming<R> = serde_json::from_str(body).map_err(|e| self.refuse(e))?;
        let Incoming { api_version, kind, request } = review;
        let version = self.versions.into_iter().find(|&known| known == api_version);
        match version.filter(|_| kind == self.kind) {
            Some(version) => Ok((request, version)),
            None => Err(self.refuse(format!("it is a {kind} of {api_version}"))),
        }
    }

    pub fn refuse(&self, cause: impl ToString) -> NotAReview {
        NotAReview { expected: self.described, cause: one_line(&cause.to_string(), 300) }
    }

    pub fn seal(&self, api_version: &'static str, response: impl Serialize) -> Vec<u8> {
        let (kind, mut reply) = (self.kind, Vec::with_capacity(1024));
        // Replies hold only strings, numbers and JSON that is already valid, so this cannot fail.
        _ = serde_json::to_writer(&mut reply, &Outgoing { api_version, kind, response });
        reply
    }
}
