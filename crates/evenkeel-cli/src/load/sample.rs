//! One request, and the answer that shows that the webhooks ran.

use std::time::Duration;

use http::Method;
use http::header::CONTENT_TYPE;
use kube::Client;
use serde_json::Value;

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

/// What only a webhook that ran can have caused.
#[derive(Debug, Clone)]
pub enum Expectation {
    /// The object comes back with this value at this JSON pointer.
    Field(&'static str, Value),
    /// A webhook denies it, in words that include these.
    Denial(String),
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

    /// Sends it once. `client` must not retry.
    pub async fn send(&self, client: &Client) -> Result<(), Fault> {
        let request = http::Request::builder().method(&self.method).uri(&self.path);
        let request = request.header(CONTENT_TYPE, "application/json").body(self.body.clone());
        let request = request.map_err(|error| Fault::Failed(error.to_string()))?;
        match tokio::time::timeout(TIMEOUT, client.request(request)).await {
            Ok(answer) => {
                self.expectation.judge(answer.map_err(|error| api_error(error).to_string()))
            }
            Err(_) => Err(Fault::Failed("the API server timed out".into())),
        }
    }
}

impl Expectation {
    fn judge(&self, answer: Result<Value, String>) -> Result<(), Fault> {
        match (self, answer) {
            (Self::Field(pointer, value), Ok(object)) if object.pointer(pointer) == Some(value) => {
                Ok(())
            }
            (Self::Field(pointer, value), Ok(_)) => {
                Err(Fault::Unchecked(format!("{pointer} is not {value}")))
            }
            (Self::Denial(words), Ok(_)) => {
                Err(Fault::Unchecked(format!("not denied with {words:?}")))
            }
            (Self::Denial(words), Err(message)) if message.contains(words) => Ok(()),
            (_, Err(message)) => Err(Fault::Failed(message)),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_expected_answer_passes() {
        let (blue, denial) =
            (Expectation::Field("/color", "blue".into()), Expectation::Denial("too many".into()));
        assert_eq!(blue.judge(Ok(json!({"color": "blue"}))), Ok(()));
        assert_eq!(denial.judge(Err("denied the request: too many".into())), Ok(()));
        for expectation in [blue, denial] {
            assert!(matches!(expectation.judge(Ok(json!({}))), Err(Fault::Unchecked(_))));
            assert!(matches!(expectation.judge(Err("EOF".into())), Err(Fault::Failed(_))));
        }
    }
}
