//! Probes webhooks, many at once.

use std::sync::OnceLock;
use std::time::Duration;

use evenkeel_core::pki::{Bundle, Chain};
use evenkeel_core::registration::TargetKind;
use evenkeel_core::review::made_up::{Subject, admission_review, conversion_review};
use evenkeel_diagnose::{
    Broken, Destination, Inventory, Layer, Probed, Request, Route, Webhook, check_url, reviews_for,
};
use evenkeel_runtime::api::Discovery;
use futures::future::join_all;
use kube::Client;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::dial::Way;
use super::endpoints;
use super::endpoints::Endpoint;
use super::exchange::{Exchange, Review, system_roots};
use super::flags::Reach;

/// Enough that the webhooks which hang don't hold up the rest, and well within the usual limit of
/// 1,024 open files.
const AT_ONCE: usize = 128;

/// Just over the usual `timeoutSeconds`, so that the API server's own verdict comes first.
const PATIENCE: Duration = Duration::from_secs(11);

/// What is sent to each replica of a webhook that declares no side effects.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reviews {
    None,
    /// A review of a nearly empty object, or a conversion of none.
    Blank,
    /// Reviews of whole objects.
    Whole,
}

impl Reviews {
    pub fn blank_if(asked: bool) -> Self {
        if asked { Self::Blank } else { Self::None }
    }
}

pub(crate) struct Prober {
    client: Option<Client>,
    timeout: Duration,
    direct: bool,
    identity: Option<Chain>,
    reviews: Reviews,
    turns: Semaphore,
    discovery: Discovery,
    system_roots: OnceLock<Bundle>,
}

impl Prober {
    pub fn new(client: Option<Client>, reach: &Reach, reviews: Reviews) -> Self {
        Self {
            client,
            timeout: reach.timeout,
            direct: reach.is_direct(),
            identity: reach.client_cert.clone(),
            reviews,
            turns: Semaphore::new(AT_ONCE),
            discovery: Discovery::default(),
            system_roots: OnceLock::new(),
        }
    }

    /// How long a handler is waited for.
    pub(super) fn patience(&self) -> Duration {
        PATIENCE.max(self.timeout)
    }

    /// Probes a URL that no cluster registers.
    pub async fn url(&self, text: &str, roots: Option<Bundle>) -> Probed {
        let url = match check_url(text) {
            Ok(url) => url,
            Err(problem) => {
                let target =
                    text.rsplit_once('@').map_or(text, |(_, after_password)| after_password).into();
                return Probed { target, ..Probed::default() }
                    .ended(Err(Broken::at(Layer::Config, problem.to_string())));
            }
        };
        let review = (self.reviews != Reviews::None).then(|| Review {
            kind: TargetKind::Mutating,
            body: admission_review("v1", &Subject::default()),
            patience: None,
        });
        self.call(
            Probed { target: text.into(), ..Probed::default() },
            Endpoint::at(&url),
            roots.as_ref(),
            review.as_slice(),
        )
        .await
    }

    /// For each webhook, the results from here, pod by pod.
    pub(super) async fn directly(
        &self,
        inventory: &Inventory,
        samples: &[Request],
    ) -> Vec<Vec<Probed>> {
        join_all(inventory.webhooks.iter().map(|it| self.webhook(it, inventory, samples))).await
    }

    async fn webhook(
        &self,
        webhook: &Webhook,
        inventory: &Inventory,
        samples: &[Request],
    ) -> Vec<Probed> {
        let (blank, bundle) = (Probed::blank(webhook, Route::Direct), webhook.bundle());
        let (mut results, endpoints) = match webhook.destination() {
            Err(problem) => {
                return vec![blank.ended(Err(Broken::at(Layer::Config, problem.to_string())))];
            }
            Ok(_) if bundle.as_ref().is_some_and(|bundle| bundle.is_empty()) => {
                return vec![blank.ended(Err(Broken::at(
                    Layer::Config,
                    "its caBundle holds no certificate".into(),
                )))];
            }
            Ok(Destination::Url(url)) => (Vec::new(), vec![Endpoint::at(&url)]),
            Ok(Destination::Service(service)) => {
                let (verdict, endpoints) =
                    endpoints::behind(service, webhook, inventory, self.direct);
                (Vec::from_iter(verdict), endpoints)
            }
        };
        let bodies = match self.reviews {
            _ if !webhook.takes_dry_runs() => Vec::new(),
            Reviews::None => Vec::new(),
            Reviews::Blank => Vec::from_iter(self.blank_review(webhook).await),
            Reviews::Whole => reviews_for(webhook, inventory, samples),
        };
        // As long as the API server waits, so that slow is a fault just where it is one there.
        let own = Duration::from_secs(webhook.timeout_seconds.into());
        let patience = (self.reviews == Reviews::Whole).then(|| own.min(self.patience()));
        let review = |body| Review { kind: webhook.kind, body, patience };
        let reviews = Vec::from_iter(bodies.into_iter().map(review));
        let calls = endpoints
            .into_iter()
            .map(|endpoint| self.call(blank.clone(), endpoint, bundle.as_ref(), &reviews));
        results.extend(join_all(calls).await);
        let was_spared = self.reviews != Reviews::None && reviews.is_empty();
        for result in results.iter_mut().filter(|result| result.ok && was_spared) {
            result.note = Some(
                "no review was sent, because it does not declare that it has no side effects"
                    .into(),
            );
        }
        results
    }

    async fn call(
        &self,
        blank: Probed,
        endpoint: Endpoint,
        bundle: Option<&Bundle>,
        reviews: &[Review],
    ) -> Probed {
        let _turn = self.turns.acquire().await;
        let roots = bundle.unwrap_or_else(|| self.system_roots.get_or_init(system_roots));
        let route = match endpoint.way {
            Way::Host { .. } => Route::Direct,
            Way::Proxy { .. } => Route::Proxy,
            Way::Pod { .. } => Route::PortForward,
        };
        let probed = Probed {
            endpoint: Some(endpoint.name.clone()),
            unready: endpoint.unready,
            route,
            ..blank
        };
        let exchange = Exchange {
            endpoint: &endpoint,
            roots,
            has_bundle: bundle.is_some(),
            identity: self.identity.as_ref(),
            reviews,
            timeout: self.timeout,
        };
        exchange.run(self.client.as_ref(), probed).await
    }

    async fn blank_review(&self, webhook: &Webhook) -> Option<Value> {
        let (crd, version) = (&webhook.object, webhook.entry().review_version());
        Some(match webhook.kind {
            TargetKind::Crd => conversion_review(
                version,
                &format!("{}/{}", crd.text("/spec/group"), crd.text("/spec/versions/0/name")),
                &[],
            ),
            _ => {
                let rule = webhook.entry().rules.first().cloned().unwrap_or_default();
                let subject = self.discovery.subject_for(self.client.as_ref()?, &rule).await;
                admission_review(version, &subject.unwrap_or_default())
            }
        })
    }
}
