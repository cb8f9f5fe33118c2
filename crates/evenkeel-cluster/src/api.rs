//! Single requests to the API server, and their errors.

use std::error::Error;
use std::time::Duration;

use anyhow::{Result, anyhow};
use evenkeel_objects::Object;
use evenkeel_runtime::api::{Address, within};
use kube::api::DynamicObject;
use kube::client::ClientBuilder;
use kube::{Client, Config};
use serde_json::{Value, json};
use tower::BoxError;
use tower::util::MapErrLayer;

/// Above the 30 s that the API server gives a webhook, so that its own error arrives first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(35);

/// A client whose errors in reaching the server name it.
pub fn client(config: &Config) -> Result<Client> {
    let shown = |url: &http::Uri| {
        let host =
            url.authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or_default();
        format!("{}://{host}", url.scheme_str().unwrap_or("https"))
    };
    let proxy = config.proxy_url.iter().map(|proxy| format!(" through {}", shown(proxy)));
    let server = shown(&config.cluster_url) + &String::from_iter(proxy);
    let naming = MapErrLayer::new(move |error: BoxError| {
        let causes = std::iter::successors(Some(&*error as &dyn Error), |it| (*it).source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        BoxError::from(format!("cannot reach {server}: {cause}"))
    });
    Ok(ClientBuilder::try_from(config.clone()).map_err(api_error)?.with_layer(&naming).build())
}

/// Gives one request its time limit.
pub async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    within(REQUEST_TIMEOUT, request).await
}

/// Gets one object.
pub async fn get(client: &Client, address: &Address) -> Result<Value> {
    let found = in_time(address.api::<DynamicObject>(client).get(&address.name)).await;
    found.map(|it| json!(it)).map_err(api_error)
}

/// Gets one object, unless it or its kind is gone.
pub async fn get_opt(client: &Client, address: &Address) -> Result<Option<Value>> {
    match in_time(address.api::<DynamicObject>(client).get(&address.name)).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        found => found.map(|it| Some(json!(it))).map_err(api_error),
    }
}

/// Gets whatever is at `path`.
pub async fn get_path(client: &Client, path: &str) -> kube::Result<Value> {
    let request = http::Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError)?;
    in_time(client.request(request)).await
}

/// Gets the object at `path`, unless it is not there.
pub async fn get_object(client: &Client, path: &str) -> Result<Option<Object>> {
    match get_path(client, path).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        found => found.map(|it| Some(Object::live(it))).map_err(api_error),
    }
}

/// The API server's own words, or else the deepest cause.
pub fn api_error(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => anyhow!("{}", anyhow::Error::from(other).root_cause()),
    }
}
