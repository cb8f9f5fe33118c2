//! What can go wrong with one object on a trip.

use evenkeel_core::patch::is_zero;
use evenkeel_core::text::one_line;
use serde::Serialize;
use serde_json::Value;

use crate::converter::Failure;
use crate::diff::{Change, Difference};

pub(super) const IN_A_BATCH: &str = "only with several objects in one call";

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
    /// An edit in the other version did not read back as it was made.
    Undone,
    /// After such an edit, a value that was kept had left its list item.
    Moved,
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
    /// Whether all that has gone is an empty object.
    pub is_empty: bool,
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

    pub fn of(failure: Failure) -> Result<Self, Unreachable> {
        let (kind, what, values) = match failure {
            Failure::Unreachable(cause) => return Err(Unreachable(cause)),
            Failure::Refused(said) => {
                (Kind::Failed, "the conversion fails".into(), Some(one_line(&said, 500)))
            }
            Failure::Breach(cause) => (Kind::Protocol, cause, None),
        };
        Ok(Self { kind, path: String::new(), what, values, is_empty: false })
    }

    pub fn of_difference(difference: &Difference, is_defaulted: bool) -> Self {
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
        let is_empty =
            kind == Kind::Lost && difference.before.is_object() && is_zero(&difference.before);
        let what = if is_empty { "an empty object comes back as absent" } else { what };
        let values = Some(format!("{before} became {after}"));
        Self { kind, path: difference.path.clone(), what: what.into(), values, is_empty }
    }

    /// Whether `other` is the same fault, on whatever object.
    pub fn is_like(&self, other: &Self) -> bool {
        self.sign() == other.sign()
    }

    /// What tells it from other faults. A webhook's words count, without the names and numbers in them.
    pub fn sign(&self) -> String {
        let said = self.values.as_deref().filter(|_| self.ends_the_trip()).unwrap_or_default();
        let unquoted = said.split(['"', '`']).step_by(2).flat_map(str::chars);
        let words = String::from_iter(unquoted.filter(char::is_ascii_alphabetic));
        // Several edits may show one fault.
        let what = if [Kind::Undone, Kind::Moved].contains(&self.kind) { "" } else { &self.what };
        format!("{:?} {} {what} {words}", self.kind, self.path)
    }
}

pub(super) fn shown(value: &Value) -> String {
    if value.is_null() { "nothing".into() } else { one_line(&value.to_string(), 200) }
}
