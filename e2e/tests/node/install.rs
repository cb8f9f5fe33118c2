//! The sound install of the mock, what it must do for its clients, and the ways to change it.

use anyhow::{Result, ensure};
use base64::prelude::*;
use evenkeel_e2e::programs::mock::DENIAL;
use evenkeel_objects::manifest;
use evenkeel_testkit::until;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::{Value, json};

use crate::clinic::Clinic;

pub const SERVICE: &str = "/api/v1/namespaces/hooks/services/hook";
pub const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/hooks/deployments/hook";
pub const MARK: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/mark";
pub const CHECK: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/check";
pub const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/crates.example.com";

/// In the order of the file.
pub const INSTALL: [&str; 5] = [SERVICE, DEPLOYMENT, MARK, CHECK, CRD];

/// The size of the Crate `kept`, which must outlast every break and every cure.
pub const SIZE: u64 = 7;

pub fn crates(version: &str) -> String {
    format!("/apis/example.com/{version}/namespaces/apps/crates")
}

pub fn a_crate(version: &str, name: &str) -> Value {
    let api_version = format!("example.com/{version}");
    json!({"apiVersion": api_version, "kind": "Crate", "metadata": {"name": name}, "spec": {"size": SIZE}})
}

/// The Secret that [`mount_the_secret`] mounts, with a certificate and key from `pem`.
pub fn secret(pem: &str, ca: &str) -> Value {
    let (cert, key) = pem.split_at(pem.find("-----BEGIN PRIVATE").unwrap());
    let [cert, key, ca] = [cert, key, ca].map(|it| BASE64_STANDARD.encode(it));
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "hook-tls", "namespace": "hooks"},
        "data": {"cert": cert, "key": key, "ca": ca},
    })
}

/// Has the pods serve the certificate in the Secret, which they read once.
pub fn mount_the_secret(pod: &mut Value) {
    pod["volumes"] = json!([{"name": "tls", "secret": {"secretName": "hook-tls"}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "tls", "mountPath": "/tls"}]);
    pod["containers"][0]["args"] =
        json!(["--listen=0.0.0.0:9443", "--pem=/tls/cert", "--key=/tls/key"]);
}

impl Clinic {
    /// The objects of `INSTALL`, with this failure policy.
    pub fn healthy(&self, policy: &str) -> Vec<Value> {
        let yaml = self.ca.case("healthy").unwrap().replace("POLICY", policy);
        let objects = manifest::read("healthy", yaml.as_bytes()).unwrap();
        objects.into_iter().map(|object| object.value).collect()
    }

    /// Whether a good write is marked and a bad one denied, and `kept` can be read and applied.
    pub async fn check_requests(&self) -> Result<()> {
        ensure!(self.write("good").await?["metadata"]["annotations"]["seen"] == "yes", "unmarked");
        let bad = self.write("bad").await;
        ensure!(format!("{bad:?}").contains(DENIAL), "{bad:?}");
        let kept = self.node.get(&format!("{}/kept", crates("v1"))).await?;
        ensure!(kept["spec"]["size"] == SIZE, "{kept}");
        self.apply_crate(a_crate("v1", "kept"), &PatchParams::apply("client").dry_run()).await
    }

    /// A server-side apply.
    pub async fn apply_crate(&self, object: Value, params: &PatchParams) -> Result<()> {
        let object: DynamicObject = serde_json::from_value(object)?;
        let kind = GroupVersionKind::try_from(object.types.as_ref().unwrap())?;
        let resource = ApiResource::from_gvk_with_plural(&kind, "crates");
        let api =
            kube::Api::<DynamicObject>::namespaced_with(self.node.client(), "apps", &resource);
        api.patch(object.metadata.name.as_deref().unwrap(), params, &Patch::Apply(&object)).await?;
        Ok(())
    }

    /// Leaves an entry for `version` in the `managedFields` of `kept`.
    pub async fn manage_kept_in(&self, version: &str) {
        let (mut object, params) = (a_crate(version, "kept"), PatchParams::apply("old-client"));
        object["metadata"]["labels"] = json!({"by": "old-client"});
        object.as_object_mut().unwrap().remove("spec");
        until("it is applied", || self.apply_crate(object.clone(), &params)).await.unwrap();
    }

    /// Writes `object` to etcd in its own version, and then makes the CRD's versions what they were. A
    /// version that the CRD lacks stays in it.
    pub async fn store_as_it_is(&self, object: &Value) {
        let version = object["apiVersion"].as_str().unwrap().trim_start_matches("example.com/");
        let mut before = self.node.get(CRD).await.unwrap()["spec"]["versions"].take();
        let like_the_first = |name: &str| {
            let mut entry = before[0].clone();
            (entry["name"], entry["storage"]) = (name.into(), false.into());
            entry
        };
        // Once the API server serves this one, it stores in the other.
        let (witness, added) = (like_the_first("witness"), like_the_first(version));
        let listed = before.as_array_mut().unwrap();
        listed.extend((!listed.iter().any(|it| it["name"] == version)).then_some(added));
        let mut meanwhile = [listed.clone(), vec![witness]].concat();
        meanwhile.iter_mut().for_each(|it| it["storage"] = (it["name"] == version).into());
        self.set_versions(meanwhile.into()).await;
        let (witnessed, path) = (crates("witness") + "/absent", crates(version));
        until("it is served", || self.finds_no_crate_at(&witnessed)).await.unwrap();
        until("it is stored", || self.node.send("POST", &path, object)).await.unwrap();
        self.set_versions(before).await;
        let is_gone = || async {
            ensure!(self.finds_no_crate_at(&witnessed).await.is_err(), "it is still served");
            Ok(())
        };
        until("the CRD is as it was", is_gone).await.unwrap();
    }

    pub async fn set_versions(&self, versions: Value) {
        let patch = json!({"spec": {"versions": versions}});
        self.node.send("PATCH", CRD, &patch).await.unwrap();
    }

    /// Whether the API server knows the path's kind, and says that it has no such object.
    async fn finds_no_crate_at(&self, path: &str) -> Result<()> {
        let answer = format!("{:?}", self.node.get(path).await);
        ensure!(answer.contains("crates.example.com"), answer);
        Ok(())
    }

    /// Waits until the Deployment has just its two newest pods, and they get calls.
    pub async fn await_pods(&self) {
        self.kubectl("rollout status -n hooks deployment/hook --timeout=120s").await;
        let are_alone = || async {
            let pods = self.node.get("/api/v1/namespaces/hooks/pods").await?["items"].take();
            let is_ready = |pod: &Value| {
                pod["status"]["containerStatuses"][0]["ready"] == true
                    && pod["metadata"]["deletionTimestamp"].is_null()
            };
            ensure!(
                pods.as_array().is_some_and(|pods| pods.len() == 2 && pods.iter().all(is_ready))
            );
            Ok(())
        };
        until("there are just two pods", are_alone).await.unwrap();
        self.await_endpoints("hook", 2).await;
    }

    /// An old pod that still served would admit a new one, and so end a deadlock before it began.
    pub async fn start_from_no_pod(&self) {
        self.kubectl("scale -n hooks deployment/hook --replicas=0").await;
        let are_gone = || async {
            let pods = self.node.get("/api/v1/namespaces/hooks/pods").await?;
            ensure!(pods["items"][0].is_null(), "some are left");
            Ok(())
        };
        until("every pod has gone", are_gone).await.unwrap();
        self.kubectl("scale -n hooks deployment/hook --replicas=2").await;
    }

    /// A certificate is known to be older than a pod only if their times differ, and those are in seconds.
    pub async fn await_the_next_second(&self) {
        let now = || jiff::Timestamp::now().as_second();
        let begun = now();
        until("a second has begun", || async {
            anyhow::Context::context((now() > begun).then_some(()), "not yet")
        })
        .await
        .unwrap();
    }
}
