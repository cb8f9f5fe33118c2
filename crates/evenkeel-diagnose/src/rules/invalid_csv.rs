use evenkeel_objects::olm::{Csv, is_a_csv};

use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::InvalidCsv,
    topic: Topic::WhatIsSent,
    severity: Error,
    found_when: "In files: a CSV has a webhook that [OLM](olm.md) refuses, such as a conversion beside \
        another install mode than `AllNamespaces`.",
    effect: "The install fails, with only some of its webhooks registered.",
    reads: &[],
    check: Check::Whole(check),
};

fn check(whole: &Whole<'_>) -> Vec<Note> {
    let mut notes = Vec::new();
    for csv in whole.applied.iter().filter(|it| is_a_csv(it)).flat_map(|it| Csv::read(it)) {
        for objection in csv.objections() {
            let fix = Fix::advice(objection.way_out);
            notes.push(Fault::at(csv.object, &objection.pointer, objection.cause, fix).into());
        }
    }
    notes
}
