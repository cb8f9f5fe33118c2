//! One request that changes nothing.

use std::time::Duration;

use evenkeel_runtime::api::within;
use http::Method;
use http::header::CONTENT_TYPE;
use kube::Client;
use serde_json::Value;

use super::expectation::{Expectation, Fault, Refused};
use crate::api::api_error;

/// Above the API server's own limit on a request.
const TIMEOUT: Duration = Duration::from_secs(70);

/// A request that changes nothing.
#[derive(Debug, Clone)]
pub struct Sample {
    method: Method,
    path: String,
    body: Vec<u8>,
    expectation: Expectation,
}

impl Sample {
    /// A dry-run create of `object` in the collection at `path`.
    pub fn create(path: &str, object: &Value, expectation: Expectation) -> Self {
        let path = format!("{path}?dryRun=All");
        let body = object.to_string().into_bytes();
        Self { method: Method::POST, path, body, expectation }
    }

    /// An uncached read of the object at `path`.
    pub fn get(path: &str, expectation: Expectation) -> Self {
        Self { method: Method::GET, path: path.to_owned(), body: Vec::new(), expectation }
    }

    /// A dry-run server-side apply of `object` over the one at `path`.
    pub(crate) fn apply(path: &str, object: &Value, expectation: Expectation) -> Self {
        let mut sample = Self::create(path, object, expectation);
        sample.path += "&fieldManager=evenkeel-drill&force=true";
        Self { method: Method::PATCH, ..sample }
    }

    /// The same request, with another expectation.
    pub(crate) fn expecting(self, expectation: Expectation) -> Self {
        Self { expectation, ..self }
    }

    /// Sends it once. `client` must not retry.
    pub async fn send(&self, client: &Client) -> Result<(), Fault> {
        self.expectation.judge(self.ask(client).await)
    }

    /// The API server's answer, or its message.
    pub(crate) async fn ask(&self, client: &Client) -> Result<Value, Refused> {
        let media = match self.method {
            Method::PATCH => "application/apply-patch+yaml",
            _ => "application/json",
        };
        let request = http::Request::builder().method(&self.method).uri(&self.path);
        let request = request.header(CONTENT_TYPE, media).body(self.body.clone());
        let answer = async {
            within(TIMEOUT, client.request(request.map_err(kube::Error::HttpError)?)).await
        };
        answer.await.map_err(|error| Refused(api_error(error).to_string()))
    }
}
