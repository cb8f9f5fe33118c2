//! Reads what `ls` shows. It sends no review, and makes no dry run.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use evenkeel_admission::listing::{Glance, Listing, Protection};
use evenkeel_core::text::listed;
use evenkeel_objects::{Destination, Inventory, Webhook};
use futures::future::join_all;
use kube::{Client, Config};
use tokio::time::sleep;

use crate::probe::{Casualties, Prober, Reach, Reviews};
use crate::snapshot::{Snapshot, Targets, policies, queries};
use crate::{api, counts};

/// Reads one cluster, once or again and again.
pub struct Lister {
    client: Client,
    /// It is asked one thing at a time, and so stays with one API server behind a load balancer.
    counter: Client,
    reach: Reach,
}

impl Lister {
    /// Makes no request yet.
    pub fn new(config: &Config, reach: Reach) -> Result<Self> {
        Ok(Self { client: api::client(config)?, counter: api::client(config)?, reach })
    }

    /// Lists once.
    pub async fn list(&self) -> Result<Listing> {
        self.complete(Snapshot::of_targets(&self.client, &[])).await
    }

    /// Lists with a `pause` in between, while `show` returns `true`. The CRDs are read once, and then watched.
    pub async fn watch(
        &self,
        pause: Duration,
        show: impl Fn(Listing) -> Result<bool>,
    ) -> Result<()> {
        let targets = Targets::default();
        let rounds = async {
            targets.listed().await;
            loop {
                let snapshot = Snapshot::of_known(targets.current(), &[], targets.problems());
                if !show(self.complete(async { Ok(snapshot) }).await?)? {
                    return Ok(());
                }
                sleep(pause).await;
            }
        };
        tokio::select! {
            () = targets.follow(&self.client) => Ok(()),
            ended = rounds => ended,
        }
    }

    async fn complete(&self, snapshot: impl Future<Output = Result<Snapshot>>) -> Result<Listing> {
        let reading = async {
            let mut snapshot = snapshot.await?;
            snapshot.add(&self.client, queries::for_probes).await?;
            snapshot.add(&self.client, queries::for_pods).await?;
            snapshot.add_catalog(&self.client).await;
            let inventory = snapshot.inventory()?;
            let (glanced, policies) =
                tokio::join!(self.glance(&inventory), policies(&self.client, &inventory.catalog));
            anyhow::Ok((snapshot, inventory, glanced, policies))
        };
        let (read, counts) = tokio::join!(reading, counts::read(&self.counter));
        let (snapshot, inventory, (glances, unglanced), (policies, unread)) = read?;
        let uncounted = counts.as_ref().err().map(|error| format!("{error:#}"));
        let not_seen =
            snapshot.all_blind_spots(unglanced.into_iter().chain(unread).chain(uncounted));
        Ok(Listing::new(&inventory, glances, &policies, counts.as_ref().ok(), not_seen))
    }

    /// One glance for each webhook, and what kept some from showing anything. Webhooks with one
    /// port and one bundle share a handshake.
    async fn glance(&self, inventory: &Inventory) -> (Vec<Glance>, Vec<String>) {
        let prober = Prober::new(
            Some(&self.client),
            inventory,
            &self.reach,
            Reviews::None,
            &Casualties::default(),
        );
        let firsts = BTreeMap::from_iter(inventory.webhooks.iter().map(|it| (door_of(it), it)));
        let glances = firsts.into_iter().map(async |(door, webhook)| {
            let is_ours =
                Protection::of(webhook, inventory).is_some_and(|it| it.has_only_replicas());
            (door, prober.glance(webhook, is_ours).await)
        });
        let glances = BTreeMap::from_iter(join_all(glances).await);
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for ((server, ..), glance) in &glances {
            if let Err(cause) = glance {
                by_cause.entry(cause).or_default().push(server);
            }
        }
        let not_seen = by_cause
            .into_iter()
            .map(|(cause, servers)| format!("the certificate of {}: {cause}", listed(servers, 3)));
        let each =
            inventory.webhooks.iter().map(|it| glances[&door_of(it)].clone().unwrap_or_default());
        (each.collect(), not_seen.collect())
    }
}

/// All that a handshake turns on: the server, the port and the bundle.
fn door_of(webhook: &Webhook) -> (String, u16, &str) {
    let port = match webhook.destination() {
        Ok(Destination::Service(service)) => service.port(),
        _ => 0,
    };
    (webhook.server(), port, &webhook.entry.client_config.ca_bundle)
}
