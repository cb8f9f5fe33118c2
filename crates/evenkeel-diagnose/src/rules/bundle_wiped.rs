use evenkeel_objects::helm;

use super::shared::bundles::{FIELD, is_removed_by_an_apply};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::BundleWiped,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "The release empties a `caBundle`, or leaves out one that the installer wrote, or makes \
        the configuration anew as a Helm hook. A warning if the webhook fails open and another \
        manager wrote the bundle.",
    effect: "Calls fail until something writes it again.",
    reads: &[],
    check: Check::Transition(check),
};

fn check(change: &Transition<'_>) -> Option<Note> {
    let Transition { new, old, .. } = change;
    old.bundle()
        .filter(|bundle| !bundle.is_empty() && !change.is_added && new.service().is_some())?;
    let written = change.upgrade.as_written(&new.object).filter(|_| !new.is_of_olm())?;
    let is_the_installers = is_removed_by_an_apply(old);
    let (cause, advice) = match written.at(&format!("{}{FIELD}", new.pointer)).as_str() {
        Some("") => ("sets caBundle to nothing", "take the empty caBundle out of the manifest"),
        Some(_) => return None,
        None if helm::hook_events(written).next().is_some() => (
            "makes the configuration anew as a Helm hook, with no caBundle",
            "make it an ordinary part of the chart",
        ),
        None if is_the_installers => (
            "leaves out the caBundle that the installer wrote, which an apply takes for a removal",
            "keep the present bundle in the manifest until its next writer has written it",
        ),
        None => return None,
    };
    let message =
        format!("the release {cause}, so {} until something writes it again", change.fate());
    let severity = if new.fails_closed || is_the_installers { Error } else { Warning };
    Some(change.fault(FIELD, message, Fix::advice(advice)).rated(severity).into())
}
