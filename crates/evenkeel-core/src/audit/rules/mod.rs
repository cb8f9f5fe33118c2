//! The rules that turn an inventory into findings.

mod bundle;
mod cycle;
mod deadlock;
mod live;
mod reach;
mod workload;

use jiff::Timestamp;

use super::backend::Backend;
use super::finding::waives;
use super::{Code, Finding, Fix, Inventory, Object, Report, Severity, Webhook};
use crate::trust::TargetKind;

pub use live::{BundleWrite, Evidence, diagnose};

/// The findings that need nothing but the objects.
pub fn lint(inventory: &Inventory, now: Timestamp) -> Report {
    examine(inventory, now, |_| {})
}

/// Runs every static rule on each webhook, and then `more`.
fn examine(inventory: &Inventory, now: Timestamp, mut more: impl FnMut(&mut Case<'_>)) -> Report {
    let mut report = Report::default();
    let backends: Vec<_> =
        inventory.webhooks.iter().map(|webhook| Backend::of(webhook, inventory)).collect();
    let cycles = cycle::Cycles::find(inventory, &backends);
    for (index, (webhook, backend)) in inventory.webhooks.iter().zip(&backends).enumerate() {
        let mut case = Case {
            index,
            webhook,
            backend: backend.as_ref(),
            inventory,
            now,
            report: Report::default(),
        };
        if webhook.kind != TargetKind::Crd && webhook.entry.rules.is_empty() {
            let message = "it has no rules, so whatever is applied before something fills them in \
                           is admitted unchecked";
            case.flag(
                Severity::Error,
                Code::EmptyRules,
                "",
                message,
                Fix::advice("write the rules in the manifest"),
            );
        }
        reach::check(&mut case);
        bundle::check(&mut case);
        deadlock::check(&mut case, &cycles);
        workload::check(&mut case);
        more(&mut case);
        report.findings.append(&mut case.report.findings);
        report.undecided.append(&mut case.report.undecided);
    }
    report.tidy();
    report
}

/// One webhook under examination, and what has been found on it.
struct Case<'a> {
    index: usize,
    webhook: &'a Webhook,
    backend: Option<&'a Backend<'a>>,
    inventory: &'a Inventory,
    now: Timestamp,
    report: Report,
}

impl Case<'_> {
    /// Reports a fault in a `field` of the webhook itself.
    fn flag(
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
    fn flag_at(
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

    fn leave_open(&mut self, code: Code, reason: String) {
        self.report.leave_open(self.webhook, code, reason);
    }

    fn is_live(&self) -> bool {
        self.webhook.object.file.is_none()
    }

    /// `advice`, with a command that lets requests through until it has been followed.
    fn or_fail_open(&self, advice: &str) -> Fix {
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
