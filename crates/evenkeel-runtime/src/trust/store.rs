//! Reads and patches single objects as JSON, and keeps the API server's time.

use std::time::Duration;

use evenkeel_core::registration::{FIELD_MANAGER, TargetKind};
use evenkeel_core::trust::Reading;
use http::header::{ACCEPT, DATE, HeaderValue};
use jiff::{SignedDuration, Timestamp};
use kube::api::{DynamicObject, GetParams, Patch, PatchParams};
use kube::core::{Request, Status, request};
use kube::{Client, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::api;
use crate::api::Address;

/// A request's time starts with its turn, so that a busy API server still sees each one through.
const AT_ONCE: usize = 4;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// For a request that carries a whole CRD, which can be over a megabyte.
const CRD_TIMEOUT: Duration = Duration::from_secs(20);

const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

/// Less than this may be the `Date` header's rounding, or a slow reply.
const SKEW_FLOOR: SignedDuration = SignedDuration::from_secs(30);

pub struct Store {
    client: Client,
    turns: Semaphore,
    /// The API server's clock minus ours.
    skew: Mutex<SignedDuration>,
}

/// One write.
pub enum Change {
    /// A JSON patch or a merge patch.
    Patch(Value),
    /// A server-side apply of an object that must not exist yet.
    Create { object: Value, manager: String },
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("cannot {verb} {address}: {cause}")]
    Failed { verb: &'static str, address: String, cause: String },
    /// Admission can accept a write, and take out what it changes. A new revision proves nothing,
    /// since `managedFields` records even such a write.
    #[error("a patch of {0} changed nothing: stop the admission policy that undoes it")]
    Undone(String),
}

impl Store {
    pub fn new(client: Client) -> Self {
        Self { client, turns: Semaphore::new(AT_ONCE), skew: Mutex::default() }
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

    pub async fn get<T: DeserializeOwned>(&self, address: &Address) -> Reading<T> {
        let request = collection(address).get(&address.name, &GetParams::default());
        reading(address, self.send(request, time_for(address)).await)
    }

    /// The object's `resourceVersion`, from a table with no object in it. Its metadata alone can
    /// hold a whole copy, in kubectl's annotation.
    pub async fn revision(&self, address: &Address) -> Reading<String> {
        let path = format!("{}/{}?includeObject=None", collection(address).url_path, address.name);
        let request = http::Request::get(path).header(ACCEPT, HeaderValue::from_static(TABLE));
        let request = request.body(Vec::new()).map_err(request::Error::BuildRequest);
        reading(address, self.send(request, REQUEST_TIMEOUT).await).and_then(|table: Value| {
            Reading::Present(table["metadata"]["resourceVersion"].as_str().unwrap_or("").into())
        })
    }

    /// Returns the object as it was stored.
    pub async fn write<T: DeserializeOwned>(
        &self,
        address: &Address,
        change: Change,
    ) -> Result<T, WriteError> {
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
        self.send(request, time_for(address)).await.map_err(failed)
    }

    /// kube's `Api` hides the headers, and logs error bodies that may quote a key.
    async fn send<T: DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, request::Error>,
        limit: Duration,
    ) -> kube::Result<T> {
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
        let _turn = self.turns.acquire().await;
        api::within(limit, exchange).await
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

fn time_for(address: &Address) -> Duration {
    let is_crd = address.target().is_some_and(|target| target.kind == TargetKind::Crd);
    if is_crd { CRD_TIMEOUT } else { REQUEST_TIMEOUT }
}

fn reading<T>(address: &Address, answer: kube::Result<T>) -> Reading<T> {
    match answer {
        Ok(object) => Reading::Present(object),
        // A proxy's 404 is no proof that the object is gone.
        Err(kube::Error::Api(status)) if status.reason == "NotFound" => Reading::Absent,
        Err(error) => Reading::Failed(format!("cannot get {address}: {}", api::describe(&error))),
    }
}
