//! Calls each replica of a conversion webhook again and again, by the routes of a probe.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use evenkeel_core::pki::Bundle;
use evenkeel_core::registration::TargetKind;
use evenkeel_core::review::made_up::Review;
use evenkeel_core::review::reply::BadReply;
use evenkeel_core::text::one_line;
use evenkeel_objects::{Destination, check_url};
use evenkeel_runtime::api::target_resource;
use evenkeel_versions::{Converter, Converting, Failure, Version};
use http::Response;
use http::header::RETRY_AFTER;
use kube::Client;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::timeout;

use super::endpoints;
use super::endpoints::Endpoint;
use super::exchange::{Exchange, Sender};
use super::reach::Reach;
use super::verifier::system_roots;
use crate::snapshot::{Snapshot, queries, slim};

/// As long as the API server waits for a conversion.
const PATIENCE: Duration = Duration::from_secs(30);

/// As often as the API server makes a call that is turned away.
const ATTEMPTS: usize = 10;

/// The replicas of one conversion webhook.
pub struct Replicas {
    client: Client,
    /// Each with its idle connections.
    endpoints: Vec<(Endpoint, Mutex<Vec<Sender>>)>,
    roots: Bundle,
    has_bundle: bool,
    reach: Reach,
    review_version: String,
}

impl Replicas {
    /// Those that the API server calls to convert the objects of `crd`.
    pub async fn of(crd: &Value, client: &Client, reach: &Reach) -> Result<Self> {
        let crd = slim(crd.clone(), &target_resource(TargetKind::Crd));
        let mut snapshot = Snapshot::of_known(vec![crd], &[], Vec::new());
        snapshot.add(client, queries::for_probes).await?;
        let inventory = snapshot.inventory()?;
        let webhook = inventory.webhooks.first().context("the CRD has no conversion webhook")?;
        let endpoints = match webhook.destination()? {
            Destination::Url(url) => vec![Endpoint::at(&url)],
            Destination::Service(service) => {
                let (verdict, endpoints) =
                    endpoints::behind(service, webhook, &inventory, reach.direct);
                if let Some(verdict) = verdict {
                    bail!("{}: run evenkeel doctor", verdict.cause.unwrap_or_default());
                }
                endpoints
            }
        };
        let review_version = webhook.entry.review_version().into();
        Ok(Self { review_version, ..Self::new(endpoints, webhook.bundle(), client, reach) })
    }

    /// The one server at `url`.
    pub fn at(url: &str, roots: Option<Bundle>, client: &Client, reach: &Reach) -> Result<Self> {
        let url = check_url(url).context("cannot use --url")?;
        Ok(Self::new(vec![Endpoint::at(&url)], roots, client, reach))
    }

    fn new(at: Vec<Endpoint>, roots: Option<Bundle>, client: &Client, reach: &Reach) -> Self {
        Self {
            client: client.clone(),
            endpoints: at.into_iter().map(|endpoint| (endpoint, Mutex::default())).collect(),
            has_bundle: roots.is_some(),
            roots: roots.unwrap_or_else(system_roots),
            reach: reach.clone(),
            review_version: "v1".into(),
        }
    }

    /// A connection that was idle may have been closed, so only a failure on a new one counts.
    async fn post(&self, replica: usize, review: &Review) -> Result<Response<Bytes>, Failure> {
        let (endpoint, idle) = &self.endpoints[replica];
        let exchange = Exchange {
            client: Some(&self.client),
            endpoint,
            roots: &self.roots,
            has_bundle: self.has_bundle,
            reach: &self.reach,
            reviews: &[],
            sends_a_get: false,
            review_timeout: self.reach.timeout,
        };
        let unreachable =
            |cause: String| Failure::Unreachable(format!("cannot call {}: {cause}", endpoint.name));
        let mut turned_away = 0;
        loop {
            let old = idle.lock().pop();
            let is_new = old.is_none();
            let mut sender = match old {
                Some(sender) => sender,
                None => exchange.open(&mut Vec::new()).await.map_err(|it| unreachable(it.cause))?,
            };
            let asked = exchange.request(&mut sender, Some(review));
            match timeout(PATIENCE.max(self.reach.timeout), asked).await {
                Err(_) => return Err(unreachable("a conversion got no answer".into())),
                Ok(Err(error)) if is_new => {
                    return Err(Failure::Refused(format!("the connection broke: {error}")));
                }
                Ok(Err(_)) => {}
                Ok(Ok(reply)) if reply.headers().contains_key(RETRY_AFTER) => {
                    turned_away += 1;
                    if turned_away == ATTEMPTS {
                        return Err(unreachable(format!("it keeps answering {}", refusal(&reply))));
                    }
                }
                Ok(Ok(reply)) => {
                    idle.lock().push(sender);
                    return Ok(reply);
                }
            }
        }
    }
}

impl Converter for Replicas {
    fn replicas(&self) -> Vec<String> {
        self.endpoints.iter().map(|(endpoint, _)| endpoint.name.clone()).collect()
    }

    fn convert<'a>(
        &'a self,
        replica: usize,
        objects: &'a [Value],
        to: &'a Version,
    ) -> Converting<'a> {
        Box::pin(async move {
            let review = Review::conversion(&self.review_version, &to.api_version, objects);
            let reply = self.post(replica, &review).await?;
            if !reply.status().is_success() {
                return Err(Failure::Refused(refusal(&reply)));
            }
            review.check(reply.body()).map_err(|bad| match bad {
                BadReply::NotConverted(result) => {
                    Failure::Refused(result["message"].as_str().unwrap_or_default().into())
                }
                _ => Failure::Breach(bad.to_string()),
            })?;
            let mut reply: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
            Ok(serde_json::from_value(reply["response"]["convertedObjects"].take())
                .unwrap_or_default())
        })
    }
}

fn refusal(reply: &Response<Bytes>) -> String {
    let said = one_line(&String::from_utf8_lossy(reply.body()), 300);
    format!("{} {said}", reply.status()).trim().into()
}
