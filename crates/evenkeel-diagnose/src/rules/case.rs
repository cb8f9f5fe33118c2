//! What each rule is given, and how it reports.

use crate::hosting::Hosting;
use evenkeel_objects::{Inventory, Object, Webhook};
use jiff::Timestamp;

use crate::finding::{Code, Finding, Severity, waives};
use crate::fix::Fix;
use crate::report::Report;

/// One webhook under examination, and what has been found on it.
pub(super) struct Case<'a> {
    pub index: usize,
    pub webhook: &'a Webhook,
    pub hosting: Option<&'a Hosting<'a>>,
    pub inventory: &'a Inventory,
    pub now: Timestamp,
    pub report: Report,
}

impl Case<'_> {
    /// Reports a fault in a `field` of the webhook itself.
    pub fn flag(
        &mut self,
        severity: Severity,
        code: Code,
        field: &str,
        message: impl Into<String>,
        fix: Fix,
    ) {
        let webhook = self.webhook;
        self.flag_at(
            (&webhook.object, &format!("{}{field}", webhook.pointer)),
            severity,
            code,
            message,
            fix,
        );
    }

    /// Reports a fault in the field at a JSON pointer in any object.
    pub fn flag_at(
        &mut self,
        (object, pointer): (&Object, &str),
        severity: Severity,
        code: Code,
        message: impl Into<String>,
        fix: Fix,
    ) {
        self.report.findings.push(Finding {
            webhooks: vec![self.webhook.name.clone()],
            registrations: vec![self.webhook.object.reference()],
            // It stays in sight until it is known whether calls fail because of it.
            is_waived: waives(object, code) || waives(&self.webhook.object, code),
            ..Finding::at(object, pointer, severity, code, message.into(), fix)
        });
    }

    pub fn leave_open(&mut self, code: Code, reason: String) {
        self.report.leave_open(self.webhook, code, reason);
    }

    pub fn is_live(&self) -> bool {
        self.webhook.object.file.is_none()
    }

    /// The finding with this code, if there is one.
    pub fn found(&mut self, code: Code) -> Option<&mut Finding> {
        self.report.findings.iter_mut().rfind(|finding| finding.code == code)
    }

    /// Makes the last finding with this code one with all others that have this `cause`.
    pub fn blame(&mut self, code: Code, cause: String) {
        self.found(code).into_iter().for_each(|finding| finding.cause = Some(cause.clone()));
    }

    /// Says of the last finding with this code that these requests suffer now.
    pub fn put_at_stake(&mut self, code: Code, stake: String) {
        if let Some(finding) = self.found(code) {
            finding.severity = Severity::Error;
            finding.stakes.insert(stake);
        }
    }
}
