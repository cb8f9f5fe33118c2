//! A policy's step. Only the API server evaluates a policy, so its verdict is read from the answer.

use serde_json::Value;

use super::explanation::{Outcome, Step};
use super::write::Write;
use crate::answer::{Answer, Reached, Refusal};
use crate::policy::Policy;
use crate::role::Role;
use crate::scope::{Taken, meets};

/// The step of `policy`, whose turn comes with `object`.
pub(super) fn step(
    policy: &Policy,
    write: &Write,
    object: &Value,
    answer: &Answer,
    reached: Reached,
) -> Step {
    let mut step = Step::new(policy.role, policy.object.name(), policy.object.reference());
    let refusal = answer.result.as_ref().err().filter(|it| !it.is_a_denial());
    if let Some(Refusal { message, .. }) = refusal.filter(|it| policy.is_named_in(&it.message)) {
        return step.ended(Outcome::Denied, message);
    }
    step.warnings.extend(answer.warnings.iter().filter(|it| policy.is_named_in(it)).cloned());
    if !step.warnings.is_empty() {
        return step;
    }
    let is_mutating = policy.role == Role::MutatingPolicy;
    let stage = if is_mutating { Reached::Mutators } else { Reached::Policies };
    match taken(policy, write, object) {
        Taken::No(why) => step.ended(Outcome::Skipped, why),
        _ if reached < stage => step.beyond(reached),
        Taken::Undecided(why) | Taken::Broken(why) => step.ended(Outcome::NotReplayed, why),
        _ if is_mutating => {
            step.ended(Outcome::NotReplayed, "only the API server can run its mutations")
        }
        _ if refusal.is_some_and(Refusal::is_by_a_policy) => {
            step.ended(Outcome::NotReplayed, "the API server names only one policy that denies")
        }
        _ if policy.bindings.iter().all(|it| it.actions == ["Audit"]) => {
            step.ended(Outcome::Allowed, "its verdict goes only to the audit log")
        }
        _ => step,
    }
}

fn taken(policy: &Policy, write: &Write, object: &Value) -> Taken {
    let by_policy = write.is_within(&policy.scope, object);
    if matches!(by_policy, Taken::No(_) | Taken::Undecided(_)) {
        return by_policy;
    }
    let mut by_bindings = Taken::No("it has no binding".into());
    for binding in &policy.bindings {
        match write.is_within(&binding.scope, object) {
            Taken::Yes | Taken::As(_) => {
                return meets(&policy.conditions, &write.for_conditions(object));
            }
            Taken::No(why) if matches!(by_bindings, Taken::No(_)) => {
                by_bindings = Taken::No(format!("in its binding {}, {why}", binding.name));
            }
            Taken::No(_) => {}
            undecided => by_bindings = undecided,
        }
    }
    by_bindings
}
