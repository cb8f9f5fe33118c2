//! The example of a policy engine, its next release, and the writes that test them.

use anyhow::{Result, ensure};
use evenkeel::{Denial, Install, Request, Webhooks};
use evenkeel_cluster::load::{Expectation, Sample};
use evenkeel_testkit::lab::{Cluster, until};
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use crate::charts::Helm;
use crate::names::IMAGE;

/// The engine's name, and that of its Service and its account.
pub const NAME: &str = "policy-engine";

/// The webhook that the next release adds.
pub const NEXT_WEBHOOK: &str = "names.policy.example.com";

/// The image of that release.
pub const NEXT_IMAGE: &str = "evenkeel.invalid/next:1";

/// The engine's configuration.
pub const CONFIGURATION: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/policy-engine";

/// The policies.
pub const POLICIES: &str = "/apis/policy.example.com/v1/policies";

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";

/// The engine with a webhook that refuses a ConfigMap called `reserved`.
pub fn next_release() -> Webhooks {
    policy_engine::webhooks().validate(NEXT_WEBHOOK, async |_, request: Request<ConfigMap>| {
        if request.name() == Some("reserved") {
            return Err(Denial::forbidden("that name is reserved"));
        }
        Ok(())
    })
}

/// The install of that release.
pub fn next_install(namespace: &str) -> Install {
    policy_engine::install(namespace, NEXT_IMAGE).phase_in(NEXT_WEBHOOK)
}

/// Writes the charts `first` and `next`.
pub fn write_charts(helm: &Helm) -> Result<()> {
    let first = policy_engine::webhooks().chart("1.0.0", |it| policy_engine::install(it, IMAGE))?;
    first.write_to(helm.path("first"))?;
    Ok(next_release().chart("2.0.0", next_install)?.write_to(helm.path("next"))?)
}

/// A policy that requires the label `team` on a `resource` of the core group.
pub fn policy(resource: &str) -> Value {
    json!({
        "apiVersion": "policy.example.com/v1",
        "kind": "Policy",
        "metadata": {"name": resource},
        "spec": {"targets": [{"resource": resource}], "requiredLabels": ["team"]},
    })
}

/// A write that the policy on ConfigMaps admits, and one that it denies.
pub fn samples() -> Vec<Sample> {
    let bad = json!({"metadata": {"name": "bad"}});
    vec![
        labelled("good", Expectation::field("/metadata/name", "good")),
        Sample::create(CONFIG_MAPS, &bad, Expectation::Denial("must have team".into())),
    ]
}

/// A write that only the next release denies.
pub fn reserved() -> Sample {
    labelled("reserved", Expectation::Denial("that name is reserved".into()))
}

/// Creates the policy on ConfigMaps once the engine serves, and waits until it is in force.
pub async fn enforce(cluster: &Cluster) -> Result<()> {
    let policy = policy("configmaps");
    until("the engine takes a policy", || cluster.send("POST", POLICIES, &policy)).await?;
    await_rule(cluster, "configmaps").await?;
    crate::traffic::await_passing(cluster, &samples()).await
}

/// Waits until the engine's rules name `resource`.
pub async fn await_rule(cluster: &Cluster, resource: &str) -> Result<()> {
    let is_named = || async {
        let conditions =
            cluster.get(CONFIGURATION).await?["webhooks"][1]["matchConditions"].to_string();
        ensure!(conditions.contains(resource), "{conditions}");
        Ok(())
    };
    until(&format!("the rules name {resource}"), is_named).await
}

fn labelled(name: &str, expectation: Expectation) -> Sample {
    let map = json!({"metadata": {"name": name, "labels": {"team": "shop"}}});
    Sample::create(CONFIG_MAPS, &map, expectation)
}
