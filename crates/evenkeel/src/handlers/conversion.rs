//! Runs a conversion on a review.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use evenkeel_core::review::conversion::Header;
use evenkeel_core::review::{conversion, decode};
use evenkeel_runtime::metrics::Outcome;
use futures::future::BoxFuture;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use kube::api::{DynamicObject, TypeMeta};
use kube::core::ObjectMeta;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::contain::{Reviewed, contain};
use crate::error::{Error, require};

pub(super) type Converted = Result<Box<RawValue>, Unconverted>;

/// Why an object was not converted. The user's own error types end here.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unconverted(String);

impl Unconverted {
    pub(super) fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

/// Converts one object between two versions, given as indexes into the conversion's versions.
pub(super) trait Converter: Send + Sync {
    fn convert<'a>(
        &'a self,
        object: &'a RawValue,
        from: usize,
        to: usize,
    ) -> BoxFuture<'a, Converted>;

    /// The same with a cluster to ask, if it has any use for one.
    fn in_cluster(&self, _: &Client) -> Option<Arc<dyn Converter>> {
        None
    }
}

/// A CRD and the conversion between its versions. Most are made from a [`Hub`](crate::Hub).
#[derive(Clone)]
#[must_use]
pub struct Conversion {
    pub(crate) crd_name: String,
    pub(crate) versions: Vec<String>,
    pub(crate) path: String,
    pub(crate) crd: Arc<CustomResourceDefinition>,
    converter: Arc<dyn Converter>,
    can_convert: bool,
}

/// Why a review was not converted.
pub(crate) enum Refusal {
    /// It names this version, which the conversion lacks.
    UnknownVersion(String),
    /// Its objects are not what the conversion is for, or are not objects.
    Malformed(String),
}

impl Conversion {
    /// Converts between the versions of `crd` with one untyped handler. It gets the object and the
    /// wanted version, such as `v1`, and need not set `apiVersion`.
    pub fn untyped<F, E>(
        crd: CustomResourceDefinition,
        handler: impl Fn(DynamicObject, String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<DynamicObject, E>> + Send + 'static,
        E: fmt::Display,
    {
        let spec = &crd.spec;
        let versions = spec.versions.iter().map(|version| version.name.clone()).collect();
        let (group, kind) = (spec.group.clone(), spec.names.kind.clone());
        Self::new(crd, Untyped { handler, group, kind, versions })
    }

    /// Serves at `path`, in place of `/convert/CRD_NAME`. Conversions may share a path.
    pub fn path(self, path: impl Into<String>) -> Self {
        Self { path: path.into(), ..self }
    }

    /// A CRD that has just one version, or is to be refused.
    pub(crate) fn none(crd: CustomResourceDefinition) -> Self {
        let same = |object, _| std::future::ready(Ok::<_, std::convert::Infallible>(object));
        Self { can_convert: false, ..Self::untyped(crd, same) }
    }

    pub(super) fn new(crd: CustomResourceDefinition, converter: impl Converter + 'static) -> Self {
        let crd_name = format!("{}.{}", crd.spec.names.plural, crd.spec.group);
        Self {
            versions: crd.spec.versions.iter().map(|version| version.name.clone()).collect(),
            path: format!("/convert/{crd_name}"),
            crd_name,
            crd: Arc::new(crd),
            converter: Arc::new(converter),
            can_convert: true,
        }
    }

    pub(super) fn in_cluster(self, client: &Client) -> Self {
        Self { converter: self.converter.in_cluster(client).unwrap_or(self.converter), ..self }
    }

    /// A CRD with one version needs none.
    pub(crate) fn needs_webhook(&self) -> bool {
        self.versions.len() > 1
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let (name, versions) = (&self.crd_name, &self.versions);
        require(BTreeSet::from_iter(versions).len() == versions.len(), || {
            format!("{name} has a version twice, in {versions:?}: give each type its own")
        })?;
        require(self.can_convert || versions.len() == 1, || {
            format!(
                "{name} has the versions {versions:?}: declare it with convert, in place of crd"
            )
        })?;
        let stored = self.crd.spec.versions.iter().filter(|version| version.storage);
        require(stored.count() == 1, || {
            format!("{name} needs one storage version: choose one of {versions:?}")
        })
    }

    /// Whether objects with this header are this conversion's.
    pub(crate) fn is_for(&self, header: &Header) -> bool {
        let group = header.api_version.split_once('/').map(|(group, _)| group);
        group == Some(&self.crd.spec.group) && header.kind == self.crd.spec.names.kind
    }

    /// The reply to `request`, whose objects have the given `headers`.
    pub(crate) async fn review(
        &self,
        request: &conversion::Request,
        headers: &[Header],
        deadline: Instant,
    ) -> Result<Reviewed, Refusal> {
        let to = self.index_of(&request.desired)?;
        let froms = headers.iter().map(|header| self.index_of(&header.api_version));
        let froms = froms.collect::<Result<Vec<_>, _>>()?;
        let all = async {
            let mut converted = Vec::with_capacity(froms.len());
            for (object, &from) in request.objects.iter().zip(&froms) {
                // A large batch must let other calls, and the timeout, have their turn.
                tokio::task::consume_budget().await;
                converted.push(self.convert(object, from, to).await?);
            }
            Ok::<_, Unconverted>(converted)
        };
        match contain(deadline, all).await.unwrap_or_else(|fault| Err(Unconverted::new(fault))) {
            Ok(objects) => {
                Ok(Reviewed { reply: request.reply(Ok(&objects)), outcome: Outcome::Converted })
            }
            Err(Unconverted(cause)) => {
                tracing::error!(crd = self.crd_name, cause, "a conversion failed");
                Ok(Reviewed { reply: request.reply(Err(&cause)), outcome: Outcome::Failed })
            }
        }
    }

    pub(crate) async fn convert(&self, object: &RawValue, from: usize, to: usize) -> Converted {
        if from == to {
            return Ok(object.to_owned());
        }
        self.converter.convert(object, from, to).await.map_err(|cause| {
            let name = decode::<DynamicObject>(object).ok().and_then(|o| o.metadata.name);
            let (kind, name) = (&self.crd.spec.names.kind, name.unwrap_or_default());
            let (from, to) = (&self.versions[from], &self.versions[to]);
            Unconverted(format!("cannot convert {kind} {name:?} from {from} to {to}: {cause}"))
        })
    }

    fn index_of(&self, api_version: &str) -> Result<usize, Refusal> {
        match api_version.split_once('/') {
            Some((group, version)) if group == self.crd.spec.group => {
                let index = self.versions.iter().position(|known| known == version);
                index.ok_or_else(|| Refusal::UnknownVersion(version.to_owned()))
            }
            _ => {
                Err(Refusal::Malformed(format!("{api_version} is no version of {}", self.crd_name)))
            }
        }
    }
}

impl fmt::Debug for Conversion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Conversion").field(&self.crd_name).field(&self.versions).finish()
    }
}

struct Untyped<H> {
    handler: H,
    group: String,
    kind: String,
    versions: Vec<String>,
}

impl<H, F, E> Converter for Untyped<H>
where
    H: Fn(DynamicObject, String) -> F + Send + Sync,
    F: Future<Output = Result<DynamicObject, E>> + Send,
    E: fmt::Display,
{
    fn convert<'a>(
        &'a self,
        object: &'a RawValue,
        _: usize,
        to: usize,
    ) -> BoxFuture<'a, Converted> {
        Box::pin(async move {
            let object: DynamicObject = decode(object).map_err(Unconverted::new)?;
            let (identity, version) = (Identity::of(&object.metadata), &self.versions[to]);
            let converted = (self.handler)(object, version.clone()).await;
            let mut converted = converted.map_err(Unconverted::new)?;
            let api_version = format!("{}/{version}", self.group);
            converted.types = Some(TypeMeta { api_version, kind: self.kind.clone() });
            identity.restore(&mut converted.metadata);
            encode(&converted)
        })
    }
}

/// The metadata that the API server requires a conversion to keep. It puts back the rest itself,
/// apart from labels and annotations.
pub(super) struct Identity([Option<String>; 3]);

impl Identity {
    pub fn of(metadata: &ObjectMeta) -> Self {
        Self([metadata.name.clone(), metadata.namespace.clone(), metadata.uid.clone()])
    }

    pub fn restore(self, metadata: &mut ObjectMeta) {
        [metadata.name, metadata.namespace, metadata.uid] = self.0;
    }
}

pub(super) fn encode(object: &impl Serialize) -> Converted {
    serde_json::value::to_raw_value(object).map_err(Unconverted::new)
}
