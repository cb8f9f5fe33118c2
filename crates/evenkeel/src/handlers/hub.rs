//! Typed conversion, in which every version converts to and from one.

use std::fmt;
use std::future::ready;
use std::sync::Arc;

use evenkeel_core::patch;
use evenkeel_core::review::decode;
use evenkeel_versions::kept::{Keeper, make_room_for_seals};
use evenkeel_versions::{Definition, Schema};
use futures::future::BoxFuture;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion,
};
use kube::{CustomResourceExt, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::conversion::{Conversion, Converted, Converter, Identity, Unconverted, encode};
use super::lossless::{Lossless, Types};

/// The versions of one CRD. Each spoke converts to and from the hub `H`, which is also the storage
/// version unless you [choose another](Self::stored_as).
///
/// What a spoke has no field for is [kept](Self::keeping_fields), and so are the fields that a later
/// release adds. Test that with [`RoundTrips`](crate::testing::RoundTrips). Of the metadata, only labels
/// and annotations can change. Your functions may be called several times for one object, and must give
/// the same result each time.
#[must_use]
pub struct Hub<H> {
    /// With the hub's version first.
    crd: CustomResourceDefinition,
    /// One for each of the CRD's versions.
    codecs: Vec<Codec<H>>,
    storage: Storage,
    keeps_fields: bool,
}

enum Storage {
    /// The one that the hub's `crd()` marks, which counts only if it turns out to be a spoke.
    Marked(Option<String>),
    Chosen(String),
}

/// The version of `K` in its CRD. A hand-written `crd()` may list the others too.
fn own_version<K: CustomResourceExt>() -> CustomResourceDefinitionVersion {
    let (mut versions, name) = (K::crd().spec.versions, K::api_resource().version);
    match versions.iter().position(|version| version.name == name || versions.len() == 1) {
        Some(index) => versions.swap_remove(index),
        None => CustomResourceDefinitionVersion { name, served: true, ..Default::default() },
    }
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
        let mut crd = H::crd();
        let listed = std::mem::replace(&mut crd.spec.versions, vec![own_version::<H>()]);
        let storage = Storage::Marked(listed.into_iter().find(|it| it.storage).map(|it| it.name));
        Self { crd, codecs: vec![Codec::new(same, same)], storage, keeps_fields: true }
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
        self.crd.spec.versions.push(own_version::<S>());
        self.codecs.push(Codec::new(to_hub, from_hub));
        self
    }

    /// Stores objects in `version`, which is the hub or any spoke.
    pub fn stored_as(self, version: &str) -> Self {
        Self { storage: Storage::Chosen(version.into()), ..self }
    }

    /// Keeps what a spoke cannot hold in the annotation `evenkeel.dev/kept`, and puts it back on the
    /// way to the hub. This is the default.
    ///
    /// An edit made in the spoke wins over what was kept, and what was kept of a list's item follows
    /// that item. Any client can write the annotation, so only what the spoke cannot express comes back
    /// from it, and only if the hub's schema allows that.
    pub fn keeping_fields(self) -> Self {
        Self { keeps_fields: true, ..self }
    }

    /// Lets a write in a spoke lose whatever that cannot hold of the hub. It saves the conversion back
    /// by which each read in a spoke finds out what to keep.
    pub fn losing_fields(self) -> Self {
        Self { keeps_fields: false, ..self }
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
    fn from(Hub { mut crd, codecs, storage, keeps_fields }: Hub<H>) -> Self {
        let versions = &mut crd.spec.versions;
        let stored = match storage {
            Storage::Chosen(name) => versions.iter().position(|version| version.name == name),
            Storage::Marked(name) => {
                versions.iter().position(|it| Some(&it.name) == name.as_ref()).or(Some(0))
            }
        };
        versions
            .iter_mut()
            .enumerate()
            .for_each(|(at, version)| version.storage = Some(at) == stored);
        if keeps_fields {
            let mut listed = Vec::from_iter(versions.iter().map(|version| json!(version)));
            make_room_for_seals(&mut listed);
            if let Ok(with_seals) = serde_json::from_value(listed.into()) {
                *versions = with_seals;
            }
        }
        match Definition::read(&json!(crd)) {
            Ok(definition) => {
                let typed = Box::new(Types(codecs));
                Self::new(crd, Lossless::new(Keeper { typed, definition, keeps_fields }))
            }
            // It has no storage version, which is reported once it is used.
            Err(_) => Self::new(crd, codecs),
        }
    }
}

impl<H: Send + 'static> Codec<H> {
    fn new<S, U, D, E>(
        to_hub: impl Fn(S) -> U + Send + Sync + 'static,
        from_hub: impl Fn(H) -> D + Send + Sync + 'static,
    ) -> Self
    where
        S: Resource + CustomResourceExt + Serialize + DeserializeOwned + Send + 'static,
        U: Future<Output = Result<H, E>> + Send + 'static,
        D: Future<Output = Result<S, E>> + Send + 'static,
        E: fmt::Display,
    {
        let schema = json!(own_version::<S>().schema)["openAPIV3Schema"].take();
        let free_form =
            serde_json::from_value(schema).ok().filter(Schema::has_free_content).map(Arc::new);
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
                let (spoke, free_form) = (from_hub(hub), free_form.clone());
                Box::pin(async move {
                    let mut spoke = spoke.await.map_err(Unconverted::new)?;
                    identity.restore(spoke.meta_mut());
                    free_form
                        .map_or_else(|| encode(&spoke), |schema| encode_free_form(&spoke, &schema))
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

/// In a free-form field a null is data, so a `None` there must not become one.
fn encode_free_form(object: &impl Serialize, schema: &Schema) -> Converted {
    let parse = |json: &str| serde_json::from_str::<Value>(json).map_err(Unconverted::new);
    let with_nones = encode(object)?;
    if !with_nones.get().contains("\":null") {
        return Ok(with_nones);
    }
    let mut parsed = parse(with_nones.get())?;
    schema.take_free_content(
        &mut parsed,
        &parse(&patch::encode(object, 0).map_err(Unconverted::new)?)?,
    );
    encode(&parsed)
}
