//! Findings as SARIF 2.1.0, which code scanning tools show beside the lines of a change.

use std::collections::BTreeSet;
use std::path::Path;

use evenkeel_cluster::escape;
use evenkeel_diagnose::{Code, Finding, Report, Undecided};
use serde_json::{Value, json};
use url::Url;

pub(crate) fn log(report: &Report) -> Value {
    let open = report.undecided.iter().map(|undecided| undecided.code);
    let codes = BTreeSet::<Code>::from_iter(report.findings.iter().map(|it| it.code).chain(open));
    let results = report.findings.iter().map(result).chain(report.undecided.iter().map(question));
    let notes = report.not_tested.iter().map(|untested| {
        json!({"level": "note", "message": message(&format!("Not tested: {}", untested.what))})
    });
    let run = json!({
        "tool": {"driver": {
            "name": "evenkeel",
            "version": env!("CARGO_PKG_VERSION"),
            "rules": Value::from_iter(codes.iter().map(|code| json!({"id": code}))),
        }},
        "invocations": [{
            "executionSuccessful": true,
            "toolExecutionNotifications": Value::from_iter(notes),
        }],
        "results": Value::from_iter(results),
    });
    json!({"version": "2.1.0", "runs": [run]})
}

fn result(finding: &Finding) -> Value {
    let Finding { object, message: problem, fix, .. } = finding;
    json!({
        "ruleId": finding.code,
        "level": finding.severity,
        "message": message(&format!("{object}: {problem}. Fix: {}.", fix.advice)),
        "locations": locations(&finding.file, finding.line),
    })
}

fn question(Undecided { code, object, file, line, reason, .. }: &Undecided) -> Value {
    json!({
        "ruleId": code,
        "kind": "open",
        "level": "none",
        "message": message(&format!("{object}: undecided: {reason}")),
        "locations": locations(file, *line),
    })
}

/// In SARIF, braces mark placeholders and `[text](target)` is a link.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (")})
}

fn locations(file: &Option<String>, line: Option<usize>) -> Value {
    let location = |(file, line): (&String, usize)| {
        json!({"physicalLocation": {
            "artifactLocation": {"uri": uri(file)},
            "region": {"startLine": line.max(1)},
        }})
    };
    file.as_ref().zip(line).map(location).into_iter().collect()
}

fn uri(file: &str) -> String {
    match Url::from_file_path(Path::new(file)) {
        Ok(absolute) => absolute.into(),
        Err(()) => Vec::from_iter(file.trim_start_matches("./").split('/').map(escape)).join("/"),
    }
}
