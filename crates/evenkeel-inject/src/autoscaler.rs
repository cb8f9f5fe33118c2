//! Keeps an autoscaler going by the application's own load.
//!
//! A utilisation is what a pod uses of all that it requests. A sidecar that requests much and uses
//! little would lower that, in a small pod so far that it never reaches its target.

use evenkeel_objects::{Object, Workload, is_sidecar, items, text};
use evenkeel_versions::quantity;
use serde_json::{Map, Value, json};

use crate::draft::{Draft, Refusal, map, push, refusal};
use crate::links::Link;
use crate::resources::{as_quantity, requested, requested_as_a_whole, running};
use crate::site::Site;

/// Kubernetes' target for an autoscaler that names no metric.
const DEFAULT_CPU_PERCENT: u64 = 80;

/// The one metric of `autoscaling/v1`, and the annotation in which that version keeps any others.
const V1_TARGET: &str = "targetCPUUtilizationPercentage";
const V1_OTHERS: &str = "autoscaling.alpha.kubernetes.io/metrics";

/// About what a sidecar uses at rest.
const SIDECAR_BYTES: f64 = (16 << 20) as f64;

const CHANGE: &str = "its targets now leave the sidecar out";

/// A pod's spec before and after it got its sidecars.
struct Growth<'a> {
    before: &'a Value,
    after: Value,
}

/// Adapts the `scaler` of a `workload` that has got its sidecars.
pub(crate) fn leave_out_sidecars(
    scaler: &Object,
    workload: &Workload<'_>,
    draft: &mut Draft<'_>,
) -> Result<(), Refusal> {
    let after = draft.current(workload.object, &workload.pod_pointer()).clone();
    let growth = Growth { before: workload.pod(), after };
    if scaler.text("/apiVersion") == "autoscaling/v1" {
        let stated: Option<u64> = scaler.parse(&format!("/spec/{V1_TARGET}"))?;
        let others = scaler.annotation(V1_OTHERS);
        if others.is_some_and(|metrics| metrics.contains(r#""Resource""#)) {
            let cause = "its targets would count the sidecar: write it as autoscaling/v2";
            return Err(refusal(scaler, "/metadata/annotations", format!("{V1_OTHERS}: {cause}")));
        }
        let default = others.is_none().then_some(DEFAULT_CPU_PERCENT);
        if let Some(percent) = stated.or(default).and_then(|it| growth.same_load("cpu", it)) {
            map(draft.change(scaler, CHANGE), "spec")[V1_TARGET] = percent.into();
        }
        return Ok(());
    }
    let mut before: Vec<Value> = scaler.parse("/spec/metrics")?;
    if before.is_empty() {
        let target = json!({"type": "Utilization", "averageUtilization": DEFAULT_CPU_PERCENT});
        before.push(json!({"type": "Resource", "resource": {"name": "cpu", "target": target}}));
    }
    let adapt = |metric: &Value| adapted(metric, workload, &growth).unwrap_or(metric.clone());
    let metrics = Vec::from_iter(before.iter().map(adapt));
    if metrics != before {
        map(draft.change(scaler, CHANGE), "spec")["metrics"] = metrics.into();
    }
    Ok(())
}

/// Keeps each VerticalPodAutoscaler from sizing the sidecars from their idle use, which a burst would overrun.
pub(crate) fn exempt_sidecars(
    site: &Site<'_>,
    workload: &Workload<'_>,
    draft: &mut Draft<'_>,
) -> Result<(), Refusal> {
    let sizes_it = Link::Sizes(workload.kind.name, workload.runner.name());
    for sizer in site.links.objects(site.namespace(), sizes_it) {
        exempt_from(sizer, workload, draft)?;
    }
    Ok(())
}

fn exempt_from(
    sizer: &Object,
    workload: &Workload<'_>,
    draft: &mut Draft<'_>,
) -> Result<(), Refusal> {
    const POLICIES: &str = "/spec/resourcePolicy/containerPolicies";
    let _well_formed: Vec<Map<String, Value>> = sizer.parse(POLICIES)?;
    let so_far = items(draft.current(sizer, POLICIES)).to_vec();
    let has_policy = |name: &Value| so_far.iter().any(|it| it["containerName"] == *name);
    let pod = draft.current(workload.object, &workload.pod_pointer()).clone();
    for sidecar in running(&pod).filter(|it| is_sidecar(it) && !has_policy(&it["name"])) {
        let spec = map(draft.change(sizer, "the sidecar gets the mode Off"), "spec");
        let policy = json!({"containerName": sidecar["name"], "mode": "Off"});
        push(map(spec, "resourcePolicy"), "containerPolicies", policy);
    }
    Ok(())
}

/// What takes the place of a `metric`, if the sidecar bears on it.
fn adapted(metric: &Value, workload: &Workload<'_>, growth: &Growth<'_>) -> Option<Value> {
    let mut source = metric["resource"].as_object()?.clone();
    let resource = text(source.get("name")?);
    // Naming the container is exact, also for old pods in a rollout, where it was all that counted.
    if let [only] = Vec::from_iter(workload.spec.running())[..]
        && requested_as_a_whole(growth.before, resource).is_none()
    {
        source.insert("container".into(), only.name.into());
        return Some(json!({"type": "ContainerResource", "containerResource": source}));
    }
    let mut metric = metric.clone();
    let target = metric.pointer_mut("/resource/target")?;
    if let Some(amount) = quantity(&target["averageValue"]) {
        let ours = Some(growth.used_by_sidecars(resource)).filter(|amount| *amount > 0.0)?;
        target["averageValue"] = as_quantity(resource, amount + ours).into();
    } else {
        let percent = target["averageUtilization"].as_u64()?;
        target["averageUtilization"] = growth.same_load(resource, percent)?.into();
    }
    Some(metric)
}

impl Growth<'_> {
    /// The utilisation after, at the load that made `percent` before. With no request there is none.
    fn same_load(&self, resource: &str, percent: u64) -> Option<u64> {
        let before = Some(requested(self.before, resource)).filter(|amount| *amount > 0.0)?;
        let used = before * percent as f64 / 100.0 + self.used_by_sidecars(resource);
        Some((used * 100.0 / requested(&self.after, resource)).round().max(1.0) as u64)
    }

    /// At rest, when they use next to no CPU.
    fn used_by_sidecars(&self, resource: &str) -> f64 {
        let count = |pod: &Value| running(pod).count() as f64;
        let sidecars = count(&self.after) - count(self.before);
        if resource == "memory" { sidecars * SIDECAR_BYTES } else { 0.0 }
    }
}
