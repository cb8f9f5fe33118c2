use super::shared::bundles::{CLUSTER_BINDINGS, CLUSTER_ROLES, FIELD, rival_of_the_manifest};
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::RenderedCaBundle,
    topic: Topic::Trust,
    severity: Warning,
    found_when: "The manifest sets a bundle, and an injector's annotation or the pods' RBAC shows \
        another writer.",
    effect: "Each apply can swap in the wrong CA.",
    reads: &[SERVICES, WORKLOADS, CLUSTER_ROLES, CLUSTER_BINDINGS],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let message = format!(
        "its manifest sets a caBundle, and so does {}, so each apply can swap in a CA that the pods do \
         not use",
        rival_of_the_manifest(case)?
    );
    Some(case.fault(FIELD, message, Fix::advice("take caBundle out of the manifest")))
}
