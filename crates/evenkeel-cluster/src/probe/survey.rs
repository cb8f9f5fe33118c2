//! Gathers the evidence on every webhook: from here, through the API server, and from its counts.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use evenkeel_diagnose::{Counts, Evidence, Plan, Request, Trial};
use evenkeel_objects::{Inventory, Object, Resource};
use futures::StreamExt;
use futures::future::join_all;
use kube::{Client, Config};
use tokio::time::timeout;

use super::prober::Prober;
use super::through_api::{Caller, Results};
use crate::{api, counts};

/// As long as any write may take.
const SAMPLE_PATIENCE: Duration = Duration::from_secs(34);

/// Enough that the webhooks which hang don't hold up the rest.
const PLANS_AT_ONCE: usize = 64;

/// For repeating dry runs one after another.
const REPEAT_TIME: Duration = Duration::from_secs(1);

/// One round of probes.
#[derive(Default)]
pub(crate) struct Survey {
    /// One item for each of the inventory's webhooks.
    pub evidence: Vec<Evidence>,
    /// The trials that RBAC refused.
    pub forbidden: Vec<Trial>,
    /// Why each sample that got to no webhook did not.
    pub idle_samples: Vec<String>,
    unproven: Vec<(usize, Request)>,
}

/// Reads the counts of one API server again and again. Its client is its own, and is asked one thing
/// at a time: it then keeps one connection, and so stays with one server behind a load balancer.
pub(crate) struct Counter {
    client: Client,
    last: Option<Counts>,
}

impl Survey {
    pub async fn make(
        prober: &Prober<'_>,
        client: &Client,
        plans: &[Plan],
        samples: &[Request],
    ) -> Self {
        let inventory = prober.inventory;
        let planner = Caller { client, prober, inventory, patience: prober.patience() };
        let sampler = Caller { patience: SAMPLE_PATIENCE, ..planner };
        let planned = futures::stream::iter(plans).map(|plan| planner.carry_out(plan));
        let sampled = samples.iter().map(async |sample| {
            let mut results = Results::default();
            sampler.dry_run(sample.clone(), &mut results).await;
            results
        });
        // The API server's own route gets the first turn.
        let planned = planned.buffer_unordered(PLANS_AT_ONCE).collect::<Vec<_>>();
        let (planned, sampled, direct) =
            tokio::join!(planned, join_all(sampled), prober.directly());
        let evidence = direct.into_iter().map(|probes| Evidence { probes, ..Evidence::default() });
        let mut this = Self { evidence: evidence.collect(), ..Self::default() };
        this.idle_samples.extend(samples.iter().zip(&sampled).filter_map(|(it, of)| idle(it, of)));
        for mut results in planned.into_iter().chain(sampled) {
            for (index, learnt) in results.learnt {
                match learnt {
                    Ok(probe) => this.evidence[index].probes.push(probe),
                    Err(miss) => this.evidence[index].misses.push(miss),
                }
            }
            this.forbidden.append(&mut results.forbidden);
            this.unproven.append(&mut results.unproven);
        }
        this
    }

    /// Why some probes could not be made.
    pub fn blind_spots(&self) -> impl Iterator<Item = String> {
        let probes = self.evidence.iter().flat_map(|evidence| &evidence.probes);
        probes.filter(|probe| probe.was_skipped()).filter_map(|probe| probe.cause.clone())
    }
}

fn idle(sample: &Request, results: &Results) -> Option<String> {
    let name = sample.object.reference();
    match results.learnt.first() {
        _ if results.learnt.iter().any(|(_, learnt)| learnt.is_ok()) => None,
        Some((_, miss)) => {
            Some(format!("the sample {name} shows nothing, since {}", miss.as_ref().err()?))
        }
        None => Some(format!(
            "the sample {name} matches no webhook that is being probed, so it shows nothing"
        )),
    }
}

impl Counter {
    /// Takes the first reading. If that fails, so does [`add_to`](Self::add_to).
    pub async fn start(config: &Config) -> Result<Self> {
        let client = api::client(config)?;
        Ok(Self { last: counts::read(&client).await.ok(), client })
    }

    /// Adds what has been counted since the last reading.
    pub async fn add_to(&mut self, survey: &mut Survey, prober: &Prober<'_>) -> Result<()> {
        let earlier = self.last.take();
        let now = self.last.insert(counts::read(&self.client).await?);
        let (mut rise, earlier) = earlier.and_then(|it| now.since(&it).zip(Some(it))).context(
            "cannot tell the API server's new counts from its old, since no two readings in a row \
             came from one server",
        )?;
        if self.repeat_uncounted(survey, prober, &rise).await {
            let now = self.last.insert(counts::read(&self.client).await?);
            rise = now.since(&earlier).unwrap_or(rise);
        }
        for (evidence, webhook) in survey.evidence.iter_mut().zip(&prober.inventory.webhooks) {
            evidence.calls = Some(rise.of(webhook));
            evidence.earlier = earlier.of(webhook);
        }
        Ok(())
    }

    /// A dry run that left no trace in the counts went to another API server. Says whether any did.
    async fn repeat_uncounted(&self, survey: &Survey, prober: &Prober<'_>, rise: &Counts) -> bool {
        let inventory = prober.inventory;
        let mut requests = Vec::<&Request>::new();
        for (index, request) in &survey.unproven {
            let calls = rise.of(&inventory.webhooks[*index]);
            let is_new = !requests.iter().any(|it| it.object.value == request.object.value);
            requests.extend((calls.made + calls.excluded == 0 && is_new).then_some(request));
        }
        let caller = Caller { client: &self.client, prober, inventory, patience: SAMPLE_PATIENCE };
        let repeats = async {
            for &request in &requests {
                caller.dry_run(request.clone(), &mut Results::default()).await;
            }
        };
        _ = timeout(REPEAT_TIME, repeats).await;
        !requests.is_empty()
    }
}

/// The creation of each of `samples`.
pub(crate) fn requests(
    samples: &[Object],
    inventory: &Inventory,
    client: &Client,
) -> Result<Vec<Request>> {
    let request = |sample: &Object| {
        let resource = resource_of(sample, inventory)?;
        ensure!(
            sample.at("/metadata").is_object(),
            "the sample {} has no metadata",
            sample.reference()
        );
        Ok(Request::create(resource, &sample.value, client.default_namespace()))
    };
    samples.iter().map(request).collect()
}

/// The resource that would hold `sample`.
pub(crate) fn resource_of<'a>(sample: &Object, inventory: &'a Inventory) -> Result<&'a Resource> {
    let api_version = sample.text("/apiVersion");
    inventory.catalog.find(api_version, sample.kind()).with_context(|| {
        format!("the cluster does not serve the sample {} in {api_version}", sample.reference())
    })
}
