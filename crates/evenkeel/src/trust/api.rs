//! Reads and patches single objects as JSON, and keeps the API server's time.

use std::fmt;
use std::time::Duration;

use evenkeel_core::text::one_line;
use evenkeel_core::trust::{Reading, TargetId};
use http::header::{CONTENT_TYPE, DATE};
use http::{Method, StatusCode};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Client, Resource};
use parking_lot::Mutex;
use serde_json::Value;

use crate::error::root_cause;

/// The field manager of our patches.
pub(super) const MANAGER: &str = "evenkeel";

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// Less than this may be the `Date` header's rounding, or a slow reply.
const SKEW_FLOOR: SignedDuration = SignedDuration::from_secs(30);

/// An object that the driver follows.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Object {
    Target(TargetId),
    Secret { namespace: String, name: String },
}

/// A patch, by its media type.
pub(super) enum Patch {
    Json(Value),
    Merge(Value),
    Apply { object: Value, manager: String },
}

pub(super) struct Api {
    client: Client,
    /// The API server's clock minus ours.
    skew: Mutex<SignedDuration>,
}

impl Api {
    pub fn new(client: Client) -> Self {
        Self { client, skew: Mutex::default() }
    }

    /// The time by the clock that judges our certificates. A replica that went by a wrong clock of
    /// its own would issue useless leaves, and take live roots for expired.
    pub fn now(&self) -> Timestamp {
        let local = Timestamp::now();
        local.checked_add(*self.skew.lock()).unwrap_or(local)
    }

    pub fn skew(&self) -> Duration {
        self.skew.lock().unsigned_abs()
    }

    pub async fn get(&self, object: &Object) -> Reading<Value> {
        match self.send(Method::GET, object.path(), "application/json", Vec::new()).await {
            Ok((status, body)) if status.is_success() => Reading::Present(body),
            // A proxy's 404 is no proof that the object is gone.
            Ok((_, body)) if body["reason"] == "NotFound" => Reading::Absent,
            other => Reading::Failed(format!("cannot get {object}: {}", cause(other))),
        }
    }

    /// `revision` is the one that the patch was made for.
    pub async fn patch(
        &self,
        object: &Object,
        revision: Option<&str>,
        patch: Patch,
    ) -> Result<(), String> {
        let (verb, media, manager, body) = match &patch {
            Patch::Json(body) => ("patch", "application/json-patch+json", MANAGER, body),
            Patch::Merge(body) => ("patch", "application/merge-patch+json", MANAGER, body),
            Patch::Apply { object, manager } => {
                ("create", "application/apply-patch+yaml", &**manager, object)
            }
        };
        let uri = format!("{}?fieldManager={manager}", object.path());
        match self.send(Method::PATCH, uri, media, body.to_string().into_bytes()).await {
            Ok((_, stored))
                if revision.is_some_and(|old| stored["metadata"]["resourceVersion"] == old) =>
            {
                Err(format!(
                    "a patch of {object} changed nothing: stop the admission policy that undoes it"
                ))
            }
            Ok((status, _)) if status.is_success() => Ok(()),
            other => Err(format!("cannot {verb} {object}: {}", cause(other))),
        }
    }

    /// kube's own request methods hide the headers, and log error bodies that may quote a key.
    async fn send(
        &self,
        method: Method,
        uri: String,
        media: &str,
        body: Vec<u8>,
    ) -> Result<(StatusCode, Value), String> {
        let exchange = async {
            let request =
                http::Request::builder().method(method).uri(uri).header(CONTENT_TYPE, media);
            let request = request.body(body.into()).map_err(kube::Error::HttpError)?;
            let (head, body) = self.client.send(request).await?.into_parts();
            self.read_clock(&head.headers);
            let body = serde_json::from_slice::<Value>(&body.collect_bytes().await?);
            match body {
                Err(error) if head.status.is_success() => Err(kube::Error::SerdeError(error)),
                body => Ok((head.status, body.unwrap_or_default())),
            }
        };
        match tokio::time::timeout(REQUEST_TIMEOUT, exchange).await {
            Ok(answered) => answered.map_err(|error| describe(&error)),
            Err(_) => Err("the API server did not answer in time".into()),
        }
    }

    fn read_clock(&self, headers: &http::HeaderMap) {
        let date =
            headers.get(DATE).and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
        if let Some(theirs) = date.and_then(|date| Timestamp::try_from(date).ok()) {
            let skew = theirs.duration_since(Timestamp::now());
            *self.skew.lock() = if skew.abs() > SKEW_FLOOR { skew } else { SignedDuration::ZERO };
        }
    }
}

impl Object {
    pub fn name(&self) -> &str {
        match self {
            Self::Target(TargetId { name, .. }) | Self::Secret { name, .. } => name,
        }
    }

    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Target(_) => None,
            Self::Secret { namespace, .. } => Some(namespace),
        }
    }

    pub fn resource(&self) -> ApiResource {
        match self {
            Self::Secret { .. } => ApiResource::erase::<Secret>(&()),
            Self::Target(target) => {
                let (group, kind) = target.kind.api();
                ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind))
            }
        }
    }

    fn path(&self) -> String {
        format!("{}/{}", DynamicObject::url_path(&self.resource(), self.namespace()), self.name())
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Target(target) => target.fmt(f),
            Self::Secret { namespace, name } => write!(f, "secret {namespace}/{name}"),
        }
    }
}

/// A client error on one line, with its deepest cause.
pub(crate) fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => explain(status.code, &status.message),
        other => root_cause(other),
    }
}

fn cause(answer: Result<(StatusCode, Value), String>) -> String {
    match answer {
        Ok((status, body)) => {
            explain(status.as_u16(), body["message"].as_str().unwrap_or_default())
        }
        Err(cause) => cause,
    }
}

fn explain(code: u16, message: &str) -> String {
    // The API server quotes a patch that it refuses, and so may an admission policy.
    if message.is_empty() || message.contains("ca.key") || message.contains("PRIVATE KEY") {
        return format!("the API server answered {code}");
    }
    let message = one_line(message, 500);
    match code == 403 && message.contains("cannot") {
        true => format!("{message}: grant that in the operator's RBAC"),
        false => message,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_quotes_the_key_is_withheld() {
        let quoted = r#"patch: Invalid value: "{\"data\":{\"ca.key\":\"LS0tLS1CRUdJTg==\"}}""#;
        assert_eq!(explain(422, quoted), "the API server answered 422");
    }
}
