use crate::rule::*;

pub(super) const RULE: Rule = Rule {
    code: Code::HeadlessService,
    topic: Topic::TheWay,
    severity: Warning,
    found_when: "The Service has `clusterIP: None`.",
    effect: "No call succeeds, unless the API server has `--enable-aggregator-routing`.",
    reads: &[SERVICES],
    check: Check::One(check),
};

fn check(case: &Case<'_>) -> Option<Fault> {
    let service = &case.pod_backend()?.service;
    if !service.is_headless || case.is_reached() {
        return None;
    }
    let message = "it is headless, so no call can succeed unless the API server runs with \
                   --enable-aggregator-routing";
    let fix = Fix::advice("put a Service with a cluster IP in front of the webhook");
    let explains = case.fails_unexplained() || case.fails_at(Layer::Endpoints);
    let claim = explains.then(|| Claim::of(Fit::Certain));
    Some(Fault::at(service.object, "/spec/clusterIP", message, fix).claiming(claim))
}

#[test]
fn calls_that_get_through_clear_it() {
    let headless = || {
        crate::scene::Scene::new()
            .edited("spec: {selector: {app: shop}", "spec: {clusterIP: None, selector: {app: shop}")
    };
    headless().finds(RULE.code);
    headless().admitted().is_clean();
}
