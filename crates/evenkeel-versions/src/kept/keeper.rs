//! A whole conversion: the quick way where nothing is kept, and else a journey.

use evenkeel_core::review::managed_fields;
use evenkeel_core::scan::Node;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::journey::Journey;
use super::notes::KEPT;
use super::provenance::{Caller, Purpose};
use super::record::Record;
use super::seal;
use super::seal::SEAL;
use super::steps::{HUB, Steps, Typed, Way, parse, without_panic};
use crate::definition::Definition;
use crate::schema::RESOURCE_FIELDS;

/// Converts with the author's types, and keeps what those lose.
pub struct Keeper {
    /// The author's conversion.
    pub typed: Box<dyn Typed>,
    /// The CRD as this release has it, with the hub's version first.
    pub definition: Definition,
    /// Whether to keep what a spoke cannot hold of the hub. Fields of a later release always are.
    pub keeps_fields: bool,
}

/// An object in its new version.
pub struct Converted {
    /// The object.
    pub object: Box<RawValue>,
    /// Whether a CRD that has changed since it was read could give another result.
    pub hangs_on_schema: bool,
}

impl Keeper {
    /// Converts an object of which nothing is or must be kept, without parsing all of it. It gives
    /// nothing for any other, which is then for [`convert`](Self::convert).
    pub async fn convert_plainly(
        &self,
        object: &RawValue,
        from: usize,
        to: usize,
    ) -> Option<Box<RawValue>> {
        // The names of all our annotations start with that of the first.
        let is_plain = !object.get().contains(KEPT)
            && !object.get().contains(SEAL)
            && !seal::has_room(&self.definition.versions[to])
            && (from == HUB || to == HUB)
            && Purpose::of(object.get()) != Purpose::CopyForApply
            && !self.definition.versions[from].schema.has_unknown_fields(object);
        if !is_plain {
            return None;
        }
        let mut converted = self.typed.convert(object, from, to).await.ok()?;
        if from == HUB && self.keeps_fields && !self.comes_back(object, &converted, to).await? {
            return None;
        }
        if converted.get().contains("\":null") {
            let mut parsed = parse(&converted).ok()?;
            self.definition.versions[to].schema.remove_idle_nulls(&mut parsed);
            converted = to_raw_value(&parsed).ok()?;
        }
        Some(converted)
    }

    /// Converts any object between the versions at these indexes.
    pub async fn convert(
        &self,
        raw: &RawValue,
        from: usize,
        to: usize,
        caller: Caller<'_>,
    ) -> Result<Converted, String> {
        let (live, purpose) = match caller {
            Caller::Program => (None, Purpose::Storage),
            Caller::ApiServer(live) => (live, Purpose::of(raw.get())),
        };
        let steps = Steps { typed: &*self.typed, own: &self.definition, live, purpose };
        let mut object = parse(raw)?;
        let mut journey = Journey::start(steps, self.keeps_fields, &mut object, from)?;
        for leg in (Way { from, to }).legs() {
            object = journey.leg(&object, leg).await?;
        }
        if matches!(caller, Caller::ApiServer(None)) && journey.steps.known(&object, to) != object {
            return Err(
                "it keeps fields of a later release, and the CRD cannot be read to check them"
                    .into(),
            );
        }
        journey.finish(&mut object, to)?;
        Ok(Converted {
            object: to_raw_value(&object).map_err(|error| error.to_string())?,
            hangs_on_schema: journey.hangs_on_schema(),
        })
    }

    /// Whether `converted`, which is in the version `to`, converts back to all of `object`.
    async fn comes_back(&self, object: &RawValue, converted: &RawValue, to: usize) -> Option<bool> {
        // They are often most of the object, and will be others by the time that a client writes it.
        let mut lean = converted.get().to_owned();
        managed_fields::take_from_object(&mut lean);
        let lean = RawValue::from_string(lean).ok()?;
        let back = without_panic(self.typed.convert(&lean, to, HUB)).await.ok()?;
        Some(Record::between(&self.hub_content(object)?, &self.hub_content(&back)?).is_none())
    }

    /// An object of the hub's version, without its metadata.
    fn hub_content(&self, object: &RawValue) -> Option<Value> {
        let mut content = Value::Object(Default::default());
        for member in Node::of(object.get()).children() {
            if !RESOURCE_FIELDS.contains(&&*member.key()) {
                content[&*member.key()] = serde_json::from_str(member.text()).ok()?;
            }
        }
        self.definition.versions[HUB].schema.remove_idle_nulls(&mut content);
        Some(content)
    }
}
