//! Gets an object through the user's types without losing what those cannot hold.
//!
//! There are three such things: fields of a later release, fields of the hub that a spoke lacks, and
//! the absence of a required field. Server-side apply converts objects with fields cut out, to see
//! who owns what.

use std::collections::BTreeMap;
use std::sync::Arc;

use evenkeel_versions::kept::{
    ANNOTATIONS_LIMIT, KEPT, KEPT_UNKNOWN, Kept, keep_common, size_of_annotations,
};
use evenkeel_versions::{Definition, Schema, placeholder};
use futures::future::BoxFuture;
use kube::Client;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::conversion::{Converted, Converter, Unconverted, encode};
use super::live_crd::LiveCrd;

const HUB: usize = 0;

#[derive(Clone)]
pub(super) struct Lossless {
    typed: Arc<dyn Converter>,
    /// As this release has it.
    definition: Arc<Definition>,
    live: Option<Arc<LiveCrd>>,
    keeps_fields: bool,
}

impl Converter for Lossless {
    fn convert<'a>(
        &'a self,
        object: &'a RawValue,
        from: usize,
        to: usize,
    ) -> BoxFuture<'a, Converted> {
        Box::pin(async move {
            // The name of one annotation starts with that of the other.
            let is_plain = !self.keeps_fields
                && !object.get().contains(KEPT)
                && !self.schema(from).has_unknown_fields(object);
            match is_plain {
                true => match self.typed.convert(object, from, to).await {
                    Err(error) => encode(
                        &self.with_placeholders(&parse(object)?, from, to).await.ok_or(error)?,
                    ),
                    converted => converted,
                },
                false => encode(&self.with_unknown_fields(parse(object)?, from, to).await?),
            }
        })
    }

    fn in_cluster(&self, client: &Client) -> Option<Arc<dyn Converter>> {
        let live = Some(Arc::new(LiveCrd::new(client, &self.definition.name)));
        Some(Arc::new(Self { live, ..self.clone() }))
    }
}

impl Lossless {
    pub fn new(
        typed: impl Converter + 'static,
        definition: Definition,
        keeps_fields: bool,
    ) -> Self {
        Self { typed: Arc::new(typed), definition: Arc::new(definition), live: None, keeps_fields }
    }

    fn schema(&self, version: usize) -> &Schema {
        &self.definition.versions[version].schema
    }

    /// An unknown field goes to the same path if the cluster's CRD has that in the other version, and
    /// otherwise into an annotation, for the way back. It cannot be left to the API server to prune:
    /// server-side apply does not, and fails on a field that the schema lacks.
    async fn with_unknown_fields(
        &self,
        mut object: Value,
        from: usize,
        to: usize,
    ) -> Result<Value, Unconverted> {
        let mut noted: BTreeMap<String, Kept> =
            take(&mut object, KEPT_UNKNOWN)?.unwrap_or_default();
        let mut known = object.clone();
        self.schema(from).prune(&mut known);
        let mut converted = match self.with_kept_fields(known.clone(), from, to).await {
            Err(error) => self.with_placeholders(&known, from, to).await.ok_or(error)?,
            Ok(converted) => converted,
        };
        let [source, target] = [from, to].map(|version| &self.definition.versions[version].name);
        let (unknown, earlier) = (Kept::between(&object, &known), noted.remove(target));
        let needs_live = unknown.is_some()
            || earlier.is_some()
            || self.schema(to).has_unknown_fields(&encode(&converted)?);
        let live = match self.live.as_ref().filter(|_| needs_live) {
            Some(live) => live.get().await,
            None => None,
        };
        let live = live.as_ref().and_then(|definition| definition.version(target));

        if let Some((live, unknown)) = live.zip(unknown) {
            unknown.restore(&mut converted);
            live.schema.prune(&mut converted);
            // What has found a place will come back the same way.
            let mut bare = converted.clone();
            self.schema(to).prune(&mut bare);
            if let Some(placed) = Kept::between(&converted, &bare) {
                placed.restore(&mut known);
            }
        }
        if let Some(earlier) = earlier {
            earlier.restore(&mut converted);
        }
        // An annotation can outlive its field.
        if let Some(live) = live {
            live.schema.prune(&mut converted);
        }

        noted.remove(source);
        noted.extend(Kept::between(&object, &known).map(|homeless| (source.clone(), homeless)));
        if !noted.is_empty() {
            annotate(&mut converted, KEPT_UNKNOWN, &noted)?;
        }
        Ok(converted)
    }

    async fn with_kept_fields(
        &self,
        mut object: Value,
        from: usize,
        to: usize,
    ) -> Result<Value, Unconverted> {
        let kept = take::<Kept>(&mut object, KEPT)?.filter(|_| from != HUB);
        if kept.is_none() && !self.keeps_fields {
            return self.step(&object, from, to).await;
        }
        let mut hub = self.step(&object, from, HUB).await?;
        kept.iter().for_each(|kept| kept.restore(&mut hub));
        // What was kept may be more than this release's hub can hold.
        if to == HUB {
            return Ok(hub);
        }
        let mut converted = self.step(&hub, HUB, to).await?;
        if let Some(lost) = Kept::between(&hub, &self.step(&converted, to, HUB).await?) {
            annotate(&mut converted, KEPT, &lost)?;
        }
        Ok(converted)
    }

    /// Converts it twice, with other values for the required fields that it lacks. What then differs
    /// has come from those, and is left out. Nothing, if that does not help.
    async fn with_placeholders(&self, object: &Value, from: usize, to: usize) -> Option<Value> {
        let [one, other] = [false, true].map(|variant| {
            let mut filled = object.clone();
            placeholder(self.schema(from), &mut filled, variant);
            filled
        });
        (one != *object).then_some(())?;
        let mut converted = self.with_kept_fields(one, from, to).await.ok()?;
        keep_common(&mut converted, &self.with_kept_fields(other, from, to).await.ok()?);
        Some(converted)
    }

    async fn step(&self, object: &Value, from: usize, to: usize) -> Result<Value, Unconverted> {
        parse(&self.typed.convert(&encode(object)?, from, to).await?)
    }
}

fn parse(object: &RawValue) -> Result<Value, Unconverted> {
    serde_json::from_str(object.get()).map_err(Unconverted::new)
}

/// Takes the annotation `key` off `object`, and reads it.
fn take<T: DeserializeOwned>(object: &mut Value, key: &str) -> Result<Option<T>, Unconverted> {
    let annotations = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    let Some(text) = annotations.and_then(|all| all.remove(key)) else { return Ok(None) };
    serde_json::from_str(text.as_str().unwrap_or_default()).map(Some).map_err(|error| {
        Unconverted::new(format!("the annotation {key} has been damaged ({error}): put it back as it was, or remove it and lose what it keeps"))
    })
}

fn annotate(object: &mut Value, key: &str, kept: &impl Serialize) -> Result<(), Unconverted> {
    let text = encode(kept)?.get().to_owned();
    let (own, total) = (text.len(), key.len() + text.len() + size_of_annotations(object));
    if total > ANNOTATIONS_LIMIT {
        return Err(Unconverted::new(format!(
            "what this version cannot hold takes {own} bytes in the annotation {key}, and all \
             annotations together may have {ANNOTATIONS_LIMIT}: use a version that has these fields, \
             or make them smaller"
        )));
    }
    object["metadata"]["annotations"][key] = text.into();
    Ok(())
}
