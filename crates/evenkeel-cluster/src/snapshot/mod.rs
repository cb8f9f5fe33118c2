//! Reads webhooks, and what stands behind them, from a cluster. Of a Secret it reads only the metadata.

mod discovery;
mod follow;
mod named;
mod policies;
pub mod queries;
mod read;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use evenkeel_core::registration::TargetKind;
use evenkeel_objects::{Discovered, Inventory, Listed, Object, Source};
use evenkeel_runtime::api::target_resource;
use futures::StreamExt;
use kube::Client;

use self::discovery::discover;
pub use self::follow::Targets;
pub use self::named::Named;
pub use self::policies::policies;
pub use self::read::{
    PAGE, Query, api_resource, escape, get_secret_metadata, get_target, path_of, slim,
};

const LISTS_AT_ONCE: usize = 16;

/// What has been read so far, and what could not be.
#[derive(Default)]
pub struct Snapshot {
    objects: Vec<Arc<Object>>,
    /// The targets whose webhooks count. With none, all do.
    named: Vec<Named>,
    /// The revision at which each kind of target was listed.
    pub revisions: BTreeMap<TargetKind, String>,
    /// In words.
    pub blind_spots: Vec<String>,
    listed: BTreeSet<Listed>,
    /// The lists that failed, and are not asked for again.
    failed: BTreeSet<Listed>,
    lacks_targets: bool,
    discovery: Option<Discovered>,
}

impl Snapshot {
    /// Reads the `named` targets, or with none named, all that may be read.
    pub async fn of_targets(client: &Client, named: &[Named]) -> Result<Self> {
        let mut this = Self::default();
        for name in named {
            let before = this.objects.len();
            for target in name.targets() {
                this.objects.extend(get_target(client, &target).await?);
            }
            ensure!(
                this.objects.len() > before,
                "there is no webhook configuration or CRD called {name}"
            );
        }
        let list = async |kind| (kind, Query::new(target_resource(kind)).list(client).await);
        let kinds = TargetKind::with_webhooks().filter(|_| named.is_empty());
        for (kind, listed) in futures::future::join_all(kinds.map(list)).await {
            match listed {
                Ok(listed) => {
                    this.objects.extend(listed.objects);
                    this.revisions.insert(kind, listed.revision);
                    this.listed
                        .insert(Listed { kind: kind.row().name.into(), namespace: String::new() });
                }
                Err(error) => this.blind_spots.push(format!("{error:#}")),
            }
        }
        if this.blind_spots.len() == TargetKind::with_webhooks().count() {
            bail!("{}", this.blind_spots[0]);
        }
        this.lacks_targets = this.revisions.len() < TargetKind::with_webhooks().count();
        Ok(this)
    }

    /// Of `targets` that are known already, with the `problems` in reading them.
    pub fn of_known(targets: Vec<Arc<Object>>, named: &[Named], problems: Vec<String>) -> Self {
        Self {
            objects: targets,
            named: named.to_vec(),
            lacks_targets: !named.is_empty() || !problems.is_empty(),
            blind_spots: problems,
            ..Self::default()
        }
    }

    /// Reads what `wanted` asks for, given what is known so far.
    pub async fn add(
        &mut self,
        client: &Client,
        wanted: impl FnOnce(&Inventory) -> Vec<Query>,
    ) -> Result<()> {
        let uid = |object: &Object| object.text("/metadata/uid").to_owned();
        let mut known = BTreeSet::from_iter(self.objects.iter().map(|object| uid(object)));
        let mut queries = wanted(&self.inventory()?);
        queries.retain(|query| query.whole().is_none_or(|it| !self.failed.contains(&it)));
        let lists = queries.into_iter().map(async |query| {
            let listed = query.list(client).await;
            (query, listed)
        });
        let mut lists = futures::stream::iter(lists).buffered(LISTS_AT_ONCE);
        while let Some((query, listed)) = lists.next().await {
            match listed {
                Ok(listed) => {
                    self.listed.extend(query.whole());
                    self.objects
                        .extend(listed.objects.into_iter().filter(|it| known.insert(uid(it))));
                }
                Err(error) => {
                    self.failed.extend(query.whole());
                    self.blind_spots.push(format!("{error:#}"));
                }
            }
        }
        Ok(())
    }

    /// Reads the CRDs for their schemas, and keeps to the webhooks of the `named` targets.
    pub async fn add_crds_beside(&mut self, client: &Client, named: &[Named]) -> Result<()> {
        self.named = named.to_vec();
        self.add(client, |_| vec![Query::new(target_resource(TargetKind::Crd))]).await
    }

    /// Reads which resources are served, and by which version of Kubernetes.
    pub async fn add_catalog(&mut self, client: &Client) {
        match discover(client).await {
            Ok(discovered) => self.discovery = Some(discovered),
            Err(error) => self.blind_spots.push(format!("cannot discover what is served: {error}")),
        }
    }

    pub fn objects(&self) -> &[Arc<Object>] {
        &self.objects
    }

    pub fn inventory(&self) -> Result<Inventory> {
        let source = Source::Cluster { listed: self.listed.clone() };
        let mut inventory = Inventory::new(self.objects.iter().cloned(), source)?;
        if !self.named.is_empty() {
            let is_named = |kind, name: &str| self.named.iter().any(|it| it.matches(kind, name));
            inventory.webhooks.retain(|webhook| is_named(webhook.kind, webhook.object.name()));
        }
        inventory.has_all_webhooks = !self.lacks_targets;
        if let Some(discovered) = &self.discovery {
            inventory.catalog.add_discovered(discovered);
        }
        Ok(inventory)
    }

    /// Each blind spot once, with these `others`.
    pub fn all_blind_spots(self, others: impl IntoIterator<Item = String>) -> Vec<String> {
        Vec::from_iter(BTreeSet::from_iter(self.blind_spots.into_iter().chain(others)))
    }
}
