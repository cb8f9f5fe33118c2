//! Nothing is stored unchecked while Helm, Flux or Argo CD installs. Each has a control that does
//! store some.

use std::fs::File;
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use evenkeel::{Install, Stage, Webhooks};
use evenkeel_core::registration::{Entry, FailurePolicy, Rule};
use evenkeel_e2e::charts::{Helm, finish};
use evenkeel_e2e::stage::{IMAGE, NAME, NAMESPACE, create_namespace};
use evenkeel_e2e::traffic::{widget, widgets};
use evenkeel_e2e::{peer, repeats, stage, traffic};
use evenkeel_testkit::lab::{Cluster, ControlPlane, StandIn, Template, Tool, until};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use crate::{PROGRAM, chart_replica, objects, recipe};

const DENIAL: &str = "must be at most 10";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/widgets/deployments/widget-operator";

/// The kinds in these installs that Argo CD puts first, in its order. The rest go by name.
const ARGO_KINDS: &str = "PodDisruptionBudget ServiceAccount CustomResourceDefinition ClusterRole \
                          ClusterRoleBinding Role RoleBinding Service Deployment";

fn bad_widget(name: &str) -> Value {
    let mut bad = widget("v1", name, json!({"replicas": 11}));
    bad["metadata"]["namespace"] = "default".into();
    bad
}

async fn plane() -> ControlPlane {
    let plane = ControlPlane::start().await.unwrap();
    create_namespace(&plane).await.unwrap();
    plane
}

fn plain_replica() -> Template {
    stage::template(Path::new(PROGRAM), &["widget-operator", "run"])
}

/// Writes bad Widgets until the webhook itself denies one. An apply is not held after the CRD is
/// established, as a create is.
async fn write_until_denied(cluster: &Cluster, method: &str) -> Result<()> {
    for count in 0..30_000 {
        let name = format!("{}-{count}", method.to_lowercase());
        let (path, media) = match method {
            "POST" => (widgets("v1"), "application/json"),
            _ => (
                format!("{}/{name}?fieldManager=test", widgets("v1")),
                "application/apply-patch+yaml",
            ),
        };
        let request =
            http::Request::builder().method(method).uri(path).header("content-type", media);
        let request = request.body(bad_widget(&name).to_string().into_bytes())?;
        if cluster
            .client()
            .request_text(request)
            .await
            .is_err_and(|it| it.to_string().contains(DENIAL))
        {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    anyhow::bail!("the webhook never denied one")
}

/// How many bad Widgets are stored by the time that the operator serves. Its pod starts as soon as
/// its Deployment exists, and everything is removed afterwards.
async fn stored_during(
    cluster: &Cluster,
    pod: &Template,
    install: impl Future<Output = Result<()>>,
) -> usize {
    let kubelet = async {
        until("there is a Deployment", || cluster.get(DEPLOYMENT)).await?;
        let pods = StandIn::new(cluster, NAMESPACE, NAME).await?;
        pods.start_ready(pod, 1).await?;
        traffic::await_serving(cluster).await.map(|()| pods)
    };
    let writers =
        futures::future::try_join_all(["POST", "PATCH"].map(|it| write_until_denied(cluster, it)));
    let (_, pods, ()) = tokio::try_join!(writers, kubelet, install).unwrap();
    let stored = cluster.get(&widgets("v1")).await.unwrap()["items"].as_array().unwrap().len();
    pods.pods().iter().for_each(|pod| pod.kill());
    stage::uninstall(cluster).await.unwrap();
    cluster.kubectl(&["delete", "endpointslices", "--all", "-n", NAMESPACE]).await.unwrap();
    stored
}

/// Makes the create of an IngressClass take 3 s, for as long as the result lives.
async fn slow_down_ingress_classes(cluster: &Cluster) -> TcpListener {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let rule = Rule::for_resource("networking.k8s.io", "v1", "ingressclasses");
    let mut entry = Entry {
        rules: vec![Rule { operations: vec!["CREATE".into()], ..rule }],
        failure_policy: Some(FailurePolicy::Ignore),
        timeout_seconds: Some(3),
        ..Entry::new("slow.example.com".into())
    };
    entry.client_config.url = Some(format!("https://{}", silent.local_addr().unwrap()));
    let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    let configuration = json!({"metadata": {"name": "slow"}, "webhooks": [entry]});
    cluster.send("POST", path, &configuration).await.unwrap();
    silent
}

async fn stored_by_helm(cluster: &Cluster, helm: &Helm, chart: &str, pod: &Template) -> usize {
    // Helm creates it between the Deployment and the configurations. It stands for the rest of a
    // large release, which outlasts the 2 s for which a new CRD's creates are held.
    let other = "{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: other}, \
                 spec: {controller: example.com/other}}";
    helm.write(chart, "templates/other.yaml", other).unwrap();
    let install = async { helm.run(&format!("install widgets {chart}")).await.map(drop) };
    let stored = stored_during(cluster, pod, install).await;
    cluster.kubectl(&["delete", "ingressclasses,secrets", "--all", "-n", NAMESPACE]).await.unwrap();
    stored
}

#[tokio::test]
async fn helm_stores_nothing_unchecked_from_the_chart_and_some_from_plain_templates() {
    let plane = plane().await;
    let _slow = slow_down_ingress_classes(&plane).await;
    for tool in [Tool::Helm, Tool::Helm3] {
        let helm = Helm::on(&plane, tool).unwrap();
        helm.generate("chart", &[]).unwrap();
        for _ in 0..repeats(1, 10) {
            assert_eq!(
                stored_by_helm(&plane, &helm, "chart", &chart_replica()).await,
                0,
                "{tool:?}"
            );
        }
        helm.write("plain", "templates/all.yaml", &stage::manifests(&[]).unwrap().to_string())
            .unwrap();
        let control = stored_by_helm(&plane, &helm, "plain", &plain_replica()).await;
        println!("{tool:?} stored {control} from the plain form");
        assert!(control > 0);
    }
}

/// Applies `yaml` as one Kustomization.
async fn flux(cluster: &Cluster, program: &Path, yaml: String) -> Result<()> {
    let file = cluster.write_file("kustomization.yaml", yaml)?;
    let mut flux = cluster.command(program);
    finish(flux.stdin(File::open(file)?)).await.map(drop)
}

#[tokio::test]
#[ignore = "needs Go"]
async fn flux_stores_nothing_unchecked_from_the_stages_and_some_from_one_kustomization() {
    let program = peer::build_flux(Path::new(PROGRAM)).await.unwrap();
    let (plane, manifests) = (plane().await, stage::manifests(&[]).unwrap());
    let own = format!("---\n{}\n", bad_widget("own"));
    let in_stages = async || {
        let mut previous = Value::Null;
        for kustomization in objects(recipe("dependsOn")) {
            ensure!(kustomization["spec"]["dependsOn"][0]["name"] == previous, "{kustomization}");
            previous = kustomization["metadata"]["name"].clone();
            let yaml = match kustomization["spec"]["path"].as_str() {
                Some("./registration") => manifests.stage(Stage::Registration).to_string(),
                Some("./operator") => manifests.stage(Stage::Operator).to_string(),
                _ => {
                    // It is tried at once, and again after each failure.
                    let denied = || async {
                        let refusal =
                            flux(&plane, &program, own.clone()).await.expect_err("it got in");
                        if refusal.to_string().contains(DENIAL) { Ok(()) } else { Err(refusal) }
                    };
                    return until("the webhook denies it", denied).await;
                }
            };
            flux(&plane, &program, yaml).await?;
        }
        anyhow::bail!("the recipe has no place for the user's objects")
    };
    for _ in 0..repeats(2, 10) {
        assert_eq!(stored_during(&plane, &plain_replica(), in_stages()).await, 0);
    }
    let in_one = async {
        flux(&plane, &program, format!("{manifests}{own}")).await?;
        plane.get(&format!("{}/own", widgets("v1"))).await.map(drop)
    };
    let control = stored_during(&plane, &plain_replica(), in_one).await;
    println!("Flux stored {control} from one Kustomization");
    assert!(control > 0);
}

/// Applies `objects` in Argo CD's documented order: by wave, then kind, then name. It goes on to the
/// next wave at once, which is harder on us than waiting for health.
async fn sync(cluster: &Cluster, mut objects: Vec<Value>) -> Result<()> {
    objects.sort_by_key(|object| {
        let wave = object["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"].as_str();
        let kind = ARGO_KINDS.split(' ').position(|kind| object["kind"] == kind);
        let name = object["metadata"]["name"].to_string();
        (wave.map_or(0, |wave| wave.parse::<i32>().unwrap()), kind.unwrap_or(usize::MAX), name)
    });
    for object in objects {
        if object["kind"] != "Widget" {
            cluster.apply(&object).await?;
            continue;
        }
        let path = widgets("v1");
        let is_judged = || async {
            let refusal = cluster.send("POST", &path, &object).await.err().map(|it| it.to_string());
            ensure!(
                refusal.is_none_or(|it| it.contains("webhook") || it.contains(DENIAL)),
                "not served"
            );
            Ok(())
        };
        until("the Widget is stored or refused", is_judged).await?;
    }
    Ok(())
}

#[tokio::test]
async fn argo_cds_order_stores_nothing_unchecked_with_our_waves_and_some_without() {
    let plane = plane().await;
    let helm = Helm::offline(Tool::Helm).unwrap();
    helm.generate("chart", &[]).unwrap();
    let rendered = helm.run("template widgets chart").await.unwrap().stdout;
    let plain = stage::manifests(&[]).unwrap().to_string();
    // Its name sorts ahead of the configurations'.
    let with_own = |yaml: &str| [objects(yaml), vec![bad_widget("own")]].concat();
    for (yaml, pod) in [(&plain, plain_replica()), (&rendered, chart_replica())] {
        for _ in 0..repeats(1, 10) {
            assert_eq!(stored_during(&plane, &pod, sync(&plane, with_own(yaml))).await, 0);
        }
    }
    let no_waves = plain.replace("argocd.argoproj.io/sync-wave", "example.com/ignored");
    let in_one_wave = async {
        sync(&plane, with_own(&no_waves)).await?;
        plane.get(&format!("{}/own", widgets("v1"))).await.map(drop)
    };
    let control = stored_during(&plane, &plain_replica(), in_one_wave).await;
    println!("Argo CD's order stored {control} with no waves");
    assert!(control > 0);
}

#[tokio::test]
async fn a_barrier_stays_up_and_holds_readiness_until_the_webhooks_are_registered() {
    let plane = plane().await;
    let helm = Helm::on(&plane, Tool::Helm).unwrap();
    helm.generate("chart", &[]).unwrap();
    // Helm gets no further than this, since the API server refuses the configuration.
    let registration = helm.path("chart/templates/registration.yaml");
    let sound = std::fs::read_to_string(&registration).unwrap();
    std::fs::write(&registration, sound.replace("name: validate.widgets.example.com", "name: bad"))
        .unwrap();
    helm.run("install widgets chart").await.unwrap_err();
    let pods = StandIn::new(&plane, NAMESPACE, NAME).await.unwrap();
    let pod = pods.start(&chart_replica(), 1).await.unwrap().remove(0);
    let held =
        "[-]install failed: validatingwebhookconfiguration/widget-operator has no rule for widgets";
    assert!(pod.shows("/readyz?verbose", held).await.unwrap().ends_with("not ready\n"));
    let barriers = ["get", "validatingwebhookconfigurations", "-o", "name"];
    assert!(
        plane
            .kubectl(&barriers)
            .await
            .unwrap()
            .contains("widgets.example.com.barrier.evenkeel.dev")
    );

    std::fs::write(&registration, sound).unwrap();
    helm.run("upgrade widgets chart").await.unwrap();
    pod.ready().await.unwrap();
    assert!(!plane.kubectl(&barriers).await.unwrap().contains("barrier"));
    traffic::await_serving(&plane).await.unwrap();
    let hooks = helm.run("get hooks widgets").await.unwrap().stdout;
    assert!(hooks.contains("pre-delete") && !hooks.contains("pre-upgrade"), "{hooks}");
}

#[tokio::test]
async fn an_upgrade_that_adds_a_crd_gets_a_barrier_which_says_why_it_refuses() {
    let plane = ControlPlane::start().await.unwrap();
    let helm = Helm::on(&plane, Tool::Helm).unwrap();
    let earlier = Webhooks::new(NAME).validate("pods.example.com", async |_: Pod, _| Ok(()));
    let earlier = earlier.chart("1.0.0", |namespace| Install::in_cluster(namespace, IMAGE));
    earlier.unwrap().write_to(helm.path("earlier")).unwrap();
    helm.run("install widgets earlier --create-namespace").await.unwrap();
    helm.generate("chart", &[]).unwrap();
    let shown = helm.run("upgrade widgets chart --dry-run=server").await.unwrap().stdout;
    assert!(shown.contains("pre-upgrade") && shown.contains("pre-delete"), "{shown}");
    helm.run("upgrade widgets chart").await.unwrap();

    // That leaves the barrier alone to answer.
    let kinds = "mutatingwebhookconfigurations,validatingwebhookconfigurations";
    plane.kubectl(&["delete", kinds, NAME]).await.unwrap();
    let says_why = || async {
        let answer = plane.send("POST", &widgets("v1"), &bad_widget("a")).await;
        let refusal = answer.expect_err("it got in").to_string();
        ensure!(refusal.contains("service \"install-in-progress\" not found"), "{refusal}");
        Ok(())
    };
    until("the barrier refuses a Widget", says_why).await.unwrap();
}
