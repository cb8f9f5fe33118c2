//! One conversion between the hub and a spoke, with nothing kept.

use std::collections::HashSet;

use evenkeel_core::patch::is_zero;
use futures::future::BoxFuture;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::absent::{Fill, Filler, keep_common};
use super::cuts::{is_cut, lacks_applied, remove_cut_lists, remove_optional};
use super::merge::{Merge, values_in};
use super::provenance::{Purpose, applied_in};
use super::record::Record;
use crate::definition::{Definition, Version};
use crate::placeholder::placeholder;

/// The author's conversion, between versions that are given by their place in the CRD.
pub trait Typed: Send + Sync {
    /// `object` in the version `to`, or why not.
    fn convert<'a>(
        &'a self,
        object: &'a RawValue,
        from: usize,
        to: usize,
    ) -> BoxFuture<'a, Result<Box<RawValue>, String>>;
}

/// The index of the hub among the versions.
pub(super) const HUB: usize = 0;

/// The versions at the two ends of a step.
#[derive(Clone, Copy)]
pub(super) struct Way {
    pub from: usize,
    pub to: usize,
}

impl Way {
    pub fn back(self) -> Self {
        Self { from: self.to, to: self.from }
    }

    /// To the hub, and from there.
    pub fn legs(self) -> impl Iterator<Item = Self> {
        let both = [Self { from: self.from, to: HUB }, Self { from: HUB, to: self.to }];
        both.into_iter().filter(|leg| leg.from != leg.to)
    }
}

/// An object with made-up values for the optional fields that it lacked.
struct Filled {
    source: Value,
    converted: Value,
    /// The defaults of those fields.
    defaults: Vec<Value>,
}

/// Makes the steps for one object.
pub(super) struct Steps<'a> {
    pub typed: &'a dyn Typed,
    /// The CRD as this release has it.
    pub own: &'a Definition,
    /// As the cluster has it, which in a rollout is newer.
    pub live: Option<&'a Definition>,
    pub purpose: Purpose,
}

impl<'a> Steps<'a> {
    /// The version at this index, as the cluster has it if that is known.
    pub fn version(&self, index: usize) -> &'a Version {
        self.live_version(index).unwrap_or(&self.own.versions[index])
    }

    pub fn live_version(&self, index: usize) -> Option<&'a Version> {
        self.live?.version(&self.own.versions[index].name)
    }

    /// `object` without the fields that this release does not know.
    pub fn known(&self, object: &Value, version: usize) -> Value {
        let mut known = object.clone();
        self.own.versions[version].schema.prune(&mut known);
        known
    }

    /// Converts `object`. A field that this release does not know goes to the same path if the cluster's
    /// CRD has that in the other version. It cannot be left to the API server to prune: server-side apply
    /// does not, and fails on a field that the schema lacks.
    pub async fn carry(&self, object: &Value, way: Way) -> Result<Value, String> {
        let known = self.known(object, way.from);
        let mut converted = self.convert(&known, way).await?;
        let Some(live) = self.live_version(way.to) else { return Ok(converted) };
        if let Some(unknown) = Record::between(object, &known) {
            self.place(&unknown, &mut converted, way.to);
        }
        live.schema.prune(&mut converted);
        Ok(converted)
    }

    /// Puts fields that this release does not know into `object`, at the paths that they had.
    pub fn place(&self, unknown: &Record, object: &mut Value, version: usize) {
        let mut values = Vec::new();
        values_in(object, &mut values);
        let saw = &HashSet::from_iter(&values);
        let mut merge = Merge { saw, is_cut: false, admits: &|_| true, changes: Vec::new() };
        merge.run(&self.version(version).schema, object, unknown);
    }

    async fn convert(&self, object: &Value, way: Way) -> Result<Value, String> {
        let is_for_apply = self.purpose == Purpose::CopyForApply;
        let (mut converted, source) = match self.call(object, way).await {
            Ok(converted) if !is_for_apply => return Ok(converted),
            Ok(converted) => (converted, object.clone()),
            Err(cause) => self.with_placeholders(object, way).await.ok_or(cause)?,
        };
        let filled = if is_for_apply { self.filled(&source, way).await } else { None };
        let Some(Filled { source: filled, converted: other, defaults }) = filled else {
            return Ok(converted);
        };
        // Any other value may also hold something of a field that is there.
        let mut reduced = converted.clone();
        keep_common(&mut reduced, &other, &|value| is_zero(value) || defaults.contains(value));
        if reduced == converted || is_cut(object, &self.own.versions[way.from]) {
            return Ok(reduced);
        }
        let seems_cut = self.is_cut_elsewhere(object, &filled, way.from).await;
        remove_optional(&mut converted, &reduced, &self.own.versions[way.to], seems_cut);
        Ok(converted)
    }

    /// Converts an object that lacks required fields. It also returns one that has them.
    async fn with_placeholders(&self, object: &Value, way: Way) -> Option<(Value, Value)> {
        let [one, other] = [false, true].map(|variant| {
            let mut filled = object.clone();
            placeholder(&self.own.versions[way.from].schema, &mut filled, variant);
            filled
        });
        if one == *object {
            return None;
        }
        let mut converted = self.call(&one, way).await.ok()?;
        let is_made_up = |value: &Value| is_zero(value) || !value.is_array();
        keep_common(&mut converted, &self.call(&other, way).await.ok()?, &is_made_up);
        Some((converted, other))
    }

    /// Converts `object` with made-up values for the optional fields that it lacks.
    async fn filled(&self, object: &Value, way: Way) -> Option<Filled> {
        for which in [Fill::All, Fill::NotNullable] {
            let mut filler = Filler { which, defaults: Vec::new() };
            let source = filler.filled(&self.own.versions[way.from].schema, object);
            if let Ok(converted) = self.call_safely(&source, way).await {
                return Some(Filled { source, converted, defaults: filler.defaults });
            }
        }
        None
    }

    /// Whether `object` lacks something that was applied in another version than its own.
    async fn is_cut_elsewhere(&self, object: &Value, filled: &Value, from: usize) -> bool {
        for (to, version) in self.own.versions.iter().enumerate().filter(|(to, _)| *to != from) {
            let applied = applied_in(object, version);
            if !applied.is_empty()
                && let Some(plain) = self.through_hub(object, Way { from, to }).await
                && let Some(filled) = self.through_hub(filled, Way { from, to }).await
                && lacks_applied(&applied, version, &plain, &filled)
            {
                return true;
            }
        }
        false
    }

    async fn through_hub(&self, object: &Value, way: Way) -> Option<Value> {
        let mut object = object.clone();
        for leg in way.legs() {
            object = self.call_safely(&object, leg).await.ok()?;
        }
        Some(object)
    }

    /// Where server-side apply has cut a list out of `sent`, takes the items that it never showed out of
    /// `restored`. With those the list would count as still wanted.
    ///
    /// Only a list with a default is known to have been cut. An object that lacks another may be on its
    /// way to a validator, which must see all that will be stored.
    pub async fn leave_out_cut_lists(
        &self,
        sent: &Value,
        plain: &Value,
        restored: &mut Value,
        way: Way,
    ) {
        let mut filler = Filler { which: Fill::ListsWithDefaults, defaults: Vec::new() };
        let filled =
            filler.filled(&self.own.versions[way.from].schema, &self.known(sent, way.from));
        if !filler.defaults.is_empty()
            && let Ok(filled) = self.call_safely(&filled, way).await
        {
            remove_cut_lists(&self.version(way.to).schema, restored, plain, &filled);
        }
    }

    /// For an object that no client has sent, on which the author's code may never have run.
    async fn call_safely(&self, object: &Value, way: Way) -> Result<Value, String> {
        without_panic(self.call(object, way)).await
    }

    async fn call(&self, object: &Value, way: Way) -> Result<Value, String> {
        let object = to_raw_value(object).map_err(|error| error.to_string())?;
        let mut converted = parse(&self.typed.convert(&object, way.from, way.to).await?)?;
        self.own.versions[way.to].schema.remove_idle_nulls(&mut converted);
        Ok(converted)
    }
}

pub(super) async fn without_panic<T>(
    step: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    let caught = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(step)).await;
    caught.unwrap_or_else(|_| Err("the conversion has panicked".into()))
}

pub(super) fn parse(object: &RawValue) -> Result<Value, String> {
    serde_json::from_str(object.get()).map_err(|error| error.to_string())
}
