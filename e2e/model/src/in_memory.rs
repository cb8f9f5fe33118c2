//! Calls the conversion as an API server does for one object, with no server.
//!
//! It is here for its speed, and judges nothing: the same sequences also run on a real API server.

use anyhow::{Context, Result, anyhow};
use evenkeel::Install;
use evenkeel_versions::Definition;
use evenkeel_versions::kept::{Caller, Keeper, Typed};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use crate::sequence::sequence;
use crate::server::{Dropped, Server};
use crate::types::{Alpha, Beta, Route, Version, webhooks};

/// The lists whose items are owned one by one, by their name.
const LISTS_BY_NAME: [&str; 2] = ["listeners", "ports"];

/// Holds the last object that was created.
pub struct InMemory {
    keeper: Keeper,
    storage: Version,
    stored: Value,
    /// The versions in which it has been written.
    managers: Vec<Version>,
    /// The annotations that a client has written, as `managedFields` name them.
    written: Map<String, Value>,
    /// What was last applied.
    applied: Option<Value>,
}

impl InMemory {
    /// With Routes stored in `storage`.
    pub fn new(storage: Version) -> Result<Self> {
        let manifests =
            webhooks("routes", storage.name()).manifests(Install::in_cluster("a", "b"))?;
        let crd = manifests.objects().iter().find(|it| it.data["spec"]["versions"].is_array());
        let definition = Definition::read(&crd.context("there is no CRD")?.data)?;
        let keeper = Keeper { typed: Box::new(Types), definition, keeps_fields: true };
        let (managers, written) = (Vec::new(), Map::new());
        Ok(Self { keeper, storage, stored: Value::Null, managers, written, applied: None })
    }

    /// Runs the sequences of these `seeds`.
    pub fn run(&mut self, mut seeds: impl Iterator<Item = u64>) -> Result<()> {
        seeds.try_for_each(|seed| {
            sequence(self, seed).now_or_never().context("it waits for nothing")?
        })
    }

    async fn convert(&self, object: Value, from: Version, to: Version) -> Result<Value> {
        if from == to {
            return Ok(object);
        }
        let (raw, crd) = (to_raw_value(&object)?, &self.keeper.definition);
        let (from, to) = (from as usize, to as usize);
        let converted = match self.keeper.convert_plainly(&raw, from, to).await {
            Some(converted) => converted,
            None => {
                let converted =
                    self.keeper.convert(&raw, from, to, Caller::ApiServer(Some(crd))).await;
                converted.map_err(|cause| anyhow!("{cause}: {object}"))?.object
            }
        };
        let mut converted: Value = serde_json::from_str(converted.get())?;
        crd.versions[to].schema.prune(&mut converted);
        Ok(converted)
    }

    /// Stores `object` over `old`, which gives it its status.
    async fn store(&mut self, version: Version, mut object: Value, old: &Value) -> Result<()> {
        self.keeper.definition.versions[version as usize].schema.default_all(&mut object);
        let members = object.as_object_mut().context("it is no object")?;
        members.remove("status");
        members.extend(old.get("status").map(|status| ("status".into(), status.clone())));
        let mut written = self.written.clone();
        for (key, text) in object["metadata"]["annotations"].as_object().into_iter().flatten() {
            if old["metadata"]["annotations"][key] != *text {
                written.insert(format!("f:{key}"), json!({}));
            }
        }
        let metadata = &mut object["metadata"];
        metadata["managedFields"] =
            json!([{"fieldsV1": {"f:metadata": {"f:annotations": written}}}, {}]);
        metadata["uid"] = "1".into();
        metadata.as_object_mut().map(|it| it.remove("resourceVersion"));
        self.stored = self.convert(object, version, self.storage).await?;
        self.managers.extend((!self.managers.contains(&version)).then_some(version));
        self.written = written;
        Ok(())
    }

    /// What is left of `pruned` once it has been to each other manager's version, beside `merged`.
    async fn through_managers(
        &self,
        own: Version,
        mut merged: Value,
        mut pruned: Value,
    ) -> Result<Value> {
        let mut at = own;
        for &version in self.managers.iter().filter(|&&version| version != own) {
            merged = self.convert(merged, at, version).await?;
            let theirs = self.convert(pruned, at, version).await?;
            (pruned, at) = (merged.clone(), version);
            remove_missing(&mut pruned, &theirs, None);
        }
        self.convert(pruned, at, own).await
    }
}

impl Server for InMemory {
    async fn create(&mut self, version: Version, object: Value) -> Result<()> {
        (self.managers, self.written, self.applied) = Default::default();
        self.store(version, object, &Value::Null).await
    }

    async fn get(&mut self, version: Version) -> Result<Value> {
        let mut stored = self.stored.clone();
        self.keeper.definition.storage().schema.default_all(&mut stored);
        self.convert(stored, self.storage, version).await
    }

    async fn replace(&mut self, version: Version, object: Value) -> Result<()> {
        let old = self.get(version).await?;
        self.store(version, object, &old).await
    }

    async fn replace_status(&mut self, object: Value) -> Result<()> {
        self.store(Version::V1, object.clone(), &object).await
    }

    async fn apply(&mut self, version: Version, object: Value, dropped: &Dropped) -> Result<()> {
        let old = self.get(version).await?;
        let mut merged = old.clone();
        merge(&mut merged["spec"], &object["spec"]);
        if let Some(mut last) = self.applied.replace(object) {
            let fields = json!({"f:spec": fields_of(&last["spec"])});
            let entry =
                json!({"operation": "Apply", "apiVersion": last["apiVersion"], "fieldsV1": fields});
            merged["metadata"]["managedFields"][1] = entry;
            merged["metadata"]["resourceVersion"] = "1".into();
            let mut pruned = merged.clone();
            if last["metadata"].get("labels").is_some() {
                pruned["metadata"] = last["metadata"].take();
            }
            dropped.paths.iter().for_each(|path| remove(&mut pruned["spec"], path));
            let pruned = self.through_managers(version, merged.clone(), pruned).await?;
            remove_missing(&mut merged["spec"], &pruned["spec"], Some(&last["spec"].take()));
        }
        self.store(version, merged, &old).await
    }
}

fn named<'a>(list: &'a Value, name: &Value) -> Option<&'a Value> {
    list.as_array()?.iter().find(|item| item["name"] == *name)
}

/// As `managedFields` have them.
fn fields_of(applied: &Value) -> Value {
    let field = |(key, member): (&String, &Value)| {
        let items = member.as_array().filter(|_| LISTS_BY_NAME.contains(&key.as_str()));
        let item = |item: &Value| (format!("k:{}", json!({"name": item["name"]})), fields_of(item));
        (
            format!("f:{key}"),
            items.map_or_else(|| fields_of(member), |all| all.iter().map(item).collect()),
        )
    };
    applied.as_object().into_iter().flatten().map(field).collect()
}

fn merge(object: &mut Value, applied: &Value) {
    for (key, member) in applied.as_object().into_iter().flatten() {
        match (&mut object[key], member) {
            (Value::Array(items), Value::Array(applied))
                if LISTS_BY_NAME.contains(&key.as_str()) =>
            {
                for item in applied {
                    match items.iter_mut().find(|own| own["name"] == item["name"]) {
                        Some(own) => merge(own, item),
                        None => items.push(item.clone()),
                    }
                }
            }
            (own, Value::Object(_)) => merge(own, member),
            (own, _) => own.clone_from(member),
        }
    }
}

fn remove(value: &mut Value, path: &[String]) {
    let Some((step, rest)) = path.split_first() else { return };
    match value {
        Value::Object(members) if rest.is_empty() => _ = members.remove(step),
        Value::Array(items) if rest.is_empty() => items.retain(|item| item["name"] != *step),
        Value::Object(members) => members.get_mut(step).into_iter().for_each(|it| remove(it, rest)),
        Value::Array(items) => {
            items.iter_mut().filter(|item| item["name"] == *step).for_each(|it| remove(it, rest));
        }
        _ => {}
    }
}

/// Takes out of `value` what `other` lacks. With `among`, only what that has can go.
fn remove_missing(value: &mut Value, other: &Value, among: Option<&Value>) {
    let Some(members) = value.as_object_mut() else { return };
    members.retain(|key, member| {
        if among.is_some_and(|among| among.get(key).is_none()) {
            return true;
        }
        let among = among.map(|among| &among[key]);
        match member {
            Value::Array(items) if LISTS_BY_NAME.contains(&key.as_str()) => {
                items.retain_mut(|item| {
                    let (theirs, own) = (
                        named(&other[key], &item["name"]),
                        among.map(|it| named(it, &item["name"])),
                    );
                    if own != Some(None) {
                        theirs
                            .into_iter()
                            .for_each(|theirs| remove_missing(item, theirs, own.flatten()));
                    }
                    own == Some(None) || theirs.is_some()
                })
            }
            _ => remove_missing(member, &other[key], among),
        }
        other.get(key).is_some()
    });
}

/// What a `Hub` of the three versions does with its types.
struct Types;

impl Typed for Types {
    fn convert<'a>(
        &'a self,
        object: &'a RawValue,
        from: usize,
        to: usize,
    ) -> BoxFuture<'a, Result<Box<RawValue>, String>> {
        fn through<S: DeserializeOwned, T: From<S> + Serialize>(
            object: &RawValue,
        ) -> Result<Box<RawValue>> {
            Ok(to_raw_value(&T::from(serde_json::from_str(object.get())?))?)
        }
        let converted = match (Version::ALL[from], Version::ALL[to]) {
            (Version::V1, Version::Alpha) => through::<Route, Alpha>(object),
            (Version::V1, _) => through::<Route, Beta>(object),
            (Version::Alpha, _) => through::<Alpha, Route>(object),
            (Version::Beta, _) => through::<Beta, Route>(object),
        };
        Box::pin(std::future::ready(converted.map_err(|error| error.to_string())))
    }
}
