//! Gets an object through the user's types without losing what those cannot hold.

use std::sync::Arc;

use evenkeel_versions::kept::{Caller, Keeper, Typed};
use futures::future::BoxFuture;
use kube::Client;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::conversion::{Converted, Converter, Unconverted};
use super::live_crd::LiveCrd;

/// Gives a [`Keeper`] the cluster's CRD, when it needs that.
pub(super) struct Lossless {
    keeper: Arc<Keeper>,
    live: Option<LiveCrd>,
}

/// A converter, as a [`Keeper`] calls it.
pub(super) struct Types<C>(pub C);

impl Lossless {
    pub fn new(keeper: Keeper) -> Self {
        Self { keeper: Arc::new(keeper), live: None }
    }

    async fn keeping(
        &self,
        object: &RawValue,
        from: usize,
        to: usize,
    ) -> Result<Box<RawValue>, String> {
        let Some(live) = &self.live else {
            return Ok(self.keeper.convert(object, from, to, Caller::Program).await?.object);
        };
        let (begun, crd) = (Instant::now(), live.recent().await);
        let convert = |crd| self.keeper.convert(object, from, to, Caller::ApiServer(crd));
        let mut converted = convert(crd.as_deref()).await;
        // The API server may have learnt of a field a moment ago.
        let may_be_stale = converted.as_ref().map_or(true, |it| it.hangs_on_schema);
        let latest = if may_be_stale { live.since(begun).await } else { None };
        if latest.as_ref().is_some_and(|it| !crd.as_ref().is_some_and(|crd| Arc::ptr_eq(it, crd))) {
            converted = convert(latest.as_deref()).await;
        }
        Ok(converted?.object)
    }
}

impl Converter for Lossless {
    fn convert<'a>(
        &'a self,
        object: &'a RawValue,
        from: usize,
        to: usize,
    ) -> BoxFuture<'a, Converted> {
        Box::pin(async move {
            match self.keeper.convert_plainly(object, from, to).await {
                Some(converted) => Ok(converted),
                None => self.keeping(object, from, to).await.map_err(Unconverted::new),
            }
        })
    }

    fn in_cluster(&self, client: &Client) -> Option<Arc<dyn Converter>> {
        let live = Some(LiveCrd::new(client, &self.keeper.definition.name));
        Some(Arc::new(Self { keeper: self.keeper.clone(), live }))
    }
}

impl<C: Converter> Typed for Types<C> {
    fn convert<'a>(
        &'a self,
        object: &'a RawValue,
        from: usize,
        to: usize,
    ) -> BoxFuture<'a, Result<Box<RawValue>, String>> {
        Box::pin(async move { self.0.convert(object, from, to).await.map_err(|it| it.to_string()) })
    }
}
