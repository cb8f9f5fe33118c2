use evenkeel_objects::text;

use super::shared::inject::into_manifests;
use crate::command::quoted;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::SidecarRemoved,
    topic: Topic::Preflight,
    severity: Error,
    found_when: "A workload has the sidecar, and the release's copy has none, as when an upgrade is run \
        without the post-renderer.",
    effect: "Rollouts lose calls again. In mode `own`, nothing issues the certificate.",
    reads: &[SERVICES, WORKLOADS],
    check: Check::Transition(check),
};

fn check(change: &Transition<'_>) -> Option<Note> {
    change.old_servers().into_iter().find_map(|old| {
        let (_, sidecar) = old.sidecars().next()?;
        let new = change.successor_of(old).filter(|new| new.sidecars().next().is_none())?;
        let message = "it has evenkeel's sidecar now, and the release takes that out, with its drain \
                       and whatever trust it keeps";
        let inject = into_manifests(new.object, "").replace("IMAGE", &quoted(text(&sidecar["image"])));
        let advice = format!(
            "pass the release through the post-renderer, or through: {inject}. To take the sidecar out \
             on purpose, waive this"
        );
        Some(Fault::at(new.object, &new.pod_pointer(), message, Fix::advice(advice)).into())
    })
}
