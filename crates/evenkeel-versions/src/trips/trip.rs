//! Takes objects to another version and back, and says what happened to each.

use evenkeel_core::patch::without_nulls;
use serde_json::Value;

use super::edited::{EditedTrip, Visit};
use super::fault::{Fault, IN_A_BATCH, Kind, Unreachable, shown};
use crate::converter::{Converter, Failure, convert};
use crate::definition::Version;
use crate::diff::{Change, Difference, all_differences, differences};

/// The way from one version to another, and back.
#[derive(Clone, Copy)]
pub(super) struct Trip<'a> {
    pub converter: &'a dyn Converter,
    pub from: &'a Version,
    pub via: &'a Version,
}

impl Trip<'_> {
    /// The faults of each of `objects`. They go in one call, as a list's do, and singly if that fails.
    pub async fn faults(&self, objects: &[Value]) -> Result<Vec<Vec<Fault>>, Unreachable> {
        let mut faults = vec![Vec::new(); objects.len()];
        let Err(failure) = self.make(objects, &mut faults).await else { return Ok(faults) };
        let of_all = Fault::of(failure)?;
        for (object, faults) in objects.iter().zip(&mut faults) {
            *faults = self.faults_of(object).await?;
        }
        if !faults.iter().flatten().any(Fault::ends_the_trip) {
            let what = format!("{IN_A_BATCH}, {}", of_all.what);
            faults[0].push(Fault { kind: Kind::Protocol, what, ..of_all });
        }
        Ok(faults)
    }

    pub async fn faults_of(&self, object: &Value) -> Result<Vec<Fault>, Unreachable> {
        let mut faults = [Vec::new()];
        let ended = self.make(std::slice::from_ref(object), &mut faults).await;
        let [mut faults] = faults;
        faults.extend(ended.err().map(Fault::of).transpose()?);
        Ok(faults)
    }

    /// Whether `fault` needs what the generator has made up for a field with no schema. A loose schema
    /// allows much that the webhook's types do not. What the other version's schema prunes does not count.
    pub async fn is_of_free_content(
        &self,
        object: &Value,
        fault: &Fault,
    ) -> Result<bool, Unreachable> {
        let mut strict = object.clone();
        self.from.schema.remove_free_content(&mut strict);
        if strict == *object || self.faults_of(&strict).await?.iter().any(|it| it.is_like(fault)) {
            return Ok(false);
        }
        let Ok(unpruned) = self.converter.convert(0, std::slice::from_ref(object), self.via).await
        else {
            return Ok(true);
        };
        Ok(unpruned.into_iter().all(|unpruned| {
            let mut pruned = unpruned.clone();
            self.via.schema.prune(&mut pruned);
            without_nulls(&unpruned) == without_nulls(&pruned)
        }))
    }

    async fn make(&self, objects: &[Value], faults: &mut [Vec<Fault>]) -> Result<(), Failure> {
        let Self { from, via, .. } = self;
        let bare = self.leg(objects, via, faults).await?;
        let there = with_defaults(bare.clone(), via);
        for (object, faults) in there.iter().zip(&mut *faults) {
            faults.extend(via.schema.violations(object).into_iter().map(|violation| Fault {
                kind: Kind::Rejected,
                what: format!("in {} it {}", via.name, violation.cause),
                path: violation.path,
                values: None,
                is_empty: false,
            }));
        }
        let compare = |back: Vec<Value>| {
            let pairs = objects.iter().zip(with_defaults(back, from));
            Vec::from_iter(pairs.map(|(sent, back)| differences(&from.schema, sent, &back)))
        };
        let found = compare(self.leg(&there, from, faults).await?);
        // What is added only where the other version's defaults are is the schema's doing.
        let has_additions = found.iter().flatten().any(|it| it.change == Change::Added);
        let without_defaults = match has_additions && there != bare {
            true => convert(self.converter, 0, &bare, from).await.map_or(found.clone(), compare),
            false => found.clone(),
        };
        for ((found, plain), faults) in found.into_iter().zip(without_defaults).zip(&mut *faults) {
            let is_defaulted = |it: &Difference| it.change == Change::Added && !plain.contains(it);
            faults.extend(found.iter().map(|it| Fault::of_difference(it, is_defaulted(it))));
        }
        let visits =
            Vec::from_iter(objects.iter().zip(&there).map(|(sent, there)| Visit { sent, there }));
        for (at, fault) in
            (EditedTrip { converter: self.converter, from, via }).faults(&visits).await?
        {
            let is_lost_anyway =
                |it: &Fault| it.kind == Kind::Lost && fault.path.starts_with(&it.path);
            if !faults[at].iter().any(is_lost_anyway) {
                faults[at].push(fault);
            }
        }
        Ok(())
    }

    /// The first replica's objects, which every other must agree with.
    async fn leg(
        &self,
        objects: &[Value],
        to: &Version,
        faults: &mut [Vec<Fault>],
    ) -> Result<Vec<Value>, Failure> {
        let replicas = self.converter.replicas();
        let first = convert(self.converter, 0, objects, to).await?;
        for (index, replica) in replicas.iter().enumerate().skip(1) {
            let theirs = convert(self.converter, index, objects, to).await?;
            for ((ours, theirs), faults) in first.iter().zip(&theirs).zip(&mut *faults) {
                let found = all_differences(&to.schema, ours, theirs);
                faults.extend(found.into_iter().filter(|it| it.change != Change::Emptied).map(
                    |it| Fault {
                        kind: Kind::ReplicasDisagree,
                        what: format!(
                            "{} and {replica} convert it to {} differently",
                            replicas[0], to.name
                        ),
                        values: Some(format!("{} or {}", shown(&it.before), shown(&it.after))),
                        path: it.path,
                        is_empty: false,
                    },
                ));
            }
        }
        Ok(first)
    }
}

fn with_defaults(mut objects: Vec<Value>, version: &Version) -> Vec<Value> {
    objects.iter_mut().for_each(|object| version.schema.default_all(object));
    objects
}
