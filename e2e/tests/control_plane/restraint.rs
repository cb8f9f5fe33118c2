//! The admission policy that holds a replica's account to `caBundle`.

use anyhow::{Result, ensure};
use evenkeel_e2e::cases::Authority;
use evenkeel_e2e::charts::{Helm, finish};
use evenkeel_e2e::stage::{CRD, IMAGE, MUTATING, NAME, NAMESPACE, VALIDATING, create_namespace};
use evenkeel_e2e::traffic::{during, steady};
use evenkeel_e2e::{stage, traffic};
use evenkeel_testkit::lab::{Cluster, ControlPlane, StandIn, Tool, until};
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use crate::{PROGRAM, api_services, assert_lossless, chart_replica, objects, serving};

const POLICY: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/\
                      widget-operator.widgets.evenkeel.dev";
const CONVERSION: &str = "/spec/conversion/webhook/clientConfig";

/// A ServiceAccount that tries patches, as dry runs.
pub struct Account(kube::Client);

impl Account {
    pub fn new(cluster: &Cluster, namespace: &str, name: &str) -> Self {
        let mut config = cluster.config();
        config.auth_info.impersonate = Some(format!("system:serviceaccount:{namespace}:{name}"));
        Self(config.try_into().unwrap())
    }

    pub async fn patch(&self, target: &str, patch: &Value) -> Result<()> {
        let request = http::Request::patch(format!("{target}?dryRun=All"))
            .header("content-type", "application/json-patch+json")
            .body(patch.to_string().into_bytes())?;
        Ok(self.0.request_text(request).await.map(drop)?)
    }

    async fn is_refused(&self, target: &str, patch: &Value) -> Result<()> {
        let answer = self.patch(target, patch).await;
        let is_refused = answer.as_ref().is_err_and(|it| it.to_string().contains("only caBundle"));
        ensure!(is_refused, "{patch} on {target}: {answer:?}");
        Ok(())
    }

    /// The API server takes a moment to load a new policy.
    async fn await_restraint(&self, target: &str) {
        let label = set("/metadata/labels", json!({"a": "b"}));
        until("the policy is in force", || self.is_refused(target, &label)).await.unwrap();
    }
}

pub fn set(path: &str, value: impl Into<Value>) -> Value {
    json!([{"op": "add", "path": path, "value": value.into()}])
}

pub fn remove(path: &str) -> Value {
    json!([{"op": "remove", "path": path}])
}

fn widening() -> Value {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["secrets"]});
    set("/webhooks/0/rules/-", rule)
}

/// What an uninstall does to the example's CRD.
fn unconverting() -> Value {
    json!([
        {"op": "add", "path": "/spec/conversion", "value": {"strategy": "None"}},
        {"op": "add", "path": "/spec/versions/1/served", "value": false},
    ])
}

fn both(first: &Value, second: &Value) -> Value {
    [first, second].into_iter().flat_map(|patch| patch.as_array().unwrap().clone()).collect()
}

fn changes_to_metadata() -> Vec<Value> {
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "1"});
    vec![
        set("/metadata/labels/a", "b"),
        remove("/metadata/labels"),
        set("/metadata/annotations", json!({"evenkeel.dev/waive": "no-service"})),
        set("/metadata/finalizers", json!(["example.com/held"])),
        set("/metadata/ownerReferences", json!([owner])),
    ]
}

fn changes_to_a_configuration() -> Vec<Value> {
    let config = json!({"url": "https://127.0.0.1:1"});
    let entry = json!({"name": "a.example.com", "clientConfig": config, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    vec![
        widening(),
        remove("/webhooks/0/rules"),
        remove("/webhooks/0"),
        remove("/webhooks"),
        set("/webhooks/-", entry),
        set("/webhooks/0/name", "b.example.com"),
        set("/webhooks/0/clientConfig", config),
        set("/webhooks/0/clientConfig/service/namespace", "other"),
        set("/webhooks/0/clientConfig/service/path", "/other"),
        set("/webhooks/0/timeoutSeconds", 29),
        set("/webhooks/0/matchPolicy", "Exact"),
        set("/webhooks/0/sideEffects", "NoneOnDryRun"),
        set("/webhooks/0/objectSelector", json!({"matchLabels": {"a": "b"}})),
        set("/webhooks/0/namespaceSelector", json!({"matchLabels": {"a": "b"}})),
        set("/webhooks/0/matchConditions", json!([{"name": "a", "expression": "false"}])),
    ]
}

pub async fn plane_with(manifests: impl ToString) -> ControlPlane {
    let plane = ControlPlane::start().await.unwrap();
    create_namespace(&plane).await.unwrap();
    plane.apply(manifests).await.unwrap();
    plane
}

#[tokio::test]
async fn the_account_can_change_a_bundle_and_nothing_else_and_others_are_left_alone() {
    let webhooks = widget_operator::webhooks::webhooks().api_service("things.example.com", "v1");
    let manifests = webhooks.manifests(widget_operator::install(NAMESPACE, IMAGE)).unwrap();
    let plane = plane_with(manifests).await;
    let account = Account::new(&plane, NAMESPACE, NAME);
    account.await_restraint(VALIDATING).await;

    let bundle = Authority::until(2100).unwrap().bundle();
    let of_crd = vec![
        unconverting(),
        set("/spec/names/shortNames", json!(["other"])),
        set("/spec/versions/0/schema/openAPIV3Schema/description", "other"),
        set("/spec/versions/1/served", false),
        set("/spec/conversion/webhook/conversionReviewVersions/-", "v1beta1"),
        set(&format!("{CONVERSION}/service/name"), "other"),
    ];
    let of_api = vec![set("/spec/service/name", "other"), set("/spec/versionPriority", 1)];
    for (target, config, changes) in [
        (MUTATING, "/webhooks/0/clientConfig", changes_to_a_configuration()),
        (VALIDATING, "/webhooks/0/clientConfig", changes_to_a_configuration()),
        (CRD, CONVERSION, of_crd),
        (api_services::OBJECT, "/spec", of_api),
    ] {
        let injection = set(&format!("{config}/caBundle"), bundle.as_str());
        account.patch(target, &injection).await.unwrap();
        for change in [changes, changes_to_metadata()].concat() {
            account.is_refused(target, &change).await.unwrap();
            account.is_refused(target, &both(&injection, &change)).await.unwrap();
            plane.send("PATCH", &format!("{target}?dryRun=All"), &change).await.unwrap();
        }
    }
    account.is_refused(VALIDATING, &set("/webhooks/0/failurePolicy", "Ignore")).await.unwrap();
    let skipping = set("/spec/insecureSkipTLSVerify", true);
    account.is_refused(api_services::OBJECT, &skipping).await.unwrap();

    let elsewhere = set("/webhooks/0/clientConfig/service/namespace", "other");
    plane.send("PATCH", VALIDATING, &elsewhere).await.unwrap();
    let injection = set("/webhooks/0/clientConfig/caBundle", bundle);
    account.is_refused(VALIDATING, &injection).await.unwrap();
}

#[tokio::test]
async fn the_clusters_type_check_has_no_warning() {
    let webhooks = widget_operator::webhooks::webhooks().api_service("things.example.com", "v1");
    let manifests = webhooks.manifests(widget_operator::install(NAMESPACE, IMAGE)).unwrap();
    let mut plane = plane_with(manifests.stage(evenkeel::Stage::Registration)).await;
    plane.start_controllers(&["validatingadmissionpolicy-status-controller"]).await.unwrap();
    let checked = || async {
        let status = plane.get(POLICY).await?["status"].take();
        ensure!(status["observedGeneration"] == 1, "{status}");
        Ok(status)
    };
    let status = until("the policy has been checked", checked).await.unwrap();
    assert_eq!(status["typeChecking"]["expressionWarnings"], Value::Null);
}

#[tokio::test]
async fn a_right_that_the_account_has_from_elsewhere_is_not_taken_away() {
    let own_crd = PolicyRule {
        api_groups: Some(vec!["apiextensions.k8s.io".into()]),
        resources: Some(vec!["customresourcedefinitions".into()]),
        resource_names: Some(vec!["widgets.example.com".into()]),
        verbs: vec!["patch".into()],
        ..PolicyRule::default()
    };
    let install = widget_operator::install(NAMESPACE, IMAGE).cluster_rule(own_crd);
    let plane = plane_with(widget_operator::webhooks::webhooks().manifests(install).unwrap()).await;
    let account = Account::new(&plane, NAMESPACE, NAME);
    account.await_restraint(VALIDATING).await;
    account.patch(CRD, &set("/spec/names/shortNames", json!(["w"]))).await.unwrap();

    for (target, role, rule) in [
        (VALIDATING, "a", "--verb=patch --resource=validatingwebhookconfigurations"),
        (
            MUTATING,
            "b",
            "--verb=update --resource=mutatingwebhookconfigurations --resource-name=widget-operator",
        ),
    ] {
        let widening = widening();
        account.is_refused(target, &widening).await.unwrap();
        let line = format!(
            "kubectl create clusterrole {role} {rule} && kubectl create clusterrolebinding {role} \
             --clusterrole={role} --serviceaccount={NAMESPACE}:{NAME}"
        );
        plane.paste(&line).await.unwrap();
        until("RBAC has it", || account.patch(target, &widening)).await.unwrap();
    }
}

#[tokio::test]
async fn rotations_and_repairs_pass_while_the_policy_is_in_force() {
    let stage = serving().await;
    Account::new(&stage, NAMESPACE, NAME).await_restraint(VALIDATING).await;
    assert_lossless(during(&[&stage], steady(), stage.rotate(&["--revoke"])).await);
    for target in stage::TARGETS {
        stage::set_bundles(&stage, target, "", "installer").await.unwrap();
        stage.settled().await.unwrap();
    }
    traffic::await_serving(&stage).await.unwrap();
}

#[tokio::test]
async fn a_charts_policy_follows_its_namespace_and_lets_only_an_uninstall_end_the_conversion() {
    let plane = ControlPlane::start().await.unwrap();
    create_namespace(&plane).await.unwrap();
    let helm = Helm::on(&plane, Tool::Helm).unwrap();
    helm.generate("old", &["--stored-as=v1alpha1"]).unwrap();
    helm.generate("chart", &[]).unwrap();
    helm.run("install widgets old").await.unwrap();
    let account = Account::new(&plane, NAMESPACE, NAME);
    account.await_restraint(VALIDATING).await;
    let pods = StandIn::new(&plane, NAMESPACE, NAME).await.unwrap();
    pods.start_ready(&chart_replica(), 1).await.unwrap();
    traffic::await_serving(&plane).await.unwrap();
    let old = traffic::widget("v1alpha1", "old", json!({"size": 3}));
    plane.send("POST", &traffic::widgets("v1alpha1"), &old).await.unwrap();
    helm.run("upgrade widgets chart").await.unwrap();
    traffic::await_serving(&plane).await.unwrap();
    let unconverting = unconverting();
    account.is_refused(CRD, &unconverting).await.unwrap();

    let mut hooks = objects(&helm.run("get hooks widgets").await.unwrap().stdout);
    hooks.retain(|hook| hook["metadata"]["annotations"]["helm.sh/hook"] == "pre-delete");
    plane.apply(json!({"apiVersion": "v1", "kind": "List", "items": hooks})).await.unwrap();
    until("the Job has its rights", || account.patch(CRD, &unconverting)).await.unwrap();
    for more in [
        set("/spec/versions/0/schema/openAPIV3Schema/description", "other"),
        set("/spec/versions/0/served", false),
        set("/spec/names/shortNames", json!(["other"])),
    ] {
        account.is_refused(CRD, &both(&unconverting, &more)).await.unwrap();
    }

    let mut job = plane.command(PROGRAM);
    job.args(["widget-operator", "run"]).env("EVENKEEL_CHART_ROLE", "uninstall");
    job.env("EVENKEEL_LISTEN", "127.0.0.1:0").env("EVENKEEL_HEALTH_LISTEN", "127.0.0.1:0");
    job.env("KUBECONFIG", plane.kubeconfig_of(NAMESPACE, NAME).await.unwrap());
    finish(&mut job).await.unwrap();
    let crd = plane.get(CRD).await.unwrap();
    assert_eq!(crd["spec"]["conversion"]["strategy"], "None");
    assert_eq!(crd["status"]["storedVersions"], json!(["v1"]));
    helm.run("uninstall widgets --no-hooks").await.unwrap();
    let left = plane.get(POLICY).await.unwrap_err().to_string();
    assert!(left.contains("not found"), "{left}");
}

#[tokio::test]
async fn mode_own_restrains_the_applications_account_whose_name_stays_text() {
    let plane = ControlPlane::start().await.unwrap();
    plane.kubectl(&["create", "namespace", "shop"]).await.unwrap();
    let install = include_str!("../../../crates/evenkeel-cli/tests/cli/kubebuilder.yaml");
    let injected = async |install: &str| {
        let mut inject = plane.command(PROGRAM);
        inject.args(["evenkeel", "inject", "--image=a:1", "--mode=own"]);
        inject.arg(plane.write_file("install.yaml", install).unwrap());
        objects(&finish(&mut inject).await.unwrap().stdout)
    };
    let apply = async |items: Vec<Value>| {
        plane.apply(json!({"apiVersion": "v1", "kind": "List", "items": items})).await.unwrap();
    };
    let all = injected(install).await;
    let is_configuration = |it: &&Value| it["kind"].to_string().contains("WebhookConfiguration");
    let configuration = all.iter().find(is_configuration).unwrap();
    let target = format!(
        "/apis/admissionregistration.k8s.io/v1/{}s/{}",
        configuration["kind"].as_str().unwrap().to_lowercase(),
        configuration["metadata"]["name"].as_str().unwrap()
    );
    apply(all).await;
    let account = Account::new(&plane, "shop", "manager");
    account.await_restraint(&target).await;
    account.is_refused(&target, &widening()).await.unwrap();
    let bundle = Authority::until(2100).unwrap().bundle();
    account.patch(&target, &set("/webhooks/0/clientConfig/caBundle", bundle)).await.unwrap();

    // As code, either quote would make the condition true for everyone, or break it.
    let name = r#"serviceAccountName: 'a"] || true || [''\"'"#;
    let mut policies = injected(&install.replace("serviceAccountName: manager", name)).await;
    policies.retain(|object| object["kind"] == "ValidatingAdmissionPolicy");
    apply(policies).await;
    let widening = widening();
    until("it is another account's policy", || account.patch(&target, &widening)).await.unwrap();
}
