//! What the commands report.

use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;

use evenkeel_core::registration::waivers;
use serde::Serialize;

use crate::fix::Fix;
use crate::object::Object;
use crate::webhook::Webhook;

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Calls are lost in some event, or the input only suggests a fault.
    Warning,
    /// Requests fail or go unchecked, now or in the ordinary course of things.
    Error,
}

/// A kind of finding. The order is that of the links from the API server to the handler.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "docs/findings.md describes each")]
pub enum Code {
    InvalidUrl,
    NoService,
    HeadlessService,
    PortMismatch,
    RenamedObjects,
    ConversionDeadlock,
    NoEndpoints,
    NetworkPolicyBlocks,
    Unreachable,
    PlaceholderCaBundle,
    ExpiredCaBundle,
    UntrustedCertificate,
    BadReply,
    EmptyRules,
    UnsafeOrder,
    BlocksOwnPods,
    BlocksSystem,
    AdmissionCycle,
    ContestedCaBundle,
    RenderedCaBundle,
    LeftoverOwner,
    ChainsDiffer,
    CertificateExpiring,
    UnservedStoredVersion,
    UnsafeRollout,
    SingleReplica,
    NoReadinessProbe,
    PublishesUnready,
    NoDisruptionBudget,
}

/// One fault.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// Its kind.
    pub code: Code,
    /// How much it matters.
    pub severity: Severity,
    /// The object to change, as `kind/name`.
    pub object: String,
    /// That object's namespace.
    pub namespace: Option<String>,
    /// The webhooks that it concerns, by name.
    pub webhooks: Vec<String>,
    /// The object's file.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<usize>,
    /// What is wrong, and what comes of it.
    pub message: String,
    /// What is failing now, when this is a webhook's first broken link.
    pub blocks: Option<String>,
    /// What to do.
    pub fix: Fix,
}

/// A question that the input cannot answer.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Undecided {
    /// The finding that may or may not hold.
    pub code: Code,
    /// The configuration or CRD, as `kind/name`.
    pub object: String,
    /// The webhook's name.
    pub webhook: String,
    /// The object's file.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<usize>,
    /// What it turns on.
    pub reason: String,
}

/// The findings on an inventory.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    /// The faults.
    pub findings: Vec<Finding>,
    /// What could not be decided.
    pub undecided: Vec<Undecided>,
}

impl Finding {
    /// A finding about the field at `pointer` in `object`.
    pub(crate) fn at(
        object: &Object,
        pointer: &str,
        severity: Severity,
        code: Code,
        message: String,
        fix: Fix,
    ) -> Self {
        Self {
            code,
            severity,
            object: object.reference(),
            namespace: Some(object.namespace()).filter(|name| !name.is_empty()).map(Into::into),
            webhooks: Vec::new(),
            file: object.file.as_deref().map(Into::into),
            line: object.line_of(pointer),
            message,
            blocks: None,
            fix,
        }
    }

    fn place(&self) -> impl Ord + '_ {
        (&self.file, self.line, &self.namespace, &self.object, self.code, &self.message, &self.fix)
    }
}

impl Report {
    /// Drops the findings with these codes.
    pub fn waive(&mut self, codes: &[Code]) {
        self.findings.retain(|finding| !codes.contains(&finding.code));
        self.undecided.retain(|undecided| !codes.contains(&undecided.code));
    }

    /// Joins the findings that several webhooks share, and puts the worst first.
    pub(crate) fn tidy(&mut self) {
        self.findings.sort_by(|a, b| a.place().cmp(&b.place()));
        self.findings.dedup_by(|later, first| {
            let same = later.place() == first.place();
            if same {
                first.severity = first.severity.max(later.severity);
                first.blocks = first.blocks.take().or(later.blocks.take());
                first.webhooks.append(&mut later.webhooks);
            }
            same
        });
        for finding in &mut self.findings {
            finding.webhooks.sort();
            finding.webhooks.dedup();
        }
        // Of the links that are broken now, an earlier one may be the cause of a later.
        let link = |finding: &Finding| finding.blocks.as_ref().map(|_| Reverse(finding.code));
        self.findings.sort_by_key(|finding| Reverse((finding.severity, link(finding))));
    }

    pub(crate) fn leave_open(&mut self, webhook: &Webhook, code: Code, reason: String) {
        if !waives(&webhook.object, code) {
            self.undecided.push(Undecided {
                code,
                object: webhook.object.reference(),
                webhook: webhook.name.clone(),
                file: webhook.object.file.as_deref().map(Into::into),
                line: webhook.object.line_of(&webhook.pointer),
                reason,
            });
        }
    }
}

pub(crate) fn waives(object: &Object, code: Code) -> bool {
    waivers(&object.value).any(|word| word.parse() == Ok(code))
}

/// Text that is no [`Code`]. Its message lists those that are.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct UnknownCode(String);

impl FromStr for Code {
    type Err = UnknownCode;

    fn from_str(text: &str) -> Result<Self, UnknownCode> {
        serde_json::from_value(text.into())
            .map_err(|error| UnknownCode(error.to_string().replace("variant", "code")))
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
