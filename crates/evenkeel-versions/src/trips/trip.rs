//! Takes objects to another version and back, and says what happened to each.

use evenkeel_core::text::one_line;
use serde::Serialize;
use serde_json::Value;

use crate::converter::{Converter, Failure, convert};
use crate::definition::Version;
use crate::diff::{Change, Difference, all_differences, differences};

const IN_A_BATCH: &str = "only with several objects in one call";

/// A kind of finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The API server would refuse the reply.
    Protocol,
    /// The webhook could not convert an object.
    Failed,
    /// Two replicas gave different objects.
    ReplicasDisagree,
    /// The other version's schema does not allow the result.
    Rejected,
    /// A field did not come back.
    Lost,
    /// A field came back with another value.
    Changed,
    /// A field came back that had not been sent.
    Added,
    /// The same, through a default of the other version. It is no fault.
    Defaulted,
    /// A field that held `0`, `false` or `""` did not come back. It is no fault.
    Emptied,
}

/// The webhook could not be called, so nothing more can be learnt.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(String);

/// What happened to one object.
#[derive(Debug, Clone)]
pub(super) struct Fault {
    pub kind: Kind,
    pub path: String,
    /// It holds none of the object's values.
    pub what: String,
    /// It may hold some.
    pub values: Option<String>,
}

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
        for ((found, plain), faults) in found.into_iter().zip(without_defaults).zip(faults) {
            let is_defaulted = |it: &Difference| it.change == Change::Added && !plain.contains(it);
            faults.extend(found.iter().map(|it| Fault::of_difference(it, is_defaulted(it))));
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
                    },
                ));
            }
        }
        Ok(first)
    }
}

impl Fault {
    /// Such a fault has no path until its object has been made small.
    pub fn ends_the_trip(&self) -> bool {
        [Kind::Protocol, Kind::Failed].contains(&self.kind)
    }

    /// Whether one object is enough to show it.
    pub fn shows_alone(&self) -> bool {
        !self.what.starts_with(IN_A_BATCH)
    }

    fn of(failure: Failure) -> Result<Self, Unreachable> {
        let (kind, what, values) = match failure {
            Failure::Unreachable(cause) => return Err(Unreachable(cause)),
            Failure::Refused(said) => {
                (Kind::Failed, "the conversion fails".into(), Some(one_line(&said, 500)))
            }
            Failure::Breach(cause) => (Kind::Protocol, cause, None),
        };
        Ok(Self { kind, path: String::new(), what, values })
    }

    fn of_difference(difference: &Difference, is_defaulted: bool) -> Self {
        let (before, after) = (shown(&difference.before), shown(&difference.after));
        let (kind, what) = match difference.change {
            Change::Added if is_defaulted => {
                (Kind::Defaulted, "it comes back with the other version's default")
            }
            Change::Added => (Kind::Added, "it comes back with what was not sent"),
            Change::Lost => (Kind::Lost, "it does not come back"),
            Change::Changed => (Kind::Changed, "it comes back changed"),
            Change::Emptied => (
                Kind::Emptied,
                "a zero comes back as absent, which is right if the two mean the same",
            ),
        };
        let values = Some(format!("{before} became {after}"));
        Self { kind, path: difference.path.clone(), what: what.into(), values }
    }
}

fn with_defaults(mut objects: Vec<Value>, version: &Version) -> Vec<Value> {
    objects.iter_mut().for_each(|object| version.schema.default_all(object));
    objects
}

fn shown(value: &Value) -> String {
    if value.is_null() { "nothing".into() } else { one_line(&value.to_string(), 200) }
}
