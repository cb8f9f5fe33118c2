//! Probes webhooks from here, many servers at once.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use evenkeel_core::pki::Bundle;
use evenkeel_core::registration::TargetKind;
use evenkeel_core::review::made_up::{Mutations, Review};
use evenkeel_core::review::specimen::Specimen;
use evenkeel_diagnose::{Broken, Layer, Probed, Route, Symptom, reviews_for};
use evenkeel_objects::{Destination, Inventory, Webhook, check_url};
use futures::future::join_all;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::dial::Way;
use super::endpoints;
use super::endpoints::Endpoint;
use super::exchange::{Exchange, Seen};
use super::pacing::{Casualties, Pacing};
use super::reach::Reach;
use super::verifier::system_roots;

/// Enough that the webhooks which hang don't hold up the rest, and well within the usual limit of
/// 1,024 open files.
const AT_ONCE: usize = 128;

/// Just over the usual `timeoutSeconds`, so that the API server's own verdict comes first.
const PATIENCE: Duration = Duration::from_secs(11);

/// Whether each replica of a webhook that declares no side effects is sent reviews.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reviews {
    None,
    /// Each may take as long as a probe.
    Brief,
    /// Each may take as long as the API server waits, so that slow is a fault just where it is there.
    Patient,
}

impl Reviews {
    pub fn brief_if(asked: bool) -> Self {
        if asked { Self::Brief } else { Self::None }
    }
}

/// Makes one round of probes.
pub(crate) struct Prober<'a> {
    client: Option<&'a Client>,
    pub inventory: &'a Inventory,
    reach: &'a Reach,
    reviews: Reviews,
    pub(super) connections: Semaphore,
    pub(super) pacing: Pacing,
    whole_servers: Mutex<BTreeMap<String, bool>>,
    system_roots: OnceLock<Bundle>,
}

/// The probe of one webhook, which each of its replicas gets.
pub(super) struct Visit {
    blank: Probed,
    server: String,
    bundle: Option<Bundle>,
    reviews: Vec<Review>,
    review_timeout: Duration,
}

impl<'a> Prober<'a> {
    pub fn new(
        client: Option<&'a Client>,
        inventory: &'a Inventory,
        reach: &'a Reach,
        reviews: Reviews,
        casualties: &Casualties,
    ) -> Self {
        Self {
            client,
            inventory,
            reach,
            reviews,
            connections: Semaphore::new(AT_ONCE),
            pacing: Pacing::new(casualties.clone()),
            whole_servers: Mutex::default(),
            system_roots: OnceLock::new(),
        }
    }

    /// How long a handler is waited for.
    pub(super) fn patience(&self) -> Duration {
        PATIENCE.max(self.reach.timeout)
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
        let config_map = Specimen::built_in().next().filter(|_| self.reviews != Reviews::None);
        let review =
            config_map.map(|it| Review::admission(TargetKind::Mutating, "v1", "CREATE", it));
        let visit = Visit {
            blank: Probed { target: text.into(), ..Probed::default() },
            server: url.authority().into(),
            bundle: roots,
            reviews: Vec::from_iter(review),
            review_timeout: self.reach.timeout,
        };
        self.call(&visit, &Endpoint::at(&url)).await.probed
    }

    /// For each webhook, the results from here, pod by pod.
    pub(super) async fn directly(&self) -> Vec<Vec<Probed>> {
        let mut servers = BTreeMap::<String, Vec<usize>>::new();
        for (index, webhook) in self.inventory.webhooks.iter().enumerate() {
            servers.entry(webhook.server()).or_default().push(index);
        }
        let probed = join_all(servers.into_values().map(|it| self.server(it))).await;
        BTreeMap::from_iter(probed.into_iter().flatten()).into_values().collect()
    }

    /// Whether every replica of `webhook` was up when its server was first looked at.
    pub(super) async fn was_whole(&self, webhook: &Webhook) -> bool {
        let known = self.whole_servers.lock().get(&webhook.server()).copied();
        if let Some(was_whole) = known {
            return was_whole;
        }
        let is_whole = self.has_lost_a_replica(webhook).await == Some(false);
        self.whole_servers.lock().insert(webhook.server(), is_whole);
        is_whole
    }

    /// Whether a replica of `webhook` is down, or `None` if that cannot be told from here.
    pub(super) async fn has_lost_a_replica(&self, webhook: &Webhook) -> Option<bool> {
        let (_, endpoints) = self.endpoints_of(webhook);
        let visit = self.visit_to(webhook);
        let mut verdicts = Vec::new();
        for endpoint in endpoints.iter().filter(|endpoint| !endpoint.unready) {
            verdicts.push(self.exchange(&visit, endpoint).is_down().await);
        }
        let has_lost_one = verdicts.contains(&Some(true));
        (has_lost_one || !verdicts.contains(&None)).then_some(has_lost_one)
    }

    /// The webhooks of one server, by their indices. Its validators come after its mutators.
    async fn server(&self, webhooks: Vec<usize>) -> Vec<(usize, Vec<Probed>)> {
        let mutations = Mutex::default();
        let all = &self.inventory.webhooks;
        let probe = async |index: usize| (index, self.webhook(&all[index], &mutations).await);
        let has_mutators = webhooks.iter().any(|&at| all[at].kind == TargetKind::Mutating);
        let (later, first): (Vec<_>, Vec<_>) = webhooks.into_iter().partition(|&index| {
            all[index].kind == TargetKind::Validating
                && has_mutators
                && self.reviews != Reviews::None
        });
        let mut results = join_all(first.into_iter().map(&probe)).await;
        results.extend(join_all(later.into_iter().map(&probe)).await);
        results
    }

    async fn webhook(&self, webhook: &Webhook, mutations: &Mutex<Mutations>) -> Vec<Probed> {
        let (verdict, endpoints) = self.endpoints_of(webhook);
        let mut visit = self.visit_to(webhook);
        let mut unreviewed = None;
        if self.reviews != Reviews::None && webhook.takes_dry_runs() {
            let made_up = reviews_for(webhook, self.inventory);
            visit.reviews.extend(made_up.iter().filter_map(|it| mutations.lock().applied_to(it)));
            unreviewed = visit.reviews.is_empty().then_some(if made_up.is_empty() {
                "no valid object can be made up for it"
            } else {
                "it counts on its server's mutator, which did not leave a whole object"
            });
        }
        let seen = join_all(endpoints.iter().map(|endpoint| self.call(&visit, endpoint))).await;
        if let Some(first) = visit.reviews.first() {
            mutations.lock().note(first, seen.iter().find_map(|it| it.first_decision.as_ref()));
        }
        let mut results = Vec::from_iter(verdict);
        results.extend(seen.into_iter().map(|seen| seen.probed));
        for result in results.iter_mut().filter(|it| it.ok && self.reviews != Reviews::None) {
            result.unreviewed = result.unreviewed.take().or(unreviewed.map(Into::into));
            let side_effects = "it does not declare that it has no side effects";
            let unsafe_to_send = (!webhook.takes_dry_runs()).then_some(side_effects);
            if let Some(why) = result.unreviewed.as_deref().or(unsafe_to_send) {
                add_note(result, &format!("no review was sent, because {why}"));
            }
        }
        results
    }

    /// The verdict on the registration or its Service, if there is one already, and where to call.
    pub(super) fn endpoints_of(&self, webhook: &Webhook) -> (Option<Probed>, Vec<Endpoint>) {
        let broken = |cause: String| {
            let blank = Probed::blank(webhook, Route::Direct);
            (Some(blank.ended(Err(Broken::at(Layer::Config, cause)))), Vec::new())
        };
        match webhook.destination() {
            Err(problem) => broken(problem.to_string()),
            Ok(_) if webhook.bundle().is_some_and(|bundle| bundle.is_empty()) => {
                broken("its caBundle holds no certificate".into())
            }
            Ok(Destination::Url(url)) => (None, vec![Endpoint::at(&url)]),
            Ok(Destination::Service(service)) => {
                endpoints::behind(service, webhook, self.inventory, self.reach.direct)
            }
        }
    }

    pub(super) fn visit_to(&self, webhook: &Webhook) -> Visit {
        let own = Duration::from_secs(webhook.timeout_seconds.into());
        Visit {
            blank: Probed::blank(webhook, Route::Direct),
            server: webhook.server(),
            bundle: webhook.bundle(),
            reviews: Vec::new(),
            review_timeout: match self.reviews {
                Reviews::Patient => own.min(self.patience()),
                _ => self.reach.timeout,
            },
        }
    }

    async fn call(&self, visit: &Visit, endpoint: &Endpoint) -> Seen {
        let mut turn = self.pacing.turn(&visit.server, Some(endpoint.replica())).await;
        let _connection = self.connections.acquire().await;
        let mut exchange = self.exchange(visit, endpoint);
        let spared = self.pacing.spares(&visit.server);
        if spared.is_some() {
            exchange.reviews = &[];
            exchange.sends_a_get = false;
        }
        let probed = Probed {
            endpoint: Some(endpoint.name.clone()),
            unready: endpoint.unready,
            unreviewed: spared.filter(|_| !visit.reviews.is_empty()),
            route: match endpoint.way {
                Way::Host { .. } => Route::Direct,
                Way::Proxy { .. } => Route::Proxy,
                Way::Pod { .. } => Route::PortForward,
            },
            ..visit.blank.clone()
        };
        let mut seen = exchange.run(probed).await;
        turn.was_answered = seen.probed.symptom != Symptom::NoAnswer;
        if seen.probed.symptom == Symptom::WentDown {
            let call = if visit.reviews.is_empty() { "a GET" } else { "a review" };
            seen.probed.cause = Some(self.pacing.note_casualty(&visit.server, call));
        }
        seen
    }

    pub(super) fn exchange<'e>(&'e self, visit: &'e Visit, endpoint: &'e Endpoint) -> Exchange<'e> {
        let bundle = visit.bundle.as_ref();
        Exchange {
            client: self.client,
            endpoint,
            roots: bundle.unwrap_or_else(|| self.system_roots.get_or_init(system_roots)),
            has_bundle: bundle.is_some(),
            reach: self.reach,
            reviews: &visit.reviews,
            // The API server sends none, but a handshake shows nothing of what is behind a gateway.
            sends_a_get: endpoint.is_a_url(),
            review_timeout: visit.review_timeout,
        }
    }
}

pub(super) fn add_note(probed: &mut Probed, note: &str) {
    probed.note = Some(probed.note.take().map_or(note.into(), |own| format!("{own}; {note}")));
}
