//! One request that changes nothing.

use std::time::Duration;

use http::Method;
use http::header::CONTENT_TYPE;
use kube::Client;
use serde_json::Value;

use super::Expectation;
use crate::connection::api_error;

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

/// How a request went wrong.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fault {
    /// It was refused, with this message.
    Failed(String),
    /// It succeeded without a default or a denial that it should have met.
    Unchecked(String),
}

impl Sample {
    /// A dry-run create of `object` in the collection at `path`.
    pub fn create(path: &str, object: &Value, expectation: Expectation) -> Self {
        let (path, body) = (format!("{path}?dryRun=All"), object.to_string().into_bytes());
        Self { method: Method::POST, path, body, expectation }
    }

    /// An uncached read of the object at `path`.
    pub fn get(path: &str, expectation: Expectation) -> Self {
        Self { method: Method::GET, path: path.to_owned(), body: Vec::new(), expectation }
    }

    /// A dry-run server-side apply of `object` over the one at `path`.
    pub fn apply(path: &str, object: &Value, expectation: Expectation) -> Self {
        let mut sample = Self::create(path, object, expectation);
        sample.path += "&fieldManager=evenkeel-drill&force=true";
        Self { method: Method::PATCH, ..sample }
    }

    /// The same request, with another expectation.
    pub fn expecting(self, expectation: Expectation) -> Self {
        Self { expectation, ..self }
    }

    /// Sends it once. `client` must not retry.
    pub async fn send(&self, client: &Client) -> Result<(), Fault> {
        self.expectation.judge(self.ask(client).await)
    }

    /// The API server's answer, or its message.
    pub(crate) async fn ask(&self, client: &Client) -> Result<Value, String> {
        let media = match self.method {
            Method::PATCH => "application/apply-patch+yaml",
            _ => "application/json",
        };
        let request = http::Request::builder().method(&self.method).uri(&self.path);
        let request = request.header(CONTENT_TYPE, media).body(self.body.clone());
        let request = request.map_err(|error| error.to_string())?;
        match tokio::time::timeout(TIMEOUT, client.request(request)).await {
            Ok(answer) => answer.map_err(|error| api_error(error).to_string()),
            Err(_) => Err("the API server timed out".into()),
        }
    }
}
