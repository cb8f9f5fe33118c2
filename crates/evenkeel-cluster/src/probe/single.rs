//! One exchange with one replica of a webhook, for the commands that need no survey of them all.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use evenkeel_admission::explain::Reply;
use evenkeel_admission::listing::Glance;
use evenkeel_core::peers::Report;
use evenkeel_core::pki;
use evenkeel_core::review::made_up::Review;
use evenkeel_diagnose::Symptom;
use evenkeel_objects::Webhook;
use evenkeel_runtime::REPORT_PATH;
use http::header::{HOST, RETRY_AFTER};
use http_body_util::{BodyExt, Full, Limited};
use tokio::time::{Instant, timeout};

use super::endpoints::Endpoint;
use super::exchange::{Exchange, REPLY_LIMIT};
use super::prober::Prober;

impl Prober<'_> {
    /// Shakes hands, and asks a replica of ours for its version. The error says why nothing was learnt.
    pub async fn glance(&self, webhook: &Webhook, is_ours: bool) -> Result<Glance, String> {
        // With no replica to ask, the row shows that already.
        let Some(endpoint) = self.endpoints_of(webhook).1.into_iter().next() else {
            return Ok(Glance::default());
        };
        let _connection = self.connections.acquire().await;
        let visit = self.visit_to(webhook);
        let exchange = self.exchange(&visit, &endpoint);
        let mut chain = Vec::new();
        let knocked = exchange.knock(&mut chain).await;
        let expires = pki::trusted_until(&chain, exchange.roots, &endpoint.host);
        match knocked {
            Err(stop) if stop.symptom == Symptom::Distrusted => {
                Ok(Glance { expires, distrust: Some(stop.cause), version: None })
            }
            Err(stop) if chain.is_empty() => Err(stop.cause),
            _ if is_ours => {
                let version = timeout(exchange.reach.timeout, exchange.version()).await;
                Ok(Glance { expires, distrust: None, version: version.ok().flatten() })
            }
            _ => Ok(Glance { expires, ..Glance::default() }),
        }
    }

    /// Sends `review`, which is of a dry run, and waits as long as the API server would.
    pub async fn replay(&self, webhook: &Webhook, review: &str) -> Reply {
        let endpoint = match self.ready_endpoint(webhook) {
            Ok(endpoint) => endpoint,
            Err(why) => return Reply::Unsent(why),
        };
        // Under `Ignore`, nothing else shows that the API server's own call took a replica down.
        if !webhook.fails_closed && self.has_lost_a_replica(webhook).await == Some(true) {
            return Reply::Unsent(
                "a replica refuses connections, perhaps since the dry run".into(),
            );
        }
        let visit = self.visit_to(webhook);
        let review_timeout = Duration::from_secs(webhook.timeout_seconds.into());
        let exchange = Exchange { review_timeout, ..self.exchange(&visit, &endpoint) };
        let mut sender = match exchange.open(&mut Vec::new()).await {
            Ok(sender) => sender,
            Err(stop) => return Reply::Unsent(format!("from here, {}", stop.cause)),
        };
        let review = Review::again(webhook.kind, review);
        let begun = Instant::now();
        let reply = timeout(review_timeout, exchange.request(&mut sender, Some(&review))).await;
        let seconds = begun.elapsed().as_secs_f64();
        let reply = match reply {
            Ok(Ok(reply)) => reply,
            Ok(Err(error)) if format!("{error:#}").contains("CertificateRequired") => {
                return Reply::Unsent(
                    "it wants a client certificate: --client-cert gives one".into(),
                );
            }
            Ok(Err(error)) => {
                return Reply::BrokeOff(format!("the call broke off: {error}"), seconds);
            }
            Err(_) => {
                return Reply::Failed(format!("it did not answer in {review_timeout:?}"), seconds);
            }
        };
        // The body of an error is left out, since it may quote the object.
        match reply.status().as_u16() {
            200..=206 => Reply::Body(reply.into_body().into(), seconds),
            status @ (401 | 403) => Reply::Unsent(format!(
                "it answers us with {status}, and may take only the API server's calls"
            )),
            status if reply.headers().contains_key(RETRY_AFTER) => {
                Reply::Unsent(format!("it answers with {status}, and asks for a retry"))
            }
            status => Reply::Failed(format!("it answers with {status}"), seconds),
        }
    }

    fn ready_endpoint(&self, webhook: &Webhook) -> Result<Endpoint, String> {
        let (verdict, endpoints) = self.endpoints_of(webhook);
        let ready = endpoints.into_iter().find(|endpoint| !endpoint.unready);
        ready.ok_or_else(|| verdict.and_then(|it| it.cause).unwrap_or_default())
    }
}

impl Exchange<'_> {
    async fn version(&self) -> Option<String> {
        let mut sender = self.open(&mut Vec::new()).await.ok()?;
        let request = http::Request::get(REPORT_PATH).header(HOST, &self.endpoint.authority);
        let reply = sender.send_request(request.body(Full::<Bytes>::default()).ok()?).await.ok()?;
        let body = Limited::new(reply.into_body(), REPLY_LIMIT).collect().await.ok()?.to_bytes();
        serde_json::from_slice::<Report>(&body).ok()?.version
    }
}
