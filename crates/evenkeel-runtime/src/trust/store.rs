//! Reads and patches single objects as JSON, and keeps the API server's time.

use std::time::Duration;

use evenkeel_core::registration::FIELD_MANAGER;
use evenkeel_core::trust::Reading;
use http::header::DATE;
use jiff::{SignedDuration, Timestamp};
use kube::api::{DynamicObject, GetParams, Patch, PatchParams};
use kube::core::{Request, Status, request};
use kube::{Client, Resource};
use parking_lot::Mutex;
use serde_json::Value;

use crate::api;
use crate::api::Address;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// Less than this may be the `Date` header's rounding, or a slow reply.
const SKEW_FLOOR: SignedDuration = SignedDuration::from_secs(30);

pub(super) struct Store {
    client: Client,
    /// The API server's clock minus ours.
    skew: Mutex<SignedDuration>,
}

/// One write.
pub(super) enum Change {
    /// A JSON patch or a merge patch.
    Patch(Value),
    /// A server-side apply of an object that must not exist yet.
    Create { object: Value, manager: String },
}

#[derive(Debug, thiserror::Error)]
pub(super) enum WriteError {
    #[error("cannot {verb} {address}: {cause}")]
    Failed { verb: &'static str, address: String, cause: String },
    #[error("a patch of {0} changed nothing: stop the admission policy that undoes it")]
    Undone(String),
}

impl Store {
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

    pub async fn get(&self, address: &Address) -> Reading<Value> {
        match self.send(collection(address).get(&address.name, &GetParams::default())).await {
            Ok(object) => Reading::Present(object),
            // A proxy's 404 is no proof that the object is gone.
            Err(kube::Error::Api(status)) if status.reason == "NotFound" => Reading::Absent,
            Err(error) => {
                Reading::Failed(format!("cannot get {address}: {}", api::describe(&error)))
            }
        }
    }

    /// Returns the object as it was stored.
    pub async fn write(&self, address: &Address, change: Change) -> Result<Value, WriteError> {
        let (verb, manager, patch) = match change {
            Change::Patch(patch) => ("patch", FIELD_MANAGER.into(), api::patch_of(patch)),
            Change::Create { object, manager } => ("create", manager, Ok(Patch::Apply(object))),
        };
        let failed = |error| WriteError::Failed {
            verb,
            address: address.to_string(),
            cause: api::describe(&error),
        };
        let params = PatchParams { field_manager: Some(manager), ..PatchParams::default() };
        let request = collection(address).patch(&address.name, &params, &patch.map_err(failed)?);
        self.send(request).await.map_err(failed)
    }

    /// kube's `Api` hides the headers, and logs error bodies that may quote a key.
    async fn send(
        &self,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> kube::Result<Value> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        let exchange = async {
            let (head, body) = self.client.send(request.map(Into::into)).await?.into_parts();
            self.read_clock(&head.headers);
            let body = body.collect_bytes().await?;
            if head.status.is_success() {
                return serde_json::from_slice(&body).map_err(kube::Error::SerdeError);
            }
            let status: Status = serde_json::from_slice(&body).unwrap_or_default();
            Err(kube::Error::Api(status.with_code(head.status.as_u16()).boxed()))
        };
        api::within(REQUEST_TIMEOUT, exchange).await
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

fn collection(address: &Address) -> Request {
    Request::new(DynamicObject::url_path(&address.resource, address.namespace.as_deref()))
}
