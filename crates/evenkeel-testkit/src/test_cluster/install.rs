//! Applies an operator's manifests, and finds out when the API server has taken them in.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use evenkeel::{Install, Manifests, Stage, Webhooks};
use kube::api::{DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::discovery::{Scope, pinned_kind};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::wait::until;

/// A Service listens on loopback here, where a low port would need root.
const SERVICE_PORT: u16 = 9443;

const CONFIGURATIONS: [&str; 2] =
    ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

pub(super) struct Installed {
    manifests: Manifests,
    pub namespace: String,
    pub service: String,
}

impl Installed {
    /// Applies all but the custom resources, which need the webhooks.
    pub async fn apply(cluster: &Cluster, webhooks: &Webhooks, install: Install) -> Result<Self> {
        let manifests = webhooks.manifests(install.service_port(SERVICE_PORT))?;
        let service = of_kind(&manifests, "Service").next();
        let service = service.context("a test cluster needs Install::in_cluster")?;
        let (namespace, service) = (service.namespace().unwrap_or_default(), service.name_any());
        let home =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
        apply(cluster, &serde_json::from_value(home)?).await?;
        for stage in [Stage::Registration, Stage::Operator] {
            for object in manifests.stage(stage).objects() {
                apply(cluster, object).await?;
            }
        }
        Ok(Self { manifests, namespace, service })
    }

    /// The generated Deployment, which comes before any of the user's.
    pub fn deployment(&self) -> Result<&DynamicObject> {
        of_kind(&self.manifests, "Deployment").next().context("there is no Deployment")
    }

    /// Where the API server sends its calls.
    pub async fn service_address(&self, cluster: &Cluster) -> Result<SocketAddr> {
        let Self { namespace, service, .. } = self;
        let service =
            cluster.get(&format!("/api/v1/namespaces/{namespace}/services/{service}")).await?;
        let ip = service["spec"]["clusterIP"].as_str().context("the Service has no cluster IP")?;
        Ok(SocketAddr::new(ip.parse()?, SERVICE_PORT))
    }

    /// Waits until the API server uses the bundles that a Ready replica has written, and applies the rest.
    pub async fn finish(&self, cluster: &Cluster) -> Result<()> {
        for kind in CONFIGURATIONS {
            self.await_configurations(cluster, kind).await?;
        }
        for crd in of_kind(&self.manifests, "CustomResourceDefinition") {
            await_served(cluster, &crd.data["spec"]).await?;
        }
        for api in of_kind(&self.manifests, "APIService") {
            self.await_api(cluster, &api.name_any()).await?;
        }
        for object in self.manifests.stage(Stage::CustomResources).objects() {
            apply(cluster, object).await?;
        }
        Ok(())
    }

    /// The API server takes an API for down unless its Service has endpoints, and none can be on loopback.
    /// It does not ask that of an `ExternalName`.
    async fn await_api(&self, cluster: &Cluster, name: &str) -> Result<()> {
        let path = format!("/api/v1/namespaces/{}/services/{}", self.namespace, self.service);
        if let Some(ip) = cluster.get(&path).await?["spec"]["clusterIP"].as_str() {
            let spec = json!({"type": "ExternalName", "externalName": ip});
            cluster.send("PATCH", &path, &json!({"spec": spec})).await?;
        }
        let (version, group) = name.split_once('.').unwrap_or_default();
        let discovery = format!("/apis/{group}/{version}");
        until(&format!("your routes answer {discovery}"), || cluster.get(&discovery))
            .await
            .map(drop)
    }

    /// The API server does not say what it has seen, but it sees the configurations of one kind in order.
    /// So it is given one more, which fails a single dry run, in the namespace that the user's hooks skip.
    async fn await_configurations(&self, cluster: &Cluster, kind: &str) -> Result<()> {
        let name = format!("marker-{:x}.evenkeel.dev", fastrand::u64(..));
        let rule = json!({
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "resources": ["configmaps"],
            "operations": ["CREATE"],
        });
        let webhook = json!({
            "name": name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [rule],
            "objectSelector": {"matchLabels": {&name: ""}},
            "clientConfig": {"service": {"namespace": self.namespace, "name": "no-such-service"}},
        });
        let all = format!("/apis/admissionregistration.k8s.io/v1/{}s", kind.to_lowercase());
        cluster
            .send("POST", &all, &json!({"metadata": {"name": name}, "webhooks": [webhook]}))
            .await?;
        let maps = format!("/api/v1/namespaces/{}/configmaps?dryRun=All", self.namespace);
        let map = json!({"metadata": {"name": "marker", "labels": {&name: ""}}});
        let refused = || async {
            let answer = cluster.send("POST", &maps, &map).await;
            ensure!(answer.as_ref().is_err_and(|it| it.to_string().contains(&name)), "{answer:?}");
            Ok(())
        };
        until("the API server has seen the webhook configurations", refused).await?;
        cluster.send("DELETE", &format!("{all}/{name}"), &json!({})).await.map(drop)
    }
}

fn of_kind<'a>(manifests: &'a Manifests, kind: &'a str) -> impl Iterator<Item = &'a DynamicObject> {
    manifests.objects().iter().filter(move |it| it.types.as_ref().is_some_and(|it| it.kind == kind))
}

async fn await_served(cluster: &Cluster, crd: &Value) -> Result<()> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let versions = crd["versions"].as_array().into_iter().flatten();
    for version in versions.filter(|version| version["served"] == true) {
        let group = format!("/apis/{}/{}", text(&crd["group"]), text(&version["name"]));
        let objects = format!("{group}/{}", text(&crd["names"]["plural"]));
        let served = || async { cluster.get(&group).await.and(cluster.get(&objects).await) };
        until(&format!("{objects} is served"), served).await?;
    }
    Ok(())
}

async fn apply(cluster: &Cluster, object: &DynamicObject) -> Result<()> {
    let kind = GroupVersionKind::try_from(object.types.clone().unwrap_or_default())?;
    let (client, name) = (cluster.client(), object.name_any());
    let cannot = || format!("cannot apply the {} {name}", kind.kind);
    let (resource, found) = pinned_kind(&client, &kind).await.with_context(|| {
        format!("{}, since this cluster lacks its kind: leave it out of the test", cannot())
    })?;
    let namespace = object.metadata.namespace.as_deref().unwrap_or("default");
    let api = match found.scope {
        Scope::Namespaced => Api::<DynamicObject>::namespaced_with(client, namespace, &resource),
        Scope::Cluster => Api::all_with(client, &resource),
    };
    let params = PatchParams::apply("evenkeel-testkit").force();
    api.patch(&name, &params, &Patch::Apply(object)).await.with_context(cannot).map(drop)
}
