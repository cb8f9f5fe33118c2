//! What `evenkeel inject` does so that the sidecar's requests take nothing from the application.

use serde_json::{Value, json};

use crate::injecting::*;
use crate::objects;

/// The install, with these resources for its container and for its pod as a whole.
fn sized(container: Value, pod: Value) -> Vec<Value> {
    let mut install = objects(INSTALL);
    let deployment = deployment_in(&mut install);
    let spec = &mut deployment["spec"]["template"]["spec"];
    spec["containers"][0]["resources"] = container;
    spec["resources"] = pod;
    install
}

const V1_TARGET: &str = "targetCPUUtilizationPercentage";

/// A Guaranteed pod, whose sidecar requests 500m and 256 MiB.
fn guaranteed() -> Vec<Value> {
    sized(json!({"limits": {"cpu": "200m", "memory": "1Gi"}}), Value::Null)
}

fn with_scaler(mut install: Vec<Value>, version: &str, mut spec: Value) -> Vec<Value> {
    spec["scaleTargetRef"] = json!({"kind": "Deployment", "name": "hook"});
    install.push(json!({
        "apiVersion": format!("autoscaling/{version}"), "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "hook"}, "spec": spec,
    }));
    install
}

/// The spec of the autoscaler after `inject`.
fn scaler_after(install: &[Value]) -> Value {
    find(&inject(&as_documents(install), &[]), "HorizontalPodAutoscaler")["spec"].take()
}

fn metrics_after(install: Vec<Value>, metrics: Value) -> Value {
    scaler_after(&with_scaler(install, "v2", json!({"metrics": metrics})))["metrics"].take()
}

fn of_pod(resource: &str, percent: u8) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": percent});
    json!({"type": "Resource", "resource": {"name": resource, "target": target}})
}

#[test]
fn the_sidecar_of_a_guaranteed_pod_keeps_its_cpu_limit_however_small_the_pod() {
    for theirs in ["50m", "1", "8"] {
        let install = sized(json!({"limits": {"cpu": theirs, "memory": "1Gi"}}), Value::Null);
        let amounts = json!({"cpu": "500m", "memory": "256Mi"});
        assert_eq!(
            sidecar(&inject(&as_documents(&install), &[]))["resources"],
            json!({"requests": amounts, "limits": amounts})
        );
    }
}

#[test]
fn a_pod_stays_guaranteed_however_its_amounts_are_spelled() {
    let requests = json!({"cpu": "700m", "memory": "1024Mi"});
    let resources = json!({"requests": requests, "limits": {"cpu": 0.7, "memory": "1Gi"}});
    let ours = sidecar(&inject(&as_documents(&sized(resources, Value::Null)), &[]));
    assert_eq!(ours["resources"]["requests"], ours["resources"]["limits"]);
}

#[test]
fn an_autoscaler_goes_by_the_only_container_and_keeps_its_other_metrics() {
    let of_container = |resource, percent| {
        let mut source = of_pod(resource, percent)["resource"].take();
        source["container"] = "manager".into();
        json!({"type": "ContainerResource", "containerResource": source})
    };
    let calls = json!({"type": "Pods", "pods": {"metric": {"name": "calls"}}});
    assert_eq!(metrics_after(guaranteed(), json!([])), json!([of_container("cpu", 80)]));
    assert_eq!(
        metrics_after(guaranteed(), json!([calls, of_pod("memory", 60)])),
        json!([calls, of_container("memory", 60)])
    );
}

#[test]
fn where_no_one_container_stands_for_the_pod_a_target_stays_the_same_load() {
    let whole = sized(json!({}), json!({"requests": {"cpu": "200m"}}));
    assert_eq!(metrics_after(whole, json!([of_pod("cpu", 60)])), json!([of_pod("cpu", 40)]));

    let requests = |memory| json!({"requests": {"memory": memory}});
    let mut two = sized(requests("112Mi"), Value::Null);
    let deployment = deployment_in(&mut two);
    let containers = deployment.pointer_mut("/spec/template/spec/containers").unwrap();
    let proxy = json!({"name": "proxy", "image": "proxy", "resources": requests("16Mi")});
    containers.as_array_mut().unwrap().push(proxy);
    let of_amount = |amount| {
        let target = json!({"type": "AverageValue", "averageValue": amount});
        json!([{"type": "Resource", "resource": {"name": "memory", "target": target}}])
    };
    assert_eq!(metrics_after(two.clone(), of_amount("40Mi")), of_amount("56Mi"));
    // 96 of 128 MiB before, and with the sidecar's own 112 of 160.
    assert_eq!(metrics_after(two, json!([of_pod("memory", 75)])), json!([of_pod("memory", 70)]));

    let old = |spec| with_scaler(guaranteed(), "v1", spec);
    assert_eq!(scaler_after(&old(json!({V1_TARGET: 70})))[V1_TARGET], 20);
    assert_eq!(scaler_after(&old(json!({})))[V1_TARGET], 23);
    let with_other = |metric: Value| {
        let mut install = old(json!({}));
        install.last_mut().unwrap()["metadata"]["annotations"] =
            json!({"autoscaling.alpha.kubernetes.io/metrics": json!([metric]).to_string()});
        install
    };
    assert_eq!(scaler_after(&with_other(json!({"type": "Pods"})))[V1_TARGET], Value::Null);
    let on_memory = as_documents(&with_other(json!({"type": "Resource"})));
    assert_refused(&on_memory, &[], "write it as autoscaling/v2");
}

#[test]
fn a_target_of_the_wrong_type_is_not_taken_for_the_default() {
    for (version, field, value) in
        [("v1", V1_TARGET, json!("50%")), ("v2", "metrics", of_pod("memory", 60))]
    {
        let install = with_scaler(guaranteed(), version, json!({field: value}));
        let says = format!("spec.{field} in horizontalpodautoscaler/hook");
        assert_refused(&as_documents(&install), &[], &says);
    }
}

#[test]
fn a_pods_own_limit_covers_the_sidecars_and_an_init_containers_request_stays_the_pods() {
    let mut install = sized(json!({}), json!({"limits": {"cpu": "1"}}));
    let deployment = deployment_in(&mut install);
    deployment["spec"]["template"]["spec"]["initContainers"] =
        json!([{"name": "prepare", "resources": {"requests": {"cpu": "10m"}}}]);
    let ran = inject(&as_documents(&install), &["--limits=cpu=2"]);
    assert_eq!(pod(&ran)["resources"], json!({"limits": {"cpu": "2000m"}}));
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

fn sizer_of(target: &str, policies: Value) -> Value {
    json!({
        "apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler",
        "metadata": {"name": "hook"},
        "spec": {
            "targetRef": {"kind": "Deployment", "name": target},
            "resourcePolicy": {"containerPolicies": policies},
        },
    })
}

#[test]
fn a_vertical_autoscaler_leaves_the_sidecar_alone_unless_it_has_a_policy_for_that() {
    let policies_after = |target: &str, policies: Value| {
        let mut install = objects(INSTALL);
        install.push(sizer_of(target, policies));
        let ran = inject(&as_documents(&install), FOLLOW);
        assert_eq!(inject(&ran.stdout, FOLLOW).stdout, ran.stdout);
        find(&ran, "VerticalPodAutoscaler")["spec"]["resourcePolicy"]["containerPolicies"].take()
    };
    let off = json!({"containerName": "evenkeel", "mode": "Off"});
    let for_all = json!({"containerName": "*", "minAllowed": {"cpu": "10m"}});
    let chosen = json!([{"containerName": "evenkeel", "mode": "Auto"}]);
    assert_eq!(policies_after("hook", Value::Null), json!([off]));
    assert_eq!(policies_after("hook", json!([for_all])), json!([for_all, off]));
    assert_eq!(policies_after("hook", chosen.clone()), chosen);
    assert_eq!(policies_after("other", Value::Null), Value::Null);
}

#[test]
fn a_vertical_autoscaler_that_is_added_to_injected_manifests_leaves_the_sidecar_alone_too() {
    let mut injected = objects(&inject(INSTALL, FOLLOW).stdout);
    injected.push(sizer_of("hook", Value::Null));
    let sizer = find(&inject(&as_documents(&injected), FOLLOW), "VerticalPodAutoscaler");
    let off = json!({"containerName": "evenkeel", "mode": "Off"});
    assert_eq!(sizer["spec"]["resourcePolicy"]["containerPolicies"], json!([off]));
}

#[test]
fn a_vertical_autoscaler_that_two_namespaces_may_mean_gets_one_policy() {
    let mut install = objects(INSTALL);
    for mut object in objects(&INSTALL.replace("shop", "mall")) {
        if object["webhooks"].is_array() {
            object["metadata"]["name"] = "mall".into();
        }
        install.push(object);
    }
    install.push(sizer_of("hook", Value::Null));
    let sizer = find(&inject(&as_documents(&install), OWN), "VerticalPodAutoscaler");
    assert_eq!(sizer["spec"]["resourcePolicy"]["containerPolicies"].as_array().unwrap().len(), 1);
}
