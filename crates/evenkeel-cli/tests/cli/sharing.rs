//! What `evenkeel inject` does so that the sidecar's requests take nothing from the application.

use serde_json::{Value, json};

use crate::injecting::*;
use crate::objects;

/// The install, with these resources for its container and for its pod as a whole.
fn sized(container: Value, pod: Value) -> Vec<Value> {
    let mut install = objects(INSTALL);
    let deployment = install.iter_mut().find(|it| it["kind"] == "Deployment").unwrap();
    let spec = &mut deployment["spec"]["template"]["spec"];
    spec["containers"][0]["resources"] = container;
    spec["resources"] = pod;
    install
}

/// The spec of an autoscaler after `inject`, for a Guaranteed pod of 200m that gets a sidecar of 500m.
fn scaler_after(version: &str, mut spec: Value) -> Value {
    let mut install = sized(json!({"limits": {"cpu": "200m", "memory": "1Gi"}}), Value::Null);
    spec["scaleTargetRef"] = json!({"kind": "Deployment", "name": "hook"});
    install.push(json!({
        "apiVersion": format!("autoscaling/{version}"), "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "hook"}, "spec": spec,
    }));
    find(&inject(&as_documents(&install), &[]), "HorizontalPodAutoscaler")["spec"].take()
}

#[test]
fn an_autoscaler_goes_by_the_applications_container_and_keeps_its_other_metrics() {
    let share = |percent: u8| json!({"type": "Utilization", "averageUtilization": percent});
    let of_pod =
        |name, target| json!({"type": "Resource", "resource": {"name": name, "target": target}});
    let of_container = |name, target| {
        let own = json!({"name": name, "target": target, "container": "manager"});
        json!({"type": "ContainerResource", "containerResource": own})
    };
    let amount = of_pod("cpu", json!({"type": "AverageValue", "averageValue": "100m"}));
    let calls = json!({"type": "Pods", "pods": {"metric": {"name": "calls"}}});
    for (before, after) in [
        (json!([]), json!([of_container("cpu", share(80))])),
        (
            json!([calls, of_pod("memory", share(60))]),
            json!([calls, of_container("memory", share(60))]),
        ),
        (json!([amount]), json!([amount])),
    ] {
        assert_eq!(scaler_after("v2", json!({"metrics": before}))["metrics"], after);
    }
}

#[test]
fn an_autoscaler_that_cannot_name_a_container_keeps_its_target_in_cores() {
    let key = "targetCPUUtilizationPercentage";
    assert_eq!(scaler_after("v1", json!({key: 70}))[key], 20);
    assert_eq!(scaler_after("v1", json!({}))[key], 23);
}

#[test]
fn a_pods_own_resources_grow_by_the_sidecars_requests() {
    let small = json!({"cpu": "50m", "memory": "1Gi"});
    let grown = json!({"cpu": "150m", "memory": "1056Mi"});
    for (container, before, after) in [
        (json!({}), json!({"requests": small}), json!({"requests": grown})),
        (json!({}), json!({"limits": small}), json!({"requests": grown, "limits": grown})),
        (json!({"limits": small}), json!({"limits": small}), json!({"limits": grown})),
    ] {
        let ran = inject(&as_documents(&sized(container, before)), &[]);
        assert_eq!(pod(&ran)["resources"], after);
        assert_eq!(
            sidecar(&ran)["resources"],
            json!({"requests": {"cpu": "100m", "memory": "32Mi"}})
        );
    }
}
