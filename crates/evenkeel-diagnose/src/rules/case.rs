//! What each rule is given, and how it reports.

use evenkeel_core::registration::TargetKind;
use jiff::Timestamp;

use crate::finding::{Code, Finding, Report, Severity, waives};
use crate::fix::Fix;
use crate::hosting::Hosting;
use crate::inventory::Inventory;
use crate::object::Object;
use crate::webhook::Webhook;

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
        if !waives(object, code) && !waives(&self.webhook.object, code) {
            let finding = Finding::at(object, pointer, severity, code, message.into(), fix);
            self.report
                .findings
                .push(Finding { webhooks: vec![self.webhook.name.clone()], ..finding });
        }
    }

    pub fn leave_open(&mut self, code: Code, reason: String) {
        self.report.leave_open(self.webhook, code, reason);
    }

    pub fn is_live(&self) -> bool {
        self.webhook.object.file.is_none()
    }

    /// `advice`, with a command that lets requests through until it has been followed.
    pub fn or_fail_open(&self, advice: &str) -> Fix {
        let can_open =
            self.webhook.fails_closed && self.webhook.kind != TargetKind::Crd && self.is_live();
        match can_open {
            true => {
                Fix::advice(format!("{advice}. Until then, this command admits requests unchecked"))
                    .setting_on(self.webhook, "/failurePolicy", "Ignore".into())
            }
            false => Fix::advice(advice),
        }
    }
}
