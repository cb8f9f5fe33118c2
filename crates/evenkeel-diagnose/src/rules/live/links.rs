//! Makes one finding of a webhook's first broken link, with what it blocks.

use evenkeel_core::registration::TargetKind;

use super::remedy::Remedy;
use super::{gone, outage, remedy, stuck};
use crate::finding::Severity::{Error, Warning};
use crate::finding::{Code, Finding, Rank};
use crate::fix::Fix;
use crate::probed::{Layer, Probed, Route, Symptom};
use crate::rules::case::Case;
use crate::rules::stakes;
use crate::rules::timeouts::Overrun;
use crate::verdict::{Evidence, Verdict};

pub(super) fn check(case: &mut Case<'_>, evidence: &Evidence, verdicts: &[Verdict]) {
    let (webhook, inventory, verdict) = (case.webhook, case.inventory, &verdicts[case.index]);
    let Some((failure, layer)) =
        verdict.failure.as_ref().and_then(|it| Some((it, it.failed_layer?)))
    else {
        return acquit(case, evidence, verdicts);
    };
    if failure.symptom == Symptom::WentDown {
        // That is our doing, and says nothing of which real requests fail.
        let fix = Fix::advice("have its handler answer with an error, and not end the process");
        case.flag(Error, Code::BadReply, "", failure.cause.clone().unwrap_or_default(), fix);
        case.put_at_stake(Code::BadReply, "a replica is down".into());
        return;
    }
    let (code, rank) = name_the_cause(case, evidence, verdict, failure, layer);

    let hangs = |index: usize| verdicts.get(index).is_some_and(Verdict::hangs);
    let holds_up = |index: usize| hangs(index) && !inventory.webhooks[index].fails_closed;
    let overruns = Overrun::find(case.index, inventory, holds_up).is_some();
    let are_refused = webhook.fails_closed || overruns || failure.symptom == Symptom::BadPatch;
    let share = if verdict.is_partial() { "on the replicas that fail, " } else { "" };
    let stake = format!("{share}{}", stakes::of(webhook, inventory, are_refused));
    if overruns {
        case.put_at_stake(Code::TimeoutsAddUp, stake.clone());
    }
    case.put_at_stake(code, stake);

    let cure = match code {
        Code::NoService => gone::without_service(case),
        Code::NoCaBundle
        | Code::PlaceholderCaBundle
        | Code::ExpiredCaBundle
        | Code::UntrustedCertificate => remedy::borrowed_bundle(case, verdicts),
        _ => None,
    };
    let last_resort = failing_open(case, failure, Overrun::find(case.index, inventory, hangs));
    let Some(finding) = case.found(code) else { return };
    finding.rank = rank;
    finding.stuck = stuck::namespaces(inventory, |message| webhook.is_named_in(message));
    if let Some(cure) = cure {
        finding.fix = cure;
    }
    if finding.fix.command.is_none() && last_resort.is_some() {
        finding.fix.last_resort = last_resort.map(Box::new);
    }
    finding.cause = Some(format!("{}: {}", webhook.server(), cause(finding)));
}

/// What two findings on one server have in common if they have one cause.
fn cause(finding: &Finding) -> &str {
    use Code::*;
    match finding.code {
        NoEndpoints | BlocksOwnPods | AdmissionCycle | ConversionDeadlock => "its pods",
        NoService => "itself",
        BadMatchCondition | PortMismatch => &finding.message,
        _ => &finding.fix.advice,
    }
}

/// Some findings turn on how the cluster is set up, and calls that get through settle that.
fn acquit(case: &mut Case<'_>, evidence: &Evidence, verdicts: &[Verdict]) {
    let mut passing =
        case.inventory.webhooks.iter().zip(verdicts).filter(|(_, it)| it.api_server_passes);
    let is_reached = passing.any(|(other, _)| other.server() == case.webhook.server());
    let is_trusted = verdicts[case.index].api_server_passes;
    let mut ours = evidence.probes.iter().filter(|it| it.route != Route::ApiServer).peekable();
    let all_answer = ours.peek().is_some() && ours.all(|probe| probe.ok);
    case.report.findings.retain(|finding| match finding.code {
        Code::HeadlessService => !is_reached,
        Code::NoCaBundle => !is_trusted,
        Code::SelectsStrangers => !all_answer,
        _ => true,
    });
    let policies =
        case.report.findings.iter_mut().filter(|it| it.code == Code::NetworkPolicyBlocks);
    for finding in policies.filter(|_| is_reached) {
        finding.severity = Warning;
        finding.message +=
            ". They get through now, so it is not enforced, or their connections are older";
    }
}

/// Returns the code of the finding that does. One that needs no probe may already be there, and says
/// it better than a probe can.
fn name_the_cause(
    case: &mut Case<'_>,
    evidence: &Evidence,
    verdict: &Verdict,
    failure: &Probed,
    layer: Layer,
) -> (Code, Rank) {
    use Code::*;
    let suspects: &[Code] = match (layer, failure.symptom) {
        (_, Symptom::Condition | Symptom::Proxy) => &[],
        (_, Symptom::Counted) => {
            &[HeadlessService, NoCaBundle, NetworkPolicyBlocks, SelectsStrangers]
        }
        (Layer::Config, _) => &[InvalidUrl, PlaceholderCaBundle],
        (Layer::Endpoints, _) => &[NoService, HeadlessService, PortMismatch],
        // No policy stands in the way of a port-forward.
        (Layer::Tcp, _) if failure.route == Route::PortForward => &[SelectsStrangers],
        (Layer::Tcp, Symptom::NoAnswer) => &[NetworkPolicyBlocks],
        (Layer::Tcp, _) => &[SelectsStrangers, NetworkPolicyBlocks],
        (Layer::Tls, Symptom::Distrusted) => &[ExpiredCaBundle, NoCaBundle],
        (Layer::Dns | Layer::Tls | Layer::Http | Layer::Review, _) => &[],
    };
    if let Some(&known) = suspects.iter().find(|&&code| case.found(code).is_some()) {
        return (known, Rank::Link);
    }
    let Remedy { code, message, fix, rank } = match layer {
        Layer::Endpoints => outage::explain(case, failure, &evidence.probes),
        _ => remedy::of(case, verdict, failure, layer),
    };
    if rank != Rank::Cause {
        case.flag(Error, code, "", message, fix);
    } else if let Some(deadlock) = case.found(code) {
        deadlock.message += &format!(". That has happened: {message}");
    }
    (code, rank)
}

/// `Ignore`, where that would let requests through. `overrun` is the one that it would then be in.
fn failing_open(case: &Case<'_>, failure: &Probed, overrun: Option<Overrun<'_>>) -> Option<Fix> {
    let webhook = case.webhook;
    // A patch that does not apply fails its request under either policy.
    if !webhook.fails_closed
        || webhook.kind == TargetKind::Crd
        || failure.symptom == Symptom::BadPatch
    {
        return None;
    }
    let fix = Fix::advice("if requests cannot wait for that, admit them unchecked until then")
        .setting_on(webhook, "/failurePolicy", "Ignore".into());
    Some(match overrun {
        Some(overrun) => fix.setting_on(webhook, "/timeoutSeconds", overrun.share().into()),
        None => fix,
    })
}
