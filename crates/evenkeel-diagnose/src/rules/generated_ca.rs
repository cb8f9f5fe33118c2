use std::slice;

use base64::prelude::*;
use evenkeel_core::pki::{self, Bundle};
use evenkeel_objects::{Object, helm};
use jiff::{SignedDuration, Timestamp};

use super::shared::bundles::*;
use super::shared::inject::into_manifests;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::GeneratedCa,
    topic: Topic::Trust,
    severity: Warning,
    found_when: "In files: the input has both the bundle and a Secret under it. In a cluster: a \
        chart's CA was made within ten minutes of its apply.",
    effect: "If each render makes a new CA, each upgrade loses calls.",
    reads: &[
        SERVICES,
        WORKLOADS,
        CLUSTER_ROLES,
        CLUSTER_BINDINGS,
        Read::near("Secret").only_in_files(),
    ],
    check: Check::One(check),
};

/// How long it takes at most from a render to its apply.
const RENDER_TIME: SignedDuration = SignedDuration::from_mins(10);

fn check(case: &Case<'_>) -> Option<Fault> {
    if !is_generated(case, &case.webhook.bundle()?) || rival_of_the_manifest(case).is_some() {
        return None;
    }
    let message = "its CA comes with its manifests. If each render makes a new one, each upgrade \
                       changes the bundle at once and the pods' certificate later, and calls fail in \
                       between";
    let fix = Fix::advice(format!(
        "keep one CA: have the chart reuse its Secret, which a GitOps tool's render cannot, or hand it \
         to cert-manager, or to evenkeel: {}",
        into_manifests(&case.webhook.object, " --mode own")
    ));
    Some(case.fault(FIELD, message, fix).caused_by(format!("the CA of {}", case.webhook.server())))
}

/// In files, the input holds the bundle and a Secret under it. In a cluster, the CA was made just as the
/// installer wrote it.
fn is_generated(case: &Case<'_>, bundle: &Bundle) -> bool {
    let webhook = case.webhook;
    let is_as_old_as = |time: Timestamp| {
        bundle.iter().any(|root| root.not_before().duration_until(time).abs() < RENDER_TIME)
    };
    if case.is_live() {
        let written = installers(webhook).into_iter().filter_map(|owner| owner.time.parse().ok());
        return helm::has_rendered(&webhook.object) && written.into_iter().any(is_as_old_as);
    }
    let Some(service) = webhook.service() else { return false };
    let is_under_it = |secret: &Object| {
        let pem = BASE64_STANDARD.decode(secret.text("/data/tls.crt")).unwrap_or_default();
        let trusts =
            |leaf| pki::trusted_until(slice::from_ref(leaf), bundle, &service.host()).is_some();
        Bundle::from_pem(&pem).iter().any(trusts)
    };
    case.inventory.all("Secret", &service.namespace).any(is_under_it)
}
