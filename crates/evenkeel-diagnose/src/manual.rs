//! Makes `docs/findings.md` from the rules. After a change, run the test with `UPDATE_EXPECT=1`.

use crate::rule::{Code, Topic};
use crate::rules::RULES;

const OPENING: &str = "\
# Findings

<!-- This page is made from crates/evenkeel-diagnose/src/rules/. -->

An **error** means that requests fail or go unchecked, now or in the ordinary course of things. A
**warning** means that calls are lost in some event, that the input only suggests a fault, or that only the
author can judge. A warning becomes an error when the doctor sees calls fail because of it. Any code can be
[waived](diagnosis.md#lint).

Two things are known only in part when the input is files. The only kinds are the stable built-in ones and those of the
input's CRDs, so a rule for any other group is left alone. And the labels of a namespace that the input does not
define are undecided, but for `kube-system` and `kube-node-lease`, which are taken to have only the label that
Kubernetes gives them.

## From lint and doctor
";

const HEADINGS: [(Topic, &str); 7] = [
    (Topic::WhatIsSent, "### What the webhook is sent"),
    (Topic::TheWay, "### The way to it"),
    (Topic::Trust, "### Trust"),
    (Topic::StayingUp, "### Staying up"),
    (Topic::Versions, "### A CRD's versions"),
    (Topic::Doctor, "## From doctor only"),
    (Topic::Preflight, "## From preflight only"),
];

#[test]
fn the_manual_is_what_the_rules_say() {
    let mut page = OPENING.to_owned();
    for (topic, heading) in HEADINGS {
        page += &format!("\n{heading}\n\n");
        page += "| Code | Severity | Found when | What goes wrong |\n|---|---|---|---|\n";
        for rule in RULES.iter().filter(|rule| rule.topic == topic) {
            let cells = [&rule.severity.to_string(), rule.found_when, rule.effect];
            page += &format!("| `{}` | {} |\n", rule.code, cells.join(" | "));
        }
    }
    expect_test::expect_file!["../../../docs/findings.md"].assert_eq(&page);
}

#[test]
fn each_code_has_one_rule() {
    // The error for an unknown code lists them all.
    let all = "?".parse::<Code>().unwrap_err().to_string();
    let mut known = Vec::from_iter(all.split('`').skip(3).step_by(2));
    let mut ruled = Vec::from_iter(RULES.iter().map(|rule| rule.code.to_string()));
    known.sort();
    ruled.sort();
    assert_eq!(known, ruled);
}
