//! Holds a finished replay against the API server's answer.

use evenkeel_objects::text;
use serde_json::Value;

use super::changes::unexplained;
use super::explanation::{Explanation, Outcome, Step, Verdict};
use super::write::Write;
use crate::answer::{Answer, Refusal};
use crate::role::Role;

/// `mutated` is what the replay's mutators have made of the object.
pub(super) fn conclude(
    write: &Write,
    answer: &Answer,
    steps: Vec<Step>,
    mut mutated: Value,
) -> Explanation {
    let Write { object, user, surroundings, .. } = write;
    let stored = answer.result.as_ref().ok();
    let refusal = answer.result.as_ref().err();
    surroundings.schema.iter().for_each(|schema| schema.prune(&mut mutated));
    let may_have_mutated = mutators(&steps).any(|step| step.outcome != Outcome::Skipped);
    let differences = stored.filter(|_| may_have_mutated).map(|it| unexplained(&mutated, it));
    let differences = differences.unwrap_or_default();
    let name = match object.name() {
        "" => format!("{}*", object.text("/metadata/generateName")),
        name => name.into(),
    };
    Explanation {
        object: format!("{}/{name}", object.kind().to_lowercase()),
        namespace: Some(object.namespace().to_owned()).filter(|it| !it.is_empty()),
        operation: write.operation(),
        user: text(&user["username"]).into(),
        pod_of: None,
        verdict: match refusal {
            None => Verdict::Admitted,
            Some(refusal) if refusal.is_inconclusive() => Verdict::Unknown,
            Some(_) => Verdict::Refused,
        },
        message: refusal.map(|refusal| refusal.message.clone()),
        warnings: answer.warnings.clone(),
        seconds: answer.seconds,
        result: stored.cloned(),
        disagreement: disagreement(&steps, refusal, !differences.is_empty()),
        differences,
        steps,
    }
}

fn mutators(steps: &[Step]) -> impl Iterator<Item = &Step> {
    steps.iter().filter(|step| matches!(step.role, Role::MutatingPolicy | Role::Mutating))
}

fn disagreement(
    steps: &[Step],
    refusal: Option<&Refusal>,
    has_differences: bool,
) -> Option<String> {
    let ender = steps.iter().find(|step| step.ends_the_write());
    if let Some(Step { name, .. }) = ender.filter(|_| refusal.is_none()) {
        return Some(format!("{name} refused the replay, but the API server admits the write"));
    }
    let words = if ender.is_none() && refusal.is_some_and(Refusal::is_a_denial) {
        "no webhook denied the replay, but one denies the API server's call"
    } else if !has_differences {
        return None;
    } else if mutators(steps).any(|step| step.outcome == Outcome::NotReplayed) {
        "the API server's result is not the replay's, in which not every mutator had its turn"
    } else {
        "the API server's result is not the replay's. A mutator may answer differently each time, or \
         the API server's own plugins made these changes"
    };
    Some(words.into())
}
