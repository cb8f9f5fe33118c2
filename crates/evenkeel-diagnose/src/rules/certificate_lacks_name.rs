use evenkeel_core::pki::VerifyError;
use evenkeel_core::registration::ServiceRef;
use evenkeel_objects::Workload;

use super::shared::certificates::flaw_in_itself;
use crate::command::{Step, Target};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::CertificateLacksName,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "A webhook moves to a Service with another name, and the pods' certificate lacks that name.",
    effect: "Calls fail until the pods have a new one, or for good if its Secret outlives the upgrade.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::Transition(check),
};

/// The flags of a certgen Job that say where its certificate is.
const PLACE_FLAGS: [&str; 4] = ["--secret-name=", "--ca-name=", "--cert-name=", "--key-name="];

fn check(change: &Transition<'_>) -> Option<Note> {
    let (old, new) = (change.old.service()?, change.new.service()?);
    let host = new.host();
    if old.host() == host || change.running.is_empty() {
        return None;
    }
    if change.chains().is_empty() {
        return Some(
            change.undecided(format!(
                "whether the pods' certificate has {host}, since none showed it"
            )),
        );
    }
    let leaves = change.chains().iter().filter_map(|chain| chain.first());
    let mut flaws = leaves.filter_map(|leaf| flaw_in_itself(leaf, &host, change.upgrade.now));
    let flaw = flaws.find(|flaw| matches!(flaw, VerifyError::WrongName { .. }))?;
    let message = format!(
        "it moves from service {old} to {new}, and of what the pods serve, {flaw}. So {} until they \
         have another",
        change.fate()
    );
    let fix = Fix::advice(
        "first give the pods a certificate with both names and create the new Service, and only then move the webhook",
    );
    let fault = change.fault("/clientConfig/service", message, renewing(change, old, new, fix));
    Some(fault.caused_by(format!("the name {host}")).into())
}

/// If a certgen Job of the release makes the certificate, that can be run ahead of it.
fn renewing(change: &Transition<'_>, old: &ServiceRef, new: &ServiceRef, fix: Fix) -> Fix {
    let mounts = |flag: &str| {
        let mut mounted = change.running.iter().flat_map(|it| it.spec.mounted_secrets());
        mounted.any(|name| flag.strip_prefix(PLACE_FLAGS[0]) == Some(name))
    };
    let jobs = change.upgrade.release.all().filter_map(Workload::of).filter(Workload::is_a_job);
    let lines = jobs.flat_map(|job| {
        Vec::from_iter(job.spec.containers.iter().map(|it| Vec::from_iter(it.command_line())))
    });
    let Some(line) =
        lines.into_iter().find(|line| line.contains(&"create") && line.iter().any(|it| mounts(it)))
    else {
        return fix;
    };
    let mut args = vec!["certgen".to_owned(), "create".to_owned()];
    args.push(format!("--host={},{}", old.host(), new.host()));
    args.push(format!("--namespace={}", new.namespace));
    let places =
        line.into_iter().filter(|arg| PLACE_FLAGS.iter().any(|flag| arg.starts_with(flag)));
    args.extend(places.map(String::from));
    let restarts = change.running.iter().map(|it| Step::Restart(Target::of(it.runner)).into());
    restarts.fold(fix.running(Step::Own(args).into()), Fix::running)
}
