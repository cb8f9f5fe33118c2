//! Gathers the evidence on every webhook: from here, through the API server, and from its counts.

use std::time::Duration;

use anyhow::{Context, Result};
use evenkeel_diagnose::{Counts, Evidence, Plan, Probed, Request, Trial};
use evenkeel_objects::Inventory;
use futures::StreamExt;
use futures::future::join_all;
use kube::Client;
use tokio::time::timeout;

use super::prober::Prober;
use super::through_api::{Caller, Outcome};
use crate::counts;

/// As long as any write may take.
const SAMPLE_PATIENCE: Duration = Duration::from_secs(34);

/// Enough that the webhooks which hang don't hold up the rest.
const PLANS_AT_ONCE: usize = 64;

/// For repeating dry runs one after another.
const REPEAT_TIME: Duration = Duration::from_secs(1);

/// One round of probes.
pub(crate) struct Survey {
    /// One item for each of the inventory's webhooks.
    pub evidence: Vec<Evidence>,
    /// The trials that RBAC refused.
    pub forbidden: Vec<Trial>,
    /// Why each sample that got to no webhook did not.
    pub idle_samples: Vec<String>,
    unproven: Vec<(usize, Request)>,
}

/// Reads the counts of one API server again and again. Its client must be its own, and is asked one
/// thing at a time: it then keeps one connection, and so stays with one server behind a load balancer.
pub(crate) struct Counter {
    client: Client,
    last: Option<Counts>,
}

impl Survey {
    pub async fn make(
        prober: &Prober,
        client: &Client,
        inventory: &Inventory,
        plans: &[Plan],
        samples: &[Request],
    ) -> Self {
        let planner = Caller { client, prober, inventory, patience: prober.patience() };
        let sampler = Caller { patience: SAMPLE_PATIENCE, ..planner };
        let planned = futures::stream::iter(plans).map(|plan| planner.carry_out(plan));
        let sampled = samples.iter().map(async |sample| {
            let mut outcome = Outcome::default();
            sampler.dry_run(sample.clone(), &mut outcome).await;
            outcome
        });
        // The API server's own route gets the first turn.
        let (planned, sampled, direct) = tokio::join!(
            planned.buffer_unordered(PLANS_AT_ONCE).collect::<Vec<_>>(),
            join_all(sampled),
            prober.directly(inventory),
        );
        let mut this = Self {
            evidence: direct
                .into_iter()
                .map(|probes| Evidence { probes, ..Evidence::default() })
                .collect(),
            forbidden: Vec::new(),
            idle_samples: samples
                .iter()
                .zip(&sampled)
                .filter_map(|(it, of)| idle(it, of))
                .collect(),
            unproven: Vec::new(),
        };
        planned.into_iter().chain(sampled).for_each(|outcome| this.take_in(outcome));
        this
    }

    /// Every probe.
    pub fn results(&self) -> impl Iterator<Item = &Probed> {
        self.evidence.iter().flat_map(|evidence| &evidence.probes)
    }

    /// Why some probes could not be made.
    pub fn blind_spots(&self) -> impl Iterator<Item = String> {
        self.results()
            .filter(|result| result.was_skipped())
            .filter_map(|result| result.cause.clone())
    }

    fn take_in(&mut self, mut outcome: Outcome) {
        for (index, learnt) in outcome.learnt {
            match learnt {
                Ok(probe) => self.evidence[index].probes.push(probe),
                Err(miss) => self.evidence[index].misses.push(miss),
            }
        }
        self.forbidden.append(&mut outcome.forbidden);
        self.unproven.append(&mut outcome.unproven);
    }
}

fn idle(sample: &Request, outcome: &Outcome) -> Option<String> {
    let name = sample.object.reference();
    match outcome.learnt.first() {
        _ if outcome.learnt.iter().any(|(_, learnt)| learnt.is_ok()) => None,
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
    pub async fn start(client: Client) -> Self {
        Self { last: counts::read(&client).await.ok(), client }
    }

    /// Adds what has been counted since the last reading.
    pub async fn add_to(
        &mut self,
        survey: &mut Survey,
        prober: &Prober,
        inventory: &Inventory,
    ) -> Result<()> {
        let earlier = self.last.take();
        let now = self.last.insert(counts::read(&self.client).await?);
        let (mut rise, earlier) = earlier.and_then(|it| now.since(&it).zip(Some(it))).context(
            "cannot tell the API server's new counts from its old, since no two readings in a row \
             came from one server",
        )?;
        if self.repeat_uncounted(survey, prober, inventory, &rise).await {
            let now = self.last.insert(counts::read(&self.client).await?);
            rise = now.since(&earlier).unwrap_or(rise);
        }
        for (evidence, webhook) in survey.evidence.iter_mut().zip(&inventory.webhooks) {
            (evidence.calls, evidence.earlier) = (Some(rise.of(webhook)), earlier.of(webhook));
        }
        Ok(())
    }

    /// A dry run that left no trace in the counts went to another API server. Says whether any did.
    async fn repeat_uncounted(
        &self,
        survey: &Survey,
        prober: &Prober,
        inventory: &Inventory,
        rise: &Counts,
    ) -> bool {
        let mut requests = Vec::<&Request>::new();
        for (index, request) in &survey.unproven {
            let calls = rise.of(&inventory.webhooks[*index]);
            let is_new = !requests.iter().any(|it| it.object.value == request.object.value);
            requests.extend((calls.made + calls.excluded == 0 && is_new).then_some(request));
        }
        let caller = Caller { client: &self.client, prober, inventory, patience: SAMPLE_PATIENCE };
        let repeats = async {
            for &request in &requests {
                caller.dry_run(request.clone(), &mut Outcome::default()).await;
            }
        };
        _ = timeout(REPEAT_TIME, repeats).await;
        !requests.is_empty()
    }
}
