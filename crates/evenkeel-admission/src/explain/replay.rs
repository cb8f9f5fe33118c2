//! Takes a write through the chain as the API server does, one call at a time.
//!
//! The API server's own dry run comes first. No webhook is called that it did not get to, since
//! handlers count on all that comes before them.

use std::collections::BTreeSet;

use evenkeel_core::registration::Selector;
use evenkeel_objects::{Webhook, text};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::changes::changes;
use super::conclusion::conclude;
use super::defaults::{or_set, visit};
use super::explanation::{Explanation, Outcome, Step};
use super::reply::Reply;
use super::write::Write;
use super::{defaults, plugins, policies};
use crate::answer::{Answer, Reached, Refusal};
use crate::policy::Policy;
use crate::role::Role;
use crate::scope::{Scope, Taken, meets};

/// A replay under way.
struct Replay<'a, F> {
    write: &'a Write,
    answer: &'a Answer,
    call: F,
    /// Makes the uids of the reviews unlike those of another run.
    now: Timestamp,
    /// The object as it was submitted, with its defaults.
    submitted: Value,
    /// The object so far.
    object: Value,
    steps: Vec<Step>,
    reached: Reached,
    /// Why the object so far is not one that the API server could have had.
    doubt: Option<String>,
    /// The servers on which a call of ours broke off.
    spared: BTreeSet<String>,
}

/// Explains `write`, whose dry run got `answer`. `call` sends a review to a webhook.
pub async fn explain(
    write: &Write,
    answer: &Answer,
    webhooks: &[Webhook],
    policies: &[Policy],
    now: Timestamp,
    call: impl AsyncFn(&Webhook, &str) -> Reply,
) -> Explanation {
    let in_order = |role| {
        let mut all = Vec::from_iter(webhooks.iter().filter(|it| Role::of(it) == role));
        all.sort_by_key(|webhook| webhook.object.name());
        all
    };
    let (mutators, validators) = (in_order(Role::Mutating), in_order(Role::Validating));
    let mut replay = Replay::new(write, answer, now, call);
    replay.find_how_far_the_server_got(&mutators, &validators);
    replay.add_policies(policies, Role::MutatingPolicy);
    replay.mutate(&mutators).await;
    let mutated = replay.object.clone();
    replay.prepare_for_validation();
    replay.add_policies(policies, Role::ValidatingPolicy);
    for validator in validators {
        let step = replay.turn(validator, Reached::Validators).await.0;
        replay.steps.push(step);
    }
    conclude(write, answer, replay.steps, mutated)
}

impl<'a, F: AsyncFn(&Webhook, &str) -> Reply> Replay<'a, F> {
    fn new(write: &'a Write, answer: &'a Answer, now: Timestamp, call: F) -> Self {
        let mut object = write.object.value.clone();
        defaults::set(write, &mut object);
        let stored = answer.result.as_ref().ok();
        if let Some(managers) = stored.and_then(|it| it["metadata"].get("managedFields")) {
            visit(&mut object, "metadata", &mut |it| it["managedFields"] = managers.clone());
        }
        plugins::run(write, &mut object, stored);
        // An object that is stored has its defaults already.
        let is_unchanged = write.old.as_ref().is_some_and(|old| old.value == write.object.value);
        let doubt = (!defaults::are_known(write) && !is_unchanged)
            .then(|| format!("only the API server knows the defaults of {}", write.resource.name));
        Self {
            write,
            answer,
            call,
            now,
            submitted: object.clone(),
            object,
            steps: Vec::new(),
            reached: Reached::Validators,
            doubt,
            spared: BTreeSet::new(),
        }
    }

    fn refusal(&self) -> Option<&'a Refusal> {
        self.answer.result.as_ref().err()
    }

    fn find_how_far_the_server_got(&mut self, mutators: &[&Webhook], validators: &[&Webhook]) {
        let Some(refusal) = self.refusal() else { return };
        self.reached = if validators.iter().any(|it| refusal.names(it)) {
            Reached::Validators
        } else if mutators.iter().any(|it| refusal.names(it)) {
            Reached::Mutators
        } else {
            refusal.reached()
        };
    }

    fn add_policies(&mut self, all: &[Policy], role: Role) {
        for policy in all.iter().filter(|policy| policy.role == role) {
            let step = policies::step(policy, self.write, &self.object, self.answer, self.reached);
            let has_mutated = role == Role::MutatingPolicy && step.outcome == Outcome::NotReplayed;
            if has_mutated && self.write.is_of("Secret") {
                self.doubt =
                    Some(format!("the policy {} may change who gets this Secret", step.name));
            }
            self.steps.push(step);
        }
    }

    /// A mutator that asks for it gets a second turn, if the object has changed since its first.
    async fn mutate(&mut self, mutators: &[&Webhook]) {
        let (mut called, mut due) = (BTreeSet::new(), BTreeSet::new());
        let mut has_changed = false;
        for reinvoked in [false, true] {
            for (index, mutator) in mutators.iter().enumerate() {
                if reinvoked && !due.contains(&index) {
                    continue;
                }
                let step = Step { reinvoked, ..self.mutators_turn(mutator).await };
                if step.outcome == Outcome::Changed {
                    due.append(&mut called);
                    has_changed = true;
                }
                let had_a_turn = ![Outcome::Skipped, Outcome::NotReached].contains(&step.outcome);
                if had_a_turn && mutator.entry.reinvocation_policy.as_deref() == Some("IfNeeded") {
                    called.insert(index);
                }
                self.steps.extend((had_a_turn || !reinvoked).then_some(step));
            }
            if reinvoked || !has_changed {
                break;
            }
            let before = self.object.clone();
            plugins::run(self.write, &mut self.object, self.answer.result.as_ref().ok());
            if self.object != before {
                due.append(&mut called);
            }
        }
    }

    async fn mutators_turn(&mut self, mutator: &Webhook) -> Step {
        let (mut step, patched) = self.turn(mutator, Reached::Mutators).await;
        if let Some(patched) = patched {
            let is_built_in = self.write.surroundings.schema.is_none();
            step.changes = changes(&self.object, &patched);
            step.changes.retain(|change| !(is_built_in && change.is_of_nothing()));
            if !step.changes.is_empty() {
                step.outcome = Outcome::Changed;
            }
            self.object = patched;
            defaults::set(self.write, &mut self.object);
        }
        self.take_stock(mutator, &step);
        step
    }

    /// Notes what the `step` of `mutator` means for the webhooks after it.
    fn take_stock(&mut self, mutator: &Webhook, step: &Step) {
        let is_missed = step.outcome == Outcome::NotReplayed || step.ends_the_write();
        if is_missed && (mutator.fails_closed || self.write.is_of("Secret")) {
            self.doubt.get_or_insert(format!("it may count on the changes of {}", mutator.name));
        }
        let Some(refusal) = self.refusal() else { return };
        if step.outcome == Outcome::Changed && refusal.is_for_a_patched_object() {
            let why = format!(
                "the API server could not use a patch, which may be that of {}",
                mutator.name
            );
            self.doubt.get_or_insert(why);
        }
        let has_ended_here = if refusal.is_a_denial() || refusal.is_a_failed_call() {
            // A validator of the same name may be what the refusal means.
            let is_cleared = self.reached == Reached::Validators && !is_missed;
            refusal.names(mutator) && step.outcome != Outcome::Skipped && !is_cleared
        } else {
            // A bad patch and a broken condition name nobody.
            self.reached == Reached::Mutators && step.ends_the_write()
        };
        if has_ended_here {
            self.reached = Reached::Nothing;
        }
    }

    /// A validator is sent the API server's own result. With none, the replay's has to do.
    fn prepare_for_validation(&mut self) {
        if let Ok(stored) = &self.answer.result {
            self.object = stored.clone();
            self.doubt = None;
            return;
        }
        if self.write.is_of("Secret") && self.object != self.submitted {
            self.doubt = Some("the API server's result does not show who gets this Secret".into());
        }
        let (uid, now) = (self.uid(), self.now.strftime("%FT%TZ").to_string());
        visit(&mut self.object, "metadata", &mut |metadata| {
            or_set(metadata, "name", format!("{}x7k2p", text(&metadata["generateName"])));
            or_set(metadata, "uid", uid.as_str());
            or_set(metadata, "creationTimestamp", now.as_str());
            or_set(metadata, "generation", 1);
        });
        if self.write.is_of("Pod") && self.write.old.is_none() {
            visit(&mut self.object, "", &mut |pod| pod["status"] = json!({"phase": "Pending"}));
        }
    }

    /// The step of `webhook`, which is in this `stage` of the chain, and the object that it patched.
    async fn turn(&mut self, webhook: &Webhook, stage: Reached) -> (Step, Option<Value>) {
        if let Some(step) = self.without_a_call(webhook, stage) {
            return (step, None);
        }
        let review = self.write.review(webhook.entry.review_version(), &self.uid(), &self.object);
        let reply = (self.call)(webhook, &review).await;
        if matches!(reply, Reply::BrokeOff(..)) {
            self.spared.insert(webhook.server());
        }
        reply.read(webhook, &review)
    }

    /// The step of `webhook`, unless it is to be called.
    fn without_a_call(&self, webhook: &Webhook, stage: Reached) -> Option<Step> {
        let step = Step::of(webhook);
        let taken = self.taken(webhook, &self.object);
        let named = self.refusal().filter(|refusal| refusal.names(webhook));
        let counted = self.answer.counted.as_ref().map(|it| it.of(webhook)).unwrap_or_default();
        let obstacle = match taken {
            Taken::No(why) if self.doubt.is_none() || self.is_out_of_reach(webhook) => {
                return Some(step.ended(Outcome::Skipped, why));
            }
            _ if self.reached < stage => return Some(step.beyond(self.reached)),
            // It may have gone down over that very review.
            _ if named.is_some_and(Refusal::is_a_failed_call) => {
                return Some(step.ended(Outcome::Failed, &named?.message));
            }
            Taken::Yes | Taken::As(_) | Taken::Undecided(_) if counted.failed_open > 0 => {
                let why = "the API server has counted a failed call to it during the dry run";
                let seconds = counted.milliseconds as f64 / 1000.0 / counted.made.max(1) as f64;
                return Some(Step {
                    seconds: Some(seconds),
                    ..step.ended(Outcome::FailedOpen, why)
                });
            }
            Taken::Broken(why) => return Some(step.failed(webhook.fails_closed, why)),
            Taken::No(why) => format!("{why}, but a mutator before it was not replayed"),
            Taken::Undecided(why) => why,
            Taken::As(version) => {
                format!("it is sent the object as {version}: explain that version")
            }
            Taken::Yes => self.obstacle(webhook)?,
        };
        Some(match named.filter(|refusal| refusal.is_a_denial() && stage == self.reached) {
            Some(denial) => step.ended(Outcome::Denied, &denial.message),
            None => step.ended(Outcome::NotReplayed, obstacle),
        })
    }

    /// Why a webhook that takes the object so far is not sent it.
    fn obstacle(&self, webhook: &Webhook) -> Option<String> {
        if !webhook.takes_dry_runs() {
            return Some("it may have side effects".into());
        }
        if self.spared.contains(&webhook.server()) {
            return Some(format!("a call of ours to {} has just broken off", webhook.server()));
        }
        // A mutator before it may have answered the API server otherwise than it has answered us.
        let states = [&self.submitted].into_iter().chain(&self.answer.result);
        let is_sure = || states.into_iter().all(|it| self.taken(webhook, it) == Taken::Yes);
        if Role::of(webhook) == Role::Mutating && self.write.is_of("Secret") && !is_sure() {
            return Some("whether it gets this Secret turns on another mutator's changes".into());
        }
        self.doubt.clone()
    }

    /// Whether it passes over the write, whatever the mutators do.
    fn is_out_of_reach(&self, webhook: &Webhook) -> bool {
        let scope = Scope { object_selector: Selector::default(), ..Scope::of(&webhook.entry) };
        matches!(self.write.is_within(&scope, &self.object), Taken::No(_))
    }

    fn taken(&self, webhook: &Webhook, object: &Value) -> Taken {
        let conditions = &webhook.entry.match_conditions;
        match self.write.is_within(&Scope::of(&webhook.entry), object) {
            Taken::Yes if !conditions.is_empty() => {
                meets(conditions, &self.write.for_conditions(object))
            }
            taken => taken,
        }
    }

    fn uid(&self) -> String {
        let (seconds, nanoseconds) = (self.now.as_second() as u32, self.now.subsec_nanosecond());
        format!("{seconds:08x}-0000-4000-8000-{nanoseconds:08x}{:04x}", self.steps.len() & 0xffff)
    }
}
