//! A broken link that only a probe shows.

use crate::evidence::Route;
use crate::rule::{Case, Claim, Fault, Fit, Fix, Layer, Symptom};

/// A fault that says how the webhook's calls fail, and counts only if no other says more.
pub fn describing(case: &Case<'_>, fit: Fit, fix: Fix) -> Option<Fault> {
    Some(case.fault("", how_calls_fail(case)?, fix).claiming(Some(Claim::describing(fit))))
}

pub fn how_calls_fail(case: &Case<'_>) -> Option<String> {
    let breakdown = case.breakdown.as_ref().filter(|it| it.layer != Layer::Endpoints)?;
    use Symptom::{Condition, Counted, Unknown, WentDown};
    if [Condition, Counted, Unknown, WentDown].contains(&breakdown.symptom) {
        return Some(breakdown.cause().to_owned());
    }
    let route = breakdown.failure.route;
    let endpoint = breakdown.failure.endpoint.iter().filter(|_| route != Route::ApiServer);
    let place = String::from_iter(endpoint.map(|endpoint| format!(" at {endpoint}")));
    Some(format!("{} fails{place} ({route} route): {}", breakdown.layer, breakdown.cause()))
}

/// The advice, with a command that shows the server's log.
pub fn with_log(case: &Case<'_>, advice: &str) -> Fix {
    match case.backend.and_then(|backend| backend.servers().first().copied()) {
        Some(server) => {
            Fix::advice(advice).looking(&["logs"], server.object, &["--all-containers"])
        }
        None => Fix::advice(advice),
    }
}
