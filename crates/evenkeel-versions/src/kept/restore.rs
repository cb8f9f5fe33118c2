//! Puts back as much of a record as its client could not have written past the API server.
//!
//! The API server validates an object only in the version in which it was sent. So a change is made only
//! if that version does not show it, and the schema of the other allows it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use evenkeel_core::patch::is_zero;
use serde_json::Value;

use super::merge::{Change, Merge, values_in};
use super::parts::Parts;
use super::provenance::Purpose;
use super::record::{Record, is_same};
use super::steps::{Steps, Way, without_panic};
use crate::pointer;
use crate::schema::{Schema, Violation};

/// How often the author's conversion is called to find the changes of one record that do harm. What is
/// undecided by then is left out.
const MOST_TRIES: usize = 64;

/// What is known of the records on an object. None of it is proof.
#[derive(Debug, Clone, Copy)]
pub(super) struct Origin {
    /// Whether `managedFields` name no client as their writer.
    pub seems_ours: bool,
    /// Whether a client is writing the object, as it is in a version that the cluster does not store.
    pub is_a_write: bool,
}

/// The restoring of one record.
pub(super) struct Restoration<'a> {
    pub steps: &'a Steps<'a>,
    pub way: Way,
    /// The object as it came.
    pub sent: &'a Value,
    pub record: &'a Record,
    pub parts: Option<&'a Parts>,
    pub origin: Origin,
    /// What the schema has against a change, if it has refused one.
    pub flaw: Option<Violation>,
    /// Whether the cluster's schema allows a change that this release cannot read.
    pub is_of_later_release: bool,
}

/// What all tries are compared with.
struct Baseline {
    /// The object with the changes so far, as its client would see it.
    shown: Value,
    /// The object with none.
    plain: Value,
}

impl Restoration<'_> {
    /// `plain` is the object as it converts with nothing put back.
    pub async fn run(&mut self, plain: Value) -> Value {
        let mut values = Vec::new();
        values_in(self.sent, &mut values);
        let (all, changes) = self.merged(&plain, &values, &|_| true);
        if all == plain {
            return plain;
        }
        let shown = self.shown(&plain).await.unwrap_or_else(|| self.sent.clone());
        let mut baseline = Baseline { shown, plain: plain.clone() };
        let (mut restored, mut is_made) = (plain.clone(), vec![false; changes.len()]);
        // All at once, and then each half of what fails.
        let every_change: Range<usize> = 0..changes.len();
        let (mut waiting, mut first) = (vec![every_change], Some(all));
        for _ in 0..MOST_TRIES {
            let Some(tried) = waiting.pop() else { break };
            let admits = |at: usize| is_made[at] || tried.contains(&at);
            let candidate = first.take().unwrap_or_else(|| self.merged(&plain, &values, &admits).0);
            if self.accepts(&candidate, &changes[tried.clone()], &mut baseline).await {
                is_made[tried].fill(true);
                restored = candidate;
            } else if tried.len() > 1 {
                let middle = tried.start + tried.len() / 2;
                waiting.extend([middle..tried.end, tried.start..middle]);
            }
        }
        self.without_unwanted_values(&plain, restored).await
    }

    fn merged(
        &self,
        plain: &Value,
        seen_values: &[Value],
        admits: &(dyn Fn(usize) -> bool + Sync),
    ) -> (Value, Vec<Change>) {
        let (version, mut merged) = (self.steps.version(self.way.to), plain.clone());
        let saw = &HashSet::from_iter(seen_values);
        let mut merge = Merge { saw, is_cut: self.parts.is_some(), admits, changes: Vec::new() };
        merge.run(&version.schema, &mut merged, self.record);
        let unwanted = self.parts.map(|parts| parts.unwanted(version, plain, &merged));
        for pointer in unwanted.unwrap_or_default().added {
            pointer::remove(&mut merged, &pointer);
        }
        (merged, merge.changes)
    }

    /// A value that has replaced another can go only if the client's version does not show it, since a
    /// manager there may own it too.
    async fn without_unwanted_values(&self, plain: &Value, mut restored: Value) -> Value {
        let Some(parts) = self.parts else {
            if self.steps.purpose == Purpose::CopyForApply {
                self.steps.leave_out_cut_lists(self.sent, plain, &mut restored, self.way).await;
            }
            return restored;
        };
        let unwanted = parts.unwanted(self.steps.version(self.way.to), plain, &restored);
        for pointer in unwanted.replaced.iter().take(MOST_TRIES) {
            let mut without = restored.clone();
            pointer::remove(&mut without, pointer);
            let both = self.shown(&restored).await.zip(self.shown(&without).await);
            if both.is_some_and(|(one, other)| self.look_alike(&one, &other)) {
                restored = without;
            }
        }
        restored
    }

    async fn accepts(
        &mut self,
        candidate: &Value,
        tried: &[Change],
        baseline: &mut Baseline,
    ) -> bool {
        // A copy may have gaps, and is never stored as it is.
        let is_checked = self.steps.purpose == Purpose::Storage || tried.contains(&Change::Orphan);
        if let Some(flaw) = is_checked.then(|| self.new_flaw(candidate, baseline)).flatten() {
            if !tried.contains(&Change::Orphan) {
                self.flaw = Some(flaw);
            }
            return false;
        }
        let Some(shown) = self.shown(candidate).await else {
            let own = &self.steps.own.versions[self.way.to].schema;
            self.is_of_later_release |= self.steps.live.is_some()
                && self.new_flaw(candidate, baseline).is_none()
                && new_flaw(own.violations(candidate), &own.violations(&baseline.plain)).is_some();
            return false;
        };
        if self.look_alike(&shown, &baseline.shown) {
            return true;
        }
        // A later release may have given the client's version a field for what an earlier one kept.
        let schema = &self.steps.version(self.way.from).schema;
        let is_new_field = tried.iter().all(|change| *change == Change::Value)
            && self.origin.seems_ours
            && only_adds(&shown, &baseline.shown)
            && new_flaw(schema.violations(&shown), &schema.violations(&baseline.shown)).is_none();
        if is_new_field {
            baseline.shown = shown;
        }
        is_new_field
    }

    async fn shown(&self, object: &Value) -> Option<Value> {
        without_panic(self.steps.carry(object, self.way.back())).await.ok()
    }

    /// In a copy for server-side apply, a zero may stand for a field that has been cut out.
    fn look_alike(&self, one: &Value, other: &Value) -> bool {
        is_same(one, other)
            || (self.steps.purpose == Purpose::CopyForApply
                && is_same(&without_zeros(one), &without_zeros(other)))
    }

    fn new_flaw(&self, candidate: &Value, baseline: &Baseline) -> Option<Violation> {
        let flaws = Some(self.flaws(candidate)).filter(|flaws| !flaws.is_empty())?;
        new_flaw(flaws, &self.flaws(&baseline.plain))
    }

    fn flaws(&self, object: &Value) -> Vec<Violation> {
        let schema: &Schema = &self.steps.version(self.way.to).schema;
        let mut object = object.clone();
        schema.default_all(&mut object);
        let object = &object;
        let mut flaws = schema.violations(object);
        if self.origin.is_a_write && !self.origin.seems_ours {
            schema.open_questions(object, "", &mut flaws);
        }
        flaws
    }
}

/// The first of `flaws` that was not there `before`.
fn new_flaw(flaws: Vec<Violation>, before: &[Violation]) -> Option<Violation> {
    let mut allowed = HashMap::<Violation, isize>::new();
    before.iter().for_each(|flaw| *allowed.entry(flaw.clone()).or_default() += 1);
    flaws.into_iter().find(|flaw| {
        let left = allowed.entry(flaw.clone()).or_default();
        *left -= 1;
        *left < 0
    })
}

/// Whether `value` is `before` with more fields.
pub(super) fn only_adds(value: &Value, before: &Value) -> bool {
    match (value, before) {
        (Value::Object(members), Value::Object(before)) => before
            .iter()
            .all(|(key, before)| members.get(key).is_some_and(|it| only_adds(it, before))),
        (Value::Array(items), Value::Array(before)) if items.len() == before.len() => {
            items.iter().zip(before).all(|(item, before)| only_adds(item, before))
        }
        _ => is_same(value, before),
    }
}

fn without_zeros(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            let members = members.iter().map(|(key, member)| (key.clone(), without_zeros(member)));
            members.filter(|(_, member)| !is_zero(member)).collect()
        }
        Value::Array(items) => items.iter().map(without_zeros).collect(),
        scalar => scalar.clone(),
    }
}
