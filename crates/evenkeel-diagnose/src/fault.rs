//! What a rule returns.

use evenkeel_objects::{Object, Webhook};

use crate::finding::{Code, Finding, Rank, Severity, waived_by};
use crate::fix::Fix;
use crate::outage::{Impact, Outage};

/// One thing that a rule has to say.
pub(crate) enum Note {
    Fault(Box<Fault>),
    /// Whether the webhook at this index in the inventory has the fault turns on this.
    Undecided(usize, String),
    /// The rule cannot look at this part of the webhook.
    Untested(&'static str),
}

/// A finding that has yet to get its rule's code, and its webhook's outage if it explains that.
pub(crate) struct Fault {
    object: String,
    namespace: Option<String>,
    file: Option<String>,
    line: Option<usize>,
    waived: Vec<Code>,
    message: String,
    fix: Fix,
    webhooks: Vec<String>,
    registrations: Vec<String>,
    severity: Option<Severity>,
    cause: Option<String>,
    outage: Option<Outage>,
    unchecked: Option<Impact>,
    pub claim: Option<Claim>,
}

/// A fault's offer to explain why its webhook's calls fail. The offer that fits best is taken.
#[derive(Default)]
pub(crate) struct Claim {
    pub fit: Fit,
    /// Whether the fault is nothing to report unless the offer is taken.
    pub is_all_there_is: bool,
    pub rank: Rank,
    /// What the faults of one server have in common if they are one. By default it is their advice.
    pub cause: Option<String>,
    /// What the outage adds to the message.
    pub remark: Option<String>,
    /// A better fix, now that calls are known to fail.
    pub cure: Option<Fix>,
}

/// How well a fault explains an outage, from best to worst. A fault in the objects says more than a
/// probe can.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    #[default]
    Certain,
    Likely,
    Possible,
    /// It goes by how the call failed.
    BySymptom,
    /// It goes only by where the call failed.
    ByLayer,
}

impl Fault {
    /// A fault in the field at `pointer` in `object`.
    pub fn at(object: &Object, pointer: &str, message: impl Into<String>, fix: Fix) -> Self {
        Self {
            object: object.reference(),
            namespace: Some(object.namespace()).filter(|name| !name.is_empty()).map(Into::into),
            file: object.file.as_deref().map(Into::into),
            line: object.line_of(pointer),
            waived: waived_by(object),
            message: message.into(),
            fix,
            webhooks: Vec::new(),
            registrations: Vec::new(),
            severity: None,
            cause: None,
            outage: None,
            unchecked: None,
            claim: None,
        }
    }

    /// The same with another severity than its rule's.
    pub fn rated(self, severity: Severity) -> Self {
        Self { severity: Some(severity), ..self }
    }

    /// The same, merged with every other fault that has this `cause`.
    pub fn caused_by(self, cause: String) -> Self {
        Self { cause: Some(cause), ..self }
    }

    pub fn claiming(self, claim: Option<Claim>) -> Self {
        Self { claim, ..self }
    }

    /// The same, as the reason for an outage that no other rule is asked about.
    pub fn explaining(self, outage: Option<Outage>) -> Self {
        Self { outage, ..self }
    }

    pub fn leaving_unchecked(self, unchecked: Option<Impact>) -> Self {
        Self { unchecked, ..self }
    }

    pub fn concerning(mut self, webhook: &Webhook) -> Self {
        self.webhooks.push(webhook.name.clone());
        self.registrations.push(webhook.object.reference());
        self.waived.extend(waived_by(&webhook.object));
        self
    }

    /// `severity` is that of its rule.
    pub fn into_finding(self, code: Code, severity: Severity) -> Finding {
        Finding {
            code,
            severity: self.severity.unwrap_or(severity),
            object: self.object,
            namespace: self.namespace,
            webhooks: self.webhooks,
            registrations: self.registrations,
            file: self.file,
            line: self.line,
            message: self.message,
            blocks: None,
            stuck: Vec::new(),
            fix: self.fix,
            outages: Vec::from_iter(self.outage),
            unchecked: Vec::from_iter(self.unchecked),
            cause: self.cause,
            rank: Rank::Link,
            is_waived: self.waived.contains(&code),
        }
    }
}

impl Claim {
    /// For a fault that is worth reporting in any case.
    pub fn of(fit: Fit) -> Self {
        Self { fit, ..Self::default() }
    }

    /// For a fault that only describes the outage.
    pub fn describing(fit: Fit) -> Self {
        Self { is_all_there_is: true, ..Self::of(fit) }
    }
}

impl From<Fault> for Note {
    fn from(fault: Fault) -> Self {
        Self::Fault(Box::new(fault))
    }
}
