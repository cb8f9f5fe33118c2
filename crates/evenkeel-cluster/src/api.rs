//! Single requests to the API server, and their errors.

use std::time::Duration;

use anyhow::anyhow;
use evenkeel_runtime::api::{Address, within};
use kube::Client;
use kube::api::DynamicObject;
use serde_json::{Value, json};

/// Above the 30 s that the API server gives a webhook, so that its own error arrives first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(35);

/// Gives one request its time limit.
pub async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    within(REQUEST_TIMEOUT, request).await
}

/// Gets one object.
pub async fn get(client: &Client, address: &Address) -> kube::Result<Value> {
    in_time(address.api::<DynamicObject>(client).get(&address.name)).await.map(|it| json!(it))
}

/// The API server's own words, or else the deepest cause.
pub fn api_error(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => anyhow!("{}", anyhow::Error::from(other).root_cause()),
    }
}

/// Whether it is RBAC that refuses, and not admission.
pub fn is_rbac_refusal(message: &str) -> bool {
    message.contains("is forbidden: User ") && message.contains(" cannot ")
}
