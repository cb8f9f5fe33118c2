//! Refuses a sidecar for which a LimitRange in the input would have every new pod refused.

use evenkeel_objects::{Workload, items};
use evenkeel_versions::quantity;
use serde_json::Value;

use crate::draft::{Draft, Refusal, refusal};
use crate::resources::{as_quantity, running};
use crate::site::Site;

/// Of one resource, for a container or for a pod. Zero stands for none.
#[derive(Clone, Copy, Default)]
struct Amounts {
    request: f64,
    limit: f64,
}

pub(crate) fn check(
    site: &Site<'_>,
    workload: &Workload<'_>,
    draft: &Draft<'_>,
) -> Result<(), Refusal> {
    let (before, after) = (workload.pod(), draft.current(workload.object, &workload.pod_pointer()));
    for range in site.inventory.all("LimitRange", site.namespace()) {
        let rules = items(range.at("/spec/limits"));
        for resource in ["cpu", "memory"] {
            // A pod that is refused as it ships is no fault of the sidecar's.
            let new = breach(after, rules, resource);
            if let Some(cause) = new.filter(|_| breach(before, rules, resource).is_none()) {
                let cause = format!(
                    "no pod of {} could be created with the sidecar, since {cause}: give \
                     --requests and --limits that fit",
                    workload.object.reference()
                );
                return Err(refusal(range, "/spec/limits", cause));
            }
        }
    }
    Ok(())
}

/// Why a LimitRange with these `rules` has a `pod` refused, if it does.
fn breach(pod: &Value, rules: &[Value], resource: &str) -> Option<String> {
    let rules_for = |kind| rules.iter().filter(move |rule| rule["type"] == kind);
    let default = |fields: &[&str]| {
        let of_rule = |rule: &Value| fields.iter().find_map(|it| quantity(&rule[it][resource]));
        rules_for("Container").find_map(of_rule).unwrap_or(0.0)
    };
    let mut total = Amounts::default();
    for container in running(pod) {
        let stated = |list: &str| quantity(&container["resources"][list][resource]);
        let request = stated("requests").or(stated("limits"));
        let amounts = Amounts {
            request: request.unwrap_or(default(&["defaultRequest", "default", "max", "min"])),
            limit: stated("limits").unwrap_or(default(&["default", "max"])),
        };
        if let Some(fault) = rules_for("Container").find_map(|it| amounts.fault(it, resource)) {
            return Some(format!("its {fault}"));
        }
        total.request += amounts.request;
        total.limit += amounts.limit;
    }
    let fault = rules_for("Pod").find_map(|rule| total.fault(rule, resource))?;
    Some(format!("the pod's {fault}"))
}

impl Amounts {
    fn fault(self, rule: &Value, resource: &str) -> Option<String> {
        let Self { request, limit } = self;
        let bound = |field: &str| quantity(&rule[field][resource]);
        // Kubernetes compares thousandths.
        let exceeds = |one: f64, other: f64| (one * 1000.0).round() > (other * 1000.0).round();
        let (amount, fault) = if bound("min").is_some_and(|min| exceeds(min, request)) {
            (request, "is below the minimum")
        } else if bound("max").is_some_and(|max| exceeds(limit.max(request), max)) {
            (limit.max(request), "is above the maximum")
        } else if rule["type"] == "Container" && limit > 0.0 && exceeds(request, limit) {
            (request, "is above the default limit")
        } else if bound("maxLimitRequestRatio").is_some_and(|it| exceeds(limit, it * request)) {
            (request, "is too small a part of its limit")
        } else {
            return None;
        };
        Some(format!("{resource} of {} {fault}", as_quantity(resource, amount)))
    }
}
