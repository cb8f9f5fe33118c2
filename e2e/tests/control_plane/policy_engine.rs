//! The example of a policy engine: rules at run time, a webhook that is phased in, and a denial that waits.

use std::path::Path;

use anyhow::{Context, ensure};
use evenkeel::{Denial, Hook, Install, Request, Webhooks};
use evenkeel_e2e::charts::Helm;
use evenkeel_e2e::policies::{self, CONFIGURATION, NAME, NEXT_WEBHOOK, POLICIES};
use evenkeel_e2e::stage::{self, IMAGE, NAMESPACE, create_namespace};
use evenkeel_e2e::traffic::{await_passing, during_with, faults_of, steady};
use evenkeel_testkit::TestCluster;
use evenkeel_testkit::lab::{Cluster, ControlPlane, StandIn, Template, Tool, until};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::DynamicObject;
use kube::{Api, CustomResourceExt};
use policy_engine::Policy;
use serde_json::{Value, json};

use crate::{PROGRAM, assert_lossless, evenkeel};

/// The engine, installed by Helm.
pub struct Engine {
    pub pods: StandIn,
    pub helm: Helm,
    pub plane: ControlPlane,
}

impl Engine {
    /// With no pod yet.
    async fn installed(tool: Tool, chart: &str) -> Self {
        let plane = ControlPlane::start().await.unwrap();
        create_namespace(&plane).await.unwrap();
        let helm = Helm::on(&plane, tool).unwrap();
        policies::write_charts(&helm).unwrap();
        helm.run(&format!("install engine {chart}")).await.unwrap();
        Self { pods: StandIn::new(&plane, NAMESPACE, NAME).await.unwrap(), helm, plane }
    }

    /// With two pods, and a policy on ConfigMaps.
    pub async fn serving(tool: Tool) -> Self {
        let this = Self::installed(tool, "first").await;
        this.pods.start_ready(&replica("policy-engine"), 2).await.unwrap();
        policies::enforce(&this.plane).await.unwrap();
        this
    }
}

fn plain_replica(program: &str) -> Template {
    stage::template_as(NAME, Path::new(PROGRAM), &[program, "run"])
}

fn replica(program: &str) -> Template {
    plain_replica(program).env("EVENKEEL_CHART_ROLE", "replica")
}

async fn create_secret(cluster: &Cluster) -> anyhow::Result<Value> {
    let secret = json!({"metadata": {"name": "a"}});
    cluster.send("POST", "/api/v1/namespaces/default/secrets?dryRun=All", &secret).await
}

#[tokio::test(flavor = "multi_thread")]
async fn its_rules_start_closed_and_then_follow_its_policies() {
    let Engine { pods, plane, .. } = &Engine::installed(Tool::Helm, "next").await;
    let is_refused = || async {
        ensure!(create_secret(plane).await.is_err(), "it is admitted");
        Ok(())
    };
    until("a write waits for the first pod", is_refused).await.unwrap();
    let webhooks = plane.get(CONFIGURATION).await.unwrap()["webhooks"].take();
    assert!(webhooks[3]["rules"].is_array(), "a fresh install phases nothing in: {webhooks:#}");

    pods.start_ready(&replica("next-policy-engine"), 2).await.unwrap();
    policies::enforce(plane).await.unwrap();
    plane.send("POST", POLICIES, &policies::policy("secrets")).await.unwrap();
    until("the new policy is in force", is_refused).await.unwrap();
    plane.send("DELETE", &format!("{POLICIES}/secrets"), &json!({})).await.unwrap();
    let is_dropped = || async {
        ensure!(!plane.get(CONFIGURATION).await?.to_string().contains("secrets"), "it is there");
        Ok(())
    };
    until("its rule is gone", is_dropped).await.unwrap();

    pods.stop().await.unwrap();
    create_secret(plane).await.expect("no policy is on Secrets, so no pod is needed");
    assert_eq!(faults_of(plane, &policies::samples()).await.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_admitted_past_a_policy_that_it_cannot_read() {
    let Engine { pods, plane, .. } = &Engine::installed(Tool::Helm, "first").await;
    // As a later release could store it.
    let required = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/required";
    let loosen = json!([{"op": "remove", "path": required}]).to_string();
    let crd = "crd/policies.policy.example.com";
    plane.kubectl(&["patch", crd, "--type=json", "-p", &loosen]).await.unwrap();
    let unhook = r#"[{"op": "remove", "path": "/webhooks/0"}]"#;
    let configuration = format!("validatingwebhookconfiguration/{NAME}");
    plane.kubectl(&["patch", &configuration, "--type=json", "-p", unhook]).await.unwrap();
    pods.start_ready(&replica("policy-engine"), 1).await.unwrap();
    plane.send("POST", POLICIES, &policies::policy("configmaps")).await.unwrap();
    await_passing(plane, &policies::samples()).await.unwrap();
    until("no policy is on Secrets", || create_secret(plane)).await.unwrap();

    let mut odd = policies::policy("secrets");
    odd["spec"]["requiredLabels"].take();
    until("it is stored", || plane.send("POST", POLICIES, &odd)).await.unwrap();
    let says = "the cache of policies.policy.example.com cannot read secrets";
    let is_refused = || async {
        let refusal = create_secret(plane).await.err().context("it is admitted")?;
        ensure!(format!("{refusal:#}").contains(says), "{refusal:#}");
        let checks = pods.pods()[0].get("/readyz?verbose").await?;
        ensure!(checks.contains(says), "{checks}");
        Ok(())
    };
    until("a write names the policy", is_refused).await.unwrap();

    plane.send("DELETE", &format!("{POLICIES}/secrets"), &json!({})).await.unwrap();
    await_passing(plane, &policies::samples()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hook_that_fails_open_still_enforces_the_objects_that_it_can_read() {
    let cluster = TestCluster::start().await.unwrap();
    let mut crd = json!(Policy::crd());
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["required"]
        .take();
    let crds = Api::<CustomResourceDefinition>::all(cluster.client());
    crds.create(&Default::default(), &serde_json::from_value(crd).unwrap()).await.unwrap();
    let (client, mut odd) = (cluster.client(), policies::policy("odd"));
    odd["spec"] = json!({});
    let api = Api::<DynamicObject>::all_with(client.clone(), &Policy::api_resource());
    for policy in [odd, policies::policy("secrets")] {
        let (policy, options) = (serde_json::from_value(policy).unwrap(), Default::default());
        until("it is stored", || async { Ok(api.create(&options, &policy).await?) }).await.unwrap();
    }
    let count = async |_: Secret, request: Request<Secret>| {
        Err(Denial::forbidden(format!("it has read {}", request.cache::<Policy>().await?.len())))
    };
    let hook = Hook::new("secrets.example.com").fail_open();
    cluster.serve(Webhooks::new("open").cache::<Policy>().validate(hook, count)).await.unwrap();
    let secret = serde_json::from_value(json!({"metadata": {"name": "a"}})).unwrap();
    let created =
        Api::<Secret>::default_namespaced(client).create(&Default::default(), &secret).await;
    assert!(created.unwrap_err().to_string().contains("it has read 1"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_that_keeps_failing_fails_a_check() {
    let Engine { pods, plane, .. } = &Engine::serving(Tool::Helm).await;
    let crd = "crd/policies.policy.example.com";
    let serve = async |is_served: bool| {
        let patch = json!([{"op": "add", "path": "/spec/versions/0/served", "value": is_served}]);
        plane.kubectl(&["patch", crd, "--type=json", "-p", &patch.to_string()]).await.unwrap();
    };
    for is_served in [false, true] {
        serve(is_served).await;
        let shows_it = || async {
            let checks = pods.pods()[0].get("/readyz?verbose").await?;
            ensure!(checks.contains("cannot keep the cache") != is_served, "{checks}");
            Ok(())
        };
        until("the check follows the watch", shows_it).await.unwrap();
    }
}

async fn upgrades_lose_nothing(tool: Tool) {
    let Engine { pods, helm, plane } = &Engine::serving(tool).await;
    let life = async {
        helm.run("upgrade engine first --set logLevel=debug").await?;
        helm.run("upgrade engine next").await?;
        ensure!(
            plane.get(CONFIGURATION).await?["webhooks"][3]["rules"].is_null(),
            "it is on too soon"
        );
        pods.roll(&replica("next-policy-engine")).await?;
        await_passing(plane, &[policies::reserved()]).await
    };
    assert_lossless(during_with(&[plane], policies::samples(), steady(), life).await);

    // The release after that no longer phases the webhook in, and has other rules for it.
    let last = policies::next_release().chart("3.0.0", |namespace| {
        policy_engine::install(namespace, IMAGE).edit(|it: &mut Configuration| {
            let webhook = &mut it.webhooks.as_mut().unwrap()[3];
            webhook.rules.as_mut().unwrap()[0].operations = Some(vec!["CREATE".into()]);
        })
    });
    last.unwrap().write_to(helm.path("last")).unwrap();
    let later = async {
        helm.run("upgrade engine next --set logLevel=warn").await?;
        helm.run("rollback engine 3").await?;
        helm.run("upgrade engine last").await
    };
    let samples = [policies::samples(), vec![policies::reserved()]].concat();
    assert_lossless(during_with(&[plane], samples, steady(), later).await);

    let back = async {
        helm.run("rollback engine 1").await?;
        pods.roll(&replica("policy-engine")).await
    };
    assert_lossless(during_with(&[plane], policies::samples(), steady(), back).await);
    assert!(!plane.get(CONFIGURATION).await.unwrap().to_string().contains(NEXT_WEBHOOK));
    policies::await_rule(plane, "configmaps").await.unwrap();
}

type Configuration = k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;

#[tokio::test(flavor = "multi_thread")]
async fn under_helm_4_its_rules_stay_and_a_webhook_is_added_in_one_upgrade() {
    upgrades_lose_nothing(Tool::Helm).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn under_helm_3_too() {
    upgrades_lose_nothing(Tool::Helm3).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_apply_adds_a_webhook_and_loses_calls_only_if_it_is_not_phased_in() {
    let plane = &ControlPlane::start().await.unwrap();
    create_namespace(plane).await.unwrap();
    let install = || policy_engine::install(NAMESPACE, IMAGE);
    let first = policy_engine::webhooks().manifests(install()).unwrap();
    plane.apply(&first).await.unwrap();
    let pods = StandIn::new(plane, NAMESPACE, NAME).await.unwrap();
    pods.start_ready(&plain_replica("policy-engine"), 2).await.unwrap();
    policies::enforce(plane).await.unwrap();

    plane.apply(policies::next_release().manifests(install()).unwrap()).await.unwrap();
    let fails = || async {
        ensure!(!faults_of(plane, &policies::samples()[..1]).await.is_empty(), "it passes");
        Ok(())
    };
    until("the control fails a call", fails).await.unwrap();
    plane.apply(&first).await.unwrap();
    await_passing(plane, &policies::samples()).await.unwrap();

    let next = policies::next_release().manifests(policies::next_install(NAMESPACE)).unwrap();
    let is_reported =
        async || evenkeel(plane, &["doctor"]).await.1.to_string().contains("not-phased-in");
    let upgrade = async {
        plane.apply(&next).await?;
        ensure!(is_reported().await, "the doctor misses a webhook that is still off");
        pods.roll(&plain_replica("next-policy-engine")).await?;
        await_passing(plane, &[policies::reserved()]).await?;
        ensure!(!is_reported().await, "the doctor reports a webhook that is on");
        Ok(())
    };
    assert_lossless(during_with(&[plane], policies::samples(), steady(), upgrade).await);
    plane.apply(&next).await.unwrap();
    assert_eq!(faults_of(plane, &[policies::reserved()]).await, []);

    // The account can write those rules, and no wider ones.
    let account = plane.kubeconfig_of(NAMESPACE, NAME).await.unwrap();
    for (path, value) in [
        ("/webhooks/3/rules/0/resources/0", json!("secrets")),
        ("/webhooks/0/rules/0/apiGroups/0", json!("*")),
        ("/webhooks/1/matchConditions/0/name", json!("another")),
    ] {
        let patch = json!([{"op": "replace", "path": path, "value": value}]);
        let line = format!(
            "kubectl --kubeconfig={} patch validatingwebhookconfiguration {NAME} --type=json -p '{patch}'",
            account.display()
        );
        let refusal = plane.paste(&line).await.unwrap_err().to_string();
        assert!(refusal.contains("may change only"), "{refusal}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_drain_waits_for_a_busy_pod_and_then_completes() {
    let Engine { plane, pods, .. } = &Engine::serving(Tool::Helm).await;
    plane.send("POST", "/api/v1/nodes", &json!({"metadata": {"name": "worker"}})).await.unwrap();
    let pod = json!({
        "metadata": {"name": "job", "annotations": {"policy.example.com/busy": "true"}},
        "spec": {"nodeName": "worker", "containers": [{"name": "a", "image": "a"}]},
    });
    plane.send("POST", "/api/v1/namespaces/default/pods", &pod).await.unwrap();
    let finish = async {
        let is_denied = || async {
            let rejections = "apiserver_admission_webhook_rejection_count";
            ensure!(plane.metric(rejections, r#"rejection_code="429""#).await? > 0.0, "not yet");
            Ok(())
        };
        until("an eviction is denied", is_denied).await?;
        plane.kubectl(&["annotate", "pod/job", "policy.example.com/busy-"]).await
    };
    // No kubelet would end a pod that has a grace period.
    let drain = plane.kubectl(&["drain", "worker", "--force", "--grace-period=0", "--timeout=60s"]);
    let (drained, _) = tokio::try_join!(drain, finish).unwrap();
    assert!(drained.contains("pod/job evicted"), "{drained}");
    assert!(pods.pods().iter().all(|pod| !pod.log().contains("WARN")), "{}", pods.pods()[0].log());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hook_on_everything_lets_its_own_install_in_and_lint_finds_one_that_does_not() {
    let hook = Hook::new("all.example.com").resource("*", "*", "*");
    let admit = async |_, _: Request<DynamicObject>| Ok(());
    let webhooks = Webhooks::new("all").crd::<policy_engine::Policy>().validate_as(hook, admit);
    let class = json!({
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "engine"},
        "value": 1,
    });
    let manifests =
        webhooks.manifests(Install::in_cluster(NAMESPACE, IMAGE).object(class)).unwrap();
    let plane = &ControlPlane::start().await.unwrap();
    create_namespace(plane).await.unwrap();
    plane.apply(manifests.stage(evenkeel::Stage::Registration)).await.unwrap();
    let rest = manifests.stage(evenkeel::Stage::Operator).to_string();
    let other = rest.replace("policy.example.com", "other.example.com");
    let is_refused = || async {
        let answer = plane.kubectl_with(&["create", "--dry-run=server", "-f", "-"], &other).await;
        ensure!(
            answer.is_err_and(|it| it.to_string().contains("failed calling webhook")),
            "not yet"
        );
        Ok(())
    };
    until("another CRD is refused", is_refused).await.unwrap();
    plane.apply(rest).await.unwrap();

    let mut objects = crate::objects(&manifests.to_string());
    for is_exempt in [true, false] {
        let file = plane.write_file(
            "all.json",
            json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
        );
        let (_, report) = evenkeel(plane, &["lint", file.unwrap().to_str().unwrap()]).await;
        assert_eq!(report.to_string().contains("blocks-own-install"), !is_exempt, "{report:#}");
        let configuration = objects.iter_mut().find(|it| it["webhooks"].is_array()).unwrap();
        configuration["webhooks"][0]["matchConditions"].as_array_mut().unwrap().pop();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_test_kit_serves_it_with_its_own_install() {
    let install = policy_engine::install("engine", IMAGE).object(policies::policy("configmaps"));
    let cluster = TestCluster::start().await.unwrap();
    let prepare = |server: evenkeel::Server| {
        assert_eq!(server.namespace(), "engine");
        server
    };
    cluster.serve_install(policy_engine::webhooks(), install, prepare).await.unwrap();
    let (client, denied) = (cluster.client(), &policies::samples()[1]);
    let is_denied = || async { denied.send(&client).await.map_err(|it| anyhow::anyhow!("{it:?}")) };
    until("the install's policy is in force", is_denied).await.unwrap();
}
