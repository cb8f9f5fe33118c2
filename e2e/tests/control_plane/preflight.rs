//! `evenkeel preflight`, where it needs no pods. `node/preflight/` has the bad upgrades that do.

use evenkeel_e2e::cases::{self, Authority, Diagnosis};
use evenkeel_e2e::charts::Helm;
use evenkeel_e2e::stage;
use evenkeel_objects::{helm, manifest};
use evenkeel_testkit::lab::{Cluster, ControlPlane, Tool, until};
use serde_json::json;

use crate::dropping::trays;
use crate::probe::configuration;
use crate::reports::with_a_tray;
use crate::{PROGRAM, revisions, serving};

pub async fn preflight(cluster: &Cluster, manifests: &str, flags: &[&str]) -> Diagnosis {
    let file = cluster.write_file("release.yaml", manifests).unwrap();
    let args = [&["preflight", file.to_str().unwrap()], flags].concat();
    Diagnosis::by(cluster.command(PROGRAM), &args).await.unwrap()
}

#[tokio::test]
async fn the_example_passes_against_itself_and_nothing_is_written() {
    let stage = serving().await;
    let (before, manifests) = (revisions(&stage).await, stage::manifests(&[]).unwrap().to_string());
    let diagnosis = preflight(&stage, &manifests, &[]).await;
    assert!(diagnosis.code == 0 && diagnosis.findings().is_empty(), "{diagnosis}");
    assert_eq!(diagnosis.report["undecided"], json!([]));

    let ca = Authority::until(2100).unwrap().bundle();
    let mut objects = crate::objects(&manifests);
    let configuration =
        objects.iter_mut().find(|it| it["kind"] == "ValidatingWebhookConfiguration").unwrap();
    configuration["webhooks"][0]["clientConfig"]["caBundle"] = ca.into();
    let diagnosis = preflight(&stage, &configuration.to_string(), &[]).await;
    diagnosis.find("error ca-swapped", &["the certificate that the pods serve now"]).unwrap();
    assert_eq!(revisions(&stage).await, before);

    stage.paste("kubectl create sa nobody").await.unwrap();
    let kubeconfig = stage.kubeconfig_of("default", "nobody").await.unwrap();
    let file = stage.write_file("release.yaml", manifests).unwrap();
    let flags = ["preflight", file.to_str().unwrap(), "--kubeconfig", kubeconfig.to_str().unwrap()];
    assert_eq!(crate::evenkeel(&stage, &flags).await.0, 2);
}

#[tokio::test]
async fn a_crd_that_leaves_a_helm_release_takes_its_objects_unless_the_advice_is_followed() {
    let plane = ControlPlane::start().await.unwrap();
    stage::create_namespace(&plane).await.unwrap();
    let crd = std::fs::read_to_string(cases::path("migrate-leaves-old-managers")).unwrap();
    let rest = "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: a}}";
    let helm = Helm::on(&plane, Tool::Helm).unwrap();
    helm.write("with", "templates/crd.yaml", &crd).unwrap();
    for chart in ["with", "without"] {
        helm.write(chart, "templates/rest.yaml", &format!("---\n{rest}")).unwrap();
    }
    let (path, tray) = (
        trays("v1"),
        json!({"apiVersion": "example.com/v1", "kind": "Tray", "metadata": {"name": "a"}}),
    );
    helm.run("install trays with").await.unwrap();
    until("it is stored", || plane.send("POST", &path, &tray)).await.unwrap();

    let release = helm.run("template trays without").await.unwrap().stdout;
    let diagnosis = preflight(&plane, &release, &[]).await;
    let fix = &diagnosis.find("error crd-deleted", &["of which there are 1"]).unwrap()["fix"];
    plane.paste(fix["command"].as_str().unwrap()).await.unwrap();
    assert_eq!([diagnosis.code, preflight(&plane, &release, &[]).await.code], [1, 0]);
    helm.run("upgrade trays without").await.unwrap();
    plane.get(&format!("{path}/a")).await.unwrap();

    plane.paste(fix["undo"].as_str().unwrap()).await.unwrap();
    helm.run("upgrade trays with").await.unwrap();
    helm.run("upgrade trays without").await.unwrap();
    let is_gone = || async {
        anyhow::Context::context(plane.get(&format!("{path}/a")).await.err(), "it is there")
    };
    until("the object has gone", is_gone).await.unwrap();
}

/// `EVENKEEL_CHARTS` can name more rendered charts, as `PATH` names folders. Each is installed in the
/// namespace of its first Service, and gets bundles as from its injector.
#[tokio::test]
async fn a_chart_that_is_installed_passes_against_itself() {
    let mut charts = vec![include_str!("../node/certgen-chart.yaml").to_owned()];
    for file in std::env::var_os("EVENKEEL_CHARTS").iter().flat_map(std::env::split_paths) {
        charts.push(std::fs::read_to_string(file).unwrap());
    }
    let bundle = Authority::until(2100).unwrap().bundle();
    for chart in charts {
        let plane = ControlPlane::start().await.unwrap();
        let mut objects = manifest::read("chart", chart.as_bytes()).unwrap();
        objects.retain(|it| {
            helm::hook_events(it).next().is_none()
                && (it.row().is_some() || it.kind().ends_with("WebhookConfiguration"))
        });
        // As in Helm's order, so that no webhook stands in the way of its own install.
        objects.sort_by_key(|it| it.kind().ends_with("WebhookConfiguration"));
        let mut namespaces = Vec::from_iter(objects.iter().map(|it| it.namespace().to_owned()));
        let services = objects.iter().filter(|it| it.kind() == "Service");
        let home = services
            .map(|it| it.namespace())
            .find(|it| !["", "kube-system"].contains(it))
            .unwrap_or("default")
            .to_owned();
        namespaces.sort();
        namespaces.dedup();
        for name in namespaces {
            _ = plane
                .send("POST", "/api/v1/namespaces", &json!({"metadata": {"name": name}}))
                .await;
        }
        objects.retain(|it| it.row().is_none_or(|kind| kind.is_built_in()));
        for object in objects.iter_mut().filter(|it| {
            it.row().is_some_and(|kind| kind.is_namespaced) && it.namespace().is_empty()
        }) {
            object.value["metadata"]["namespace"] = home.clone().into();
        }
        let all = String::from_iter(objects.iter().map(|it| it.value.to_string()));
        plane
            .kubectl_with(&["apply", "--server-side", "--field-manager=helm", "-f", "-"], &all)
            .await
            .unwrap();
        for object in objects.iter().filter(|it| it.kind().ends_with("WebhookConfiguration")) {
            let bare = object.items("/webhooks").iter().enumerate().filter(|(_, it)| {
                it["clientConfig"]["caBundle"].as_str().is_none_or(str::is_empty)
            });
            let patch = bare.map(|(at, _)| json!({"op": "add", "path": format!("/webhooks/{at}/clientConfig/caBundle"), "value": bundle}));
            let path = format!(
                "/apis/admissionregistration.k8s.io/v1/{}s/{}",
                object.kind().to_lowercase(),
                object.name()
            );
            plane.send("PATCH", &path, &patch.collect()).await.unwrap();
        }
        let diagnosis = preflight(&plane, &chart, &["--namespace", &home]).await;
        println!(
            "{home}: {} webhooks, {diagnosis}",
            diagnosis.report["webhooks"].as_array().unwrap().len()
        );
        assert_eq!(diagnosis.code, 0);
    }
}

#[tokio::test]
async fn a_webhook_that_is_down_is_not_to_fail_closed() {
    let plane = ControlPlane::start().await.unwrap();
    let closed = configuration(
        "a",
        json!({"service": {"namespace": "default", "name": "gone"}}),
        "limitranges",
    );
    let mut open = closed.clone();
    open["webhooks"][0]["failurePolicy"] = "Ignore".into();
    plane.apply(&open).await.unwrap();
    assert_eq!(preflight(&plane, &open.to_string(), &[]).await.code, 0);
    assert_eq!(preflight(&plane, &closed.to_string(), &[]).await.errors(), ["closed-while-down"]);
}

#[tokio::test]
async fn a_version_may_go_only_once_all_the_objects_have_been_read() {
    let (plane, mut crd) = with_a_tray().await;
    crd["spec"]["versions"].as_array_mut().unwrap().retain(|version| version["name"] == "v1");
    let release = crd.to_string();
    assert_eq!(preflight(&plane, &release, &[]).await.code, 0);

    plane.paste("kubectl create sa ci").await.unwrap();
    let kinds =
        "customresourcedefinitions,mutatingwebhookconfigurations,validatingwebhookconfigurations";
    let grant = format!(
        "kubectl create clusterrole ci --verb=list --resource={kinds} && \
         kubectl create clusterrolebinding ci --clusterrole=ci --serviceaccount=default:ci"
    );
    plane.paste(&grant).await.unwrap();
    let kubeconfig = plane.kubeconfig_of("default", "ci").await.unwrap();
    let blind = preflight(&plane, &release, &["--kubeconfig", kubeconfig.to_str().unwrap()]).await;
    assert_eq!(blind.code, 1, "{blind}");
    blind.find("error version-dropped", &["not all of its objects could be read"]).unwrap();
}
