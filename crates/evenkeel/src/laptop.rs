//! Points a development cluster's webhooks at this process, and back.
//!
//! The process gets configurations and a root of its own. The cluster's stay, and are only switched off,
//! so Helm owns what it did and the pods keep their trust.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use evenkeel_core::registration::{TargetId, TargetKind};
use evenkeel_core::run_time::laptop::{self, FIELD_MANAGER};
use evenkeel_core::run_time::{disown, unless_changed};
use evenkeel_runtime::api::{Address, FailedRequest};
use evenkeel_runtime::{Handle, Settings};
use futures::FutureExt;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinitionVersion, CustomResourceValidation,
};
use kube::Client;
use serde_json::Value;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use crate::declaration::{Declaration, Operator};
use crate::error::{Error, require};
use crate::manifests::{Install, Parts};
use crate::on_drop::OnDrop;
use crate::store;

/// How often a patch is made again because its object has changed.
const TRIES: usize = 10;

/// Long enough for the API server to see that it is to call the cluster again.
const DRAIN: Duration = Duration::from_secs(2);

/// One takeover.
pub(crate) struct Laptop {
    client: Client,
    /// The configurations of the install in the cluster, which need not exist.
    installed: Vec<TargetId>,
    own: Vec<(TargetId, Value)>,
    crds: Vec<Crd>,
    root: Address,
    url: String,
}

struct Crd {
    id: TargetId,
    /// As an install in the cluster has it.
    manifest: Value,
    /// Where the laptop converts it, if it has several versions.
    url: Option<String>,
}

impl Laptop {
    /// The takeover, and what the process is to serve in it.
    pub fn plan(
        declaration: Declaration,
        install: &Install,
        client: Client,
        settings: &mut Settings,
    ) -> Result<(Self, Operator), Error> {
        let (namespace, url) = install.namespace_and_url()?;
        let installed = declaration.clone().complete()?;
        let operator = declaration.on_a_laptop().complete()?;
        let in_cluster = Parts::crds_of(&installed, &Install::in_cluster(namespace, "none"));
        let crds = operator.conversions.iter().zip(in_cluster).map(|(conversion, manifest)| Crd {
            id: TargetId { kind: TargetKind::Crd, name: conversion.crd_name.clone() },
            manifest,
            url: conversion.needs_webhook().then(|| format!("{url}{}", conversion.path)),
        });
        let configurations = Parts::new(&operator, install)?.configurations;
        let this = Self {
            client,
            installed: installed.configurations,
            own: operator.configurations.iter().cloned().zip(configurations).collect(),
            crds: crds.collect(),
            root: Address::of::<Secret>(namespace, operator.spec.secret()),
            url: url.into(),
        };
        settings.namespace = Some(namespace.into());
        (settings.drain_minimum, settings.drain_deadline) = (DRAIN, Some(DRAIN));
        Ok((this, operator))
    }

    /// Takes over, and runs `serving`. Gives back as soon as the `replica` drains, while it still answers.
    pub async fn during(
        self,
        replica: Handle,
        serving: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        self.check_namespace().await?;
        let this = Arc::new(self);
        let abandoned = OnDrop::new(unlogged(this.clone().abandon()));
        let ended = AssertUnwindSafe(this.run(replica, serving)).catch_unwind().await;
        abandoned.cancel();
        ended.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Gives back, with nobody to tell how that went.
    async fn abandon(self: Arc<Self>) {
        if self.is_superseded().await.is_ok_and(|it| !it) && self.give_back().await.is_ok() {
            _ = store::delete_at(&self.client, &self.root).await;
        }
    }

    async fn run(
        &self,
        replica: Handle,
        serving: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let taking_over = AssertUnwindSafe(self.take_over()).catch_unwind().await;
        if !matches!(taking_over, Ok(Ok(()))) {
            // What has stopped it would most likely stop this too, and says more.
            _ = unlogged(self.give_back()).await;
        }
        let taken_over = taking_over.unwrap_or_else(|panic| resume_unwind(panic));
        taken_over.map_err(|failure| Error::of_request(failure, "run it"))?;

        // However serving ends, the drain has then begun.
        let serving = AssertUnwindSafe(serving).catch_unwind();
        let giving_back = unlogged(async {
            replica.drain.begun().await;
            if self.is_superseded().await? { Ok(None) } else { self.give_back().await.map(Some) }
        });
        let (served, kept_crds) = tokio::join!(serving, giving_back);
        let failed = |failure| Error::of_request(failure, "run and stop it");
        if let Some(kept_crds) = kept_crds.map_err(failed)? {
            // The replica would make its root again, so this comes after it has ended.
            unlogged(store::delete_at(&self.client, &self.root)).await.map_err(failed)?;
            for id in kept_crds {
                tracing::warn!(
                    "{id} has objects, and so stays: install over it with Helm's --take-ownership"
                );
            }
            tracing::info!("the cluster no longer calls this process");
        } else {
            tracing::info!("another laptop has taken over since, and will give the cluster back");
        }
        served.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// A webhook skips its own namespace, so with the wrong one the laptop would let requests past.
    async fn check_namespace(&self) -> Result<(), Error> {
        let failed = |failure| Error::of_request(failure, "run it");
        let namespace = self.root.namespace.as_deref().unwrap_or_default();
        store::require_namespace(&self.client, namespace).await.map_err(failed)?;
        for id in &self.installed {
            let configuration = store::get(&self.client, id).await.map_err(failed)?;
            if let Some(its) = configuration.and_then(|it| laptop::namespace_of(id.kind, &it)) {
                require(its == namespace, || {
                    format!(
                        "{id} is installed in {its}, and not in {namespace}: name that namespace"
                    )
                })?;
            }
        }
        Ok(())
    }

    async fn is_superseded(&self) -> Result<bool, FailedRequest> {
        let converted = self.crds.iter().filter(|crd| crd.url.is_some()).map(|crd| &crd.id);
        for id in self.own.iter().map(|(id, _)| id).chain(converted) {
            let object = store::get(&self.client, id).await?;
            if object.is_some_and(|it| laptop::is_anothers(id.kind, &it, &self.url)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The cluster's webhooks go off last, so that no request gets past both.
    async fn take_over(&self) -> Result<(), FailedRequest> {
        for crd in &self.crds {
            self.take_crd(crd).await?;
        }
        for (id, configuration) in &self.own {
            store::apply(&self.client, id, configuration, FIELD_MANAGER).await?;
        }
        for id in &self.installed {
            self.change(id, |configuration| laptop::switch(id.kind, configuration, false)).await?;
        }
        tracing::info!(
            "the cluster now calls this process, until it is stopped with Ctrl-C or SIGTERM"
        );
        Ok(())
    }

    /// Undoes as much of a takeover as there is, also an earlier run's. Returns the CRDs that a laptop has
    /// created, and that stay for their objects.
    async fn give_back(&self) -> Result<Vec<&TargetId>, FailedRequest> {
        for id in &self.installed {
            self.change(id, |configuration| laptop::switch(id.kind, configuration, true)).await?;
        }
        for (id, _) in &self.own {
            store::delete(&self.client, id).await?;
        }
        let mut kept = Vec::new();
        for Crd { id, .. } in &self.crds {
            let Some(crd) = store::get(&self.client, id).await? else { continue };
            if laptop::has_created(&crd) {
                if !store::has_objects(&self.client, &crd).await? {
                    store::delete(&self.client, id).await?;
                    continue;
                }
                kept.push(id);
            }
            self.give_back_crd(id).await?;
        }
        Ok(kept)
    }

    /// A CRD that exists keeps its schema, since going back to it could prune what was stored meanwhile.
    async fn take_crd(&self, Crd { id, manifest, url }: &Crd) -> Result<(), FailedRequest> {
        let live = store::get(&self.client, id).await?;
        match &live {
            None => store::apply(&self.client, id, manifest, FIELD_MANAGER).await?,
            Some(live) if schemas(live) != schemas(manifest) => {
                tracing::warn!("{id} differs from this program's, and stays as it is");
            }
            Some(_) => {}
        }
        self.change(id, |crd| laptop::take(crd, url.as_deref(), live.is_none())).await
    }

    async fn give_back_crd(&self, id: &TargetId) -> Result<(), FailedRequest> {
        self.change(id, laptop::give_back).await?;
        // It may have applied the CRD as well as patched it.
        for _ in ["Apply", "Update"] {
            self.change(id, |crd| disown(crd, FIELD_MANAGER)).await?;
        }
        Ok(())
    }

    /// Patches the object with the `operations` for it, if it exists.
    async fn change(
        &self,
        id: &TargetId,
        operations: impl Fn(&Value) -> Vec<Value>,
    ) -> Result<(), FailedRequest> {
        let mut outcome = Ok(());
        for _ in 0..TRIES {
            let object = store::get(&self.client, id).await?;
            let Some(patch) = object.and_then(|it| unless_changed(&it, operations(&it))) else {
                return Ok(());
            };
            outcome =
                store::patch_as(&self.client, &Address::of_target(id), patch, FIELD_MANAGER).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

/// `tracing_subscriber::fmt()` panics once the terminal has closed, which must not stop the giving back.
async fn unlogged<T>(work: impl Future<Output = T>) -> T {
    work.with_subscriber(NoSubscriber::new()).await
}

/// Typed, since the API server writes `0.0` as `0`.
fn schemas(crd: &Value) -> Vec<(String, Option<CustomResourceValidation>)> {
    let versions: Vec<CustomResourceDefinitionVersion> =
        serde_json::from_value(crd["spec"]["versions"].clone()).unwrap_or_default();
    versions.into_iter().map(|version| (version.name, version.schema)).collect()
}
