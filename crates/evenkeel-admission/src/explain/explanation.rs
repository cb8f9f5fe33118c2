//! What `explain` says of one write.

use std::fmt;

use evenkeel_objects::Webhook;
use serde::Serialize;
use serde_json::Value;

use super::changes::Change;
use crate::answer::Reached;
use crate::role::Role;

/// One write, from the client to the API server's answer.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// As `kind/name`.
    pub object: String,
    /// The object's namespace.
    pub namespace: Option<String>,
    /// `CREATE` or `UPDATE`.
    pub operation: &'static str,
    /// Who writes.
    pub user: String,
    /// For a pod that a workload would make, that workload.
    pub pod_of: Option<String>,
    /// Every webhook and policy, in the order of the chain.
    pub steps: Vec<Step>,
    /// The API server's verdict.
    pub verdict: Verdict,
    /// The API server's reason, unless the write is admitted.
    pub message: Option<String>,
    /// The API server's warnings.
    pub warnings: Vec<String>,
    /// How long the API server's dry run took.
    pub seconds: f64,
    /// The object as the API server would store it.
    pub result: Option<Value>,
    /// How the replay and the API server disagree, if they do.
    pub disagreement: Option<String>,
    /// From the replay's result to the API server's.
    pub differences: Vec<Change>,
}

/// What the API server does with a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It would be stored.
    Admitted,
    /// A dry run cannot tell.
    Unknown,
    /// It would not.
    Refused,
}

/// One turn of one webhook or policy.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// What it is.
    #[serde(rename = "type")]
    pub role: Role,
    /// Its name.
    pub name: String,
    /// Its configuration, or the policy, as `kind/name`.
    pub object: String,
    /// Whether this is its second turn.
    pub reinvoked: bool,
    /// What came of it.
    pub outcome: Outcome,
    /// Why.
    pub message: Option<String>,
    /// What it warned of.
    pub warnings: Vec<String>,
    /// What it changed.
    pub changes: Vec<Change>,
    /// How long it took to answer us, once connected.
    pub seconds: Option<f64>,
}

/// What came of a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// It does not take this write.
    Skipped,
    /// It does, but the write has ended before its turn.
    NotReached,
    /// It may take the write, and we did not call it or got no usable answer.
    NotReplayed,
    /// It let the write through as it was.
    Allowed,
    /// It let the write through with changes.
    Changed,
    /// It said no.
    Denied,
    /// Its call failed, which ends the write.
    Failed,
    /// Its call failed, and the write goes on without it.
    FailedOpen,
}

impl Step {
    /// One that has come to nothing yet.
    pub(super) fn new(role: Role, name: &str, object: String) -> Self {
        Self {
            role,
            name: name.into(),
            object,
            reinvoked: false,
            outcome: Outcome::Allowed,
            message: None,
            warnings: Vec::new(),
            changes: Vec::new(),
            seconds: None,
        }
    }

    pub(super) fn of(webhook: &Webhook) -> Self {
        Self::new(Role::of(webhook), &webhook.name, webhook.object.reference())
    }

    pub(super) fn ended(self, outcome: Outcome, why: impl Into<String>) -> Self {
        Self { outcome, message: Some(why.into()), ..self }
    }

    /// It lies beyond what the API server is known to have `reached`.
    pub(super) fn beyond(self, reached: Reached) -> Self {
        if reached == Reached::Unknown {
            return self.ended(Outcome::NotReplayed, "the API server may not have got this far");
        }
        Self { outcome: Outcome::NotReached, ..self }
    }

    pub(super) fn failed(self, fails_closed: bool, why: impl Into<String>) -> Self {
        self.ended(if fails_closed { Outcome::Failed } else { Outcome::FailedOpen }, why)
    }

    pub(super) fn ends_the_write(&self) -> bool {
        matches!(self.outcome, Outcome::Denied | Outcome::Failed)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
