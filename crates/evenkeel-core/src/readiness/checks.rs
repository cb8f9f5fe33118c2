//! Each check, before the peers have had their say.

use super::facts::{ApplicationHealth, CaFile, Facts, OlmTasks};
use super::gap::Gaps;
use super::reliance::Need;
use crate::text::listed;
use crate::trust::{Status, TargetTrust};

/// How many of the calls that cannot be answered are named.
const NAMED_GAPS: usize = 3;

pub(super) struct Judged<'a> {
    pub name: String,
    pub effect: Effect<'a>,
}

pub(super) enum Effect<'a> {
    Pass,
    /// Takes readiness away, even once it is given.
    Down(String),
    /// Always holds the replica back.
    Fail(String),
    /// Holds it back while a peer meets the need.
    Hold(String, Need<'a>),
    /// Passes, once the peers have had their chance to say otherwise.
    AskPeers,
    /// Is only reported.
    Note(String),
}

/// The name of the check that every registered call can be answered.
pub(super) const CALLS: &str = "calls";

pub(super) fn judge_each<'a>(facts: Facts<'a>, gaps: &'a Gaps, was_ready: bool) -> Vec<Judged<'a>> {
    let trust = facts.trust;
    let unless = |passes, effect| if passes { Effect::Pass } else { effect };
    let wait = |why: &str| Effect::Hold(why.into(), Need::AllOf(&facts.registered.calls));
    let mut judged = Vec::new();
    let mut add = |name, effect| judged.push(Judged { name, effect });
    let no_chain = Effect::Fail("none is loaded yet".into());
    add("certificate".into(), unless(trust.leaf.is_some(), no_chain));
    if let Some(file) = facts.client_ca {
        let effect = match file {
            CaFile::Current => Effect::Pass,
            CaFile::Stale(why) => Effect::Note(why.clone()),
            CaFile::Missing(why) => Effect::Fail(why.clone()),
        };
        add("client-ca".into(), effect);
    }
    for (name, notes) in
        [("api", facts.problems), ("registration", &facts.registered.mismatches[..])]
    {
        add(name.into(), unless(notes.is_empty(), Effect::Note(notes.join("; "))));
    }
    add(CALLS.into(), judge_calls(facts, gaps, was_ready));
    let fatal = facts.fatal(gaps);
    if !fatal.is_empty() {
        let calls = listed(fatal.iter().map(|call| call.to_string()), NAMED_GAPS);
        let why = format!(
            "an application went down after a made-up review for {calls}, so this replica sends \
             no other: a real request may do the same, so see its log"
        );
        add("canary".into(), Effect::Note(why));
    }
    for (target, trust) in &trust.targets {
        let effect = match trust {
            TargetTrust::Trusting => Effect::Pass,
            TargetTrust::Distrusting(error) => {
                let why = format!("does not trust us: {error}");
                match facts.trust.awaited.get(target) {
                    Some(slots) => Effect::Hold(why, Need::TrustedBy(slots)),
                    None => Effect::Fail(why),
                }
            }
            TargetTrust::Unreadable(cause) => Effect::Fail(cause.clone()),
            TargetTrust::Absent => wait("does not exist: apply it"),
            TargetTrust::Elsewhere => wait("no entry points at our Service or URL"),
        };
        add(target.to_string(), effect);
    }
    if trust.distrusting.is_searching {
        let why = "the search for other registrations that point at us is under way";
        add("undeclared".into(), Effect::Hold(why.into(), Need::Any));
    }
    for (target, slots) in &trust.distrusting.found {
        let why = "points at us, is no target, and does not trust our certificate: declare it";
        add(target.to_string(), Effect::Hold(why.into(), Need::TrustedBy(slots)));
    }
    // It passes by itself, so it cannot deadlock, whatever the peer knows.
    let unsettled = Effect::Hold("an API server may not have the bundle yet".into(), Need::Any);
    add("settled".into(), unless(trust.safe, unsettled));
    if let Some(why) = &facts.conditions.unfinished_install {
        add("install".into(), Effect::Fail(why.clone()));
    }
    if let Some(tasks) = facts.olm {
        add("olm".into(), judge_under_olm(trust, tasks));
    }
    if let Some(why) = facts.conditions.unproven_route.as_ref().filter(|_| !was_ready) {
        add("route".into(), Effect::Hold(why.clone(), Need::AnotherPort));
    }
    if let Some(health) = &facts.conditions.application {
        let effect = match health {
            ApplicationHealth::Well => Effect::Pass,
            ApplicationHealth::Down(why) => Effect::Down(why.clone()),
        };
        add("application".into(), effect);
    }
    for (gate, &open) in &facts.conditions.gates {
        // Calls to a URL arrive whether or not the replica is Ready, so a gate can hold with no
        // deadlock.
        let closed = match facts.registered.is_url_only() {
            true => Effect::Fail("closed".into()),
            false => wait("closed"),
        };
        add(format!("gate/{gate}"), unless(open, closed));
    }
    for (check, why) in &facts.conditions.checks {
        let need = Need::Passing(check, &facts.registered.calls);
        add(name_of(check), why.clone().map_or(Effect::Pass, |why| Effect::Hold(why, need)));
    }
    judged
}

/// What one of the user's checks is called among the others.
pub(super) fn name_of(check: &str) -> String {
    format!("check/{check}")
}

/// OLM registers the webhooks whether or not a pod is Ready, so to wait for that is no deadlock.
fn judge_under_olm(trust: &Status, tasks: &OlmTasks) -> Effect<'static> {
    let joined = |causes: Vec<String>| causes.join("; ");
    if !trust.targets.values().any(|it| *it == TargetTrust::Trusting) {
        let why = "nothing that points at our Service trusts us: see that the CSV's \
                   webhookdefinitions name this Deployment, and that the check api passes";
        Effect::Fail(why.into())
    } else if !tasks.unfinished.is_empty() {
        Effect::Fail(joined(tasks.unfinished.values().cloned().collect()))
    } else if !tasks.problems.is_empty() {
        Effect::Note(joined(tasks.problems.values().cloned().collect()))
    } else {
        Effect::Pass
    }
}

fn judge_calls<'a>(facts: Facts<'_>, gaps: &'a Gaps, was_ready: bool) -> Effect<'a> {
    if !was_ready && facts.untried().iter().next().is_some() {
        return Effect::Fail("the application has yet to be sent a review".into());
    }
    if gaps.is_empty() {
        // A release from before the first webhook of a kind does not watch its configuration.
        // And a peer of this release may have failed real calls.
        let may_lack_some =
            facts.registered.served.is_some() || facts.conditions.application.is_some();
        return if may_lack_some && !was_ready { Effect::AskPeers } else { Effect::Pass };
    }
    let named = listed(gaps.iter().map(|(call, gap)| format!("{call} ({gap})")), NAMED_GAPS);
    let way_out = if gaps.values().all(|gap| gap.fails_calls_now() || gap.is_a_doubt()) {
        "see the webhook's log"
    } else {
        "run a release that can, or take it out of the registration"
    };
    Effect::Hold(format!("cannot answer {named}: {way_out}"), Need::OneOf(gaps))
}
