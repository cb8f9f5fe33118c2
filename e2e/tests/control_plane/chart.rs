//! What Helm makes of the generated chart, with no cluster.

use evenkeel::{ChartValue, Install};
use evenkeel_e2e::charts::{Helm, finish};
use evenkeel_e2e::stage;
use evenkeel_e2e::stage::IMAGE;
use evenkeel_testkit::lab::Tool;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{PROGRAM, objects};

async fn rendered(helm: &Helm, flags: &str) -> Vec<Value> {
    objects(&helm.run(format!("template any chart {flags}").trim()).await.unwrap().stdout)
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap()
}

/// Whether `whole` has all that `part` has.
fn holds(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(members)) => members.iter().all(|(key, it)| holds(&whole[key], it)),
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() >= part.len()
                && whole.iter().zip(part).all(|(whole, part)| holds(whole, part))
        }
        _ => whole == part,
    }
}

#[tokio::test]
async fn the_examples_chart_passes_lint_never_varies_and_holds_the_manifests() {
    for tool in [Tool::Helm, Tool::Helm3] {
        let helm = Helm::offline(tool).unwrap();
        for folder in ["chart", "again", "again"] {
            let mut example = Command::new(PROGRAM);
            example.args(["widget-operator", "chart", "--image", IMAGE]).arg(helm.path(folder));
            finish(&mut example).await.unwrap();
        }
        finish(Command::new("diff").arg("-r").args(["chart", "again"].map(|it| helm.path(it))))
            .await
            .unwrap();
        helm.run("lint --strict chart").await.unwrap();
        // YAML would read these names as a number and as false.
        for namespace in ["123", "no"] {
            let chart = rendered(&helm, &format!("-n {namespace}")).await;
            let install = widget_operator::install(namespace, IMAGE);
            let plain = objects(
                &widget_operator::webhooks::webhooks().manifests(install).unwrap().to_string(),
            );
            assert_eq!(chart.len(), plain.len(), "a hook is printed");
            for object in &plain {
                let made = of_kind(&chart, object["kind"].as_str().unwrap());
                assert!(holds(made, object), "{made:#}\n{object:#}");
            }
        }
    }
}

#[tokio::test]
async fn each_value_has_its_effect_and_a_misspelt_one_is_refused() {
    let helm = Helm::offline(Tool::Helm).unwrap();
    helm.generate("chart", &[]).unwrap();
    let pod = json!({
        "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}},
        "imagePullSecrets": [{"name": "registry"}],
        "nodeSelector": {"pool": "1"},
        "priorityClassName": "high",
        "tolerations": [{"operator": "Exists"}],
        "topologySpreadConstraints": [{"topologyKey": "zone"}],
    });
    let mut values = json!({
        "image": {"repository": "example.com:5000/other", "tag": "1.10", "pullPolicy": "Never"},
        "replicaCount": 3,
        "resources": {"limits": {"memory": "1Gi"}},
        "commonLabels": {"team": "no", "app.kubernetes.io/name": "hijacked"},
        "commonAnnotations": {"note": "a: b\n{{ c }}", "helm.sh/resource-policy": "none"},
        "podLabels": {"tier": "1"},
        "podAnnotations": {"scrape": "true"},
    });
    values.as_object_mut().unwrap().extend(pod.as_object().unwrap().clone());
    helm.write("chart", "mine.json", &values.to_string()).unwrap();
    let all = rendered(&helm, "-f chart/mine.json").await;
    let labels = json!({"team": "no", "app.kubernetes.io/name": "widget-operator"});
    let common = json!({"labels": labels, "annotations": {"note": "a: b\n{{ c }}"}});
    assert!(all.iter().all(|object| holds(&object["metadata"], &common)), "{all:#?}");
    let crd = of_kind(&all, "CustomResourceDefinition");
    assert_eq!(crd["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    let spec = &of_kind(&all, "Deployment")["spec"];
    let container = json!({
        "image": "example.com:5000/other:1.10",
        "imagePullPolicy": "Never",
        "resources": {"limits": {"memory": "1Gi"}, "requests": {"memory": "32Mi"}},
    });
    for expected in [
        json!({"replicas": 3, "template": {"spec": pod, "metadata": {"labels": labels}}}),
        json!({"template": {"metadata": {"labels": {"tier": "1"}, "annotations": {"scrape": "true"}}}}),
        json!({"template": {"spec": {"containers": [container]}}}),
    ] {
        assert!(holds(spec, &expected), "{spec:#}\n{expected:#}");
    }
    rendered(&helm, "--set podLabels=null,commonAnnotations=null,tolerations=null").await;
    for (wrong, named) in [
        ("replicas=3", "replicas"),
        ("replicaCount=0", "replicaCount"),
        ("image=a", "image"),
        (r"commonAnnotations.argocd\.argoproj\.io/sync-wave=a", "commonAnnotations"),
    ] {
        let refusal = helm.run(&format!("template any chart --set {wrong}")).await.unwrap_err();
        assert!(refusal.to_string().contains(named), "{refusal}");
    }
}

#[tokio::test]
async fn the_authors_text_is_no_template_and_the_namespace_follows_the_release() {
    let texts = [
        "{{ fail \"run\" }}",
        "{{{`}}}",
        "a\n  {{- end }}\n\n",
        "{{/* b",
        &"{{ long }} ".repeat(30),
    ];
    let data = |namespace: &str| json!({"texts": texts, "host": format!("a.{namespace}.svc")});
    let install = |namespace: &str| {
        let own = json!({"apiVersion": "a/v1", "kind": "Own", "metadata": {"name": "a"}, "data": data(namespace)});
        Install::in_cluster(namespace, IMAGE).args(texts).object(own)
    };
    let helm = Helm::offline(Tool::Helm).unwrap();
    let chart = stage::variant(&[]).unwrap().webhooks().chart("1.0.0", install).unwrap();
    chart.write_to(helm.path("chart")).unwrap();
    let all = rendered(&helm, "-n shop").await;
    assert_eq!(of_kind(&all, "Own")["data"], data("shop"));
    assert_eq!(
        of_kind(&all, "Deployment")["spec"]["template"]["spec"]["containers"][0]["args"],
        json!(texts)
    );
}

#[tokio::test]
async fn the_authors_own_values_reach_the_pod_as_text_and_are_checked() {
    let install = |namespace: &str| {
        policy_engine::install(namespace, IMAGE)
            .value(ChartValue::new("limit", 5).env("LIMIT").schema(json!({"minimum": 1})))
            .value(ChartValue::new("contact", "").env("CONTACT"))
    };
    for tool in [Tool::Helm, Tool::Helm3] {
        let helm = Helm::offline(tool).unwrap();
        policy_engine::webhooks()
            .chart("1.0.0", install)
            .unwrap()
            .write_to(helm.path("chart"))
            .unwrap();
        let more = json!({"name": "MORE", "value": "1"});
        let values =
            json!({"limit": 10_000_000, "contact": "a: $(B)\n{{ c }}", "extraEnv": [more]});
        helm.write("chart", "mine.json", &values.to_string()).unwrap();
        let all = rendered(&helm, "-f chart/mine.json").await;
        let variables =
            &of_kind(&all, "Deployment")["spec"]["template"]["spec"]["containers"][0]["env"];
        for (name, value) in [
            ("RUST_LOG", "info"),
            ("LIMIT", "10000000"),
            ("CONTACT", "a: $$(B)\n{{ c }}"),
            ("MORE", "1"),
        ] {
            let variable = json!({"name": name, "value": value});
            assert!(variables.as_array().unwrap().contains(&variable), "{variables:#}");
        }
        for wrong in [
            "logLevel=loud",
            "limit=0",
            "limit=many",
            "limit=null",
            "extraEnv[0].name=RUST_LOG",
            "extraEnv[0].name=EVENKEEL_CHART_ROLE",
            "extraEnv[0].name=A,extraEnv[0].value=4",
            "extraEnv[0].value=a",
        ] {
            let refusal = helm.run(&format!("template any chart --set {wrong}")).await.unwrap_err();
            assert!(refusal.to_string().contains("schema"), "{refusal}");
        }
    }
}
