use super::shared::bundles::{CLUSTER_BINDINGS, CLUSTER_ROLES, claim, injector};
use super::shared::inject::into_manifests;
use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::NoCaBundle,
    topic: Topic::Trust,
    severity: Warning,
    found_when: "A Service's webhook has no `caBundle`. In files: and no annotation or RBAC shows a \
        writer.",
    effect: "No call succeeds.",
    reads: &[SERVICES, WORKLOADS, CLUSTER_ROLES, CLUSTER_BINDINGS],
    check: Check::One(check),
};

/// No public CA vouches for a Service's name, so with no bundle something must write one.
fn check(case: &Case<'_>) -> Option<Fault> {
    let is_trusted =
        case.breakdown.is_none() && case.verdict().is_some_and(|it| it.api_server_passes);
    let backend = case.backend.filter(|_| case.webhook.bundle().is_none() && !is_trusted)?;
    let has_no_writer = || {
        !backend.workloads.is_empty() && !case.inventory.rbac.has_writer_of(&case.webhook.object)
    };
    let inject = into_manifests(&case.webhook.object, "");
    let write_one = format!("have cert-manager inject the CA, or evenkeel: {inject}");
    let (problem, advice) = match injector(case) {
        Some(injector) if case.is_live() => (
            format!("{injector} has not written one"),
            "find out why from that writer's log, and see that its certificate has been issued",
        ),
        None if case.is_live() => ("nothing is asked to write one".into(), write_one.as_str()),
        None if has_no_writer() => ("nothing in the input writes one".into(), write_one.as_str()),
        _ => return None,
    };
    let message = format!("it has no caBundle, and {problem}, so its certificate is not trusted");
    let explains = case.fails_unexplained() || case.shows(Symptom::Distrusted);
    let fault = case
        .fault("/clientConfig", message, Fix::advice(advice))
        .claiming(explains.then(|| claim(case)));
    Some(fault.caused_by(format!("the bundles of {}", case.webhook.server())))
}

#[test]
fn it_explains_distrust_better_than_the_probe_and_no_waiver_hides_that() {
    let waived = "name: shop, annotations: {evenkeel.dev/waive: no-ca-bundle}}, webhooks";
    let bare = || {
        crate::scene::Scene::new()
            .edited(", caBundle: BUNDLE", "")
            .edited("name: shop}, webhooks", waived)
    };
    bare().is_clean();
    let finding = bare().refused(crate::scene::UNKNOWN_AUTHORITY).finds_only(RULE.code);
    assert_eq!(finding.blocks.unwrap(), "these are refused: CREATE of configmaps");
}
