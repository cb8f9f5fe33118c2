//! Probes webhooks, many at once.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use evenkeel_core::pki::{Bundle, Certificate};
use evenkeel_core::registration::TargetKind;
use evenkeel_core::review::made_up::{Subject, admission_review, conversion_review};
use evenkeel_diagnose::{
    Broken, Destination, Inventory, Layer, Object, Probed, Route, Webhook, check_url,
};
use evenkeel_runtime::api::Discovery;
use futures::future::join_all;
use kube::Client;
use tokio::sync::Semaphore;

use super::dial::Way;
use super::endpoints::Endpoint;
use super::exchange::{Exchange, Review};
use super::flags::Reach;
use super::{endpoints, through_api};

/// Enough that the webhooks which hang don't hold up the rest, and well within the usual limit of
/// 1,024 open files.
const AT_ONCE: usize = 128;

pub(crate) struct Prober {
    client: Option<Client>,
    timeout: Duration,
    direct: bool,
    review: bool,
    turns: Semaphore,
    discovery: Discovery,
    system_roots: OnceLock<Bundle>,
}

impl Prober {
    pub fn new(client: Option<Client>, reach: &Reach, review: bool) -> Self {
        Self {
            client,
            timeout: reach.timeout,
            direct: reach.direct || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some(),
            review,
            turns: Semaphore::new(AT_ONCE),
            discovery: Discovery::default(),
            system_roots: OnceLock::new(),
        }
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
        let review = self.review.then(|| Review {
            kind: TargetKind::Mutating,
            body: admission_review("v1", &Subject::default()),
        });
        self.call(
            Probed { target: text.into(), ..Probed::default() },
            Endpoint::at(&url),
            roots.as_ref(),
            review.as_ref(),
        )
        .await
    }

    /// For each webhook, the results from here, pod by pod.
    pub async fn directly(&self, inventory: &Inventory) -> Vec<Vec<Probed>> {
        join_all(inventory.webhooks.iter().map(|webhook| self.webhook(webhook, inventory))).await
    }

    /// As [`directly`](Self::directly), and through the API server where a harmless call exists.
    pub async fn by_every_route(
        &self,
        inventory: &Inventory,
        samples: &[Object],
    ) -> Result<Vec<Vec<Probed>>> {
        let Some(client) = &self.client else { return Ok(self.directly(inventory).await) };
        let reads = inventory
            .webhooks
            .iter()
            .map(|webhook| through_api::convert(client, webhook, self.timeout));
        let writes = samples
            .iter()
            .map(|sample| through_api::create(client, &self.discovery, inventory, sample));
        let (mut results, reads, writes) =
            tokio::join!(self.directly(inventory), join_all(reads), join_all(writes));
        results.iter_mut().zip(reads).for_each(|(results, read)| results.extend(read));
        for write in writes {
            write?.into_iter().for_each(|(index, result)| results[index].push(result));
        }
        Ok(results)
    }

    async fn webhook(&self, webhook: &Webhook, inventory: &Inventory) -> Vec<Probed> {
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
        let review = self.review_for(webhook).await;
        let calls = endpoints
            .into_iter()
            .map(|endpoint| self.call(blank.clone(), endpoint, bundle.as_ref(), review.as_ref()));
        results.extend(join_all(calls).await);
        for result in
            results.iter_mut().filter(|result| result.ok && self.review && review.is_none())
        {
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
        review: Option<&Review>,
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
            review,
            timeout: self.timeout,
        };
        exchange.run(self.client.as_ref(), probed).await
    }

    async fn review_for(&self, webhook: &Webhook) -> Option<Review> {
        if !self.review || !webhook.takes_dry_runs() {
            return None;
        }
        let (crd, version) = (&webhook.object, webhook.entry().review_version());
        let review = match webhook.kind {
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
        };
        Some(Review { kind: webhook.kind, body: review })
    }
}

fn system_roots() -> Bundle {
    rustls_native_certs::load_native_certs()
        .certs
        .iter()
        .flat_map(|der| Certificate::from_der(der))
        .collect()
}
