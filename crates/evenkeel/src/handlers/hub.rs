//! Typed conversion, in which every version converts to and from one.

use std::fmt;
use std::future::ready;

use evenkeel_core::review::decode;
use futures::future::BoxFuture;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::conversion::{Conversion, Converted, Converter, Identity, Unconverted, encode};

/// The versions of one CRD. Each spoke converts to and from the hub `H`, which is also the storage
/// version unless you [choose another](Self::stored_as).
///
/// A conversion must lose nothing: keep what a version has no field for in an annotation, and call
/// [`assert_round_trip`](crate::testing::assert_round_trip) on an object of each version. Of the
/// metadata, only labels and annotations can change.
#[must_use]
pub struct Hub<H> {
    crd: CustomResourceDefinition,
    /// One for each of the CRD's versions, the hub's first.
    codecs: Vec<Codec<H>>,
}

type Read<H> =
    dyn Fn(&RawValue) -> BoxFuture<'static, Result<(H, Identity), Unconverted>> + Send + Sync;
type Write<H> = dyn Fn(H, Identity) -> BoxFuture<'static, Converted> + Send + Sync;

/// Reads one version into the hub, and writes the hub in that version.
struct Codec<H> {
    read: Box<Read<H>>,
    write: Box<Write<H>>,
}

impl<H> Hub<H>
where
    H: Resource + CustomResourceExt + Serialize + DeserializeOwned + Send + 'static,
{
    /// A CRD with the hub as its only version.
    pub fn new() -> Self {
        let same = |hub: H| ready(Ok::<H, Unconverted>(hub));
        Self { crd: H::crd(), codecs: vec![Codec::new(same, same)] }
    }

    /// Adds the version `S`, which converts with `From` or `TryFrom` in both directions.
    pub fn spoke<S>(self) -> Self
    where
        S: Resource + CustomResourceExt + Serialize + DeserializeOwned + Send + 'static,
        S: TryFrom<H, Error: fmt::Display>,
        H: TryFrom<S, Error: fmt::Display>,
    {
        self.spoke_with(
            |spoke: S| ready(H::try_from(spoke).map_err(Unconverted::new)),
            |hub: H| ready(S::try_from(hub).map_err(Unconverted::new)),
        )
    }

    /// Adds the version `S`, which converts with two async functions. Objects are converted one per
    /// call, so a list pays their latency once for each item.
    pub fn spoke_with<S, U, D, E>(
        mut self,
        to_hub: impl Fn(S) -> U + Send + Sync + 'static,
        from_hub: impl Fn(H) -> D + Send + Sync + 'static,
    ) -> Self
    where
        S: Resource + CustomResourceExt + Serialize + DeserializeOwned + Send + 'static,
        U: Future<Output = Result<H, E>> + Send + 'static,
        D: Future<Output = Result<S, E>> + Send + 'static,
        E: fmt::Display,
    {
        for mut version in S::crd().spec.versions.into_iter().take(1) {
            version.storage = false;
            self.crd.spec.versions.push(version);
        }
        self.codecs.push(Codec::new(to_hub, from_hub));
        self
    }

    /// Stores objects in `version`, which must already be the hub or a spoke.
    pub fn stored_as(mut self, version: &str) -> Self {
        for each in &mut self.crd.spec.versions {
            each.storage = each.name == version;
        }
        self
    }
}

impl<H> Default for Hub<H>
where
    H: Resource + CustomResourceExt + Serialize + DeserializeOwned + Send + 'static,
{
    fn default() -> Self {
        Self::new()
    }
}

impl<H> fmt::Debug for Hub<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.crd.spec.versions.iter().map(|version| &version.name)).finish()
    }
}

impl<H: Send + 'static> From<Hub<H>> for Conversion {
    fn from(mut hub: Hub<H>) -> Self {
        // A hand-written `crd()` may list more versions than there are types for.
        hub.crd.spec.versions.truncate(hub.codecs.len());
        Self::new(hub.crd, hub.codecs)
    }
}

impl<H: Send + 'static> Codec<H> {
    fn new<S, U, D, E>(
        to_hub: impl Fn(S) -> U + Send + Sync + 'static,
        from_hub: impl Fn(H) -> D + Send + Sync + 'static,
    ) -> Self
    where
        S: Resource + Serialize + DeserializeOwned + Send + 'static,
        U: Future<Output = Result<H, E>> + Send + 'static,
        D: Future<Output = Result<S, E>> + Send + 'static,
        E: fmt::Display,
    {
        Self {
            read: Box::new(move |object| {
                let started =
                    decode(object).map(|spoke: S| (Identity::of(spoke.meta()), to_hub(spoke)));
                Box::pin(async move {
                    let (identity, hub) = started.map_err(Unconverted::new)?;
                    Ok((hub.await.map_err(Unconverted::new)?, identity))
                })
            }),
            write: Box::new(move |hub, identity| {
                let spoke = from_hub(hub);
                Box::pin(async move {
                    let mut spoke = spoke.await.map_err(Unconverted::new)?;
                    identity.restore(spoke.meta_mut());
                    encode(&spoke)
                })
            }),
        }
    }
}

impl<H: Send> Converter for Vec<Codec<H>> {
    fn convert<'a>(
        &'a self,
        object: &'a RawValue,
        from: usize,
        to: usize,
    ) -> BoxFuture<'a, Converted> {
        Box::pin(async move {
            let (hub, identity) = (self[from].read)(object).await?;
            (self[to].write)(hub, identity).await
        })
    }
}
