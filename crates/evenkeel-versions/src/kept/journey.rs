//! One object's way from its version to the hub and on to another, keeping and restoring on each leg.

use serde_json::Value;

use super::notes::{ANNOTATIONS_LIMIT, INCOMPLETE, KEPT, Notes};
use super::parts::{Parts, short_digest};
use super::provenance::{Purpose, shows_no_writer};
use super::record::Record;
use super::restore::{Origin, Restoration, only_adds};
use super::seal;
use super::steps::{HUB, Steps, Way, without_panic};
use crate::definition::Definition;
use crate::schema::Violation;

pub(super) struct Journey<'a> {
    pub steps: Steps<'a>,
    keeps_fields: bool,
    notes: Notes,
    origin: Origin,
    /// Whether it has a field that one of the schemas lacks.
    has_unknown_fields: bool,
    /// What the schema has against a record.
    flaw: Option<Violation>,
    /// Why the result does not convert back, so that nothing shows what it loses.
    no_way_back: Option<String>,
}

impl<'a> Journey<'a> {
    /// Takes the notes off `object`, and decides how far to believe them.
    pub fn start(
        steps: Steps<'a>,
        keeps_fields: bool,
        object: &mut Value,
        from: usize,
    ) -> Result<Self, String> {
        let (crd, version) = (steps.live.unwrap_or(steps.own), steps.version(from));
        // What a client writes in a stored version is stored as it is, with no conversion.
        let is_a_write = steps.live.is_some_and(|live| !live.is_stored(version));
        let origin = Origin { seems_ours: shows_no_writer(object), is_a_write };
        let mut notes = Notes::take(object);
        let is_ours = |mark: &Value| *mark == incomplete_mark(crd);
        if notes.incomplete.as_ref().is_some_and(is_ours) && version.name != crd.storage().name {
            let cause = too_large(&version.name);
            return Err(format!("{cause}. Or else it did not convert back when it was read"));
        }
        if from == HUB {
            notes.kept = None;
        }
        let was_just_sealed =
            is_a_write && seal::has_room(version) && seal::has_room(&steps.own.versions[from]);
        let is_sealed = seal::take(object, version, &notes, was_just_sealed);
        let is_guarded = crd.versions.iter().any(|version| version.protects_status);
        if is_guarded && !is_sealed && steps.purpose == Purpose::Storage {
            notes.forget(&["status"]);
        }
        version.schema.remove_idle_nulls(object);
        Ok(Self {
            steps,
            keeps_fields,
            notes,
            origin,
            has_unknown_fields: false,
            flaw: None,
            no_way_back: None,
        })
    }

    /// Whether a CRD that has changed since it was read could give another result.
    pub fn hangs_on_schema(&self) -> bool {
        self.has_unknown_fields || self.flaw.is_some()
    }

    pub async fn leg(&mut self, object: &Value, way: Way) -> Result<Value, String> {
        let plain = self.steps.carry(object, way).await?;
        let mut converted = self.restore(object, plain, way).await?;
        if let Some(live) = self.steps.live_version(way.to) {
            // A record can outlive its field.
            let unpruned = converted.clone();
            live.schema.prune(&mut converted);
            self.has_unknown_fields |= converted != unpruned;
        }
        self.keep(object, &converted, way).await;
        Ok(converted)
    }

    async fn restore(
        &mut self,
        sent: &Value,
        mut converted: Value,
        way: Way,
    ) -> Result<Value, String> {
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
                is_of_later_release: false,
            };
            let restored = restoration.run(converted.clone()).await;
            if restoration.is_of_later_release {
                return Err(
                    "it keeps a value of a later release, which this replica cannot read".into()
                );
            }
            // A second record must not hide from a validator what the first has put back.
            if index == 0 || only_adds(&restored, &converted) {
                converted = restored;
            }
            self.flaw = restoration.flaw.or(self.flaw.take());
        }
        Ok(converted)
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
        // Also with no record, which says that no part of the other copy's record is wanted.
        if is_for_apply {
            self.notes.parts.extend(Parts::keys(version, object, &left));
        }
        let Some(record) = Record::between(object, &left) else { return };
        if way.from == HUB && keeps_all {
            self.notes.kept = Some(record);
        } else {
            self.notes.by_version.insert(version.name.clone(), record);
        }
    }

    /// Puts the notes on `object`, unless it must not be written.
    pub fn finish(&self, object: &mut Value, to: usize) -> Result<(), String> {
        let (crd, version) = (self.steps.live.unwrap_or(self.steps.own), self.steps.version(to));
        // To drop it would lose it in silence, and store another object than the validators have seen.
        if let Some(Violation { path, cause }) =
            self.flaw.as_ref().filter(|_| self.origin.is_a_write)
        {
            let hub = &self.steps.own.versions[HUB].name;
            return Err(format!(
                "{path}, which is kept in an annotation, {cause}: write the object in {hub}"
            ));
        }
        let problem = match &self.no_way_back {
            Some(cause) => Some(format!("the result does not convert back: {cause}")),
            None => (!self.notes.put(object)).then(|| too_large(&version.name)),
        };
        match problem {
            None if self.steps.purpose == Purpose::CopyForApply => {
                self.notes.put_twice(object, &self.steps.own.versions[HUB].name);
            }
            None => {}
            Some(problem) if version.name == crd.storage().name => return Err(problem),
            // One object must not fail a list of them all. The label fails its own write.
            Some(_) => object["metadata"]["labels"][INCOMPLETE] = incomplete_mark(crd).into(),
        }
        seal::put(object, version, &self.notes);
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

/// The value of the label. A client could store the label in a version, to fail reads once another is
/// stored. So it holds what that client does not know yet.
fn incomplete_mark(crd: &Definition) -> String {
    short_digest(&format!("{} {}", crd.uid, crd.storage().name))
}
