//! `ConversionReview`.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::protocol::{NotAReview, Protocol};

const PROTOCOL: Protocol = Protocol {
    described: "a ConversionReview",
    kind: "ConversionReview",
    versions: ["apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1beta1"],
};

/// The request in a review.
#[derive(Debug, Deserialize)]
pub struct Request {
    /// What tells this call from others.
    #[serde(deserialize_with = "super::protocol::uid")]
    pub uid: String,
    /// The `group/version` to convert to.
    #[serde(rename = "desiredAPIVersion")]
    pub desired: String,
    /// The objects, all of one kind but of any version.
    pub objects: Vec<Box<RawValue>>,
    #[serde(skip)]
    review_version: &'static str,
}

/// What an object says that it is.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    /// Its `group/version`.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Which one it is.
    #[serde(default)]
    pub metadata: Option<Names>,
}

/// What an object is called.
#[derive(Debug, Deserialize)]
#[expect(missing_docs, reason = "named as on the wire")]
pub struct Names {
    pub namespace: Option<String>,
    pub name: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    result: Status<'a>,
    converted_objects: &'a [Box<RawValue>],
}

#[derive(Serialize)]
#[serde(tag = "status")]
enum Status<'a> {
    Success,
    Failure { message: &'a str },
}

impl Request {
    /// Reads a review.
    pub fn parse(body: &str) -> Result<Self, NotAReview> {
        let (request, review_version): (Self, _) = PROTOCOL.open(body)?;
        Ok(Self { review_version, ..request })
    }

    /// The reply with the converted objects, in order, or with why there are none.
    pub fn reply(&self, converted: Result<&[Box<RawValue>], &str>) -> Vec<u8> {
        let response = Response {
            uid: &self.uid,
            result: match converted {
                Ok(_) => Status::Success,
                Err(message) => Status::Failure { message },
            },
            converted_objects: converted.unwrap_or_default(),
        };
        PROTOCOL.seal(self.review_version, response)
    }
}
