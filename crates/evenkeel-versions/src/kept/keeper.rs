//! A whole conversion: from a version to the hub and on to another, keeping and restoring on each leg.

use evenkeel_core::scan::Node;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::notes::{ANNOTATIONS_LIMIT, INCOMPLETE, KEPT, Notes};
use super::parts::Parts;
use super::provenance::{Caller, Purpose, shows_no_writer};
use super::record::Record;
use super::restore::{Origin, Restoration, only_adds};
use super::seal;
use super::seal::SEAL;
use super::steps::{HUB, Steps, Typed, Way, parse, without_panic};
use crate::definition::Definition;
use crate::schema::{RESOURCE_FIELDS, Violation};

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
    /// Whether something that was kept on it has not been put back.
    pub has_dropped: bool,
}

/// One object on its way.
struct Journey<'a> {
    steps: Steps<'a>,
    keeps_fields: bool,
    notes: Notes,
    origin: Origin,
    /// Whether it has a field that one of the schemas lacks.
    has_unknown_fields: bool,
    /// What the schema has against a record.
    flaw: Option<Violation>,
    has_dropped: bool,
    /// Why the result does not convert back, so that nothing shows what it loses.
    no_way_back: Option<String>,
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
            && (from == HUB || to == HUB)
            && Purpose::of(object.get()) != Purpose::CopyForApply
            && !self.definition.versions[from].schema.has_unknown_fields(object);
        if !is_plain {
            return None;
        }
        let mut converted = self.typed.convert(object, from, to).await.ok()?;
        if from == HUB && self.keeps_fields {
            let back = without_panic(self.typed.convert(&converted, to, HUB)).await.ok()?;
            if Record::between(&self.hub_content(object)?, &self.hub_content(&back)?).is_some() {
                return None;
            }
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
        let mut journey = self.start(steps, &mut object, from)?;
        for leg in (Way { from, to }).legs() {
            object = journey.leg(&object, leg).await?;
        }
        if matches!(caller, Caller::ApiServer(None)) && journey.steps.known(&object, to) != object {
            return Err(
                "it keeps fields of a later release, and the CRD cannot be read to check them"
                    .into(),
            );
        }
        // To drop it would lose it in silence, and store another object than the validators have seen.
        if let Some(Violation { path, cause }) =
            journey.flaw.as_ref().filter(|_| journey.origin.is_a_write)
        {
            return Err(format!(
                "{path}, which an annotation evenkeel.dev/kept* holds, {cause}: write the object in {}, or \
                 remove the annotation",
                self.definition.versions[HUB].name
            ));
        }
        journey.finish(&mut object, to)?;
        Ok(Converted {
            object: to_raw_value(&object).map_err(|error| error.to_string())?,
            hangs_on_schema: journey.has_unknown_fields || journey.flaw.is_some(),
            has_dropped: journey.has_dropped,
        })
    }

    /// Takes the notes off `object`, and decides how far to believe them.
    fn start<'a>(
        &self,
        steps: Steps<'a>,
        object: &mut Value,
        from: usize,
    ) -> Result<Journey<'a>, String> {
        let (crd, version) = (steps.live.unwrap_or(steps.own), steps.version(from));
        // What a client writes in a stored version is stored as it is, with no conversion.
        let is_a_write = steps.live.is_some_and(|live| !live.is_stored(version));
        let origin = Origin { seems_ours: shows_no_writer(object), is_a_write };
        let mut notes = Notes::take(object);
        let may_be_a_read = steps.purpose == Purpose::Storage && crd.is_stored(version);
        let is_put_on_by_us = origin.seems_ours && version.name != crd.storage().name;
        if notes.is_incomplete && (!may_be_a_read || is_put_on_by_us) {
            return Err(format!(
                "{}. Or else it did not convert back when it was read",
                too_large(&version.name)
            ));
        }
        if from == HUB {
            notes.kept = None;
        }
        let is_sealed = seal::take(object, version, &notes);
        let mut has_dropped = notes.was_damaged;
        let is_guarded = crd.versions.iter().any(|version| version.protects_status);
        if is_guarded && !is_sealed && steps.purpose == Purpose::Storage {
            has_dropped |= notes.records().any(|record| record.whole.contains_key("status"));
            notes.forget(&["status"]);
        }
        version.schema.remove_idle_nulls(object);
        let keeps_fields = self.keeps_fields;
        Ok(Journey {
            steps,
            keeps_fields,
            notes,
            origin,
            has_unknown_fields: false,
            flaw: None,
            has_dropped,
            no_way_back: None,
        })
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

impl Journey<'_> {
    async fn leg(&mut self, object: &Value, way: Way) -> Result<Value, String> {
        let plain = self.steps.carry(object, way).await?;
        let mut converted = self.restore(object, plain, way).await;
        if let Some(live) = self.steps.live_version(way.to) {
            // A record can outlive its field.
            let unpruned = converted.clone();
            live.schema.prune(&mut converted);
            self.has_unknown_fields |= converted != unpruned;
        }
        self.keep(object, &converted, way).await;
        Ok(converted)
    }

    async fn restore(&mut self, sent: &Value, mut converted: Value, way: Way) -> Value {
        let version = self.steps.version(way.to);
        let kept = self.notes.kept.take_if(|_| way.to == HUB);
        let records = [kept, self.notes.by_version.remove(&version.name)];
        let parts = Parts::take(&mut self.notes.parts, version);
        for (index, record) in records.iter().flatten().enumerate() {
            let mut restoration = Restoration {
                steps: &self.steps,
                way,
                sent,
                record,
                parts: parts.as_ref(),
                origin: self.origin,
                flaw: None,
                is_partial: false,
            };
            let restored = restoration.run(converted.clone()).await;
            // A second record must not hide from a validator what the first has put back.
            if index == 0 || only_adds(&restored, &converted) {
                converted = restored;
            }
            self.flaw = restoration.flaw.or(self.flaw.take());
            self.has_dropped |= restoration.is_partial;
        }
        converted
    }

    /// Notes what `object` has that would not come back from `converted`.
    async fn keep(&mut self, object: &Value, converted: &Value, way: Way) {
        let (steps, version) = (&self.steps, self.steps.version(way.from));
        self.notes.by_version.remove(&version.name);
        Parts::take(&mut self.notes.parts, version);
        // Server-side apply removes whatever its copy loses on the way.
        let is_for_apply = steps.purpose == Purpose::CopyForApply;
        let keeps_all = is_for_apply || (way.from == HUB && self.keeps_fields);
        let known = steps.known(object, way.from);
        self.has_unknown_fields |= known != *object;
        if !keeps_all && known == *object {
            return;
        }
        let left = match without_panic(steps.carry(converted, way.back())).await {
            Ok(back) if keeps_all => back,
            Ok(back) => with_unknown_fields_of(&back, known, steps, way.from),
            Err(cause) if keeps_all && way.from == HUB => {
                self.no_way_back = Some(cause);
                return;
            }
            Err(_) => known,
        };
        let Some(record) = Record::between(object, &left) else { return };
        if is_for_apply {
            self.notes.parts.extend(Parts::keys(version, object, &left));
        }
        if way.from == HUB && keeps_all {
            self.notes.kept = Some(record);
        } else {
            self.notes.by_version.insert(version.name.clone(), record);
        }
    }

    /// Puts the notes on `object`.
    fn finish(&self, object: &mut Value, to: usize) -> Result<(), String> {
        let (crd, version) = (self.steps.live.unwrap_or(self.steps.own), self.steps.version(to));
        let problem = match &self.no_way_back {
            Some(cause) => Some(format!("the result does not convert back: {cause}")),
            None => (!self.notes.put(object)).then(|| too_large(&version.name)),
        };
        match problem {
            None => seal::put(object, version, &self.notes),
            Some(problem) if version.name == crd.storage().name => return Err(problem),
            // One object must not fail a list of them all. The label fails its own write.
            Some(_) => object["metadata"]["labels"][INCOMPLETE] = "true".into(),
        }
        Ok(())
    }
}

/// `known`, with those of its unknown fields that have come `back` by themselves.
fn with_unknown_fields_of(
    back: &Value,
    mut known: Value,
    steps: &Steps<'_>,
    version: usize,
) -> Value {
    if let Some(placed) = Record::between(back, &steps.known(back, version)) {
        steps.place(&placed, &mut known, version);
    }
    known
}

fn too_large(version: &str) -> String {
    format!(
        "what {version} cannot hold does not fit in the annotation {KEPT}, since all annotations together \
         may have {ANNOTATIONS_LIMIT} bytes: use a version that has these fields, or make them smaller"
    )
}
