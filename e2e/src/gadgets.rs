//! A stage with the [Gadget operator](crate::programs::gadget), and writes to its objects.

use std::path::Path;

use anyhow::{Result, ensure};
use evenkeel::Manifests;
use evenkeel_testkit::lab::{Cluster, Template, until};
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use crate::names::{IMAGE, NAMESPACE};
use crate::programs::gadget::Release;
use crate::stage::Stage;

/// The CRD, as the commands name it.
pub const TARGET: &str = "crd/gadgets.example.com";
/// Its API path.
pub const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gadgets.example.com";

/// The API path of the Gadgets of `version`.
pub fn path(version: &str) -> String {
    format!("/apis/example.com/{version}/namespaces/default/gadgets")
}

/// The manifests of `release`.
pub fn manifests(release: Release) -> Result<Manifests> {
    Ok(release.webhooks().manifests(evenkeel::Install::in_cluster(NAMESPACE, IMAGE))?)
}

/// The pods of `release`.
pub fn template(stage: &Stage, release: Release) -> Template {
    stage.template(&["gadget", &format!("{release:?}").to_lowercase()])
}

/// `release`, with `replicas` pods that serve.
pub async fn serving(program: &Path, release: Release, replicas: usize) -> Result<Stage> {
    let stage = Stage::new(program, manifests(release)?).await?;
    stage.pods.start_ready(&template(&stage, release), replicas).await?;
    let (path, sample) =
        (path("v1alpha1") + "?dryRun=All", gadget("v1alpha1", "a", json!({"size": 1})));
    until("it serves", || stage.send("POST", &path, &sample)).await?;
    Ok(stage)
}

/// The fourth release's CRD and the third's pod, with `count` Gadgets that `helm` applied in v1alpha1.
pub async fn stored_in_the_old_version(program: &Path, count: usize) -> Result<Stage> {
    let stage = serving(program, Release::Third, 1).await?;
    let creates = (0..count).map(async |n| {
        let spec = json!({"size": n, "team": "a", "ports": [{"name": "web", "port": 80}]});
        apply(&stage, "helm", &gadget("v1alpha1", &format!("g{n}"), spec)).await.map(drop)
    });
    futures::stream::iter(creates).buffer_unordered(32).try_collect::<()>().await?;
    stage.apply(manifests(Release::Fourth)?).await?;
    ensure!(stored_versions(&stage).await? == ["v1alpha1", "v1"], "v1 is not stored");
    Ok(stage)
}

/// A Gadget.
pub fn gadget(version: &str, name: &str, spec: Value) -> Value {
    let api_version = format!("example.com/{version}");
    json!({"apiVersion": api_version, "kind": "Gadget", "metadata": {"name": name}, "spec": spec})
}

/// Server-side apply, without force.
pub async fn apply(cluster: &Cluster, manager: &str, gadget: &Value) -> Result<Value> {
    let text = |pointer| gadget.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let gadgets = path(text("/apiVersion").trim_start_matches("example.com/"));
    let request = http::Request::patch(format!(
        "{gadgets}/{}?fieldManager={manager}",
        text("/metadata/name")
    ));
    let request = request.header("content-type", "application/apply-patch+yaml");
    Ok(cluster.client().request(request.body(gadget.to_string().into_bytes())?).await?)
}

/// The CRD's `storedVersions`.
pub async fn stored_versions(cluster: &Cluster) -> Result<Vec<String>> {
    Ok(serde_json::from_value(cluster.get(CRD).await?["status"]["storedVersions"].take())?)
}
